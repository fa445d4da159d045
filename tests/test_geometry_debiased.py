import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize
from scipy.spatial.distance import cdist

import kantor
from benchmarks.geometry_workloads import bumps
from kantor import geometry

LINE = np.linspace(0, 1, 200)


def gaussian(mean, deviation):
    density = np.exp(-(((LINE - mean) / deviation) ** 2) / 2)
    return density / density.sum()


def on_line(histograms, epsilon, **options):
    return geometry.grid_barycenter(
        histograms, epsilon=epsilon, spacing=LINE[1], debiased=True, **options
    )


@pytest.mark.parametrize("epsilon", [1e-3, 1e-2, 1e-1])
def test_gaussians_far_narrower_than_the_blur(epsilon):
    q = on_line([gaussian(0.25, 0.015), gaussian(0.7, 0.015)], epsilon)
    assert np.abs(q - gaussian(0.475, 0.015)).sum() < 1e-5


def test_unequal_gaussians_meet_the_closed_form():
    """The equation for the variance is that of Janati, Cuturi and Gramfort (2020)."""
    deviations, epsilon = np.array([0.015, 0.03]), 1e-2

    def excess(s):
        return np.hypot(epsilon / 4, deviations * s).mean() - np.hypot(epsilon / 4, s * s)

    q = on_line([gaussian(0.25, 0.015), gaussian(0.7, 0.03)], epsilon)
    assert np.abs(q - gaussian(0.475, brentq(excess, *deviations))).sum() < 3e-3


@pytest.mark.parametrize("shape", [[1], [7] * 10 + [0, 0, 0, 10, 10, 10]])
def test_shifted_copies_meet_in_the_middle_with_all_their_detail(shape):
    first = np.pad(shape, (20, 180 - len(shape))) / sum(shape)
    q = on_line([first, np.roll(first, 100)], 1e-2)
    assert np.abs(q - np.roll(first, 50)).sum() < 2e-3


def test_one_histogram_is_its_own_barycenter(rng):
    histograms = rng.dirichlet(np.ones(200), 2)
    assert_allclose(on_line(histograms, 1e-2, weights=[1, 0]), histograms[0])
    assert np.abs(on_line(histograms[[0, 0]], 1e-2) - histograms[0]).sum() < 1e-3


@pytest.mark.kernels
def test_no_optimiser_lowers_the_divergence_of_mixtures_by_tol():
    histograms, cost, epsilon = bumps(2, 40, 1e-2, np.random.default_rng(2))

    def divergence(q):
        q = q.clip(0) / q.clip(0).sum()
        across, within = (
            kantor.solve(cost, p, q, epsilon=epsilon, tol=1e-11) for p in (histograms, q)
        )
        slope = across.potentials[1].mean(axis=0) - sum(within.potentials) / 2
        value = across.objective.mean() - within.objective / 2
        return value / epsilon, (slope - q @ slope) / epsilon

    q = geometry.barycenter(histograms, cost, epsilon=epsilon, debiased=True)
    best = minimize(
        divergence,
        histograms.mean(axis=0),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * 40,
        constraints={"type": "eq", "fun": lambda q: q.sum() - 1},
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert abs(divergence(q)[0] - best.fun) < 1e-6
    # The minimiser leaves most bins empty, though the histograms are smooth.
    assert np.count_nonzero(best.x > 1e-6) < 15
    assert np.sort(q)[-14:].sum() > 0.99


def test_an_epsilon_near_the_spacing_nears_the_exact_barycenter(rng):
    histograms = bumps(2, 200, 0, rng)[0]
    points, masses = geometry.line_barycenter([LINE, LINE], histograms)
    assert kantor.wasserstein(LINE, points, on_line(histograms, LINE[1] ** 2), masses) < LINE[1] / 2


def test_terms_of_a_row_and_a_column_change_nothing(rng):
    histograms, cost, epsilon = bumps(2, 12, 1e-2, rng)
    terms = rng.normal(size=12)
    plain, shifted = (
        geometry.barycenter(histograms, c, epsilon=epsilon, debiased=True)
        for c in (cost, cost + terms + terms[:, None])
    )
    assert_allclose(shifted, plain, atol=1e-4)


def test_a_cost_whose_divergence_is_not_convex_is_refused(rng):
    points = rng.random((30, 2))
    with pytest.raises(ValueError, match="positive semidefinite"):
        geometry.barycenter(np.eye(30), cdist(points, points) ** 4, epsilon=0.1, debiased=True)


def test_an_unproved_barycenter_raises(rng):
    with pytest.raises(kantor.ConvergenceError, match="does not meet tol"):
        on_line(bumps(2, 200, 0, rng)[0], 1e-2, max_iter=10)


@pytest.mark.kernels
def test_sparse_histograms_of_unequal_weights_do_not_swing_for_ever():
    histograms, weights = (
        np.array(
            [
                [0.0, 0.0, 0.0, 0.0, 0.0, 1.0],
                [0.0, 0.868, 0.0, 0.0, 0.132, 0.0],
                [0.0, 1.0, 0.0, 0.0, 0.0, 0.0],
            ]
        ),
        np.array([0.291, 0.245, 0.464]),
    )
    histograms, weights = histograms / histograms.sum(axis=1)[:, None], weights / weights.sum()
    q = geometry.grid_barycenter(histograms, weights, epsilon=0.46, debiased=True)
    nearby = np.vstack([q, 0.999 * q + 0.001 * np.eye(6)])[:, None]
    bins = np.arange(6)
    values = kantor.sinkhorn_divergence(bins, bins, histograms, nearby, epsilon=0.46) @ weights
    assert values[0] < values[1:].min() + 1e-6


@pytest.mark.parametrize("seed", [104, 485, 709, 1949])
def test_sparse_signals_that_swing_at_some_pace_converge(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 6), rng.integers(*((10, 80) if seed % 4 else (3, 12)))
    signals = rng.random(shape) ** rng.choice([1, 4, 20])
    signals *= rng.random(shape) < rng.choice([0.1, 0.3, 1])
    for signal in signals:
        signal[rng.integers(signal.size)] += rng.random()
    weights = rng.dirichlet(np.full(shape[0], rng.choice([0.3, 3])))
    epsilon = 10 ** rng.uniform(-1.3, 2 * np.log10(shape[1]))
    q = geometry.grid_barycenter(signals, weights, epsilon=epsilon, debiased=True)
    bins = np.arange(shape[1])
    nearby = np.vstack([q, 0.99 * q + 0.01 * signals / signals.sum(axis=1, keepdims=True)])[:, None]
    values = kantor.sinkhorn_divergence(bins, bins, signals, nearby, epsilon=epsilon) @ weights
    assert values[0] < values[1:].min() + 1e-6 * epsilon


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(5, 19), (3, 5, 4)])
def test_a_grid_agrees_with_its_cost_matrix(rng, shape):
    images, spacing = rng.random((2, *shape)), [1, 0.7, 1.3][: len(shape)]
    cells = np.indices(shape).reshape(len(shape), -1).T * spacing
    options = {"epsilon": 1.0, "debiased": True, "tol": 1e-8, "max_iter": 2000}
    q = geometry.grid_barycenter(images, spacing=spacing, **options)
    dense = geometry.barycenter(images.reshape(2, -1), cdist(cells, cells) ** 2, **options)
    assert_allclose(q.ravel(), dense, atol=1e-6)
