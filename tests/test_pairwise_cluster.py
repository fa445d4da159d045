"""The matrix and the search on two worker processes, on loopback."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kantor
from benchmarks.pairwise_workloads import clouds
from kantor.neighbors import WassersteinNeighbors
from kantor.text import WordMover

distributed = pytest.importorskip("dask.distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("options", [{}, {"normalise": False}, {"epsilon": 1.0}])
def test_blocks_make_the_same_matrix(client, rng, options):
    xs, a = clouds(rng, 23, 1, 25, 2)
    for others in ({}, {"ys": xs[:3], "b": a[:3]}):
        expected = kantor.pairwise(xs, a=a, **others, **options)
        assert_array_equal(kantor.pairwise(xs, a=a, client=client, **others, **options), expected)


def test_blocks_share_their_directions(client, rng):
    xs = clouds(rng, 20, 1, 25, 3)[0]
    found = kantor.pairwise(xs, projections=5, rng=np.random.default_rng(1), client=client)
    assert_allclose(found, kantor.pairwise(xs, projections=5, rng=1), rtol=1e-12)


def test_blocks_find_the_same_neighbours(client, rng):
    counts = rng.poisson(0.3, (50, 60)) + np.eye(50, 60)
    mover = WordMover(rng.normal(size=(60, 4))).fit(counts[:30])
    assert_array_equal(mover.kneighbors(counts, client=client), mover.kneighbors(counts))
    assert_array_equal(mover.pairwise(counts, client=client), mover.pairwise(counts))


@pytest.mark.parametrize("is_metric", [False, True])
def test_blocks_take_a_cost_matrix(client, rng, is_metric):
    counts = rng.poisson(0.5, (14, 20)) + np.eye(14, 20)
    cost = np.abs(np.subtract.outer(*[rng.random(20)] * 2)) if is_metric else rng.random((20, 20))
    for epsilon in (None, 0.3):
        found = kantor.pairwise(counts, cost=cost, epsilon=epsilon, client=client)
        assert_array_equal(found, kantor.pairwise(counts, cost=cost, epsilon=epsilon))
    search = WassersteinNeighbors(3, cost=cost).fit(counts)
    assert_array_equal(search.kneighbors(client=client), search.kneighbors())


def test_a_failure_names_the_pair_in_the_whole_matrix(client):
    xs = [[[0, 0]]] * 8 + [[[1e308, 1e308]], [[-1e308, -1e308]]]
    with pytest.raises(OverflowError, match=r"xs\[8\] and xs\[9\]"):
        kantor.pairwise(xs, client=client)
    with pytest.raises(TypeError, match=r"client must be a dask\.distributed\.Client"):
        WassersteinNeighbors(1).fit(xs).kneighbors(client="cluster")


class Saboteur(distributed.SchedulerPlugin):
    """Kills the worker that reports the third block, and counts the collections that arrive."""

    def __init__(self, pids):
        self.pids = pids
        self.blocks = self.collections = 0
        self.victim = None

    def update_graph(self, scheduler, *, keys, **_):
        self.collections += sum(key.startswith("kantor-collections") for key in keys)

    def transition(self, key, start, finish, *args, worker=None, **_):
        if (start, finish) == ("processing", "memory") and key.startswith("matrix"):
            self.blocks += 1
            if self.blocks == 3:
                self.victim = worker
                os.kill(self.pids[worker], signal.SIGKILL)


def test_the_matrix_survives_a_killed_worker(client, rng):
    xs, a = clouds(rng, 100, 30, 60, 2)
    scheduler, saboteur = client.cluster.scheduler, Saboteur(client.run(os.getpid))
    scheduler.add_plugin(saboteur)
    found = kantor.pairwise(xs, a=a, client=client)
    assert saboteur.victim in saboteur.pids
    assert saboteur.victim not in scheduler.workers
    assert saboteur.collections == 1
    assert_array_equal(found, kantor.pairwise(xs, a=a))
