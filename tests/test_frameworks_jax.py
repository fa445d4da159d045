"""JAX: transformations, checked against finite differences and against plain calls."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import kantor

LOSSES = {
    "exact": lambda x, y, a: (
        kantor.solve(jnp.square(x[:, None] - y).sum(-1), jax.nn.softmax(a)).cost
    ),
    "cost": lambda x, y, a: (
        kantor.solve_points(x, y, jax.nn.softmax(a), epsilon=0.2, tol=1e-12).cost
    ),
    "objective": lambda x, y, a: (
        kantor.solve(x @ y.T, a, epsilon=0.2, relax=1, tol=1e-12).objective
    ),
    "grid": lambda x, y, a: (
        kantor.solve_grid(jnp.exp(x[:2]), jnp.exp(y[:2]), epsilon=0.7, relax=2, tol=1e-12).cost
    ),
    "wasserstein": kantor.wasserstein,
    "divergence": lambda x, y, a: kantor.sinkhorn_divergence(x, y, a, epsilon=0.2, tol=1e-12),
    "sliced": lambda x, y, a: kantor.sliced_wasserstein(x, y, a, projections=4, rng=0),
}
losses = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def arguments(rng, *batch):
    return [
        jnp.asarray(rng.uniform(0.2, 1.2, (*batch, *shape))) for shape in ((5, 2), (4, 2), (5,))
    ]


@losses
def test_gradients(rng, loss):
    with jax.enable_x64():
        check_grads(loss, arguments(rng), order=1, modes=["rev"], eps=1e-6, atol=1e-6, rtol=1e-6)


@losses
def test_jit_in_single_precision(rng, loss):
    inputs = arguments(rng)
    function = jax.value_and_grad(loss, argnums=(0, 1, 2))
    value, gradients = jax.jit(function)(*inputs)
    assert isinstance(loss(*inputs), jax.Array)
    assert value.dtype == gradients[0].dtype == jnp.float32
    assert_allclose(value, loss(*inputs), rtol=1e-5)
    for gradient, expected in zip(gradients, function(*inputs)[1], strict=True):
        assert_allclose(gradient, expected, atol=1e-5)


@losses
def test_vmap(rng, loss):
    x, y, a = arguments(rng, 2, 3)
    function = jax.value_and_grad(loss, argnums=(0, 1))
    mapped = jax.vmap(jax.vmap(function, in_axes=(0, None, None)), in_axes=(0, None, 0))
    values, gradients = jax.jit(mapped)(x, y[0, 0], a[:, 0])
    for i, j in np.ndindex(2, 3):
        value, expected = function(x[i, j], y[0, 0], a[i, 0])
        assert_allclose(values[i, j], value, rtol=1e-5)
        assert_allclose(gradients[0][i, j], expected[0], atol=1e-5)
        assert_allclose(gradients[1][i, j], expected[1], atol=1e-5)


def test_grad_of_vmap_over_a_batch(rng):
    x, y, a = arguments(rng, 2, 3)
    whole = jax.grad(lambda y: kantor.wasserstein(x, y, a[0]).sum())(y[0, 0])
    mapped = jax.grad(lambda y: jax.vmap(lambda x: kantor.wasserstein(x, y, a[0]))(x).sum())(
        y[0, 0]
    )
    assert_allclose(mapped, whole, atol=1e-6)


@pytest.mark.parametrize("epsilon", [None, 0.1])
@pytest.mark.parametrize(
    "transform", [jax.jit, lambda f: jax.jit(jax.vmap(f))], ids=["jit", "vmap"]
)
def test_every_part_of_a_result_can_be_traced(rng, epsilon, transform):
    x, y = arguments(rng, 3)[0], np.float32(rng.random((4, 2)))

    def parts(x):
        first = kantor.solve_points(x, y, epsilon=epsilon)
        again = kantor.solve_points(x, y, epsilon=epsilon, init=first)
        pull = (
            jax.grad(lambda v: first.apply(v).sum() ** 2 / 2)(jnp.ones(4)) / first.plan().sum() ** 2
        )
        return [
            first.plan(),
            *first.potentials,
            first.apply(y),
            first.marginal_error,
            again.cost,
            pull.mean(),
            first.iterations,
        ]

    for traced, plain in zip(transform(parts)(x), parts(x), strict=True):
        assert_allclose(traced, plain, atol=1e-4)


def test_the_plan_is_a_constant(rng):
    cost = jnp.asarray(rng.random((3, 4)))
    gradient = jax.grad(lambda c: (kantor.solve(c, epsilon=0.1).plan() * c).sum())(cost)
    assert_allclose(gradient, kantor.solve(cost, epsilon=0.1).plan())


def test_integers_and_half_precision():
    assert jax.jit(kantor.wasserstein)(jnp.arange(3), jnp.arange(3) + 2) == 2
    x = jnp.arange(3, dtype=jnp.bfloat16)
    value, gradient = jax.jit(jax.value_and_grad(kantor.wasserstein))(x, x + 2)
    assert (value.dtype, gradient.dtype) == (jnp.float32, jnp.bfloat16)


def test_unimplemented_derivatives_raise(rng):
    x, y, _ = arguments(rng)
    with pytest.raises((TypeError, ValueError), match=r"(?i)jvp"):
        jax.hessian(kantor.wasserstein)(x, y)
    with pytest.raises((TypeError, ValueError), match=r"(?i)jvp"):
        jax.grad(lambda x: jax.grad(kantor.wasserstein)(x, y).sum())(x)


def test_errors_are_raised_under_transformations():
    cost, solve = jnp.array([[1, jnp.inf], [1, jnp.inf]]), lambda c: kantor.solve(c).cost
    with pytest.raises(kantor.InfeasibleError):
        jax.grad(solve)(cost)
    with pytest.raises(Exception, match="no plan avoids the forbidden pairs"):
        jax.jit(solve)(cost).block_until_ready()


@pytest.mark.parametrize("option", ["spacing", "epsilon", "mass", "p"])
def test_an_option_has_no_gradient(option):
    image = jnp.eye(3)
    with pytest.raises(TypeError, match=f"{option} has no gradient"):
        jax.grad(lambda value: kantor.solve_grid(image, image[::-1], **{option: value}).cost)(1.5)


@pytest.mark.parametrize("most", [0, 4])
def test_state_that_is_too_large_for_a_record(rng, monkeypatch, most):
    monkeypatch.setattr("kantor._autodiff.packing._MOST_IN_RECORD", most)
    x, y, _ = arguments(rng, 2)

    def loss(x):
        transport = kantor.solve_points(x, y[0])
        return transport.cost, transport.plan()

    gradients, plans = jax.jit(jax.vmap(jax.grad(loss, has_aux=True)))(x)
    assert_allclose(plans, loss(x)[1])
    assert_allclose(gradients, 2 * (x / 5 - plans @ y[0]), atol=1e-6)


def test_a_mapped_backward_pass_after_an_eager_forward_pass(rng):
    x, y, _ = arguments(rng, 2)
    jacobian = jax.jacrev(kantor.wasserstein)(x, y)
    assert_allclose(jacobian[1, 1], jax.grad(kantor.wasserstein)(x[1], y[1]), atol=1e-6)
    assert not jacobian[0, 1].any()


def test_a_jitted_distance_is_differentiable_after_a_plain_call(rng):
    x, y, _ = arguments(rng)
    distance = jax.jit(kantor.wasserstein)
    assert distance(x, y) == kantor.wasserstein(x, y)
    assert_allclose(jax.grad(distance)(x, y), jax.grad(kantor.wasserstein)(x, y))
