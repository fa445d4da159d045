"""The matrix and the search in blocks, on a Dask cluster."""

from __future__ import annotations

import dataclasses
import itertools
import math
import uuid
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np

from kantor._arrays import Floats
from kantor._extras import optional_imports
from kantor._pairwise.collection import Collection
from kantor._pairwise.measure import Measure, Neighbours, Report, count_pairs

# Enough blocks to keep all threads busy to the end, and none so large that losing it matters.
_BLOCKS_PER_THREAD = 8
_MOST_PAIRS = 2**20

_Block: TypeAlias = tuple[slice, ...]


@dataclasses.dataclass(frozen=True)
class _Job:
    """All that the blocks of one call share."""

    measure: Measure
    xs: Collection
    ys: Collection | None
    count: int = 0

    def matrix(self, rows: slice, cols: slice) -> Floats:
        if self.ys is None and rows == cols:
            return self.measure.matrix(self.xs.take(rows), None)
        ys = self.xs if self.ys is None else self.ys
        return self.measure.matrix(self.xs.take(rows), ys.take(cols))

    def nearest(self, rows: slice) -> Neighbours:
        assert self.ys is not None
        return self.measure.nearest(self.xs.take(rows), self.ys, self.count)


def matrix(
    client: Any, measure: Measure, xs: Collection, ys: Collection | None, report: Report
) -> Floats:
    """Compute `Measure.matrix` on the cluster."""
    out = np.empty((len(xs), len(xs if ys is None else ys)))
    wanted = _count_blocks(client, count_pairs(xs, ys))
    if ys is None:
        runs = _runs(len(xs), math.sqrt(2 * wanted))
        blocks = list(itertools.combinations_with_replacement(runs, 2))
    else:
        down = _runs(len(xs), min(math.sqrt(wanted * len(xs) / len(ys)), wanted))
        blocks = list(itertools.product(down, _runs(len(ys), wanted / len(down))))

    done = 0
    with closing(_completed(client, _Job.matrix, _Job(measure, xs, ys), blocks)) as results:
        for (rows, cols), values in results:
            out[rows, cols] = values
            if ys is None:
                out[cols, rows] = values.T
            is_diagonal = ys is None and rows == cols
            done += math.comb(len(values), 2) if is_diagonal else values.size
            if report is not None:
                report(done)
    return out


def nearest(
    client: Any,
    measure: Measure,
    queries: Collection,
    items: Collection,
    count: int,
    report: Report,
) -> Neighbours:
    """Compute `Measure.nearest` on the cluster. A block sees all items, so it prunes as well."""
    distances = np.empty((len(queries), count))
    indices = np.empty((len(queries), count), np.int64)
    wanted = _count_blocks(client, count_pairs(queries, items) // 16)
    blocks = [(rows,) for rows in _runs(len(queries), wanted)]

    done = 0
    job = _Job(measure, queries, items, count)
    with closing(_completed(client, _Job.nearest, job, blocks)) as results:
        for (rows,), values in results:
            distances[rows], indices[rows] = values
            done += len(values[0]) * len(items)
            if report is not None:
                report(done)
    return distances, indices


def _count_blocks(client: Any, pairs: int) -> int:
    with optional_imports():
        from dask.distributed import Client

    if not isinstance(client, Client):
        raise TypeError(f"client must be a dask.distributed.Client, got {type(client).__name__}")
    threads: int = sum(client.nthreads().values())
    return max(_BLOCKS_PER_THREAD * max(threads, 1), pairs // _MOST_PAIRS)


def _runs(length: int, wanted: float) -> list[slice]:
    count = min(math.ceil(wanted), length)
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def _hold(job: _Job) -> _Job:
    return job


def _completed(
    client: Any, work: Callable[..., Any], job: _Job, blocks: Sequence[_Block]
) -> Generator[tuple[_Block, Any], None, None]:
    """Yield each block with its result as it finishes. Closing the iterator cancels the rest."""
    import dask
    from dask.distributed import as_completed

    # Dask runs a task on each thread of a worker.
    problem = dataclasses.replace(job.measure.problem, threads=job.measure.problem.threads or 1)
    job = dataclasses.replace(job, measure=dataclasses.replace(job.measure, problem=problem))

    # As a task, the job is sent once and stays with the scheduler, which can hand it out again
    # whichever workers die. Scattered data, which Dask would advise, is lost with its holders.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        shared = client.submit(_hold, job, key=f"kantor-collections-{uuid.uuid4().hex}")
    futures = client.map(work, [shared] * len(blocks), *zip(*blocks, strict=True), pure=False)
    pending = dict(zip(futures, blocks, strict=True))
    try:
        for future in as_completed(futures, loop=client.loop):
            yield pending[future], future.result()
            del pending[future]
            future.release()
    finally:
        client.cancel([*pending, shared])
