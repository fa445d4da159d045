"""Costs between points in many dimensions come from matrix products, and stay accurate."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kantor


@pytest.mark.parametrize("epsilon", [0.1, 0.03, 0.01])
@pytest.mark.parametrize("dims", [784, 4000, 20_000])
def test_rounding_does_not_build_up_along_flat_images(rng, dims, epsilon):
    levels = rng.choice([-1.1, 0.3, 1.3], (2, 40, 1))
    x, y = (levels + 0.3 * (rng.random((2, 40, dims)) < 0.01)).astype(np.float32)
    cost = cdist(x, y, "sqeuclidean")
    epsilon *= cost.mean()
    expected = kantor.solve(cost, epsilon=epsilon, tol=1e-9).objective
    assert_allclose(kantor.solve_points(x, y, epsilon=epsilon).objective, expected, rtol=5e-5)


@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-6])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_the_gradient_of_a_distance_holds_between_near_points(rng, dtype, tolerance, gap):
    x = rng.normal(size=(8, 200)).astype(dtype)
    y = (x + gap * rng.normal(size=x.shape)).astype(dtype)
    moving = torch.tensor(x, requires_grad=True)
    transport = kantor.solve_points(moving, y, p=1, epsilon=200.0)
    transport.objective.backward()
    offsets = x[:, None].astype(float) - y
    directions = offsets / np.linalg.norm(offsets, axis=-1, keepdims=True)
    expected = np.einsum("ij,ijk->ik", transport.plan().numpy(), directions)
    assert_allclose(moving.grad, expected, atol=tolerance * np.abs(expected).max())
