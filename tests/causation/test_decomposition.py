import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from benchmarks.structural_models import StructuralModel, declared
from causalfair.causation.missing import complete_samples
from causalfair.causation.nuisance import Nuisance
from causalfair.data.dataset import encode
from causalfair.prejudice.evidence import Options

PARALLEL = """
import numpy as np, pandas as pd, causalfair as cf
rng = np.random.default_rng(0)
s = rng.integers(2, size=8_000)
e, u, noise = rng.normal(size=(3, len(s))) + np.outer([0.5, 0.2, 0], s)
data = pd.DataFrame({"s": s, "e": e, "u": u, "y": e + u + 0.3 * s + noise / 2})
edges = "s -> e -> y; s -> u -> y; s -> y"
graph = cf.FairnessGraph(edges, outcome="y", sensitive="s", protected=0, explainable="e")
print(*(part.value for part in cf.decompose(data, graph).parts.values()))
"""


@pytest.mark.parametrize(
    ("baseline", "group", "expected"),
    [("protected", "Female", (-0.0011, 0.1427, 0)), ("unprotected", "Male", (-0.0710, 0.2126, 0))],
)
def test_berkeley(applicants, admissions, baseline, group, expected):
    found = cf.decompose(applicants, admissions, baseline)
    parts = found.direct, found.indirect, found.spurious
    assert [part.value for part in parts] == pytest.approx(expected, abs=1e-4)
    assert sum(part.draws for part in parts) == pytest.approx(found.total.draws)
    assert found.total.value == pytest.approx(0.141645, abs=1e-6)
    assert (found.explainable.value, found.unexplainable.interval()) == (found.indirect.value, (0, 0))
    assert f"Baseline: the {baseline} group (Gender = {group})" in str(found)
    assert found.to_frame().loc["direct", "baseline"] == found.to_dict()["baseline"] == baseline


def test_parallel_mediators_under_two_hash_seeds(capsys):
    exec(PARALLEL, {})
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = os.environ | {"PYTHONHASHSEED": seed}
    first = capsys.readouterr().out
    second = subprocess.check_output([sys.executable, "-c", PARALLEL], env=environment, text=True)
    assert first == second
    assert list(map(float, first.split())) == pytest.approx([1, 0.3, 0.7, 0.5, 0.2, 0], abs=0.05)


@pytest.mark.parametrize(
    ("edges", "reason"),
    [
        ("s -> u -> e -> y; u -> y; s -> y", "u passes the effect on both"),
        ("s -> e -> y; s -> u -> y; s -> y; e <- h -> u", "a hidden cause ties"),
    ],
)
def test_entangled_paths_are_bounded_with_the_reason(edges, reason):
    model = StructuralModel(edges, np.random.default_rng(0))
    found = cf.decompose(model.data(), model.graph, counts="n")
    assert np.isnan(found.explainable.value)
    assert reason in str(found.unexplainable)
    assert np.isfinite(found.indirect.value)
    truth = model.effect([path for path in model.paths() if "e" not in path], among=model.world()["s"] == 0)
    part = found.unexplainable
    assert -1 < part.lower.value - 1e-6 <= truth - found.direct.value <= part.upper.value + 1e-6 < 1
    assert found.to_dict()["unexplainable"]["upper"]["value"] == found.bounds["unexplainable"].upper.value


@pytest.mark.parametrize(
    ("edges", "baseline", "message"),
    [
        (None, "protected", "needs the graph's edges"),
        ("s -> copy -> y; s -> y", "protected", "lack of overlap"),
        ("s -> y", "women", "Choose from 'protected', 'unprotected'"),
    ],
)
def test_what_cannot_be_split_is_refused_with_the_reason(edges, baseline, message):
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 3)), columns=list("sey"))
    with pytest.raises(cf.CausalFairError, match=message):
        cf.decompose(data.assign(copy=data["s"]), declared(edges), baseline)


def test_people_with_no_comparator_widen_the_interval(applicants, admissions):
    no_men_in_c = applicants.query("Dept != 'C' or Gender == 'Female'")
    found = cf.decompose(no_men_in_c, admissions)
    assert f"{593 / 1835:.1%} of the protected group have no comparator" in str(found)
    assert np.ptp(found.direct.interval()) > 593 / 1835


def test_a_missing_arrow_does_not_hide_a_direct_part(applicants, admissions):
    found = cf.decompose(applicants, admissions.replace(edges="Gender -> Dept -> Admit"), "unprotected")
    assert found.direct.value == pytest.approx(-0.0710, abs=1e-4)
    assert "contradict the graph" in str(found)


def test_a_number_with_many_ties_is_adjusted_for_as_its_strata_would_be():
    rng = np.random.default_rng(0)
    z = rng.integers(18, 70, size=8_000)
    s = rng.binomial(1, z / 100)
    data = pd.DataFrame({"z": z, "s": s, "y": rng.binomial(1, z / 100 + 0.1 * s)})
    fitted, exact = (
        cf.decompose(data, declared("s -> y; s <- z -> y", **{reading: "z"})).spurious.value
        for reading in ("continuous", "categorical")
    )
    assert fitted == pytest.approx(exact, abs=0.005)


def test_reweighted_rows_borrow_the_fits_that_their_own_would_be(monkeypatch):
    """Blanks follow S and Y. On two values of z a regression is the strata's rates, which are the oracle."""
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=20_000)
    s = rng.binomial(1, 0.3 + 0.4 * z)
    y = rng.binomial(1, 0.2 + 0.3 * z + 0.2 * s)
    data = pd.DataFrame({"z": np.where(rng.random(len(z)) < 0.6 * s * y, np.nan, z), "s": s, "y": y})
    complete, reweighted = complete_samples(encode(data, declared("s -> y; s <- z -> y")), ["z"])
    Nuisance(complete, ["z"], Options()).fit(0, 1)
    monkeypatch.setattr(Nuisance, "_outcome", None)
    monkeypatch.setattr(Nuisance, "_propensity", None)
    fits = Nuisance(reweighted, ["z"], Options())
    for group in range(2):
        assert fits.odds(group) == pytest.approx(fits.sizes[1 - group] / fits.sizes[group], rel=0.05)
    assert fits.expected(1) == pytest.approx(
        fits.stratum_sums(fits.outcome * fits.member[1]) / fits.sizes[1], abs=0.01
    )
