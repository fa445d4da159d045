"""asv benchmarks of the GAN layer."""

import numpy as np
import torch

from kantor import gan

from . import gan_workloads as workloads


class Estimate:
    params = [[1000, 5000], [1, 2, 8]]
    param_names = ["n", "d"]

    def setup(self, n, d):
        self.clouds = workloads.unlike_clouds(np.random.default_rng(0), n, d)

    def time_estimate_w1(self, n, d):
        gan.estimate_w1(*self.clouds, rng=0)


class Trainer:
    params = [list(workloads.TRAINING), ["gradient_penalty", "clip", "spectral"]]
    param_names = ["problem", "constraint"]

    def setup(self, name, constraint):
        torch.manual_seed(0)
        self.data, *sizes = workloads.TRAINING[name]()
        self.trainer = workloads.trainer(self.data, *sizes, constraint)

    def time_ten_steps(self, name, constraint):
        self.trainer.fit(self.data, 10)


class EnergyDistance:
    params = list(workloads.OT_GAN)
    param_names = ["problem"]

    def setup(self, name):
        torch.manual_seed(0)
        data, width, batch_size = workloads.OT_GAN[name]()
        generator, embedding = workloads.trained_ot_gan(data, width, steps=100)
        optimizer = workloads.ot_gan_optimizer(generator)
        self.arguments = generator, embedding, optimizer, data, batch_size

    def time_step(self, name):
        workloads.ot_gan_step(*self.arguments, gan.minibatch_energy_distance)
