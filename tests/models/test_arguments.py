import numpy as np
import pytest

import causalfair as cf
from causalfair.arguments import random_source


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5, "0"])
def test_a_bad_seed_is_refused_in_plain_words(seed):
    with pytest.raises(cf.CausalFairError, match="random_state must be"):
        cf.models.NonRedundantClustering(random_state=seed).fit(np.eye(4))


def test_no_seed_leaves_the_global_generator_alone():
    assert random_source(None).get_state()[1].tolist() != random_source(None).get_state()[1].tolist()
