import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kantor import geometry, plot, stats

EYE = np.eye(3)
CALLS = {
    "interpolate": lambda x: geometry.interpolate(x, 2 * x, 0.5)[0],
    "interpolate_grid": lambda x: geometry.interpolate_grid(x, np.ones((3, 3)).tolist(), 0.5),
    "barycenter": lambda x: geometry.barycenter(x, x, epsilon=1),
    "grid_barycenter": lambda x: geometry.grid_barycenter(x, epsilon=1),
    "gaussian_barycenter": lambda x: geometry.gaussian_barycenter(x, [EYE.tolist()] * 3)[0],
    "free_support": lambda x: geometry.free_support_barycenter([x, x + 1], rng=0)[0],
    "entropic_map": lambda x: geometry.entropic_map(x, x + 1, epsilon=1)(x),
    "quantise": lambda x: geometry.quantise(x, 2, rng=0).points,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_data_as_users_hold_it(call):
    torch = pytest.importorskip("torch")
    counts = np.array([[1, 2, 0], [4, 0, 3], [2, 2, 7]])
    clean = counts.astype(float)
    clean.flags.writeable = False
    expected = call(clean)
    for held in (counts, np.asfortranarray(clean), pd.DataFrame(counts)):
        assert_allclose(call(held), expected, atol=1e-12)
    result = call(torch.tensor(counts, dtype=torch.float32))
    assert result.dtype == torch.float32
    assert_allclose(result, expected, atol=1e-3)
    with pytest.raises(TypeError, match="no gradient"):
        call(torch.tensor(clean, requires_grad=True))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: geometry.interpolate([0], [1], 1.5), "t must lie between 0 and 1"),
        (lambda: geometry.interpolate([0], [np.nan], 0), "y contains NaN"),
        (lambda: geometry.interpolate([0], [1], 0, a=[1, 1]), "a must have a weight for each"),
        (lambda: geometry.interpolate_grid(EYE, EYE[0], 0), "one grid"),
        (lambda: geometry.barycenter(EYE, EYE[:2], epsilon=1), "cost must have shape"),
        (lambda: geometry.barycenter(-EYE, EYE, epsilon=1), "histograms has a negative"),
        (lambda: geometry.barycenter(EYE * [1, 0, 1], EYE, epsilon=1), r"histograms\[1\] must"),
        (lambda: geometry.barycenter(EYE, np.tri(3), epsilon=1, debiased=True), "symmetric"),
        (lambda: geometry.grid_barycenter(EYE, epsilon=1e-20), "epsilon must be at least"),
        (lambda: geometry.grid_barycenter(EYE, [0, 0, 0], epsilon=1), "weights must have a pos"),
        (lambda: geometry.line_barycenter([]), "clouds must be a sequence"),
        (lambda: geometry.line_barycenter([EYE]), "clouds must lie on a line"),
        (lambda: geometry.free_support_barycenter([EYE], support=[1, 2]), "support has 1 coord"),
        (lambda: geometry.gaussian_barycenter([[0, 0, 0]], [-EYE]), "positive semidefinite"),
        (lambda: geometry.barycentric_coordinates(EYE[0], EYE, epsilon=1, loss="kl"), "target"),
        (lambda: geometry.entropic_map(EYE, EYE, epsilon=1)([1, 2]), "points must have shape"),
        (lambda: geometry.quantise(EYE, 0), "k must be at least 1"),
        (lambda: geometry.posterior_map(lambda x: x, 0, 1), "log_likelihood must return shape"),
        (lambda: geometry.posterior_map(np.sum, 0, 0), "prior_covariance must be positive def"),
        (lambda: stats.two_sample_test(EYE, EYE, statistic="t"), "statistic must be one of"),
        (lambda: stats.two_sample_test(EYE, EYE, statistic="ramdas"), "on a line"),
        (lambda: stats.two_sample_test(EYE, EYE, epsilon=1), "epsilon does not apply"),
        (lambda: stats.two_sample_test(EYE, EYE, p=0.5), "p must be finite and at least 1"),
        (lambda: stats.two_sample_test([], [1]), "x has no samples"),
        (lambda: plot.plan_lines(EYE, EYE, EYE), "x must have shape"),
        (lambda: plot.plan_matrix(-EYE), "plan must be finite and non-negative"),
        (lambda: plot.geodesic(EYE, t=[0, 1]), "t must have a time for each"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("scale", [2.0**1023, 2.0**-1050])
def test_results_scale_to_the_ends_of_the_range(scale):
    x, y = np.array([-1.5, 0.5, 1.5]), np.array([-1, 1.75])
    for call in (
        lambda x, y: geometry.line_map(x, y)(x / 2),
        lambda x, y: geometry.barycentric_map(x, y)(x),
        lambda x, y: geometry.line_barycenter([x, y])[0],
        lambda x, y: geometry.quantise(x, 2, rng=0).error,
    ):
        np.testing.assert_allclose(call(x * scale, y * scale) / scale, call(x, y), atol=1e-6)
