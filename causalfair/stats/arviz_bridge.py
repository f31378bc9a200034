"""The only contact with ArviZ, whose versions 0.x and 1.x take different arguments."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.stats.estimate import Estimate

CHAINS = 4


def as_chains(draws: Floats) -> Floats:
    """Lay a run of draws out as ``(chain, draw, ...)``."""
    each = len(draws) // CHAINS
    return draws[: each * CHAINS].reshape(CHAINS, each, *draws.shape[1:])


def to_arviz(
    samples: Mapping[str, Floats],
    *,
    estimates: Mapping[str, Estimate] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
    **other_groups: Mapping[str, np.ndarray],
) -> Any:
    """Labelled chains. ``other_groups`` are ArviZ's, such as ``sample_stats`` or ``posterior_predictive``.

    ArviZ summarises and plots only the group ``posterior``, so all draws go there, and the attribute ``kind``
    of each variable says what it is: that of its entry in ``estimates``, or else a posterior. The group's
    attribute ``sampling_distributions`` names the variables that are not posteriors.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces its successor on import.
        import arviz

    groups = {
        "posterior": dict(samples),
        **{name: dict(group) for name, group in other_groups.items() if group},
    }
    labels = {"dims": {name: list(axes) for name, axes in (dims or {}).items()}, "coords": dict(coords or {})}
    if arviz.__version__.startswith("0."):
        export = arviz.from_dict(**groups, **labels)
    else:
        export = arviz.from_dict(groups, **labels)
    posterior, estimates = export["posterior"], estimates or {}
    for name in posterior.data_vars:
        posterior[name].attrs["kind"] = estimates[name].kind if name in estimates else "posterior"
    if sampled := [name for name, estimate in estimates.items() if estimate.kind != "posterior"]:
        posterior.attrs["sampling_distributions"] = ", ".join(sampled)
    return export
