"""asv benchmarks of robust transport."""

from functools import partial

from kantor import robust

from . import robust_workloads as workloads
from .tracked import Tracked, seeded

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


class Robust(Tracked):
    params = list(PROBLEMS)
    param_names = ["problem"]

    def setup(self, name):
        make, solve = PROBLEMS[name]
        self.run = partial(solve, *make(seeded()))
