"""The projection, and each structure's distances and derivatives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist

import kantor
from kantor._pairwise.collection import Reader
from kantor.losses import LabelTree
from kantor.metric_learning import EditMetric, GraphMetric, MatrixMetric, TreeMetric, nearest_metric
from kantor.metric_learning._losses import LOSSES

from .metric_oracles import assert_metric, edit_distance, projection
from .oracles import highs

seeds = st.integers(0, 2**32)
BINS = 9


def random_metric(rng, size):
    points = rng.normal(size=(size, 5))
    return cdist(points, points)


def random_tree(rng):
    parents = [-1, *(rng.integers(node) for node in range(1, 14))]
    return TreeMetric(LabelTree(parents, rng.uniform(0.1, 2, 14), rng.permutation(14)[:BINS]))


def random_graph(rng):
    is_edge = (rng.random((BINS, BINS)) < 0.2) | np.eye(BINS, k=1, dtype=bool)
    return GraphMetric(is_edge * rng.uniform(0.1, 2, is_edge.shape))


def random_strings(rng):
    words = ["".join(rng.choice(list("abc"), length)) for length in range(BINS)]
    return EditMetric(words, alphabet="abc", operations=random_metric(rng, 4))


STRUCTURES = [
    lambda rng: MatrixMetric(random_metric(rng, BINS)),
    random_tree,
    random_graph,
    random_strings,
]
structures = st.sampled_from(STRUCTURES)


def histograms(rng, count, bins=BINS):
    rows = rng.dirichlet(np.ones(bins), count) * (rng.random((count, bins)) < 0.7)
    rows[:, 1] += 0.01
    rows /= rows.sum(axis=1, keepdims=True)
    return rows, Reader().histograms(rows, "X", np.arange(bins)[:, None], "bins")


@pytest.mark.kernels
@settings(max_examples=60)
@given(seeds, st.integers(2, 9), st.sampled_from([1e-200, 1, 1e200]), st.sampled_from([0, 0.3, 2]))
def test_the_projection_is_the_least_squares_solution(seed, size, scale, shift):
    matrix = np.random.default_rng(seed).random((size, size)) ** 3 - shift
    found = nearest_metric(matrix * scale, tol=1e-12)
    assert_metric(found, is_strict=False)
    assert_allclose(found / scale, projection(matrix), atol=1e-9)
    assert_allclose(nearest_metric(found) / scale, found / scale, atol=1e-12)


def test_one_long_side_is_held_by_all_its_triangles():
    """It falls by s for each of the 62 others, whose two steps rise by s: 101 - 62 s = 2 + 2 s."""
    matrix = 1 - np.eye(64)
    matrix[0, 1] = matrix[1, 0] = 101
    found = nearest_metric(matrix, tol=1e-12)
    assert_metric(found)
    assert_allclose(found[0, 1], found[0, 2:] + found[2:, 1], rtol=1e-9)
    assert_allclose([found[0, 1], found[0, 2], found[2, 3]], [2 + 99 / 32, 1 + 99 / 64, 1], 1e-9)


@pytest.mark.threads
@pytest.mark.parametrize("tol", [0.1, 1e-9])
def test_the_projection_is_a_metric_at_any_tolerance_on_any_threads(rng, tol):
    matrix = rng.lognormal(size=(130, 130))
    found = nearest_metric(matrix, tol=tol, threads=3)
    assert_metric(found)
    assert_array_equal(found, nearest_metric(matrix, tol=tol, threads=1))


def test_the_metric_of_zeros_and_ones_gives_total_variation(rng):
    rows = histograms(rng, 6)[0]
    found = kantor.pairwise(rows, cost=MatrixMetric(BINS).matrix())
    assert_allclose(found, cdist(rows, rows, "cityblock") / 2, rtol=1e-12)


@pytest.mark.kernels
@settings(max_examples=40)
@given(structures, seeds)
def test_plans_have_the_optimal_cost_and_obey_eulers_identity(make, seed):
    rng = np.random.default_rng(seed)
    metric, (rows, items) = make(rng), histograms(rng, 3)
    others = np.array([[1], [2], [2]])
    expected = [highs(metric.matrix(), a, b) for a, b in zip(rows, rows[[1, 2, 2]], strict=True)]
    plans = metric._plans(items, others, 1)
    assert_allclose(plans.costs(metric), expected, atol=1e-8)
    assert_allclose(metric._distances(items, None, 1)[[0, 1, 2], [1, 2, 2]], expected, atol=1e-8)
    weights = rng.normal(size=3)
    total = np.sum(plans.gradient(metric, weights) * metric._parameters)
    assert total == pytest.approx(weights @ expected, abs=1e-7)


@settings(max_examples=60)
@given(structures, seeds, st.sampled_from([0.01, 1, 100]))
def test_any_step_gives_a_metric_that_the_tangent_bounds(make, seed, length):
    rng = np.random.default_rng(seed)
    metric, items = make(rng), histograms(rng, 2)[1]
    start = metric._parameters
    moved = metric._near(start + length * rng.normal(size=start.shape), 1)
    assert_metric(moved.matrix())
    assert np.linalg.norm(moved._parameters) == pytest.approx(np.linalg.norm(start))

    plans = metric._plans(items, np.array([[1], [1]]), 1)
    tangent = np.sum(plans.gradient(metric, np.array([1.0, 0])) * moved._parameters)
    assert moved._distances(items, None, 1)[0, 1] <= plans.costs(moved)[0] + 1e-12
    assert plans.costs(moved)[0] <= tangent + 1e-12


@pytest.mark.parametrize("make", STRUCTURES)
def test_gradients_are_finite_differences(rng, make):
    metric, items = make(rng), histograms(rng, 5)[1]
    others, weights, start = np.roll(range(5), 1)[:, None], rng.normal(size=5), metric._parameters
    moved = metric._near(start + 1e-7 * rng.normal(size=start.shape), 1)
    before, after = (each._plans(items, others, 1).costs(each) for each in (metric, moved))
    gradient = metric._plans(items, others, 1).gradient(metric, weights)
    change = np.sum(gradient * (moved._parameters - start))
    assert weights @ (after - before) == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES.values())
def test_a_losss_slopes_are_finite_differences(rng, loss):
    signs = np.int8([[1, 1, -1, -1], [0, 0, -1, -1], [1, 0, -1, 0]])
    distances, change = rng.random((3, 4)) * np.abs(signs), 1e-6 * rng.normal(size=(3, 4))
    expected = (loss(distances + change, signs)[0] - loss(distances - change, signs)[0]) / 2
    assert np.sum(loss(distances, signs)[1] * change) == pytest.approx(expected, rel=1e-6)


words = st.lists(st.text("aßc😀", max_size=7), min_size=2, max_size=5)


@pytest.mark.kernels
@settings(max_examples=60)
@given(words, seeds, st.booleans())
def test_edit_distances_follow_their_recursion(strings, seed, is_unit):
    operations = 1 - np.eye(5) if is_unit else random_metric(np.random.default_rng(seed), 5)
    metric = EditMetric(strings, alphabet="aßc😀", operations=None if is_unit else operations)
    expected = [[edit_distance(x, y, "aßc😀", operations) for y in strings] for x in strings]
    assert_allclose(metric.matrix(), expected, rtol=1e-14)
    assert_allclose(metric.distances(strings[:1], strings), expected[:1], rtol=1e-14)


def test_unit_costs_give_levenshteins_distance():
    metric = EditMetric(["kitten", "sitting", "saturday", "sunday", ""])
    assert_array_equal(metric.matrix()[[0, 2, 4], [1, 3, 0]], [3, 3, 6])


def test_a_graph_is_read_as_scipy_reads_it():
    dense = np.array([[5, 3, np.inf, 0], [1, 0, 2, np.nan], [0, 0, 0, 4], [9, 0, 0, 0]])
    assert_array_equal(GraphMetric(dense).matrix()[0], [0, 1, 3, 7])
    with_zero = sparse.csr_array(([0, 2, 1], ([0, 1, 3], [1, 2, 2])), (4, 4))
    metric = GraphMetric(with_zero)
    assert_array_equal(metric.matrix(), floyd_warshall(with_zero, directed=False))
    assert_array_equal(GraphMetric(metric.adjacency).matrix(), metric.matrix())


def test_a_large_deep_tree_needs_no_matrix():
    nodes = 30_000
    metric = TreeMetric(LabelTree(np.arange(nodes) - 1, labels=np.arange(nodes)))
    rows = sparse.csr_array(([1.0, 1, 1], ([0, 1, 2], [3, 70, 900])), (3, nodes))
    items = Reader().histograms(rows, "X", np.arange(nodes)[:, None], "bins")
    assert_array_equal(metric._distances(items, None, 1)[0], [0, 67, 897])


def test_a_start_may_be_a_metric_only_to_single_precision(rng):
    line = rng.random((20, 1))
    given = cdist(line, line).astype(np.float32)
    assert_metric(MatrixMetric(given).matrix())
    assert_allclose(MatrixMetric(given).matrix(), given, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MatrixMetric([[0, 1, 5], [1, 0, 1], [5, 1, 0]]), "start must be a metric"),
        (lambda: MatrixMetric([[0, 1], [2, 0]]), r"start\[0, 1\] is 1"),
        (lambda: MatrixMetric([[1, 1], [1, 0]]), r"start\[0, 0\] is 1"),
        (lambda: MatrixMetric(np.zeros((2, 2))), "start must have a positive distance"),
        (lambda: MatrixMetric(10**6), "from 2 to 1,024 bins"),
        (lambda: nearest_metric([[0, np.nan], [1, 0]]), "cost contains NaN"),
        (lambda: nearest_metric(np.eye(3), tol=0), "tol must be"),
        (lambda: nearest_metric(MatrixMetric(3)), r"pass its matrix\(\)"),
        (lambda: TreeMetric([1, -1]), "tree must be a kantor.losses.LabelTree"),
        (lambda: TreeMetric(LabelTree([1, -1], [0, 0])), "an edge of positive length"),
        (lambda: GraphMetric(np.eye(3, k=2)), "got 2 components"),
        (lambda: GraphMetric([[0, -1], [1, 0]]), r"adjacency\[0, 1\] is -1"),
        (lambda: GraphMetric(np.ones((2, 3))), r"adjacency must have shape \(n, n\)"),
        (lambda: GraphMetric(sparse.eye_array(10**5, k=1)), "from 2 to 4,096 nodes"),
        (lambda: EditMetric("abc"), "strings must be a sequence of strings"),
        (lambda: EditMetric(["a", None]), r"strings\[1\] must be a string"),
        (lambda: EditMetric(["a", "b" * 5000]), "the limit is 4,096"),
        (lambda: EditMetric(["a", "b"], alphabet="aab"), "distinct single letters"),
        (lambda: EditMetric(["a", "b"], operations=1 - np.eye(2)), r"shape \(3, 3\)"),
        (lambda: EditMetric(["a", "b"]).distances(["ax"]), r"xs\[0\] has 'x'"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
