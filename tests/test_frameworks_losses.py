"""The loss over labels in torch and JAX."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kantor
from benchmarks.datasets import load
from benchmarks.loss_workloads import corel_cost
from kantor.losses import EmbeddingCost, OrdinalCost, Tags, loss_and_gradient, wasserstein_loss

from .loss_oracles import random_targets

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
nn = pytest.importorskip("kantor.nn")

OPTIONS = [
    {},
    {"epsilon": 0.2, "tol": 1e-10},
    {"epsilon": 0.2, "tol": 1e-10, "relax": (1, 2)},
    {"epsilon": 0.2, "tol": 1e-10, "relax": (np.inf, 2), "link": "exp"},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_gradients_in_the_logits_the_target_and_the_cost(rng, options, reduction):
    arrays = rng.normal(size=(3, 5)), rng.uniform(0.1, 1, (3, 5)), rng.random((5, 5))
    assert torch.autograd.gradcheck(
        lambda *tensors: wasserstein_loss(*tensors, reduction=reduction, **options),
        [torch.tensor(array, requires_grad=True) for array in arrays],
        fast_mode=True,
    )


@pytest.mark.parametrize("options", OPTIONS[:3])
def test_the_gradient_in_a_target_is_finite_where_it_has_no_mass(rng, options):
    target = torch.tensor([[1.0, 0, 0, 2], [0, 0, 0, 0]], requires_grad=True)
    wasserstein_loss(torch.zeros(2, 4), target, OrdinalCost(4), **options).backward()
    assert target.grad.isfinite().all()
    assert target.grad[0].any()


@pytest.mark.parametrize("shape", [(5,), (4, 5), (2, 5, 3, 4)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_module_follows_the_conventions_of_torch(rng, shape, reduction):
    # With the 0/1 cost, the loss is one less the mass of the true label.
    axis = min(len(shape) - 1, 1)
    logits = torch.tensor(rng.normal(size=shape), requires_grad=True)
    target = torch.tensor(rng.integers(5, size=shape[:axis] + shape[axis + 1 :]))
    target.view(-1)[1::3] = 7
    options = {"reduction": reduction, "ignore_index": 7}
    got = nn.WassersteinLoss(1 - torch.eye(5), **options).to("cpu")(logits, target)
    expected = torch.nn.NLLLoss(**options)(logits.softmax(axis) - 1, target)
    seed = torch.tensor(rng.random(expected.shape))
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits, seed) for x in (got, expected)))


def test_sparse_tensors_and_tags_equal_multi_hot_rows(rng):
    hot = torch.tensor([[1.0, 0, 1], [0, 0, 0], [0, 1, 0]])
    criterion, logits = nn.WassersteinLoss(OrdinalCost(3)), torch.tensor(rng.normal(size=(3, 3)))
    padded = torch.tensor([[0, 2], [-100, -100], [1, -100]])
    ragged = [row[row >= 0] for row in padded]
    for target in (hot.to_sparse(), hot.bool(), Tags(padded), Tags(ragged)):
        assert criterion(logits, target) == criterion(logits, hot)


def test_a_parameter_is_registered_and_learned():
    criterion = copy.deepcopy(nn.WassersteinLoss(torch.nn.Parameter(1 - torch.eye(2)))).double()
    criterion(torch.zeros(1, 2), torch.tensor([1])).backward()
    assert_allclose(dict(criterion.named_parameters())["cost"].grad, [[0, 0.5], [0, 0.5]])


def test_no_gradient_is_dropped_in_silence():
    with pytest.raises(TypeError, match="vectors requires a gradient"):
        EmbeddingCost(torch.ones(3, 2, requires_grad=True))
    logits = torch.zeros(3, requires_grad=True)
    loss = wasserstein_loss(logits, 0, OrdinalCost(3))
    (gradient,) = torch.autograd.grad(loss, logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        gradient.square().sum().backward()


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode_raises():
    with torch.autograd.forward_ad.dual_level():
        logits = torch.autograd.forward_ad.make_dual(torch.zeros(3), torch.ones(3))
        with pytest.raises(NotImplementedError, match="logits has a tangent"):
            wasserstein_loss(logits, 0, OrdinalCost(3))


@pytest.mark.parametrize("target", [[0, 2], [[1, 0, 1], [0, 1, 0]]])
def test_every_way_of_asking_torch_gives_one_gradient(rng, target):
    logits = torch.tensor(rng.normal(size=(2, 3)), requires_grad=True)
    expected = loss_and_gradient(logits, target, OrdinalCost(3))[1]

    def loss(logits):
        return wasserstein_loss(logits, target, OrdinalCost(3))

    value = loss(logits)
    for count in (1, 2, 3):
        value.backward(retain_graph=count < 3)
        assert_allclose(logits.grad, count * expected)
    assert_allclose(torch.autograd.grad(loss(logits).div_(4), logits)[0], expected / 4)
    assert_allclose(torch.func.grad(loss)(logits.detach()), expected)
    _, pull = torch.func.vjp(loss, logits.detach())
    with torch.no_grad():
        assert_allclose(pull(torch.tensor(2.0).double())[0], 2 * expected)


@pytest.mark.parametrize("platforms", [["cpu"], ["cpu", "cuda"]])
def test_both_kinds_of_jax_callback(rng, monkeypatch, platforms):
    monkeypatch.setattr("kantor._autodiff.jax.backends", lambda: dict.fromkeys(platforms))
    logits, target, cost = rng.normal(size=(2, 3)), [0, 2], OrdinalCost(3)
    function = jax.grad(lambda logits: 3 * wasserstein_loss(logits, target, cost))
    with jax.enable_x64():
        assert_allclose(jax.jit(function)(logits), 3 * loss_and_gradient(logits, target, cost)[1])
        with pytest.raises((TypeError, ValueError), match=r"(?i)jvp"):
            jax.grad(lambda logits: function(logits).std())(logits)


def test_half_precision_is_widened():
    logits = torch.zeros(1, 4, dtype=torch.bfloat16, requires_grad=True)
    loss = nn.WassersteinLoss(OrdinalCost(4))(logits, torch.tensor([0]))
    loss.backward()
    assert (loss.dtype, loss.item()) == (torch.float32, 1.5)
    assert logits.grad.tolist() == [[-0.375, -0.125, 0.125, 0.375]]


def test_single_precision_training_on_corel5k_has_finite_gradients():
    data = load("corel5k")
    features, tags = torch.tensor(data["X_train"]).float(), torch.tensor(data["Y_train"])
    weights = torch.zeros(499, 374, requires_grad=True)
    criterion, history = nn.WassersteinLoss(corel_cost(data), epsilon=0.02), []
    for step in range(90):
        rows = slice(step % 45, None, 45)
        loss = criterion(features[rows] @ weights, tags[rows])
        (gradient,) = torch.autograd.grad(loss, weights)
        assert gradient.isfinite().all()
        weights.data -= 0.1 * gradient.sign()
        history.append(loss.item())
    assert np.mean(history[-10:]) < history[0] - 0.1


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_sinkhorn_module_reduces_the_divergence(rng, reduction):
    x, y = torch.tensor(rng.normal(size=(2, 3, 8, 2)), requires_grad=True)
    got = nn.SinkhornLoss(epsilon=0.5, p=1, reduction=reduction)(x, y)
    each = kantor.sinkhorn_divergence(x, y, epsilon=0.5, p=1)
    expected = {"mean": each.mean(), "sum": each.sum(), "none": each}[reduction]
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), x) for v in (got, expected)))


@pytest.mark.parametrize("form", ["classes", "dense", "tags", "sparse"])
def test_jax_under_jit_grad_and_vmap(rng, form):
    logits, cost = np.float32(rng.normal(size=(2, 4, 6))), OrdinalCost(6, p=2)
    target = {
        "classes": np.array([0, -100, 5, 2]),
        "dense": np.float32(random_targets(rng, 4, 6, 3)),
        "tags": Tags(np.array([[0, 1], [2, -100], [5, 3], [-100, -100]])),
        "sparse": sparse.csr_array(random_targets(rng, 4, 6, 2)),
    }[form]

    def loss(logits, traced):
        return wasserstein_loss(logits, target if traced is None else traced, cost)

    mapped = jax.jit(jax.vmap(jax.value_and_grad(loss), in_axes=(0, None)))
    values, gradients = mapped(logits, None if form == "sparse" else target)
    for k in range(2):
        expected = loss_and_gradient(logits[k], target, cost)
        assert_allclose(values[k], expected[0], rtol=1e-6)
        assert_allclose(gradients[k], expected[1], atol=1e-6)


@pytest.mark.parametrize("cost_axis", [None, 0])
def test_jax_gives_each_example_its_gradient_in_the_cost(rng, cost_axis):
    logits, classes = np.float32(rng.normal(size=(3, 4))), np.array([2, 0, 3])
    costs = np.float32(rng.random((3, 4, 4)))
    function = jax.vmap(jax.value_and_grad(wasserstein_loss, argnums=2), (0, 0, cost_axis))
    values, plans = function(logits, classes, costs[0] if cost_axis is None else costs)
    expected = np.asarray(jax.nn.softmax(logits))[:, :, None] * np.eye(4)[classes][:, None]
    assert_allclose(plans, expected, atol=1e-6)
    assert_allclose(values, (expected * (costs if cost_axis == 0 else costs[0])).sum((1, 2)), 1e-5)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_jax_maps_over_images_of_class_indices(rng, axes, reduction):
    logits, target = np.float32(rng.normal(size=(3, 2, 4, 5))), rng.integers(-1, 4, (3, 2, 5))
    cost, weights = OrdinalCost(4, p=2), np.float32(rng.random((2, 5)))
    options = {"axis": 1, "ignore_index": -1, "reduction": reduction}

    def total(logits, target, cost=cost):
        return (wasserstein_loss(logits, target, cost, **options) * weights).sum()

    def mapped(function):
        given = [
            array if axis == 0 else array[0]
            for array, axis in zip((logits, target), axes, strict=True)
        ]
        return jax.jit(jax.vmap(jax.value_and_grad(function), axes))(*given)

    # A bare matrix takes the way of rows, which has nothing in common with that of classes.
    by_rows = mapped(lambda logits, target: total(logits, target, cost.matrix()))
    for found, expected in zip(mapped(total), by_rows, strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
