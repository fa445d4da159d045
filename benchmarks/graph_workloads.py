"""Graphs, trees and weights on them, shared by the comparisons and by asv."""

import numpy as np
from scipy import sparse, spatial

from kantor.graphs import LabelTree


def joined(nodes, tails, heads, lengths):
    """One triangle of the adjacency matrix, without loops and repeats."""
    low, high = np.minimum(tails, heads), np.maximum(tails, heads)
    _, kept = np.unique(low.astype(np.int64) * nodes + high, return_index=True)
    kept = kept[low[kept] != high[kept]]
    ends = low[kept].astype(np.int32), high[kept].astype(np.int32)
    return sparse.csr_array((lengths[kept], ends), shape=(nodes, nodes))


def with_random_lengths(rng, nodes, tails, heads):
    return joined(nodes, tails, heads, rng.uniform(0.5, 1.5, len(tails)))


def between(points, tails, heads):
    return joined(len(points), tails, heads, np.linalg.norm(points[tails] - points[heads], axis=1))


def lattice(_rng, nodes):
    cells = np.arange(round(nodes**0.5) ** 2).reshape(round(nodes**0.5), -1)
    tails = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    heads = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    return joined(cells.size, tails, heads, np.ones(len(tails)))


def roads_between(rng, points):
    """The shortest spanning tree of a triangulation, and a quarter of its other edges."""
    corners = spatial.Delaunay(points).simplices
    graph = between(points, corners.ravel(), np.roll(corners, 1, axis=1).ravel())
    tree = sparse.csgraph.minimum_spanning_tree(graph)
    graph.data *= rng.random(graph.nnz) < 0.25
    return graph.maximum(tree)


def roads(rng, nodes):
    return roads_between(rng, rng.random((nodes, 2)))


def neighbours(rng, nodes):
    """Each point of a cube, joined to its eight nearest."""
    points = rng.random((nodes, 3))
    nearest = spatial.KDTree(points).query(points, 9)[1]
    return between(points, np.arange(nodes).repeat(9), nearest.ravel())


def regular(rng, nodes):
    """Two random cycles through all nodes."""
    cycles = np.array([rng.permutation(nodes), rng.permutation(nodes)])
    return with_random_lengths(rng, nodes, cycles.ravel(), np.roll(cycles, 1, axis=1).ravel())


def scale_free(rng, nodes):
    """Each node joins three earlier ones, the oldest most often; degrees fall off as a cube."""
    tails = np.arange(1, nodes).repeat(3)
    return with_random_lengths(rng, nodes, tails, (tails * rng.random(len(tails)) ** 2).astype(int))


def path(rng, nodes):
    return with_random_lengths(rng, nodes, np.arange(nodes - 1), np.arange(1, nodes))


def ring(rng, nodes):
    return with_random_lengths(rng, nodes, np.arange(nodes), np.roll(np.arange(nodes), 1))


def ladder(rng, nodes):
    """A ring in which each node is also joined to the next but one."""
    tails = np.tile(np.arange(nodes), 2)
    return with_random_lengths(rng, nodes, tails, (tails + np.repeat([1, 2], nodes)) % nodes)


def cubic_lattice(rng, nodes):
    cells = np.arange(round(nodes ** (1 / 3)) ** 3).reshape((round(nodes ** (1 / 3)),) * 3)
    layers = [np.moveaxis(cells, axis, 0) for axis in range(3)]
    tails = np.concatenate([layer[:-1].ravel() for layer in layers])
    heads = np.concatenate([layer[1:].ravel() for layer in layers])
    return joined(cells.size, tails, heads, np.ones(len(tails)))


def small_world(rng, nodes):
    """A ladder in which one edge in twenty leads anywhere."""
    tails, heads = ladder(rng, nodes).tocoo().coords
    heads = np.where(rng.random(len(heads)) < 0.05, rng.integers(nodes, size=len(heads)), heads)
    ring = np.arange(nodes)
    return with_random_lengths(rng, nodes, np.r_[tails, ring], np.r_[heads, np.roll(ring, 1)])


def near_tree(rng, nodes):
    """A random tree, and one more edge for each hundred nodes."""
    tails, heads = rng.integers(nodes, size=(2, nodes // 100))
    children = np.arange(1, nodes)
    ends = np.r_[children, tails], np.r_[rng.integers(children), heads]
    return with_random_lengths(rng, nodes, *ends)


def rough_lattice(rng, nodes):
    """Its lengths span six orders of magnitude."""
    graph = lattice(rng, nodes)
    graph.data = 10 ** rng.uniform(-3, 3, graph.nnz)
    return graph


GRAPHS = {
    "lattice": lattice,
    "roads": roads,
    "nearest neighbours": neighbours,
    "random regular": regular,
    "scale-free": scale_free,
    "path": path,
    "ring": ring,
    "ladder": ladder,
    "cubic lattice": cubic_lattice,
    "small world": small_world,
    "near tree": near_tree,
    "rough lattice": rough_lattice,
}


def weights(rng, nodes, support=None):
    """Two distributions, each on all nodes or on `support` random ones."""
    sides = np.zeros((2, nodes))
    for side in sides:
        side[rng.permutation(nodes)[:support]] = rng.uniform(0.05, 1.05, support or nodes)
    return sides / sides.sum(axis=1, keepdims=True)


def problem(rng, name, nodes, support=None):
    graph = GRAPHS[name](rng, nodes)
    return graph, *weights(rng, graph.shape[0], support)


def tree_problem(rng, nodes, batch=()):
    """A random tree with a label at each node."""
    parents = np.append(-1, rng.integers(0, np.arange(1, nodes)))
    tree = LabelTree(parents, rng.uniform(0.5, 1.5, nodes), np.arange(nodes))
    return tree, *rng.dirichlet(np.ones(nodes), (2, *batch))
