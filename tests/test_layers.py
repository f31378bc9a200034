import ast
from pathlib import Path

import pytest

import causalfair

PACKAGE = Path(causalfair.__file__).parent
LAYERS = ["errors", "arithmetic", "data", "inference", "models", "jobs", "presentation"]


def imported_layers(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, layer, *_ = f"{module}{alias.name}.".split(".")
                if package == "causalfair" and layer in LAYERS:
                    yield layer


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_layer_imports_only_from_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    files = list((PACKAGE / layer).rglob("*.py"))
    assert files
    for path in files:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        assert set(imported_layers(tree.body)) <= allowed, path
        # A result may ask the presentation layer to show it, when it is called.
        assert set(imported_layers(ast.walk(tree))) <= allowed | {"presentation"}, path


def test_every_public_name_loads():
    assert all(getattr(causalfair, name) is not None for name in causalfair.__all__)
