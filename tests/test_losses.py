"""Each method for the loss over labels, against the dense solver and independent oracles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax, xlogy

from benchmarks.loss_workloads import corel_batch
from kantor import ConvergenceError
from kantor._labels import methods
from kantor.losses import (
    EmbeddingCost,
    LabelTree,
    MatrixCost,
    OrdinalCost,
    Tags,
    loss_and_gradient,
    wasserstein_loss,
)

from .loss_oracles import LINKS, dense_solver, frogner, random_targets, slope
from .oracles import highs

pytestmark = pytest.mark.kernels


def random_tree(rng, labels):
    parents = np.r_[-1, rng.integers(np.arange(1, 2 * labels))]
    return LabelTree(parents, rng.random(2 * labels) / 3, rng.integers(2 * labels, size=labels))


COSTS = {
    "matrix": lambda rng, k: MatrixCost(rng.random((k, k)) - 0.3),
    "metric": lambda rng, k: MatrixCost(cdist(*[rng.random((k, 3))] * 2)),
    "embedding": lambda rng, k: EmbeddingCost(rng.random((k, 5))),
    "squared": lambda rng, k: EmbeddingCost(rng.random((k, 2)), p=2),
    "ordinal": lambda rng, k: OrdinalCost(rng.random(k)),
    "convex": lambda rng, k: OrdinalCost(rng.random(k), p=2.5),
    "concave": lambda rng, k: OrdinalCost(rng.random(k), p=0.5),
    "tree": random_tree,
}


def losses(*arguments, **options):
    return loss_and_gradient(*arguments, reduction="none", **options)


@pytest.fixture
def natively(monkeypatch):
    """Fail if an example is left to the general solvers."""
    monkeypatch.setattr(methods, "general_losses", lambda *_: pytest.fail("no fast path"))


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize(("labels", "tags"), [(1, 1), (7, 1), (7, 7), (50, 50), (203, 2), (203, 9)])
@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_every_path_equals_the_dense_solver(rng, kind, labels, tags, epsilon):
    cost = COSTS[kind](rng, labels)
    logits, target = 2 * rng.normal(size=(19, labels)), random_targets(rng, 19, labels, tags)
    expected = dense_solver(logits, target, cost.matrix(), epsilon)
    for dtype, rounding, tol in [(np.float64, 1e-10, 1e-6), (np.float32, 2e-6, 1e-4)]:
        values, gradients = losses(logits.astype(dtype), target, cost, epsilon=epsilon)
        assert values.dtype == gradients.dtype == dtype
        assert_allclose(values, expected[0], rtol=rounding, atol=rounding)
        assert_allclose(gradients, expected[1], atol=5 * tol if epsilon else rounding)


@pytest.mark.parametrize("kind", ["embedding", "convex", "tree"])
@pytest.mark.parametrize("epsilon", [None, 0.02])
@pytest.mark.usefixtures("natively")
def test_many_labels_need_no_matrix(rng, monkeypatch, kind, epsilon):
    monkeypatch.setattr(methods, "_CHUNK", 1)
    cost = COSTS[kind](rng, 5003)
    tags = [rng.choice(5003, size, replace=False) for size in [1, 5, 0, 2, *[12] * 9, 0]]
    logits = rng.normal(size=(len(tags), 5003))
    values, gradients = losses(logits, Tags(tags), cost, epsilon=epsilon)
    assert not cost._tables
    assert values[2] == values[-1] == 0
    for k in (0, 1, 3, -2):
        target = np.ones((1, len(tags[k])))
        expected = dense_solver(logits[[k]], target, cost.columns(tags[k]), epsilon)
        assert_allclose(values[k], expected[0][0], rtol=1e-9)
        assert np.abs(gradients[k] - expected[1][0]).sum() < 1e-5


@pytest.mark.usefixtures("natively")
@pytest.mark.parametrize("distinct", [20, 6000])
def test_a_nearly_perfect_prediction_among_many_labels(rng, distinct):
    vectors = rng.normal(size=(distinct, 4))[np.arange(6000) % distinct]
    cost, logits = EmbeddingCost(vectors), np.where(np.arange(6000) < 5, 20.0, 0.0)[None]
    expected, _ = dense_solver(logits, np.ones((1, 5)), cost.columns(range(5)))
    for dtype, rounding in [(np.float64, 1e-13), (np.float32, 1e-6)]:
        assert_allclose(losses(dtype(logits), Tags([range(5)]), cost)[0], expected, atol=rounding)


def test_a_wide_target_among_many_labels_is_solved_on_its_own_columns(rng):
    cost, logits = COSTS["embedding"](rng, 4200), rng.normal(size=(2, 4200))
    tags = [np.arange(100), [7, 9]]
    values, _ = losses(logits, Tags(tags), cost)
    for value, row, labels in zip(values, logits, tags, strict=True):
        expected, _ = dense_solver(row[None], np.ones((1, len(labels))), cost.columns(labels))
        assert_allclose(value, expected[0], rtol=1e-10)


@given(
    seed=st.integers(0, 2**32),
    labels=st.integers(2, 24),
    share=st.floats(0, 1),
    levels=st.sampled_from([2, 5, 10**6]),
    sharpness=st.sampled_from([0, 1, 2]),
)
def test_exact_losses_with_ties_equal_highs_and_have_a_subgradient(
    seed, labels, share, levels, sharpness
):
    rng = np.random.default_rng(seed)
    cost = rng.integers(levels, size=(labels, labels)) / levels
    target = 1.0 * (random_targets(rng, 1, labels, max(share * labels, 1))[0] > 0)
    logits = sharpness * rng.normal(size=labels)
    value, gradient = losses(logits, target, cost)
    masses, target = softmax(logits), target / target.sum()
    assert_allclose(value, highs(cost, masses, target), atol=1e-6)
    # The loss is convex in the masses, so it lies above its tangent.
    other = rng.dirichlet(np.ones(labels))
    assert highs(cost, other, target) >= value + gradient / masses @ (other - masses) - 1e-7


@given(
    seed=st.integers(0, 2**32),
    labels=st.sampled_from([5, 40, 300]),
    tags=st.sampled_from([2, 5, 40]),
    scale=st.sampled_from([1e-25, 1, 1e25]),
    penalty=st.sampled_from([1, 1e6, 1e18]),
    sharpness=st.sampled_from([1, 20, 500]),
    skew=st.sampled_from([1, 30]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_scale_does_not_matter(seed, labels, tags, scale, penalty, sharpness, skew, dtype):
    rng = np.random.default_rng(seed)
    cost = rng.random((labels, labels))
    target = random_targets(rng, 1, labels, tags) ** skew
    logits = (sharpness * rng.normal(size=(1, labels))).astype(dtype)
    # Some labels must not go to the target's lightest one, which the likeliest can serve.
    logits[0, 0] = logits.max() + np.log(labels) + 1
    cost[1::2, np.where(target > 0, target, np.inf).argmin()] *= penalty
    expected, _ = dense_solver(logits, target, cost)
    value, gradient = losses(logits, target, cost * scale)
    assert_allclose(value / scale, expected, rtol=2e-5 if dtype == np.float32 else 1e-9)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(("epsilon", "far"), [(None, 1e8), (None, 1e20), (0.1, 1e5), (0.1, 1e8)])
@pytest.mark.parametrize("tags", [3, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_light_far_label_gets_its_due(rng, epsilon, tags, far, dtype):
    cost, logits = rng.random((40, 40)), dtype(rng.normal(size=40))
    target = np.r_[1 / far, random_targets(rng, 1, 39, tags - 1)[0] * (1 - 1 / far)]
    near, _ = losses(logits, target, cost, epsilon=epsilon)
    cost[:, 0] += far
    assert_allclose(losses(logits, target, cost, epsilon=epsilon)[0], near + 1, rtol=1e-4)


@pytest.mark.parametrize("epsilon", [1e-4, 1e-2, 100])
@pytest.mark.parametrize("tags", [4, 60])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_epsilon(rng, epsilon, tags, dtype):
    cost = COSTS["squared"](rng, 60)
    logits, target = dtype(4 * rng.normal(size=(5, 60))), random_targets(rng, 5, 60, tags)
    expected = dense_solver(logits, target, cost.matrix(), epsilon)
    values, gradients = losses(logits, target, cost, epsilon=epsilon, tol=1e-7)
    assert_allclose(values, expected[0], rtol=1e-6)
    assert_allclose(gradients, expected[1], atol=1e-5)


@pytest.mark.parametrize("tags", [1, 3, 70])
@pytest.mark.parametrize(
    ("relax", "link"),
    [
        ((np.inf, np.inf), "softmax"),
        ((1.0, 1.0), "sigmoid"),
        ((0.05, 2.0), "exp"),
        ((3.0, 0.5), "softmax"),
        ((0.7, np.inf), "sigmoid"),
        ((np.inf, 0.7), "exp"),
    ],
)
def test_frogners_objective_and_its_true_gradient(rng, tags, relax, link):
    cost, logits = rng.random((70, 70)), rng.normal(size=70)
    target = random_targets(rng, 1, 70, tags)[0] * (1 if min(relax) == np.inf else 3)

    def objective(logits):
        return frogner(LINKS[link](logits), target, cost, 0.2, relax)

    value, gradient = losses(logits, target, cost, epsilon=0.2, relax=relax, link=link, tol=1e-9)
    assert_allclose(value, objective(logits), rtol=1e-8)
    direction = rng.normal(size=70)
    assert_allclose(gradient @ direction, slope(objective, logits, direction), rtol=1e-5)


@given(
    seed=st.integers(0, 2**32),
    tags=st.sampled_from([1, 2, 6, 12, 30]),
    epsilon=st.sampled_from([0.003, 0.05, 2]),
    relax=st.sampled_from([0.01, 1, 1000, (0.1, np.inf), (30, 0.1)]),
    link=st.sampled_from(list(LINKS)),
    bias=st.sampled_from([-15, 0, 5]),
)
def test_the_relaxed_fast_path_equals_the_general_solver(seed, tags, epsilon, relax, link, bias):
    rng = np.random.default_rng(seed)
    cost, logits = rng.random((30, 30)), bias + 3 * rng.normal(size=(1, 30))
    target = 2 * random_targets(rng, 1, 30, tags)
    options = {"epsilon": epsilon, "relax": relax, "link": link, "tol": 1e-8}
    value, gradient = losses(logits, target, cost, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(methods, "_solve_natively", lambda *_: None)
        expected = losses(logits, target, cost, **options)
    assert_allclose(value, expected[0], rtol=1e-7, atol=1e-9)
    assert np.abs(gradient - expected[1]).sum() <= 1e-4 * np.abs(expected[1]).sum() + 1e-12


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("relax", [(0.01, 0.01), (1, 1), (0.3, np.inf), (8, 0.002)])
def test_relaxed_dense_targets_in_single_precision(rng, relax, link):
    cost, logits = rng.random((20, 20)) - 0.2, np.float32(3 * rng.normal(size=(3, 20)))
    target, options = rng.random((3, 20)) ** 8, {"epsilon": 0.1, "relax": relax, "link": link}
    value, gradient = losses(logits, target, cost, **options)
    rows = zip(np.float64(logits), target, strict=True)
    assert_allclose(value, [frogner(LINKS[link](z), y, cost, 0.1, relax) for z, y in rows], 1e-4)
    expected = losses(np.float64(logits), target, cost, tol=1e-10, **options)[1]
    assert (np.abs(gradient - expected).sum(axis=1) < 2e-3 * np.abs(expected).sum(axis=1)).all()


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 1e-4), (np.float64, 1e-6)])
def test_the_gradient_is_right_within_tol_of_a_kink(dtype, gap):
    # The first label's surplus crosses to the second, and next to nothing comes back.
    logits = np.log([0.5 + gap / 4, 0.5 - gap / 4]).astype(dtype)
    masses = softmax(logits.astype(float))
    _, gradient = losses(logits, [1, 1], OrdinalCost(2), epsilon=0.05)
    expected = masses.prod() * (1 + 0.05 * np.log((masses[0] - 0.5) / masses[1]))
    assert_allclose(gradient[0], expected, rtol=2e-3)


def test_one_relaxed_label_has_a_closed_form():
    mass, wanted, cost, epsilon, relax = 0.4, 2.0, 0.3, 0.1, np.array([1.5, 0.5])
    moved = np.exp((relax @ np.log([mass, wanted]) - cost - epsilon) / (relax.sum() + epsilon))
    expected = relax @ [mass - moved, wanted - moved] - epsilon * moved
    value, gradient = losses(
        np.log([mass]), [wanted], [[cost]], epsilon=epsilon, relax=relax, link="exp"
    )
    assert_allclose([value, *gradient], [expected, relax[0] * (mass - moved)])


def test_a_large_relax_gives_the_balanced_loss(rng):
    cost, logits, target = rng.random((9, 9)), rng.normal(size=(3, 9)), random_targets(rng, 3, 9, 4)
    relaxed = losses(logits, target, cost, epsilon=0.1, relax=1e6, link="softmax")
    for got, expected in zip(relaxed, losses(logits, target, cost, epsilon=0.1), strict=True):
        assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize("tags", [1, 3, 40])
def test_a_perfect_prediction_and_labels_ruled_out(rng, kind, tags):
    cost, target = COSTS[kind](rng, 40), random_targets(rng, 4, 40, tags)
    with np.errstate(divide="ignore"):
        logits = np.log(target)
    for epsilon in (None, 0.1):
        values, gradients = losses(logits, target, cost, epsilon=epsilon)
        assert_allclose(values, dense_solver(logits, target, cost.matrix(), epsilon)[0], atol=1e-8)
        assert np.isfinite(gradients).all()
        assert not gradients[target == 0].any()


@pytest.mark.threads
@pytest.mark.parametrize(("tags", "epsilon"), [(4, None), (4, 0.05), (150, 0.1)])
def test_threads_and_other_rows_change_no_bit(rng, tags, epsilon):
    cost, target = COSTS["embedding"](rng, 150), random_targets(rng, 500, 150, tags)
    logits = np.float32(rng.normal(size=target.shape))
    alone = losses(logits[5:], target[5:], cost, epsilon=epsilon, threads=1)
    together = losses(logits, target, cost, epsilon=epsilon, threads=3)
    for part, whole in zip(alone, together, strict=True):
        assert_array_equal(part, whole[5:])


@pytest.mark.usefixtures("natively")
@pytest.mark.parametrize("epsilon", [None, 0.02])
def test_corel5k_in_single_precision(rng, epsilon):
    logits, target, cost = corel_batch(rng)
    expected = dense_solver(logits, target.astype(float), cost.matrix(), epsilon)
    values, gradients = losses(logits, target, cost, epsilon=epsilon)
    assert_allclose(values, expected[0], rtol=1e-5)
    assert np.abs(gradients - expected[1]).sum(axis=1).max() < 1e-4


def test_a_dense_target_on_too_many_labels_is_refused():
    with pytest.raises(MemoryError, match="limit of 268,435,456"):
        wasserstein_loss(np.zeros(50_000), np.ones(50_000), EmbeddingCost(np.ones((50_000, 2))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("epsilon", [None, 0.3])
@pytest.mark.parametrize(
    "shape", [(70, 1), (70, 5), (9, 24), (9, 60), (9, 64), (2, 3, 7, 11), (30, 60, 3), (2, 300, 2)]
)
def test_class_indices_in_any_layout_give_the_expected_cost(rng, shape, epsilon, dtype):
    matrix = rng.normal(size=(shape[1], shape[1]))
    logits = dtype(4 * rng.normal(size=shape))
    logits[:, 1:][rng.random(logits[:, 1:].shape) < 0.2] = -np.inf
    target = rng.integers(shape[1], size=shape[:1] + shape[2:])
    is_ignored = rng.random(target.shape) < 0.2

    masses = softmax(np.float64(logits), axis=1) * ~is_ignored[:, None]
    terms = masses * np.moveaxis(matrix.T[target], -1, 1) + (epsilon or 0) * xlogy(masses, masses)
    target[is_ignored] = -100
    np.moveaxis(logits, 1, -1)[is_ignored] = np.nan
    options = {"epsilon": epsilon, "axis": 1, "reduction": "none"}
    losses, gradient = loss_and_gradient(logits, target, MatrixCost(matrix), **options)
    atol = 30 * np.finfo(dtype).eps
    assert_allclose(losses, terms.sum(axis=1), atol=atol, rtol=0)
    assert_allclose(gradient, terms - masses * terms.sum(axis=1, keepdims=True), atol=atol, rtol=0)


@pytest.mark.parametrize("epsilon", [None, 0.1])
@pytest.mark.parametrize("tags", [1, 3, 40])
@pytest.mark.parametrize("by_column", [False, True])
def test_an_offset_in_the_costs_leaves_single_precision_gradients_alone(
    rng, by_column, tags, epsilon
):
    matrix, target = rng.random((40, 40)), random_targets(rng, 3, 40, tags)
    logits = np.float32(rng.normal(size=(3, 40)))
    offset = 1e5 * (np.arange(40) % 2 if by_column else 1)
    gradient = loss_and_gradient(logits, target, matrix + offset, epsilon=epsilon, reduction="sum")[
        1
    ]
    assert_allclose(gradient, dense_solver(logits, target, matrix, epsilon)[1], atol=2e-5)


@pytest.mark.parametrize("labels", [3, 100])
@pytest.mark.parametrize("as_rows", [False, True])
def test_a_confident_mistake_keeps_the_gradient_of_its_likeliest_label(rng, labels, as_rows):
    cost = MatrixCost(rng.random((labels, labels)) * (1 - np.eye(labels)))
    logits = np.float32(rng.normal(size=(8, labels)) + 22 * np.eye(labels)[1])
    target = np.tile(np.eye(labels)[0], (8, 1))
    expected = dense_solver(logits, target, cost.matrix())[1]
    given = target if as_rows else target.argmax(axis=1)
    gradient = loss_and_gradient(logits, given, cost, reduction="sum")[1]
    assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


def test_near_labels_far_from_the_rest_keep_their_cost_in_single_precision():
    cost = EmbeddingCost([0, 0.1, 0.2, 1e4 + 0.001, 1e4 + 0.003])
    logits = np.float32([-np.inf, -np.inf, -np.inf, 0, 0])
    assert wasserstein_loss(logits, 3, cost) == pytest.approx(0.001, rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("boost", [0, 14])
def test_labels_that_tie_up_to_a_constant_give_the_loss_on_a_line(rng, boost, dtype):
    positions, tags = rng.random(6000), Tags(rng.integers(6000, size=(4, 5)))
    logits = dtype(rng.normal(size=(4, 6000)))
    logits[np.arange(4)[:, None], tags.labels] += boost
    found = loss_and_gradient(logits, tags, EmbeddingCost(positions), reduction="none")
    expected = loss_and_gradient(np.float64(logits), tags, OrdinalCost(positions), reduction="none")
    assert_allclose(found[0], expected[0], rtol=200 * np.finfo(dtype).eps)
    assert_allclose(found[1], expected[1], atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("epsilon", [0.02, 0.1])
@pytest.mark.parametrize("noise", [0.05, 0.003])
def test_the_gradient_is_right_near_a_dense_target(rng, noise, epsilon):
    cost = EmbeddingCost(rng.normal(size=(30, 50)) / 10)
    target = softmax(2 * rng.normal(size=(16, 30)), axis=1)
    logits = np.float32(np.log(target) + noise * rng.normal(size=target.shape))
    gradient = loss_and_gradient(logits, target, cost, epsilon=epsilon, reduction="sum")[1]
    expected = dense_solver(logits, target, cost.matrix(), epsilon)[1]
    assert (np.abs(gradient - expected).sum(axis=1) < 0.02 * np.abs(expected).sum(axis=1)).all()


def relative_errors(logits, target, cost, epsilon):
    """Of each gradient, in L1, beside that of the dense solver."""
    expected = dense_solver(logits, target, cost, epsilon, tol=1e-13)[1]
    gradient = losses(logits, target, cost, epsilon=epsilon)[1]
    return np.abs(gradient - expected).sum(axis=1) / np.abs(expected).sum(axis=1)


@pytest.mark.parametrize("epsilon", [0.2, 0.05])
@pytest.mark.parametrize("crossing", [0, 1e-6, 5e-5])
@pytest.mark.parametrize("labels", [4, 40, 80])
def test_the_gradient_is_right_when_little_mass_crosses_between_groups(
    rng, labels, crossing, epsilon
):
    # Within each group the prediction is far from the target, but their totals nearly agree.
    cost = cdist(*[rng.random((labels, 2)) + 2 * (np.arange(labels) % 2)[:, None]] * 2)
    sides = rng.dirichlet(np.ones(labels // 2), (2, 8, 2)).swapaxes(2, 3)
    masses = (sides[0] * [0.5 + crossing, 0.5 - crossing]).reshape(8, labels)
    target = sides[1].reshape(8, labels) / 2
    assert relative_errors(np.float32(np.log(masses)), target, cost, epsilon).max() < 3e-3


def test_gradients_under_widely_spread_costs(rng):
    cost = EmbeddingCost(rng.normal(size=(100, 3)) / np.sqrt(6)).matrix()
    logits, target = rng.normal(size=(2, 64, 100))
    assert relative_errors(np.float32(logits), softmax(target, axis=1), cost, 0.05).max() < 2e-3


@pytest.mark.parametrize("rest", [1e-3, 1e-5])
def test_the_gradient_is_right_for_a_target_that_is_nearly_one_label(rng, rest):
    target = np.c_[np.ones(16), rest * rng.uniform(0.5, 1, (16, 2))]
    logits = np.float32(np.log(target) + 0.03 * rng.normal(size=target.shape))
    expected = losses(np.float64(logits), target, OrdinalCost(3), epsilon=0.05, tol=1e-13)[1]
    gradient = losses(logits, target, OrdinalCost(3), epsilon=0.05)[1]
    assert (np.abs(gradient - expected).sum(axis=1) < 5e-3 * np.abs(expected).sum(axis=1)).all()


@pytest.mark.parametrize("labels", [1, 2, 9, 33, 300])
@pytest.mark.parametrize("widths", ["ff", "fd", "df", "dd"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_dense_targets_on_a_line_give_the_area_between_the_cdfs(rng, labels, widths, reduction):
    positions = np.sort(rng.integers(50, size=labels)) / 7
    logits = rng.normal(size=(6, labels)).astype(widths[0])
    target = (9 * random_targets(rng, 6, labels, labels // 2 + 1)).astype(widths[1])
    masses = softmax(np.float64(logits), axis=1)
    flows = np.cumsum(masses - target / target.sum(1, float, keepdims=True), axis=1)[:, :-1]
    areas = np.abs(flows) @ np.diff(positions)
    f = np.c_[np.zeros(6), -np.cumsum(np.sign(flows) * np.diff(positions), axis=1)]
    slopes = masses * (f - (masses * f).sum(axis=1, keepdims=True))
    value, gradient = loss_and_gradient(logits, target, OrdinalCost(positions), reduction=reduction)
    divisor, atol = 6 if reduction == "mean" else 1, 100 * np.finfo(widths[0]).eps
    assert_allclose(value, areas if reduction == "none" else areas.sum() / divisor, atol=atol)
    assert_allclose(gradient, slopes / divisor, atol=atol)


def test_only_the_callers_tol_has_to_be_within_reach(rng, monkeypatch):
    cost, logits, target = rng.random((9, 9)), rng.normal(size=(2, 9)), random_targets(rng, 2, 9, 9)
    solve = methods.general_losses

    def limited(logits, targets, cost, settings):
        if settings.tol < 1e-6:
            raise ConvergenceError("out of reach")
        return solve(logits, targets, cost, settings)

    monkeypatch.setattr(methods, "_solve_natively", lambda *_: None)
    monkeypatch.setattr(methods, "general_losses", limited)
    expected, _ = dense_solver(logits, target, cost, 0.1)
    assert_allclose(losses(np.float32(logits), target, cost, epsilon=0.1)[0], expected, atol=1e-6)
    with pytest.raises(ConvergenceError):
        losses(logits, target, cost, epsilon=0.1, tol=1e-7)


def test_a_relaxed_gradient_through_a_softmax_under_a_far_heavier_target(rng):
    points = rng.normal(size=(90, 1))
    points[0] += 20
    cost = cdist(points, points)
    logits = 0.1 * rng.normal(size=(8, 90)).astype(np.float32)
    target = rng.lognormal(size=(8, 90))
    options = {"epsilon": 1.5, "relax": 60.0, "link": "softmax"}
    found = losses(logits, np.float32(target), cost, **options)[1]
    expected = losses(np.float64(logits), target, cost, tol=1e-12, **options)[1]
    assert (abs(found - expected).sum(axis=1) < 3e-4 * abs(expected).sum(axis=1)).all()
