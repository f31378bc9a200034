"""S against each of many features, from one regression of S on the features that are held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalfair.data.columns import Codes, Column, Floats, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.adjustment import shape_of
from causalfair.learners.bias import missed_share
from causalfair.learners.canonical import by_place, merged_rows
from causalfair.learners.design import CrossProducts
from causalfair.learners.fitted import Adjustment, Misses, Moments
from causalfair.learners.glm import LEAST_NOISE
from causalfair.learners.matching import Matched, UntestableError, in_shared_levels
from causalfair.learners.newton import Newton, Targets, least_squares
from causalfair.learners.responses import Response
from causalfair.learners.search import term_scores
from causalfair.prejudice.evidence import Evidence, Options, doubt
from causalfair.prejudice.residual.conditional import Comparison, interleaved
from causalfair.prejudice.residual.evidence import CONDITIONAL, PLAIN_BIAS, association_effect
from causalfair.stats.chunks import EVERY_ROW, Rows, as_floats
from causalfair.stats.variance import Sampling
from causalfair.threads import one_thread

MOST_MISSED = 0.1  # The share of a feature's residual that may be unfitted, which dilutes its effect.


@dataclass(frozen=True, eq=False)
class Panel:
    """The fit of S. The data set's rows that are ``kept`` have these ``places`` among its rows.

    ``plain`` and ``curvatures`` are its terms' products, under the weights and under each of its fits.
    """

    dataset: Dataset
    matched: Matched
    fit: Adjustment
    kept: np.ndarray
    places: Codes
    plain: CrossProducts
    curvatures: list[CrossProducts]

    @classmethod
    @one_thread()
    def of(cls, dataset: Dataset, given: Sequence[str]) -> "Panel":
        """For independent people, all of whose values of these columns are known."""
        (first, *columns), place = merged_rows(
            [dataset.sensitive, *dataset.select(given)], as_floats(dataset.weights)
        )
        matched = Matched.of(first, [], columns, Sampling.of(dataset).merged(place), None, 0)
        response = matched.first
        fit = matched.fit(Targets.of(response.targets()), shaped=[0] * response.numeric)
        assert fit.regression is not None
        newton, kept = Newton(fit.regression), by_place(matched.rows, place)
        newton.advance()
        curvatures = [each.curvature or [] for each in newton.progress]
        places = by_place(np.cumsum(matched.rows) - 1, place)[kept]
        return cls(dataset, matched, fit, kept, places, fit.regression.span.plain, curvatures)

    def can_leave_out(self, name: str) -> bool:
        """Not a feature whose levels are crossed with others', or one that cost the fit some rows."""
        crossed = any(name in labels.names and len(labels.names) > 1 for labels in self.matched.basis.levels)
        own = [self.dataset.features[name]]
        whole = self.kept.all() or in_shared_levels(self.dataset.sensitive, own, self.dataset.mass).all()
        return bool(whole and not crossed and not self.matched.discrete)

    @one_thread()
    def evidence(self, name: str, options: Options) -> Evidence | None:
        """That against S's independence of this feature, given the others that are held fixed.

        None if the shared terms fit either of the two too poorly.
        """
        matched, feature = self.matched, self.dataset.features[name]
        feature = feature if self.kept.all() else feature.take(self.kept)
        cell, example = joint_codes([(self.places, len(matched.weights)), feature], len(self.places))
        weights, index = (
            np.bincount(cell, self.dataset.weights[self.kept]).astype(float),
            self.places[example],
        )
        rows = EVERY_ROW if len(index) == len(matched.weights) else index
        basis = matched.basis.without(name).take(rows)
        try:
            if not len(other := Response.of(feature.take(example), weights)):
                raise UntestableError("single value", column=name)
            own = replace(
                matched,
                rows=np.ones(len(weights), dtype=bool),
                weights=weights,
                first=matched.first.take(rows),
                others=[other],
                given=[_taken(column, rows) for column in matched.given if column.name != name],
                basis=basis,
                sampling=Sampling.of_counts(weights),
                fitter=partial(self._beside, name, index, weights),
            )
            found = Comparison.of(own, steering=1)
        except UntestableError as error:
            return Evidence(None, None, "Cramér's V", 0.0, doubt(error.code, **error.details), CONDITIONAL)
        if found.own_bias > PLAIN_BIAS:
            return None
        p_value = found.p_value()
        if p_value <= options.significance and missed_share(found.fit, basis, 1) > MOST_MISSED:
            return None
        effect, _ = association_effect(found, options)
        return Evidence(p_value, effect, "Cramér's V", float(self.kept.mean()), (), CONDITIONAL)

    def _beside(
        self, name: str, index: Codes, weights: Floats, targets: Targets, shaped: Sequence[int]
    ) -> Adjustment:
        """S's fit without this feature, and the other targets' by least squares on the same terms."""
        regression, misses, means = self.fit.regression, self.fit.misses, self.fit.means
        assert regression is not None
        span, used = regression.span, np.ones(len(regression.span), dtype=bool)
        if any(column.name == name for column in self.matched.given):
            span = span.without(name)
            used = ~np.asarray(span.excluded)
            starts = [replace(each, coefficients=each.coefficients * used) for each in regression.solutions]
            means = (
                Newton(replace(regression, span=span, solutions=starts), self.curvatures)
                .run()
                .regression.means()
            )
        tested, own = used[misses.places], len(self.matched.first)

        def regressed(values: Floats) -> tuple[Floats, Floats]:
            sums = np.array([np.bincount(index, weights * each) for each in values])
            newton = least_squares(span, sums / span.weights, self.plain)
            (progress,), (solution,) = newton.progress, newton.regression.solutions
            assert progress.root is not None
            fitted = newton.regression.means()[:, index]
            noise = np.sqrt(np.maximum((values - fitted) ** 2 @ weights / weights.sum(), LEAST_NOISE))
            return fitted, term_scores(misses.places[tested], progress.root, solution.coefficients) / noise[
                :, None
            ]

        values = targets.at(EVERY_ROW).astype(float, copy=False)
        order = interleaved(own, len(values) - own)
        fitted, scores = regressed(values[np.argsort(order)[own:]])
        means, scores = (
            np.vstack([means[:own, index], fitted])[order],
            np.vstack([misses.scores[:own, tested], scores])[order],
        )
        if shaped:
            shapes = np.vstack([shape_of(each, weights)(each) for each in (values - means)[list(shaped)]])
            values, means, scores = map(
                np.vstack, zip((values, means, scores), (shapes, *regressed(shapes)), strict=True)
            )
        binary = np.append(targets.binary, np.zeros(len(values) - len(targets.binary), dtype=bool))
        misses = Misses(
            misses.places[tested], scores, misses.thresholds[tested], misses.settled, misses.thinning
        )
        moments = Moments.of(values, means, weights)
        return Adjustment(values, means, binary, weights, moments, misses, terms=int(used.sum()))


def _taken(column: Column, rows: Rows) -> Column:
    return column if rows is EVERY_ROW else column.take(rows)
