"""The only importer of the compiled extension."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kantor import _core
from kantor._operation import Shape

Call = _core.Call
Settings = _core.Settings
entropic_adjoint = _core.entropic_adjoint
entropic_apply = _core.entropic_apply
entropic_plan = _core.entropic_plan
entropic_pull = _core.entropic_pull
entropic_solve = _core.entropic_solve
exact_dense = _core.exact_dense
exact_points = _core.exact_points


class Status(enum.IntEnum):
    """How a solve ended; mirrors ``kantor::Status``."""

    OK = 0
    INVALID_COST = 1
    INVALID_POINTS = 2
    INVALID_WEIGHTS = 3
    UNEQUAL_TOTALS = 4
    EXCESS_MASS = 5
    INFEASIBLE = 6
    OUT_OF_RANGE = 7
    NOT_CONVERGED = 8
    COST_CHANGED = 9


def build_info() -> dict[str, Any]:
    """Describe this build, on this machine.

    Returns
    -------
    dict
        ``"simd"``, the instruction set in use; ``"threads"``, the default number of threads;
        ``"cuda_architectures"``, those compiled for; ``"cuda_devices"``, the number of usable GPUs.

    Examples
    --------
    >>> kantor.build_info()["threads"] >= 1
    True
    """
    return {
        "simd": _core.simd,
        "threads": _core.available_threads(),
        "cuda_architectures": [],
        "cuda_devices": 0,
    }


@contextmanager
def progress_bar(batch: Shape, step: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar over the problems of a batch, or count the steps of a single one."""
    from tqdm.auto import tqdm

    total = math.prod(batch) if batch else None
    with tqdm(total=total, unit=" problems" if batch else f" {step}", desc="kantor") as bar:

        def report(problems: int, steps: int) -> None:
            bar.update((problems if batch else steps) - bar.n)

        yield report
