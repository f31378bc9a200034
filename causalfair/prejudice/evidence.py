"""What a test of independence finds, and the rule that turns it into a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from causalfair.arguments import check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.errors import CausalFairError
from causalfair.learners.cross_fitting import check_learner
from causalfair.stats.chunks import total, weighted_sum
from causalfair.stats.estimate import DRAWS, Estimate, check_draws
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Linearized

Verdict = Literal["detected", "negligible", "inconclusive", "not_applicable"]
Scale = Literal["gap", "Cramér's V", "partial correlation"]

GAP_TOLERANCE = 0.05
ASSOCIATION_TOLERANCE = 0.1
SPREAD_TOLERANCE = 0.2  # Standard deviations of an amount.
RATIO_LIMITS: tuple[float, float] = (0.8, 1.25)
LEAST_OVERLAP = 0.8
SMALL_GROUP = 0.1


@dataclass(frozen=True)
class Options:
    """``tolerance`` bounds a gap in rates, or a gap in amounts as a share of the unprotected mean."""

    significance: float = 0.05
    tolerance: float = GAP_TOLERANCE
    draws: int = DRAWS
    seed: int = 0
    min_cell: int = MIN_CELL
    learner: Any = None

    def __post_init__(self) -> None:
        for name in ("significance", "tolerance"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise CausalFairError(f"{name} lies between 0 and 1, such as 0.05; got {value!r}.")
        check_seed(self.seed)
        check_draws(self.draws)
        check_min_cell(self.min_cell)
        check_learner(self.learner)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass(frozen=True)
class LocalGap:
    """A value of one column at which the gap is significant by itself, allowing for all the values tried.

    ``sizes`` counts the protected and the unprotected people behind the gap, and ``score`` is its z.
    """

    column: str
    level: str
    gap: float
    sizes: tuple[int, int]
    score: float = 0.0


@dataclass(frozen=True)
class NotCompared:
    """The people whose value of a held-fixed column is unknown.

    With two groups, ``sizes`` counts the protected and the unprotected among them, and ``gap`` is their own.
    """

    rows: int
    columns: tuple[str, ...]
    sizes: tuple[int, int] | None = None
    gap: float | None = None


@dataclass(frozen=True)
class Doubt:
    """A reason why an effect is not shown to be small, or could not be tested. ``reasons`` has its words."""

    code: str
    details: Mapping[str, Any]


Doubts = tuple[Doubt, ...]


def doubt(code: str, **details: Any) -> Doubts:
    return (Doubt(code, details),)


@dataclass(frozen=True)
class Evidence:
    """The findings of one test, before any correction for the number of tests.

    ``p_value`` is None when no test could be made. ``overlap`` is the share of rows that could be compared,
    and ``least_overlap`` that of the group which has least.
    ``doubt`` says why the effect is not shown to be small; it is empty when it is.
    ``exact`` marks a finding that rests on no sampling. ``margin`` is the largest small effect.
    For a gap, ``information`` is the null variance of its test's statistic, which says how the test goes with
    others of the same outcome, and ``sign`` is that statistic's if it is significant alone. ``influence``
    gives each row's on the effect, up to a positive factor. ``reweighted`` repeats the test with other counts
    of people in the rows, if starting from this one can do that faster.
    """

    p_value: float | None
    effect: Estimate | None
    scale: Scale
    overlap: float
    doubt: Doubts
    method: str
    local_gaps: tuple[LocalGap, ...] = ()
    exact: bool = False
    margin: float = ASSOCIATION_TOLERANCE
    least_overlap: float = 1.0
    information: float = 0.0
    sign: int = 0
    not_compared: NotCompared | None = None
    driven_by: tuple[tuple[str, str], ...] = ()
    learner: str = ""
    influence: Callable[[], Floats] | None = None
    reweighted: "Callable[[Codes], Evidence | None] | None" = None


@dataclass(frozen=True)
class GapSplit:
    """The unexplained gap, the plain gap among the people behind it, and their share of the rows.

    ``compared`` marks their rows.
    """

    unexplained: Linearized
    within: Linearized
    overlap: float
    method: str
    compared: np.ndarray


def inside(interval: tuple[Any, Any], limits: tuple[float, float]) -> Any:
    """Whether an interval, or each of a batch, lies within the limits. An undefined one does not."""
    return (interval[0] >= limits[0]) & (interval[1] <= limits[1])


def doubt_about_overlap(least_share: float) -> Doubts:
    return doubt("overlap", share=least_share) * (least_share < LEAST_OVERLAP)


def doubt_about_size(interval: tuple[float, float], scale: Scale, margin: float) -> Doubts:
    small = inside(interval, (-margin, margin))
    return () if small else doubt("size", scale=scale, size=np.abs(interval).max(), margin=margin)


def is_signed(values: Floats, weights: Floats) -> bool:
    """Whether negative amounts are ordinary. A stray refund does not make pay so."""
    return bool(weighted_sum(values < 0, weights) > 0.01 * weights.sum() or weighted_sum(values, weights) < 0)


def amount_margin(values: Floats, unprotected: Codes | Floats, weights: Floats, options: Options) -> float:
    """The largest gap in a numeric outcome that counts as small."""
    mean = weighted_sum(values, weights) / weights.sum()

    def sums(rows: slice) -> Floats:
        return (
            np.array([(values[rows] - mean) ** 2, values[rows] * unprotected[rows], unprotected[rows]])
            @ weights[rows]
        )

    squares, amount, people = total(sums, len(values))
    margin = SPREAD_TOLERANCE * float(np.sqrt(squares / weights.sum()))
    if is_signed(values, weights):
        return margin
    return min(margin, options.tolerance * float(amount / people))


def rate_margin(rate: float, options: Options) -> float:
    """The largest gap around this rate that is within both the tolerance and the limits on ratios."""
    low = RATIO_LIMITS[0]
    return min(options.tolerance, 2 * (1 - low) / (1 + low) * min(rate, 1 - rate))


def local_gaps(tried: Sequence[LocalGap], significance: float) -> tuple[LocalGap, ...]:
    """Those that are significant among so many, the strongest first."""
    found = [local for local in tried if two_sided(local.score) * len(tried) <= significance]
    return tuple(sorted(found, key=lambda local: -abs(local.score)))


def association_limit(least_share: Any) -> Any:
    """An association shrinks with a group's share, so one limit would clear any treatment of a tiny group."""
    share = np.minimum(least_share, SMALL_GROUP)
    return ASSOCIATION_TOLERANCE * np.sqrt(share * (1 - share) / (SMALL_GROUP * (1 - SMALL_GROUP)))


def doubt_about_ratios(favorable: tuple[Any, Any], unfavorable: tuple[Any, Any]) -> Doubts:
    """From the intervals of the groups' adjusted rate ratios, for each outcome."""
    for outcome, interval in (("favourable", favorable), ("unfavourable", unfavorable)):
        if not inside(interval, RATIO_LIMITS):
            return doubt("ratio", outcome=outcome)
    return ()


def verdicts(p_value: Any, shown_small: Any, significance: float) -> Any:
    """The verdict of one test or of a batch. A p-value of NaN stands for a test that could not be made."""
    cleared = (p_value > significance) & shown_small
    return np.where(p_value <= significance, "detected", np.where(cleared, "negligible", "inconclusive"))
