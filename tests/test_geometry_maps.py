import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

import kantor
from benchmarks.geometry_workloads import gaussians
from kantor import geometry


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3]), st.integers(1, 3))
def test_geodesics_have_constant_speed(seed, p, dims):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(9, dims)), rng.normal(size=(6, dims))
    a, b, (s, t) = rng.random(9), rng.random(6), rng.random(2)
    (start, first, second), weights = geometry.interpolate(x, y, [0, s, t], a, b, p=p)
    expected = abs(s - t) * kantor.wasserstein(x, y, a, b, p=p)
    assert kantor.wasserstein(first, second, weights, weights, p=p) == pytest.approx(expected)
    assert kantor.wasserstein(start, x, weights, a, p=1) < 1e-12


@pytest.mark.parametrize("shape", [(9,), (6, 7), (3, 1, 4)])
def test_image_geodesics_keep_their_ends_and_move_their_mean_evenly(rng, shape):
    a, b = (image / image.sum() for image in rng.random((2, *shape)) ** 4)
    frames = geometry.interpolate_grid(a, 5 * b, [0, 0.3, 1])
    assert_allclose(frames[[0, 2]], [a, b], atol=1e-14)
    means = frames.reshape(3, -1) @ np.indices(shape).reshape(len(shape), -1).T
    assert_allclose(means[1], 0.7 * means[0] + 0.3 * means[2])


def test_a_shifted_image_slides(rng):
    image = np.pad(rng.dirichlet(np.ones(12)).reshape(3, 4), (0, 6))
    middle = geometry.interpolate_grid(image, np.roll(image, (4, 6), (0, 1)), 0.5)
    assert_allclose(middle, np.roll(image, (2, 3), (0, 1)), atol=1e-14)


def test_the_line_map_composes_distribution_and_quantile(rng):
    levels = rng.permutation(np.arange(0.5, 2000)) / 2000
    move = geometry.line_map(stats.norm.ppf(levels), stats.expon.ppf(levels[::-1]))
    new = rng.uniform(-2, 2, (4, 5))
    assert_allclose(move(new), stats.expon.ppf(stats.norm.cdf(new)), atol=1e-4)
    assert geometry.line_map([0, 0, 1, 5], [2, 4, 9], [1, 1, 1, 0])([0, 1]) == pytest.approx([3, 9])


def test_the_gaussian_map_is_symmetric_and_pushes_forward(rng):
    means, covariances = gaussians(2, 4, rng)
    move = geometry.gaussian_map(means[0], covariances[0], means[1], covariances[1])
    matrix = move(means[0] + np.eye(4)) - means[1]
    assert_allclose(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix).min() > 0
    assert_allclose(matrix @ covariances[0] @ matrix, covariances[1])


def test_the_barycentric_map_recovers_a_convex_gradient(rng):
    x = rng.normal(size=(60, 2))
    move = geometry.barycentric_map(x, rng.permutation(x**3 + x))
    assert_allclose(move(x), x**3 + x)
    assert_allclose(pickle.loads(pickle.dumps(move))(x + 1e-6), x**3 + x + 1e-6)


@pytest.mark.parametrize("epsilon", [1, 1e-3])
def test_the_entropic_map_extends_its_plan(rng, epsilon):
    x, y, b = rng.normal(size=(30, 2)), rng.normal(size=(20, 2)), rng.dirichlet(np.ones(20))
    expected = 30 * kantor.solve_points(x, y, b=b, epsilon=epsilon, tol=1e-9).apply(y)
    move = geometry.entropic_map(x + 1e6, y - 1e6, b=b, epsilon=epsilon, tol=1e-9)
    assert_allclose(move(x + 1e6) + 1e6, expected, atol=1e-5)


def test_the_entropic_map_between_gaussians():
    x = np.linspace(-9, 9, 301)
    move = geometry.entropic_map(x, x, stats.norm.pdf(x), stats.norm.pdf(x, 0, 1.5), epsilon=1)
    slope = np.hypot(1.5, 1 / 4) - 1 / 4
    assert_allclose(move([-1.23, 0.77]), [-1.23 * slope, 0.77 * slope], atol=1e-4)


def test_quantisation_reports_its_exact_error(rng):
    x, a = rng.normal(size=(200, 3)), rng.random(200)
    points, weights, error = geometry.quantise(x, 7, a, rng=0)
    assert error == pytest.approx(kantor.wasserstein(x, points, a, weights))
    assert geometry.quantise(np.arange(0.5, 1000) / 1000, 4, rng=0).error ** 2 == pytest.approx(
        1 / (12 * 4**2), rel=5e-3
    )
    points, weights, error = geometry.quantise([3, 1, 3, 3], 3)
    assert (points.tolist(), weights.tolist(), error) == ([1, 3], [0.25, 0.75], 0)


@pytest.mark.parametrize(("noise", "has_gradient"), [(0.5, False), (1e-3, True), (1e-3, False)])
def test_the_linear_gaussian_posterior(rng, noise, has_gradient):
    (mean,), (prior,) = gaussians(1, 3, rng)
    matrix, data = rng.normal(size=(2, 3)), rng.normal(size=2)
    posterior = geometry.posterior_map(
        lambda x: stats.norm.logpdf(data, x @ matrix.T, noise).sum(axis=1),
        mean,
        prior,
        gradient=(lambda x: (data - x @ matrix.T) @ matrix / noise**2) if has_gradient else None,
        samples=300,
        rng=0,
    )
    covariance = np.linalg.inv(np.linalg.inv(prior) + matrix.T @ matrix / noise**2)
    centre = covariance @ (np.linalg.solve(prior, mean) + matrix.T @ data / noise**2)
    z = rng.normal(size=(5, 3))
    images = posterior(mean + z @ np.linalg.cholesky(prior).T)
    assert_allclose(images, centre + z @ np.linalg.cholesky(covariance).T, atol=1e-6)
    marginal = matrix @ prior @ matrix.T + noise**2 * np.eye(2)
    evidence = stats.multivariate_normal.logpdf(data, matrix @ mean, marginal)
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert (posterior.degree, posterior.variance) == (1, pytest.approx(0, abs=1e-10))


def banana(x):
    return stats.norm.logpdf(x[:, 1] - x[:, 0] ** 2, -0.5, 0.4)


def test_a_banana_against_quadrature():
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 301)] * 2), axis=-1).reshape(-1, 2)
    masses = np.exp(banana(grid) + stats.norm.logpdf(grid).sum(axis=1)) * 0.04**2
    posterior = geometry.posterior_map(banana, [0, 0], np.eye(2), samples=1000, rng=0)
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=0.01)
    draws = posterior.sample(20_000, rng=1)
    assert_allclose(draws.mean(axis=0), np.average(grid, 0, masses), atol=0.03)
    assert_allclose(np.cov(draws.T), np.cov(grid.T, aweights=masses, ddof=0), atol=0.03)


def test_a_poor_map_raises():
    with pytest.raises(kantor.ConvergenceError, match="does not meet tol"):
        geometry.posterior_map(banana, [0, 0], np.eye(2), max_degree=1, samples=200, rng=0)


@pytest.mark.parametrize(("square", "sharpness"), [(1, 2), (2, 20)])
def test_a_map_onto_part_of_the_posterior_raises(square, sharpness):
    with pytest.raises(kantor.ConvergenceError, match="reaches only"):
        geometry.posterior_map(lambda x: -sharpness * (x[:, 0] ** 2 - square) ** 2, 0, 1, rng=0)


def test_quantisation_beside_a_far_point(rng):
    x = rng.normal(size=(300, 2))
    far = np.vstack([x, [1e9, 1e9]])
    points, _, error = geometry.quantise(far, 5, rng=0)
    assert error**2 == pytest.approx(cdist(far, points, "sqeuclidean").min(axis=1).mean(), rel=1e-9)
    far[-1] = 1e4
    points = geometry.quantise(far, 5, rng=0).points
    labels = cdist(far, points).argmin(axis=1)
    assert_allclose(points, [far[labels == k].mean(axis=0) for k in range(5)], atol=0.01)


@pytest.mark.parametrize("dims", [2, 3, 10, 40])
def test_rounding_in_a_singular_float32_covariance_is_not_magnified(rng, dims):
    for factor in rng.normal(size=(5, dims, dims // 2)):
        zero, eye = np.zeros(dims), np.eye(dims)
        single, double = (
            geometry.gaussian_map(zero, width(factor @ factor.T), zero, eye)(eye)
            for width in (np.float32, np.float64)
        )
        assert_allclose(single, double, atol=1e-4)


def test_the_barycentric_map_at_a_tiny_scale(rng):
    x, y, new = rng.normal(size=(3, 20, 2))
    images = geometry.barycentric_map(1e-200 * x, 1e-200 * y)(1e-200 * new)
    assert_allclose(1e200 * images, geometry.barycentric_map(x, y)(new))


def test_results_have_their_public_types():
    assert isinstance(geometry.line_map([0], [1]), geometry.MongeMap)
    posterior = geometry.posterior_map(lambda x: -x[:, 0], 0, 1, samples=100, rng=0)
    assert isinstance(posterior, geometry.PosteriorMap)
    found = geometry.barycentric_coordinates([1, 1], [[1, 1]], epsilon=1)
    assert isinstance(found, geometry.Coordinates)
