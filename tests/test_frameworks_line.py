"""Distances on lines find only the gradients that are wanted."""

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import kantor


def by_matrix(x, y, a, b):
    return kantor.solve(abs(x[:, None] - y) ** 3, a / a.sum(), b / b.sum()).cost ** (1 / 3)


def on_line(*arrays):
    return kantor.wasserstein(*arrays, p=3)


def sliced(*arrays):
    return kantor.sliced_wasserstein(*arrays, p=3, projections=[[1], [-1]])


@pytest.mark.parametrize("distance", [on_line, sliced])
def test_each_gradient_alone_is_that_of_the_matrix_solver(rng, distance):
    arrays = [rng.random(size) for size in (20, 7, 20, 7)]
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    # One trace serves every choice of argument.
    compiled = jax.jit(distance)
    for k, expected in enumerate(torch.autograd.grad(by_matrix(*leaves), leaves)):
        (found,) = torch.autograd.grad(
            distance(*arrays[:k], leaves[k], *arrays[k + 1 :]), leaves[k]
        )
        assert_allclose(found, expected, atol=1e-12)
        assert_allclose(jax.grad(compiled, k)(*arrays), expected, atol=1e-5)


def test_a_cloud_that_a_batch_shares_sums_its_gradients(rng):
    x, y = torch.tensor(rng.random(5), requires_grad=True), rng.random((3, 4, 1))
    (together,) = torch.autograd.grad(on_line(x, y).sum(), x)
    (apart,) = torch.autograd.grad(sum(on_line(x, line) for line in y), x)
    assert_allclose(together, apart)
    assert np.abs(together.numpy()).min() > 0
