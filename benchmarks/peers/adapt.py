"""The adapters beside ``ot.da``. Both plans are judged by one formula."""

import subprocess
import sys
import warnings

import numpy as np
import ot
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.neighbors import kneighbors_graph

from benchmarks import adapt_workloads as workloads
from benchmarks.datasets import MissingDataError
from kantor.adapt import MappingAdapter, TransportAdapter

from .timing import PEAK_MEMORY, best_time, milliseconds


def peer_time(function):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # POT's Sinkhorn often stops short, and says so
        return best_time(function)


def feasible(plan):
    """Round to the exact marginals, so that neither side gains by missing them."""
    n, m = plan.shape
    plan = plan / np.maximum(n * plan.sum(1, keepdims=True), 1)
    plan = plan / np.maximum(m * plan.sum(0), 1)
    rows, cols = np.maximum(1 / n - plan.sum(1), 0), np.maximum(1 / m - plan.sum(0), 0)
    return plan + np.outer(rows, cols) / max(rows.sum(), 1e-300)


def class_penalty(name, peer, size, *, is_default):
    """Each case gives POT's adapter, ours, the labels to fit with, and the objective of a plan."""

    def case(x, y, z, cost):
        if is_default:
            ours = TransportAdapter(penalty=name)
            epsilon, strength = ours.fit(x, y, X_target=z).epsilon_, ours.strength_
        else:
            epsilon, strength = 0.01 * cost.max(), 0.1 * cost.max()
            ours = TransportAdapter(penalty=name, epsilon=epsilon, strength=strength)

        def objective(plan):
            penalty = sum(size(plan[y == label]).sum() for label in np.unique(y))
            entropy = xlogy(plan, plan * plan.size).sum()
            return np.vdot(plan, cost) + epsilon * entropy + strength * penalty

        unit = cost.max()
        return peer(reg_e=epsilon / unit, reg_cl=strength / unit, norm="max"), ours, y, objective

    return case


def group_lasso(*, is_default):
    return class_penalty(
        "group_lasso",
        ot.da.SinkhornL1l2Transport,
        lambda block: np.linalg.norm(block, axis=0),
        is_default=is_default,
    )


def lp_l1(*, is_default):
    return class_penalty(
        "lp_l1",
        ot.da.SinkhornLpl1Transport,
        lambda block: np.sqrt(block.sum(0) + 1e-3),
        is_default=is_default,
    )


def laplacian(*, is_default):
    def roughness(points, moved):
        edges = kneighbors_graph(points, 3).tocoo()
        return np.square(moved[edges.row] - moved[edges.col]).sum() / 2

    def case(x, _y, z, cost):
        strength = 2 / (1 / len(x) + 1 / len(z)) if is_default else 1.0

        def objective(plan):
            penalty = (roughness(x, plan @ z) + roughness(z, plan.T @ x)) / 2
            return np.vdot(plan, cost) + strength * penalty

        # Without labels, since POT's graph has edges between classes.
        ours = TransportAdapter(penalty="laplacian", strength=strength)
        return ot.da.EMDLaplaceTransport(reg_lap=strength, reg_src=0.5), ours, None, objective

    return case


def mapping(kernel):
    def case(x, _y, z, cost):
        n, ridge, gamma = len(x), 1e-3, 1 / cost.mean()
        is_linear = kernel == "linear"
        gram = x @ x.T if is_linear else np.exp(-gamma * cdist(x, x, "sqeuclidean"))

        def objective(plan):
            """With the best map for the plan."""
            lag = n * plan @ z - (x if is_linear else 0)
            fit = ridge * np.vdot(lag, np.linalg.solve(gram + ridge * np.eye(n), lag))
            return fit + n * np.vdot(plan, cost)

        peer = ot.da.MappingTransport(
            eta=ridge, kernel="linear" if is_linear else "gaussian", sigma=(2 * gamma) ** -0.5
        )
        ours = MappingAdapter(kernel=kernel, ridge=ridge, gamma=gamma, fit_intercept=False)
        return peer, ours, None, objective

    return case


def loaded(pairs, seed):
    for name, make in pairs.items():
        try:
            yield name, *make(np.random.default_rng(seed))[:3]
        except MissingDataError as error:
            print(f"| {name} | skipped: {error} |")


def fits(cases, pairs):
    def suite(seed):
        print("\n| method | pair | POT, ms | kantor, ms | ratio | objective over POT's, less 1 |")
        print("| --- | --- | ---: | ---: | ---: | ---: |")
        for name, x, y, z in loaded(pairs, seed):
            cost = cdist(x, z, "sqeuclidean")
            for method, case in cases.items():
                print(f"| {method} | {name} | {race(x, z, *case(x, y, z, cost))} |", flush=True)

    return suite


def assert_no_worse(objective, ours, peer):
    """Return the objective of our fitted adapter over that of POT's, less 1."""
    excess = objective(feasible(ours.coupling_.plan())) / objective(feasible(peer.coupling_)) - 1
    assert excess < 1e-6, f"the objective is higher than POT's by {excess:.1e}"
    return excess


def race(x, z, peer, ours, y, objective):
    """Time a fit followed by moving the source."""
    theirs, _ = peer_time(lambda: peer.fit(Xs=x, ys=y, Xt=z).transform(Xs=x))
    seconds, _ = best_time(lambda: ours.fit(x, y, X_target=z).transform(x))
    excess = assert_no_worse(objective, ours, peer)
    return (
        f"{milliseconds(theirs)} | {milliseconds(seconds)} | {theirs / seconds:.1f} | {excess:.0e}"
    )


def transform(seed):
    print("\n| 100,000 new points | POT, ms | kantor, ms | ratio |\n| --- | ---: | ---: | ---: |")
    for name, x, _, z in loaded(workloads.PAIRS, seed):
        new = workloads.new_points(np.random.default_rng(seed), x)
        ours = TransportAdapter(penalty=None).fit(x, X_target=z)
        peer = ot.da.SinkhornTransport(reg_e=ours.epsilon_, out_of_sample_map="ferradans")
        peer.fit(Xs=x, Xt=z)
        theirs, expected = peer_time(lambda peer=peer, new=new: peer.transform(Xs=new))
        seconds, moved = best_time(lambda ours=ours, new=new: ours.transform(new))
        np.testing.assert_allclose(moved[::20], expected[::20], atol=1e-3 * z.std())
        cells = name, milliseconds(theirs), milliseconds(seconds), f"{theirs / seconds:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)


MEMORY_PROBE = """
import time, numpy as np
from benchmarks.adapt_workloads import blobs
from kantor.adapt import TransportAdapter
x, y, z, _ = blobs(np.random.default_rng({seed}), 50_000, 50_000, {d})
start = time.perf_counter()
adapter = TransportAdapter(penalty=None, epsilon={epsilon!r}).fit(x, X_target=z)
adapter.transform(x), adapter.inverse_transform(z), adapter.propagate_labels(y)
print(f"{{time.perf_counter() - start:.1f}} | {{peak() / 1e6:.0f}} |")
"""


def memory(seed):
    print("\n| 50,000 points a side | seconds | process, MB |\n| --- | ---: | ---: |")
    for epsilon, d in ((None, 3), ("auto", 3)):
        print(f"| {'entropic' if epsilon else 'exact'}, d={d} | ", end="", flush=True)
        probe = MEMORY_PROBE.format(seed=seed, d=d, epsilon=epsilon)
        subprocess.run([sys.executable, "-c", PEAK_MEMORY + probe], check=True)


SUITES = {
    "adapt-classes": fits(
        {
            "group lasso, defaults": group_lasso(is_default=True),
            "group lasso, 0.01 and 0.1": group_lasso(is_default=False),
            "Lp-L1, defaults": lp_l1(is_default=True),
            "Lp-L1, 0.01 and 0.1": lp_l1(is_default=False),
        },
        workloads.LARGE_PAIRS | workloads.PAIRS,
    ),
    "adapt-laplacian": fits(
        {
            "Laplacian, defaults": laplacian(is_default=True),
            "Laplacian, strength 1": laplacian(is_default=False),
        },
        workloads.PAIRS,
    ),
    "adapt-mapping": fits(
        {"linear map": mapping("linear"), "kernel map": mapping("rbf")}, workloads.PAIRS
    ),
    "adapt-transform": transform,
    "adapt-memory": memory,
}
