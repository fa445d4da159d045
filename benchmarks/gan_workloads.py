"""Networks, data and training steps for the GAN benchmarks."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from kantor import gan

LATENT = 16
EPSILON = 1 / 500


def perceptron(*sizes):
    layers = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


def ring_modes():
    angles = torch.arange(8) * torch.pi / 4
    return 2 * torch.stack([angles.cos(), angles.sin()], dim=1)


def ring(count=10_000, deviation=0.02):
    return ring_modes()[torch.randint(8, (count,))] + deviation * torch.randn(count, 2)


def digits():
    """The 8 x 8 UCI digits of Alpaydin and Kaynak that come with scikit-learn, in [-1, 1]."""
    from sklearn.datasets import load_digits

    return torch.tensor(load_digits().data / 8 - 1, dtype=torch.float32)


#: Each gives the data, the width of the networks and the batch size.
TRAINING = {
    "ring, width 32, batch 64": lambda: (ring(), 32, 64),
    "digits, width 256, batch 256": lambda: (digits(), 256, 256),
}
OT_GAN = {
    "ring, halves of 64": lambda: (ring(), 128, 128),
    "digits, halves of 64": lambda: (digits(), 128, 128),
    "digits, halves of 256": lambda: (digits(), 128, 512),
}


def networks(data, width, outputs=1):
    features = data.shape[1]
    return perceptron(LATENT, width, width, features), perceptron(features, width, width, outputs)


def trainer(data, width, batch_size, constraint):
    generator, network = networks(data, width)
    critic = gan.Critic(network, constraint)
    return gan.WGAN(generator, critic, LATENT, batch_size=batch_size, rng=0)


def ot_gan_step(generator, embedding, optimizer, data, batch_size, distance):
    """Step the network that `optimizer` holds: the generator down, or the embedding up."""
    real = data[torch.randint(len(data), (batch_size,))]
    loss = distance(real, generator(torch.randn(batch_size, LATENT)), embedding=embedding)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def ot_gan_optimizer(network, maximize=False):
    return torch.optim.Adam(network.parameters(), 3e-4, (0.5, 0.999), maximize=maximize)


def trained_ot_gan(data, width, steps):
    """Return a generator and an embedding some way into training, with the paper's settings."""
    generator, embedding = networks(data, width, outputs=64)
    descent, ascent = ot_gan_optimizer(generator), ot_gan_optimizer(embedding, maximize=True)
    for step in range(steps):
        optimizer = descent if step % 6 else ascent
        ot_gan_step(generator, embedding, optimizer, data, 128, gan.minibatch_energy_distance)
    return generator, embedding


def unlike_clouds(rng, n, d):
    """A normal cloud and a uniform one of the same mean and variance."""
    return rng.normal(size=(n, d)), rng.uniform(-np.sqrt(3), np.sqrt(3), (n, d))
