"""The forms that the arguments of the loss may take, and the ground costs."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, squareform
from scipy.special import expit, softmax

from kantor.losses import (
    EmbeddingCost,
    GroundCost,
    LabelTree,
    MatrixCost,
    OrdinalCost,
    Tags,
    loss_and_gradient,
    wasserstein_loss,
)

from .oracles import highs

COST = np.array([[0, 1, 4, 2], [2, 0, 1, 3], [1, 5, 0, 1], [3, 1, 2, 0]])
LOGITS = np.array([[1, 0, 2, -1], [0, 0, 3, 1], [2, 1, 0, 0]])
HOT = np.array([[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]])
EXPECTED = [highs(COST, softmax(LOGITS[0]), HOT[0] / 2), 0, softmax(LOGITS[2]) @ COST[:, 1]]


@pytest.mark.parametrize(
    "target",
    [
        HOT,
        HOT.tolist(),
        HOT > 0,
        np.asfortranarray(HOT * 0.3),
        pd.DataFrame(HOT),
        sparse.csc_array(HOT),
        sparse.coo_matrix(([1, 1, 2, 0, 5], ([0, 0, 0, 1, 2], [0, 0, 3, 2, 1])), shape=(3, 4)),
        Tags([[3, 0], [], [1]]),
        Tags(pd.Series([{0, 3}, set(), {1}])),
        Tags(np.array([[0, -100, 3], [-100] * 3, [1, 1, -100]], np.int8)),
    ],
)
def test_every_form_of_target_and_a_row_with_no_label(target):
    assert_allclose(wasserstein_loss(LOGITS, target, COST, reduction="none"), EXPECTED)
    assert_allclose(wasserstein_loss(LOGITS, target, COST, reduction="sum"), sum(EXPECTED))
    mean, gradient = loss_and_gradient(pd.DataFrame(LOGITS), target, COST.tolist())
    assert_allclose(mean, sum(EXPECTED) / 2)
    assert_allclose(gradient, loss_and_gradient(LOGITS, HOT, COST, reduction="sum")[1] / 2)
    assert gradient.any(axis=1).tolist() == [True, False, True]


def test_class_indices_and_ignored_rows():
    logits = np.where([[True], [False], [True]], LOGITS, np.nan)
    expected = (softmax(LOGITS, axis=1) * COST.T[[3, 0, 1]]).sum(axis=1) * [1, 0, 1]
    for target in ([3, 255, 1], np.uint8([3, 255, 1]), pd.Series([3.0, 255.0, 1.0])):
        got = wasserstein_loss(logits, target, COST, ignore_index=255, reduction="none")
        assert_allclose(got, expected)
    assert wasserstein_loss(logits, [-100] * 3, COST) == 0
    assert wasserstein_loss(np.zeros((0, 4)), np.zeros(0, int), COST) == 0


def test_with_relax_a_row_with_no_label_pays_for_all_its_mass():
    options = {"epsilon": 0.1, "relax": (2, 3)}
    values, gradients = loss_and_gradient(LOGITS, HOT, COST, reduction="none", **options)
    masses = expit(LOGITS[1])
    assert_allclose(values[1], 2 * masses.sum())
    assert_allclose(gradients[1], 2 * masses * (1 - masses))
    assert_allclose(
        wasserstein_loss(LOGITS, Tags([[0, 3], [], [1]]), COST, **options), values.mean()
    )
    assert_allclose(wasserstein_loss(LOGITS, [-100, -100, 1], COST, **options), values[2])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_may_hold_the_labels(rng, axis):
    logits, classes = rng.normal(size=(2, 3, 4)), rng.integers(4, size=(2, 3))
    masses, costs = softmax(logits, axis=-1), COST.T[classes]
    expected = (masses * costs).sum(axis=-1)
    slopes = np.moveaxis(masses * (costs - expected[..., None]), -1, axis)
    moved, hot = (np.moveaxis(array, -1, axis) for array in (logits, np.eye(4)[classes]))
    for target in (classes, hot, Tags(np.expand_dims(classes, axis))):
        values, gradient = loss_and_gradient(moved, target, COST, axis=axis, reduction="none")
        assert_allclose(values, expected)
        assert_allclose(gradient, slopes)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"target": [0, 4, 1]}, ValueError, r"between 0 and 3: target\[1\] is 4"),
        ({"target": [0, -1, 1]}, ValueError, r"target\[1\] is -1"),
        ({"target": [0, 0.5, 1]}, ValueError, "target must hold whole numbers"),
        ({"target": ["a", "b", "c"]}, TypeError, "target must be an array of real"),
        ({"target": None}, TypeError, "target must be"),
        ({"target": HOT[:, :2]}, ValueError, "wrap lists of labels in Tags"),
        ({"target": -HOT}, ValueError, "target has a negative weight"),
        ({"target": HOT * np.nan}, ValueError, "target contains NaN"),
        ({"target": sparse.csr_array(-HOT)}, ValueError, "target must have finite"),
        ({"target": sparse.csr_array(HOT[:2])}, ValueError, "sparse target needs"),
        ({"target": Tags([[0], [1]])}, ValueError, "tags of shape"),
        ({"logits": LOGITS[:, :3]}, ValueError, "3 labels along axis -1, and cost has 4"),
        ({"logits": np.where(HOT, np.nan, 0)}, ValueError, r"NaN: logits\[0, 0\]"),
        ({"logits": np.float32(np.where(HOT, np.inf, 0))}, ValueError, r"logits contains \+inf"),
        ({"logits": LOGITS - np.inf}, ValueError, "all -inf"),
        ({"cost": COST[:3]}, ValueError, r"shape \(K, K\)"),
        ({"cost": COST + np.inf}, ValueError, "cost contains an infinite"),
        ({"cost": COST * 1e300, "logits": np.float32(LOGITS)}, OverflowError, "for float32"),
        ({"axis": 2}, ValueError, "no axis 2"),
        ({"epsilon": 0}, ValueError, "epsilon must be"),
        ({"relax": 1}, ValueError, "relax needs epsilon"),
        ({"epsilon": 1, "relax": (np.inf, 1)}, ValueError, "no label in row 1"),
        (
            {"epsilon": 1, "relax": 1, "link": "exp", "logits": LOGITS * 999},
            ValueError,
            "too large",
        ),
        ({"link": "sigmoid"}, ValueError, "needs relax"),
        ({"reduction": "max"}, ValueError, "reduction must be one of"),
        ({"ignore_index": None}, TypeError, "ignore_index must be an integer"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        wasserstein_loss(**{"logits": LOGITS, "target": HOT, "cost": COST, **changes})


@pytest.mark.kernels
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_embedding_costs_equal_scipys(rng, metric, p):
    vectors = rng.normal(size=(75, 6))
    expected = cdist(vectors, vectors, metric) * (1 - np.eye(75))
    cost = EmbeddingCost(vectors, p=p, metric=metric)
    assert_allclose(cost.matrix(), expected**p, rtol=1e-11)
    assert_allclose(cost._table(np.dtype(np.float32))[:, :75], expected**p, rtol=1e-4)


@pytest.mark.parametrize(("offset", "scale"), [(2.0**40, 1), (0, 1e-200), (0, 1e200), (0, 1e-10)])
def test_embeddings_may_lie_anywhere(offset, scale):
    cost = EmbeddingCost(np.array([[0, 0], [3, 4], [6, 8]]) * scale + offset)
    assert_allclose(cost.columns([0])[:, 0], np.array([0, 5, 10]) * scale)
    if 1e-30 < scale < 1e30:
        assert_allclose(wasserstein_loss(np.zeros(3, np.float32), 0, cost), 5 * scale, rtol=1e-6)


def test_a_tree_has_the_lengths_of_its_paths(rng):
    names = rng.permutation(60)
    parents, weights = np.full(60, -1), rng.random(60)
    parents[names[1:]] = names[rng.integers(np.arange(1, 60))]
    graph = sparse.coo_array((weights[names[1:]], (names[1:], parents[names[1:]])), (60, 60))
    distances = shortest_path(graph.tocsr(), directed=False)
    leaves, some = np.setdiff1d(names, parents), rng.integers(60, size=20)
    assert_allclose(LabelTree(parents, weights).matrix(), distances[np.ix_(leaves, leaves)])
    tree = LabelTree(parents, weights, some)
    assert_allclose(tree.matrix(), distances[np.ix_(some, some)])
    a, b = rng.dirichlet(np.ones(20), 2)
    assert_allclose(abs(tree.subtree_masses([a - b])) @ tree.weights, highs(tree.matrix(), a, b))


def test_subtree_masses_at_the_ends_of_the_range():
    star = LabelTree([3, 3, 3, -1])
    masses = [[1.7e308, 1.7e308, -1.7e308], [5e-324, 5e-324, 0]]
    assert star.subtree_masses(masses).tolist() == [[*masses[0], 1.7e308], [*masses[1], 1e-323]]
    with pytest.raises(OverflowError, match="masses"):
        star.subtree_masses([1.7e308, 1.7e308, 0])
    with pytest.raises(ValueError, match=r"masses\[1, 0\] is inf"):
        star.subtree_masses([[1, 2, 3], [np.inf, -np.inf, 0]])


def test_costs_and_masses_at_the_ends_of_the_range_are_refused():
    swap = 1 - np.eye(2)
    with pytest.raises(ValueError, match="costs between labels are too small"):
        wasserstein_loss([0.0, 0.0], 1, 1e-310 * swap)
    with pytest.raises(OverflowError, match="costs between labels are too large"):
        wasserstein_loss([0.0, 0.0], 1, 1.7e308 * swap)
    with pytest.raises(OverflowError, match="too far apart"):
        OrdinalCost([-1.7e308, 1.7e308])
    with pytest.raises(OverflowError, match="target has a weight too large"):
        wasserstein_loss([0.0, 0.0], [1e300, 1], swap, epsilon=0.1, relax=1)


def test_a_tree_may_be_one_long_path(rng):
    chain = LabelTree(np.arange(-1, 49_999), labels=np.arange(50_000))
    logits, target = rng.normal(size=50_000), rng.random(50_000)
    expected = np.abs(np.cumsum(softmax(logits) - target / target.sum())).sum()
    for cost in (chain, OrdinalCost(50_000)):
        assert_allclose(wasserstein_loss(logits, target, cost), expected, rtol=1e-9)


def test_trees_from_paths_and_from_a_linkage(rng):
    paths = [("a", "x"), ("b", "x"), ("a", "y"), ("a", None)]
    expected = [[0, 3, 1, 0.5], [3, 0, 3, 2.5], [1, 3, 0, 0.5], [0.5, 2.5, 0.5, 0]]
    for form in (paths, pd.DataFrame(paths), pd.DataFrame(paths, dtype="string")):
        assert_allclose(LabelTree.from_paths(form, decay=0.5).matrix(), expected)
    linkage = hierarchy.linkage(rng.random((30, 2)), "average")
    assert_allclose(
        LabelTree.from_linkage(linkage).matrix(), squareform(hierarchy.cophenet(linkage))
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LabelTree([-1, 2, 1]), "form a cycle"),
        (lambda: LabelTree([-1, 1]), "form a cycle"),
        (lambda: LabelTree([-1, -1]), "one root"),
        (lambda: LabelTree([-1, 5]), r"parents\[1\] is 5"),
        (lambda: LabelTree([-1, 0], [0, -1]), "negative length"),
        (lambda: LabelTree([-1, 0], [1]), "weights must have shape"),
        (lambda: LabelTree([-1, 0], labels=[2]), r"labels\[0\] is 2"),
        (lambda: LabelTree.from_paths(["animal/cat"]), "sequence of names"),
        (lambda: LabelTree.from_linkage([[0, 1, 2, 2], [2, 3, 1, 3]]), "lower than"),
        (lambda: EmbeddingCost([[0, 0], [1, 1]], metric="cosine"), "zero vector"),
        (lambda: EmbeddingCost([[np.nan]]), "vectors contains NaN"),
        (lambda: EmbeddingCost([0, 1e200], p=2), "too large for float64"),
        (lambda: OrdinalCost(0), "positions must be at least 1"),
        (lambda: OrdinalCost(3, p=0), "p must be"),
        (lambda: OrdinalCost(3).columns([3]), r"labels\[0\] is 3"),
    ],
)
def test_bad_costs_are_named(make, message):
    with pytest.raises((ValueError, TypeError, OverflowError), match=message):
        make()


@pytest.mark.parametrize(
    "kind", [MatrixCost, EmbeddingCost, lambda x: LabelTree([3, 3, 3, -1], x[0])]
)
def test_a_cost_keeps_its_own_copy_and_pickles(kind):
    given = COST.astype(float)
    cost, expected = kind(given), kind(COST).matrix()
    given += 1
    assert isinstance(cost, GroundCost)
    assert_array_equal(pickle.loads(pickle.dumps(cost)).matrix(), expected)


def test_the_module_loads_no_framework():
    code = "import sys, kantor.losses; assert not {'torch', 'jax', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("read", [MatrixCost, lambda cost: wasserstein_loss([0.0, 0.0], 0, cost)])
def test_a_matrix_that_would_be_misread_is_refused(read):
    with pytest.raises(TypeError, match="cost is sparse"):
        read(sparse.csr_array(np.eye(2)))
    with pytest.raises(ValueError, match="same names for its rows and its columns"):
        read(pd.DataFrame([[1, 0], [0, 1]], index=["a", "b"], columns=["b", "a"]))


def test_errors_give_the_place_among_spatial_axes():
    logits, target, cost = np.zeros((2, 4, 3)), np.zeros((2, 3), int), OrdinalCost(4)
    with pytest.raises(ValueError, match=r"target\[1, 2\] is 7"):
        wasserstein_loss(logits, [[0, 0, 0], [0, 0, 7]], cost, axis=1)
    logits[1, 3, 2] = np.nan
    with pytest.raises(ValueError, match=r"logits\[1, 3, 2\] is nan"):
        wasserstein_loss(logits, target, cost, axis=1)
    with pytest.raises(
        ValueError, match=r"logits\[5, 3\] is nan, with the examples of shape \(2, 3"
    ):
        wasserstein_loss(logits, np.ones(logits.shape), cost, axis=1)
    for bad, message in ((np.inf, r"\+inf"), (-np.inf, "all -inf")):
        logits[1, :, 2] = bad
        with pytest.raises(ValueError, match=message):
            wasserstein_loss(logits, target, cost, axis=1)


@pytest.mark.parametrize("labels", [4, 50])
def test_the_one_pass_methods_name_bad_input_and_skip_empty_rows(labels):
    logits, target, cost = np.zeros((2, labels)), np.ones((2, labels)), OrdinalCost(labels)
    for bad, message in [(-1, "negative weight"), (np.nan, "NaN"), (np.inf, "infinite")]:
        with pytest.raises(ValueError, match=message):
            wasserstein_loss(logits, np.where(np.eye(2, labels), bad, target), cost)
    for bad in (-1, labels, 2**32, np.uint64(2**64 - 100)):
        with pytest.raises(ValueError, match="must lie between"):
            wasserstein_loss(logits, np.array([bad, bad]), cost)
    for given in (target, [0, 1]):
        with pytest.raises(ValueError, match=rf"logits\[1, {labels - 1}\] is nan"):
            wasserstein_loss(np.r_[logits.flat[1:], np.nan].reshape(2, labels), given, cost)
    target = np.eye(2, labels) * [[1], [0]]
    assert wasserstein_loss(logits, target, cost) == pytest.approx((labels - 1) / 2)
