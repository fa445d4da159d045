"""Ground metric learning beside the same loop with POT as its solver.

POT is given the pairs with their common mass cancelled, and kantor's projection. Its steps are
run in full. Its searches, which solve each pair once, are timed on a sample and scaled up.
"""

import math
import time
from functools import partial

import numpy as np
import ot
from scipy import sparse

from benchmarks import metric_workloads as workloads
from kantor.metric_learning import GroundMetricLearner
from kantor.metric_learning._structure import _MatrixPlans

from .timing import Table, milliseconds

SIZE, SAMPLE = 500, 500
TASKS = ["digits", "digits, from pixel distances", "hidden groups", "graph"]
LEAN = {"numItermax": 10**9, "check_marginals": False, "center_dual": False}


def residual_problem(excess, cost):
    rows, cols = np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)
    return rows, cols, (excess[rows], -excess[cols], cost[rows[:, None], cols])


def on_pot(structure, clock):
    """Return the structure with POT as its solver. `clock` keeps account of the searches."""

    class OnPot(type(structure)):
        def _plans(self, items, others, threads):
            cost, shares = self._costs(threads), np.zeros((len(items), self.n_bins))
            shares[:, items.bins] = items.rows(items.shares).toarray()
            masses, places = [], []
            for (first, _), second in np.ndenumerate(others):
                rows, cols, problem = residual_problem(shares[first] - shares[second], cost)
                plan = ot.emd(*problem, **LEAN)
                i, j = plan.nonzero()
                masses.append(plan[i, j])
                places.append(rows[i] * self.n_bins + cols[j])
            parts = (
                np.concatenate(masses),
                np.concatenate(places),
                np.cumsum([0, *map(len, masses)]),
            )
            return _MatrixPlans(sparse.csr_array(parts, (others.size, cost.size)), threads)

        def _nearest(self, *arguments):
            start = time.perf_counter()
            found = super()._nearest(*arguments)
            clock["searching"] += time.perf_counter() - start
            clock["metrics"][id(self)] = self
            return found

    peer = object.__new__(OnPot)
    vars(peer).update(vars(structure))
    return peer


def time_search(rng, histograms, cost):
    shares = histograms / histograms.sum(axis=1, keepdims=True)
    pairs = [rng.choice(len(shares), 2, replace=False) for _ in range(SAMPLE)]
    start = time.perf_counter()
    for first, second in pairs:
        ot.emd2(*residual_problem(shares[first] - shares[second], cost)[2], **LEAN)
    return (time.perf_counter() - start) / SAMPLE * math.comb(len(shares), 2)


def fit(task, threads=None):
    return GroundMetricLearner(task.structure, threads=threads).fit(task.train, task.train_labels)


def check(peer, learner):
    """The solvers choose differently among tied plans, so their paths part after the start.

    Both must give the same distances under the metric at which either ends.
    """
    np.testing.assert_allclose(learner.loss_curve_[0], peer.loss_curve_[0], rtol=1e-9)
    items, others = learner._items, np.roll(np.arange(SIZE), 1)[:, None]
    for structure in (learner.structure_, peer.structure_):
        solvers = type(learner.structure_), type(peer.structure_)
        costs = [solver._plans(structure, items, others, 1).costs(structure) for solver in solvers]
        np.testing.assert_allclose(*costs, rtol=1e-9)


def metric(seed):
    notes = []
    with Table(f"Learning a metric on {SIZE} histograms of 64 bins", "POT") as table:
        for name in TASKS:
            rng = np.random.default_rng(seed)
            task, clock = workloads.TASKS[name](rng, SIZE, 0), {"searching": 0, "metrics": {}}
            start = time.perf_counter()
            peer = fit(task._replace(structure=on_pot(task.structure, clock)))
            steps = time.perf_counter() - start - clock["searching"]
            searched = clock["metrics"].values()
            searches = sum(time_search(rng, task.train, each.matrix()) for each in searched)
            table.add(name, steps + searches, partial(fit, task), partial(check, peer))
            losses = [f"{min(each.loss_curve_):.3f}" for each in (peer, fit(task))]
            notes.append(" | ".join([name, milliseconds(steps), *losses]))
    print("\n| problem | POT without its searches, ms | POT's final loss | kantor's |")
    print("| --- | ---: | ---: | ---: |", *(f"| {note} |" for note in notes), sep="\n")


SUITES = {"metric": metric}
