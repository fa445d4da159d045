"""Train a WGAN on 8 x 8 digits, and set the critic's curve beside exact W1 on held-out digits.

The digits come with scikit-learn; they are from Alpaydin and Kaynak's UCI data set.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn

import kantor
from kantor import gan

SEEDS = range(3)
ROUNDS, STEPS = 20, 125
HELD_OUT = 500
LATENT = 16


def train(images, held_out, seed):
    """Return the trainer, and a diagnosis on the held-out images after each round."""
    torch.manual_seed(seed)
    hidden = nn.Linear(LATENT, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    generator = nn.Sequential(*hidden, nn.Linear(128, 64), nn.Tanh())
    adam = partial(torch.optim.Adam, lr=1e-3, betas=(0.5, 0.9), fused=True)
    trainer = gan.WGAN(generator, gan.Critic(64, rng=seed), LATENT, optimizer=adam, rng=seed)
    diagnoses = []
    for _ in range(ROUNDS):
        trainer.fit(images, STEPS)
        diagnoses.append(gan.diagnose(trainer.critic, held_out, trainer.sample(HELD_OUT), rng=0))
    return trainer, diagnoses


def main(path):
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.data))
    images, labels = digits.data[order] / 8 - 1, digits.target[order]
    held_out, images = images[:HELD_OUT], images[HELD_OUT:]
    reader = LogisticRegression(max_iter=1000).fit(images, labels[HELD_OUT:])
    # Two samples of one law are this far apart, so no generator does much better.
    floor = kantor.wasserstein(held_out, images[:HELD_OUT], p=1)
    sure = (reader.predict_proba(held_out).max(axis=1) > 0.9).mean()
    print(f"Real digits: W1 {floor:.2f} from the held-out ones, {sure:.0%} read with confidence")

    figure = Figure(figsize=(4.5 * len(SEEDS), 8), layout="constrained")
    columns = figure.subplots(2, len(SEEDS), squeeze=False).T
    for seed, (picture, curves) in zip(SEEDS, columns, strict=True):
        start = time.process_time()
        trainer, diagnoses = train(images, held_out, seed)
        samples = trainer.sample(1000).numpy()
        beliefs = reader.predict_proba(samples)
        print(
            f"Seed {seed}: {time.process_time() - start:.0f} s of CPU,"
            f" W1 {diagnoses[-1].exact:.2f},"
            f" {(beliefs.max(axis=1) > 0.9).mean():.0%} read with confidence,"
            f" rarest digit {np.bincount(beliefs.argmax(axis=1), minlength=10).min() / 1000:.1%}"
        )
        tiles = np.pad(
            samples[:64].reshape(8, 8, 8, 8), [(0, 0)] * 2 + [(1, 1)] * 2, constant_values=-1
        )
        picture.imshow(np.block([list(row) for row in tiles]), cmap="gray_r")
        picture.set(title=f"seed {seed}: the first 64 samples", xticks=[], yticks=[])
        steps = STEPS * np.arange(1, ROUNDS + 1)
        curves.plot(trainer.history, color="lightgrey", label="critic, on training batches")
        curves.plot(steps, [d.value for d in diagnoses], label="critic, held out")
        curves.plot(steps, [d.exact for d in diagnoses], "k", label="exact W1, held out")
        curves.axhline(floor, color="k", linestyle=":", label="W1 between real samples")
        curves.set(xlabel="generator steps", ylim=(-0.2, 7))
    curves.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "gan_digits.png"))
