"""asv benchmarks of robust transport."""

from functools import partial

import numpy as np

from kantor import robust

from . import robust_workloads as workloads

PROBLEMS = {
    f"{kind}: {name}": (make, solve)
    for kind, problems, solve in (
        ("minimax", workloads.SCENARIOS, robust.minimax),
        ("ellipsoid", workloads.UNCERTAIN, partial(robust.solve_ellipsoid, quantile=0.95)),
        ("mahalanobis", workloads.CLOUDS, robust.mahalanobis_distance),
        ("subspace", workloads.CLOUDS, partial(robust.subspace_distance, k=2)),
    )
    for name, make in problems.items()
}


class Robust:
    params = list(PROBLEMS)
    param_names = ["problem"]

    def setup(self, name):
        make, self.solve = PROBLEMS[name]
        self.arguments = make(np.random.default_rng(0))

    def time_solve(self, name):
        self.solve(*self.arguments)

    def peakmem_solve(self, name):
        self.solve(*self.arguments)
