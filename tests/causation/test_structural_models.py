"""Random structural models, whose counterfactuals are known, against what their populations give."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.optimize import linprog

import causalfair as cf
from benchmarks.random_graphs import trial
from benchmarks.structural_models import StructuralModel, declared, random_edges
from causalfair.causation import closed_forms, counterfactual_bounds, sensitivity

EXACT = {"counts": "n", "draws": 100}
SLACK = 2e-5


def ends(causation):
    return np.array([[bounds.lower.value, bounds.upper.value] for bounds in causation.bounds.values()])


def holds(causation, inner):
    """Whether the bounds hold these values, or these other bounds."""
    (lower, upper), inner = ends(causation).T, np.transpose(inner)
    return np.all((lower - SLACK <= inner) & (inner <= upper + SLACK)) and not causation.contradiction


def random_model(seed, **settings):
    rng = np.random.default_rng(seed)
    levels = {"m": 2 + seed % 2, "s": 2 + (seed % 7 == 1)}
    return StructuralModel(random_edges(rng, 0.6), rng, levels, **settings), rng


@pytest.mark.parametrize("seed", range(8))
def test_effects_and_parts_hold_the_truth_and_are_exact_where_identified(seed):
    assert trial(seed)["parts of the gap"] == 5


@pytest.mark.slow
def test_the_same_on_more_graphs():
    """benchmarks/random_graphs.py runs 200."""
    assert sum(trial(seed)["effects identified"] for seed in range(8, 80)) > 72


@pytest.mark.parametrize("seed", range(16))
def test_the_truth_lies_inside_the_bounds(seed):
    model, rng = random_model(seed)
    where = {name: 1 for name in model.graph.features if rng.random() < 0.3}
    among = np.all([model.world()[name] == 1 for name in where], axis=0)
    found = cf.probabilities_of_causation(model.data(), model.graph, where=where, **EXACT)
    assert holds(found, model.causation(among))
    assert not found.held_fixed or holds(found.held_fixed, model.causation(among, held=["e"]))


@pytest.mark.parametrize("seed", range(6))
def test_the_methods_for_sparse_strata_hold_the_truth_too(seed, monkeypatch):
    monkeypatch.setattr(closed_forms, "FEW_STRATA", 1)
    monkeypatch.setattr(closed_forms, "MOST_STRATA", 1)
    model, _ = random_model(seed)
    found = cf.probabilities_of_causation(model.data(), model.graph, **EXACT)
    assert holds(found, model.causation())
    assert not found.held_fixed or holds(found.held_fixed, model.causation(held=["e"]))


@pytest.mark.parametrize("seed", range(6))
def test_more_assumptions_never_widen_a_bound(seed):
    model, _ = random_model(seed, monotone=True)
    data, graph, experiment = model.data(), model.graph, model.experiment()
    steps = [(graph.replace(edges=None),), (graph,), (graph, False, experiment), (graph, True, experiment)]
    found = [cf.probabilities_of_causation(data, *step, **EXACT) for step in steps]
    assert all(holds(wider, ends(narrower)) for wider, narrower in pairwise(found))
    assert holds(found[-1], model.causation())


def brute_force(model, free, *, experiment=False, monotone=False):
    """Optimise over the joint response functions of the ``free`` nodes, one person at a time.

    Each other node is binary and unconfounded, so the data fix its law up to a coupling. The problem is
    linear in that too, so the two extreme couplings are enough.
    """
    nodes = [node for node in model.order if node[0] != "h"]
    parents = {node: [name for name in nodes if model.dag.has_edge(name, node)] for node in nodes}
    settings = {node: list(product(*(range(model.levels[name]) for name in parents[node]))) for node in nodes}
    actual = model.world()

    def chance(values, world=actual, among=True):
        return model.mean(np.all([world[name] == value for name, value in values.items()], axis=0), among)

    def coupled(node, opposed):
        rates = []
        for setting in settings[node]:
            among = np.all([actual[n] == v for n, v in zip(parents[node], setting, strict=True)], axis=0)
            rates.append(chance({node: 1}, among=among))
        flipped = (np.arange(len(rates)) % 2 == 1) & opposed
        cuts = np.where(flipped, 1 - np.array(rates), rates)
        return [(1 * (((a + b) / 2 < cuts) != flipped), b - a) for a, b in pairwise(sorted([0, *cuts, 1]))]

    def run(person, **values):
        for node in nodes:
            values.setdefault(
                node, person[node][settings[node].index(tuple(values[p] for p in parents[node]))]
            )
        return values

    cells = list(product(*(range(model.levels[node]) for node in nodes)))
    known = [chance(dict(zip(nodes, cell, strict=True))) for cell in cells]
    known += [chance({"y": 1}, model.world(s=arm)) for arm in (0, 1)] * experiment
    among = np.array(
        [chance({"s": 1, "y": 1}), chance({"s": 0, "y": 0}), chance({"s": 0}) + chance({"s": 1})]
    )
    others, extremes = [node for node in nodes if node not in free], []
    for opposed in (False, True):
        columns, laws = [], [coupled(node, opposed) for node in others]
        for functions in product(*(product(range(model.levels[n]), repeat=len(settings[n])) for n in free)):
            column, harmed = 0, False
            for choices in product(*laws):
                person = dict(zip([*free, *others], [*functions, *(f for f, _ in choices)], strict=True))
                seen, (y0, y1) = run(person), (run(person, s=arm)["y"] for arm in (0, 1))
                row = [(y1 > y0) * (seen["s"] in groups) for groups in ((1,), (0,), (0, 1))]
                row += [cell == tuple(seen[node] for node in nodes) for cell in cells] + [y0, y1] * experiment
                column, harmed = (
                    column + np.prod([share for _, share in choices]) * np.array(row),
                    harmed or y0 > y1,
                )
            columns += [] if harmed and monotone else [column]
        table = np.transpose(columns)
        for sign in (1, -1):
            solved = [linprog(sign * cost, A_eq=table[3:], b_eq=known).fun for cost in table[:3]]
            extremes.append(sign * np.array(solved) / among)
    return np.transpose([np.min(extremes, axis=0), np.max(extremes, axis=0)])


CONFOUNDED = "s -> y; s <- h -> y"
SHARP = {
    "no assumption": (CONFOUNDED, "sy", {}, {}),
    "only monotone": (CONFOUNDED, "sy", {}, {"monotone": True}),
    "exogeneity": ("s -> y", "y", {}, {}),
    "monotone exogeneity": ("s -> y", "y", {}, {"monotone": True}),
    "back door": ("s -> y; s <- z -> y", "y", {}, {}),
    "both sources": (CONFOUNDED, "sy", {}, {"experiment": True}),
    "both sources, monotone": (CONFOUNDED, "sy", {}, {"experiment": True, "monotone": True}),
    "both sources, a third group": (CONFOUNDED, "sy", {"s": 3}, {"experiment": True}),
    "mediator": ("s -> m -> y; s -> y", "y", {}, {}),
    "confounded mediator": ("s -> m -> y; s -> y; m <- h -> y", "my", {}, {}),
    "sole mediator": ("s -> m -> y", "y", {}, {}),
    "sole confounded mediator": ("s -> m -> y; m <- h -> y", "my", {}, {}),
    "front door": ("s -> m -> y; s <- h -> y", "sy", {}, {}),
    "instrument and front door": ("z -> s -> m -> y; s <- h -> y", "sy", {}, {}),
    "instrument": (f"z -> {CONFOUNDED}", "sy", {}, {}),
    "instrument, monotone": (f"z -> {CONFOUNDED}", "sy", {}, {"monotone": True}),
    "instrument and experiment": (f"z -> {CONFOUNDED}", "sy", {}, {"experiment": True}),
    "instrument and mediator": ("z -> s -> m -> y; s <- h -> y; h -> m", "smy", {}, {}),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", SHARP)
def test_what_is_called_sharp_equals_brute_force(case, seed):
    edges, free, levels, known = SHARP[case]
    monotone = known.get("monotone", False)
    model = StructuralModel(edges, np.random.default_rng(seed), levels, monotone=monotone)
    experiment = model.experiment() if "experiment" in known else None
    found = cf.probabilities_of_causation(model.data(), model.graph, monotone, experiment, **EXACT)
    assert found.sharp
    assert ends(found) == pytest.approx(brute_force(model, free, **known), abs=SLACK)


@pytest.mark.parametrize("seed", range(4))
def test_statements_about_many_values_hold_the_truth(seed):
    edges = [f"z -> {CONFOUNDED}", "s -> y; s <- z -> y"][seed % 2]
    model = StructuralModel(edges, np.random.default_rng(seed), {"s": 3, "y": 3})
    actual, (first, _, third) = model.world(), (model.world(s=arm)["y"] for arm in range(3))
    truth = model.mean((first == 0) & (third > 0), actual["s"] == 0)
    found = counterfactual_bounds(model.data(), model.graph, {0: 0, 2: [1, 2]}, given={"s": 0}, **EXACT)
    assert found.lower.value - SLACK <= truth <= found.upper.value + SLACK
    assert found.upper.value <= model.mean(first == 0, actual["s"] == 0) + SLACK


@pytest.mark.parametrize("seed", range(6))
def test_the_curve_holds_the_truth_at_the_true_strength_of_a_confounder(seed):
    model = StructuralModel(f"{CONFOUNDED}; s <- z -> y", np.random.default_rng(seed))
    actual = model.world()
    share = np.array(
        [[model.mean(actual["s"], (actual["z"] == z) & (actual["h"] == h)) for h in (0, 1)] for z in (0, 1)]
    )
    strength = np.exp(np.abs(np.diff(np.log(share / (1 - share)))).max())
    curve = sensitivity(model.data(), declared("s -> y; s <- z -> y"), **EXACT)
    assert holds(curve.at(strength), model.causation())
