"""Draw the cheapest flow from depots to a town over a road network, and its potential."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse, spatial

from kantor import graphs


def roads_round_a_lake(rng):
    points = rng.random((4000, 2))
    points = points[np.linalg.norm((points - 0.5) * [2.5, 1], axis=1) > 0.33]
    lengths, nearest = spatial.KDTree(points).query(points, range(2, 8))
    tails = np.arange(len(points)).repeat(6)
    shape = (len(points), len(points))
    return points, sparse.coo_array((lengths.ravel(), (tails, nearest.ravel())), shape=shape)


def main(path):
    rng = np.random.default_rng(0)
    points, roads = roads_round_a_lake(rng)
    depots = rng.choice(np.flatnonzero(points[:, 0] < 0.3), 5, replace=False)
    supply = np.bincount(depots, minlength=len(points)) / len(depots)
    demand = np.exp(-30 * np.square(points - [0.8, 0.5]).sum(axis=1))
    transport = graphs.solve_graph(roads, supply, demand / demand.sum())

    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2, subplot_kw={"aspect": "equal", "xticks": [], "yticks": []})
    segments = points[transport.edges]
    left.add_collection(LineCollection(segments, colors="0.85", linewidths=0.5))
    left.add_collection(LineCollection(segments, linewidths=6 * np.abs(transport.flow) ** 0.5))
    left.scatter(*points[depots].T, color="tab:red", zorder=3)
    left.set(title=f"Flow from five depots: W1 = {transport.cost:.3f}", xlim=(0, 1), ylim=(0, 1))
    figure.colorbar(right.scatter(*points.T, c=transport.potentials[0], s=12))
    right.set(title="Potential", xlim=(0, 1), ylim=(0, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "road_flows.png"))
