"""Two parallel segments, theta apart: W1 is |theta|, while Jensen-Shannon stays at log 2.

The example is from Arjovsky, Chintala and Bottou (2017). A critic trained at each theta recovers
both W1 and its slope, which is the gradient that a generator receives.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.spatial.distance import jensenshannon

import kantor
from kantor import gan

THETAS = np.arange(-4, 5) / 4
CONSTRAINTS = {"gradient_penalty": "o", "spectral": "s", "clip": "x"}


def segment(theta, count=128):
    return torch.stack([theta * torch.ones(count), torch.rand(count)], dim=1)


def jensen_shannon(x, y):
    box = [(-1.05, 1.05), (0, 1)]
    counts = (np.histogramdd(z.numpy(), (21, 4), box)[0].ravel() for z in (x, y))
    return jensenshannon(*counts) ** 2


def trained_critic(theta, constraint):
    critic = gan.Critic(2, constraint, rng=0)
    optimizer = torch.optim.Adam(critic.parameters(), 5e-4, (0.0, 0.9))
    for _ in range(200):
        optimizer.zero_grad()
        critic.critic_loss(segment(0.0), segment(theta)).backward()
        optimizer.step()
    return critic


def slope(loss, theta):
    theta = torch.tensor(theta, dtype=torch.float32, requires_grad=True)
    return torch.autograd.grad(loss(segment(theta, 1000)), theta)[0].item()


def main(path):
    torch.manual_seed(0)
    figure = Figure(figsize=(13, 4), layout="constrained")
    distances, divergences, slopes = figure.subplots(1, 3)
    real, fakes = segment(0.0, 1000), [segment(theta, 1000) for theta in THETAS]
    apart = THETAS[THETAS != 0]

    exact = [kantor.wasserstein(real, fake, p=1) for fake in fakes]
    distances.plot(THETAS, exact, "k", label="exact W1")
    estimates = [gan.estimate_w1(real, fake, rng=0) for fake in fakes]
    distances.plot(THETAS, estimates, "k+", markersize=14, label="estimate_w1")
    divergences.plot(THETAS, [jensen_shannon(real, fake) for fake in fakes], "ko")
    divergences.axhline(np.log(2), color="grey", linestyle=":")
    exact_slopes = [slope(lambda fake: kantor.wasserstein(real, fake, p=1), t) for t in apart]
    slopes.plot(apart, exact_slopes, "k_", markersize=24, label="exact W1")

    for constraint, marker in CONSTRAINTS.items():
        values, gradients = [], []
        for theta in apart:
            critic = trained_critic(theta, constraint)
            diagnosis = gan.diagnose(critic, real, segment(theta, 1000), rng=0)
            values.append(diagnosis.normalised)
            gradients.append(slope(critic.generator_loss, theta) / diagnosis.lipschitz)
        agreed = (np.sign(gradients) == np.sign(exact_slopes)).sum()
        print(f"{constraint}: the gradient has the sign of W1's at {agreed} of {len(apart)} thetas")
        distances.plot(apart, values, marker, fillstyle="none", label=constraint)
        slopes.plot(apart, gradients, marker, fillstyle="none", label=constraint)

    distances.set(title="W1, and value / Lipschitz constant", xlabel="theta")
    divergences.set(title="Jensen-Shannon, with log 2 dotted", xlabel="theta")
    slopes.set(title="The generator's gradient, scaled likewise", xlabel="theta")
    distances.legend()
    for axes in figure.axes:
        axes.set_xticks(THETAS[::2])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "parallel_lines.png"))
