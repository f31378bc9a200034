"""From all frequent contexts to the few worth reporting: test, correct, drop the covered, and rank."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from causalfair.data.columns import Codes, Floats
from causalfair.inference.discovery.contexts import Contexts, multiplicity
from causalfair.inference.discovery.explaining import Explainer, Explanation
from causalfair.inference.discovery.fisher import log_p_values
from causalfair.inference.discovery.measures import least_difference, measure
from causalfair.inference.discovery.mining import Thresholds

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
        return self.log_p_adjusted <= np.log(self.significance)

    def take(self, chosen: np.ndarray) -> "Tested":
        return Tested(
            self.contexts.take(chosen),
            self.log_p[chosen],
            self.factor[chosen],
            self.significance,
            self.lifted[chosen],
        )


def screen(contexts: Contexts, thresholds: Thresholds, significance: float) -> Tested:
    lifted = thresholds.reached_by(measure("elift", contexts.tables))
    return Tested(
        contexts, log_p_values(contexts.tables), multiplicity(contexts.depths), significance, lifted
    )


def covering(rules: Tested, explainer: Explainer) -> tuple[Codes, dict[int, Explanation]]:
    """For each significant rule, the uncovered one that covers it; and the uncovered rules' explanations.

    A general rule covers the rules inside it, with three exceptions. One stays if its people fare
    significantly worse than the general rule's other people; if both its elift and its evidence are the
    stronger, as when the general rule is only its dilution; or if only the general rule is explained.
    """
    contexts, log_p = rules.contexts, rules.log_p_adjusted
    elift = measure("elift", contexts.tables)
    critical = -ndtri(rules.significance / rules.factor)
    covered_by = np.full(len(contexts), UNCOVERED)
    explanations: dict[int, Explanation] = {}
    for depth in np.unique(contexts.depths):
        for specific, general in contexts.generalisations(depth):
            open_pair = (covered_by[general] == UNCOVERED) & (covered_by[specific] == UNCOVERED)
            specific, general = specific[open_pair], general[open_pair]
            inside = contexts.tables[specific]
            worse = _contrast_z(inside, contexts.tables[general] - inside) > critical[specific]
            stays = worse | ((elift[specific] > elift[general]) & (log_p[specific] < log_p[general]))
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


def _contrast_z(inside: Floats, outside: Floats) -> Floats:
    """How far one table's disparity exceeds another's: the lesser z of the gap and the log odds ratio.

    A disparity that is constant on either scale varies on the other with the base rate alone.
    """
    cells = np.array([inside, outside]) + 0.5
    sizes = cells.sum(axis=-1)
    rates = cells[..., 0] / sizes
    scales = (
        (rates, rates * (1 - rates) / sizes),
        (np.log(cells[..., 0] / cells[..., 1]), (1 / cells).sum(axis=-1)),
    )
    scores = []
    for values, variances in scales:
        disparity = values[..., 0] - values[..., 1]
        scores.append((disparity[0] - disparity[1]) / np.sqrt(variances.sum(axis=(0, 2))))
    least: Floats = np.min(scores, axis=0)
    return least
