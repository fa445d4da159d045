"""Average images, clouds, lines and Gaussians, and find the weights of an average again."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kantor import geometry, plot


def shapes():
    rows, cols = np.abs(np.indices((64, 64)) - 31.5)
    ring = np.abs(np.hypot(rows, cols) - 22) < 5
    cross = (np.minimum(rows, cols) < 5) & (np.maximum(rows, cols) < 26)
    return np.array([ring, cross, np.maximum(rows, cols) < 14])


def draw_ellipse(ax, mean, covariance, **style):
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    ax.plot(*(mean + circle @ np.linalg.cholesky(covariance).T).T, **style)


def main(path):
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(13, 9), layout="constrained")
    axes = figure.subplot_mosaic("AAAA;BBBB;CDEF")
    images, times = shapes(), np.linspace(0, 1, 5)
    for key, debiased in (("A", False), ("B", True)):
        frames = [
            geometry.grid_barycenter(
                images[:2], [1 - t, t], epsilon=1 if debiased else 8, debiased=debiased
            )
            for t in times
        ]
        plot.geodesic(frames, t=times, ax=axes[key]).set_title(
            "debiased" if debiased else "entropic"
        )

    clouds = [
        np.argwhere(image)[rng.choice(image.sum(), 300)] + rng.random((300, 2)) + [70 * k, 0]
        for k, image in enumerate(images[:2])
    ]
    axes["C"].scatter(*np.concatenate(clouds).T, s=3, color="0.7")
    axes["C"].scatter(*(geometry.free_support_barycenter(clouds)[0] - [0, 60]).T, s=3)
    axes["C"].set(title="free support, drawn below", aspect="equal")

    lines = rng.normal(-4, 0.5, 2000), rng.gamma(2, 1, 3000) + 2
    points, masses = geometry.line_barycenter(lines)
    axes["D"].hist(lines, 80, density=True, histtype="stepfilled", color=["0.7", "0.7"])
    axes["D"].hist(points, 30, weights=masses, density=True)
    axes["D"].set_title("on a line")

    means, factors = [[0, 0], [8, 0], [4, 7]], rng.normal(size=(3, 2, 3))
    covariances = factors @ factors.mT
    for mean, covariance in zip(means, covariances, strict=True):
        draw_ellipse(axes["E"], mean, covariance, color="0.7")
    draw_ellipse(axes["E"], *geometry.gaussian_barycenter(means, covariances))
    axes["E"].set(title="Gaussians", aspect="equal")

    target = geometry.grid_barycenter(images, [0.5, 0.3, 0.2], epsilon=8)
    found = geometry.barycentric_coordinates(
        target * rng.uniform(0.5, 1.5, target.shape), images, epsilon=8
    )
    axes["F"].bar(["ring", "cross", "square"], found.weights)
    axes["F"].set_title("coordinates of a noisy\n0.5 : 0.3 : 0.2 barycenter")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "barycenters.png"))
