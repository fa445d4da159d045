"""Robust transport in torch and JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import kantor
from kantor import robust

TIGHT = {"tol": 1e-11}
VALUES = {
    "minimax": lambda u, v, a, b: robust.minimax([u, v], a, b, **TIGHT).cost,
    "box": lambda u, v, a, b: robust.solve_box(u, v, a, b, radius=2).cost,
    "ellipsoid": lambda u, v, a, b: robust.solve_ellipsoid(u, v[0], a, b, radius=2, **TIGHT).cost,
    "mahalanobis": lambda *arrays: robust.mahalanobis_distance(*arrays, **TIGHT).cost,
    "subspace": lambda *arrays: robust.subspace_distance(*arrays, k=1, **TIGHT).distance,
}


@pytest.fixture
def arrays(rng):
    return [*3 * rng.random((2, 5, 5)), *rng.dirichlet(np.full(5, 5), 2)]


def torch_gradients(value, arrays):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    return [gradient.numpy() for gradient in torch.autograd.grad(value(*tensors).sum(), tensors)]


@pytest.mark.parametrize("name", VALUES)
def test_gradients_match_finite_differences(name, arrays, rng):
    value = VALUES[name]
    arrays[0] = np.stack([arrays[0], arrays[0].T]) if name != "minimax" else arrays[0]
    arrays[2] = np.stack([arrays[2], arrays[2][::-1]])
    for k, gradient in enumerate(torch_gradients(value, arrays)):
        move = rng.normal(size=gradient.shape)
        move -= move.mean(axis=-1, keepdims=True)
        high, low = (
            value(*arrays[:k], arrays[k] + step * move, *arrays[k + 1 :]).sum()
            for step in (1e-5, -1e-5)
        )
        assert_allclose(np.vdot(gradient, move), (high - low) / 2e-5, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", VALUES)
def test_jax_traces_and_agrees_with_torch(name, arrays):
    value = VALUES[name]
    arrays = [array.astype(np.float32) for array in arrays]
    gradients = jax.jit(jax.grad(value, argnums=(0, 1, 2, 3)))(*arrays)
    for found, expected in zip(gradients, torch_gradients(value, arrays), strict=True):
        assert_allclose(found, expected, atol=1e-4)
    mapped = jax.vmap(value, in_axes=(0, None, None, None))(jnp.stack(arrays[:2]), *arrays[1:])
    assert_allclose(mapped[0], value(*arrays), rtol=1e-5)


@pytest.mark.parametrize("convert", [partial(torch.tensor, dtype=torch.float32), jnp.asarray])
def test_results_are_in_the_callers_library(convert, arrays):
    u, v = map(convert, arrays[:2])
    mixed, subspace = robust.minimax([u, v]), robust.subspace_distance(u, v, k=2)
    worst_cost = robust.solve_ellipsoid(u, 0.5).worst_cost
    for array in (mixed.gap, mixed.weights, mixed.plan(), worst_cost, subspace.metric()):
        assert type(array) is type(u)
        assert array.dtype == u.dtype
    assert_allclose(mixed.sparse_plan().toarray(), robust.minimax(arrays[:2]).plan(), atol=1e-5)


def test_a_traced_plan(arrays):
    costs = np.stack(arrays[:2]).astype(np.float32)
    assert_allclose(
        jax.jit(lambda c: robust.minimax(c).plan())(costs), robust.minimax(costs).plan()
    )


def test_points_on_a_line_have_the_gradient_of_w2(arrays):
    lines = [arrays[0][0], arrays[1][0]]
    found = torch_gradients(lambda x, y: robust.mahalanobis_distance(x, y).distance, lines)
    assert_allclose(found, torch_gradients(kantor.wasserstein, lines))


def test_coincident_clouds_have_a_zero_gradient(arrays):
    gradients = torch_gradients(VALUES["subspace"], [arrays[0], arrays[0], arrays[2], arrays[2]])
    assert not any(gradient.any() for gradient in gradients)
