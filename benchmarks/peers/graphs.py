"""W1 on graphs and trees beside POT on shortest paths, HiGHS on the flow, and networkx."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import ot
from scipy import optimize, sparse
from scipy.sparse.csgraph import dijkstra

from benchmarks import graph_workloads as workloads
from kantor import graphs

from .exact import agrees_with
from .timing import PEAK_MEMORY, Table, best_time, milliseconds

LEAN = {"numItermax": 10**12, "check_marginals": False, "center_dual": False}


def pot(graph, a, b):
    """The common mass stays, and shortest paths are found only from the nodes that send."""
    surplus = a - b
    sources, sinks = np.flatnonzero(surplus > 0), np.flatnonzero(surplus < 0)
    cost = np.ascontiguousarray(dijkstra(graph, directed=False, indices=sources)[:, sinks])
    return ot.emd2(surplus[sources], -surplus[sinks], cost, **LEAN)


def highs(graph, a, b):
    """Masses are scaled to about 1, for the solver's absolute tolerances."""
    edges = graph.tocoo()
    values, arcs = np.repeat([1.0, -1.0], edges.nnz), np.tile(np.arange(edges.nnz), 2)
    incidence = sparse.csc_array((values, (np.concatenate(edges.coords), arcs)))
    both_ways = sparse.hstack([incidence, -incidence])
    return optimize.linprog(
        np.tile(edges.data, 2), A_eq=both_ways, b_eq=len(a) * (a - b)
    ).fun / len(a)


def networkx(graph, a, b):
    """Its simplex is reliable only in integers."""
    unit = 2.0**48
    demands = np.round(unit * (b - a)).astype(int)
    demands[0] -= demands.sum()
    network = nx.DiGraph(nx.from_scipy_sparse_array((unit * graph).astype(np.int64)))
    nx.set_node_attributes(network, dict(enumerate(demands.tolist())), "demand")
    return nx.network_simplex(network)[0] / unit**2


def compare(cases, seed):
    """Each case is a size, the number of nodes with weight on each side, and the peers to try."""
    for nodes, support, peers in cases:
        with Table(f"{nodes:,} nodes, weights on {support or 'all'}", "best peer") as table:
            for name in workloads.GRAPHS:
                problem = workloads.problem(np.random.default_rng(seed), name, nodes, support)
                results = {peer.__name__: best_time(partial(peer, *problem)) for peer in peers}
                best = min(results, key=results.get)
                seconds, expected = results[best]
                run = partial(graphs.graph_wasserstein, *problem)
                table.add(f"{name} ({best})", seconds, run, agrees_with(expected))


PROBE = """
import sys, time
import numpy as np
from benchmarks import graph_workloads as workloads
from kantor import graphs
problem = workloads.problem(np.random.default_rng(int(sys.argv[2])), sys.argv[1], 100_000)
start = time.perf_counter()
graphs.solve_graph(*problem)
print(time.perf_counter() - start, peak())
"""


def large(seed):
    print("\n100,000 nodes, weights on all\n\n| graph | solve_graph, ms | process peak, MB |")
    print("| --- | ---: | ---: |")
    for name in workloads.GRAPHS:
        command = [sys.executable, "-c", PEAK_MEMORY + PROBE, name, str(seed)]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        seconds, peak = map(float, output.split())
        print(f"| {name} | {milliseconds(seconds)} | {peak / 1e6:.0f} |", flush=True)


def from_sources(graph, a, b):
    """From one node, the distances and a dot product are the answer."""
    sources = np.flatnonzero(a)
    cost = dijkstra(graph, directed=False, indices=sources)
    if len(sources) == 1:
        return cost[0] @ b
    return ot.emd2(a[sources], b[b > 0], np.ascontiguousarray(cost[:, b > 0]), **LEAN)


def few_sources(seed):
    """POT takes seconds on weights at all nodes, so there only its distances are timed."""
    to_some = [(1, None), (2, 1000), (5, 1000), (30, 1000)]
    names = [f"{count} to {sinks or 'all'}" for count, sinks in to_some]
    names += [f"{count} to all, ms: Dijkstra alone, kantor" for count in (3, 10)]
    print(f"\n100,000 nodes, times faster\n\n| graph | {' | '.join(names)} |")
    print("| --- |" + " ---: |" * len(names))
    for name in workloads.GRAPHS:
        rng = np.random.default_rng(seed)
        graph, cells = workloads.GRAPHS[name](rng, 100_000), []
        for count, sinks in [*to_some, (3, None), (10, None)]:
            a, b = (workloads.weights(rng, graph.shape[0], size)[0] for size in (count, sinks))
            own, result = best_time(partial(graphs.graph_wasserstein, graph, a, b), 0.05)
            if (count, sinks) in to_some:
                seconds, expected = best_time(partial(from_sources, graph, a, b), 0.05)
                agrees_with(expected)(result)
                cells.append(f"{seconds / own:.1f}")
            else:
                paths = partial(dijkstra, graph, directed=False, indices=np.flatnonzero(a))
                cells.append(f"{milliseconds(best_time(paths, 0.05)[0])}, {milliseconds(own)}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def subtree_matrix(tree):
    """Which labels lie under which edge. It is built outside the timer."""
    rows, cols, nodes, labels = [], [], tree.labels, np.arange(tree.n_labels)
    while len(nodes):
        rows.append(nodes)
        cols.append(labels)
        has_parent = tree.parents[nodes] >= 0
        nodes, labels = tree.parents[nodes[has_parent]], labels[has_parent]
    ends = np.concatenate(rows), np.concatenate(cols)
    return sparse.csr_array((np.ones(len(ends[0])), ends))


def trees(seed):
    def product(matrix, tree, a, b):
        return tree.weights @ np.abs(matrix @ (a.T / a.sum(axis=-1) - b.T / b.sum(axis=-1)))

    with Table("Trees", "sparse product") as table:
        for nodes, batch in [
            (100, ()),
            (100, (1000,)),
            (10_000, (100,)),
            (100_000, ()),
            (1_000_000, ()),
        ]:
            problem = workloads.tree_problem(np.random.default_rng(seed), nodes, batch)
            seconds, expected = best_time(partial(product, subtree_matrix(problem[0]), *problem))
            run = partial(graphs.tree_wasserstein, *problem)
            table.add(f"{np.prod(batch):.0f} x {nodes:,}", seconds, run, agrees_with(expected))


SUITES = {
    "small-graphs": partial(
        compare, [(20, None, [pot, highs, networkx]), (300, None, [pot, highs, networkx])]
    ),
    "graphs": partial(compare, [(10_000, None, [highs])]),
    "sparse-graphs": partial(compare, [(100_000, 10, [pot]), (100_000, 100, [pot])]),
    "hub-graphs": few_sources,
    "large-graphs": large,
    "trees": trees,
}
