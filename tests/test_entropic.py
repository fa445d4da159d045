"""The entropic solver: optimality conditions, independent solvers, and convergence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import kl_div

import kantor

from .oracles import assert_optimal, dykstra, highs, simplex_point

pytestmark = pytest.mark.kernels


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m = draw(st.integers(1, 25)), draw(st.integers(1, 25))
    cost = draw(
        st.sampled_from(
            [
                rng.random((n, m)),
                rng.normal(size=(n, m)) + 3,
                rng.integers(3, size=(n, m)).astype(float),
                cdist(rng.normal(size=(n, 2)), rng.random((m, 2)), "sqeuclidean"),
                np.where(rng.random((n, m)) < 0.3, np.inf, rng.random((n, m))),
                np.where(rng.random((n, m)) < 0.1, 30, rng.random((n, m))),
            ]
        )
    )
    kind = draw(st.sampled_from(["uniform", "weighted", "sparse", "skewed"]))
    weights = {
        "uniform": lambda k: np.ones(k),
        "weighted": lambda k: simplex_point(rng, k),
        "sparse": lambda k: rng.multinomial(k, np.full(k, 1 / k)).astype(float),
        "skewed": lambda k: 10.0 ** -rng.uniform(0, 40, k),
    }[kind]
    a, b = weights(n), weights(m)
    return cost, 3 * a / a.sum(), 3 * b / b.sum(), 10.0 ** draw(st.integers(-5, 3))


def is_feasible(cost, a, b, mass=None):
    try:
        kantor.solve(cost, a, b, mass=mass)
    except kantor.InfeasibleError:
        return False
    return True


def assert_solved_or_infeasible(cost, a, b, epsilon, mass=None):
    try:
        transport = kantor.solve(cost, a, b, epsilon=epsilon, mass=mass)
    except kantor.InfeasibleError:
        assert not is_feasible(cost, a, b, mass)
    else:
        assert_optimal(transport, cost, a, b, epsilon, mass=mass)


@given(problems())
def test_balanced(problem):
    assert_solved_or_infeasible(*problem)


@given(problems(), st.sampled_from([1e-4, 0.3, 0.9, 1]), st.sampled_from([0.5, 1, 2]))
def test_partial(problem, fraction, ratio):
    cost, a, b, epsilon = problem
    assert_solved_or_infeasible(cost, a, ratio * b, epsilon, fraction * 3 * min(ratio, 1))


@given(problems(), st.sampled_from([0.01, 1, 1000, (0.1, 5), (np.inf, 1), (1, np.inf)]))
def test_relaxed(problem, relax):
    cost, a, b, epsilon = problem
    if np.isinf(relax).any():
        cost = np.minimum(cost, 5)
    transport = kantor.solve(cost, a, 2 * b, epsilon=epsilon, relax=relax)
    assert_optimal(transport, cost, a, 2 * b, epsilon, relax)


@pytest.mark.parametrize(
    "options", [{}, {"relax": 0.7}, {"relax": (2, 0.1)}, {"mass": 1.1}], ids=str
)
def test_objective_is_what_the_docs_say(rng, options):
    cost, a, b = rng.random((6, 8)), 2 * simplex_point(rng, 6), simplex_point(rng, 8)
    b *= 3 if options else 2
    transport = kantor.solve(cost, a, b, epsilon=0.3, tol=1e-13, **options)
    plan = transport.plan()
    expected = (plan * cost).sum() + 0.3 * kl_div(
        plan, np.outer(a, b) / np.sqrt(a.sum() * b.sum())
    ).sum()
    relax_a, relax_b = np.broadcast_to(options.get("relax", 0), 2)
    expected += (
        relax_a * kl_div(plan.sum(axis=1), a).sum() + relax_b * kl_div(plan.sum(axis=0), b).sum()
    )
    assert_allclose(transport.objective, expected, rtol=1e-11)


def test_partial_agrees_with_dykstra(rng):
    cost, a, b = rng.random((7, 9)), simplex_point(rng, 7), 2 * simplex_point(rng, 9)
    plan = kantor.solve(cost, a, b, epsilon=0.1, mass=0.8, tol=1e-12).plan()
    assert_allclose(plan, dykstra(cost, a, b, 0.1, 0.8), atol=1e-10)


def test_one_relaxed_pair_has_a_closed_form():
    plan = kantor.solve([[3.0]], [2.0], [0.5], epsilon=0.4, relax=(1, 5), tol=1e-13).plan()
    assert_allclose(np.log(plan), (np.log(2) + 5 * np.log(0.5) - 3) / 6.4)


def test_a_relaxed_plan_of_almost_no_mass_keeps_its_digits(rng):
    cost, (a, b) = rng.random((5, 5)), simplex_point(rng, 2, 5)
    near, far = (kantor.solve(cost + gap, a, b, epsilon=0.1, relax=1).plan() for gap in (0, 420))
    assert_allclose(far, near * np.exp(-420 / 2.1), rtol=1e-4)


def test_small_epsilon_approaches_the_exact_cost(rng):
    cost, (a, b) = rng.random((15, 15)), simplex_point(rng, 2, 15)
    assert_allclose(kantor.solve(cost, a, b, epsilon=1e-6).cost, highs(cost, a, b), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [3, 0, -1, -2, -3, -4, -5])
@pytest.mark.parametrize("d", [2, 30])
def test_converges_at_every_epsilon(rng, dtype, exponent, d):
    x, y = rng.normal(size=(400, d)).astype(dtype), rng.uniform(0, 2, (330, d)).astype(dtype)
    cost = cdist(x, y, "sqeuclidean")
    epsilon, tol = cost.mean() * 10.0**exponent, 1e-6 if dtype == np.float64 else 1e-4
    a, b = np.full(400, 1 / 400), np.full(330, 1 / 330)
    on_matrix = kantor.solve(cost.astype(dtype), epsilon=epsilon)
    assert_optimal(on_matrix, cost.astype(dtype).astype(float), a, b, epsilon, tol=tol)
    assert_optimal(kantor.solve_points(x, y, epsilon=epsilon), cost, a, b, epsilon, tol=tol)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("p", [1, 2, 2.5])
@pytest.mark.parametrize("d", [3, 21])
def test_points(rng, metric, p, d):
    x, y = rng.normal(size=(37, d)), rng.random((53, d))
    a, b = simplex_point(rng, 37), simplex_point(rng, 53)
    cost = cdist(x, y, metric) ** p
    epsilon = cost.mean() / 50
    transport = kantor.solve_points(x, y, a, b, p=p, metric=metric, epsilon=epsilon)
    assert_optimal(transport, cost, a, b, epsilon)


@pytest.mark.threads
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("p", "d"), [(2, 20), (2, 90), (1, 90)])
@pytest.mark.parametrize("other", ["apart", "the same", "nearly the same"])
def test_costs_by_matrix_products(rng, dtype, p, d, other):
    x = rng.normal(size=(203, d)).astype(dtype)
    y = {"apart": rng.random((150, d)), "the same": x, "nearly the same": x + 1e-5 * x[::-1]}[other]
    y, a, b = y.astype(dtype), simplex_point(rng, 203), simplex_point(rng, len(y))
    a[5], a[6] = 0, a[5] + a[6]
    cost = cdist(x, y) ** p
    epsilon, rtol = cost.mean() / 8, 1e-5 if dtype == np.float64 else 1e-3
    expected = kantor.solve(cost, a, b, epsilon=epsilon, tol=1e-9)
    found = kantor.solve_points(x, y, a.astype(dtype), b.astype(dtype), p=p, epsilon=epsilon)
    assert_allclose(found.cost, expected.cost, rtol=rtol)
    assert np.abs(found.plan() - expected.plan()).sum() <= rtol
    plan, rounding = found.plan().astype(float), np.finfo(dtype).eps
    assert_allclose(found.apply(y), plan @ y, rtol=0, atol=rounding)
    assert_allclose(found.apply(x, transpose=True), plan.T @ x, rtol=0, atol=rounding)


def test_points_far_from_the_origin(rng):
    x, y = rng.integers(9, size=(2, 30, 12))
    far = kantor.solve_points(x + 10**14, y + 10**14, epsilon=3.0)
    assert_allclose(far.cost, kantor.solve_points(x, y, epsilon=3.0).cost, rtol=1e-6)


def test_a_kernel_too_large_to_store(rng):
    x = rng.normal(size=(11_600, 2))
    y = x + np.array([1.0, 2.0])
    transport = kantor.solve_points(x, y, epsilon=2.0)
    ones = np.ones(11_600)
    assert np.abs(transport.apply(ones, transpose=True) - 1 / 11_600).sum() <= 1e-6
    # A translation adds its squared length to the cost, and changes nothing else.
    assert_allclose(transport.cost, kantor.solve_points(x, x, epsilon=2.0).cost + 5, rtol=1e-6)


@pytest.mark.parametrize("penalty", [1e4, 1e18, np.inf])
def test_classes_kept_apart_by_a_penalty(rng, penalty):
    labels = np.arange(90) % 3
    cost = np.where(labels[:, None] == labels, rng.random((90, 90)), penalty)
    parts = [kantor.solve(cost[k::3, k::3], epsilon=0.01, tol=1e-9).cost for k in range(3)]
    assert_allclose(kantor.solve(cost, epsilon=0.01).cost, np.mean(parts), rtol=1e-5)


def test_a_pattern_that_is_only_just_feasible(rng):
    cost = np.where(np.tri(40), rng.random((40, 40)), np.inf)
    assert_allclose(kantor.solve(cost, epsilon=0.1).plan(), np.eye(40) / 40, atol=2e-5)


@pytest.mark.parametrize("options", [{}, {"mass": 0.9}, {"tol": None, "max_iter": 20}], ids=str)
def test_infeasible_patterns(rng, options):
    cost = rng.random((60, 60))
    cost[:30, 20:] = np.inf
    with pytest.raises(kantor.InfeasibleError):
        kantor.solve(cost, epsilon=0.1, **options)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_does_not_matter(rng, scale):
    cost, (a, b) = rng.random((9, 9)), simplex_point(rng, 2, 9)
    expected = kantor.solve(cost, a, b, epsilon=0.01).cost
    assert_allclose(
        kantor.solve(cost * scale, a / scale, b / scale, epsilon=0.01 * scale).cost,
        expected,
        rtol=1e-5,
    )


@pytest.mark.parametrize("epsilon", [0.2, 0.003])
@pytest.mark.parametrize("is_shared", [False, True])
def test_batches(rng, epsilon, is_shared):
    costs = np.broadcast_to(rng.random((1 if is_shared else 12, 20, 33)), (12, 20, 33))
    a, b = simplex_point(rng, 12, 20), rng.dirichlet(np.full(33, 0.1), 12)
    b[::2] = rng.multinomial(4, np.full(33, 1 / 33), 6) / 4
    batch = kantor.solve(costs[0] if is_shared else costs, a, b, epsilon=epsilon, tol=1e-10)
    for k in range(12):
        single = kantor.solve(costs[k], a[k], b[k], epsilon=epsilon, tol=1e-10)
        assert_allclose(batch.plan()[k], single.plan(), atol=1e-8)


def test_potentials_of_empty_nodes_are_soft_transforms(rng):
    cost, a, b = (
        rng.random((6, 7)),
        np.array([1.0, 0, 2, 0, 3, 0]),
        np.array([0.0, 2, 2, 0, 1, 1, 0]),
    )
    f, g = kantor.solve(cost, a, b, epsilon=0.05, tol=1e-12).potentials
    kernel = np.exp((f[:, None] + g - cost) / 0.05) / 6
    assert_allclose(kernel @ b, 1)
    assert_allclose(a @ kernel, 1)
    assert_allclose(f @ a, g @ b)


def test_warm_start_saves_iterations(rng):
    x, y = rng.normal(size=(2, 200, 2))
    cold = kantor.solve_points(x, y, epsilon=0.02)
    for init in (cold, cold.potentials):
        warm = kantor.solve_points(x, y, epsilon=0.02, init=init)
        assert warm.iterations <= 5 < cold.iterations
    for init in (kantor.solve_points(x, y), (np.zeros(200), 1e6 * rng.normal(size=200))):
        assert_allclose(
            kantor.solve_points(x, y, epsilon=0.02, init=init).cost, cold.cost, rtol=1e-5
        )


def test_a_missed_tolerance_raises_with_the_partial_result(rng):
    cost = rng.random((3, 30, 30))
    with pytest.raises(kantor.ConvergenceError, match=r"problem \[0\].*raise max_iter") as caught:
        kantor.solve(cost, epsilon=1e-3, max_iter=6)
    partial = caught.value.transport
    error = np.abs(partial.plan().sum(axis=1) - 1 / 30).sum(axis=1)
    assert_allclose(partial.marginal_error, error)
    assert (error > 1e-6).all()
    with pytest.raises(kantor.ConvergenceError, match="tol=1e-30"):
        kantor.solve(cost, epsilon=0.1, tol=1e-30)


@pytest.mark.parametrize("budget", [1, 2, 7, 40])
def test_a_fixed_budget(rng, budget):
    transport = kantor.solve(rng.random((30, 30)), epsilon=1e-3, tol=None, max_iter=budget)
    assert transport.iterations == budget
    assert_allclose(transport.plan().sum(axis=1), 1 / 30)


def test_a_changed_matrix_is_noticed_and_changed_points_do_not_matter(rng):
    cost, x = rng.random((2, 8, 8))
    on_matrix, on_points = kantor.solve(cost, epsilon=0.2), kantor.solve_points(x, x, epsilon=0.2)
    plan = on_points.plan()
    cost[3, 4] += 1e-3
    x[...] = 0
    assert_array_equal(on_points.plan(), plan)
    for use in (on_matrix.plan, lambda: on_matrix.apply(np.ones(8), transpose=True)):
        with pytest.raises(RuntimeError, match="cost has changed"):
            use()


@pytest.mark.parametrize("seed", range(20))
def test_an_outlier_lighter_than_the_tolerance_counts_in_the_cost(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 30, 3)).astype(np.float32)
    a, b = rng.random((2, 30)) ** 8
    y[0], b[0] = 300, 1e-5 * b.sum()
    a, b = a / a.sum(), b / b.sum()
    expected = kantor.solve_points(x.astype(float), y, a, b, epsilon=10.0, tol=1e-12)
    found = kantor.solve_points(x, y, a.astype(np.float32), b.astype(np.float32), epsilon=10.0)
    assert found.cost == pytest.approx(expected.cost, rel=3e-3)


@pytest.mark.parametrize("seed", range(40))
def test_a_relaxed_plan_among_penalties(seed):
    """Annealing leaves some of these with a mass beyond the range of doubles."""
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((12, 12)) < 0.4, 1e4, rng.random((12, 12)))
    cost[(rng.random((12, 12)) < 0.9) & ~np.eye(12, dtype=bool)] = np.inf
    a = np.full(12, 1 / 12)
    assert_optimal(kantor.solve(cost, epsilon=0.007, relax=0.04), cost, a, a, 0.007, relax=0.04)


@pytest.mark.parametrize("far", [1e4, 1e6, 1e9])
def test_a_plan_beside_a_far_outlier_is_right_or_refused(rng, far):
    x, y = rng.normal(size=(2, 20, 2))
    x[0] = far
    transport = kantor.solve_points(x, y, epsilon=0.05)
    assert_allclose(transport.cost, kantor.solve_points(x, y).cost, rtol=1e-6)
    if far < 1e5:
        assert np.abs(transport.plan().sum(axis=1) - 0.05).sum() < 1e-6
    else:
        with pytest.raises(kantor.ConvergenceError, match="cannot express the plan"):
            transport.plan()


def tight_clusters(rng):
    centres = 30 * rng.normal(size=(4, 1))[np.arange(60) % 4]
    return centres + rng.normal(size=(2, 60, 1))


def jittered_heavy_tails(rng):
    x = rng.standard_cauchy(size=(60, 2))
    return x, x + 0.1 * rng.normal(size=x.shape)


@pytest.mark.parametrize("clouds", [tight_clusters, jittered_heavy_tails])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_a_cost_far_below_epsilon_or_the_potentials_keeps_its_digits(clouds, dtype, tol):
    uniform = np.full(60, 1 / 60)
    for seed in range(4):
        cost = cdist(*clouds(np.random.default_rng(seed)), "sqeuclidean").astype(dtype)
        wide, epsilon = cost.astype(float), 0.1 * float(np.median(cost))
        tight = kantor.solve(wide, epsilon=epsilon, tol=1e-9)
        assert_optimal(tight, wide, uniform, uniform, epsilon, tol=1e-9)
        assert_allclose(kantor.solve(cost, epsilon=epsilon).cost, tight.cost, rtol=10 * tol)


@pytest.mark.parametrize("epsilon", [1, 0.01])
def test_points_that_pair_off_need_no_annealing(epsilon):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 30))
    y = x + 0.01 * rng.normal(size=x.shape)
    transport = kantor.solve_points(x, y[::-1], epsilon=epsilon)
    assert transport.iterations <= 3
    assert_allclose(transport.plan()[:, ::-1], np.eye(100) / 100, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"relax": (0.5, 3.0)}, {"relax": (np.inf, 1.0)}, {"mass": 0.9}]
)
def test_wide_problems_are_solved_singly_in_batches_and_from_a_start(options):
    rng = np.random.default_rng(0)
    cost, a = rng.random((4, 50)), 2 * simplex_point(rng, 4)
    b = (3 if options else 2) * rng.dirichlet(np.ones(50), size=2)
    batch = kantor.solve(cost, a, b, epsilon=0.05, **options)
    for k in range(2):
        transport = kantor.solve(cost, a, b[k], epsilon=0.05, **options)
        assert_optimal(transport, cost, a, b[k], 0.05, **options)
        assert_allclose(batch.plan()[k], transport.plan(), atol=1e-5)
        again = kantor.solve(cost, a, b[k], epsilon=0.05, init=transport, **options)
        assert again.iterations <= 2


@pytest.mark.parametrize("seed", [370, 1050, 1250, 1602])
def test_histograms_with_a_faint_floor_converge(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(10, 90)

    def histogram():
        masses = rng.random(n) ** rng.choice([1, 20, 60])
        masses *= rng.random(n) < rng.choice([0.1, 0.3, 1])
        masses[rng.integers(n)] += 1
        masses += rng.choice([0, 1e-9, 1e-7, 1e-5])
        return masses / masses.sum()

    a, b, epsilon = histogram(), histogram(), 10 ** rng.uniform(-1, 1.5)
    cost = np.subtract.outer(np.arange(n), np.arange(n)) ** 2.0
    assert_optimal(kantor.solve(cost, a, b, epsilon=epsilon), cost, a, b, epsilon)


@pytest.mark.parametrize(("seed", "scale"), [(1, 1e-4), (3, 1e-8)])
def test_a_plan_far_heavier_than_its_relaxed_side_converges(seed, scale):
    rng = np.random.default_rng(seed)
    cost = rng.random((33, 33))
    a, b = np.exp(4 * rng.normal(size=33)), scale * np.exp(0.1 * rng.normal(size=33))
    relax = np.inf, 0.12285
    transport = kantor.solve(cost, a, b, epsilon=0.013, relax=relax, max_iter=1000)
    assert_optimal(transport, cost, a, b, 0.013, relax=relax)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 3), (5, 6), (3, 2000)])
@pytest.mark.parametrize("relax", [None, 1.0])
def test_the_objective_tends_to_the_mean_cost_as_epsilon_grows(dtype, shape, relax):
    cost = np.random.default_rng(0).random(shape).astype(dtype)
    for epsilon in (1e7, 1e13, 1e20, 1e300):
        found = kantor.solve(cost, epsilon=epsilon, relax=relax).objective
        assert_allclose(found, cost.mean(), rtol=1e-6)


def test_costs_that_vanish_beside_epsilon_are_refused():
    with pytest.raises(OverflowError, match="too small beside epsilon"):
        kantor.solve([[1e-200, 3e-200]], epsilon=1e200)
    for p in (1, 2):
        with pytest.raises(OverflowError, match="too small beside epsilon"):
            kantor.solve_points([0, 1e-100], [2e-100, 3e-100], p=p, epsilon=1e200)
    assert kantor.solve([[0, 1e9], [1e9, 0]], epsilon=10).cost == 0


@pytest.mark.parametrize("dims", [10, 100])
@pytest.mark.parametrize(("dtype", "step"), [(np.float32, 2**-12), (np.float64, 2**-26)])
def test_the_cost_between_points_that_nearly_coincide_keeps_its_digits(dims, dtype, step):
    x = np.random.default_rng(0).integers(-(2**21), 2**21, size=(6, dims)).astype(dtype) / 2**20
    y = x + dtype(step)
    assert_allclose(kantor.solve_points(x, y, epsilon=dims / 100).cost, dims * step**2, rtol=1e-3)
