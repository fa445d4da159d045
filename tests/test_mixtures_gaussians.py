"""The Bures-Wasserstein distance, MW2 and its geodesic."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import kantor
from benchmarks.datasets import load
from kantor import mixtures
from kantor._gaussian.alignment import rotations
from kantor._gaussian.bures import factors
from kantor._host import native_call
from kantor.mixtures import bures_wasserstein
from kantor.mixtures import gaussian_mixture_distance as distance

from .oracles import highs, simplex_point

# Either side of the sizes at which the methods change.
DIMS = [1, 2, 3, 7, 24, 25]


def covariances(rng, *shape, rank=None):
    roots = rng.normal(size=(*shape, rank or shape[-1] + 2))
    return roots @ roots.mT / shape[-1]


def mixture(rng, k, d, *batch):
    return (
        simplex_point(rng, *batch, k),
        rng.normal(size=(*batch, k, d)),
        covariances(rng, *batch, k, d),
    )


def bures(a, b):
    origin = np.zeros(np.shape(a)[-1])
    return bures_wasserstein(origin, a, origin, b)


def textbook_costs(first, second):
    def cost(m, a, n, b):
        root = linalg.sqrtm(a)
        return np.sum((m - n) ** 2) + np.trace(a + b - 2 * linalg.sqrtm(root @ b @ root))

    return np.array(
        [
            [cost(*f, *g) for g in zip(*second[1:], strict=True)]
            for f in zip(*first[1:], strict=True)
        ]
    )


@mpmath.workdps(90)
def precise_bures(a, b):
    a, b = mpmath.matrix(a.tolist()), mpmath.matrix(b.tolist())
    root = mpmath.cholesky(a)
    values = mpmath.eigsy(root.T * b * root, eigvals_only=True)
    return float(
        mpmath.sqrt(sum(a[k, k] + b[k, k] - 2 * mpmath.sqrt(values[k]) for k in range(a.rows)))
    )


@pytest.mark.kernels
@pytest.mark.parametrize("d", DIMS)
def test_against_matrix_roots_and_highs(rng, d):
    first, second = mixture(rng, 4, d), mixture(rng, 5, d)
    cost = textbook_costs(first, second)
    pairs = bures_wasserstein(first[1][:, None], first[2][:, None], *second[1:])
    assert_allclose(pairs**2, cost, rtol=1e-10)
    expected = highs(cost, first[0], second[0])
    assert_allclose(distance(first, second) ** 2, expected, rtol=1e-10)
    assert_allclose((mixtures.gaussian_mixture_plan(first, second) * cost).sum(), expected, 1e-10)


@pytest.mark.kernels
@pytest.mark.parametrize("d", [2, 6, 25])
@pytest.mark.parametrize(
    ("change", "condition"), [(1e-3, 1), (1e-6, 1e4), (1e-10, 1), (1e-9, 1e24)]
)
def test_nearly_equal_covariances_do_not_cancel(rng, d, change, condition):
    units = rng.permutation(np.geomspace(1, condition**-0.5, d))
    a = covariances(rng, d) + np.eye(d)
    a, b = (units * matrix * units[:, None] for matrix in (a, a + change * covariances(rng, d)))
    a, b = a + a.T, b + b.T
    assert_allclose(bures(a, b), precise_bures(a, b), rtol=1e-11, atol=1e-14)


@pytest.mark.kernels
@given(st.sampled_from(DIMS), st.integers(0, 2**32), st.sampled_from([0, 1e-9, 1]))
def test_singular_covariances(d, seed, change):
    rng = np.random.default_rng(seed)
    f = rng.normal(size=(d, d)) * (rng.random(d) < 0.5)
    g = f + change * rng.normal(size=(d, d)) * (
        rng.random(d) < 0.5 if change == 1 else f.any(axis=0)
    )
    rotation, _ = linalg.orthogonal_procrustes(g, f)
    assert_allclose(bures(f @ f.T, g @ g.T), np.linalg.norm(f - g @ rotation), 1e-10, 1e-11)


@pytest.mark.kernels
@pytest.mark.parametrize("d", DIMS[1:])
def test_orthogonal_supports_and_repeated_eigenvalues(rng, d):
    basis = stats.ortho_group.rvs(d, random_state=rng)
    half = basis[:, : d // 2] @ basis[:, : d // 2].T
    other = basis[:, d // 2 :] @ basis[:, d // 2 :].T
    assert_allclose(bures(half, other), d**0.5, rtol=1e-13)
    assert_allclose(bures(half + other, 4 * half + other), (d // 2) ** 0.5, rtol=1e-13)
    assert_allclose(bures(half, np.zeros((d, d))), (d // 2) ** 0.5, rtol=1e-13)


@pytest.mark.kernels
@pytest.mark.parametrize("d", [3, 6, 17])
def test_coordinates_of_wildly_unlike_variance(rng, d):
    f, g = rng.normal(size=(2, 2000, d, d)) * 10 ** rng.uniform(-30, 0, (2, 2000, d, 1))
    u, _, vt = np.linalg.svd(g.mT @ f)
    assert_allclose(bures(f @ f.mT, g @ g.mT), np.linalg.norm(f - g @ u @ vt, axis=(1, 2)), 1e-12)


@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e6, 1e10])
@pytest.mark.parametrize("d", [30, 81])
@pytest.mark.parametrize("change", [1, 0.03, 1e-3])
def test_large_covariances_of_any_condition(rng, d, condition, change):
    basis = stats.ortho_group.rvs(d, size=240 // d, random_state=rng)
    f = basis * np.geomspace(1, condition**-0.5, d)
    g = f @ (np.eye(d) + change * rng.normal(size=f.shape) / 10)
    u, _, vt = np.linalg.svd(g.mT @ f)
    expected = np.linalg.norm(f - g @ u @ vt, axis=(1, 2))
    assert_allclose(bures(f @ f.mT, g @ g.mT), expected, rtol=2e-11)


@pytest.mark.parametrize("block", [[[1, 5], [5, 1]], [[1, 0], [0, -50]], [[1, 0.9], [0, 1]]])
def test_a_large_variance_hides_no_fault_among_small_ones(block):
    with pytest.raises(ValueError, match="second_covariance must be symmetric and positive"):
        bures(np.eye(3), linalg.block_diag(1e12, block))


def test_covariances_may_have_batch_axes_of_their_own(rng):
    (a, x, s), second = mixture(rng, 3, 2, 5), mixture(rng, 4, 2)
    expected = [distance((a[0], x[0], each), second) for each in s]
    assert_allclose(distance((a[0], x[0], s), second), expected)
    assert_allclose(distance((a, x, s[:1]), second), distance((a, x, s[0]), second))


def test_the_geodesic_of_an_empty_batch(rng):
    middle = mixtures.gaussian_mixture_geodesic(mixture(rng, 2, 3, 0), mixture(rng, 2, 3), 0.5)
    assert middle.covariances.shape == (0, 0, 3, 3)


def test_singular_covariances_in_single_precision(rng):
    a, b = covariances(rng, 2, 200, 8, rank=3)
    result = bures_wasserstein([0] * 8, a.astype(np.float32), [0] * 8, b.astype(np.float32))
    assert result.dtype == np.float32
    assert_allclose(result, bures(a, b), rtol=2e-3)


@pytest.mark.parametrize("d", DIMS)
@pytest.mark.parametrize("rank", [1, None])
def test_a_relabelled_mixture_is_at_distance_zero(rng, d, rank):
    first = rng.random(12), 1e6 + rng.normal(size=(12, d)), covariances(rng, 12, d, rank=rank)
    order = rng.permutation(12)
    assert distance(first, first) == 0
    assert distance(first, [part[order] for part in first]) == 0


@pytest.mark.parametrize("d", [1, 3, 25])
@pytest.mark.parametrize("scale", [2.0**-490, 2.0**490])
def test_scale_and_origin_do_not_matter(rng, d, scale):
    first, second = mixture(rng, 3, d), mixture(rng, 4, d)
    first, second = ((w, m.round(), c) for w, m, c in (first, second))
    moved = ((w, (m + 2.0**50) * scale, c * scale**2) for w, m, c in (first, second))
    assert_allclose(distance(*moved) / scale, distance(first, second), rtol=1e-13)


def test_a_remote_component_without_weight_changes_nothing(rng):
    first, second = mixture(rng, 3, 2), mixture(rng, 4, 2)
    first[0][2], first[1][2] = 0, 1e200
    assert_allclose(distance(first, second), distance([part[:2] for part in first], second), 1e-14)


@pytest.mark.parametrize(("d", "spread"), [(12, 0), (12, 0.5), (12, 5), (26, 0.3)])
def test_solving_on_bounds_finds_the_optimum(rng, d, spread):
    first, second = mixture(rng, 30, d, 2), mixture(rng, 25, d)
    first[0][0, :3] = 0
    first, second = ((w / w.sum(-1, keepdims=True), spread * m, c) for w, m, c in (first, second))
    cost = bures_wasserstein(first[1][:, :, None], first[2][:, :, None], *second[1:]) ** 2
    expected = [highs(matrix, a, second[0]) for matrix, a in zip(cost, first[0], strict=True)]
    assert_allclose(distance(first, second) ** 2, expected, rtol=1e-10)


def test_solving_on_bounds_between_singular_covariances(rng):
    # Projections on coordinates, turned together, are where the bounds come closest to the truth.
    basis = stats.ortho_group.rvs(12, random_state=rng)
    x, y = (rng.random((2, 40, 12)) < 0.3) * rng.choice([1, 1.001], (2, 40, 1))
    first, second = ((None, np.zeros((40, 12)), basis * z[:, None] ** 2 @ basis.T) for z in (x, y))
    assert_allclose(distance(first, second), kantor.wasserstein(x, y), rtol=1e-10)


@pytest.mark.threads
def test_a_batch_is_its_problems_for_any_thread_count(rng):
    first, second = mixture(rng, 3, 4, 300), mixture(rng, 4, 4)
    singly = [distance(one, second) for one in zip(*first, strict=True)]
    for threads in (1, 3):
        assert_array_equal(distance(first, second, threads=threads), singly)
    assert distance([part[:0] for part in first], second).shape == (0,)


def test_zero_covariances_give_the_discrete_distance(rng):
    (a, x, _), (b, y, _) = mixture(rng, 4, 2), mixture(rng, 5, 2)
    expected = kantor.wasserstein(x, y, a, b)
    assert_allclose(distance((a, x, np.zeros((4, 2, 2))), (b, y, np.zeros((5, 2, 2)))), expected)
    assert_allclose(distance((a, x, 0), (b, y, 0)), expected)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_bounds_by_the_distance_between_the_densities(seed):
    rng = np.random.default_rng(seed)
    first, second = mixture(rng, 2, 1), mixture(rng, 3, 1)
    grid = np.linspace(-40, 40, 8001)
    a, b = (
        stats.norm.pdf(grid[:, None], m[:, 0], np.sqrt(c[:, 0, 0])) @ w
        for w, m, c in (first, second)
    )
    lower = kantor.wasserstein(grid, grid, a, b)
    upper = lower + sum(np.sqrt(2 * w @ c[:, 0, 0]) for w, _, c in (first, second))
    assert lower - 0.01 <= distance(first, second) <= upper


def as_full(model):
    k, d = model.means_.shape
    given = model.covariances_
    if model.covariance_type in ("diag", "spherical"):
        given = given.reshape(k, -1, 1) * np.eye(d)
    return model.weights_, model.means_, np.broadcast_to(given, (k, d, d))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fitted_models_of_every_type(rng):
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

    # As many components as coordinates, where the shapes of two types coincide.
    models = [
        estimator(n_components=3, covariance_type=kind, max_iter=5, random_state=0).fit(
            rng.normal(size=(60, 3))
        )
        for estimator in (GaussianMixture, BayesianGaussianMixture)
        for kind in ("full", "tied", "diag", "spherical")
    ]
    for first in models[:4]:
        for second in models[4:]:
            full = as_full(first), as_full(second)
            expected = highs(textbook_costs(*full), first.weights_, second.weights_)
            assert_allclose(distance(first, second) ** 2, expected, rtol=1e-9)
            for function in (mixtures.mixing_distance, mixtures.composite_distance):
                assert_allclose(function(first, second), function(*full), rtol=1e-12)
    with pytest.raises(ValueError, match="second is a GaussianMixture that has not been fitted"):
        distance(models[0], GaussianMixture())


def test_old_faithful():
    from sklearn.mixture import GaussianMixture

    data = load("mixtures")["faithful"]
    model = GaussianMixture(2, reg_covar=0, tol=1e-9, random_state=0).fit(data)
    assert distance(model, model) == 0
    known = [0.35587, 0.64413], [[2.03639, 54.47852], [4.28966, 79.96812]]
    assert mixtures.mixing_distance(model, known, p=1) < 1e-3


def test_the_type_is_told_from_the_shape_or_named():
    other = [1], [[0, 0]], 0
    three, two = np.zeros((3, 2)), np.zeros((2, 2))
    for given_covariances in ([[4, 1], [1, 5]], [[4, 5]] * 3, [4.5] * 3, 4.5):
        assert_allclose(distance((None, three, given_covariances), other), 3)
    assert_allclose(distance((None, two, [[4, 5], [3, 6]]), other), 3)
    assert_allclose(distance((None, two, [[4, 1], [1, 5]], "tied"), other), 3)
    assert_allclose(distance((None, two, [[4, 1], [1, 5]], "diag"), other), 5.5**0.5)
    with pytest.raises(ValueError, match=r"first\.covariances is ambiguous"):
        distance((None, two, [[4, 1], [1, 5]]), other)
    assert_allclose(bures_wasserstein(0, 1, 3, 25), 5)


@pytest.mark.parametrize("t", [0, 0.3, 1])
@pytest.mark.parametrize("rank", [1, None])
def test_the_geodesic_has_constant_speed(rng, t, rank):
    first, second = (
        (*mixture(rng, k, 3, 2)[:2], covariances(rng, 2, k, 3, rank=rank)) for k in (3, 4)
    )
    middle = mixtures.gaussian_mixture_geodesic(first, second, t)
    assert middle.covariances.shape == (2, 6, 3, 3)
    whole = distance(first, second)
    assert_allclose(distance(first, middle), t * whole, rtol=1e-10, atol=1e-12)
    assert_allclose(distance(middle, second), (1 - t) * whole, rtol=1e-10, atol=1e-12)


def test_the_geodesic_has_a_component_for_each_matched_pair():
    middle = mixtures.gaussian_mixture_geodesic(
        (None, [0, 9], [1, 0]), (None, [11, 2], [4, 9]), 0.5
    )
    assert sorted(zip(*(part.ravel() for part in middle), strict=True)) == [
        (0.5, 1, 4),
        (0.5, 10, 1),
    ]


GOOD = [0.5, 0.5], np.zeros((2, 3)), np.stack([np.eye(3)] * 2)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, [1, -1], r"second.weights\[1\] is -1"),
        (0, [0, 0], "second.weights must have a positive total"),
        (0, [1, 1, 1], "length of second.weights"),
        (1, [[0, 0, 0], [0, np.inf, 0]], r"second.means\[1, 1\] is inf"),
        (1, np.zeros((2, 4)), "first.means has 3 coordinates and second.means has 4"),
        (2, [np.eye(3), np.diag([1, -1e-6, 1])], r"second.covariances\[1\].* is -1e-06"),
        (2, [np.eye(3), 1 - np.eye(3)], "least eigenvalue is -1"),
        (2, [np.eye(3), np.tri(3)], "differs from its transpose by 1"),
        (2, [np.eye(3), np.full((3, 3), np.nan)], "second.covariances contains NaN"),
        (2, [1, -2], "second.covariances has a negative variance"),
        (2, np.ones((4, 4)), "does not fit the means"),
    ],
)
def test_bad_input(index, value, message):
    bad = (*GOOD[:index], value, *GOOD[index + 1 :])
    for function in (distance, mixtures.composite_distance):
        with pytest.raises(ValueError, match=message):
            function(GOOD, bad)


def test_other_refusals():
    with pytest.raises(ValueError, match=r"type of second\.covariances must be one of"):
        distance(GOOD, (*GOOD[:2], 1, "round"))
    with pytest.raises(TypeError, match=r"first must be \(weights, means, covariances\)"):
        distance(GOOD[:2], GOOD)
    with pytest.raises(ValueError, match="t must be at most 1"):
        mixtures.gaussian_mixture_geodesic(GOOD, GOOD, 1.5)
    with pytest.raises(ValueError, match=r"second_covariance must end in \(2, 2\)"):
        bures_wasserstein([0, 0], np.eye(2), [0, 0], [1, 1])


@pytest.mark.kernels
@pytest.mark.parametrize("dims", [5, 13, 42, 161])
@pytest.mark.parametrize("spread", [1, 1e-3, 1e-9])
def test_each_way_to_align_factors_agrees_with_the_decomposition(rng, dims, spread):
    roots = rng.normal(size=(2, 25 if dims < 10 else 2, dims, 2 * dims))
    roots *= np.geomspace(1, spread, dims)[:, None] ** 0.5
    f, g = factors(roots @ roots.mT, dims, 0, "covariances", native_call(1))
    left, _, right = np.linalg.svd(g.mT @ f)
    assert_allclose(g @ rotations(f, g, native_call(1)), g @ left @ right, atol=1e-10)
