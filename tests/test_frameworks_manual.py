"""The manual's code runs, and every public name is documented, shown in use and tested."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import kantor

matplotlib.use("agg")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [kantor] + [
    importlib.import_module(f"kantor.{module.name}")
    for module in pkgutil.iter_modules(kantor.__path__)
    if not module.name.startswith("_")
]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
}
TESTS = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").glob("test_*.py"))


def code_of(page):
    """The page's Python blocks as one program, each at its own line numbers."""
    text = page.read_text(encoding="utf-8")
    parts = re.split(r"(?ms)^```python$(.*?)^```$", text)
    return "".join(part if k % 2 else "\n" * part.count("\n") for k, part in enumerate(parts))


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page).strip()], ids=lambda page: page.name
)
def test_a_pages_code_runs_from_top_to_bottom(page):
    exec(compile(code_of(page), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_holds(name):
    assert ">>>" in (inspect.getdoc(PUBLIC[name]) or "")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assumed = {"kantor": kantor, "np": np}
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs=assumed):
        runner.run(example)
    assert runner.failures == 0


def test_every_public_name_appears_in_a_test():
    assert [name for name in PUBLIC if not re.search(rf"\b{name.split('.')[-1]}\b", TESTS)] == []
