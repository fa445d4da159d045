"""Independent answers for flows on graphs."""

from fractions import Fraction

import numpy as np
from scipy import optimize, sparse


def highs(graph, a, b, directed=False):
    """The least cost of a flow as a linear program, or None if there is no flow."""
    entries = sparse.coo_array(graph)
    (tails, heads), lengths = entries.coords, entries.data
    if not directed:
        tails, heads, lengths = np.r_[tails, heads], np.r_[heads, tails], np.tile(lengths, 2)
    arcs = np.arange(len(lengths))
    incidence = sparse.csc_array(
        (np.repeat([1.0, -1.0], len(arcs)), (np.r_[tails, heads], np.tile(arcs, 2))),
        shape=(len(a), len(arcs)),
    )
    # The solver's tolerances are absolute, so the masses are brought to about 1.
    scale = len(a) / np.sum(a)
    result = optimize.linprog(lengths, A_eq=incidence, b_eq=scale * np.subtract(a, b))
    return result.fun / scale if result.success else None


def exact_cost(graph, a, b, directed=False):
    """The same in rational numbers, by successive shortest paths. The totals must be equal."""
    entries = sparse.coo_array(graph)
    arcs = [(i, j, Fraction(x)) for i, j, x in zip(*entries.coords, entries.data, strict=True)]
    arcs += [] if directed else [(j, i, length) for i, j, length in arcs]
    flow = [0] * len(arcs)
    surplus = [Fraction(x) - Fraction(y) for x, y in zip(a, b, strict=True)]
    while any(surplus):
        source = surplus.index(max(surplus))
        steps = [(i, j, length, k, 1) for k, (i, j, length) in enumerate(arcs)]
        steps += [(j, i, -length, k, -1) for k, (i, j, length) in enumerate(arcs) if flow[k]]
        paths = {source: (0, [])}
        for _ in surplus:
            for i, j, length, k, sign in steps:
                if i in paths and (j not in paths or paths[i][0] + length < paths[j][0]):
                    paths[j] = paths[i][0] + length, [*paths[i][1], (k, sign)]
        sink = next((node for node in paths if surplus[node] < 0), None)
        if sink is None:
            return None
        path = paths[sink][1]
        mass = min([surplus[source], -surplus[sink], *(flow[k] for k, sign in path if sign < 0)])
        for k, sign in path:
            flow[k] += sign * mass
        surplus[source] -= mass
        surplus[sink] += mass
    return float(sum(mass * arc[2] for mass, arc in zip(flow, arcs, strict=True)))


def assert_certified(transport, lengths, a, b, directed=False):
    """A feasible flow and feasible potentials with the same value are both optimal."""
    tails, heads = transport.edges.T
    flow, (f, g) = transport.flow, transport.potentials
    mass, reach = np.sum(a), np.abs(f).max()
    sent = np.bincount(tails, flow, len(a)) - np.bincount(heads, flow, len(a))
    np.testing.assert_allclose(sent, np.subtract(a, b), atol=1e-13 * mass)
    assert not directed or (flow >= 0).all()
    np.testing.assert_allclose(np.abs(flow) @ lengths, transport.cost, 1e-12)

    fall = f[tails] - f[heads]
    assert ((fall if directed else np.abs(fall)) <= lengths * (1 + 1e-9) + 1e-14 * reach).all()
    np.testing.assert_allclose(f, -g, atol=1e-14 * reach)
    np.testing.assert_allclose(f @ a + g @ b, transport.cost, 1e-9, 1e-13 * mass * reach)

    plan = transport.sparse_plan()
    np.testing.assert_allclose(plan.sum(axis=1), a, atol=1e-13 * mass)
    np.testing.assert_allclose(plan.sum(axis=0), b, atol=1e-13 * mass)
