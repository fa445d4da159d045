"""Fit a ring of eight Gaussians with a WGAN, an OT-GAN and a plain GAN, and count the modes."""

import sys
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import nn

from kantor import gan

SEEDS = range(3)
#: The steps taken at each learning rate. Without the slower ones the samples keep swaying.
SCHEDULE = {1e-3: 2000, 1e-4: 500}
BATCH = 128
LATENT = 2
DEVIATION = 0.05
ANGLES = torch.arange(8) * torch.pi / 4
MODES = 2 * torch.stack([ANGLES.cos(), ANGLES.sin()], dim=1)

adam = partial(torch.optim.Adam, betas=(0.5, 0.9), fused=True)


def ring(count):
    return MODES[torch.randint(8, (count,))] + DEVIATION * torch.randn(count, 2)


def perceptron(inputs, outputs):
    hidden = [layer for size in (inputs, 64, 64) for layer in (nn.Linear(size, 64), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def phases(*optimizers):
    """Set each learning rate in turn, and yield the number of steps to take at it."""
    for rate, steps in SCHEDULE.items():
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
        yield steps


def wgan(generator, seed):
    critic = gan.Critic(perceptron(2, 1), penalty=0.1, rng=seed)
    trainer = gan.WGAN(generator, critic, LATENT, batch_size=BATCH, optimizer=adam, rng=seed)
    data = ring(50_000)
    for steps in phases(trainer.generator_optimizer, trainer.critic_optimizer):
        trainer.fit(data, steps)


def ot_gan(generator, _seed):
    embedding = perceptron(2, 32)
    descent, ascent = adam(generator.parameters()), adam(embedding.parameters(), maximize=True)
    for step in chain.from_iterable(map(range, phases(descent, ascent))):
        real, fake = ring(2 * BATCH), generator(torch.randn(2 * BATCH, LATENT))
        loss = gan.minibatch_energy_distance(real, fake, embedding=embedding)
        descend(descent if step % 6 else ascent, loss)


def plain_gan(generator, _seed):
    """The non-saturating loss of Goodfellow et al. (2014), with the same networks."""
    judge, softplus = perceptron(2, 1), nn.functional.softplus
    descent, ascent = adam(generator.parameters()), adam(judge.parameters())
    for _ in chain.from_iterable(map(range, phases(descent, ascent))):
        fake = generator(torch.randn(BATCH, LATENT))
        descend(ascent, (softplus(-judge(ring(BATCH))) + softplus(judge(fake.detach()))).mean())
        descend(descent, softplus(-judge(fake)).mean())


def coverage(samples):
    """Count the modes that hold 2% of the samples within three deviations, and the share held."""
    shares = (torch.cdist(samples, MODES) < 3 * DEVIATION).float().mean(dim=0)
    return int((shares >= 0.02).sum()), float(shares.sum())


def main(path):
    methods = {"WGAN": wgan, "OT-GAN": ot_gan, "plain GAN": plain_gan}
    figure = Figure(figsize=(3.6 * len(SEEDS), 11), layout="constrained")
    rows = figure.subplots(len(methods), len(SEEDS), squeeze=False)
    for row, (name, train) in zip(rows, methods.items(), strict=True):
        for axes, seed in zip(row, SEEDS, strict=True):
            torch.manual_seed(seed)
            generator = perceptron(LATENT, 2)
            train(generator, seed)
            samples = generator(torch.randn(4000, LATENT)).detach()
            title = "{}, seed {}: {} modes, {:.0%} on them".format(name, seed, *coverage(samples))
            print(title, flush=True)
            axes.scatter(*samples.T, s=2, alpha=0.3)
            axes.scatter(*MODES.T, s=150, facecolors="none", edgecolors="k")
            axes.set_title(title, fontsize=10)
            axes.set(xlim=(-3, 3), ylim=(-3, 3), xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "gaussian_ring.png"))
