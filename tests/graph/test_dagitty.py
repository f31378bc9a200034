import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalfair import FairnessGraph, GraphError

ROLES = {"sensitive": "A", "outcome": "B"}


def test_text_from_the_dagitty_editor_is_read_with_its_roles():
    graph = FairnessGraph.from_dagitty(
        """dag {
        bb="0,0,1,1"
        sex [exposure,pos="0.1,-0.2"]
        income [outcome]
        marital-status [adjusted]
        "hours a week" [pos="1,1"]
        U [latent]
        sex -> { marital-status "hours a week" } -> income
        income<-U->sex [pos="0.5,0.5"]
        }""",
        protected="Female",
    )
    assert (graph.sensitive, graph.outcome, graph.protected) == ("sex", "income", ("Female",))
    assert (graph.explainable, graph.unexplainable) == (("marital-status",), ("hours a week",))
    assert graph.hidden == ("U",)
    assert len(graph.edges) == 6
    assert ("U", "income") in graph.edges


def test_a_double_arrow_is_a_hidden_cause_as_in_arrow_text():
    assert FairnessGraph.from_dagitty("dag{A<->B;A->B}", **ROLES) == FairnessGraph("A <-> B; A -> B", **ROLES)


def test_arguments_overrule_marks():
    graph = FairnessGraph.from_dagitty("dag { A [e] B [o] C [adjusted] A -> C -> B }", unexplainable="C")
    assert (graph.explainable, graph.unexplainable) == ((), ("C",))


def test_an_intersection_comes_back_as_its_columns():
    graph = FairnessGraph("Sex -> Y; Race -> Y", sensitive=["Sex", "Race"], outcome="Y")
    assert FairnessGraph.from_dagitty(graph.to_dagitty()) == graph


@given(
    st.lists(st.text('ab é-<>"\\{}[]=,;#/\n', min_size=1, max_size=5), min_size=5, max_size=5, unique=True)
)
def test_any_names_survive_the_round_trip(names):
    s, y, e, u, h = names
    edges = [(s, e), (e, y), (h, y), (h, s), (u,)]
    graph = FairnessGraph(edges, sensitive=s, outcome=y, explainable=[e], hidden=[h])
    assert FairnessGraph.from_dagitty(graph.to_dagitty()) == graph


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pag { A -> B }", "directed acyclic"),
        ("dag { A -- B }", "use only the edges"),
        ("dag { A -> B", "its end"),
        ("dag { A -> B } C", "after its closing brace"),
        ("dag { A -> B -> A }", "cycle"),
        ("dag " + "{" * 5000, "too deeply"),
        (None, "Expected DAGitty text"),
    ],
    ids=range(7),
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(GraphError, match=message):
        FairnessGraph.from_dagitty(text, **ROLES)


def test_a_selected_node_survives_both_formats(tmp_path):
    graph = FairnessGraph.from_dagitty("dag { A -> C; B -> C; C [selected] }", **ROLES)
    graph.save(tmp_path / "graph.toml")
    assert (graph.selected, graph.columns, graph.implied_absent()) == (("C",), ("A", "B"), frozenset())
    assert (
        FairnessGraph.from_dagitty(graph.to_dagitty()) == FairnessGraph.load(tmp_path / "graph.toml") == graph
    )


def test_a_missing_role_is_asked_for():
    with pytest.raises(GraphError, match=r"\[exposure\].*sensitive="):
        FairnessGraph.from_dagitty("dag { A -> B }")


@pytest.mark.parametrize(
    "text",
    [
        'dag { graph [bb="0,0,1,1"] A -> C [adjusted] C -> B [selected] }',
        'strict DAG "my graph" { node [shape=box]; A -> { C } [latent] [pos="1,2"] C -> B }',
        "\ufeffA -> C -> B [exposure]",
    ],
)
def test_marks_on_edges_and_settings_give_no_roles(text):
    assert FairnessGraph.from_dagitty(text, **ROLES) == FairnessGraph("A -> C -> B", **ROLES)


@pytest.mark.parametrize(
    ("quoted", "name"),
    [
        (r'"a\b\\c"', r"a\b\\c"),
        (r'"5\" tall"', '5" tall'),
        ('"long \\\nname"', "long name"),
        ('"a" + "b"', "ab"),
    ],
)
def test_a_backslash_escapes_only_a_quote_or_a_line_break(quoted, name):
    assert FairnessGraph.from_dagitty(f"dag {{ A -> {quoted} -> B }}", **ROLES).unexplainable == (name,)


@pytest.mark.parametrize(("name", "quoted"), [(r"a\b", r'"a\b"'), ("graph", '"graph"'), ("a\\", '"a\\\\\n"')])
def test_names_are_written_as_the_grammar_reads_them(name, quoted):
    graph = FairnessGraph([("A", "B"), (name,)], **ROLES)
    assert f"\n{quoted}\n" in graph.to_dagitty()
    assert FairnessGraph.from_dagitty(graph.to_dagitty()) == graph
