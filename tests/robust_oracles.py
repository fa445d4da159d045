"""Independent answers for robust transport, and the checks of its certificates."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from .oracles import uniform


def marginal_sums(n, m):
    return sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))]
    )


def minimax_program(costs, a, b, method="highs"):
    """The least t with every ``<P, C> <= t`` as one linear program, or None if there is no plan."""
    count, n, m = costs.shape
    allowed = np.isfinite(costs).all(axis=0).ravel()
    result = linprog(
        np.r_[np.zeros(allowed.sum()), 1],
        A_ub=np.c_[costs.reshape(count, -1)[:, allowed], -np.ones(count)],
        b_ub=np.zeros(count),
        A_eq=sparse.hstack([marginal_sums(n, m).tocsc()[:, allowed], np.zeros((n + m, 1))]),
        b_eq=np.r_[a, b],
        bounds=[(0, None)] * allowed.sum() + [(None, None)],
        method=method,
    )
    assert result.status in (0, 2)
    return result.fun if result.status == 0 else None


def displacement_moment(plan, x, y):
    moves = x[:, None] - y
    return np.einsum("ij,ijk,ijl->kl", plan, moves, moves)


def assert_saddle(result, worst_cost, upper, a=None, b=None, size=0.0, tol=1e-6):
    """A feasible plan with worst case `upper`, and duals that are feasible for `worst_cost`.

    By weak duality these bracket the optimum, whatever found them. `size` is that of the terms.
    """
    plan = result.plan()
    a = uniform(plan.shape[0]) if a is None else a
    b = uniform(plan.shape[1]) if b is None else b
    assert (plan >= 0).all()
    assert_allclose(plan.sum(axis=1), a, rtol=1e-11, atol=1e-15 * a.sum())
    assert_allclose(plan.sum(axis=0), b, rtol=1e-11, atol=1e-15 * b.sum())
    f, g = result.potentials
    rounding = 1e-11 * (size + abs(upper) + np.abs(f) @ a + np.abs(g) @ b)
    excess = (f[:, None] + g - worst_cost)[a > 0][:, b > 0].max(axis=1)
    lower = f @ a + g @ b - np.maximum(excess, 0) @ a[a > 0]
    assert_allclose(result.cost, upper, rtol=0, atol=rounding)
    assert_allclose(result.cost - result.gap, lower, rtol=0, atol=rounding)
    assert 0 <= result.gap <= tol * abs(upper) + 2 * rounding


def assert_minimax(result, costs, a=None, b=None, tol=1e-6):
    plan = result.plan()
    used = plan > 0
    assert (result.weights > 0).all()
    assert_allclose(result.weights.sum(), 1, rtol=1e-13)
    values = costs[:, used] @ plan[used]
    size = np.abs(costs[values.argmax(), used]) @ plan[used] - 1e-15 * min(values.min(), 0)
    mixed = np.einsum("k,kij->ij", result.weights, costs)
    assert_saddle(result, mixed, values.max(), a, b, size, tol)


def assert_ellipsoid(result, cost, axes, a=None, b=None, tol=1e-6):
    plan = result.plan()
    used, free = plan > 0, np.isfinite(cost) & (axes > 0)
    assert (result.worst_cost[~free] == cost[~free]).all()
    rounding = 1e-15 * np.abs(cost[free])
    moved = np.maximum(np.abs(result.worst_cost[free] - cost[free]) - rounding, 0)
    assert np.linalg.norm(moved / axes[free]) <= 1 + 1e-12
    risk = np.hypot.reduce((axes * plan).ravel())
    size = np.abs(cost[used]) @ plan[used] + risk
    assert_saddle(result, result.worst_cost, cost[used] @ plan[used] + risk, a, b, size, tol)


def assert_form(result, x, y, a=None, b=None, k=None, tol=1e-6):
    """For the subspace distance, or without `k` for the Mahalanobis one."""
    spectrum = np.linalg.eigvalsh(displacement_moment(result.plan(), x, y))
    form = result.metric()
    values = np.linalg.eigvalsh(form)
    assert values.min() >= -1e-12
    if k is None:
        assert np.linalg.norm(values) <= 1 + 1e-12
        upper = np.linalg.norm(spectrum)
    else:
        assert values.max() <= 1 + 1e-12
        assert values.sum() <= k + 1e-10
        assert_allclose(result.subspace.T @ result.subspace, np.eye(k), atol=1e-12)
        upper = spectrum[-k:].sum()
    assert_allclose(result.distance**2, result.cost, rtol=1e-13)
    moves = x[:, None] - y
    worst = np.einsum("ijk,ijk->ij", moves @ form, moves)
    a, b = (w if w is None else w / w.sum() for w in (a, b))
    assert_saddle(result, worst, upper, a, b, 1e-3 * np.square(moves).sum(axis=-1).min(), tol)
