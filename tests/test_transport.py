"""The result type."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kantor

from .oracles import simplex_point


@pytest.fixture(params=[(), (3,), (2, 3)], ids=str)
def batch(request):
    return request.param


@pytest.fixture(params=["exact", "entropic", "entropic points"])
def transport(request, rng, batch):
    options = {} if request.param == "exact" else {"epsilon": 0.1, "tol": 1e-13}
    if "points" in request.param:
        return kantor.solve_points(rng.random((*batch, 5, 2)), rng.random((7, 2)), **options)
    return kantor.solve(rng.random((*batch, 5, 7)), simplex_point(rng, 5), **options)


def test_sparse_plan_is_the_plan(transport):
    assert isinstance(transport.sparse_plan(), sparse.coo_array)
    assert_array_equal(transport.sparse_plan().toarray(), transport.plan())
    assert np.all(
        transport.marginal_error < (1e-15 if transport.objective is transport.cost else 1e-13)
    )


@pytest.mark.parametrize("shape", [(-1,), (-1, 4), (3, -1, 1), (6, 1, 1, -1, 2)])
def test_apply_is_matmul(rng, transport, shape):
    plan = transport.plan()
    v, u = (rng.normal(size=[k if k > 0 else size for k in shape]) for size in (7, 5))
    assert_allclose(transport.apply(v), plan @ v, atol=1e-14)
    assert_allclose(transport.apply(u, transpose=True), plan.swapaxes(-1, -2) @ u, atol=1e-14)


def test_apply_names_a_wrong_shape(transport):
    with pytest.raises(ValueError, match=r"v must have shape \(7,\).*got \(5,\)"):
        transport.apply(np.ones(5))


def test_result_is_frozen(transport):
    with pytest.raises(dataclasses.FrozenInstanceError):
        transport.cost = 0
    f = transport.potentials[0].copy()
    transport.potentials[0][...] = 9
    assert_array_equal(transport.potentials[0], f)


def test_result_outlives_its_inputs(rng):
    cost, a = rng.random((4, 4)), simplex_point(rng, 4)
    transport = kantor.solve(cost, a)
    plan = transport.plan()
    cost[...] = a[...] = 0
    assert_array_equal(transport.plan(), plan)


def test_result_crosses_between_processes(transport):
    copy = pickle.loads(pickle.dumps(transport))
    assert_array_equal(copy.plan(), transport.plan())
    assert_array_equal(copy.apply(np.arange(7)), transport.apply(np.arange(7)))


def test_sparse_plans_are_valid_and_share_nothing(transport):
    first, second = transport.sparse_plan(), transport.sparse_plan()
    rebuilt = sparse.coo_array((first.data, first.coords), shape=first.shape)
    assert [axis.dtype for axis in first.coords] == [axis.dtype for axis in rebuilt.coords]
    first.data[:] = 0
    first.eliminate_zeros()
    for plan in (second, transport.sparse_plan()):
        assert_array_equal(plan.toarray(), transport.plan())
