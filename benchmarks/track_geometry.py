"""asv benchmarks of the barycenters and the two-sample tests."""

import numpy as np

from kantor import geometry, stats

from . import geometry_workloads as workloads


def on_histograms(stack, cost, epsilon):
    geometry.barycenter(stack, cost, epsilon=epsilon)


def on_images(stack, epsilon):
    geometry.grid_barycenter(stack, epsilon=epsilon, spacing=1 / (stack.shape[1] - 1))


def on_clouds(clouds, start):
    geometry.free_support_barycenter(clouds, support=start)


BARYCENTERS = {
    name: (make, solve)
    for problems, solve in (
        (workloads.HISTOGRAMS, on_histograms),
        (workloads.IMAGES, on_images),
        (workloads.CLOUDS, on_clouds),
        (workloads.LINES, lambda clouds, _: geometry.line_barycenter(clouds)),
        (workloads.GAUSSIANS, geometry.gaussian_barycenter),
    )
    for name, make in problems.items()
}


class Barycenters:
    params = list(BARYCENTERS)
    param_names = ["problem"]

    def setup(self, name):
        make, self.solve = BARYCENTERS[name]
        self.arguments = make(np.random.default_rng(0))

    def time_barycenter(self, name):
        self.solve(*self.arguments)


class TwoSample:
    params = (list(workloads.SAMPLES), ["wasserstein", "sliced", "sinkhorn", "energy"])
    param_names = ["problem", "statistic"]

    def setup(self, name, statistic):
        self.samples = workloads.SAMPLES[name](np.random.default_rng(0))

    def time_test(self, name, statistic):
        stats.two_sample_test(*self.samples, statistic=statistic, rng=0)
