import dataclasses
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest

import causalfair as cf
from causalfair.graph import paths
from causalfair.graph.paths import unfair_edges


def graph(edges=None, **roles):
    return cf.FairnessGraph(
        edges, **{"outcome": "Y", "favorable": 1, "sensitive": "S", "protected": 0} | roles
    )


def random_graph(seed):
    rng = np.random.default_rng(seed)
    nodes = list(rng.permutation(["S", "Y", "E", "U", "V", "H"]))
    dag = nx.DiGraph(pair for pair in combinations(nodes, 2) if rng.random() < 0.4)
    dag.add_nodes_from(nodes)
    return graph(dag, explainable=["E"], hidden=["H"])


def open_by_definition(dag, start, end, given):
    """Every simple path that the d-separation rules leave open."""
    for path in nx.all_simple_paths(dag.to_undirected(), start, end):
        blocked = False
        for before, node, after in zip(path, path[1:], path[2:], strict=False):
            if dag.has_edge(before, node) and dag.has_edge(after, node):
                blocked |= not ({node} | nx.descendants(dag, node)) & set(given)
            else:
                blocked |= node in given
        if not blocked:
            yield tuple(path)


def test_every_notation_gives_the_same_graph():
    pairs = [("S", "E"), ("E", "Y"), ("S", "Y")]
    notations = [
        "S -> E -> Y; S -> Y",
        "Y <- E <- S\nS → Y;",
        pairs,
        nx.DiGraph(pairs),
        ["S -> E -> Y", ("S", "Y")],
    ]
    assert len({graph(edges, explainable="E") for edges in notations}) == 1


def test_any_column_name_works_and_survives_a_file(tmp_path):
    declared = graph(
        'S -> marital-status -> âge moyen -> "a -> b; c" -> Y; S <-> Y; alone',
        explainable=["marital-status"],
        bins={"âge moyen": [25, 45.5]},
        categorical=["alone"],
    )
    assert set(declared.unexplainable) == {"âge moyen", "a -> b; c", "alone"}
    assert len(declared.hidden) == 1
    declared.save(tmp_path / "graph.toml")
    assert cf.FairnessGraph.load(tmp_path / "graph.toml") == declared


def test_a_version_1_file_opens(tmp_path):
    path = tmp_path / "graph.toml"
    path.write_text(
        'format_version = 1\noutcome = "Y"\nfavorable = 1\nsensitive = "S"\nprotected = [0]\nedges = "S -> Y"'
    )
    assert cf.FairnessGraph.load(path) == graph("S -> Y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("outcome = ", "Cannot read"),
        ('outcome = "Y"', "sensitive"),
        ("favourable = 1", "'favorable'"),
        ("format_version = 9", "newer"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "graph.toml").write_text(text)
    with pytest.raises(cf.GraphError, match=message):
        cf.FairnessGraph.load(tmp_path / "graph.toml")


def test_a_graph_cannot_be_changed():
    declared = graph("S -> Y")
    declared.to_networkx().add_edge("Y", "Z")
    assert declared.edges == (("S", "Y"),)
    with pytest.raises(dataclasses.FrozenInstanceError):
        declared.outcome = "Z"


@pytest.mark.parametrize(
    ("edges", "roles", "message"),
    [
        ("S -> A -> Y -> S", {}, "cycle"),
        ("S -> A -> Y", {"explainable": ["A"], "hidden": ["A"]}, "'A' cannot be both"),
        (None, {"explainable": ["S"]}, "'S' cannot be both"),
        ("S -> Dept -> Y", {"explainable": ["dept"]}, "no edge. Did you mean 'Dept'"),
        ("S -> -> Y", {}, "lacks a node"),
        (nx.Graph([("S", "Y")]), {}, "undirected"),
        (None, {"continuous": ["age"]}, "no role"),
        (None, {"explainable": ["age"], "bins": {"age": [5, 1]}}, "rising"),
        (None, {"explainable": ["age"], "bins": {"age": [float("nan")]}}, "rising"),
        (3, {}, "not an edge"),
        (None, {"explainable": [f"x{n}" for n in range(1_001)]}, "limit"),
    ],
)
def test_a_bad_declaration_is_explained(edges, roles, message):
    with pytest.raises(cf.CausalFairError, match=message):
        graph(edges, **roles)


def test_without_edges_nothing_is_implied():
    assert not graph(explainable=["E"]).implied_absent()
    with pytest.raises(cf.GraphError, match="edges"):
        graph().paths()


def test_a_common_cause_is_red_lining():
    declared = graph("S <- X -> Y")
    (path,) = declared.paths()
    assert (str(path), path.kind, path.causal) == ("S <- X -> Y", "red-lining", False)
    assert declared.implied_absent() == {"direct", "explainable_direct"}


@pytest.mark.parametrize("seed", range(60))
def test_paths_and_implications_match_brute_force(seed):
    declared = random_graph(seed)
    dag = declared.to_networkx()
    assert {path.nodes for path in declared.paths()} == set(open_by_definition(dag, "S", "Y", ()))
    for path in declared.paths():
        assert path.causal == all(dag.has_edge(*step) for step in pairwise(path.nodes))
        assert (path.kind == "explainable") == ("E" in path.nodes)
    for kind in cf.KINDS:
        claim = declared.independence(kind)
        connected = any(any(open_by_definition(dag, "S", other, claim.given)) for other in claim.others)
        assert (kind in declared.implied_absent()) != connected
    marked = unfair_edges(declared.to_networkx(), declared.sensitive, declared.outcome, declared.explainable)
    assert marked == {edge for path in declared.paths() if path.kind != "explainable" for edge in path.edges}


def test_the_limits_on_nodes_and_bins():
    chain = ["S", *map(str, range(998)), "Y"]
    assert [path.nodes for path in graph(pairwise(chain)).paths()] == [tuple(chain)]
    with pytest.raises(cf.LimitError, match="1,001 nodes"):
        graph(pairwise(["first", *chain]))
    with pytest.raises(cf.LimitError, match="bins of 'Y'"):
        graph(bins={"Y": 10**9})


def test_the_limit_on_paths(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 3)
    with pytest.raises(cf.LimitError, match="more than 3 open paths"):
        graph(combinations("SABY", 2)).paths()
