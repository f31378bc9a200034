"""Every import counts here: at the top of a module, inside a function, or for types alone."""

import ast
from pathlib import Path

import networkx as nx
import pytest

import causalfair

PACKAGE = Path(causalfair.__file__).parent
LAYERS = [
    *(
        "errors",
        "limits",
        "threads",
        "arguments",
        "display",
        "graph",
        "data",
        "stats",
        "learners",
        "prejudice",
    ),
    *("causation", "discovery", "generative", "models", "audits", "cli", "__main__"),
]


@pytest.fixture(scope="module")
def imports():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = nx.DiGraph()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                source = getattr(node, "module", None)
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                for alias in node.names:
                    name = f"{source}.{alias.name}" if source else alias.name
                    graph.add_edge(module, name if name in paths else source or name)
    return graph.subgraph(paths.keys() - {"causalfair"})


def test_a_layer_imports_only_from_those_before_it(imports):
    place = {module: LAYERS.index(module.split(".")[1]) for module in imports}
    assert imports.number_of_edges() > 100
    assert [edge for edge in imports.edges if place[edge[0]] < place[edge[1]]] == []


def test_no_imports_form_a_cycle(imports):
    assert [sorted(part) for part in nx.strongly_connected_components(imports) if len(part) > 1] == []


def test_every_public_name_loads():
    assert all(getattr(causalfair, name) is not None for name in causalfair.__all__)
