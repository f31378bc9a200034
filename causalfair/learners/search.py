"""Forward selection of the terms that some fits' residuals ask for, on rows that are held in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.display.progress import progress
from causalfair.learners.basis import gram
from causalfair.learners.candidates import BoxScreen, ProductScreen, Residuals, bends, best_two
from causalfair.learners.cholesky import DAMPING, Root
from causalfair.learners.design import TERM_PENALTY, Design
from causalfair.learners.glm import Fit
from causalfair.learners.ranks import Terms
from causalfair.learners.ridges import RidgeScreen
from causalfair.learners.terms import Expansion, Recipe, Term
from causalfair.stats.chunks import MOST_THREADS
from causalfair.threads import Answer, Item, in_parallel

LEAST_FOR_THREADS = 2_000_000  # Rows times terms.

# These were set on the scenarios of benchmarks/mixed_scenarios.py. Costs and gains are in deviance.
MOST_FOUND = 200
MOST_PARENTS = 16  # Of the first terms found, and of the last, that may be multiplied further.
MARGIN = 6.0  # What the first terms must gain beyond their cost.
ROUGH_MARGIN = 0.7  # The same for a step along an estimated index, over the root of the number of rows.
LAST_GAIN = 5.0  # A round whose terms barely paid their cost is the last.
# Among few rows, one term found by chance takes much of a real effect, so terms cost more there.
FEW_ROWS_INFLATION = ((150, 480), (1.45, 1.0))
PLAIN_TIE = 4.0  # Standard errors of a correlation that chance and leftover confounding may supply.


@dataclass(frozen=True, eq=False)
class Offer:
    """The gradient and curvature of a fit's loss along new terms, once the design's terms have adapted.

    ``shared`` holds their whitened products with the design's terms. ``robust_scale`` divides each score.
    """

    gradient: Floats
    curvature: Floats
    floor: Floats
    robust_scale: Floats
    root: Root
    shared: Floats

    @classmethod
    def of(cls, values: Terms, design: Design, fit: Fit, clusters: Any) -> "Offer":
        fit.update_curvature(design)
        own = gram(values * np.sqrt(fit.root_weights).astype(np.float32))
        residuals = fit.scaled_residuals().astype(np.float32)
        vectors = np.empty((len(values) + len(residuals), len(fit.weights)), dtype=np.float32)
        weighted = np.multiply(values, fit.root_weights.astype(np.float32), out=vectors[: len(values)])
        vectors[len(values) :] = residuals
        along, pending = np.split(design.products(vectors), [len(values)])
        shared = fit.root.forward(along.T)
        pending -= fit.logistic * fit.penalties(design) * fit.coefficients
        gradient = residuals @ values.T - fit.root.forward(pending.T).T @ shared
        floor = TERM_PENALTY + 100 * DAMPING * np.diag(own)
        curvature = own - shared.T @ shared
        np.fill_diagonal(curvature, np.maximum(np.diag(curvature), 0) + floor)
        # A few surprising rows would pass for structure, were the fitted variances taken on trust.
        squares = np.square(values, out=weighted)
        surprises = residuals**2 / np.maximum(fit.weights, 1).astype(np.float32)
        excess = surprises @ squares.T / (np.diag(own) + 1)
        if clusters is not None:
            # Chance differences between clusters would too.
            between = [((clusters @ (values * residual).T) ** 2).sum(axis=0) for residual in residuals]
            excess = np.maximum(excess, 2 * np.array(between) / (np.diag(own) + 1) - 1)
        return cls(gradient, curvature, floor, np.sqrt(np.maximum((1 + excess) / 2, 1)), fit.root, shared)

    def net(self, along_new: Floats, along_design: Floats) -> Floats:
        """What is left of a gradient along the new terms, once the design's terms have adapted."""
        return np.asarray(along_new - self.root.forward(along_design.T).T @ self.shared)


def on_cores(work: Callable[[Item], Answer], items: Sequence[Item], expansion: Expansion) -> list[Answer]:
    """Side by side, if the design is large enough to repay the threads."""
    small = expansion.basis.rows * len(expansion.design) < LEAST_FOR_THREADS
    return list(in_parallel(work, items, 1 if small else MOST_THREADS, nested=True))


def select(offers: list[Offer], costs: Floats, room: int) -> tuple[list[int], Floats]:
    """Forward selection by score tests. Gives the chosen places, and their scores (target, term)."""
    chosen: list[int] = []
    taken = []
    while len(chosen) < min(room, len(costs)):
        scores = np.vstack([o.gradient / np.sqrt(np.diag(o.curvature)) / o.robust_scale for o in offers])
        surplus = best_two(scores**2) - costs - 3 * np.log(max(len(scores) / 2, 1))
        surplus[chosen] = -np.inf
        best = int(surplus.argmax())
        if surplus[best] <= 0:
            break
        chosen.append(best)
        taken.append(scores[:, best])
        for gradient, curvature, floor in ((o.gradient, o.curvature, o.floor) for o in offers):
            along = curvature[best] / curvature[best, best]
            gradient -= np.outer(gradient[:, best], along)
            curvature -= np.outer(curvature[best], along)
            np.fill_diagonal(curvature, np.maximum(np.diag(curvature), floor))
    return chosen, np.array(taken).T.reshape(sum(len(offer.gradient) for offer in offers), len(chosen))


class Search:
    """New terms for these fits. They build on the expansion's found terms from the ``first`` on."""

    def __init__(self, expansion: Expansion, fits: list[Fit], first: int) -> None:
        self.expansion, self.fits, self.first, self.weights = expansion, fits, first, fits[0].weights
        self.products, self.boxes = ProductScreen(expansion), BoxScreen(expansion.basis)
        self.ridges = RidgeScreen(expansion, np.vstack([fit.scores for fit in fits])[:2])

    def propose(self) -> tuple[list[Term], Terms, Floats, list[Offer]]:
        """Candidates, their values and their costs, and what each fit would gain by them."""
        expansion, residuals = self.expansion, _residuals(self.fits)
        found = range(self.first, len(expansion.found))
        parents = [*found[:MOST_PARENTS], *found[MOST_PARENTS:][-MOST_PARENTS:]]
        scores = [partial(_scores, each) for fit in self.fits for each in fit.coefficients][:2]

        def others() -> list[Term]:
            return [
                *self.boxes.boxes(residuals, expansion.found[self.first :], 20),
                *bends(expansion, residuals, self.weights, scores, self._cores(found[:2])),
                *self.ridges.ridges(residuals),
            ]

        screens = [lambda: self.products.products(residuals, parents, 32), others]
        terms = [term for each in on_cores(lambda screen: screen(), screens, expansion) for term in each]
        values = expansion.values(terms)
        # Once the additive fit is plainly not enough, a doubtful term is more likely to be real.
        costs = np.array([term.cost for term in terms]) + max(MARGIN - len(found), 0)
        costs *= _chance_inflation(self.fits) * np.interp(self.weights.sum(), *FEW_ROWS_INFLATION)
        offers = on_cores(
            lambda fit: Offer.of(values, expansion.design, fit, expansion.basis.clusters),
            self.fits,
            expansion,
        )
        return terms, values, costs, offers

    def _cores(self, places: range) -> list[Recipe]:
        """The first term found, and the first two as fitted: an edge is sharper without the rest's noise."""
        slopes = self.fits[0].coefficients[0, self.expansion.basis.size :][list(places)].astype(np.float32)
        return [partial(_core, slopes[:count], list(places[:count])) for count in range(1, len(places) + 1)]


def grow(expansion: Expansion, fits: list[Fit], rounds: int, first: int) -> tuple[Floats, bool]:
    """Add terms to the design and its fits. Gives their scores (target, term), and whether all were found."""
    before, search = len(expansion.found), None
    room = int(min(MOST_FOUND, fits[0].weights.sum() / 3 - len(expansion.design)))
    taken, settled = [np.zeros((sum(len(fit.targets) for fit in fits), 0))], expansion.basis.saturated
    for _ in progress(range(rounds), "Adjusting for the features"):
        if settled or (left := room - len(expansion.found) + before) <= 0:
            break
        search = search or Search(expansion, fits, first)
        terms, values, costs, offers = search.propose()
        chosen, scores = select(offers, costs, left)
        settled = not chosen or best_two(scores**2).sum() - costs[chosen].sum() < LAST_GAIN
        if chosen:
            taken.append(scores)
            expansion.add([terms[place] for place in chosen], values[chosen])
            on_cores(lambda fit: fit.refit(expansion.design, steps=2), fits, expansion)
    return np.hstack(taken), bool(settled)


def thresholds(found: list[Term], people: float) -> Floats:
    """The merit below which each of these terms would have been missed."""
    rough_margin = max(ROUGH_MARGIN * np.sqrt(people), MARGIN)
    return np.array([term.cost + (rough_margin if term.rough else MARGIN) for term in found])


def term_scores(places: Codes, root: Root, coefficients: Floats) -> Floats:
    """Uncorrelated standard scores (target, term) for what these terms add to the others, at unit noise."""
    units = np.zeros((len(root), len(places)))
    units[places, np.arange(len(places))] = 1
    # The triangle of a QR factors the coefficients' covariance without squaring its condition number.
    triangle = np.asarray(np.linalg.qr(root.forward(units), mode="r"), dtype=float)
    return np.asarray(np.linalg.solve(triangle.T, coefficients[:, places].T).T * np.sign(np.diag(triangle)))


def plain_correlations(products: Floats, people: float) -> Floats:
    """The part of each correlation that is beyond doubt, from some residuals' sums of products."""
    spreads = np.sqrt(np.diag(products))
    correlations, doubtful = products / (np.outer(spreads, spreads) + 1e-12), PLAIN_TIE / np.sqrt(people)
    return np.asarray(correlations - correlations.clip(-doubtful, doubtful))


def _scores(coefficients: Floats, rows: Expansion) -> Floats:
    return np.asarray(rows.combined(coefficients[None])[0])


def _core(slopes: Terms, places: list[int], rows: Expansion) -> Terms:
    return np.asarray((slopes[:, None] * rows.found_values(places)).sum(axis=0))


def _chance_inflation(fits: list[Fit]) -> float:
    """Correlated residuals favour the same terms by chance, and each such term hides some of their tie."""
    residuals, weights = np.vstack([fit.targets - fit.means for fit in fits]), fits[0].weights
    correlations = plain_correlations((residuals * weights) @ residuals.T, weights.sum())
    return 1 + float(np.abs(np.triu(correlations, 1)).max())


def _residuals(fits: list[Fit]) -> Residuals:
    values = np.vstack([fit.scaled_residuals() for fit in fits])
    variances = np.array([fit.row_weights for fit in fits for _ in fit.targets])
    totals = variances.sum(axis=1)
    shape = (variances / totals[:, None]).mean(axis=0)
    return Residuals(values.astype(np.float32), totals, shape.astype(np.float32))
