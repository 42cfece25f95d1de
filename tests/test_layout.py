"""The tree: imports run one way, and builds and type checkers see all of it."""

import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
# Each source file, with its package. `rglob` does not follow the links in src/sttm.
FILES = {
    path: ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
    for package, folder in BUILD["package-dir"].items()
    for path in (ROOT / folder).rglob("*.py")
}

MODEL, SAMPLERS, VALIDATION = "sttm.model", "sttm.samplers", "sttm.validation"
ERRORS, NUMERICS = f"{MODEL}.errors", f"{MODEL}.numerics"
EXACT, DERIVATION = f"{VALIDATION}.exact", f"{VALIDATION}.derivation"
SYMBOLIC = f"{SAMPLERS}.symbolic"
# What each package may import of ours, beside itself.
ALLOWED = {
    MODEL: [],
    NUMERICS: [f"{MODEL}.parameters"],
    f"{MODEL}.hmm": [NUMERICS, f"{MODEL}.corpus"],
    SAMPLERS: [MODEL],
    VALIDATION: [MODEL, SAMPLERS],
    # The generic checker knows nothing of this model, and so shares no arithmetic with it.
    EXACT: [ERRORS],
    DERIVATION: [ERRORS, EXACT, SYMBOLIC],
    # Nor do formulas share any with the enumeration that checks them, or know of this model.
    SYMBOLIC: [ERRORS, f"{MODEL}.counts"],
    f"{VALIDATION}.sampler_tests": [ERRORS, f"{VALIDATION}.convergence"],
    f"{VALIDATION}.steps": [
        ERRORS,
        EXACT,
        *(f"{DERIVATION}.{name}" for name in ["cases", "display", "weights"]),
    ],
    # The JAX kernel is a witness, so it shares no conditional and no compiled arithmetic.
    f"{SAMPLERS}.uncollapsed": [
        f"{SAMPLERS}.chain",
        f"{SAMPLERS}.mcmc",
        f"{MODEL}.hmm.packing",
        *(
            f"{MODEL}.{name}"
            for name in ["corpus", "counts", "declaration", "errors", "parameters", "parts"]
        ),
    ],
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), FILES[path])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def within(name, *packages):
    return f"{name}.".startswith(tuple(f"{package}." for package in packages))


@pytest.mark.parametrize("package", ALLOWED)
def test_a_package_imports_only_itself_and_what_lies_below(package):
    ours = [
        (path.name, name)
        for path in FILES
        if within(FILES[path], package)
        for name in imports(path)
        if within(name, "sttm")
    ]
    assert ours
    assert [pair for pair in ours if not within(pair[1], package, *ALLOWED[package])] == []


@pytest.mark.parametrize(
    ("private", "file"), [("numba.core", "compiling.py"), ("jax._src", "jax_internals.py")]
)
def test_a_private_api_is_imported_in_one_file(private, file):
    assert {path.name for path in FILES for name in imports(path) if within(name, private)} == {
        file
    }


def test_the_build_lists_every_package():
    assert sorted(BUILD["packages"]) == sorted(set(FILES.values()))


def test_importing_the_package_loads_no_heavy_library():
    program = "import sys, sttm; assert not {'jax', 'numba', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
