"""Histograms on grids, against the dense solver and known optima."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kantor

from .oracles import assert_certified, assert_optimal, highs

COSTS = [("euclidean", 2), ("cityblock", 1), ("euclidean", 1), ("cityblock", 2), ("euclidean", 3)]
SEPARABLE = COSTS[:2]


def matrix(shape, metric="euclidean", p=2, spacing=1.0):
    cells = np.indices(shape).reshape(len(shape), -1).T * np.asarray(spacing)
    return cdist(cells, cells, metric) ** p


def histogram(rng, shape, kind="noise"):
    cells = np.indices(shape).reshape(len(shape), -1).T / shape
    distance = np.square(cells - rng.random(len(shape))).sum(axis=1).reshape(shape)
    masses = {
        "noise": rng.random(shape),
        "holes": rng.random(shape) * (rng.random(shape) < 0.6),
        "blob": np.exp(-150 * distance),
        "disc": 1.0 * (distance < 0.2),
    }[kind]
    masses.flat[distance.argmin()] = 1
    return masses / masses.sum()


@st.composite
def problems(draw, shapes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = tuple(draw(shapes))
    kinds = st.sampled_from(["noise", "holes", "blob", "disc"])
    spacing = draw(st.sampled_from([1.0, 0.1, rng.uniform(0.3, 3, len(shape))]))
    return histogram(rng, shape, draw(kinds)), histogram(rng, shape, draw(kinds)), spacing


SMALL = st.lists(st.integers(1, 7), min_size=1, max_size=3)
# Large enough to be convolved, and to be priced along the axes.
MEDIUM = st.sampled_from([(17, 23), (35, 9), (3, 130), (7, 8, 6), (5, 1, 70), (4, 4, 4, 5)])
LARGE = st.sampled_from([(41, 47), (13, 12, 14), (6, 330), (7, 6, 7, 7)])


@pytest.mark.kernels
@given(problems(SMALL), st.sampled_from(COSTS), st.sampled_from([None, None, 0.6]))
def test_small_grids_are_certified(problem, cost, mass):
    (a, b, spacing), (metric, p) = problem, cost
    transport = kantor.solve_grid(a, b, p=p, metric=metric, spacing=spacing, mass=mass)
    assert_certified(transport, matrix(a.shape, metric, p, spacing), a.ravel(), b.ravel(), mass)


@pytest.mark.kernels
@settings(max_examples=20)
@given(problems(LARGE), st.sampled_from(COSTS[:3]), st.sampled_from([None, 0.6]))
def test_pricing_along_the_axes_misses_no_pair(problem, cost, mass):
    (a, b, spacing), (metric, p) = problem, cost
    transport = kantor.solve_grid(a, b, p=p, metric=metric, spacing=spacing, mass=mass)
    assert_certified(transport, matrix(a.shape, metric, p, spacing), a.ravel(), b.ravel(), mass)


@pytest.mark.parametrize(("metric", "p"), COSTS)
def test_against_highs(rng, metric, p):
    a, b = (histogram(rng, (5, 6), "holes") for _ in "ab")
    expected = highs(matrix(a.shape, metric, p, (2, 0.5)), a.ravel(), b.ravel())
    assert_allclose(kantor.solve_grid(a, b, p=p, metric=metric, spacing=(2, 0.5)).cost, expected)


@pytest.mark.parametrize(("metric", "p"), COSTS[:3])
@pytest.mark.parametrize(("shape", "shift"), [((128, 150), (7, 12)), ((16, 20, 18), (2, 0, 3))])
def test_a_translated_image_costs_its_shift(rng, metric, p, shape, shift):
    image = rng.integers(0, 256, np.subtract(shape, shift), dtype=np.uint8)
    a, b = np.pad(image, [(0, s) for s in shift]), np.pad(image, [(s, 0) for s in shift])
    length = np.linalg.norm(shift, 1 if metric == "cityblock" else 2)
    transport = kantor.solve_grid(a, b, p=p, metric=metric)
    assert_allclose(transport.cost, image.sum() * length**p, rtol=1e-12)
    assert_array_equal(transport.sparse_plan().sum(axis=1), a.ravel())


@pytest.mark.parametrize(("metric", "p"), COSTS[:3])
@pytest.mark.parametrize("spacing", [1e-120, 1e120, (1, 1e-9), (1e12, 1)])
def test_any_scale(rng, metric, p, spacing):
    """The rows have equal sums, so along a far longer first axis nothing need move."""
    a, b = (rng.multinomial(9000, rng.dirichlet(np.ones(45)), size=40) for _ in "ab")
    found = kantor.solve_grid(a, b, p=p, metric=metric, spacing=spacing).cost
    if isinstance(spacing, tuple):
        expected = kantor.solve_grid(a, b, p=p, ndim=1).cost.sum() * spacing[1] ** p
    else:
        expected = kantor.solve_grid(a, b, p=p, metric=metric).cost * spacing**p
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(("metric", "p"), COSTS[:3])
def test_images_that_barely_differ(metric, p):
    a = np.ones((9, 9))
    assert kantor.solve_grid(a, a, p=p, metric=metric).cost == 0
    b = a.copy()
    a[0, :5], b[0, :5] = [1e-60, 0, 0, 0, 0], [0, 0, 0, 0, 1e-60]
    transport = kantor.solve_grid(a, b, p=p, metric=metric)
    assert_allclose(transport.cost, (4 if p == 1 else 6) * 1e-60, rtol=1e-12)


@pytest.mark.kernels
@settings(max_examples=60)
@given(
    problems(MEDIUM | SMALL),
    st.sampled_from(SEPARABLE * 2 + COSTS[2:3]),
    st.sampled_from([0.5, 3, 100]),
    st.sampled_from([{}, {}, {"relax": 20}, {"relax": (np.inf, 50)}, {"mass": 0.7}]),
)
def test_entropic_plans_are_optimal(problem, cost, epsilon, options):
    (a, b, spacing), (metric, p) = problem, cost
    unit = np.mean(spacing) ** p
    options = {k: v if k == "mass" else unit * np.array(v) for k, v in options.items()}
    transport = kantor.solve_grid(
        a, b, p=p, metric=metric, spacing=spacing, epsilon=epsilon * unit, **options
    )
    cost = matrix(a.shape, metric, p, spacing)
    assert_optimal(transport, cost, a.ravel(), b.ravel(), epsilon * unit, **options)
    v = np.c_[np.ones(a.size), 1e200 * np.cos(np.arange(a.size))]
    plan = transport.plan()
    for found, expected in [
        (transport.apply(v), plan @ v),
        (transport.apply(v, transpose=True), plan.T @ v),
    ]:
        assert_allclose(found / [1, 1e200], expected / [1, 1e200], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("p", [1.5, 2, 3.5])
def test_a_long_signal(rng, p):
    a, b = histogram(rng, (2000,), "noise"), histogram(rng, (2000,), "holes")
    options = {"p": p, "epsilon": 8.0**p}
    expected = kantor.solve_points(np.arange(2000), np.arange(2000), a, b, **options)
    found = kantor.solve_grid(a, b, **options)
    assert_allclose([found.cost, found.objective], [expected.cost, expected.objective], rtol=1e-5)


def test_entropic_transport_between_large_gaussians():
    """Each axis has the closed form of Janati et al. (2020): the plan's covariance is known."""
    epsilon, deviations, means = 6.0, (9.0, 13.0), ((100, 90), (125, 110))
    rows, cols = np.indices((230, 210))
    a, b = (
        np.exp(-((rows - r) ** 2 + (cols - c) ** 2) / (2 * s**2)) / (2 * np.pi * s**2)
        for (r, c), s in zip(means, deviations, strict=True)
    )
    covariance = np.hypot(np.prod(deviations), epsilon / 4) - epsilon / 4
    expected = 25**2 + 20**2 + 2 * (np.square(deviations).sum() - 2 * covariance)
    assert_allclose(kantor.solve_grid(a, b, epsilon=epsilon).cost, expected, rtol=1e-5)


@pytest.mark.parametrize("epsilon", [None, 2.0])
@pytest.mark.parametrize(("metric", "p"), COSTS[:3])
def test_batches_and_warm_starts(rng, metric, p, epsilon):
    options = {"p": p, "metric": metric, "epsilon": epsilon}
    a = np.stack([histogram(rng, (20, 24), kind) for kind in ("noise", "holes", "disc")])
    b = histogram(rng, (20, 24))
    batch = kantor.solve_grid(a, b, ndim=2, **options)
    assert batch.potentials[0].shape == (3, 480)
    rtol = 1e-5 if epsilon else 1e-12
    assert_allclose(batch.cost, [kantor.solve_grid(one, b, **options).cost for one in a], rtol)
    for init in (batch, batch.potentials):
        again = kantor.solve_grid(a, b, ndim=2, init=init, **options)
        assert_allclose(again.cost, batch.cost, rtol)


def test_images_as_users_hold_them(rng):
    a = rng.integers(0, 256, (6, 8), dtype=np.uint8)
    b = a[::-1, ::-1]
    expected = kantor.solve(matrix(a.shape), a.ravel().astype(float), b.ravel().astype(float)).cost
    for form in (np.asarray, np.asfortranarray, np.ndarray.tolist, lambda v: v[None, :, None]):
        assert kantor.solve_grid(form(a), form(b)).cost == expected
    assert kantor.solve_grid(np.float32(a), np.float32(b)).cost.dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.ones((3, 2))}, r"same grid.*\(2, 3\).*\(3, 2\)"),
        ({"b": np.ones((4, 2, 3))}, "pass ndim"),
        ({"b": None}, "b must be an array"),
        ({"a": np.ones((0, 3)), "b": np.ones((0, 3))}, "a has no cells"),
        ({"a": [[1, 1, 1], [1, -1, 3]]}, r"a\[1, 1\] is -1"),
        ({"b": np.ones((2, 3)) * 2}, r"totals \(6 and 12\)"),
        ({"ndim": 3}, "ndim is 3"),
        ({"ndim": 0}, "ndim must be at least 1"),
        ({"spacing": (1, 2, 3)}, "spacing must be one number, or one for each of the 2"),
        ({"spacing": (1, 0)}, "spacing must be finite and greater than 0"),
        ({"spacing": 1e308}, "spacing is too large"),
        ({"metric": "cosine"}, "metric must be 'euclidean' or 'cityblock'"),
        ({"p": 0.5}, "p must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        kantor.solve_grid(**{"a": np.ones((2, 3)), "b": np.ones((2, 3)), **arguments})
