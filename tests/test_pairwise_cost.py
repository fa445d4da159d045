"""Matrices of distances and searches under a ground cost that is given as a matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist
from sklearn.base import clone

import kantor
from kantor.losses import LabelTree
from kantor.neighbors import WassersteinNeighbors

from .oracles import highs


def hollow(matrix):
    return matrix * (1 - np.eye(len(matrix)))


def symmetric(rng, bins):
    cost = rng.random((bins, bins)) ** 3 + 1e-3
    return cost + cost.T


def nearly_metric(rng, bins):
    cost = np.abs(np.subtract.outer(*[np.arange(bins, dtype=float)] * 2))
    cost[0, -1] = cost[-1, 0] = cost[0, -1] * 1.001
    return cost


KINDS = {
    "any": lambda rng, bins: rng.random((bins, bins)),
    "hollow": lambda rng, bins: hollow(rng.random((bins, bins))),
    "symmetric with a diagonal": symmetric,
    "symmetric": lambda rng, bins: hollow(symmetric(rng, bins)),
    "one-way metric": lambda rng, bins: floyd_warshall(rng.random((bins, bins)) + 1e-3),
    "metric": lambda rng, bins: floyd_warshall(symmetric(rng, bins)),
    "nearly a metric": nearly_metric,
    "ties": lambda rng, bins: 1 - np.eye(bins),
    "small integers": lambda rng, bins: hollow(rng.integers(3, size=(bins, bins))),
    "zeros": lambda rng, bins: np.zeros((bins, bins)),
}
kinds, seeds = st.sampled_from(list(KINDS)), st.integers(0, 2**32)


def counts(rng, items, bins, mean=1.0):
    rows = rng.poisson(mean, (items, bins))
    rows[np.arange(items), rng.integers(bins, size=items)] += 1
    return rows


def shares(rows):
    return rows / rows.sum(axis=-1, keepdims=True)


@pytest.mark.kernels
@settings(max_examples=25)
@given(kinds, seeds, st.integers(1, 9), st.sampled_from([None, 2]), st.booleans())
def test_entries_are_the_linear_programs(kind, seed, bins, p, normalise):
    rng = np.random.default_rng(seed)
    cost, xs = KINDS[kind](rng, bins), counts(rng, 3, bins)
    found = kantor.pairwise(xs, cost=cost, p=p, normalise=normalise)
    powers = cost ** (p or 1)
    for i, j in np.ndindex(3, 3):
        a, b = shares(xs[[i, j]]) if normalise else xs[[i, j]]
        mass = min(a.sum(), b.sum())
        expected = highs(powers, a, b, None if normalise else mass) / mass
        assert found[i, j] ** (p or 1) == pytest.approx(expected, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("kind", ["any", "symmetric", "one-way metric"])
@pytest.mark.parametrize(("bins", "mean"), [(60, 2), (300, 5), (1100, 0.02)])
def test_larger_histograms_agree_with_the_solver(rng, kind, bins, mean):
    cost = KINDS[kind](rng, bins) if bins < 1000 else 1 + KINDS["any"](rng, bins)
    xs = counts(rng, 3, bins, mean)
    expected = kantor.solve(cost, shares(xs)[:, None], shares(xs)).cost
    assert_allclose(kantor.pairwise(xs, cost=cost), expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("options", [{"p": 1}, {"p": 2}, {"p": 2, "epsilon": 0.5}])
def test_the_distances_between_points_give_what_the_points_do(rng, options):
    points, xs = rng.normal(size=(30, 2)), counts(rng, 6, 30)
    found = kantor.pairwise(xs, cost=cdist(points, points), **options)
    assert_allclose(found, kantor.pairwise(xs, support=points, **options), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_divergence_is_made_of_three_objectives(rng, kind):
    cost, xs = KINDS[kind](rng, 7), counts(rng, 4, 7)
    both = kantor.solve(cost, shares(xs)[:, None], shares(xs), epsilon=0.2, tol=1e-10).objective
    expected = both - np.add.outer(both.diagonal(), both.diagonal()) / 2
    assert_allclose(kantor.pairwise(xs, cost=cost, epsilon=0.2), expected, atol=1e-6)


def test_a_negative_divergence_keeps_its_sign():
    assert kantor.pairwise([[1, 0]], [[0, 1]], cost=np.eye(2), epsilon=1) == pytest.approx(-1)


@pytest.mark.kernels
@settings(max_examples=100)
@given(
    kinds,
    seeds,
    st.sampled_from([2, 5, 17, 50]),
    st.sampled_from([0.1, 3]),
    st.sampled_from([1e-200, 1, 1e200]),
    st.booleans(),
    st.sampled_from([np.float32, np.float64]),
)
def test_a_search_sorts_the_matrix(kind, seed, bins, mean, scale, normalise, dtype):
    rng = np.random.default_rng(seed)
    options = {"cost": KINDS[kind](rng, bins) * scale, "normalise": normalise}
    items = (counts(rng, 30, bins, mean) / 7).astype(dtype)
    queries = np.vstack([items[:2], items[2:3] * 3, (counts(rng, 2, bins, mean) / 7).astype(dtype)])
    matrix = kantor.pairwise(queries, items, **options)
    distances, indices = WassersteinNeighbors(4, **options).fit(items).kneighbors(queries)
    assert_array_equal(indices, np.argsort(matrix, kind="stable")[:, :4])
    assert_array_equal(distances, np.sort(matrix)[:, :4])


def test_a_penalty_that_no_plan_pays_changes_nothing(rng):
    cost, half = KINDS["metric"](rng, 6), counts(rng, 20, 3)
    xs = np.hstack([shares(half), shares(half[::-1])])
    expected = sum(kantor.pairwise(xs[:, s], cost=cost[s, s]) for s in (slice(3), slice(3, 6))) / 2
    cost[:3, 3:] = cost[3:, :3] = 1e18
    assert_allclose(kantor.pairwise(xs, cost=cost), expected, rtol=1e-9, atol=1e-15)
    found = WassersteinNeighbors(3, cost=cost).fit(xs).kneighbors(xs)[0]
    assert_allclose(found, np.sort(expected)[:, :3], rtol=1e-9, atol=1e-15)


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["any", "metric"])
def test_threads_change_no_bit(rng, kind):
    cost, xs = KINDS[kind](rng, 200), counts(rng, 40, 200, 0.1)
    matrices = [kantor.pairwise(xs, cost=cost, threads=count) for count in (1, 3)]
    assert_array_equal(*matrices)
    found = WassersteinNeighbors(2, cost=cost, threads=3).fit(xs).kneighbors(xs, 1)[1]
    assert_array_equal(found[:, 0], kantor.pairwise(xs, xs, cost=cost).argmin(axis=1))


def test_every_form_of_the_data_gives_the_same(rng):
    tree, xs = LabelTree([4, 4, 5, 5, 6, 6, -1]), counts(rng, 5, 4)
    cost, names = tree.matrix(), list("abcd")
    expected = np.abs(tree.subtree_masses(shares(xs)[:, None] - shares(xs))) @ tree.weights
    for rows, ground in [
        (xs.tolist(), cost.astype(int).tolist()),
        (sparse.coo_array(xs), tree),
        (pd.DataFrame(xs, columns=names), pd.DataFrame(cost, names, names)),
        (xs[:, ::-1], cost[::-1, ::-1]),
    ]:
        assert_allclose(kantor.pairwise(rows, cost=ground), expected, atol=1e-14)
    assert kantor.pairwise(np.float32(xs), cost=np.float32(cost)).dtype == np.float32
    with pytest.raises(ValueError, match="xs has the columns of cost in another order"):
        kantor.pairwise(
            pd.DataFrame(xs, columns=names[::-1]), cost=pd.DataFrame(cost, names, names)
        )


def test_a_search_keeps_its_own_cost(rng):
    cost, xs = KINDS["any"](rng, 6), counts(rng, 9, 6)
    search = WassersteinNeighbors(2, cost=cost).fit(xs)
    expected = clone(search).fit(xs).kneighbors()
    cost[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(search)).kneighbors(), expected)
    with pytest.raises(ValueError, match="call fit again"):
        search.set_params(p=2).kneighbors()
    with pytest.raises(ValueError, match="call fit again"):
        WassersteinNeighbors(2, support=range(6)).fit(xs).set_params(cost=cost).kneighbors()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": np.ones((2, 3))}, r"cost must have shape \(bins, bins\)"),
        ({"cost": np.ones((3, 3))}, "xs must have .* each of the 3 bins of cost"),
        ({"cost": [[0, -1], [1, 0]]}, r"negative entry: cost\[0, 1\]"),
        ({"cost": [[0, np.nan], [1, 0]]}, "cost contains NaN"),
        ({"cost": [[0, np.inf], [1, 0]]}, "cost contains an infinite"),
        ({"cost": [[0, 1e200], [1, 0]], "p": 2}, "cost is out of range"),
        ({"cost": [[0, 1e-200], [1, 0]], "p": 2}, "cost is out of range"),
        ({"cost": sparse.eye_array(2)}, "cost is sparse"),
        ({"support": [0, 1]}, "support and cost exclude"),
        ({"metric": "cosine"}, "metric cannot go with cost"),
        ({"projections": 3}, "projections cannot go with cost"),
        ({"a": [None, None]}, "a cannot go with cost"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kantor.pairwise(np.eye(2), **{"cost": 1 - np.eye(2), **options})


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("labels", [60, 50_000])
def test_a_tree_of_any_size_is_a_cost(rng, labels, p):
    parents = np.append(-1, rng.integers(0, np.arange(1, labels)))
    tree = LabelTree(parents, rng.random(labels), rng.integers(0, labels, labels))
    used = rng.permutation(labels)[:30]
    counts = rng.multinomial(12, np.full(30, 1 / 30), 9)
    rows = sparse.csr_array(counts) @ sparse.eye_array(labels, format="csr")[used]
    cost = tree.columns(used)[used]
    expected = kantor.solve(cost**p, counts[:, None] / 12, counts / 12).cost ** (1 / p)

    found = kantor.pairwise(rows, cost=tree, p=p)
    assert_allclose(found, expected, 1e-12)
    assert_array_equal(found, found.T)
    nearest = WassersteinNeighbors(3, cost=tree, p=p).fit(rows).kneighbors(rows)[0]
    assert_allclose(nearest, np.sort(expected)[:, :3], 1e-12)
    options = {"p": p, "epsilon": cost.mean() ** p}
    entropic = kantor.pairwise(counts, cost=cost, **options)
    assert_allclose(kantor.pairwise(rows, cost=tree, **options), entropic, 1e-4)
