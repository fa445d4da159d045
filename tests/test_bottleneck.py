import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

import kantor


def bottleneck(*arguments, **options):
    return kantor.wasserstein(*arguments, p=np.inf, **options)


def by_matching(x, y, a, b, metric):
    """Repeat each point as often as its weight says, and look for a perfect matching."""
    distances = cdist(np.repeat(x, a * b.sum(), 0), np.repeat(y, b * a.sum(), 0), metric)
    return next(
        limit
        for limit in np.unique(distances)
        if maximum_bipartite_matching(sparse.csr_array(distances <= limit)).min() >= 0
    )


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from(kantor._checks.METRICS))
def test_against_matchings(seed, dims, metric):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(1, 9, (rng.integers(1, 6), dims)) for _ in "xy")
    a, b = (np.append(1, rng.integers(0, 4, len(cloud) - 1)) for cloud in (x, y))
    expected = pytest.approx(by_matching(x, y, a, b, metric), abs=1e-12)
    assert bottleneck(x, y, a, b, metric=metric) == expected
    assert bottleneck(x, y, a / 10, b * 0.7, metric=metric) == expected


def test_a_batch_against_every_permutation(rng):
    x, y = rng.normal(size=(4, 6, 3)), rng.normal(size=(6, 3))
    orders = list(itertools.permutations(range(6)))
    expected = [cdist(cloud, y)[range(6), orders].max(axis=1).min() for cloud in x]
    assert bottleneck(x, y) == pytest.approx(expected)


@pytest.mark.parametrize("dims", [1, 2])
def test_rounding_is_no_mass_but_a_tiny_weight_is(dims):
    x, y = (np.outer(line, np.eye(dims)[0]) for line in ([0, 1, 9], [0, 9]))
    assert bottleneck(x, y, [0.1, 0.2, 0.7], [0.3, 0.7]) == 1
    assert bottleneck(x, y[:1], [1, 1, 1e-30]) == 9
    assert bottleneck(x, y[:1], [1, 1, 0]) == 1


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_shift_at_any_scale(rng, scale):
    x = rng.normal(size=(150, 2))
    assert bottleneck(scale * x, scale * (x + np.array([3, 4]))) / scale == pytest.approx(5)


def test_gradient_is_that_of_the_critical_pair():
    torch = pytest.importorskip("torch")
    x = torch.tensor([[0.0, 0.0], [10.0, 0.0]], requires_grad=True)
    bottleneck(x, [[0, 1], [13, 4]]).backward()
    assert x.grad.numpy() == pytest.approx(np.array([[0, 0], [-0.6, -0.8]]))


def test_bad_input():
    with pytest.raises(ValueError, match="x contains NaN"):
        bottleneck([np.nan], [1])
    with pytest.raises(ValueError, match="b must have a positive"):
        bottleneck([0], [1], b=[0])
    with pytest.raises(ValueError, match="limited to"):
        bottleneck(np.zeros((20_000, 2)), np.zeros((20_000, 2)))


def test_light_atoms_on_a_line_count_wherever_they_lie():
    assert bottleneck([0, 40, 100], [0, 100], [1, 1e-30, 1]) == 40
    x = np.arange(-30, 31)
    narrow, wide = np.exp(-(x**2) / 2), np.exp(-(x**2) / 8)
    assert bottleneck(x, x, narrow, wide) == bottleneck(x, x, wide, narrow) == 15


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("dtype", "light"), [(np.float64, 1e-20), (np.float64, 1e-300), (np.float32, 1e-9)]
)
def test_a_light_tail_must_balance(sign, dtype, light):
    x, a, b = sign * np.array([0, 9]), dtype([light, 1]), dtype([2 * light, 1])
    assert bottleneck(x, x, a, b) == 9


def by_hall(distances, a, b):
    """In exact arithmetic: no set may outweigh what it reaches by more than rounding."""

    def fits(near, a, b):
        a, b = (np.array([Fraction(w) / sum(map(Fraction, side)) for w in side]) for side in (a, b))
        subsets = map(np.array, itertools.product([False, True], repeat=len(a)))
        return all(a[s].sum() <= b[near[s].any(axis=0)].sum() * (1 + 1e-12) for s in subsets)

    return next(
        limit
        for limit in np.unique(distances)
        if fits(distances <= limit, a, b) and fits(limit >= distances.T, b, a)
    )


@pytest.mark.kernels
@settings(max_examples=100)
@given(st.integers(0, 2**32), st.integers(1, 2))
def test_weights_of_every_scale_must_balance(seed, dims):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 6)
    x = rng.integers(0, 40, (count, dims))
    y = x + rng.integers(-2, 3, x.shape)
    a = np.append(1, rng.choice([1, 1e-5, 1e-20, 1e-40, 1e-50, 1e-300], count - 1))
    b = a * np.where(a < 1e-10, rng.choice([1, 1, 2, 0.999], count), 1)
    assert bottleneck(x, y, a, b) == pytest.approx(by_hall(cdist(x, y), a, b))


@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize("light", [1e-20, 1e-40, 1e-300])
def test_light_points_between_heavy_ones(dims, light):
    x, y = (np.outer(line, np.eye(dims)[0]) for line in ([0, 40, 41, 100], [0, 40, 100]))
    a = [1, 0.1 * light, 0.2 * light, 1]
    assert bottleneck(x, y, a, [1, 0.3 * light, 1]) == 1
    assert bottleneck(x, y, a, [1, 0.29 * light, 1]) == 40


def test_gaussian_tails_in_the_plane():
    x = np.outer(np.arange(-30, 31), [0.6, 0.8])
    narrow, wide = (np.exp(-np.square(x).sum(axis=1) / width) for width in (2, 8))
    assert bottleneck(x, x, narrow, wide) == pytest.approx(15)


@pytest.mark.kernels
def test_many_equal_weights_on_a_line_leak_nothing(rng):
    x, y = rng.normal(size=(2, 30_000))
    assert bottleneck(x, y) == np.abs(np.sort(x) - np.sort(y)).max()
    assert bottleneck(x, np.tile(x, 3)) == 0
