"""asv benchmarks of the GAN layer."""

from functools import partial

import torch

from kantor import gan

from . import gan_workloads as workloads
from .tracked import Tracked, seeded


class Estimate(Tracked):
    params = [1, 8]
    param_names = ["d"]

    def setup(self, d):
        self.run = partial(gan.estimate_w1, *workloads.unlike_clouds(seeded(), 500, d), rng=0)


class TenTrainingSteps(Tracked):
    params = ["gradient_penalty", "clip", "spectral"]
    param_names = ["constraint"]

    def setup(self, constraint):
        torch.manual_seed(0)
        data, *sizes = workloads.TRAINING["ring, width 32, batch 64"]()
        self.run = partial(workloads.trainer(data, *sizes, constraint).fit, data, 10)


class EnergyDistanceStep(Tracked):
    def setup(self):
        torch.manual_seed(0)
        data, width, batch_size = workloads.OT_GAN["digits, halves of 64"]()
        generator, embedding = workloads.trained_ot_gan(data, width, steps=12)
        optimizer = workloads.ot_gan_optimizer(generator)
        arguments = generator, embedding, optimizer, data, batch_size
        self.run = partial(workloads.ot_gan_step, *arguments, gan.minibatch_energy_distance)
