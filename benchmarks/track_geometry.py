"""asv benchmarks of the barycenters, geodesics and maps, and of their pictures."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import kantor
from kantor import geometry, plot

from . import geometry_workloads as workloads
from .exact_workloads import clouds, textures
from .tracked import Tracked, seeded


def on_histograms(rng):
    stack, cost, epsilon = workloads.HISTOGRAMS["10 x 500 bins, epsilon 2e-3"](rng)
    return partial(geometry.barycenter, stack, cost, epsilon=epsilon)


def on_images(rng):
    stack, epsilon = workloads.IMAGES["4 shapes, 128 x 128"](rng)
    return partial(geometry.grid_barycenter, stack, epsilon=epsilon, spacing=1 / 127)


def on_clouds(rng):
    samples, start = workloads.CLOUDS["4 x 300, d=2"](rng)
    return partial(geometry.free_support_barycenter, samples, support=start)


def on_lines(rng):
    return partial(geometry.line_barycenter, workloads.LINES["5 x 1000"](rng)[0])


def on_gaussians(rng):
    return partial(geometry.gaussian_barycenter, *workloads.GAUSSIANS["100, d=5"](rng))


BARYCENTERS = {
    "histograms": on_histograms,
    "images": on_images,
    "clouds": on_clouds,
    "lines": on_lines,
    "Gaussians": on_gaussians,
}
BETWEEN_CLOUDS = {
    "interpolate": partial(geometry.interpolate, t=[0.25, 0.5]),
    "barycentric map": lambda x, y: geometry.barycentric_map(x, y)(y),
    "entropic map": lambda x, y: geometry.entropic_map(x, y, epsilon=0.1)(y),
    "line map": lambda x, y: geometry.line_map(x[:, 0], y[:, 0])(y[:, 0]),
    "quantise": lambda x, _: geometry.quantise(x, 20, rng=0),
}


class Barycenter(Tracked):
    params = list(BARYCENTERS)
    param_names = ["problem"]

    def setup(self, name):
        self.run = BARYCENTERS[name](seeded())


class Coordinates(Tracked):
    def setup(self):
        stack, cost, epsilon = workloads.HISTOGRAMS["2 x 100 bins, epsilon 1e-2"](seeded())
        target = geometry.barycenter(stack, cost, epsilon=epsilon) * 0.9 + 0.1 * stack[0]
        self.run = partial(geometry.barycentric_coordinates, target, stack, cost, epsilon=epsilon)


class Clouds(Tracked):
    params = list(BETWEEN_CLOUDS)
    param_names = ["function"]

    def setup(self, name):
        self.run = partial(BETWEEN_CLOUDS[name], *clouds(seeded(), 2000, 2000, 2))


class GridGeodesic(Tracked):
    def setup(self):
        self.run = partial(geometry.interpolate_grid, *textures(seeded(), 64), [0.25, 0.5])


class PosteriorMap(Tracked):
    def setup(self):
        def banana(x):
            return -((x[:, 1] - x[:, 0] ** 2 + 0.5) ** 2) / 0.32

        self.run = partial(geometry.posterior_map, banana, [0, 0], np.eye(2), rng=0)


class PlanPicture(Tracked):
    def setup(self):
        x, y = clouds(seeded(), 2000, 2000, 2)
        transport = kantor.solve_points(x, y)
        self.run = lambda: plot.plan_lines(transport, x, y, ax=Figure().subplots())
