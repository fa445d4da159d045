"""The only importer of the compiled extensions."""

from __future__ import annotations

import enum
import functools
import importlib.util
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from kantor import _core
from kantor._operation import Shape

Call = _core.Call
entropic_adjoint = _core.entropic_adjoint
entropic_apply = _core.entropic_apply
entropic_barycenter = _core.entropic_barycenter
entropic_plan = _core.entropic_plan
entropic_pull = _core.entropic_pull
entropic_solve = _core.entropic_solve
exact_dense = _core.exact_dense
exact_points = _core.exact_points
exact_pull = _core.exact_pull
exact_sparse = _core.exact_sparse
sparse_product = _core.sparse_product
sparse_sum = _core.sparse_sum
MOST_ITERATED_DIMS = _core.MOST_ITERATED_DIMS
MOST_MOMENT_DIMS = _core.MOST_MOMENT_DIMS
align_factors = _core.align_factors
divide_by_factors = _core.divide_by_factors
gaussian_divergences = _core.gaussian_divergences
move_points = _core.move_points
point_extent = _core.point_extent
point_moments = _core.point_moments
MOST_ALIGNED_DIMS = _core.MOST_ALIGNED_DIMS
aligned_mean = _core.aligned_mean
line_barycenter = _core.line_barycenter
line_bottlenecks = _core.line_bottlenecks
line_distances = _core.line_distances
line_map = _core.line_map
bures_distances = _core.bures_distances
costs_between_few = _core.costs_between_few
euclidean_distances = _core.euclidean_distances
factor_covariances = _core.factor_covariances
embedding_columns = _core.embedding_columns
class_losses = _core.class_losses
compress_rows = _core.compress_rows
cumulative_losses = _core.cumulative_losses
normalise_rows = _core.normalise_rows
label_tile = _core.label_tile
narrow_losses = _core.narrow_losses
ordinal_losses = _core.ordinal_losses
shared_losses = _core.shared_losses
graph_flows = _core.graph_flows
tree_flows = _core.tree_flows
tree_columns = _core.tree_columns
tree_losses = _core.tree_losses
tree_sums = _core.tree_sums
pairwise_entropic = _core.pairwise_entropic
pairwise_exact = _core.pairwise_exact
pairwise_moves = _core.pairwise_moves
pairwise_nearest = _core.pairwise_nearest
pairwise_plans = _core.pairwise_plans
pairwise_sliced = _core.pairwise_sliced
edit_counts = _core.edit_counts
edit_distances = _core.edit_distances
has_triangles = _core.has_triangles
project_on_triangles = _core.project_on_triangles
check_weights = _core.check_weights
small_minimax = _core.small_minimax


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
    extension = _optional_cuda()
    return {
        "simd": _core.simd,
        "threads": _core.available_threads(),
        "cuda_architectures": extension.architectures() if extension else [],
        "cuda_devices": extension.device_count() if extension else 0,
    }


def _optional_cuda() -> ModuleType | None:
    name = "kantor._cuda"
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


@functools.cache
def cuda() -> ModuleType:
    """Return the CUDA extension, or explain why GPU arrays cannot be used."""
    extension = _optional_cuda()
    if extension is None:
        raise RuntimeError(
            "an entropic solve on GPU arrays needs kantor's CUDA kernels, and this build has none; "
            "install it again with nvcc on the PATH, or move the arrays to the CPU"
        )
    if extension.device_count() == 0:
        raise RuntimeError(
            "kantor's CUDA kernels find no usable GPU: the driver is missing, or older than the "
            "nvcc that built them. Update it, or move the arrays to the CPU"
        )
    return extension


@contextmanager
def progress_bar(batch: Shape, step: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar over the problems of a batch, or count the steps of a single one."""
    from tqdm.auto import tqdm

    total = math.prod(batch) if batch else None
    with tqdm(total=total, unit=" problems" if batch else f" {step}", desc="kantor") as bar:

        def report(problems: int, steps: int) -> None:
            bar.update((problems if batch else steps) - bar.n)

        yield report
