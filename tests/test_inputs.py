"""Data as users hold it, and the errors for data that makes no sense."""

from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kantor


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


def strided(array):
    return np.repeat(array, 3, axis=-1)[..., ::3]


def as_pandas(array, **options):
    return (pd.DataFrame if array.ndim == 2 else pd.Series)(array, **options)


FORMS = {
    "list": lambda array: array.tolist(),
    "decimals": lambda array: np.vectorize(Decimal)(array),
    "uint8": lambda array: array.astype(np.uint8),
    "int64": lambda array: array.astype(np.int64),
    "big-endian": lambda array: array.astype(">f8"),
    "long double": lambda array: array.astype(np.longdouble),
    "fortran": np.asfortranarray,
    "strided": strided,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "unaligned": unaligned,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "masked": np.ma.asarray,
    "pandas": as_pandas,
    "nullable pandas": lambda array: as_pandas(array, dtype="Int64"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [7, 330])
def test_every_form_gives_the_same_answer(rng, form, size):
    cost = rng.integers(256, size=(size, size)).astype(float)
    x, y = rng.integers(256, size=(2, size, 3)).astype(float)
    a = rng.integers(256, size=size).astype(float)
    b = rng.permutation(a)
    convert = FORMS[form]
    assert kantor.solve(*map(convert, (cost, a, b))).cost == kantor.solve(cost, a, b).cost
    assert kantor.wasserstein(*map(convert, (x, y, a, b))) == kantor.wasserstein(x, y, a, b)
    for distance in (
        partial(kantor.sinkhorn_divergence, epsilon=1e3),
        partial(kantor.sliced_wasserstein, rng=0),
    ):
        assert_allclose(distance(*map(convert, (x, y, a, b))), distance(x, y, a, b), rtol=1e-12)
    entropic = kantor.solve(*map(convert, (cost, a, b)), epsilon=9)
    assert_allclose(entropic.plan(), kantor.solve(cost, a, b, epsilon=9).plan(), rtol=1e-12)
    assert kantor.wasserstein(convert(a), convert(x[:, 0])) == kantor.wasserstein(a, x[:, 0])


def test_sparse_rows_are_points(rng):
    x, y = rng.random((2, 9, 20)) * (rng.random((2, 9, 20)) < 0.3)
    assert kantor.wasserstein(sparse.csr_matrix(x), sparse.csr_array(y)) == kantor.wasserstein(x, y)


@pytest.mark.parametrize(
    ("cost_type", "a", "expected"),
    [
        (np.float32, None, np.float32),
        (np.float32, [0.5, 0.5], np.float32),
        (np.float32, np.array([0.5, 0.5]), np.float64),
        (np.float16, None, np.float32),
        (np.int32, None, np.float64),
        (bool, None, np.float64),
    ],
)
def test_results_have_the_callers_width(cost_type, a, expected):
    transport = kantor.solve(np.ones((2, 2), cost_type), a)
    results = [transport.cost, transport.objective, transport.marginal_error, *transport.potentials]
    results += [transport.plan(), transport.sparse_plan(), transport.apply([1, 2])]
    assert {result.dtype for result in results} == {np.dtype(expected)}


def test_totals_that_differ_by_rounding_rescale_b():
    transport = kantor.solve([[1, 2], [3, 1]], [0.5, 0.5], np.array([0.25, 0.75]) * (1 + 9e-7))
    assert_allclose(transport.plan().sum(axis=0), [0.25, 0.75], rtol=1e-15)
    with pytest.raises(ValueError, match=r"totals \(1 and 1.000002\) differ"):
        kantor.solve([[1, 2], [3, 1]], [0.5, 0.5], np.array([0.25, 0.75]) * (1 + 2e-6))


def test_inputs_are_not_modified(rng):
    arrays = [rng.random((6, 6)), rng.random((6, 6)), rng.random(6), rng.random(6)]
    copies = [array.copy() for array in arrays]
    kantor.wasserstein(*arrays, metric="cosine")
    kantor.solve(arrays[0], *arrays[2:], mass=0.5)
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)


COST = np.ones((2, 3))
CLOUD = np.ones((2, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"cost": [1, 2]}, ValueError, r"cost must have shape.*\(2,\)"),
        ({"cost": None}, ValueError, "cost must have shape"),
        ({"cost": np.ones((0, 3))}, ValueError, "cost has no rows"),
        ({"cost": [[1, 2], [3]]}, TypeError, "cost must be an array of real numbers"),
        ({"cost": [["1", "2"]]}, TypeError, "cost must be an array of real numbers"),
        ({"cost": COST + 0j}, TypeError, "cost must be.*complex"),
        ({"cost": -np.inf * COST}, ValueError, "cost contains -inf"),
        ({"cost": np.ma.masked_equal(COST, 1)}, ValueError, "cost has masked entries"),
        ({"cost": [[1, 1], [1, np.nan]], "a": [1, 0]}, ValueError, "cost contains NaN"),
        ({"cost": np.broadcast_to(1.0, (2**30, 1))}, ValueError, "the limit is"),
        ({"a": 1.0}, ValueError, "a must have a weight for each of the 2 rows"),
        ({"b": [1, 1]}, ValueError, r"length of b \(2\).*3 columns"),
        ({"a": [0, 0]}, ValueError, "a must have a positive, finite total"),
        ({"b": [1e308] * 3}, ValueError, "b must have a positive, finite total"),
        ({"b": [np.nan, 1, 1]}, ValueError, "b contains NaN"),
        ({"a": [np.inf, 1]}, ValueError, "a contains an infinite value"),
        ({"a": np.ones((4, 2)), "b": np.ones((5, 3))}, ValueError, r"a \(4,\), b \(5,\)"),
        ({"a": [[0.5, 0.5], [1, 1], [2, 2]]}, ValueError, r"differ in problem \[1\]"),
        ({"mass": 1.1}, ValueError, r"mass \(1.1\) exceeds"),
        ({"mass": -1}, ValueError, "mass must be.*at least 0, got -1"),
        ({"mass": "1"}, TypeError, "mass must be a real number"),
        ({"epsilon": 0}, ValueError, "epsilon must be finite and greater than 0, got 0"),
        ({"epsilon": 1, "relax": (1, 2, 3)}, ValueError, "relax must be one number or a pair"),
        ({"epsilon": 1, "relax": (1, -1)}, ValueError, "relax must be.*got -1"),
        ({"epsilon": 1, "relax": 1, "mass": 1}, ValueError, "relax and mass exclude each other"),
        ({"epsilon": 1, "tol": None}, ValueError, "needs max_iter"),
        ({"epsilon": 1, "max_iter": 0}, ValueError, "max_iter must be at least 1"),
        ({"epsilon": 1, "cost": np.nan * COST}, ValueError, "cost contains NaN"),
        ({"epsilon": 1, "relax": 1, "a": [-1, 1]}, ValueError, "a has a negative weight"),
        ({"relax": 1}, ValueError, "relax needs epsilon"),
        ({"max_iter": 10}, ValueError, "max_iter needs epsilon"),
        ({"tol": 1e-3}, ValueError, "tol needs epsilon"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"threads": 1.5}, TypeError, "threads must be an integer"),
        ({"init": 3}, TypeError, "init must be a Transport"),
        ({"init": kantor.solve(COST.T)}, ValueError, "init has potentials of shapes"),
        ({"init": (np.zeros((2, 2)), np.zeros(3))}, ValueError, "init has potentials of shapes"),
        ({"init": ([np.nan, 0], np.zeros(3))}, ValueError, "init contains NaN"),
    ],
)
def test_bad_matrix_problems(arguments, error, words):
    with pytest.raises(error, match=words):
        kantor.solve(**{"cost": COST, **arguments})


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"y": np.ones((2, 4))}, ValueError, "x has 3 coordinates per point and y has 4"),
        ({"x": []}, ValueError, "x has no samples"),
        ({"x": 1.0}, ValueError, "x must have shape"),
        ({"y": np.inf * CLOUD}, ValueError, "y contains an infinite value"),
        ({"x": [np.nan, 1], "y": [1, 2]}, ValueError, "x contains NaN"),
        ({"x": pd.DataFrame({"k": ["u", "v"]})}, TypeError, "x must be an array of real numbers"),
        ({"p": 0.5}, ValueError, "p must be finite and at least 1, got 0.5"),
        ({"p": np.nan}, ValueError, "p must be finite"),
        ({"metric": "sqeuclidean"}, ValueError, "metric must be one of.*got 'sqeuclidean'"),
    ],
)
@pytest.mark.parametrize(
    "function",
    [kantor.solve_points, kantor.wasserstein, partial(kantor.sinkhorn_divergence, epsilon=1)],
)
def test_bad_point_problems(function, arguments, error, words):
    with pytest.raises(error, match=words):
        function(**{"x": CLOUD, "y": CLOUD, **arguments})


@pytest.mark.parametrize("epsilon", [None, 1.0])
def test_a_product_with_the_plan_is_finite_or_refused(epsilon):
    transport = kantor.solve([[1.0, 2.0]], [1e200], [5e199, 5e199], epsilon=epsilon)
    with pytest.raises(ValueError, match=r"v contains NaN: v\[1"):
        transport.apply([0, np.nan])
    with pytest.raises(OverflowError, match="rescale v"):
        transport.apply([1e200, 1e200])


def test_a_word_is_not_taken_for_true():
    with pytest.raises(TypeError, match="transpose must be True or False, got 'no'"):
        kantor.solve([[1.0]]).apply([1.0], transpose="no")
    with pytest.raises(TypeError, match="normalise must be True or False"):
        kantor.pairwise([[0.0], [1.0]], normalise="no")


@pytest.mark.parametrize("form", ["fortran", "strided", "reversed", "pandas", "int64"])
@pytest.mark.parametrize("shape", [(24, 20), (70, 130), (3, 90)], ids=str)
def test_the_form_does_not_choose_among_tied_plans(rng, form, shape):
    cost = rng.integers(3, size=shape).astype(float)
    assert_array_equal(kantor.solve(FORMS[form](cost)).plan(), kantor.solve(cost).plan())


@pytest.mark.parametrize("offset", [2**24 - 1, 2**24, -(2**24) - 1])
def test_integer_costs_keep_their_last_digit(offset):
    cost = np.array([[1, 0], [0, 1]]) + offset
    assert kantor.solve(cost, [1, 1], [1, 1]).cost == 2 * offset
    assert kantor.solve(cost[::-1], [1, 1], [1, 1]).cost == 2 * offset


def test_part_of_the_largest_weights_can_be_moved():
    weights = [8e307, 8e307]
    transport = kantor.solve([[0.5, 1], [1, 0.25]], weights, weights, mass=1e308)
    assert_allclose(transport.cost, 3e307)
    assert_allclose(transport.plan(), [[2e307, 0], [0, 8e307]])


@pytest.mark.parametrize("relax", [None, 1.0])
@pytest.mark.parametrize("batch", [(), (1,)], ids=str)
@pytest.mark.parametrize("total", [1e-306, 1.6e308])
def test_an_entropic_plan_at_the_end_of_the_range_is_refused(relax, batch, total):
    solve = partial(kantor.solve_points, [0, 1], [0, 0.5], epsilon=0.3, relax=relax)
    weights = np.full((*batch, 2), total / 2)
    transport = solve(weights, weights)
    assert_allclose(transport.cost, total * solve().cost, rtol=1e-5)
    with pytest.raises(OverflowError, match="a and b are too near the limits"):
        transport.plan()


@pytest.mark.parametrize("cost", [2050, 1e5])
def test_a_relaxed_plan_may_be_negligible(cost):
    assert kantor.solve([[cost]], epsilon=1.0, relax=1.0).plan() < 1e-290


def test_costs_and_epsilon_out_of_range_are_not_called_infeasible():
    with pytest.raises(ValueError, match="epsilon must be from"):
        kantor.solve([[1e-310]], epsilon=1e-310, relax=1e-310)
    with pytest.raises(OverflowError, match="too large beside epsilon"):
        kantor.solve([[1e300, 2e300], [3e300, 1e300]], epsilon=1e-5)


def test_a_plan_beyond_single_precision_is_refused():
    transport = kantor.solve(np.zeros((1, 1), np.float32), [1e39], [1e39])
    for read in (transport.plan, transport.sparse_plan):
        with pytest.raises(OverflowError, match="the plan is too large for float32"):
            read()
