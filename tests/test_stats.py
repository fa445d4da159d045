import itertools

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kantor
from kantor.stats import two_sample_test
from kantor.stats._two_sample import _random_splits

from .oracles import highs, uniform

STATISTICS = ["wasserstein", "sliced", "sinkhorn", "energy", "ramdas"]


def energy(x, y):
    return 2 * cdist(x, y).mean() - cdist(x, x).mean() - cdist(y, y).mean()


def ramdas(x, y):
    t = np.arange(0.5, 12_000) / 12_000
    # The sample of x and the curve are walked through each group of ties at an even pace.
    x, y = x[:, 0], y[:, 0]
    values = np.quantile(x, t, method="inverted_cdf")[:, None]
    share = (t - (x < values).mean(axis=1)) / (x == values).mean(axis=1)
    curve = (y < values).mean(axis=1) + share * (y == values).mean(axis=1)
    return len(x) * len(y) / (len(x) + len(y)) * np.mean((curve - t) ** 2)


@pytest.mark.parametrize(
    ("options", "dims", "oracle"),
    [
        ({}, 2, lambda x, y: highs(cdist(x, y) ** 2, uniform(4), uniform(3)) ** 0.5),
        ({"p": 1}, 1, lambda x, y: scipy.stats.wasserstein_distance(x[:, 0], y[:, 0])),
        ({"p": np.inf}, 2, lambda x, y: kantor.wasserstein(x, y, p=np.inf)),
        ({"statistic": "sliced"}, 1, kantor.wasserstein),
        ({"statistic": "energy"}, 1, energy),
        ({"statistic": "energy"}, 3, energy),
        ({"statistic": "ramdas"}, 1, ramdas),
        (
            {"statistic": "sinkhorn", "epsilon": 2},
            2,
            lambda x, y: kantor.sinkhorn_divergence(x, y, epsilon=2),
        ),
    ],
)
@pytest.mark.parametrize("has_ties", [False, True])
def test_against_scipys_complete_test(rng, options, dims, oracle, has_ties):
    pooled = rng.integers(0, 3, (7, dims)) if has_ties else rng.normal(size=(7, dims))
    expected = scipy.stats.permutation_test(
        (np.arange(4), np.arange(4, 7)),
        lambda i, j: oracle(pooled[i.astype(int)], pooled[j.astype(int)]),
        alternative="greater",
    )
    result = two_sample_test(pooled[:4], pooled[4:], **options)
    assert result.statistic == pytest.approx(expected.statistic, abs=1e-7)
    assert_allclose(np.sort(result.null_distribution), np.sort(expected.null_distribution), 0, 1e-7)
    assert result.pvalue == np.mean(expected.null_distribution >= expected.statistic - 1e-7)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_level_and_power(rng, statistic):
    dims = 1 if statistic == "ramdas" else 2

    def rejections(shift, trials):
        draws = rng.normal(size=(trials, 25, dims))
        options = {"statistic": statistic, "n_resamples": 19, "rng": rng}
        return sum(two_sample_test(z[:10], z[10:] + shift, **options).pvalue <= 0.1 for z in draws)

    assert scipy.stats.binomtest(rejections(0, 120), 120, 0.1).pvalue > 0.001
    assert rejections(2, 20) >= 18


@pytest.mark.parametrize("statistic", STATISTICS)
def test_equal_samples_are_never_rejected(statistic):
    assert two_sample_test([3] * 9, [3] * 8, statistic=statistic, n_resamples=19).pvalue == 1


@pytest.mark.parametrize("statistic", STATISTICS)
def test_scale_and_threads_do_not_matter(rng, statistic):
    x, y = rng.normal(size=(2, 12, 1 if statistic == "ramdas" else 2))
    options = {"statistic": statistic, "n_resamples": 49, "rng": 1}
    _, pvalue = two_sample_test(x, y, **options)
    assert two_sample_test(1e-200 * x, 1e-200 * y, threads=1, **options).pvalue == pvalue


def test_the_rank_statistic_tends_to_the_brownian_bridge(rng):
    x, y = rng.normal(size=300), rng.normal(size=200)
    result = two_sample_test(x, y, statistic="ramdas", n_resamples=4000, rng=0)
    assert result.null_distribution.mean() == pytest.approx(1 / 6, abs=0.01)
    assert np.quantile(result.null_distribution, 0.95) == pytest.approx(0.461, abs=0.04)
    assert two_sample_test(np.exp(x), np.exp(y), statistic="ramdas").statistic == result.statistic


@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_shift_in_tied_data_is_seen_in_both_directions(statistic):
    x, y = np.repeat([0, 1], [50, 50]), np.repeat([0, 1], [25, 75])
    options = {"statistic": statistic, "n_resamples": 49, "rng": 0}
    assert two_sample_test(x, y, **options).pvalue == 0.02
    assert two_sample_test(y, x, **options).pvalue == 0.02
    assert tuple(two_sample_test(x, x, **options)) == pytest.approx((0, 1))


def test_unusable_powers():
    with pytest.raises(TypeError, match="p must be a real number"):
        two_sample_test([0], [1], p=np.array([1, 2]))
    with pytest.raises(OverflowError, match="x and y"):
        two_sample_test([0], [1e200], statistic="sinkhorn")


@pytest.mark.parametrize("p", [1, 2, 7.5, np.inf])
def test_every_split_of_a_line_has_its_wasserstein_distance(rng, p):
    pooled = rng.integers(0, 9, 7)
    expected = [
        kantor.wasserstein(pooled[list(first)], np.delete(pooled, first), p=p)
        for first in itertools.combinations(range(7), 3)
    ]
    result = two_sample_test(pooled[:3], pooled[3:], p=p)
    assert result.statistic == pytest.approx(expected[0])
    assert np.sort(result.null_distribution) == pytest.approx(np.sort(expected))


def test_random_splits_are_uniform():
    counts = _random_splits(20_000, 4, 2, np.random.default_rng(0)) @ 2 ** np.arange(4)
    assert np.unique(counts, return_counts=True)[1] / 20_000 == pytest.approx([1 / 6] * 6, abs=0.01)


def test_the_result_unpacks():
    result = two_sample_test([0, 1], [2, 3], p=1)
    assert isinstance(result, kantor.stats.TwoSampleResult)
    assert tuple(result) == pytest.approx((2, 1 / 3))
