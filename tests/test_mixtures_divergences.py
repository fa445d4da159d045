"""f-divergences between components and between mixtures."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import kantor
from kantor.mixtures import composite_distance, composite_plan, mixture_divergence

from .oracles import highs, simplex_point
from .test_mixtures_gaussians import covariances, mixture

FUNCTIONS = {
    "hellinger": lambda u: (np.sqrt(u) - 1) ** 2 / 2,
    "total_variation": lambda u: abs(u - 1) / 2,
    "kl": lambda u: -np.log(u),
}
LOG_2PI = np.log(2 * np.pi)


def chi_squared(u):
    return (u - 1) ** 2


def reverse_kl(u):
    return u * np.log(u)


def jensen_shannon(u):
    return (u * np.log(u) - (1 + u) * np.log((1 + u) / 2)) / 2


def between(f, g, divergence):
    return composite_distance(([1], [f]), ([1], [g]), divergence=divergence)


def beta_kl(a, b, c, d):
    terms = np.array([a - c, b - d, c + d - a - b]) @ special.digamma([a, b, a + b])
    return special.betaln(c, d) - special.betaln(a, b) + terms


def histogram(*counts):
    return stats.rv_histogram((counts, np.arange(len(counts) + 1)))


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("shift", [0, 1e-9, 0.7, 60])
def test_gaussians_of_one_covariance(rng, d, shift):
    covariance = covariances(rng, 1, d)
    first = [1], np.zeros((1, d)), covariance
    second = [1], shift * np.linalg.cholesky(covariance)[..., 0], covariance
    expected = -np.expm1(-(shift**2) / 8), special.erf(shift / 8**0.5), shift**2 / 2
    for (name, function), value in zip(FUNCTIONS.items(), expected, strict=True):
        assert_allclose(composite_distance(first, second, divergence=name), value, rtol=1e-12)
        assert_allclose(mixture_divergence(first, second, divergence=function), value, 1e-9, 1e-14)


def test_gaussians_against_determinants_and_highs(rng):
    first, second = mixture(rng, 3, 4), mixture(rng, 5, 4)
    a, b, shift = first[2][:, None], second[2], (first[1][:, None] - second[1])[..., None]
    det, solve = np.linalg.det, np.linalg.solve
    kl = np.linalg.trace(solve(b, a + shift @ shift.mT)) - 4 + np.log(det(b) / det(a))
    affinity = np.exp(-np.linalg.trace(solve(a + b, shift @ shift.mT)) / 4)
    affinity *= (det(a) * det(b) / det((a + b) / 2) ** 2) ** 0.25
    for name, cost in {"kl": kl / 2, "hellinger": 1 - affinity}.items():
        expected = highs(cost, first[0], second[0])
        assert_allclose(composite_distance(first, second, divergence=name), expected, rtol=1e-10)
        assert_allclose((composite_plan(first, second, divergence=name) * cost).sum(), expected)
        assert composite_distance(first, first, divergence=name) == 0


@pytest.mark.parametrize("scale", [1, 1e-200])
def test_nearly_equal_covariances_do_not_cancel(rng, scale):
    base = scale * (covariances(rng, 1, 5) + np.eye(5))
    first, second = (([1], np.zeros((1, 5)), matrix) for matrix in (base, base * (1 + 1e-9)))
    assert_allclose(composite_distance(first, second, divergence="kl"), 5e-18 / 4, rtol=1e-5)
    assert_allclose(composite_distance(first, second), 5e-18 / 16, rtol=1e-5)


@settings(max_examples=40)
@given(st.floats(-30, 30), st.floats(-8, 8), st.sampled_from(list(FUNCTIONS)))
def test_closed_forms_agree_with_quadrature(shift, log_scale, name):
    f, g = stats.norm(), stats.norm(shift, 10**log_scale)
    assert_allclose(between(f, g, name), between(f, g, FUNCTIONS[name]), rtol=1e-9, atol=1e-13)


MOVED_BIN = histogram(*[1] * 67, 2, 0, *[1] * 131)
KNOWN = {
    "laplace, kl": (stats.laplace(), stats.laplace(1, 2), "kl", np.log(2) + np.exp(-1) / 2 - 0.5),
    "laplace, hellinger": (stats.laplace(), stats.laplace(3), "hellinger", 1 - 2.5 * np.exp(-1.5)),
    "laplace, variation": (stats.laplace(), stats.laplace(3), "total_variation", 1 - np.exp(-1.5)),
    "far apart": (stats.laplace(), stats.laplace(1e6), "kl", 1e6 - 1),
    "far apart, own kl": (stats.laplace(), stats.laplace(1e6), reverse_kl, 1e6 - 1),
    "far apart, own bounded": (stats.laplace(), stats.laplace(1e6), jensen_shannon, np.log(2)),
    "narrow, far out": (
        stats.laplace(1e12, 1e-9),
        stats.laplace(1e12, 2e-9),
        "kl",
        np.log(2) - 0.5,
    ),
    "tiny": (stats.norm(0, 1e-200), stats.norm(1e-200, 1e-200), "kl", 0.5),
    "huge": (stats.expon(0, 1e200), stats.expon(0, 2e200), "kl", np.log(2) - 0.5),
    "narrow in wide": (stats.laplace(0, 1e-12), stats.laplace(1), "kl", np.log(1e12)),
    "nearly equal": (stats.laplace(), stats.laplace(1e-6), "kl", 1e-6 + np.expm1(-1e-6)),
    "cauchy, kl": (stats.cauchy(), stats.cauchy(1e8, 3), "kl", np.log((16 + 1e16) / 12)),
    "cauchy, variation": (stats.cauchy(), stats.cauchy(2), "total_variation", 0.5),
    "slow tail": (stats.t(2.2), stats.norm(), "kl", LOG_2PI / 2 + 5.5 - stats.t(2.2).entropy()),
    "slower tail": (stats.pareto(0.2), stats.pareto(0.4), "kl", 1 - np.log(2)),
    "no variance": (stats.cauchy(), stats.norm(), "kl", np.inf),
    "barely no variance": (stats.t(2, 0, 1e-12), stats.norm(), "kl", np.inf),
    "barely no mean": (stats.cauchy(), stats.laplace(), "kl", np.inf),
    "nested": (stats.uniform(0, 1), stats.uniform(0, 4), "kl", np.log(4)),
    "nested, reversed": (stats.uniform(0, 4), stats.uniform(0, 1), "kl", np.inf),
    "nested, far out": (stats.uniform(1e9, 1e-3), stats.uniform(1e9, 4e-3), "hellinger", 0.5),
    "one end on paper": (stats.uniform(0.1, 0.2), stats.uniform(0, 0.3), "kl", np.log(1.5)),
    "disjoint": (stats.uniform(0, 1), stats.uniform(1, 1), "total_variation", 1),
    "little mass outside": (stats.norm(100), stats.expon(), "kl", np.inf),
    "half line": (stats.expon(), stats.norm(), "kl", LOG_2PI / 2),
    "poles": (stats.beta(0.1, 0.2), stats.beta(2, 3), "kl", beta_kl(0.1, 0.2, 2, 3)),
    "zero at the ends": (stats.uniform(), stats.beta(2, 2), "kl", beta_kl(1, 1, 2, 2)),
    "inner pole": (stats.dgamma(0.3), stats.dgamma(0.3, 0, 2), "kl", 0.3 * (np.log(2) - 0.5)),
    "infinite at an end": (stats.expon(), stats.invgamma(3), "kl", np.inf),
    "gap": (histogram(1, 0, 1), histogram(1, 1, 1), "kl", np.log(1.5)),
    "gap, reversed": (histogram(1, 1, 1), histogram(1, 0, 1), "kl", np.inf),
    "gap beside the support": (stats.uniform(), histogram(1, 0, 1), "kl", np.log(2)),
    "one bin moved": (stats.uniform(0, 200), MOVED_BIN, "total_variation", 1 / 200),
    "one bin moved, kl": (stats.uniform(5, 400), MOVED_BIN(5, 2), "kl", np.inf),
    "pole at one": (stats.arcsine(), stats.uniform(), "kl", np.log(4 / np.pi)),
    "pole at a half": (stats.genpareto(-2), stats.uniform(0, 0.5), "kl", 1 - np.log(2)),
    "strong poles": (stats.rdist(0.5), stats.uniform(-1, 2), "kl", beta_kl(0.25, 0.25, 1, 1)),
    "roots at the ends": (
        stats.semicircular(),
        stats.uniform(-1, 2),
        chi_squared,
        np.pi**2 / 8 - 1,
    ),
    "zero at one": (stats.triang(0), stats.uniform(), chi_squared, np.inf),
    "circle": (
        stats.vonmises(500, 3.1),
        stats.vonmises(500, -3.1),
        "kl",
        500 * special.i1e(500) / special.i0e(500) * (1 - np.cos(6.2)),
    ),
    "mixture with a gap": (
        stats.uniform(0, 3),
        stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=1 + 1e-6, b=3)]),
        "kl",
        np.inf,
    ),
    "centres a subnormal apart": (stats.laplace(), stats.laplace(1e-309, 2), "kl", np.log(2) - 0.5),
    "chi squared, far": (stats.norm(), stats.norm(20), chi_squared, np.expm1(400)),
    "chi squared, tails": (
        stats.norm(),
        stats.norm(0, 1.41),
        chi_squared,
        (1.41**2 * (2 - 1.41**2)) ** -0.5 - 1,
    ),
    "chi squared, infinite": (stats.norm(), stats.norm(0, 1.42), chi_squared, np.inf),
    "chi squared, late": (stats.norm(), stats.laplace(0, 1e-3), chi_squared, np.inf),
    "poisson, kl": (stats.poisson(3), stats.poisson(5), "kl", 3 * np.log(0.6) + 2),
    "poisson, far": (stats.poisson(1e6), stats.poisson(2), "kl", 1e6 * np.log(5e5) + 2 - 1e6),
    "poisson, wide": (stats.poisson(300**2), stats.poisson(301**2), "hellinger", -np.expm1(-0.5)),
    "poisson, chi squared": (stats.poisson(1), stats.poisson(11), chi_squared, np.expm1(100)),
    "point mass": (stats.poisson(0), stats.poisson(2), "kl", 2),
    "point mass, reversed": (stats.poisson(2), stats.poisson(0), "kl", np.inf),
    "shifted": (stats.poisson(2), stats.poisson(2, loc=1), "kl", np.inf),
    "coins": (stats.poisson_binom([0.5, 0.5]), stats.bernoulli(0.5), "total_variation", 0.25),
    "bernoulli": (stats.bernoulli(0.2), stats.binom(1, 0.7), "total_variation", 0.5),
    "geometric": (
        stats.geom(1e-4),
        stats.geom(2e-4),
        "hellinger",
        1 - 2e-8**0.5 / (1 - (0.9999 * 0.9998) ** 0.5),
    ),
    "zipf, no mean": (stats.zipf(1.5), stats.geom(0.5), "kl", np.inf),
    "table": (
        stats.rv_discrete(values=([0, 5000], [0.5, 0.5])),
        stats.bernoulli(0.5),
        "hellinger",
        0.5,
    ),
    "discrete and continuous": (stats.poisson(3), stats.norm(3), "hellinger", 1),
    "discrete and continuous, kl": (stats.norm(3), stats.poisson(3), "kl", np.inf),
    "new interface": (stats.Normal(mu=1, sigma=2), stats.norm(3, 2), "kl", 0.5),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_values(case):
    f, g, divergence, expected = KNOWN[case]
    assert_allclose(between(f, g, divergence), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("f", "g"),
    [
        (stats.norm(), stats.hypsecant(1e4)),
        (stats.laplace(), stats.gumbel_r()),
        (stats.gamma(0.001), stats.expon()),
        (stats.t(2.01), stats.norm()),
        (stats.lognorm(14), stats.norm()),
    ],
)
def test_what_doubles_cannot_integrate_raises(f, g):
    with pytest.raises(kantor.ConvergenceError, match="cannot be integrated"):
        between(f, g, "kl")


def test_a_tail_too_long_to_sum_keeps_the_promised_seven_digits():
    expected = 1 - special.zeta(2) / np.sqrt(special.zeta(1.5) * special.zeta(2.5))
    assert_allclose(between(stats.zipf(1.5), stats.zipf(2.5), "hellinger"), expected, rtol=1e-7)


def test_underflow_does_no_harm_where_there_is_no_mass():
    f, g = stats.norm(), stats.hypsecant(0, 0.1)
    expected, _ = integrate.quad(lambda x: f.pdf(x) * (f.logpdf(x) - g.logpdf(x)), -12, 12)
    assert_allclose(between(f, g, "kl"), expected, rtol=1e-8)
    assert_allclose(between(f, stats.hypsecant(1e4), "hellinger"), 1, rtol=1e-10)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_mixture_densities_against_plain_sums(name):
    a, b = np.array([0.3, 0.7]), np.array([0.2, 0.5, 0.3])
    for f, g, grid in (
        (stats.norm([-1, 2], [1, 0.5]), stats.laplace([0, 1, 3], 2), np.arange(-15, 15, 2e-4)),
        (stats.poisson([1, 9]), stats.nbinom([2, 3, 20], 0.6), np.arange(120)),
    ):
        p, q = (getattr(each, "pmf" if grid[0] == 0 else "pdf")(grid[:, None]) for each in (f, g))
        p, q, step = p @ a, q @ b, grid[1] - grid[0]
        beyond = 0 if name == "kl" else (1 - q.sum() * step) / 2
        expected = p @ FUNCTIONS[name](q / p) * step + beyond
        assert_allclose(mixture_divergence((a, f), (b, g), divergence=name), expected, rtol=1e-6)


def test_mixtures_of_needles_and_of_both_kinds():
    needles = stats.norm([-1e9, 0, 1e9], [1e-9, 1e-3, 1])
    both = [stats.poisson(0), stats.gamma(2), stats.uniform(-5, 1)]
    a, b = np.array([0.2, 0.3, 0.5]), np.array([0.5, 0.1, 0.4])
    for components in (needles, both):
        for name, function in FUNCTIONS.items():
            result = mixture_divergence((a, components), (b, components), divergence=name)
            assert_allclose(result, a @ function(b / a), rtol=1e-9)


FAMILIES = [
    stats.norm,
    stats.laplace,
    stats.cauchy,
    stats.uniform,
    lambda _, rate: stats.poisson(rate),
]


@settings(max_examples=60)
@given(
    st.sampled_from(FAMILIES), st.sampled_from([*FUNCTIONS, jensen_shannon]), st.integers(0, 2**32)
)
def test_nguyens_inequality(family, divergence, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 4, size=2)
    first, second = (
        (
            simplex_point(rng, k),
            family(rng.normal(size=k) * 10 ** rng.uniform(-2, 2), 10 ** rng.uniform(-2, 2, k)),
        )
        for k in counts
    )
    lower = mixture_divergence(first, second, divergence=divergence)
    upper = composite_distance(first, second, divergence=divergence)
    assert 0 <= lower <= upper * (1 + 1e-9)
    if counts.max() == 1:
        assert_allclose(lower, upper, rtol=1e-9)


def test_infinite_pairs_are_avoided_where_they_can_be():
    first, second = stats.uniform([0, 5], 1), stats.uniform([5, 0], 2)
    weights = [[0.1 + 0.2, 0.7], [0.5, 0.5]]
    result = composite_distance((weights, first), ([0.7, 0.3], second), divergence="kl")
    assert_allclose(result, [np.log(2), np.inf])
    with pytest.raises(kantor.InfeasibleError, match="finite divergence"):
        composite_plan((weights[1], first), ([0.7, 0.3], second), divergence="kl")


@pytest.mark.parametrize("function", [composite_distance, mixture_divergence])
@pytest.mark.parametrize("second", [([1, 2], [0, 3], 2.0), ([1, 2], stats.laplace([0, 3]))])
def test_a_padded_batch_is_its_problems(rng, function, second):
    first = mixture(rng, 3, 1, 2)
    for part in first:
        part[1, 2] = 0
    singly = [function([part[k, :size] for part in first], second) for k, size in enumerate((3, 2))]
    assert_allclose(function(first, second), singly, rtol=1e-9)


def test_padding_causes_no_refusal():
    padded = [1, 0], [[0, 0], [1e200, 0]], [2 * np.eye(2), np.zeros((2, 2))]
    other = [1], [[1, 0]], 2
    assert_allclose(composite_distance(padded, other, divergence="kl"), 0.25)
    variation = composite_distance(other, padded, divergence="total_variation")
    assert_allclose(variation, special.erf(0.25))


def test_means_beyond_the_doubles_keep_their_last_digits():
    assert composite_distance(([1], [2**62], 1), ([1], [2**62 + 2], 1), divergence="kl") == 2


def test_more_components_than_a_block(rng):
    x, y = rng.normal(size=14), rng.normal(size=13)
    apart = abs(x[:, None] - y)
    expected = highs(apart + np.expm1(-apart), np.full(14, 1 / 14), np.full(13, 1 / 13))
    result = composite_distance((None, stats.laplace(x)), (None, stats.laplace(y)), divergence="kl")
    assert_allclose(result, expected, rtol=1e-9)


LINE = [1], [0], [1]
PLANE = [1, 1], [[0, 0], [1, 1]], [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "divergence", "message"),
    [
        (LINE, LINE, "tv", "divergence must be one of"),
        (LINE, LINE, np.log, "convex"),
        (LINE, LINE, np.square, "must be 0 at 1"),
        (LINE, LINE, lambda u: max(u - 1, 0), "must map an array"),
        (LINE, ([1], [0], [0]), "kl", r"second.covariances is singular at \[0\]"),
        (PLANE, PLANE, "total_variation", "must be 'hellinger' or 'kl'"),
        (PLANE, ([1], [stats.laplace()]), "kl", "second.components has 1"),
        (LINE, ([1], [0.5]), "kl", r"second.components\[0\] must be a one-dimensional"),
        (LINE, ([1], [stats.gamma]), "kl", "with its parameters"),
        (LINE, ([1], [stats.gamma(-1)]), "kl", "invalid parameters"),
        (LINE, ([1], stats.laplace(0, -1)), "kl", "positive scale"),
        (LINE, ([1], stats.vonmises(1, scale=2)), "kl", "on the circle"),
        (LINE, ([1], stats.poisson(1, loc=0.5)), "kl", "integer values"),
        (LINE, ([1], stats.laplace([0, 1])), "kl", "length of second.weights"),
    ],
)
def test_bad_input(first, second, divergence, message):
    with pytest.raises((ValueError, TypeError), match=message):
        composite_distance(first, second, divergence=divergence)


def test_mixture_densities_must_be_on_a_line():
    with pytest.raises(ValueError, match="must be mixtures on a line"):
        mixture_divergence(PLANE, PLANE)


@pytest.mark.parametrize("is_diagonal", [False, True])
def test_kl_between_many_components_keeps_its_digits(rng, is_diagonal):
    weights, means = np.full(40, 1 / 40), 9 * rng.normal(size=(40, 3))
    spreads = rng.random((40, 3)) + 0.1 if is_diagonal else covariances(rng, 40, 3)
    full = spreads[..., None] * np.eye(3) if is_diagonal else spreads
    # Scaling a covariance by s costs d (1 / s - 1 + log s) / 2, and the components stay matched.
    for scale, expected in ((1 + 2.0**-20, 0.75 * 2.0**-40), (1.2, 1.5 * (np.log(1.2) - 1 / 6))):
        stacked = weights, np.stack([means, means[::-1]]), scale * np.stack([full, full[::-1]])
        found = composite_distance((weights, means, spreads), stacked, divergence="kl")
        assert_allclose(found, [expected] * 2, rtol=1e-5)
