"""Independent answers, and the check of a certificate."""

import itertools
import math
from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog


def uniform(n):
    return np.full(n, 1 / n)


def simplex_point(rng, *shape):
    weights = rng.uniform(0.05, 1, shape)
    return weights / weights.sum(axis=-1, keepdims=True)


def highs(cost, a, b, mass=None):
    """The optimal cost by HiGHS, or None if there is no plan."""
    n, m = cost.shape
    allowed = np.isfinite(cost).ravel()
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))]
    )
    if mass is None:
        constraints = {"A_eq": sums, "b_eq": np.r_[a, b]}
    else:
        constraints = {
            "A_ub": sums,
            "b_ub": np.r_[a, b],
            "A_eq": np.ones((1, n * m)),
            "b_eq": [mass],
        }
    bounds = np.c_[np.zeros(n * m), np.where(allowed, np.inf, 0)]
    result = linprog(np.where(allowed, cost.ravel(), 0), bounds=bounds, **constraints)
    assert result.status in (0, 2)
    return result.fun if result.status == 0 else None


def rational(cost, a, b):
    """The optimal cost in exact arithmetic, by successive shortest paths; None if there is no plan.

    The totals must be exactly equal.
    """
    n, m = cost.shape
    supply, demand = [Fraction(w) for w in a], [Fraction(w) for w in b]
    assert sum(supply) == sum(demand)
    pairs = itertools.product(range(n), range(m))
    price = {(i, j): Fraction(float(cost[i, j])) for i, j in pairs if math.isfinite(cost[i, j])}
    flow = dict.fromkeys(price, Fraction(0))
    while any(supply):
        rows = {i: (Fraction(0), None) for i in range(n) if supply[i]}
        cols = {}
        for _ in range(n + m):
            for (i, j), c in price.items():
                if i in rows and (j not in cols or rows[i][0] + c < cols[j][0]):
                    cols[j] = (rows[i][0] + c, i)
                if flow[i, j] and j in cols and (i not in rows or cols[j][0] - c < rows[i][0]):
                    rows[i] = (cols[j][0] - c, j)
        open_cols = [j for j in cols if demand[j]]
        if not open_cols:
            return None
        end = j = min(open_cols, key=lambda j: cols[j][0])
        forward, backward = [], []
        while j is not None:
            i = cols[j][1]
            forward.append((i, j))
            if (j := rows[i][1]) is not None:
                backward.append((i, j))
        amount = min(supply[i], demand[end], *(flow[pair] for pair in backward))
        supply[i] -= amount
        demand[end] -= amount
        for pair in forward:
            flow[pair] += amount
        for pair in backward:
            flow[pair] -= amount
    return sum(flow[pair] * price[pair] for pair in price)


def assert_certified(transport, cost, a=None, b=None, mass=None, rtol=1e-10):
    """Check primal and dual feasibility and a zero gap, which together prove optimality."""
    cost = np.asarray(cost, dtype=float)
    a = uniform(cost.shape[0]) if a is None else np.asarray(a, dtype=float)
    b = uniform(cost.shape[1]) if b is None else np.asarray(b, dtype=float)
    plan = transport.sparse_plan()
    f, g = transport.potentials
    assert np.isfinite(f).all()
    assert np.isfinite(g).all()
    assert plan.nnz < sum(cost.shape)
    assert (plan.data > 0).all()

    if mass is None:
        assert_allclose(plan.sum(axis=1), a, rtol=rtol, atol=1e-15 * a.sum())
        assert_allclose(plan.sum(axis=0), b, rtol=rtol, atol=1e-15 * b.sum())
        dual = f @ a + g @ b
    else:
        quantum = 2.0**-120 * max(a.sum(), b.sum())  # of the solver's integer masses
        assert (plan.sum(axis=1) <= a * (1 + rtol) + quantum).all()
        assert (plan.sum(axis=0) <= b * (1 + rtol) + quantum).all()
        assert_allclose(plan.sum(), mass, rtol=rtol)
        dual = (f - f.max()) @ a + (g - g.max()) @ b + (f.max() + g.max()) * mass

    used = cost[plan.row, plan.col]
    scale = max(np.abs(f[a > 0]).max(), np.abs(g[b > 0]).max(), np.abs(used).max(initial=0))
    slack = rtol * (scale + np.abs(f)[:, None] + np.abs(g))
    assert (cost - f[:, None] - g >= -slack).all()
    assert_allclose(transport.cost, plan.data @ used, rtol=rtol, atol=1e-15 * scale * a.sum())
    assert_allclose(dual, transport.cost, rtol=0, atol=rtol * scale * (a.sum() + b.sum()))


def assert_optimal(transport, cost, a, b, epsilon, relax=None, mass=None, tol=1e-6):
    """Check the optimality conditions, which suffice because the problem is convex."""
    unit = np.sqrt(a.sum() * b.sum())
    plan = transport.plan().astype(float)
    rows, cols = plan.sum(axis=1), plan.sum(axis=0)
    f, g = transport.potentials
    assert np.isfinite(f).all()
    assert np.isfinite(g).all()
    assert transport.marginal_error <= tol
    allowed = np.isfinite(cost)
    assert not plan[~allowed].any()
    # The exponent of the plan is a difference of terms as large as the potentials over epsilon.
    rounding = (
        10 * np.finfo(f.dtype).eps + 2e-15 * np.abs(np.r_[f[a > 0], g[b > 0]]).max() / epsilon
    )
    assert_allclose(
        transport.cost, plan[allowed] @ cost[allowed], rtol=1e-9 + rounding, atol=1e-13 * unit
    )

    reference = np.outer(a, b) / unit
    if f.dtype == np.float64:
        with np.errstate(divide="ignore"):
            expected = np.exp(np.log(reference) + (f[:, None] + g - cost) / epsilon)
        assert_allclose(plan, expected, rtol=1e-6, atol=1e-200)
    if mass is not None:
        excess = np.maximum(rows - a, 0).sum() + np.maximum(cols - b, 0).sum()
        assert excess + abs(plan.sum() - mass) <= 2 * tol * unit
        for sums, weights, potential in ((rows, a, f), (cols, b, g)):
            is_full = potential < potential[weights > 0].max() - 1e-3 * epsilon
            assert np.abs(sums - weights)[is_full].sum() <= 2 * tol * unit
        return
    relax_a, relax_b = np.broadcast_to(np.inf if relax is None else relax, 2)
    error = (
        np.abs(rows - a * np.exp(-f * (a > 0) / relax_a)).sum()
        + np.abs(cols - b * np.exp(-g * (b > 0) / relax_b)).sum()
    )
    assert error <= (tol + rounding) * unit


def dykstra(cost, a, b, epsilon, mass):
    """The entropic partial plan, by alternating KL projections (Benamou et al. 2015)."""
    plan = np.outer(a, b) * np.exp(-cost / epsilon)
    projections = [
        lambda p: p * np.minimum(a / p.sum(axis=1), 1)[:, None],
        lambda p: p * np.minimum(b / p.sum(axis=0), 1),
        lambda p: p * mass / p.sum(),
    ]
    corrections = [1.0] * 3
    for _, (k, project) in itertools.product(range(3000), enumerate(projections)):
        shifted = plan * corrections[k]
        plan = project(shifted)
        corrections[k] = shifted / plan
    return plan
