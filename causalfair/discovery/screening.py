"""From all frequent contexts to the few worth reporting: test, correct, drop the covered, and rank."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import Contexts, Search, members, multiplicity
from causalfair.discovery.doubts import Recording, context_weights, readings, trimmed
from causalfair.discovery.explaining import Explainer, Explanation
from causalfair.discovery.fisher import log_p_values
from causalfair.discovery.measures import least_difference, measure, surely_worse
from causalfair.discovery.mining import Thresholds, mine

UNCOVERED = -1


@dataclass(frozen=True, eq=False)
class Tested:
    """Each context's test that its protected people are denied more often than its other people."""

    contexts: Contexts
    log_p: Floats
    factor: Codes
    significance: float
    lifted: NDArray[np.bool_]

    @property
    def log_p_adjusted(self) -> Floats:
        return np.minimum(self.log_p + np.log(self.factor), 0)

    @property
    def significant(self) -> NDArray[np.bool_]:
        return self.log_p_adjusted <= math.log(self.significance)

    def take(self, chosen: np.ndarray) -> "Tested":
        return Tested(
            self.contexts.take(chosen),
            self.log_p[chosen],
            self.factor[chosen],
            self.significance,
            self.lifted[chosen],
        )


def screen(
    table: StrataTable,
    ranged: Dataset,
    recording: Recording | None,
    thresholds: Thresholds,
    significance: float,
) -> Tested:
    """Each frequent context of the data's table, with its largest p-value over what may be missing."""
    contexts = mine(Search(table, thresholds.min_count), thresholds.max_depth)
    factor, tables = (
        multiplicity(contexts.depths),
        [*readings(contexts.tables, context_weights(contexts, table))],
    )
    if recording:
        sensitive, *features = ranged.categorical([ranged.sensitive.name, *ranged.features])
        absent = np.zeros((len(contexts), 2))
        # Trimming can only raise a p-value, so only the tests that would reject need their own share.
        for index in np.flatnonzero(log_p_values(contexts.tables) <= np.log(significance / factor)):
            rows = members(features, contexts.conditions(int(index)), len(recording.absent))
            absent[index] = np.bincount(sensitive.codes[rows], recording.absent[rows], 2)
        tables = [trimmed(each, recording.shares(contexts.tables, absent)) for each in tables]
    log_p = np.max([log_p_values(each) for each in tables], axis=0)
    lifted = thresholds.reached_by(measure("elift", contexts.tables))
    return Tested(contexts, log_p, factor, significance, lifted)


def covering(rules: Tested, explainer: Explainer) -> tuple[Codes, dict[int, Explanation]]:
    """For each significant rule, the uncovered one that covers it; and the uncovered rules' explanations.

    A general rule covers a rule inside it, unless that one stands out or only the general one is explained.
    """
    contexts = rules.contexts
    critical = -ndtri(rules.significance / rules.factor)
    covered_by = np.full(len(contexts), UNCOVERED)
    explanations: dict[int, Explanation] = {}
    for depth in np.unique(contexts.depths):
        for specific, general in contexts.generalisations(depth):
            open_pair = (covered_by[general] == UNCOVERED) & (covered_by[specific] == UNCOVERED)
            specific, general = specific[open_pair], general[open_pair]
            stays = _stands_out(rules, specific, general)
            for pair in np.flatnonzero(~stays & np.isin(general, list(explanations))):
                rule, grounds = specific[pair], explanations[general[pair]].features
                stays[pair] = explainer.gap_remains(contexts.conditions(rule), grounds, critical[rule])
            covered_by[specific[~stays]] = general[~stays]
        for rule in np.flatnonzero((contexts.depths == depth) & (covered_by == UNCOVERED)).tolist():
            if explanation := explainer.explain(contexts.conditions(rule)):
                explanations[rule] = explanation
    return covered_by, explanations


def ranking(rules: Tested) -> Codes:
    """The rules in falling order of the gap that each is sure to have, allowing for the search."""
    assured = least_difference(rules.contexts.tables, rules.significance / rules.factor)
    return np.lexsort((rules.log_p, -assured))


def _stands_out(rules: Tested, specific: Codes, general: Codes) -> NDArray[np.bool_]:
    """Whether each specific rule's people fare significantly worse than its general rule's other people.

    A disparity that is constant on one scale varies on the others with the base rate alone, so it must grow
    on all. Less is asked of a rule with the stronger evidence, since the general one may be its dilution.
    """
    inside = rules.contexts.tables[specific]
    outside = rules.contexts.tables[general] - inside
    tail = rules.significance / rules.factor[specific]
    stands_out = surely_worse(inside, outside, tail, ["difference", "impact_ratio", "slift", "odds_ratio"])
    log_p = rules.log_p_adjusted
    stronger = log_p[specific] < log_p[general]
    tail = np.full(stronger.sum(), rules.significance)
    stands_out[stronger] = surely_worse(
        inside[stronger], outside[stronger], tail, ["difference", "impact_ratio"]
    )
    return stands_out
