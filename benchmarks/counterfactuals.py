"""Fits and counterfactuals, beside plain NUTS and DoWhy's gcm."""

import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.harness import parser, report


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def compas(folder):
    data = pd.read_csv(folder / "compas_two_years.csv.gz")
    causes, mediators = ["race", "sex", "age"], ["priors_count", "c_charge_degree"]
    edges = [(one, other) for one in causes for other in mediators]
    edges += [(one, "two_year_recid") for one in (*causes, *mediators)]
    roles = {"sensitive": "race", "protected": "African-American", "unprotected": "Caucasian"}
    graph = cf.FairnessGraph(edges, outcome="two_year_recid", favorable=0, explainable=mediators, **roles)
    fitted, fitting = timed(lambda: cf.GenerativeModel.fit(data, graph))
    _, indexing = timed(lambda: fitted.posterior("cv_score"))
    report("COMPAS, six nodes: the fit, with its imports", fitting)
    report("COMPAS: one posterior index, with its imports", indexing)


def sizes(folder):
    """Simulated rows: a parent with many levels, and numbers that never repeat."""
    graph = cf.FairnessGraph(
        "Z -> X -> Y; Z -> Y; S -> X; S -> Y", sensitive="S", protected=0, outcome="Y", favorable=1
    )
    for size in 20_000, 200_000:
        rng = np.random.default_rng(0)
        place, group = rng.integers(300, size=size), rng.integers(2, size=size)
        score = rng.normal(rng.normal(size=300)[place] + 0.5 * group)
        outcome = rng.logistic(0.5 * score + 0.3 * group + rng.normal(0, 0.5, 300)[place]) > 0
        rows = pd.DataFrame(
            {"Z": np.char.add("z", place.astype(str)), "S": group, "X": score, "Y": 1 * outcome}
        )
        report(
            f"Fit {size:,} rows with a parent of 300 levels",
            timed(partial(cf.GenerativeModel.fit, rows, graph))[1],
        )


def law_school(folder):
    """Plain NUTS takes minutes on all rows, so both are timed on a sample too. Its short run is rough."""
    import numpyro
    from numpyro import distributions as dist

    from causalfair.stats.nuts import run_nuts

    data, scores = pd.read_csv(folder / "law_school.csv.gz"), ["UGPA", "LSAT", "ZFYA"]
    data = data.drop(index=data.index[::5])
    edges = [(cause, score) for cause in ("race", "sex", "K") for score in scores]
    graph = cf.FairnessGraph(edges, outcome="ZFYA", sensitive="race", hidden="K")
    fit = partial(cf.GenerativeModel.fit, graph=graph, mechanisms=dict.fromkeys(["K", *scores], "normal"))
    report(f"Law school with a latent: the fit to {len(data):,} rows", timed(partial(fit, data))[1])
    data = data[data["race"].isin(["Black", "White"])].sample(1_000, random_state=0)
    fitted, ours = timed(partial(fit, data))
    effective = fitted.draws * fitted.posteriors["LSAT"].sampled.figures["effective_share"]
    design = pd.get_dummies(data[["race", "sex"]].astype(str)).to_numpy(float)[:, :-1]
    observed = ((data[scores] - data[scores].mean()) / data[scores].std()).to_numpy()

    def plain():
        weights = numpyro.sample("weights", dist.Normal(0, 2.5).expand([design.shape[1], 3]))
        loadings, sds = (
            numpyro.sample(name, dist.HalfNormal(1.5).expand([3])) for name in ("loadings", "sds")
        )
        latent = numpyro.sample("K", dist.Normal().expand([len(data), 1]))
        numpyro.sample("scores", dist.Normal(design @ weights + latent * loadings, sds), obs=observed)

    chains, theirs = timed(lambda: run_nuts(plain, draws=200, chains=1, warmup=200, target_accept=0.8))
    plain_effective = numpyro.diagnostics.effective_sample_size(chains.samples["loadings"]).min()
    peer = f"NumPyro NUTS with a latent a row ({plain_effective:.0f} effective draws, compilation included)"
    report(
        "The same on 1,000 rows: 100 effective draws",
        100 * ours / effective,
        peer,
        100 * theirs / plain_effective,
    )


def dowhy(folder):
    if not find_spec("dowhy"):
        print("DoWhy is not installed, so its row is left out.")
        return
    import networkx as nx
    from dowhy import gcm

    graph = cf.FairnessGraph("S -> A -> B -> Y; S -> B; A -> Y; S -> Y", sensitive="S", outcome="Y")
    dag = graph.to_networkx()
    lines = {node: {**dict.fromkeys(dag.predecessors(node), 0.5), "S": {"m": 1}} for node in "ABY"}
    truth = {"S": {"f": 0.5, "m": 0.5}} | {
        node: cf.LinearGaussian(weights) for node, weights in lines.items()
    }
    rows = cf.GenerativeModel(graph, truth).sample(100_000).astype({"S": str})
    fitted, peer = (
        cf.GenerativeModel.fit(rows.head(5_000), graph),
        gcm.InvertibleStructuralCausalModel(nx.DiGraph(dag)),
    )
    peer.set_causal_mechanism("S", gcm.EmpiricalDistribution())
    for node in lines:
        peer.set_causal_mechanism(node, gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor()))
    gcm.config.disable_progress_bars()
    gcm.fit(peer, rows.head(5_000))
    ours = [timed(lambda: fitted.counterfactuals(rows, ["m"])["m"]) for _ in range(3)]
    theirs = [timed(lambda: gcm.counterfactual_samples(peer, {"S": lambda _: "m"}, rows)) for _ in range(3)]
    np.testing.assert_allclose(ours[0][0]["Y"], theirs[0][0]["Y"].astype(float), atol=1e-3)
    ours, theirs = (min(seconds for _, seconds in runs) for runs in (ours, theirs))
    report("Counterfactuals of 100,000 rows in a linear model", ours, "DoWhy gcm", theirs)


if __name__ == "__main__":
    arguments, parts = parser(__doc__), {one.__name__: one for one in (compas, sizes, law_school, dowhy)}
    arguments.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default, all")
    chosen = arguments.parse_args()
    for name in chosen.parts or parts:
        parts[name](chosen.data)
