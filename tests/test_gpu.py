"""The GPU engine against the CPU in float64: on a GPU if there is one, else under emulation."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kantor

from . import test_cases
from .gpu_libraries import HAS_GPU, LIBRARIES, load_emulation, to_host
from .oracles import simplex_point

pytestmark = pytest.mark.gpu

TOL = {np.float32: 1e-4, np.float64: 1e-6}
dtypes = pytest.mark.parametrize("dtype", TOL)


@pytest.fixture(params=LIBRARIES)
def to_gpu(request, monkeypatch):
    return LIBRARIES[request.param](monkeypatch)


def compare(solver, to_gpu, arrays, dtype, **options):
    """Solve on both, and check the GPU's result and the marginals of its true plan."""
    arrays = [array.astype(dtype) for array in arrays]
    expected = solver(*(array.astype(float) for array in arrays), tol=1e-9, **options)
    found = solver(*map(to_gpu, arrays), **options)
    plan, tol = to_host(found.plan()), TOL[dtype]
    assert plan.dtype == to_host(found.cost).dtype == dtype
    assert (to_host(found.marginal_error) <= tol).all()
    for axis in (-1, -2):
        error = np.abs(plan.sum(axis=axis, dtype=float) - expected.plan().sum(axis=axis)).sum(
            axis=-1
        )
        assert (error <= tol * (3 if "relax" in options or "mass" in options else 1)).all()
    assert (np.abs(plan - expected.plan()).sum(axis=(-2, -1)) <= 30 * tol).all()
    assert_allclose(to_host(found.cost), expected.cost, rtol=10 * tol)
    assert_allclose(to_host(found.objective), expected.objective, rtol=tol)
    return found, expected


def clouds(rng, n, m, d):
    return [
        rng.normal(size=(n, d)),
        rng.uniform(0, 2, (m, d)),
        simplex_point(rng, n),
        simplex_point(rng, m),
    ]


@dtypes
@pytest.mark.parametrize(
    ("n", "m"), [(1, 1), (1, 33), (31, 2), (32, 64), (33, 31), (65, 97), (130, 257)]
)
def test_matrices_on_either_side_of_a_tile(rng, to_gpu, dtype, n, m):
    x, y, a, b = clouds(rng, n, m, 2)
    compare(kantor.solve, to_gpu, [cdist(x, y), a, b], dtype, epsilon=0.3)


@pytest.mark.parametrize(
    ("n", "m", "d"),
    [
        (3, 40, 1),
        (33, 31, 2),
        (225, 191, 3),
        (64, 33, 4),
        (31, 65, 5),
        (33, 63, 6),
        (40, 32, 16),
        (97, 129, 17),
        (35, 37, 70),
    ],
)
def test_points_on_either_side_of_a_tile(rng, to_gpu, n, m, d):
    found, _ = compare(
        kantor.solve_points, to_gpu, clouds(rng, n, m, d), np.float32, epsilon=0.3 * d
    )
    assert not to_host(found._state["is_precise"]).any()


@dtypes
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_metrics(rng, to_gpu, dtype, metric, p):
    arrays = clouds(rng, 35, 20, 3)
    epsilon = (cdist(*arrays[:2], metric) ** p).mean() / 5
    compare(kantor.solve_points, to_gpu, arrays, dtype, epsilon=epsilon, metric=metric, p=p)


@dtypes
@pytest.mark.parametrize(
    "options", [{}, {"relax": 0.5}, {"relax": (np.inf, 2)}, {"mass": 0.6}], ids=str
)
def test_zero_weights_and_forbidden_pairs(rng, to_gpu, dtype, options):
    cost = np.where(rng.random((37, 40)) < 0.2, np.inf, rng.random((37, 40)))
    a, b = (rng.multinomial(32, np.full(k, 1 / k)) / 32 for k in cost.shape)
    found, expected = compare(kantor.solve, to_gpu, [cost, a, b], dtype, epsilon=0.1, **options)
    for potential, reference in zip(found.potentials, expected.potentials, strict=True):
        assert_allclose(to_host(potential), reference, atol=100 * TOL[dtype])


@dtypes
@pytest.mark.parametrize("ratio", [1e3, 2e-3, 1e-5])
@pytest.mark.parametrize("d", [2, 8])
def test_extreme_epsilon(rng, to_gpu, dtype, ratio, d):
    compare(kantor.solve_points, to_gpu, clouds(rng, 14, 11, d), dtype, epsilon=2.3 * d * ratio)


@pytest.mark.parametrize("d", [3, 16])
@pytest.mark.parametrize(("offset", "scale"), [(1e4, 1), (0, 1e-18), (0, 1e17)])
def test_position_and_scale_do_not_matter(rng, to_gpu, d, offset, scale):
    x, y, a, b = clouds(rng, 30, 34, d)
    compare(
        kantor.solve_points,
        to_gpu,
        [x * scale + offset, y * scale + offset, a, b],
        np.float32,
        epsilon=0.3 * d * scale**2,
    )


@pytest.mark.parametrize(
    "case",
    [case for case in test_cases.CASES if "epsilon" in case["args"]],
    ids=lambda case: case["name"],
)
def test_known_cases(to_gpu, case):
    test_cases.check(case, to_gpu)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 9, 33), (9,), (5, 33)],
        [(40, 9), (7, 40), (9,)],
        [(2, 1, 9, 8), (3, 9), (8,)],
        [(9, 8), (0, 9), (8,)],
    ],
    ids=str,
)
def test_batches(rng, to_gpu, shapes):
    arrays = [rng.random(shapes[0]), simplex_point(rng, *shapes[1]), simplex_point(rng, *shapes[2])]
    compare(kantor.solve, to_gpu, arrays, np.float32, epsilon=0.1)


def test_a_batch_of_clouds(rng, to_gpu):
    x, y, a, b = clouds(rng, 10, 35, 7)
    compare(kantor.solve_points, to_gpu, [np.stack([x, 2 * x]), y, a, b], np.float32, epsilon=3.0)


def test_strided_and_integer_matrices(rng, to_gpu):
    cost = rng.integers(9, size=(70, 40))
    expected = kantor.solve(cost.T[::2, 3:], epsilon=1).cost
    for dtype in (np.float32, np.uint8, np.int64):
        view = to_gpu(cost.astype(dtype)).T[::2, 3:]
        assert_allclose(to_host(kantor.solve(view, epsilon=1).cost), expected, rtol=1e-4)


@dtypes
@pytest.mark.parametrize("d", [None, 2, 9])
def test_apply(rng, to_gpu, dtype, d):
    x, y, _, _ = clouds(rng, 45, 70, d or 2)
    solver, arrays = (kantor.solve_points, (x, y)) if d else (kantor.solve, (cdist(x, y),))
    transport = solver(*(to_gpu(array.astype(dtype)) for array in arrays), epsilon=2.0)
    plan = to_host(transport.plan())
    v, u = rng.normal(size=(2, 70, 3)).astype(dtype), rng.normal(size=45).astype(dtype)
    assert_allclose(to_host(transport.apply(to_gpu(v))), plan @ v, atol=1e-7)
    assert_allclose(to_host(transport.apply(u, transpose=True)), u @ plan, atol=1e-7)
    assert_array_equal(transport.sparse_plan().toarray(), plan)


def test_divergence(rng, to_gpu):
    arrays = [array.astype(np.float32) for array in clouds(rng, 40, 33, 2)]
    found = kantor.sinkhorn_divergence(*map(to_gpu, arrays), epsilon=0.5)
    assert_allclose(to_host(found), kantor.sinkhorn_divergence(*arrays, epsilon=0.5), rtol=1e-5)
    assert kantor.sinkhorn_divergence(to_gpu(arrays[0]), to_gpu(arrays[0]), epsilon=0.5) == 0


def test_warm_start_and_repeatability(rng, to_gpu):
    arrays = [to_gpu(array.astype(np.float32)) for array in clouds(rng, 200, 180, 2)]
    cold = kantor.solve_points(*arrays, epsilon=0.3)
    assert kantor.solve_points(*arrays, epsilon=0.3, init=cold).iterations <= 2 < cold.iterations
    assert_array_equal(
        to_host(kantor.solve_points(*arrays, epsilon=0.3).plan()), to_host(cold.plan())
    )


def test_exact_solves_go_through_the_host(rng, to_gpu):
    cost = rng.random((6, 7))
    assert_array_equal(to_host(kantor.solve(to_gpu(cost)).plan()), kantor.solve(cost).plan())


@pytest.mark.parametrize(
    ("cost", "options", "error", "words"),
    [
        ([[1, np.nan]], {}, ValueError, r"cost contains NaN: cost\[0, 1\]"),
        ([[1, 2]], {"b": [[0.5, 0.5], [2, -1]]}, ValueError, "b has a negative weight"),
        ([[1, 2]], {"b": [[0.5, 0.5], [2, 1]]}, ValueError, r"differ in problem \[1\]"),
        ([[1, 2]], {"mass": 2}, ValueError, "exceeds"),
        ([[1, np.inf]], {}, kantor.InfeasibleError, "no plan"),
        (
            [[1, np.inf, np.inf], [2, np.inf, np.inf], [3, 1, 2]],
            {},
            kantor.InfeasibleError,
            "no plan",
        ),
        ([[0, 9, 1], [9, 0, 3]], {"max_iter": 1}, kantor.ConvergenceError, "raise max_iter"),
    ],
)
def test_errors(to_gpu, cost, options, error, words):
    with pytest.raises(error, match=words):
        kantor.solve(to_gpu(np.array(cost, float)), epsilon=0.5, **options)


@dtypes
def test_a_changed_matrix_is_noticed(rng, to_gpu, dtype):
    cost = to_gpu(rng.random((8, 8)).astype(dtype))
    transport = kantor.solve(cost, epsilon=0.2)
    cost[3, 4] += 0.1
    with pytest.raises(RuntimeError, match="cost has changed"):
        transport.plan()


@pytest.mark.parametrize(
    ("offset", "dtype", "options"),
    [
        ([[[0]], [[100]]], np.float32, {}),
        (30, np.float32, {"relax": 0.1}),
        (1e5 * (np.arange(20) == 3), np.float64, {"relax": (1.0, np.inf)}),
    ],
    ids=["mixed precisions", "faint plan", "far column"],
)
def test_rounding_is_not_taken_for_a_change(rng, to_gpu, offset, dtype, options):
    cost = (rng.random((20, 20)) + offset).astype(dtype)
    expected = kantor.solve(cost.astype(float), epsilon=0.1, tol=1e-9, **options)
    found = kantor.solve(to_gpu(cost), epsilon=0.1, **options)
    assert_allclose(to_host(found.plan()), expected.plan(), atol=TOL[dtype])


def test_long_integer_points_keep_their_digits(rng, to_gpu):
    x, y = rng.integers(0, 200, (2, 20, 2), dtype=np.int32)
    a = np.full(20, 0.05, np.float32)
    found = kantor.solve_points(to_gpu(x + 10**9), to_gpu(y + 10**9), to_gpu(a), epsilon=3000.0)
    assert_allclose(to_host(found.cost), kantor.solve_points(x, y, epsilon=3000.0).cost, rtol=1e-3)


def test_an_interruption_stops_the_kernel(rng, to_gpu, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cost = to_gpu(rng.random((40, 40)))
    monkeypatch.setattr("tqdm.std.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kantor.solve(
            cost, np.full((50, 40), 1 / 40), epsilon=1e-3, tol=None, max_iter=10**12, progress=True
        )
    assert to_host(kantor.solve(cost, epsilon=1.0).marginal_error) <= 1e-6


@pytest.mark.parametrize(("order", "threads", "blocks"), [(1, 64, 2), (7, 32, 5), (8, 256, 2)])
def test_any_order_of_threads_and_any_grid(rng, monkeypatch, order, threads, blocks):
    if HAS_GPU:
        pytest.skip("a GPU chooses its own order")
    for name, value in {"ORDER": order, "THREADS": threads, "BLOCKS": blocks}.items():
        monkeypatch.setenv(f"KANTOR_EMULATED_{name}", str(value))
    compare(
        kantor.solve_points,
        LIBRARIES["emulated"](monkeypatch),
        clouds(rng, 390, 360, 2),
        np.float32,
        epsilon=1.0,
    )


@pytest.mark.skipif("KANTOR_EMULATED" in os.environ, reason="this is the run that it starts")
def test_the_emulation_catches_a_removed_barrier():
    load_emulation()
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-x",
            "--capture=sys",
            "-p",
            "no:cacheprovider",
            __file__,
            "-k",
            "any_order",
        ],
        env=os.environ | {"KANTOR_EMULATED": "emulated_without_barrier"},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=300,
    )
    output = result.stdout + result.stderr
    assert result.returncode != 0
    assert any(
        sign in output for sign in ("1 failed", "emulated GPU met", "ThreadSanitizer: data race")
    ), output


def test_the_cost_between_points_that_nearly_coincide_keeps_its_digits(to_gpu, rng):
    x = rng.integers(-(2**21), 2**21, size=(6, 10)).astype(np.float32) / 2**20
    step = np.float32(2**-12)
    found = kantor.solve_points(to_gpu(x), to_gpu(x + step), epsilon=0.1)
    assert_allclose(to_host(found.cost), 10 * step**2, rtol=1e-3)
    assert_allclose(to_host(found.plan()), np.eye(6) / 6, atol=1e-6)
