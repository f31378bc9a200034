"""Models with many parameters are fair to new people, not only to those they learnt from."""

from functools import partial

import numpy as np
import pytest

from causalfair import models
from causalfair.data.encoding import Encoding
from causalfair.learners.glm import logistic_mode
from causalfair.models.fair.logistic import fit_logistic

NOISE = ["branch", "clerk", "street"]


def with_noise(frame):
    rng = np.random.default_rng(len(frame))
    return frame.assign(**{name: rng.integers(100, size=len(frame)).astype(str) for name in NOISE})


@pytest.mark.parametrize(
    "make", [partial(models.PrejudiceRemover, blind=True), models.FairTree, models.ModifiedNaiveBayes]
)
def test_noise_features_do_not_bring_the_gap_back(make, lending, loans):
    graph = lending.replace(explainable=[], unexplainable=["grade", "income", *NOISE])
    model = make(graph).fit(with_noise(loans(2_000)))
    assert abs(model.evaluate(with_noise(loans(10_000, seed=1))).gap) < 0.06


def test_left_out_naive_bayes_scores_equal_a_refit(lending, loans):
    frame = loans(150)
    graph = lending.replace(unexplainable=["district"])
    model = models.TwoNaiveBayes(graph, remove=None).fit(frame)
    rows = model.layout_.rows(model.encoding_.read_labelled(frame, None, None))
    owed = model.conjugate_.own_evidence(rows, rows.outcome)

    def evidence(fitted, row):
        people = fitted.encoding_.read(frame.iloc[[row]])
        prior = fitted.parameters_.favourable[people.group]
        return (fitted._log_odds(people) - np.log(prior / (1 - prior))).item()

    for row in (0, 1, frame["district"].isna().argmax()):
        refitted = models.TwoNaiveBayes(graph, remove=None).fit(frame.drop(index=row))
        assert owed[row] == pytest.approx(evidence(model, row) - evidence(refitted, row))


def test_left_out_logistic_scores_are_near_a_refit(lending, loans):
    people = Encoding.learn(lending, loans(150), None, None)[1]
    model = fit_logistic(people, people.group, by_group=False, ridge=1.0)
    own, left_out = model.log_odds(people), model.left_out_log_odds(people, people.group)
    matrix, counts = model.formula.matrix(people.features, 150), np.eye(2)[people.group]
    for row in range(3):
        weights, _ = logistic_mode(matrix, counts * (np.arange(150) != row)[:, None], model.precision)
        change = (matrix @ weights)[row, 0] - own[row]
        assert left_out[row] - own[row] == pytest.approx(change, rel=0.15)
