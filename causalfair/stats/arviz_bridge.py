"""The only contact with ArviZ, whose versions 0.x and 1.x take different arguments."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causalfair.data.columns import Floats

CHAINS = 4


def as_chains(draws: Floats) -> Floats:
    """Lay a run of draws out as ``(chain, draw, ...)``."""
    return draws[: len(draws) // CHAINS * CHAINS].reshape(CHAINS, -1, *draws.shape[1:])


def to_arviz(
    samples: Mapping[str, Floats],
    *,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
    **other_groups: Mapping[str, np.ndarray],
) -> Any:
    """Labelled chains. ``other_groups`` are ArviZ's, such as ``sample_stats`` or ``posterior_predictive``."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces its successor on import.
        import arviz

    groups = {
        "posterior": dict(samples),
        **{name: dict(group) for name, group in other_groups.items() if group},
    }
    labels = {"dims": {name: list(axes) for name, axes in (dims or {}).items()}, "coords": dict(coords or {})}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **labels)
    return arviz.from_dict(groups, **labels)
