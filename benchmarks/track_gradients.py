"""asv benchmarks of values with their gradients, in torch and JAX."""

from functools import partial

import numpy as np
import torch

import kantor
from kantor import nn

from . import loss_workloads
from .exact_workloads import clouds
from .tracked import Tracked, seeded

DISTANCES = {
    "exact": kantor.wasserstein,
    "divergence": partial(kantor.sinkhorn_divergence, epsilon=0.3),
    "sliced": partial(kantor.sliced_wasserstein, rng=0),
}


def torch_gradient(function, *arrays):
    first, second = (torch.from_numpy(np.float32(array)) for array in arrays)
    first.requires_grad_()
    return lambda: torch.autograd.grad(function(first, second), first)


def jax_gradient(function, *arrays):
    import jax  # here, to keep it out of the peak memory of the torch benchmarks

    gradient, arrays = jax.jit(jax.grad(function)), [jax.numpy.asarray(a) for a in arrays]
    gradient(*arrays)  # compiles
    return lambda: gradient(*arrays).block_until_ready()


GRADIENTS = {"torch": torch_gradient, "jax": jax_gradient}


class Distances(Tracked):
    params = [list(DISTANCES), list(GRADIENTS)]
    param_names = ["distance", "library"]

    def setup(self, distance, library):
        self.run = GRADIENTS[library](DISTANCES[distance], *clouds(seeded(), 500, 500, 3))


class LossModules(Tracked):
    params = ["WassersteinLoss", "SinkhornLoss"]
    param_names = ["module"]

    def setup(self, module):
        if module == "WassersteinLoss":
            *arrays, cost = loss_workloads.EXACT["100 labels, 10 tags"](seeded())
            self.run = torch_gradient(nn.WassersteinLoss(cost), *arrays)
        else:
            self.run = torch_gradient(nn.SinkhornLoss(epsilon=0.3), *clouds(seeded(), 128, 128, 3))
