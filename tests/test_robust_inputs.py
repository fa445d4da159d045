"""What robust transport accepts, refuses and returns."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import kantor
from kantor import robust
from kantor._blas import SERIAL_BLAS

from .robust_oracles import assert_minimax

# Each takes an array of shape (..., 2, n, n), and is homogeneous of some degree in it.
CALLS = {
    "minimax": robust.minimax,
    "ellipsoid": lambda z, *w, **k: robust.solve_ellipsoid(*np.moveaxis(z, -3, 0), *w, **k),
    "mahalanobis": lambda z, *w, **k: robust.mahalanobis_distance(*np.moveaxis(z, -3, 0), *w, **k),
    "subspace": lambda z, *w, **k: robust.subspace_distance(*np.moveaxis(z, -3, 0), *w, k=2, **k),
}
DISTANCES = ("mahalanobis", "subspace")
every_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture
def data(rng):
    return rng.integers(0, 200, (2, 8, 8)).astype(float)


@every_call
def test_any_container_or_type(name, data):
    solve, before = CALLS[name], data.copy()
    expected = solve(data).cost
    for given in (data.tolist(), data.astype(np.uint8), np.asfortranarray(data), data[:, ::-1]):
        assert_allclose(solve(given).cost, expected, rtol=2e-6)
    single = solve(data.astype(np.float32), np.full(8, 0.1, np.float32), np.full(8, 0.100001, "f"))
    assert single.cost.dtype == single.gap.dtype == single.plan().dtype == np.float32
    assert_allclose(single.cost, expected * (1 if name in DISTANCES else 0.8), rtol=2e-6)
    assert_array_equal(data, before)


@every_call
@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e12, 1e100])
def test_any_scale(name, data, scale):
    solve, is_distance = CALLS[name], name in DISTANCES
    expected, counts = solve(data).cost, np.full(8, scale / 8)
    assert_allclose(solve(data * scale).cost, expected * scale ** (1 + is_distance), rtol=2e-6)
    assert_allclose(solve(data, counts, counts).cost, expected * scale ** (1 - is_distance), 2e-6)


@every_call
def test_a_batch_is_its_problems(name, rng, capsys):
    data, a = rng.random((3, 1, 2, 6, 6)), rng.dirichlet(np.ones(6), 2)
    batch = CALLS[name](data, a, progress=True)
    assert "6/6" in capsys.readouterr().err
    for i, j in np.ndindex(3, 2):
        single = CALLS[name](data[i, 0], a[j], threads=1, progress=True)
        assert batch.cost[i, j] == single.cost
        assert_array_equal(batch.plan()[i, j], single.plan())
    assert "solves" in capsys.readouterr().err
    assert_allclose(batch.apply(np.ones(6)), np.broadcast_to(a, (3, 2, 6)))
    assert CALLS[name](data[:0, 0]).plan().shape == (0, 6, 6)


@every_call
def test_running_out_raises_with_the_result_so_far(name, data):
    with pytest.raises(kantor.ConvergenceError, match="max_iter") as caught:
        CALLS[name](data, max_iter=1)
    partial_result, optimum = caught.value.transport, CALLS[name](data).cost
    assert isinstance(partial_result, robust.RobustTransport)
    assert partial_result.cost - partial_result.gap <= optimum <= partial_result.cost * (1 + 1e-6)
    assert_allclose(partial_result.plan().sum(axis=0), 1 / 8)


@every_call
def test_a_fixed_budget_returns_its_true_gap(name, data):
    optimum = CALLS[name](data).cost
    short, long = CALLS[name](data, tol=None, max_iter=2), CALLS[name](data, tol=None)
    assert short.iterations == 2
    assert short.cost - short.gap <= optimum <= short.cost * (1 + 1e-6)
    assert long.gap <= 1e-8 * long.cost


def test_lists_of_frames_and_of_sparse_matrices(data):
    frames = robust.minimax([pd.DataFrame(cost) for cost in data], pd.Series(np.full(8, 1 / 8)))
    assert isinstance(frames, robust.MinimaxTransport)
    assert_minimax(frames, data)
    stored = np.where(np.eye(8) == 1, 0, data + 1)
    dense = np.where(stored == 0, np.inf, stored)
    assert_minimax(robust.minimax([sparse.csr_array(cost) for cost in stored]), dense)
    result = robust.solve_ellipsoid(sparse.csr_array(stored[0]), 5)
    assert result.cost == robust.solve_ellipsoid(dense[0], np.full((8, 8), 5)).cost


def test_a_result_warms_an_exact_solve(data):
    result = robust.solve_ellipsoid(*data, radius=10)
    again = kantor.solve(result.worst_cost, init=result)
    assert_allclose(again.cost, result.cost - result.gap, rtol=1e-12)


@pytest.mark.parametrize("name", DISTANCES)
def test_points_far_away(name, data):
    expected = CALLS[name](data).distance
    assert_allclose(CALLS[name](data + 1e14).distance, expected, rtol=1e-6)
    assert_allclose(CALLS[name](data * 1e-200).distance, expected * 1e-200, rtol=1e-6)
    padded, weights = np.concatenate([data, np.full((2, 1, 8), 1e300)], axis=1), [1] * 8 + [0]
    assert_allclose(CALLS[name](padded, weights, weights).distance, expected, rtol=1e-6)


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") == "pthreads"]
    return {pool["num_threads"] for pool in pools}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that ends, as threadpoolctl may ignore all others while that one lives."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    with limit:
        if blas_threads() != {2}:
            pytest.skip("no BLAS with a thread pool of its own")
        yield


def test_concurrent_calls_agree_and_leave_blas_as_it_was(data, two_blas_threads):
    with ThreadPoolExecutor(4) as pool:
        costs = {float(result.cost) for result in pool.map(robust.minimax, [data] * 8)}
    assert len(costs) == 1
    with pytest.raises(kantor.InfeasibleError):
        robust.minimax(data + np.inf)
    assert blas_threads() == {2}


def test_a_limit_that_another_lifts_during_a_call_stays_lifted(two_blas_threads):
    other = threadpool_limits(1, "blas")
    with SERIAL_BLAS:
        other.restore_original_limits()
    assert blas_threads() == {2}


def test_blas_is_restored_when_the_first_caller_leaves_first(two_blas_threads):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for caller in (first, second):
            caller.submit(SERIAL_BLAS.__enter__).result()
        during = blas_threads()
        for caller in (first, second):
            caller.submit(SERIAL_BLAS.__exit__).result()
        assert (during, blas_threads()) == ({1}, {2})


ONES = np.ones((2, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(robust.minimax, ONES), r"costs must have shape \(\.\.\., k, n, m\)"),
        (partial(robust.minimax, []), "costs must have shape"),
        (partial(robust.minimax, np.ones((0, 2, 2))), "costs has no matrices"),
        (partial(robust.minimax, [ONES, np.ones((2, 3))]), r"costs\[1\] has shape \(2, 3\)"),
        (partial(robust.minimax, [ONES, ONES * np.nan]), r"NaN: costs\[1, 0, 0\]"),
        (partial(robust.minimax, [ONES, ONES * -np.inf]), "costs contains -inf"),
        (partial(robust.minimax, [ONES], [1, 1, 1]), "length of a"),
        (partial(robust.minimax, [ONES], [2, -1]), "a has a negative weight"),
        (partial(robust.minimax, [ONES], [1, 1], [1, 2]), r"totals \(2 and 3\)"),
        (partial(robust.minimax, [ONES], tol=0), "tol must be"),
        (partial(robust.minimax, [ONES], max_iter=0), "max_iter must be"),
        (partial(robust.minimax, [ONES * np.inf]), "infeasible"),
        (partial(robust.solve_box, ONES * np.nan, 1), "cost contains NaN"),
        (partial(robust.solve_box, ONES, -ONES), "deviation has a negative"),
        (partial(robust.solve_box, ONES, np.inf), "deviation contains an infinite"),
        (partial(robust.solve_box, ONES, [1, 2, 3]), r"deviation has shape \(3,\)"),
        (partial(robust.solve_box, ONES, 1, radius=-1), "radius must be"),
        (partial(robust.solve_ellipsoid, ONES, 1, quantile=0.4), "quantile must be"),
        (partial(robust.solve_ellipsoid, ONES, 1, quantile=1), "quantile must be less"),
        (partial(robust.solve_ellipsoid, ONES, 1, quantile=0.9, radius=1), "exclude"),
        (partial(robust.subspace_distance, ONES, ONES, k=3), "k must be at most the 2"),
        (partial(robust.subspace_distance, ONES, ONES, k=0), "k must be at least"),
        (partial(robust.mahalanobis_distance, ONES, ONES * np.nan), "y contains NaN"),
        (partial(robust.mahalanobis_distance, ONES, ONES, [0, 0]), "a must have a positive"),
        (partial(robust.mahalanobis_distance, *np.broadcast_to(0.0, (2, 5000, 5000))), "limit"),
    ],
)
def test_bad_input_names_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_missing_matrix_is_named():
    with pytest.raises(TypeError, match=r"costs\[0\] must be an array"):
        robust.minimax([None, None])


def test_a_cost_out_of_range_raises():
    with pytest.raises(OverflowError):
        robust.solve_box(1e308 * ONES, 1e308)
    with pytest.raises(OverflowError):
        robust.mahalanobis_distance(1e200 * ONES, -1e200 * ONES)
