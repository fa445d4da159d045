"""The subspace-robust distance finds the plane in which two noisy clouds differ.

One cloud is uniform on a cube. The other is a cube cut in four and pushed apart within a hidden
plane, so that W2 between the two laws is the root of 8 in any dimension (Paty and Cuturi 2019).
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import kantor
from kantor import robust

POINTS, SEEDS, DIMENSIONS = 250, 5, (2, 5, 10, 20, 50)


def experiment(seed, dims):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, (2, POINTS, dims))
    y[:, :2] += 2 * np.sign(y[:, :2])
    rotation = np.linalg.qr(rng.normal(size=(dims, dims)))[0]
    x, y = x @ rotation.T, y @ rotation.T
    return x, y, rotation[:, :2], robust.subspace_distance(x, y, k=2)


def measure(x, y, planted, result):
    """Return both distances, and the greatest angle between the two planes in degrees."""
    cosine = np.linalg.svd(planted.T @ result.subspace, compute_uv=False).min()
    return kantor.wasserstein(x, y), result.distance, np.degrees(np.arccos(min(cosine, 1)))


def main(path):
    runs = [[experiment(seed, dims) for seed in range(SEEDS)] for dims in DIMENSIONS]
    table = np.array([[measure(*run) for run in row] for row in runs])
    for dims, (w2, distance, angle) in zip(DIMENSIONS, table.mean(axis=1), strict=True):
        print(f"d={dims}: W2 {w2:.2f}, subspace-robust {distance:.2f}, angle {angle:.1f} degrees")

    figure = Figure(figsize=(15, 4), layout="constrained")
    plain, found, distances, angles = figure.subplots(1, 4)
    x, y, _, result = runs[-1][0]
    for ax, view in ((plain, np.eye(x.shape[1], 2)), (found, result.subspace)):
        for cloud in (x, y):
            ax.scatter(*(cloud @ view).T, s=8)
        ax.set_aspect("equal", "datalim")
    plain.set_title(f"two of {x.shape[1]} coordinates")
    found.set_title("the subspace found")
    places = np.repeat(DIMENSIONS, SEEDS)
    distances.plot(places, table[..., 0].ravel(), "C2o", label="W2")
    distances.plot(places, table[..., 1].ravel(), "C3.", label="subspace-robust")
    distances.axhline(8**0.5, color="0.5", linestyle="--", label="between the laws")
    distances.set(title=f"distances, {SEEDS} seeds", xlabel="dimension")
    distances.legend()
    angles.plot(places, table[..., 2].ravel(), "C3o")
    angles.set(title="angle to the planted plane, degrees", xlabel="dimension")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "robust_subspace.png"))
