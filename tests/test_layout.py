"""Imports run one way: model <- samplers <- validation <- api."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["model", "samplers", "validation"]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), f"sttm.{path.parent.name}")
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_itself_and_those_below(layer):
    allowed = tuple(f"sttm.{name}." for name in LAYERS[: LAYERS.index(layer) + 1])
    ours = [
        (path.name, module)
        for path in (ROOT / layer).glob("*.py")
        for module in imported_modules(path)
        if module.split(".")[0] == "sttm"
    ]
    assert ours
    assert [pair for pair in ours if not f"{pair[1]}.".startswith(allowed)] == []
