"""Where the adapters send seen and unseen points."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from benchmarks import adapt_workloads as workloads
from kantor._clouds import extent, unit_of
from kantor._gaussian.map import Affine, gaussian_map_matrix, moments
from kantor._nearest import searcher
from kantor.adapt import GaussianAdapter, MappingAdapter, TransportAdapter

EXACT = {"penalty": None, "epsilon": None}
ADAPTERS = [
    TransportAdapter(),
    TransportAdapter(**EXACT),
    TransportAdapter(penalty=None),
    TransportAdapter(penalty="lp_l1"),
    TransportAdapter(penalty="laplacian"),
    TransportAdapter(relax="auto"),
    MappingAdapter(),
    MappingAdapter(kernel="rbf"),
    GaussianAdapter(),
]


def covariance(rng, d):
    factor = rng.normal(size=(d, 2 * d))
    return factor @ factor.T / d


@pytest.mark.parametrize("d", [1, 3, 20])
def test_a_positive_definite_affine_map_is_recovered(rng, d):
    matrix, offset = covariance(rng, d), rng.normal(size=d)
    x, new = rng.normal(size=(2, 200, d))
    z = rng.permutation(x @ matrix + offset)
    exact = TransportAdapter(**EXACT).fit(x, X_target=z)
    assert_allclose(exact.transform(x), x @ matrix + offset, atol=1e-10)
    assert_allclose(exact.inverse_transform(x @ matrix + offset), x, atol=1e-10)
    gaussian = GaussianAdapter().fit(x, X_target=z)
    assert_allclose(gaussian.inverse_transform(new @ matrix + offset), new, atol=1e-8)
    for adapter in (gaussian, MappingAdapter(ridge=1e-8).fit(x, X_target=z)):
        assert_allclose(adapter.transform(new), new @ matrix + offset, atol=1e-8)
        assert_allclose(adapter.matrix_, matrix, atol=1e-8)
        assert_allclose(adapter.offset_, offset, atol=1e-8)


@pytest.mark.parametrize("d", [2, 30])
@pytest.mark.parametrize("options", [{}, EXACT, {"relax": "auto"}])
def test_points_follow_their_nearest_fitted_point(rng, options, d):
    x, y, z, _ = workloads.blobs(rng, 40, 30, d)
    adapter = TransportAdapter(**options).fit(x, y, X_target=z)
    plan = adapter.coupling_.plan()
    for move, own, other, weights in (
        (adapter.transform, x, z, plan),
        (adapter.inverse_transform, z, x, plan.T),
    ):
        shifts = weights @ other / weights.sum(axis=1, keepdims=True) - own
        points = np.vstack([own[::-1], rng.normal(size=(50, d))])
        assert_allclose(move(points), points + shifts[cdist(points, own).argmin(1)], atol=1e-9)
        assert_array_equal(move(own), move(points)[: len(own)][::-1])
    shares = (plan / plan.sum(axis=0)).T @ np.eye(5)[y]
    assert_allclose(adapter.propagate(np.eye(5)[y]), shares, atol=1e-9)
    assert_allclose(shares[range(30), adapter.propagate_labels(y)], shares.max(axis=1))


def test_coincident_points_share_one_image():
    x = [[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0], [0.0, -1.0]]
    z = [[0.0, 2.0], [0.0, 4.0], [5.0, 0.0], [0.0, -3.0]]
    adapter = TransportAdapter(**EXACT).fit(x, X_target=z)
    assert_allclose(adapter.transform(x), [[0, 3], [0, 3], [5, 0], [0, -3]], atol=1e-12)
    assert_allclose(adapter.transform(x[1:2]), [[0, 3]], atol=1e-12)


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 6, 40]),
    st.sampled_from([0, 1e3, 1e9]),
    st.sampled_from([1e-100, 1, 1e80]),
    st.sampled_from([1, 1e6, 1e45]),
)
def test_the_search_is_exact(seed, d, separation, unit, reach):
    rng = np.random.default_rng(seed)
    anchors, points = (
        unit * (rng.normal(size=(n, d)) + separation * rng.integers(2, size=(n, 1)))
        for n in (40, 60)
    )
    points[0] *= reach
    distances = cdist(points, anchors)
    assert_allclose(distances[range(60), searcher(anchors, 1)(points)], distances.min(1), 1e-14)


def test_an_outlier_that_moves_no_mass_follows_its_neighbour(rng):
    x, y, z, _ = workloads.moons(rng, 60, 50)
    x[0], z[0] = [1e4, 0], [0, -1e4]
    adapter = TransportAdapter(relax="auto").fit(x, y, X_target=z)
    shifts = adapter.transform(x) - x
    assert_allclose(shifts[0], shifts[1 + x[1:, 0].argmax()], atol=1e-9)
    labels = adapter.propagate_labels(y)
    assert labels[0] == labels[1 + z[1:, 1].argmin()]


def test_a_far_outlier_does_not_set_the_cost_scale(rng):
    x, y, z, _ = workloads.moons(rng, 100, 100)
    clean = TransportAdapter().fit(x, y, X_target=z).cost_scale_
    z[0] = 1e3
    assert TransportAdapter().fit(x, y, X_target=z).cost_scale_ == pytest.approx(clean, rel=0.1)


@pytest.mark.parametrize("adapter", ADAPTERS, ids=repr)
def test_units_and_origin_do_not_matter(rng, adapter):
    x, y, z, _ = workloads.blobs(rng, 40, 30, 3)
    new = rng.normal(size=(20, 3))
    expected = adapter.fit(x, y, X_target=z).transform(new)
    for unit, origin in ((1e3, 0), (1e-60, 0), (1e60, 0), (1, 1e6)):
        adapter.fit(x * unit + origin, y, X_target=z * unit + origin)
        assert_allclose((adapter.transform(new * unit + origin) - origin) / unit, expected, 0, 1e-5)


@pytest.mark.parametrize("adapter", ADAPTERS[:4], ids=repr)
@pytest.mark.parametrize("stretch", [1e-6, 1e6])
def test_the_spread_of_one_domain_does_not_matter(rng, adapter, stretch):
    x, y, z, _ = workloads.blobs(rng, 40, 30, 3)
    expected = adapter.fit(x, y, X_target=z).coupling_.plan()
    assert_allclose(adapter.fit(x, y, X_target=stretch * z).coupling_, expected, atol=1e-5)


@pytest.mark.parametrize("adapter", ADAPTERS, ids=repr)
def test_degenerate_domains(rng, adapter):
    x = rng.normal(size=(6, 3))
    for source, target in ((x[:1], x[1:2]), (x, x[[0, 0, 0]]), (x[[1, 1]], x), (x * 0, x * 0)):
        moved = adapter.fit(source, np.arange(len(source)) % 2, X_target=target).transform(source)
        assert np.isfinite(moved).all()
        if getattr(adapter, "relax", None) is None:
            assert_allclose(moved.mean(axis=0), target.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("adapter", ADAPTERS[::2], ids=repr)
def test_data_as_users_hold_it(rng, adapter):
    x, z = rng.integers(256, size=(2, 30, 3))
    y = np.arange(30) % 2
    expected = adapter.fit(x.astype(float), y, X_target=z.astype(float)).transform(x * 1.0)
    for hold in (np.uint8, np.asfortranarray, sparse.csr_array, np.ndarray.tolist, np.float32):
        source = hold(x)
        moved = adapter.fit(source, np.where(y, "b", "a"), X_target=hold(z)).transform(source)
        assert moved.dtype == (np.float32 if hold is np.float32 else np.float64)
        assert_allclose(moved, expected, atol=1e-4)

    source, target = (pd.DataFrame(a, index=range(5, 35), columns=list("pqr")) for a in (x, z))
    moved = adapter.fit(source, pd.Series(y, dtype="category"), X_target=target).transform(source)
    pd.testing.assert_frame_equal(moved, pd.DataFrame(expected, source.index, source.columns))
    with pytest.raises(ValueError, match=r"in X_target: The feature names"):
        adapter.fit(source, y, X_target=target[list("qpr")])


@pytest.mark.parametrize("adapter", ADAPTERS, ids=repr)
def test_inputs_are_neither_changed_nor_kept(rng, adapter):
    x, y, z, _ = workloads.blobs(rng, 20, 20, 2)
    held = x.copy(), z.copy()
    expected = adapter.fit(x, y, X_target=z).transform(x)
    assert_array_equal([x, z], held)
    adapter.fit(x, y, X_target=z)
    x[:] = z[:] = 0
    assert_array_equal(adapter.transform(held[0]), expected)


@pytest.mark.parametrize("epsilon", [None, "auto"])
def test_a_plain_coupling_holds_no_matrix(rng, epsilon):
    x, y, z, _ = workloads.blobs(rng, 3000, 3000, 2)
    tracemalloc.start()
    adapter = TransportAdapter(penalty=None, epsilon=epsilon).fit(x, X_target=z)
    adapter.transform(x), adapter.inverse_transform(z), adapter.propagate_labels(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_gaussian_matrix_is_the_closed_form(seed, d):
    rng = np.random.default_rng(seed)
    first, second = covariance(rng, d), covariance(rng, d)
    root = linalg.sqrtm(first)
    expected = linalg.inv(root) @ linalg.sqrtm(root @ second @ root) @ linalg.inv(root)
    assert_allclose(gaussian_map_matrix(first, second), expected, 1e-7, 1e-9)


def test_gaussian_matrix_with_flat_directions():
    assert_allclose(
        gaussian_map_matrix(np.diag([4.0, 0, 1]), np.diag([9.0, 5, 0])), np.diag([1.5, 1, 0])
    )
    scales = np.array([1e3, 1, 1e-3])
    assert_allclose(gaussian_map_matrix(np.diag(scales**2), np.diag(4 * scales**2)), 2 * np.eye(3))


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("decades", [4, 8, 12])
def test_gaussian_map_serves_features_in_very_different_units(rng, d, decades):
    units = rng.permutation(np.logspace(0, decades, d))
    x = rng.normal(size=(12 * d, d)) @ covariance(rng, d) * units
    x = np.c_[x, np.full(len(x), 0.1)]
    adapter = GaussianAdapter().fit(x, X_target=2 * x)
    assert_allclose((adapter.transform(x) - 2 * x) / np.r_[units, 1], 0, atol=1e-6)
    assert_allclose((adapter.inverse_transform(2 * x) - x) / np.r_[units, 1], 0, atol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_kernel_map_takes_its_source_where_it_takes_any_point(rng, intercept):
    x, _, z, _ = workloads.blobs(rng, 40, 30, 3)
    adapter = MappingAdapter(kernel="rbf", fit_intercept=intercept).fit(x, X_target=z)
    assert_allclose(adapter.transform(x), adapter.transform(x[::-1])[::-1], atol=1e-10)


def test_gaussian_map_is_tame_with_few_points_for_each_feature(rng):
    x, z, new = rng.normal(size=(3, 41, 40))
    moved = GaussianAdapter().fit(x, X_target=2 * z).transform(new)
    assert moved.std() == pytest.approx(2, rel=0.1)


@pytest.mark.kernels
@pytest.mark.parametrize("d", [1, 2, 3, 6, 9, 32, 33, 67])
def test_gaussian_moments_and_images_of_every_width(rng, d):
    x = rng.gamma(2, size=(4133 if d < 4 else 301, d))
    matrix = covariance(rng, d)
    mean, found = moments(x)
    assert_allclose(mean, x.mean(axis=0), rtol=1e-13)
    assert_allclose(found, np.cov(x.T, bias=True), atol=1e-13)
    assert_allclose(gaussian_map_matrix(found, matrix @ found @ matrix), matrix, atol=1e-11)
    assert_allclose(Affine(mean, matrix, x[0])(x), (x - mean) @ matrix + x[0], atol=1e-12)
    with pytest.raises(OverflowError, match="images of the points"):
        Affine(mean, np.eye(d) * 2, mean)(np.vstack([x, np.full(d, 1.7e308)]))


@pytest.mark.parametrize("adapter", [ADAPTERS[1], GaussianAdapter()], ids=repr)
@pytest.mark.parametrize("unit", [1e-120, 1e3, 1e20, 1e150])
def test_the_unit_of_the_source_does_not_matter(rng, adapter, unit):
    x, z = rng.normal(size=(2, 20, 3))
    expected = adapter.fit(x, X_target=z).transform(x)
    assert_allclose(adapter.fit(x * unit, X_target=z).transform(x * unit), expected, atol=1e-9)
    if hasattr(adapter, "objective_"):
        assert adapter.objective_ == pytest.approx(np.square(x * unit - expected).sum() / 20)


@pytest.mark.parametrize("adapter", ADAPTERS[:-1], ids=repr)
def test_a_tiny_cloud_is_not_taken_for_one_point(rng, adapter):
    x, y, z, _ = workloads.blobs(rng, 20, 20, 3)
    with pytest.raises(ValueError, match=r"underflow float64; rescale X$"):
        adapter.fit(x * 1e-200, y, X_target=z)


@pytest.mark.parametrize("adapter", [*ADAPTERS, TransportAdapter(relax="auto")], ids=repr)
def test_a_huge_constant_feature_changes_nothing(rng, adapter):
    x, y, z, _ = workloads.blobs(rng, 41, 37, 3, 2)
    moved = []
    for constant in (0, 1.7e18 / 7):
        source, target = (np.insert(points, 3, constant, axis=1) for points in (x, z))
        moved.append(adapter.fit(source, y, X_target=target).transform(source) - source)
    assert_allclose(*moved, atol=1e-9)


@pytest.mark.kernels
def test_the_extent_of_many_points_far_from_the_origin(rng):
    far = rng.normal(size=(100_000, 2)) + 1.7e12
    assert extent(far).spread == pytest.approx(extent(far - 1.7e12).spread, rel=1e-3)
    assert extent(np.full(far.shape, 0.1)).spread == 0


@pytest.mark.parametrize("size", [1e-320, 1, 8e307, 1.7e308])
def test_a_cloud_of_any_size_has_a_unit(size):
    assert 0.1 < size / unit_of(np.array([[-size], [size]])) < 10
