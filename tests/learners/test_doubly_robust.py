import numpy as np
import pytest

from causalfair.learners.doubly_robust import augmented_mean

# Two strata. The sampled rows are 30 and 10 of them, with means 1 and 5; the target has 10 and 30.
STRATUM, TARGET = np.array([0, 1, 0, 1]), np.array([0.0, 0, 1, 1])
WEIGHTS, OUTCOME = np.array([30.0, 10, 10, 30]), np.array([1.0, 5, 0, 0])
RIGHT_FIT, RIGHT_BALANCE = np.array([1.0, 5])[STRATUM], np.array([1 / 3, 3, 0, 0]) / 40


@pytest.mark.parametrize(
    ("fitted", "balance"), [(RIGHT_FIT, (1 - TARGET) / 40), (np.array([7.0, -2])[STRATUM], RIGHT_BALANCE)]
)
def test_either_the_fit_or_the_weights_may_be_wrong(fitted, balance):
    assert augmented_mean(fitted, TARGET, balance * (OUTCOME - fitted), WEIGHTS).value == pytest.approx(4)


def test_several_populations_count_equally():
    both = augmented_mean(RIGHT_FIT, np.array([TARGET, 1 - TARGET]), np.zeros(4), WEIGHTS)
    assert both.value == pytest.approx(3)
    assert both.influence == pytest.approx(np.array([-1, 3, -3, 1]) / 80)
