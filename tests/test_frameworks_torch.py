"""torch: gradients against finite differences, and the contexts that models run in."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.testing import assert_close

import kantor
from kantor import losses

TIGHT = {"epsilon": 0.3, "tol": 1e-13}
OPTIONS = [
    {},
    {"mass": 0.6},
    TIGHT,
    TIGHT | {"epsilon": 0.02},
    TIGHT | {"mass": 0.6},
    TIGHT | {"mass": 0.95},
    TIGHT | {"relax": 0.8},
    TIGHT | {"relax": (np.inf, 0.4)},
]
DISTANCES = {
    "wasserstein": kantor.wasserstein,
    "divergence": partial(kantor.sinkhorn_divergence, **TIGHT),
    "relaxed divergence": partial(kantor.sinkhorn_divergence, relax=0.5, **TIGHT),
    "sliced": partial(kantor.sliced_wasserstein, projections=5, rng=0),
}
gradcheck = partial(torch.autograd.gradcheck, atol=1e-7, rtol=1e-5)


@pytest.fixture
def leaves(rng):
    return lambda *shapes: [
        torch.tensor(rng.uniform(0.2, 1.2, shape), requires_grad=True) for shape in shapes
    ]


def both(transport):
    return transport.cost, transport.objective


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    "shapes",
    [[(4, 5), 4, 5], [(3, 17), (2, 3), 17], [(3, 4), (2, 3), 4], [(2, 1, 3, 4), (2, 3), (2, 2, 4)]],
    ids=str,
)
def test_gradients_on_a_matrix(leaves, options, shapes):
    def solve(cost, a, b):
        if "mass" in options or "relax" in options:
            return both(kantor.solve(cost, a / 2 + 0.2, b / 3 + 0.2, **options))
        return both(kantor.solve(cost, a.softmax(-1), b.softmax(-1), **options))

    assert gradcheck(solve, leaves(*shapes))


@pytest.mark.parametrize("options", [{}, TIGHT, TIGHT | {"relax": 0.8}], ids=str)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("p", [1, 2, 2.7])
def test_gradients_on_points(leaves, options, metric, p):
    def solve(x, y, a, b):
        return both(
            kantor.solve_points(x, y, a.softmax(-1), b.softmax(-1), p=p, metric=metric, **options)
        )

    x, y, a, b = leaves((2, 5, 10), (4, 10), 5, 4)
    assert gradcheck(solve, [x, y, a, b], fast_mode=True)


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("p", [1.3, 2])
@pytest.mark.parametrize("shapes", [[5, 4, 5, 4], [(2, 5, 2), (4, 2), 5, (2, 4)]], ids=str)
def test_gradients_of_the_distances(leaves, name, p, shapes):
    assert gradcheck(partial(DISTANCES[name], p=p), leaves(*shapes))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_gradient_at_a_zero_weight_is_the_one_sided_derivative(rng, options):
    cost = torch.tensor(rng.random((4, 5)))
    a, b = (
        torch.tensor([0.3, 0, 0.45, 0.25]).double(),
        torch.tensor([0.2, 0.1, 0, 0.33, 0.37]).double(),
    )
    a, b = a / a.sum(), b / b.sum()
    moves = torch.tensor([-1.0, 1, 0, 0]).double(), torch.tensor([0, -0.5, 0.5, 0, 0]).double()
    step = torch.zeros((), dtype=torch.float64, requires_grad=True)
    solve = lambda t: both(kantor.solve(cost, a + t * moves[0], b + t * moves[1], **options))  # noqa: E731
    for value, moved in zip(solve(step), solve(1e-8), strict=True):
        (slope,) = torch.autograd.grad(value, step, retain_graph=True)
        assert_close(slope, (moved - value.detach()) / 1e-8, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("shift", [0, 1])
def test_gradients_are_finite_at_coincident_points_and_zero_weights(name, p, shift):
    x = torch.tensor(
        [[0.0, 0], [0, 0], [1, 2], [1e9, 1e9]], dtype=torch.float64, requires_grad=True
    )
    y = (x.detach() + shift * torch.eye(4, 2)).requires_grad_()
    a = torch.tensor([1.0, 1, 2, 0], dtype=torch.float64, requires_grad=True)
    for gradient in torch.autograd.grad(DISTANCES[name](x, y, a, a, p=p), (x, y, a)):
        assert gradient.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("ratio", [1e3, 0.1, 1e-3, 1e-5])
def test_default_gradient_of_the_entropic_cost(rng, dtype, ratio):
    x, y = torch.tensor(rng.normal(size=(2, 300, 2))).unbind()
    a = torch.tensor(rng.uniform(0.5, 1.5, 300))
    a /= a.sum()

    def gradient(dtype, **options):
        points = x.to(dtype, copy=True).requires_grad_()
        kantor.solve_points(
            points, y.to(dtype), a.to(dtype), epsilon=4 * ratio, **options
        ).cost.backward()
        return points.grad.double()

    expected = gradient(torch.float64, tol=1e-9)
    error = (gradient(dtype) - expected).norm() / expected.norm()
    assert error < (1e-2 if dtype == torch.float32 else 1e-4)


@pytest.mark.parametrize("options", [{}, TIGHT], ids=str)
def test_the_plan_is_a_constant_and_apply_is_linear(leaves, options):
    cost, v = leaves((2, 3, 4), (4, 2))
    transport = kantor.solve(cost, **options)
    constants = [
        transport.plan(),
        *transport.potentials,
        transport.marginal_error,
        transport.iterations,
    ]
    assert all(torch.is_tensor(constant) and not constant.requires_grad for constant in constants)
    assert gradcheck(transport.apply, [v])


@pytest.mark.parametrize("name", DISTANCES)
def test_second_derivatives_raise(leaves, name):
    x, y = leaves((4, 2), (5, 2))
    (gradient,) = torch.autograd.grad(DISTANCES[name](x, y), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        (gradient.square().sum() + x.sum()).backward()


def test_a_tensor_is_read_in_place(rng):
    cost = torch.tensor(rng.random((5, 5)), dtype=torch.float32).T
    transport = kantor.solve(cost, epsilon=0.1)
    cost[0, 0] -= 1
    with pytest.raises(RuntimeError, match="cost has changed"):
        transport.plan()


def test_no_grad_and_inference_mode(leaves):
    x, y = leaves((4, 2), (5, 2))
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert not kantor.wasserstein(x, y).requires_grad


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_widens(rng, half):
    layer, x = torch.nn.Linear(3, 2), torch.tensor(rng.random((20, 3)), dtype=torch.float32)
    with torch.autocast("cpu", dtype=half):
        output = layer(x)
        loss = kantor.sinkhorn_divergence(output, x[:, :2], epsilon=0.1)
    assert (output.dtype, loss.dtype) == (half, torch.float32)
    assert loss == kantor.sinkhorn_divergence(output.float(), x[:, :2], epsilon=0.1)
    loss.backward()
    assert layer.weight.grad.abs().sum() > 0


def model(x, y):
    transport = kantor.solve(torch.cdist(2 * x, y), epsilon=0.1)
    extra = (
        (transport.plan() @ y * x).sum() + transport.potentials[0].sum() + transport.apply(y).sum()
    )
    return transport.cost + extra + sum(distance(x.sin(), y) for distance in DISTANCES.values())


def test_compile(leaves):
    x, y = leaves((4, 2), (5, 2))
    compiled = torch.compile(model, backend="aot_eager")
    for _ in range(2):
        assert_close(compiled(x, y), model(x, y))
        assert_close(*(torch.autograd.grad(f(x, y), (x, y)) for f in (compiled, model)))


def test_func_grad(leaves):
    x, y = leaves((4, 2), (5, 2))
    loss = DISTANCES["divergence"]
    assert_close(torch.func.grad(loss)(x, y), torch.autograd.grad(loss(x, y), x)[0])


def test_mixed_with_numpy_and_lists(leaves):
    (x,) = leaves((2, 2))
    y = np.eye(2)
    distance = kantor.wasserstein(x, y, [1, 3])
    expected = torch.autograd.grad(kantor.wasserstein(x, torch.eye(2), torch.tensor([1, 3])), x)
    y[...] = 9
    assert_close(torch.autograd.grad(distance, x), expected)


def test_errors_keep_their_types(leaves):
    (cost,) = leaves((9, 9))
    with pytest.raises(kantor.ConvergenceError) as caught:
        kantor.solve(cost, epsilon=1e-3, max_iter=2)
    assert caught.value.transport.plan().shape == cost.shape
    assert torch.is_tensor(caught.value.transport.cost)
    with pytest.raises(TypeError, match="epsilon has no gradient"):
        kantor.solve(cost, epsilon=cost[0, 0])
    with pytest.raises(TypeError, match="cost must be an array of real numbers"):
        kantor.solve(cost * 1j)


@pytest.mark.parametrize("transpose", [False, True])
def test_gradients_beside_a_node_with_no_allowed_pair(leaves, transpose):
    def solve(cost, a, b):
        cost = cost + torch.tensor([0, 0, np.inf])
        problem = (cost.T, b, a) if transpose else (cost, a, b)
        return both(kantor.solve(*problem, relax=1.0, **TIGHT))

    assert gradcheck(solve, leaves((2, 3), 2, 3))


def test_an_unbounded_slope_at_an_empty_node_is_no_nan():
    a = torch.tensor([1.0, 0.0], dtype=torch.float64, requires_grad=True)
    transport = kantor.solve([[1000.0], [0.0]], a, epsilon=0.1, relax=(1.0, np.inf))
    for value in both(transport):
        assert torch.autograd.grad(value, a, retain_graph=True)[0].isfinite().all()


def test_single_precision_gradients_when_the_marginals_are_nearly_hard(rng):
    cost, gradients = torch.tensor(5 * rng.random((4, 19)), dtype=torch.float32), []
    cost[:, 0] += 1280
    for dtype, tol in ((torch.float32, "auto"), (torch.float64, 1e-10)):
        a = torch.tensor([0.97, 0.03, 5e-4, 1e-6]).to(dtype).requires_grad_()
        kantor.solve(cost.to(dtype), a, epsilon=0.015, relax=1000.0, tol=tol).cost.backward()
        gradients.append(a.grad.double())
    assert (gradients[0] - gradients[1]).norm() < 2e-3 * gradients[1].norm()


def test_a_numpy_cost_changed_before_the_backward_pass_is_noticed(rng):
    cost, a = rng.random((5, 5)), torch.full((5,), 0.2, dtype=torch.float64, requires_grad=True)
    transport = kantor.solve(cost, a, epsilon=0.1)
    cost[:] = rng.random((5, 5))
    with pytest.raises(RuntimeError, match="cost has changed"):
        transport.cost.backward()


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("shapes", [[(7, 3), (7, 3)], [(2, 1, 7, 3), (3, 7, 3)]], ids=str)
def test_sliced_matchings_agree_with_explicit_weights(leaves, p, shapes):
    sliced = partial(kantor.sliced_wasserstein, p=p, projections=6, rng=0)
    x, y = leaves(*shapes)
    assert_close(sliced(x, y), sliced(x, y, torch.ones(7, dtype=x.dtype)), rtol=1e-13, atol=0)
    assert gradcheck(sliced, (x, y))
    assert not torch.autograd.grad(sliced(x, x.detach()).sum(), x)[0].any()


@pytest.mark.parametrize("offset", [0, 2.0**40])
@pytest.mark.parametrize("scale", [2.0**-30, 1, 2.0**30])
def test_gradients_in_high_dimension_keep_their_digits(rng, scale, offset):
    x, y = scale * (rng.integers(64, size=(2, 30, 40)) / 64 + offset)
    leaf = torch.tensor(x, requires_grad=True)
    transport = kantor.solve_points(leaf, y, epsilon=0.3 * scale**2)
    transport.objective.backward()
    expected = 2 * np.einsum("ij,ijk->ik", transport.plan().numpy(), x[:, None] - y)
    assert_close(leaf.grad, torch.tensor(expected), rtol=0, atol=1e-13 * scale)


@pytest.mark.parametrize("d", [20, 90])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_single_precision_gradients_by_matrix_products(rng, d, metric):
    x, y = (torch.tensor(rng.normal(size=(n, d)), dtype=torch.float32) for n in (150, 131))
    p, epsilon = (2, d / 3) if metric == "euclidean" else (1, 0.2)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        leaves = [cloud.to(dtype, copy=True).requires_grad_() for cloud in (x, y)]
        plan = kantor.solve_points(*leaves, p=p, metric=metric, epsilon=epsilon)
        gradients.append(torch.cat(torch.autograd.grad(plan.cost + plan.objective, leaves)))
    assert_close(gradients[0].double(), gradients[1], rtol=0, atol=1e-4 * gradients[1].max().item())


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_sliced_gradients_do_not_depend_on_how_many_lines_are_held(rng, monkeypatch, p):
    shapes = [(2, 7, 3), (5, 3), (7,), (2, 5)]
    leaves = [torch.tensor(rng.random(shape) + 0.1, requires_grad=True) for shape in shapes]
    monkeypatch.setattr("kantor._sliced._CHUNK", 1)
    assert torch.autograd.gradcheck(
        partial(kantor.sliced_wasserstein, p=p, projections=7, rng=0), leaves
    )


def assert_gradients_agree(found, expected, leaves):
    weights = torch.tensor([1.0, 0.5], dtype=torch.float64)
    first, second = (
        torch.autograd.grad(weights @ torch.stack([t.cost, t.objective]), leaves, retain_graph=True)
        for t in (found, expected)
    )
    torch.testing.assert_close(first, second, rtol=1e-6, atol=1e-8)


STRUCTURED = [
    {},
    {"mass": 0.7},
    {"epsilon": 1.5, "tol": 1e-11},
    {"epsilon": 1.5, "tol": 1e-11, "relax": 4},
    {"epsilon": 1.5, "tol": 1e-11, "mass": 0.7},
]


@pytest.mark.parametrize("options", STRUCTURED, ids=str)
@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("euclidean", 1), ("cityblock", 1)])
def test_gradients_on_a_grid_are_those_on_its_matrix(rng, metric, p, options):
    logits = torch.tensor(rng.normal(size=(2, 18 * 20)), requires_grad=True)
    a, b = logits.softmax(-1)
    cells = torch.cartesian_prod(torch.arange(18.0), torch.arange(20.0)).double()
    cost = torch.linalg.vector_norm(cells[:, None] - cells, 1 if metric == "cityblock" else 2, -1)
    found = kantor.solve_grid(a.view(18, 20), b.view(18, 20), p=p, metric=metric, **options)
    assert_gradients_agree(found, kantor.solve(cost**p, a, b, **options), logits)


@pytest.mark.parametrize("options", STRUCTURED, ids=str)
def test_gradients_on_a_sparse_cost_are_those_on_its_matrix(rng, options):
    logits = torch.tensor(0.2 * rng.normal(size=(2, 30)), requires_grad=True)
    a, b = logits.softmax(-1)
    cost = (1 + 5 * rng.random((30, 30))) * (rng.random((30, 30)) < 0.4)
    found = kantor.solve(sparse.csr_array(cost), a, b, **options)
    expected = kantor.solve(np.where(cost > 0, cost, np.inf), a, b, **options)
    assert_gradients_agree(found, expected, logits)


def test_the_objective_has_a_gradient_in_the_weights_where_the_plan_is_refused(rng):
    x, y = rng.normal(size=(2, 20, 2))
    x[0] = 1e6
    a = torch.full((20,), 0.05, dtype=torch.float64, requires_grad=True)
    transport = kantor.solve_points(x, y, a, epsilon=0.05)
    (gradient,) = torch.autograd.grad(transport.objective, a)
    f = transport.potentials[0]
    torch.testing.assert_close(gradient - gradient[1], f - f[1], rtol=1e-12, atol=1e-3)


@pytest.mark.parametrize("name", ["wasserstein", "divergence"])
def test_gradients_in_weights_whose_total_overflows(leaves, name):
    x, y, a = leaves((5, 2), (4, 2), 5)
    gradients = [torch.autograd.grad(DISTANCES[name](x, y, scale * a), a) for scale in (1, 1.4e308)]
    assert_close(*gradients)


def test_a_node_keeps_no_argument_after_the_backward_pass_and_notices_a_changed_one(leaves):
    x, y = leaves((4, 2), (5, 2))
    distance = kantor.wasserstein(x, y)
    first = torch.autograd.grad(distance, x, retain_graph=True)
    assert distance.grad_fn.call.read is None
    assert_close(torch.autograd.grad(distance, x), first)
    distance = kantor.wasserstein(x, y)
    y.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        distance.backward()


@pytest.mark.parametrize(("epsilon", "count"), [(None, 100_000), (0.05, 30_000)])
def test_a_single_cost_shared_by_a_long_batch_keeps_the_digits_of_its_gradient(epsilon, count):
    cost = torch.tensor([[0.0, 1.0], [1.0, 0.0]], requires_grad=True)
    a = torch.tensor([0.3, 0.7])
    (expected,) = torch.autograd.grad(kantor.solve(cost, a, a, epsilon=epsilon).objective, cost)
    kantor.solve(cost, a.expand(count, 2), a, epsilon=epsilon).objective.mean().backward()
    assert_close(cost.grad, expected, rtol=1e-5, atol=1e-7)


def test_a_retained_loss_can_be_differentiated_again_and_again():
    logits = torch.arange(6.0, requires_grad=True)
    loss = losses.wasserstein_loss(logits.view(2, 3), torch.tensor([0, 2]), 1 - np.eye(3))
    once = torch.autograd.grad(loss, logits, retain_graph=True)[0].mul_(3)
    for _ in range(3):
        loss.backward(retain_graph=True)
    assert_close(logits.grad, once)
