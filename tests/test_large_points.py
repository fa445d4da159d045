"""Exact transport between clouds that are searched through trees, or that hold copies."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kantor

from .oracles import assert_certified, simplex_point, uniform

CLOUDS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)) + rng.normal(size=d),
    "clustered": lambda rng, n, d: (
        100 * rng.normal(size=(7, d))[rng.integers(7, size=n)] + rng.normal(size=(n, d))
    ),
    "collinear": lambda rng, n, d: rng.normal(size=(n, 1)) * rng.normal(size=d) + 1,
    "lattice": lambda rng, n, d: rng.integers(1, 200, size=(n, d)).astype(float),
    "heavy-tailed": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "far": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9,
}


@pytest.mark.kernels
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_trees_miss_no_pair(rng, cloud, metric):
    """General powers are the first to use a tree, from 2,000 points in the plane."""
    x, y = (CLOUDS[cloud](rng, n, 2) for n in (2150, 2100))
    a, b = simplex_point(rng, len(x)), simplex_point(rng, len(y))
    transport = kantor.solve_points(x, y, a, b, p=2.5, metric=metric)
    assert_certified(transport, cdist(x, y, metric) ** 2.5, a, b)


@pytest.mark.parametrize(
    ("cloud", "metric", "p", "n", "is_weighted"),
    [
        *((cloud, "euclidean", 2, 12_501, w) for cloud in CLOUDS for w in (False, True)),
        ("normal", "cityblock", 2, 8500, False),
        ("normal", "cosine", 1, 8500, True),
        ("normal", "cityblock", 1, 32_000, True),
    ],
)
def test_large_clouds_are_certified(rng, cloud, metric, p, n, is_weighted):
    x, y = (CLOUDS[cloud](rng, n, 2) for _ in "xy")
    a, b = simplex_point(rng, 2, n) if is_weighted else (uniform(n), uniform(n))
    transport = kantor.solve_points(x, y, a, b, p=p, metric=metric)
    plan, (f, g) = transport.sparse_plan().tocsr(), transport.potentials
    assert_allclose([plan.sum(axis=1), plan.sum(axis=0)], [a, b], rtol=1e-10, atol=1e-15)
    assert_allclose(f @ a + g @ b, transport.cost, rtol=1e-9)
    for rows in np.array_split(rng.permutation(n)[:2000], 20):
        reduced = cdist(x[rows], y, metric) ** p - f[rows, None] - g
        # What the solver promises, and the rounding of this check.
        slack = 2.0**-32 * transport.cost + 1e-14 * (np.abs(f[rows, None]) + np.abs(g))
        assert (reduced >= -slack).all()
        assert (reduced <= slack)[plan[rows].nonzero()].all()


@pytest.mark.parametrize(
    ("cloud", "metric", "p"),
    [
        *((cloud, "euclidean", 2) for cloud in ("clustered", "heavy-tailed", "lattice", "far")),
        ("normal", "euclidean", 1),
        ("normal", "cosine", 1),
    ],
)
def test_single_precision_tiles_miss_no_pair(rng, cloud, metric, p):
    """Past eight dimensions, a cost too large to store is searched through a matrix product."""
    x, y = (CLOUDS[cloud](rng, n, 11) for n in (5900, 5803))
    a, b = simplex_point(rng, len(x)), simplex_point(rng, len(y))
    transport = kantor.solve_points(x, y, a, b, p=p, metric=metric)
    assert_certified(transport, cdist(x, y, metric) ** p, a, b)


@settings(max_examples=12)
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(CLOUDS)),
    st.sampled_from(["euclidean", "cityblock"]),
    st.sampled_from([1.2, 3, 6]),
    st.sampled_from([None, 0.7]),
)
def test_trees_agree_with_the_dense_solver(seed, cloud, metric, p, mass):
    rng = np.random.default_rng(seed)
    x, y = (CLOUDS[cloud](rng, n, 2) for n in rng.integers(2400, 2700, size=2))
    a, b = (simplex_point(rng, len(points)) for points in (x, y))
    a[:300] = 0
    a /= a.sum()
    expected = kantor.solve(cdist(x, y, metric) ** p, a, b, mass=mass).cost
    found = kantor.solve_points(x, y, a, b, p=p, metric=metric, mass=mass).cost
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("d", [2, 3])
def test_the_gradient_of_a_convex_function_is_optimal(rng, d):
    x = rng.normal(size=(100_000 if d == 2 else 17_000, d))
    y = x * (1 + 1 / np.sqrt(1 + np.square(x).sum(axis=1, keepdims=True))) + 3
    order = rng.permutation(len(x))
    transport = kantor.solve_points(x, y[order])
    assert_allclose(transport.cost, np.square(x - y).sum(axis=1).mean(), rtol=1e-12)
    assert_allclose(len(x) * transport.apply(y[order]), y, atol=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([None, 0.5]), st.booleans())
def test_copies_share_out_their_mass(seed, mass, is_uniform):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(rng.integers(1, 12), size=(n, 2)) for n in rng.integers(300, 400, size=2))
    a, b = (rng.random(len(points)) ** (0 if is_uniform else 6) for points in (x, y))
    a[::7] = 0
    a, b = a / a.sum(), b / b.sum()
    transport = kantor.solve_points(x, y, a, b, mass=mass)
    assert_certified(transport, cdist(x, y, "sqeuclidean"), a, b, mass)
    again = kantor.solve_points(x, y, a, b, mass=mass, init=transport)
    assert_certified(again, cdist(x, y, "sqeuclidean"), a, b, mass)


def test_an_unrelated_start_is_set_aside(rng):
    unrelated = kantor.solve_points(*(CLOUDS["clustered"](rng, 6000, 2) for _ in "xy"))
    x, y = rng.random((2, 6000, 2))
    cold, warm = (kantor.solve_points(x, y, init=init) for init in (None, unrelated))
    assert_allclose(warm.cost, cold.cost, rtol=1e-12)
    assert warm.iterations <= 2 * cold.iterations


def test_a_huge_dense_plan_is_refused(rng):
    transport = kantor.solve_points(*rng.random((2, 100_000)))
    with pytest.raises(MemoryError, match=r"80 GB.*sparse_plan\(\).*apply\(\)"):
        transport.plan()
    assert transport.sparse_plan().nnz == 100_000
