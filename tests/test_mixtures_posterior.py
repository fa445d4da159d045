"""The Gibbs sampler, and rates of contraction."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from kantor import mixtures

TRUTH = np.array([0.4, 0.6]), np.array([-2.0, 2.0])
KERNELS = {"gaussian": stats.norm, "laplace": stats.laplace}


def exact_moments(data, k, prior, kernel, scale, alpha, prior_mean, prior_scale):
    """E[p_j], E[p_j theta_j] and E[p_j theta_j ** 2], summed over every labelling of the data."""
    grid = np.linspace(-20, 20, 8001)
    likelihoods = KERNELS[kernel].pdf(data[:, None], grid, scale)
    prior_density = stats.norm.pdf(grid, prior_mean, prior_scale)
    total, moments = 0, 0
    for labels in map(np.array, itertools.product(range(k), repeat=len(data))):
        counts = np.bincount(labels, minlength=k)
        densities = [prior_density * likelihoods[labels == j].prod(axis=0) for j in range(k)]
        integrals = np.array(densities) @ np.vander(grid, 3, increasing=True)
        if prior == "finite":
            chance, weights = (
                special.gamma(alpha + counts).prod(),
                (alpha + counts) / (alpha + counts).sum(),
            )
        else:
            own, later = 1 + counts[:-1], alpha + len(data) - counts.cumsum()[:-1]
            chance, sticks = special.beta(own, later).prod(), own / (own + later)
            weights = np.r_[sticks, 1] * np.r_[1, np.cumprod(1 - sticks)]
        chance *= integrals[:, 0].prod()
        total += chance
        moments += chance * weights[:, None] * integrals / integrals[:, :1]
    return moments / total


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("prior", "alpha"), [("finite", 0.7), ("dirichlet_process", 2.5)])
def test_against_the_exact_posterior(kernel, prior, alpha):
    data = np.array([-1.5, -1.0, -1.0, 2.5])
    model = {"prior": prior, "kernel": kernel, "scale": 0.8, "prior_mean": 0.5, "prior_scale": 2}
    weights, atoms = mixtures.sample_posterior(
        data, 3, concentration=alpha, draws=12_000, rng=0, **model
    )
    blocks = (weights[..., None] * atoms ** np.arange(3)).reshape(30, -1, 3, 3).mean(axis=1)
    errors = stats.sem(blocks)
    assert errors[:, 0].max() < 0.01
    assert (
        abs(blocks.mean(axis=0) - exact_moments(data, 3, alpha=alpha, **model)) < 4 * errors
    ).all()


def test_one_gaussian_atom_has_the_conjugate_posterior(rng):
    data = rng.normal([5, -3], 2, size=(6, 2))
    _, atoms = mixtures.sample_posterior(
        data, 1, scale=2, prior_mean=[1, 0], prior_scale=3, draws=3000, burn_in=0, rng=rng
    )
    variance = 1 / (1 / 9 + 6 / 4)
    mean = variance * (np.array([1, 0]) / 9 + data.sum(axis=0) / 4)
    assert stats.kstest(((atoms - mean) / variance**0.5).ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("kernel", KERNELS)
def test_data_follow_the_mixture(rng, kernel):
    data = mixtures.sample_data(([2, 3], TRUTH[1]), 5000, kernel=kernel, scale=0.5, rng=rng)
    assert (
        stats.kstest(
            data, lambda x: KERNELS[kernel].cdf(x[:, None], TRUTH[1], 0.5) @ TRUTH[0]
        ).pvalue
        > 0.01
    )


@pytest.mark.parametrize(("prior", "k"), [("finite", 6), ("dirichlet_process", 15)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_unequal_clusters_are_found_at_any_scale_and_origin(rng, prior, k, kernel):
    scale = 1e-6
    truth = [40, 30, 20, 5, 3, 2], 1e3 + 20 * scale * np.indices((2, 3)).reshape(2, -1).T
    data = mixtures.sample_data(truth, 1500, kernel=kernel, scale=scale, rng=rng)
    draws = mixtures.sample_posterior(
        data, k, prior=prior, kernel=kernel, scale=scale, draws=50, burn_in=50, rng=rng
    )
    is_near = np.linalg.norm(draws.atoms[:, :, None] - truth[1], axis=-1) < 4 * scale
    shares = (draws.weights[..., None] * is_near).sum(axis=1).mean(axis=0)
    expected = np.divide(truth[0], 100)
    assert (abs(shares - expected) < 4 * np.sqrt(expected / len(data))).all()


def test_seeds_thinning_and_identical_points():
    def run(**options):
        return mixtures.sample_posterior([3, 3, 3], 4, kernel="laplace", rng=1, **options).atoms

    assert_array_equal(run(draws=4, burn_in=2, thin=3), run(draws=14, burn_in=0)[4::3])


def posterior(components, **options):
    def estimate(n, rng):
        data = mixtures.sample_data(TRUTH, n, kernel=options.get("kernel", "gaussian"), rng=rng)
        return mixtures.sample_posterior(data, components, draws=20, burn_in=15, rng=rng, **options)

    return estimate


@pytest.mark.parametrize(("components", "p", "slope"), [(2, 1, -0.5), (2, 2, -0.25), (3, 2, -0.25)])
def test_slopes_of_finite_mixtures(components, p, slope):
    study = mixtures.contraction_study(
        posterior(components), TRUTH, [200, 800, 3200, 12800], repeats=40, p=p, rng=0
    )
    assert abs(study.slope - slope) < 0.08
    assert study.interval[0] < study.slope < study.interval[1] < study.interval[0] + 0.16


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_error_of_a_process_falls(kernel):
    estimate = posterior(8, prior="dirichlet_process", kernel=kernel)
    assert mixtures.contraction_study(estimate, TRUTH, [50, 3200], repeats=8, rng=0).interval[1] < 0


def test_the_interval_covers_the_true_slope(rng):
    sizes = np.array([100, 400, 6400])
    samples = abs(rng.normal(size=(1000, 3, 20))) / np.sqrt(sizes)[:, None]
    lower, upper = np.array(
        [mixtures.fit_contraction(sizes, errors, confidence=0.9).interval for errors in samples]
    ).T
    assert 0.87 < np.mean((lower < -0.5) & (upper > -0.5)) < 0.93


def test_an_exact_power_law():
    fit = mixtures.fit_contraction([4, 16, 64], [[1.5, 1.5], [0.75, 0.75], [0.375, 0.375]])
    assert_allclose([fit.slope, *fit.interval, np.exp(fit.intercept)], [-0.5, -0.5, -0.5, 3])


def test_a_study_names_the_argument_that_is_no_mixture():
    with pytest.raises(TypeError, match="truth must be"):
        mixtures.contraction_study(posterior(2), 3, [5, 9])
    with pytest.raises(TypeError, match="the result of estimate must be"):
        mixtures.contraction_study(lambda *_: 3, TRUTH, [5, 9])


def test_rates():
    n = np.exp(16)
    assert_allclose(mixtures.finite_rate(n), 2 / np.exp(4))
    assert_allclose(mixtures.ordinary_smooth_rate(n), (16 / n) ** (2 / 27))
    assert_allclose(mixtures.ordinary_smooth_rate(n, smoothness=1, dims=2), (16 / n) ** (1 / 20))
    assert_allclose(mixtures.supersmooth_rate([n], smoothness=4), [0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mixtures.sample_posterior([0, np.nan], 2), "data contains NaN"),
        (lambda: mixtures.sample_posterior([], 2), "data has no samples"),
        (lambda: mixtures.sample_posterior([0, 1], 0), "components must be"),
        (lambda: mixtures.sample_posterior([0, 1], 2, kernel="cauchy"), "kernel must be one of"),
        (lambda: mixtures.sample_posterior([0, 1], 2, prior_mean=[0, 0]), "prior_mean must be"),
        (lambda: mixtures.sample_posterior([0, 1], 2, scale=1e-200), "scale must be within"),
        (lambda: mixtures.sample_data(([1, -1], [0, 1]), 5), "negative weight"),
        (lambda: mixtures.contraction_study(print, TRUTH, [5, 5]), "two different"),
        (lambda: mixtures.contraction_study(print, TRUTH, [5, 9], repeats=1), "repeats must be"),
        (lambda: mixtures.contraction_study(print, TRUTH, [5, 9], confidence=95), "less than 1"),
        (lambda: mixtures.fit_contraction([5, 9], [[1, 2], [0, 0]]), "all zero at size 9"),
        (lambda: mixtures.sample_posterior([0, 1], 2, burn_in=-1), "burn_in .* at least 0"),
        (lambda: mixtures.finite_rate(1), "n must be greater than 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_results_have_their_public_types():
    draws = mixtures.sample_posterior([0, 1, 5], 2, draws=2, burn_in=0, rng=0)
    assert isinstance(draws, mixtures.MixingMeasure)
    assert isinstance(mixtures.fit_contraction([1, 2], [[2, 3], [1, 2]]), mixtures.Contraction)
    unit = mixtures.Gaussians([1], [0], [1])
    assert isinstance(mixtures.gaussian_mixture_geodesic(unit, unit, 0.5), mixtures.Gaussians)
