"""The distance matrix and the search, against HiGHS and the single-pair distances."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import kantor
from benchmarks.pairwise_workloads import clouds
from kantor.neighbors import WassersteinNeighbors

from .oracles import highs

GROUNDS = [("euclidean", 1), ("euclidean", 2), ("euclidean", 3.5), ("cityblock", 1), ("cosine", 1)]


def by_pairs(distance, xs, ys, a, b, **options):
    return np.array(
        [
            [distance(x, y, u, v, **options) for y, v in zip(ys, b, strict=True)]
            for x, u in zip(xs, a, strict=True)
        ]
    )


def by_highs(x, y, a, b, metric, p, normalise):
    cost = cdist(x, y, metric).clip(0) ** p
    if normalise:
        return highs(cost, a / a.sum(), b / b.sum())
    mass = min(a.sum(), b.sum())
    return highs(cost, a, b, mass) / mass


def histograms(rng, count, bins, density):
    rows = rng.integers(1, 4, (count, bins)) * (rng.random((count, bins)) < density)
    rows[np.arange(count), rng.integers(bins, size=count)] += 1
    return rows


def assert_search_is_brute_force(queries, items, count, a=None, b=None, **options):
    matrix = kantor.pairwise(queries, items, a=a, b=b, **options)
    search = WassersteinNeighbors(count, **options).fit(items, weights=b)
    distances, indices = search.kneighbors(queries, weights=a)
    assert_array_equal(indices, np.argsort(matrix, kind="stable")[:, :count])
    assert_array_equal(distances, np.sort(matrix)[:, :count])


@pytest.mark.kernels
@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize(("metric", "p"), GROUNDS)
def test_histograms_against_highs(rng, metric, p, normalise):
    support, rows = rng.normal(size=(45, 3)), histograms(rng, 4, 45, [[0.1], [0.8], [0.3], [0.9]])
    options = {"metric": metric, "p": p, "normalise": normalise}
    expected = by_pairs(by_highs, [support] * 2, [support] * 2, rows[:2], rows[2:], **options)
    found = kantor.pairwise(rows[:2], rows[2:], support=support, **options)
    assert_allclose(found**p, expected, rtol=1e-8, atol=1e-12)


@pytest.mark.kernels
@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    bins=st.integers(1, 70),
    dims=st.integers(1, 3),
    ground=st.sampled_from(GROUNDS),
    normalise=st.booleans(),
)
def test_lattices_full_of_ties(seed, bins, dims, ground, normalise):
    rng = np.random.default_rng(seed)
    support, rows = rng.integers(1, 6, (bins, dims)), histograms(rng, 12, bins, rng.random())
    rows[7] = rows[3]
    options = {"metric": ground[0], "p": ground[1]}

    def by_simplex(x, y, a, b):
        if normalise:
            return kantor.wasserstein(x, y, a, b, **options) ** ground[1]
        mass = min(a.sum(), b.sum())
        return kantor.solve_points(x, y, a, b, mass=mass, **options).cost / mass

    expected = by_pairs(by_simplex, [support] * 4, [support] * 4, rows[:4], rows[:4])
    options |= {"support": support, "normalise": normalise}
    assert_allclose(kantor.pairwise(rows[:4], **options) ** ground[1], expected, 1e-9, 1e-14)
    assert_search_is_brute_force(rows[:4], rows, 3, **options)


@pytest.mark.kernels
@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize("p", [1, 2])
def test_sizes_on_both_sides_of_every_solver(rng, dims, p):
    xs = [rng.normal(size=(n, dims)) for n in (1, 8, 9, 17, 33, 130, 256, 512, 513)]
    a = [rng.random(len(x)) for x in xs]
    expected = by_pairs(kantor.wasserstein, xs[1::3], xs, a[1::3], a, p=p)
    assert_allclose(kantor.pairwise(xs[1::3], xs, a=a[1::3], b=a, p=p), expected, 1e-9, 1e-14)
    assert_search_is_brute_force(xs[6:8], xs, 2, a[6:8], a, p=p)


def test_a_support_too_large_for_the_table_of_costs(rng):
    support = rng.normal(size=(12_000, 2))
    rows = sparse.random_array((500, 12_000), density=0.005, rng=rng).tocsr()
    query = np.zeros((1, 12_000))
    query[0, :500] = 1
    found = kantor.pairwise(query, rows, support=support)[0, ::70]
    expected = kantor.wasserstein(support[:500], support, b=rows[::70].toarray())
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("p", [1, 2, 40])
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 2.0**50)])
def test_scale_does_not_matter(rng, p, scale, offset):
    xs = [rng.integers(0, 50, (n, 2)).astype(float) for n in rng.integers(2, 30, 12)]
    moved = [x * scale + offset for x in xs]
    for options in ({}, {"projections": 9, "rng": 0}):
        expected = kantor.pairwise(xs, p=p, **options) * scale
        assert_allclose(kantor.pairwise(moved, p=p, **options), expected, rtol=1e-9)
    assert_search_is_brute_force(moved[:4], moved, 3, p=p)


@pytest.mark.kernels
def test_points_whose_squared_distance_underflows_are_not_the_same_point():
    xs = np.array([[[0, 0]], [[3, 4]], [[6, 8]]]) * 1e-200
    assert_allclose(kantor.pairwise(xs, p=1)[0], [0, 5e-200, 1e-199])


@pytest.mark.parametrize("p", [1, 2, 8])
@pytest.mark.parametrize("share", [1e-14, 1e-20])
@pytest.mark.parametrize("far", [-1e9, 1e9])
def test_sliced_keeps_light_tails(p, share, far):
    found = kantor.pairwise([[0, far]], [[0]], a=[[1, share]], p=p, projections=[[1]])
    assert_allclose(found, 1e9 * share ** (1 / p), rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"projections": 5, "rng": 0}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [1, 2, 8])
def test_the_rounding_of_weights_is_no_distance(rng, p, dtype, options):
    x, a = rng.normal(size=(30, 2)), rng.random(30).astype(dtype)
    rows = np.array([a, a / a.sum()])
    assert kantor.pairwise([x, x], a=rows, p=p, **options)[0, 1] == 0
    assert kantor.pairwise(sparse.csr_array(rows), support=x, p=p, **options)[0, 1] == 0


@pytest.mark.parametrize("p", [1, 2])
def test_the_rounding_of_weights_does_not_cross_a_wide_gap(p):
    support = [[0, 0], [0, 1], [0, 2], [1e8, 0]]
    rows = np.float32([[0.1, 0.2, 0, 0.7], [0, 0, 0.35, 0.65], [0, 0, 0.3, 0.7], [0, 0.3, 0, 0.7]])
    expected = np.array([0.1 * 2**p + 0.2, 0.1]) ** (1 / p)
    assert_allclose(kantor.pairwise(rows, support=support, p=p)[0, 2:], expected, rtol=1e-6)
    distances, indices = WassersteinNeighbors(2, support=support, p=p).fit(rows).kneighbors()
    assert indices[0].tolist() == [3, 2]
    assert_allclose(distances[0], expected[::-1], rtol=1e-6)


def test_nearly_equal_histograms_keep_their_digits():
    rows = [[2**30, 2**30, 2**31], [2**30 + 1, 2**30 - 1, 2**31]]
    assert_allclose(kantor.pairwise(rows, support=[0, 3, 7], p=1)[0, 1], 3 / 2**32, rtol=1e-12)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("euclidean", 1), ("cosine", 1)])
def test_entropic_is_the_sinkhorn_divergence(rng, metric, p):
    xs, a = clouds(rng, 5, 1, 30, 3)
    options = {"epsilon": 0.3, "metric": metric, "p": p}
    expected = by_pairs(kantor.sinkhorn_divergence, xs, xs, a, a, **options)
    assert_allclose(kantor.pairwise(xs, a=a, **options), expected, rtol=1e-6)
    assert_allclose(kantor.pairwise(xs[:2], xs, a=a[:2], b=a, **options), expected[:2], rtol=1e-6)


def test_an_unconverged_pair_is_named(rng):
    with pytest.raises(kantor.ConvergenceError, match=r"xs\[0\] and xs\[1\].*max_iter"):
        kantor.pairwise(clouds(rng, 2, 30, 40, 2)[0], epsilon=0.01, max_iter=1)


@pytest.mark.kernels
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("kind", ["weighted", "uniform", "equal sizes"])
def test_sliced_is_the_sliced_distance(rng, p, kind):
    xs, a = clouds(rng, 5, 11 if kind == "equal sizes" else 1, 11, 3)
    a = a if kind == "weighted" else [None] * 5
    options = {"p": p, "projections": 7, "rng": 3}
    expected = by_pairs(kantor.sliced_wasserstein, xs, xs, a, a, **options)
    assert_allclose(kantor.pairwise(xs, a=a, **options), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_sliced_in_several_batches_of_lines(rng, p):
    xs = [rng.normal(size=(n, 2)) for n in (20_000, 15_000)]
    options = {"p": p, "projections": 32, "rng": 0}
    assert_allclose(kantor.pairwise(xs, **options)[0, 1], kantor.sliced_wasserstein(*xs, **options))


def test_lines_agree_with_scipy(rng):
    xs = [rng.normal(size=n) for n in (3, 20, 100)]
    expected = by_pairs(stats.wasserstein_distance, xs, xs, [None] * 3, [None] * 3)
    assert_allclose(kantor.pairwise(xs, p=1), expected, atol=1e-14)


@pytest.mark.threads
@pytest.mark.parametrize("options", [{}, {"epsilon": 1.0}, {"projections": 16, "rng": 0}])
def test_the_matrix_is_symmetric_for_any_number_of_threads(rng, options):
    xs, a = clouds(rng, 30, 5, 40, 2)
    alone, shared = (kantor.pairwise(xs, a=a, threads=n, **options) for n in (1, 3))
    assert_array_equal(alone, shared)
    assert_array_equal(alone, alone.T)
    assert not alone.diagonal().any()


@pytest.mark.threads
@pytest.mark.parametrize("queries", [1, 9])
def test_threads_share_a_search(rng, queries):
    xs, a = clouds(rng, 300, 20, 40, 2)
    assert_search_is_brute_force(xs[:queries], xs, 7, a[:queries], a, threads=4)


def test_data_as_users_hold_it(rng):
    support, rows = rng.integers(0, 9, (12, 2)), histograms(rng, 5, 12, 0.5)
    expected = kantor.pairwise(rows.astype(float), support=support.astype(float))
    split = sparse.coo_array(60 * rows.astype(np.uint8))
    twice = sparse.coo_array((np.tile(split.data, 2), np.tile(split.coords, 2)), rows.shape)
    forms = [rows.tolist(), pd.DataFrame(rows), np.asfortranarray(rows), sparse.csc_matrix(rows)]
    for form in [*forms, twice, list(forms[-1].tocsr()), rows.astype(np.float16)]:
        assert_allclose(kantor.pairwise(form, support=pd.DataFrame(support)), expected, 1e-6)
    assert_allclose(kantor.pairwise(np.broadcast_to(support, (5, 12, 2)), a=rows), expected)
    ragged = (support[row > 0].tolist() for row in rows)
    assert_allclose(kantor.pairwise(ragged, a=pd.Series([r[r > 0] for r in rows])), expected)


def test_sparse_input_is_left_as_it_was():
    rows = sparse.csr_array(([1.0, 0.0, 2.0, 1.0], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    assert kantor.pairwise(rows, support=[0, 1, 5], p=1)[0, 1] == 4
    assert rows.data.tolist() == [1, 0, 2, 1]
    assert rows.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [-1, 2])
def test_sparse_indices_out_of_range_are_refused(form, index):
    rows = form(([1.0, 1.0], [0, index], [0, 1, 2]), (2, 2))
    with pytest.raises(ValueError, match="xs is not a valid sparse array"):
        kantor.pairwise(rows, support=[0, 1])


def test_a_scalar_is_no_collection():
    with pytest.raises(TypeError, match="xs must be a sequence"):
        kantor.pairwise(np.array(3.0))


def test_results_are_in_the_callers_library(rng):
    torch = pytest.importorskip("torch")
    xs = rng.normal(size=(3, 5, 2)).astype(np.float32)
    found = kantor.pairwise(list(torch.from_numpy(xs)))
    assert found.dtype == torch.float32
    assert_array_equal(found, kantor.pairwise(xs))
    with pytest.raises(TypeError, match="xs requires a gradient"):
        kantor.pairwise(torch.from_numpy(xs).requires_grad_())


@pytest.mark.parametrize(
    ("xs", "options", "message"),
    [
        ([], {}, "xs has no items"),
        ([[1], []], {}, r"xs\[1\] has no samples"),
        ([[1], [np.nan]], {}, r"xs\[1\] contains NaN"),
        ([[1], [[1, 2]]], {}, r"xs\[1\] has 2 coordinates"),
        ([[2**60], [1]], {}, r"xs\[0\] has integers beyond"),
        ([[1]], {"ys": [[[1, 2]]]}, "xs has 1 coordinates per point and ys has 2"),
        (np.ones((2, 3)), {}, "xs is a matrix: pass support"),
        ([[1], [2]], {"a": [[1]]}, "a has 1 items and xs has 2"),
        ([[1], [2]], {"a": [[1], [1, 1]]}, r"a\[1\] must have a weight"),
        ([[1], [2, 3]], {"a": [[1], [1, -1]]}, r"a\[1\]\[1\] is -1"),
        ([[1], [2]], {"a": [[0], [1]]}, r"a\[0\] has no mass"),
        ([[1, 2]], {"a": [[1e308, 1e308]]}, r"total of a\[0\] overflows"),
        ([[1]], {"b": [[1]]}, "b needs ys"),
        ([[1, 0], [0, 0]], {"support": [0, 1]}, r"xs\[1\] has no mass"),
        ([[1, np.nan]], {"support": [0, 1]}, r"xs\[0\]\[1\] is nan"),
        ([[1, 1]], {"support": [0, np.inf]}, r"support\[1\] contains an infinite"),
        ([[1, 1]], {"support": [0, 1, 2]}, "each of the 3 points of support"),
        ([[1, 1]], {"support": [0, 1], "a": [[1, 1]]}, "a cannot go with support"),
        ([[1], [0]], {"metric": "cosine"}, r"xs\[1\] has a zero vector"),
        ([[1]], {"p": 0.5}, "p must be"),
        ([[1]], {"epsilon": 1, "p": 3}, "p must be at most 2"),
        ([[1]], {"epsilon": 1, "projections": 3}, "exclude each other"),
        ([[1]], {"epsilon": 1, "normalise": False}, "normalise=False is for exact"),
        ([[1]], {"projections": 3, "metric": "cosine"}, "metric must be 'euclidean'"),
        ([[1]], {"rng": 0}, "rng needs projections"),
    ],
)
def test_bad_input_is_named(xs, options, message):
    with pytest.raises(ValueError, match=message):
        kantor.pairwise(xs, **options)


def test_a_distance_beyond_doubles_is_an_error():
    xs = [[[1.5e308, 1.5e308]], [[-1.5e308, -1.5e308]]]
    with pytest.raises(OverflowError, match=r"xs\[0\] and xs\[1\]"):
        kantor.pairwise(xs)
    with pytest.raises(OverflowError, match=r"X\[0\]"):
        WassersteinNeighbors(1).fit(xs).kneighbors()


def test_progress_counts_pairs(rng, capsys):
    kantor.pairwise(clouds(rng, 5, 2, 3, 2)[0], progress=True)
    assert "10/10" in capsys.readouterr().err


def test_ctrl_c_ends_the_loop(rng):
    xs = rng.normal(size=(2000, 100, 2))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        kantor.pairwise(xs)


def test_an_item_is_not_its_own_neighbour():
    search = WassersteinNeighbors(1).fit([[0], [0], [0], [5]])
    distances, indices = search.kneighbors()
    assert distances.ravel().tolist() == [0, 0, 0, 5]
    assert indices.ravel().tolist() == [1, 0, 0, 0]
    with pytest.raises(ValueError, match="n_neighbors is 4, but there are only 3"):
        search.kneighbors(n_neighbors=4)


@pytest.mark.parametrize(("first", "then"), [("euclidean", "cosine"), ("cosine", "euclidean")])
def test_a_search_follows_a_metric_set_after_fit(rng, first, then):
    xs = rng.normal(size=(4, 3, 2))
    search = WassersteinNeighbors(4, metric=first).fit(xs).set_params(metric=then)
    assert_allclose(search.kneighbors(xs)[0], np.sort(kantor.pairwise(xs, metric=then)))


def test_the_graph_feeds_a_classifier(rng):
    xs, labels = clouds(rng, 40, 3, 9, 2)[0], rng.integers(3, size=30)
    voter = KNeighborsClassifier(3, metric="precomputed", weights="distance")
    found = (
        make_pipeline(WassersteinNeighbors(3), voter).fit(xs[:30], labels).predict_proba(xs[30:])
    )
    voter.fit(kantor.pairwise(xs[:30]), labels)
    assert_allclose(found, voter.predict_proba(kantor.pairwise(xs[30:], xs[:30])))


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_on_a_line_does_not_cross_a_gap(rng, dtype, p):
    xs = rng.random((4, 2000, 1)) + np.repeat([0, 1e3], 1000)[:, None]
    a = rng.dirichlet(np.ones(1000), (4, 2)).reshape(4, -1).astype(dtype)
    expected = kantor.wasserstein(xs[:, None], xs, a[:, None], a, p=p)
    assert_allclose(kantor.pairwise(xs, a=a, p=p), expected, 1e-8)


def test_a_light_shipment_between_large_uniform_sets():
    n = 100_000
    x, y = (np.append(np.zeros(size - 1), 1.0) for size in (n, n + 1))
    for options in ({}, {"projections": [[1.0]]}):
        found = kantor.pairwise([x], [y], p=1, **options)
        assert_allclose(found, 1 / n / (n + 1), 1e-12)


def test_cosine_distances_between_nearly_parallel_vectors(rng):
    angles = 1e-12 * rng.random((2, 20))
    x, y = np.stack([np.ones((2, 20)), angles], axis=-1)
    expected = np.mean(np.subtract(*np.sort(angles)) ** 2) / 2
    assert_allclose(kantor.pairwise([x], [y], p=1, metric="cosine"), expected, 1e-12)


@pytest.mark.parametrize("scale", [1e-160, 1, 1e160])
def test_sliced_distances_between_samples_of_one_size_keep_the_digits_of_near_pairs(rng, scale):
    samples, lines = rng.normal(size=(6, 9, 2)), np.eye(2)
    samples[3], samples[4] = samples[0], samples[1] + 1e-7 * rng.normal(size=(9, 2))
    ranked = np.sort(samples, axis=1)
    expected = np.sqrt(((ranked[:, None] - ranked) ** 2).mean(axis=(2, 3))) * scale
    samples *= scale
    assert_allclose(kantor.pairwise(samples, projections=lines), expected, rtol=1e-8)
    found = kantor.pairwise(samples[:2], samples[2:], projections=lines)
    assert_allclose(found, expected[:2, 2:], rtol=1e-8)
