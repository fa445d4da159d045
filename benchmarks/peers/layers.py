"""The layers above the solvers at three sizes, beside their peers.

A job maps a generator and a size to kantor's call and the peer's, whose results must agree. Where
POT has no such function, the peer is the few lines that one would write over POT or SciPy.
"""

import warnings
from functools import partial

import numpy as np

from . import adapt_jobs, collection_jobs, geometry_jobs, loss_jobs, mixture_jobs
from .timing import best_time, milliseconds

BUDGET = 0.08


def cell(job, rng, size):
    ours, peer = job.make(rng, size)
    # The first call of each pays for imports, compilation and fresh memory.
    ours()
    seconds, found = best_time(ours, BUDGET)
    if peer is None:
        return f"{size:,}: {milliseconds(seconds)}"
    theirs, expected = best_time(peer, BUDGET)
    if theirs < 0.3 or job.compiles:
        theirs = min(theirs, best_time(peer, BUDGET)[0])
    error = np.abs(np.asarray(found) - np.asarray(expected)).max() / np.abs(expected).max()
    assert error <= job.tolerance, f"{job.name} differs from its peer by {error:.1e} at {size}"
    return f"{size:,}: {milliseconds(seconds)}, {theirs / seconds:.1f}x"


def table(jobs, seed):
    print("\nEach cell has the size, kantor's milliseconds, and the peer's time over them.")
    print("\n| job | peer | small | usual | ten times that |\n| --- | --- | ---: | ---: | ---: |")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for job in jobs:
            cells = [cell(job, np.random.default_rng(seed), size) for size in job.sizes]
            print(f"| {job.name} | {job.peer} | {' | '.join(cells)} |", flush=True)


SUITES = {
    "geometry": partial(table, geometry_jobs.GEOMETRY),
    "bottleneck": partial(table, geometry_jobs.BOTTLENECK),
    "test-sizes": partial(table, geometry_jobs.TESTS),
    "plots": partial(table, geometry_jobs.PLOTS),
    "mixtures": partial(table, mixture_jobs.MIXTURES),
    "adapt-sizes": partial(table, adapt_jobs.ADAPTERS),
    "bounds": partial(table, adapt_jobs.BOUNDS),
    "loss-sizes": partial(table, loss_jobs.RELAXED + loss_jobs.COSTS + loss_jobs.MODULES),
    "gan-sizes": partial(table, loss_jobs.GANS),
    "text": partial(table, collection_jobs.TEXT),
    "search-sizes": partial(table, collection_jobs.SEARCHES),
}
