"""The only contact with ArviZ, whose versions 0.x and 1.x take different arguments."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.stats.estimate import Estimate

CHAINS = 4
_POINTWISE = ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive")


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
    pointwise: str | None = None,
    **other_groups: Mapping[str, np.ndarray],
) -> Any:
    """Labelled chains. ``other_groups`` are ArviZ's, such as ``sample_stats`` or ``posterior_predictive``.

    ArviZ summarises and plots only the group ``posterior``, so all draws go there, and the attribute ``kind``
    of each variable says what it is: that of its entry in ``estimates``, or else a posterior. The group's
    attribute ``sampling_distributions`` names the variables that are not posteriors.

    ``pointwise`` names the last axis of the data, their predictions and their log-likelihood. In a name that
    ArviZ cannot hold, ``/`` becomes ``_``, and one that is taken by an axis gets a ``_`` at its end.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces its successor on import.
        import arviz

    groups = {
        "posterior": dict(samples),
        **{name: dict(group) for name, group in other_groups.items() if group},
    }
    dims, coords = dict(dims or {}), dict(coords or {})
    taken = {"chain", "draw", "sample", pointwise, *coords}

    def safe(name: str, taken: Collection[Any] = taken) -> str:
        return name.replace("/", "_") + "_" * (name in taken)

    groups = {group: {safe(name): values for name, values in own.items()} for group, own in groups.items()}
    axes = {safe(name): [safe(axis, ()) for axis in own] for name, own in dims.items()}
    by_row = {group: groups.pop(group) for group in _POINTWISE if pointwise and group in groups}
    export = _from_dict(
        arviz, groups, dims=axes, coords={safe(axis, ()): own for axis, own in coords.items()}
    )
    if by_row:
        # A node's parameters and its values share its name but not their axes, so they are labelled apart.
        rest = _from_dict(arviz, by_row, dims={name: [pointwise] for own in by_row.values() for name in own})
        if arviz.__version__.startswith("0."):
            export.extend(rest)
        else:
            export.update({group: rest[group] for group in by_row})
    posterior, estimates = export["posterior"], estimates or {}
    for name in posterior.data_vars:
        posterior[name].attrs["kind"] = estimates[name].kind if name in estimates else "posterior"
    if sampled := [name for name, estimate in estimates.items() if estimate.kind != "posterior"]:
        posterior.attrs["sampling_distributions"] = ", ".join(sampled)
    return export


def _from_dict(arviz: Any, groups: Mapping[str, Any], **labels: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "More chains")  # Its guess that the axes are swapped.
        old = arviz.__version__.startswith("0.")
        return arviz.from_dict(**groups, **labels) if old else arviz.from_dict(groups, **labels)
