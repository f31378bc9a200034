"""The settings of a search, how deep it can afford to go, and the search itself."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from causalfair.arguments import check_count
from causalfair.discovery.contexts import Contexts, Search
from causalfair.errors import CausalFairError, DataError, LimitError
from causalfair.limits import refuse_past

MIN_ELIFT = 1.2
MIN_COUNT = 20
MAX_DEPTH = 8
MAX_CONTEXTS = 2_000_000
MAX_ROW_VISITS = 10_000_000_000
DEFAULT_DEPTH = 3
# A search of the default depth may use this share of the limits; past it, the depth is lowered.
_DEFAULT_SHARE = 0.2
_PASS_OVERHEAD_IN_ROWS = 10_000
_SAMPLED_FEATURE_SETS = 24
_REMEDY = "Raise min_count, lower max_depth, or declare fewer features."


@dataclass(frozen=True)
class Thresholds:
    """What counts as a rule. A ``max_depth`` of None is the default depth, or less if that costs too much."""

    min_elift: float
    min_count: int
    max_depth: int | None

    def __post_init__(self) -> None:
        if not (isinstance(self.min_elift, Real) and 0 <= float(self.min_elift) < math.inf):
            raise CausalFairError(
                f"min_elift must be a number from 0 up, such as 1.2; got {self.min_elift!r}."
            )
        check_count("min_count", self.min_count, 1)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth, 0)

    @property
    def least_elift(self) -> float:
        """An elift that equals the threshold reaches it, however its division was rounded."""
        return self.min_elift * (1 - 1e-12)

    def reached_by(self, elift: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(elift) >= self.least_elift)


def mine(search: Search, max_depth: int | None) -> Contexts:
    """Every frequent context. A search past the limits is refused, as a rule before it starts."""
    depth = _affordable_depth(search, max_depth)
    found = []
    contexts = 0
    for passes, level in enumerate(search.levels(depth)):
        found.append((level.items, level.tables))
        contexts += len(level.items)
        # The forecast comes from a sample, so it can fall short.
        _refuse_explosion(contexts, passes * _visits_per_pass(search), search, depth)
    return Contexts.gather(found, depth, search)


def refuse_unmet_support(people: float, who: str, min_count: int) -> None:
    if people < min_count:
        raise DataError(
            f"The data hold {people:,.0f} {who}, so no context can reach min_count={min_count}. "
            "Lower min_count."
        )


def _affordable_depth(search: Search, max_depth: int | None) -> int:
    depth = min(DEFAULT_DEPTH if max_depth is None else max_depth, len(search.frequent_items))
    refuse_past(MAX_DEPTH, depth, "features in one context", "Lower max_depth.")
    contexts = visits = 0.0
    extended = 1.0
    for size in range(1, depth + 1):
        feature_sets = math.comb(len(search.frequent_items), size)
        visits += extended * feature_sets * _visits_per_pass(search)
        sampled = _sample_context_counts(search, size)
        contexts += feature_sets * sampled.mean()
        extended = float(np.mean(sampled > 0))
        share = max(contexts / MAX_CONTEXTS, visits / MAX_ROW_VISITS)
        if max_depth is None and size > 1 and share > _DEFAULT_SHARE:
            return size - 1
        _refuse_explosion(contexts, visits, search, size)
    return depth


def _visits_per_pass(search: Search) -> int:
    return len(search.stratum) + _PASS_OVERHEAD_IN_ROWS


def _sample_context_counts(search: Search, size: int) -> np.ndarray:
    """How many contexts some random sets of features give; or a ceiling on that, if it is harmless."""
    values = [len(items) for items in search.frequent_items]
    feature_sets = math.comb(len(values), size)
    # The coefficients of the product of (x + values) count the combinations of each size.
    combinations = np.poly(np.negative(values))[size]
    ceiling = min(combinations / feature_sets, search.table.counts[:, 0].sum() // search.min_count)
    share = feature_sets * max(ceiling / MAX_CONTEXTS, _visits_per_pass(search) / MAX_ROW_VISITS)
    if share <= _DEFAULT_SHARE / DEFAULT_DEPTH:
        return np.array([ceiling])
    rng = np.random.default_rng(0)
    counts = []
    for _ in range(_SAMPLED_FEATURE_SETS):
        level = search.root()
        for feature in rng.choice(len(values), size, replace=False):
            level = search.extend(level, feature)
        counts.append(len(level.items))
    return np.array(counts)


def _refuse_explosion(contexts: float, visits: float, search: Search, depth: int) -> None:
    if contexts > MAX_CONTEXTS:
        excess = f"find about {contexts:,.0f} contexts or more, past the limit of {MAX_CONTEXTS:,}"
    elif visits > MAX_ROW_VISITS:
        excess = f"read about {visits:,.0f} rows or more, past the limit of {MAX_ROW_VISITS:,}"
    else:
        return
    raise LimitError(
        f"With min_count={search.min_count}, a search to depth {depth} over {len(search.frequent_items)} "
        f"features would {excess}. {_REMEDY}"
    )
