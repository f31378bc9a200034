"""Every fairness index by its public name, as a function of a table stratified by X(E)."""

from collections.abc import Callable, Mapping

from causalfair.stats import gaps, information
from causalfair.stats.arrays import Array, pooled

Index = Callable[[Array], Array]


def _plain(index: Index) -> Index:
    return lambda table: index(pooled(table))


RATE_INDICES: Mapping[str, Index] = {
    "cv_score": gaps.cv_score,
    "impact_ratio": gaps.impact_ratio,
    "elift": gaps.elift,
    "slift": gaps.slift,
    "odds_ratio": gaps.odds_ratio,
}
GAP_PARTS: Mapping[str, Index] = {
    "explained_gap": gaps.explained_gap,
    "unexplained_gap": gaps.unexplained_gap,
    "unmatched_gap": gaps.unmatched_gap,
}
INFORMATION_INDICES: Mapping[str, Index] = {
    "mutual_information": information.mutual_information,
    "npi": information.npi,
    "unfairness": information.unfairness,
    "privacy_exposure": information.privacy_exposure,
}
INDICES: Mapping[str, Index] = {
    **RATE_INDICES,
    **GAP_PARTS,
    **{name: _plain(index) for name, index in INFORMATION_INDICES.items()},
    **{f"conditional_{name}": index for name, index in INFORMATION_INDICES.items()},
}
