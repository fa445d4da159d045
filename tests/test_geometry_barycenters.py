import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import kantor
from benchmarks.geometry_workloads import bumps, gaussians, shapes
from kantor import geometry, mixtures
from kantor.geometry._bregman import Barycenters, Support
from kantor.geometry._coordinates import LOSSES, Regression

seeds = st.integers(0, 2**32)


def gaussian(x, mean, variance):
    density = np.exp(-((x - mean) ** 2) / (2 * variance))
    return density / density.sum()


@pytest.mark.kernels
@settings(max_examples=40)
@given(seeds, st.sampled_from([1, 0.2, 0.05]))
def test_first_order_condition(seed, epsilon):
    """The objective's gradient, from independent solves, is constant at the barycenter.

    At a smaller epsilon a plan can fall into parts, and then marginals do not fix its potentials.
    """
    rng = np.random.default_rng(seed)
    count, rows, cols = rng.integers(1, [5, 20, 20])
    histograms = rng.dirichlet(np.ones(rows), count)
    cost, weights = rng.random((rows, cols)) - 3, rng.dirichlet(np.ones(count))
    q = geometry.barycenter(histograms, cost, weights, epsilon=epsilon, tol=1e-11)
    g = kantor.solve(cost, histograms, q, epsilon=epsilon, tol=1e-11).potentials[1]
    gradient = weights @ g + epsilon * np.log(q)
    assert q @ np.abs(gradient - q @ gradient) < 1e-6


@pytest.mark.kernels
@pytest.mark.parametrize("epsilon", [1e-3, 1e-4, 1e-5, 1e-6])
def test_small_epsilon_approaches_the_linear_programme(rng, epsilon):
    histograms, cost, _ = bumps(2, 20, epsilon, rng)
    rows, cols = np.kron(np.eye(20), np.ones(20)), np.kron(np.ones(20), np.eye(20))
    constraints = np.block([[rows, 0 * rows], [0 * rows, rows], [cols, -cols]])
    totals = np.append(histograms, np.zeros(20))
    least = linprog(np.tile(cost.ravel(), 2) / 2, A_eq=constraints, b_eq=totals).fun
    q = geometry.barycenter(histograms, cost, epsilon=epsilon)
    excess = kantor.solve(cost, histograms, q).cost.mean() - least
    assert -1e-6 < excess < epsilon * np.log(400)


@pytest.mark.parametrize("debiased", [False, True])
@pytest.mark.parametrize("epsilon", [0.5, 0.02])
def test_gaussians_are_blurred_unless_debiased(debiased, epsilon):
    x = np.linspace(-8, 8, 201)
    histograms = [gaussian(x, -3, 0.4), gaussian(x, 3, 0.4)]
    q = geometry.grid_barycenter(
        histograms, [1, 2], epsilon=epsilon, spacing=0.08, debiased=debiased, tol=1e-6
    )
    assert np.abs(q - gaussian(x, 1, 0.4 + (0 if debiased else epsilon / 2))).sum() < 2e-4


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(7, 9), (3, 1, 4, 5), (12,), (1, 1)])
@pytest.mark.parametrize("epsilon", [2, 0.02])
def test_grids_agree_with_their_matrix(rng, shape, epsilon):
    images = rng.random((3, *shape)) * (rng.random((3, *shape)) < 0.7)
    images.reshape(3, -1)[:, 0] = 1
    spacing = rng.uniform(0.5, 1, len(shape))
    cells = np.indices(shape).reshape(len(shape), -1).T * spacing
    options = {"weights": [1, 2, 4], "epsilon": epsilon, "tol": 1e-9}
    q = geometry.grid_barycenter(images, spacing=spacing, **options)
    cost = cdist(cells, cells, "sqeuclidean")
    assert_allclose(
        q.ravel(), geometry.barycenter(images.reshape(3, -1), cost, **options), atol=1e-7
    )


@pytest.mark.parametrize("debiased", [False, True])
def test_shifted_images_meet_in_the_middle(debiased):
    image = np.zeros((40, 40))
    image[2:8, 3:7] = 1
    ends = [image, np.roll(image, (30, 20), (0, 1))]
    q = geometry.grid_barycenter(ends, epsilon=0.05, debiased=debiased, tol=1e-6)
    assert np.abs(q - np.roll(image, (15, 10), (0, 1)) / 24).sum() < 1e-4


@pytest.mark.threads
def test_threads_do_not_change_the_result(rng):
    histograms, cost, epsilon = bumps(4, 700, 1e-2, rng)
    one, two = (geometry.barycenter(histograms, cost, epsilon=epsilon, threads=n) for n in (1, 2))
    assert np.array_equal(one, two)


def test_an_unfinished_barycenter_raises(rng):
    with pytest.raises(kantor.ConvergenceError, match="does not meet tol"):
        geometry.grid_barycenter(shapes(16, 0, rng)[0], epsilon=0.5, max_iter=3)


@settings(max_examples=40)
@given(seeds)
def test_the_barycenter_of_two_lines_is_on_their_geodesic(seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(0, 9, rng.integers(1, 9)) for _ in "xy")
    a, b = (np.append(rng.integers(0, 3, len(line) - 1), 1) for line in (x, y))
    points, masses = geometry.line_barycenter([x, y], [a, b], [3, 1])
    expected, weights = geometry.interpolate(x, y, 0.25, a, b)
    assert kantor.wasserstein(points, expected, masses, weights, p=1) < 1e-12


@pytest.mark.kernels
def test_lines_of_one_size_average_their_order_statistics(rng):
    lines = rng.normal(size=(5, 30))
    expected = np.sort(lines).mean(axis=0)
    assert_allclose(geometry.line_barycenter(lines)[0], expected, atol=1e-14)
    assert_allclose(np.sort(geometry.free_support_barycenter(lines)[0]), expected)


def test_a_far_outlier_on_a_line_leaves_the_other_atoms_their_digits():
    assert geometry.line_barycenter([[-1e18, 1, 2], [0, 2, 4]])[0].tolist() == [-5e17, 1.5, 3]


def test_free_support_ends_at_a_fixed_point(rng):
    clouds = [rng.normal(k, 1, (size, 3)) for k, size in enumerate([40, 25, 40, 7])]
    masses, weights = [rng.dirichlet(np.ones(len(y))) for y in clouds], [0.2, 0.5, 0.3, 0]
    points, own = geometry.free_support_barycenter(
        clouds, masses, weights, support=12, support_masses=np.arange(1, 13)
    )
    pulls = [
        kantor.solve_points(points, y, own, b).apply(y) for y, b in zip(clouds, masses, strict=True)
    ]
    assert_allclose(np.tensordot(weights, pulls, 1) / own[:, None], points, atol=1e-9)


@pytest.mark.parametrize("dims", [1, 3, 12, 20])
@pytest.mark.parametrize("scale", [1, 1e-200])
def test_the_gaussian_barycenter_solves_its_equation(rng, dims, scale):
    means, covariances = gaussians(4, dims, rng)
    weights = rng.dirichlet(np.ones(4))
    mean, covariance = geometry.gaussian_barycenter(means, scale * covariances, weights)
    root = sqrtm(covariance / scale)
    expected = np.tensordot(weights, [sqrtm(root @ c @ root) for c in covariances], 1)
    assert_allclose(covariance / scale, expected, atol=1e-8)
    assert_allclose(mean, weights @ means)


@settings(max_examples=40)
@given(seeds, st.integers(1, 6))
def test_the_barycenter_of_two_gaussians_is_on_their_geodesic(seed, dims):
    rng = np.random.default_rng(seed)
    f, g = rng.normal(size=(dims, 2 * dims)), rng.normal(size=(dims, rng.integers(1, dims + 1)))
    mean, ends = np.zeros(dims), [f @ f.T, g @ g.T]
    _, covariance = geometry.gaussian_barycenter([mean, mean], ends, [3, 1])
    whole, *parts = mixtures.bures_wasserstein(
        mean, [ends[0], covariance, covariance], mean, [ends[1], *ends]
    )
    assert_allclose(parts, [whole / 4, 3 * whole / 4], atol=1e-7)


def test_gaussians_on_two_lines_meet_on_the_bisector_of_the_acute_angle(rng):
    u, v = rng.normal(size=(2, 4))
    middle = (u + np.sign(u @ v) * v) / 2
    ends = [np.outer(u, u), np.outer(v, v)]
    _, covariance = geometry.gaussian_barycenter(np.zeros((2, 4)), ends)
    assert_allclose(covariance, np.outer(middle, middle), atol=1e-7)


def test_singular_gaussians():
    covariances = [np.diag([4, 0, 0]), np.diag([16, 36, 0])]
    _, covariance = geometry.gaussian_barycenter(np.zeros((2, 3)), covariances)
    assert_allclose(covariance, np.diag([9, 9, 0]), atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_gradient_of_the_coordinates(rng, loss):
    histograms, cost, epsilon = bumps(3, 30, 0.02, rng)
    solver = Barycenters(Support.of_matrix(cost, histograms), histograms, epsilon, None)
    fit = Regression(solver, rng.dirichlet(np.ones(30)), loss)
    weights, move = np.array([0.2, 0.3, 0.5]), 1e-4 * np.array([1, 2, -3])
    rise = fit.evaluate(weights + move)[0] - fit.evaluate(weights - move)[0]
    assert fit.evaluate(weights)[1] @ move == pytest.approx(rise / 2, rel=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weights", [[0.2, 0.1, 0.7], [0.4, 0, 0.6]])
def test_coordinates_are_recovered(rng, loss, weights):
    histograms, cost, epsilon = bumps(3, 40, 0.01, rng)
    target = geometry.barycenter(histograms, cost, weights, epsilon=epsilon, tol=1e-10)
    found = geometry.barycentric_coordinates(target, histograms, cost, epsilon=epsilon, loss=loss)
    assert_allclose(found.weights, weights, atol=1e-3)


def test_coordinates_of_images(rng):
    images, weights = shapes(16, 0, rng)[0], [0.1, 0.2, 0.3, 0.4]
    target = geometry.grid_barycenter(images, weights, epsilon=3)
    found = geometry.barycentric_coordinates(target, images, epsilon=3)
    assert_allclose(found.weights, weights, atol=1e-3)
    assert_allclose(found.barycenter, target, atol=1e-5)


@pytest.mark.parametrize("loss", ["l2", "l1"])
def test_coordinates_of_a_target_far_from_the_middle(loss):
    ends = np.eye(60)[[2, 57]]
    target = geometry.grid_barycenter(ends, [0.9, 0.1], epsilon=3)
    found = geometry.barycentric_coordinates(target, ends, epsilon=3, loss=loss)
    assert_allclose(found.weights, [0.9, 0.1], atol=1e-4)
    found = geometry.barycentric_coordinates(np.eye(60)[13], ends, epsilon=3, loss=loss)
    assert_allclose(found.weights, [0.8, 0.2], atol=1e-3)


def test_a_constant_in_the_cost_changes_nothing(rng):
    histograms, cost = rng.random((2, 8)), np.subtract.outer(range(8), range(8)) ** 2
    far = geometry.barycenter(histograms, cost + 1e14, epsilon=0.5, max_iter=None)
    assert_allclose(far, geometry.barycenter(histograms, cost, epsilon=0.5), atol=1e-12)


def test_free_support_at_a_tiny_scale_with_its_size_from_its_masses(rng):
    clouds = rng.normal(size=(3, 30, 2))
    tiny, plain = (
        geometry.free_support_barycenter(scale * clouds, support_masses=range(1, 9), rng=0)[0]
        / scale
        for scale in (1e-200, 1)
    )
    assert plain.shape == (8, 2)
    assert_allclose(tiny, plain)


def test_coordinates_fit_no_worse_than_one_histogram():
    rng = np.random.default_rng(1)
    histograms, cost, epsilon = bumps(4, 60, 1e-3, rng)
    target = histograms[0] + 0.005
    among_all, alone = (
        geometry.barycentric_coordinates(target, stack, cost, epsilon=epsilon, loss="l1").loss
        for stack in (histograms, histograms[:1])
    )
    assert among_all <= alone + 1e-9
