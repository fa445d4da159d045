import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kantor import geometry


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([0, 3, 40]))
def test_the_error_is_that_of_moving_each_point_to_its_nearest_atom(seed, decades):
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
