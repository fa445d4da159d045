"""Imports in Python, and includes in C++, run one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

from .test_runtime import run_python

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in (ROOT / "python" / "kantor").rglob("*.py")
}
EXTENSIONS = {"kantor._core", "kantor._cuda"}

#: A folder of C++ may include itself and those of lower rank.
RANKS = {"core": 0, "simd": 1, "costs": 2, "simplex": 3, "sinkhorn": 3, "bindings": 5}
RANK_OF_A_LAYER = 4
NATIVE = {
    path.relative_to(ROOT): re.findall(r'(?m)^\s*#\s*include ["<](.*)[">]', path.read_text("utf-8"))
    for pattern in ("cpp/**/*.[ch]pp", "cuda/**/*.cu*", "cuda/**/*.hpp")
    for path in ROOT.glob(pattern)
}


def imports_in(node, *, on_loading):
    """The modules of kantor that are imported anywhere, or only those run by loading the file."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name.split(".")[0] == "kantor")
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        for alias in node.names if node.module.split(".")[0] == "kantor" else ():
            member = f"{node.module}.{alias.name}"
            yield member if member in SOURCES.keys() | EXTENSIONS else node.module
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if not (on_loading and (is_for_types or isinstance(node, ast.FunctionDef))):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from imports_in(child, on_loading=on_loading)


@pytest.fixture(scope="module")
def trees():
    return {name: ast.parse(path.read_text("utf-8")) for name, path in SOURCES.items()}


@pytest.fixture(scope="module")
def imports(trees):
    return {(name, to) for name, tree in trees.items() for to in imports_in(tree, on_loading=False)}


def layer_of(module):
    """A public module or package under kantor is a layer. All else is the core, which is None."""
    name = (*module.split("."), "_")[1]
    return None if name.startswith("_") else name


def test_only_native_imports_the_extensions(imports):
    assert {name for name, to in imports if to in EXTENSIONS} == {"kantor._native"}
    naming = {name for name, path in SOURCES.items() if "kantor._cuda" in path.read_text("utf-8")}
    assert naming == {"kantor._native"}


def test_native_imports_no_solver(imports):
    below = {to for name, to in imports if name == "kantor._native"}
    assert below <= EXTENSIONS | {"kantor._operation"}


def test_the_core_imports_no_layer(imports):
    assert {(name, to) for name, to in imports if layer_of(to) and not layer_of(name)} == set()


def test_no_layer_imports_the_private_modules_of_another(imports):
    across = {(name, to) for name, to in imports if layer_of(to) not in (None, layer_of(name))}
    assert {(name, to) for name, to in across if to != f"kantor.{layer_of(to)}"} == set()


def test_no_modules_load_each_other(trees):
    graph = {name: set(imports_in(tree, on_loading=True)) for name, tree in trees.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("kantor._native") < order.index("kantor._solve") < order.index("kantor")


def test_import_loads_no_framework_nor_scipy():
    heavy = ("torch", "jax", "cupy", "scipy", "sklearn", "matplotlib", "pandas", "dask")
    assert run_python(f"import sys; print([m for m in {heavy} if m in sys.modules])") == "[]"


def test_only_the_bindings_include_python():
    folders = {
        path.parts[:2]
        for path, headers in NATIVE.items()
        if any(header.startswith(("pybind11/", "Python.h")) for header in headers)
    }
    assert folders == {("cpp", "bindings")}


def test_includes_run_from_the_bindings_down_to_the_core():
    folders = {path.parts[1] for path in NATIVE if path.parts[0] == "cpp"}
    graph = {folder: set() for folder in (*folders, "cuda")}
    for path, headers in NATIVE.items():
        own = path.parts[1] if path.parts[0] == "cpp" else "cuda"
        assert not any(".." in header for header in headers), path
        for other in {header.split("/")[0] for header in headers if "/" in header} & folders - {
            own
        }:
            low, high = (RANKS.get(folder, RANK_OF_A_LAYER) for folder in (other, own))
            assert low < high or low == high == RANK_OF_A_LAYER, f"{path} includes {other}"
            graph[own].add(other)
    assert next(graphlib.TopologicalSorter(graph).static_order()) == "core"
