"""Recover planted groups, tree edges, graph edges and edit costs from labelled histograms."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import metric_workloads as workloads

SEEDS = range(100, 108)


def draw_edges(ax, places, firsts, seconds, lengths):
    lines = LineCollection(np.stack([places[firsts], places[seconds]], axis=1), array=lengths)
    lines.set(linewidth=3)
    ax.add_collection(lines)
    ax.autoscale()
    ax.set(xticks=[], yticks=[])
    return lines


def draw_groups(ax, structure):
    ax.set_xlabel("distances; planted: blocks of 8")
    return ax.imshow(structure.matrix())


def draw_tree(ax, structure):
    nodes = np.arange(len(structure.tree.parents))
    depths = np.floor(np.log2(nodes + 1))
    places = np.column_stack([(nodes + 1.5) / 2**depths, -depths])
    ax.set_xlabel("lengths; planted: the top 3 levels")
    return draw_edges(ax, places, nodes[1:], structure.tree.parents[1:], structure.tree.weights[1:])


def draw_graph(ax, structure):
    edges = structure.adjacency.tocoo()
    ax.set_xlabel("lengths; planted: stripes of 2 rows")
    return draw_edges(ax, np.indices((8, 8)).reshape(2, -1).T[:, ::-1], *edges.coords, edges.data)


def draw_operations(ax, structure):
    letters = [*structure.alphabet, "-"]
    ax.set_xticks(range(len(letters)), letters)
    ax.set_yticks(range(len(letters)), letters)
    ax.set_xlabel("operations; planted: vowels are noise")
    return ax.imshow(structure.operations)


DRAWINGS = {
    "hidden groups": draw_groups,
    "tree": draw_tree,
    "graph": draw_graph,
    "strings": draw_operations,
}


def main(path):
    figure = Figure(figsize=(15, 6.5), layout="constrained")
    columns = figure.subplots(2, len(DRAWINGS)).T
    for (name, draw), (top, bottom) in zip(DRAWINGS.items(), columns, strict=True):
        tasks = [workloads.TASKS[name](np.random.default_rng(seed)) for seed in SEEDS]
        errors, learner = workloads.compare_losses(name, tasks)
        top.plot(workloads.STAGES, errors.T, color="C0", alpha=0.25)
        top.plot(workloads.STAGES, errors.mean(axis=0), "o-")
        top.set(title=name, ylabel="held-out 5-NN error, %", ylim=0)
        figure.colorbar(draw(bottom, learner.structure_), ax=bottom)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "metric_planted.png"))
