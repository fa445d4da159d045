import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from kantor import geometry


@pytest.mark.kernels
@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([0, 3, 40]))
def test_atoms_are_the_means_of_the_points_nearest_to_them(seed, decades):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rng.integers(1, [80, 12])).round(rng.choice([0, 9])) + rng.choice([0, 1e6])
    a, k = 10 ** -rng.uniform(0, decades, len(x)), rng.integers(1, 20)
    result = geometry.quantise(x, k, a, rng=seed)
    assert isinstance(result, geometry.Quantisation)
    squares, a = cdist(x, result.points, "sqeuclidean"), a / a.sum()
    cost = a @ squares.min(axis=1)
    assert result.error**2 == pytest.approx(cost, rel=1e-9, abs=0)
    assert len(result.points) <= k
    assert (cost == 0) == (len(np.unique(x, axis=0)) <= k)
    members = (squares.argmin(axis=1)[:, None] == range(len(result.points))) * a[:, None]
    pulls = np.einsum("ij,ijk->jk", members, x[:, None] - result.points)
    assert np.square(pulls).sum(axis=1) @ (1 / result.weights) <= 1e-3 * cost


@pytest.mark.threads
def test_threads_do_not_change_the_atoms(rng):
    x = rng.normal(size=(3000, 4))
    one, two = (geometry.quantise(x, 12, rng=0, threads=n).points for n in (1, 2))
    assert_allclose(one, two, rtol=0)
