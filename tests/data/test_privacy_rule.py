import numpy as np
import pytest

import causalfair as cf
from causalfair.display.privacy import withheld
from causalfair.prejudice.evidence import Options


@pytest.mark.parametrize(
    ("people", "hidden"),
    [
        ([9, 5, 0], [0, 0, 0]),
        ([9, 7, 1, 0], [0, 1, 1, 0]),
        ([9, 7, 2, 2], [0, 1, 1, 1]),
        ([9, 7, 2, 3], [0, 0, 1, 1]),
        ([0, 3], [0, 1]),
        ([], []),
    ],
)
def test_the_cells_withheld(people, hidden):
    assert withheld(people, 5).tolist() == hidden


def test_no_column_leaves_too_few_to_a_subtraction():
    rng = np.random.default_rng(0)
    people = rng.integers(0, 9, (4, 500)) + np.array([[5], [0], [0], [0]])
    hidden = withheld(people, 5, unlisted=rng.random(people.shape) < 0.1)
    rest = (people * hidden).sum(axis=0)
    assert ((rest == 0) | (rest >= 5)).all()
    assert not ((people > 0) & (people < 5) & ~hidden).any()


@pytest.mark.parametrize("min_cell", [0, 1])
def test_one_or_zero_shows_everything(min_cell):
    assert not withheld([1, 2, 9], Options(min_cell=min_cell).min_cell).any()


@pytest.mark.parametrize("min_cell", [-1, 2.5, "5", None, True])
def test_min_cell_is_a_count(min_cell):
    with pytest.raises(cf.CausalFairError, match="min_cell"):
        Options(min_cell=min_cell)
