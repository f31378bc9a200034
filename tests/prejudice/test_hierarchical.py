import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration_hierarchical import uniformity
from benchmarks.scenarios import DISCRETE
from causalfair.stats.nuts import diagnose


def test_a_rare_group_in_sparse_strata_is_not_accused():
    scenario = DISCRETE["D5"]
    frame = pd.concat([scenario.sample(0, np.random.default_rng(seed)) for seed in range(3)])
    result = cf.audit(frame, scenario.graph, pooling="hierarchical", draws=2_000)
    low, high = result.indices["unexplained_gap"].interval()
    assert low < 0 < high < result.indices["cv_score"].interval()[0]
    assert result.diagnostics.converged
    assert "R-hat" in str(result)

    chains = result.to_arviz()
    import arviz

    assert {"cv_score", "unexplained_gap", "common_effect"} <= set(arviz.summary(chains).index)
    assert chains.posterior["unexplained_gap"].shape == (4, 500)


def test_small_groups_borrow_strength():
    rng = np.random.default_rng(0)
    sizes = {"reference": 3_000, **dict.fromkeys("abcdefg", 400), "tiny": 8}
    frame = pd.DataFrame({"s": np.repeat(list(sizes), list(sizes.values()))})
    frame["y"] = rng.random(len(frame)) < expit(-0.8 * (frame["s"] != "reference"))
    graph = cf.FairnessGraph(outcome="y", favorable=True, sensitive="s")
    alone, pooled = (
        cf.audit_groups(frame, graph, pooling=pooling, draws=2_000)["tiny"]
        .indices["unexplained_gap"]
        .interval()
        for pooling in ("none", "hierarchical")
    )
    assert pooled[0] < 0.5 - expit(-0.8) < pooled[1]
    assert np.ptp(pooled) < np.ptp(alone) / 2


@pytest.mark.parametrize(("offset", "diverging", "converged"), [(0, 0, True), (1, 0, False), (0, 0.1, False)])
def test_diagnostics_can_fail(offset, diverging, converged):
    rng = np.random.default_rng(0)
    samples = {"x": rng.normal(size=(4, 500)) + offset * np.arange(4)[:, None]}
    assert diagnose(samples, rng.random((4, 500)) < diverging).converged is converged


@pytest.mark.slow
def test_prior_draws_rank_uniformly_among_posterior_draws():
    assert min(uniformity(runs=150).values()) > 0.002
