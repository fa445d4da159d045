"""The error for a layer whose optional dependency is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

# The extra of kantor that installs each top-level module.
_EXTRAS = {"dask": "dask", "matplotlib": "plot", "sklearn": "sklearn", "torch": "torch"}


@contextmanager
def optional_imports() -> Iterator[None]:
    """Name the extra to install if an import in the block finds its package missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        raise ModuleNotFoundError(
            f"this part of kantor needs {error.name}, which is not installed; "
            f"it comes with the extra kantor[{_EXTRAS[error.name]}]",
            name=error.name,
        ) from None
