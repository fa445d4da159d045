"""Use an installed kantor: `bare` where it has none of its extras, `extras` where it has all."""

import importlib
import importlib.metadata
import pkgutil
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

import kantor
from kantor import geometry

METADATA = importlib.metadata.metadata("kantor")
LAYERS = [
    f"kantor.{module.name}"
    for module in pkgutil.iter_modules(kantor.__path__)
    if not module.name.startswith("_")
]
X, Y = np.array([0.0, 1, 3]), np.array([5.0, 6, 8])


def use_core() -> None:
    """Solve with NumPy alone."""
    assert kantor.__version__ == METADATA["Version"]
    assert kantor.solve([[4, 1], [2, 6]], [3, 1], [2, 2]).cost == 8
    assert kantor.wasserstein(X, Y, p=1) == 5
    assert bool(kantor.build_info()["cuda_architectures"]) == bool(shutil.which("nvcc"))


def missing_extra(use: Callable[[], object]) -> str | None:
    """Return the extra that `use` asks for, or None if it works. Any other failure is raised."""
    try:
        use()
    except ModuleNotFoundError as error:
        named = re.search(r"kantor\[(\w+)\]", str(error))
        if named is None or named[1] not in METADATA.get_all("Provides-Extra"):
            raise
        return named[1]
    return None


def use_bare() -> None:
    """Check that each layer either works or names the extra that it needs."""
    for layer in LAYERS:
        print(
            f"{layer} needs {missing_extra(partial(importlib.import_module, layer)) or 'no'} extra"
        )
    assert missing_extra(partial(geometry.quantise, np.eye(9), 2)) == "sklearn"
    assert missing_extra(partial(kantor.pairwise, [X, Y], client=object())) == "dask"


def use_extras() -> None:
    """Import every layer, and cross into the extension beside the frameworks' own C++ runtimes."""
    import jax
    import torch
    from dask.distributed import Client

    for layer in LAYERS:
        importlib.import_module(layer)
    x = torch.tensor(X, requires_grad=True)
    kantor.wasserstein(x, torch.tensor(Y), p=1).backward()
    np.testing.assert_allclose(x.grad, -1 / 3)
    np.testing.assert_allclose(jax.grad(partial(kantor.wasserstein, p=1))(X, Y), -1 / 3)
    with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        np.testing.assert_allclose(kantor.pairwise([X, Y], client=client), [[0, 5], [5, 0]])
    print(f"{len(LAYERS)} layers import, and torch, JAX and Dask work")


if __name__ == "__main__":
    use_core()
    {"bare": use_bare, "extras": use_extras}[sys.argv[1]]()
