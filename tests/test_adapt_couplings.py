"""The couplings of the adapter, against optimality conditions and general-purpose solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import kl_div, xlogy

import kantor
from benchmarks import adapt_workloads as workloads
from kantor import _frank_wolfe
from kantor.adapt import Coupling, MappingAdapter, TransportAdapter

from .oracles import highs, uniform

PENALTIES = ["group_lasso", "lp_l1", "laplacian"]


def problem(rng, n=30, m=24, d=2):
    x, _, z, _ = workloads.blobs(rng, n, m, d)
    return x, np.arange(n) % 3, z, cdist(x, z, "sqeuclidean")


def graph_laplacian(points, labels=None):
    edges = np.zeros((len(points),) * 2)
    np.put_along_axis(edges, cdist(points, points).argsort(axis=1)[:, 1:4], 1, axis=1)
    if labels is not None:
        edges *= labels[:, None] == labels
    edges = (edges + edges.T) / 2
    return np.diag(edges.sum(axis=1)) - edges


def penalty_and_gradient(name, plan, x, y, z):
    same = y[:, None] == y
    per_group = 1 / same.sum(axis=1, keepdims=True)
    if name == "group_lasso":
        lengths = np.sqrt(same @ plan**2)
        return (per_group * lengths).sum(), plan / np.maximum(lengths, 1e-300)
    if name == "lp_l1":
        roots = np.sqrt(same @ plan + 1e-3)
        return (per_group * roots).sum(), 0.5 / roots
    x, z = x - z.mean(axis=0), z - z.mean(axis=0)  # the origin matters to a relaxed plan
    gradient = graph_laplacian(x, y) @ plan @ z @ z.T + x @ x.T @ plan @ graph_laplacian(z)
    return np.vdot(plan, gradient) / 2, gradient


def objective(adapter, plan, x, y, z):
    value = np.vdot(plan, cdist(x, z, "sqeuclidean"))
    value += adapter.strength_ * penalty_and_gradient(adapter.penalty, plan, x, y, z)[0]
    value += (adapter.epsilon_ or 0) * kl_div(plan, 1 / plan.size).sum()
    for relax, sums in zip(adapter.relax_ or (), (plan.sum(1), plan.sum(0)), strict=False):
        value += relax * kl_div(sums, 1 / len(sums)).sum()
    return value


def least_over_plans(function, n, m):
    """A general-purpose minimiser's value, for a function that also gives its gradient."""
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])[:-1]
    totals = np.r_[uniform(n), uniform(m)][:-1]

    def flat(entries):
        value, gradient = function(entries.reshape(n, m))
        return value, gradient.ravel()

    return minimize(
        flat,
        uniform(n * m),
        jac=True,
        method="SLSQP",
        bounds=[(1e-14, 1)] * (n * m),
        constraints={"type": "eq", "fun": lambda p: sums @ p - totals, "jac": lambda _: sums},
        options={"ftol": 1e-13, "maxiter": 1000},
    ).fun


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("options", [{"epsilon": None}, {"epsilon": 2}, {"epsilon": 2, "relax": 9}])
@pytest.mark.parametrize("penalty", [None, *PENALTIES])
def test_no_strength_gives_the_plain_plan(rng, penalty, options, d):
    x, y, z, cost = problem(rng, d=d)
    adapter = TransportAdapter(penalty=penalty, strength=0, **options).fit(x, y, X_target=z)
    expected = kantor.solve(cost, **options)
    assert_allclose(adapter.coupling_, expected.plan(), atol=1e-6)
    assert_allclose(adapter.coupling_.sparse_plan().toarray(), expected.plan(), atol=1e-6)
    assert_allclose(adapter.source_mass_, expected.plan().sum(axis=1), atol=1e-6)
    assert adapter.objective_ == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.5}, {"relax": "auto"}])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_objective_is_as_documented_and_never_rises(rng, penalty, options):
    x, y, z, _ = problem(rng)
    adapter = TransportAdapter(penalty=penalty, **options).fit(x, y, X_target=z)
    value = objective(adapter, adapter.coupling_.plan(), x, y, z)
    if penalty == "laplacian" and options:  # the entropy of a mixture is bounded, not evaluated
        gain = adapter.history_[0] - adapter.objective_
        assert adapter.objective_ - 0.04 * gain <= value <= adapter.objective_ * (1 + 1e-6)
    else:
        assert adapter.objective_ == pytest.approx(value, rel=2e-6)
    assert len(adapter.history_) == adapter.n_iter_ > 1
    assert np.diff(adapter.history_).max() <= 1e-5 * value


@pytest.mark.parametrize(
    ("penalty", "epsilon", "strength"),
    [("group_lasso", 2, 1), ("group_lasso", 2, 30), ("laplacian", None, 9), ("laplacian", 2, 9)],
)
def test_convex_penalties_reach_the_optimum(rng, penalty, epsilon, strength):
    x, y, z, cost = problem(rng, 9, 6)
    adapter = TransportAdapter(penalty=penalty, epsilon=epsilon, strength=strength, tol=1e-6)
    plan = adapter.fit(x, y, X_target=z).coupling_.plan()

    def function(plan):
        gradient = cost + strength * penalty_and_gradient(penalty, plan, x, y, z)[1]
        return objective(adapter, plan, x, y, z), gradient + (epsilon or 0) * np.log(plan)

    expected = least_over_plans(function, 9, 6)
    assert objective(adapter, plan, x, y, z) == pytest.approx(expected, rel=3e-6)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(-3, 1), st.integers(-2, 4), st.sampled_from([1, 2, 9]))
def test_group_lasso_at_any_ratio_of_strength_to_epsilon(seed, softness, ratio, d):
    x, y, z, cost = problem(np.random.default_rng(seed), d=d)
    epsilon = 10.0**softness * cost.std()
    adapter = TransportAdapter(epsilon=epsilon, strength=10.0**ratio * epsilon, tol=1e-5)
    plan = adapter.fit(x, y, X_target=z).coupling_.plan()
    assert np.abs(plan.sum(1) - 1 / 30).sum() + np.abs(plan.sum(0) - 1 / 24).sum() < 2e-6
    value = objective(adapter, plan, x, y, z)
    assert adapter.objective_ == pytest.approx(value, rel=1e-5)
    for rival in (kantor.solve(cost, epsilon=epsilon).plan(), np.full(cost.shape, 1 / cost.size)):
        assert value <= objective(adapter, rival, x, y, z) * (1 + 2e-5)


@pytest.mark.parametrize("classes", [3, 35])
@pytest.mark.parametrize("epsilon", [None, 0.5])
def test_lp_l1_follows_the_plain_recursion(rng, epsilon, classes):
    x, _, z, cost = problem(rng, n=70)
    y = np.arange(70) % classes
    adapter = TransportAdapter(penalty="lp_l1", epsilon=epsilon, strength=0.3, tol=1e-11)
    adapter.fit(x, y, X_target=z)
    slopes, values = 0, []
    for _ in range(100):
        plan = kantor.solve(cost + 0.3 * slopes, epsilon=epsilon).plan()
        slopes = penalty_and_gradient("lp_l1", plan, x, y, z)[1]
        values.append(objective(adapter, plan, x, y, z))
    assert_allclose(adapter.coupling_, plan, atol=1e-5)
    rough = adapter.set_params(tol="auto").fit(x, y, X_target=z)
    assert rough.objective_ == pytest.approx(values[rough.n_iter_ - 1], rel=1e-5)
    assert rough.objective_ <= values[9] * (1 + 1e-6)
    assert np.abs(rough.coupling_.plan().sum(axis=0) - 1 / 24).sum() < 2e-6


@pytest.mark.parametrize(("n", "m", "d"), [(30, 24, 12), (30, 24, 70), (5, 4200, 70)])
def test_laplacian_is_within_its_gap_in_many_dimensions(rng, n, m, d):
    x, y, z, cost = problem(rng, n, m, d)
    adapter = TransportAdapter(penalty="laplacian").fit(x, y, X_target=z)
    plan = adapter.coupling_.plan()
    if m > 1000:  # one side has a Gram matrix and the other has none; the reverse fit swaps them
        forward = adapter.fit(x, X_target=z).history_
        assert_allclose(adapter.fit(z, X_target=x).history_[:3], forward[:3], rtol=1e-6)
        return
    assert adapter.objective_ == pytest.approx(objective(adapter, plan, x, y, z), rel=1e-6)
    tight = TransportAdapter(penalty="laplacian", tol=9e-4).fit(x, y, X_target=z)
    gain = adapter.history_[0] - adapter.objective_
    assert 0 <= adapter.objective_ - tight.objective_ <= 0.04 * gain
    plan = tight.coupling_.plan()
    slopes = cost + tight.strength_ * penalty_and_gradient("laplacian", plan, x, y, z)[1]
    assert np.vdot(slopes, plan) - highs(slopes, uniform(n), uniform(m)) < 0.01 * gain


def test_a_hull_with_little_room_finds_the_same_optimum(rng, monkeypatch):
    x, y, z, _ = problem(rng)
    roomy = TransportAdapter(penalty="laplacian", tol=1e-4).fit(x, y, X_target=z)
    monkeypatch.setattr(_frank_wolfe, "_MOST_PLANS", 4)
    cramped = TransportAdapter(penalty="laplacian", tol=0.01).fit(x, y, X_target=z)
    assert cramped.objective_ == pytest.approx(objective(roomy, cramped.coupling_.plan(), x, y, z))
    gain = roomy.history_[0] - roomy.objective_
    assert cramped.objective_ == pytest.approx(roomy.objective_, abs=0.01 * gain)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_running_out_of_solves_raises_unless_it_is_a_budget(rng, penalty):
    x, y, z, _ = problem(rng)
    with pytest.raises(kantor.ConvergenceError, match="after 2 solves"):
        TransportAdapter(penalty=penalty, max_iter=2).fit(x, y, X_target=z)
    spent = TransportAdapter(penalty=penalty, tol=None, max_iter=2).fit(x, y, X_target=z)
    assert spent.n_iter_ == 2
    assert_allclose(spent.coupling_.plan().sum(axis=0), 1 / 24, rtol=1e-4)


@pytest.mark.parametrize("relax", [None, "auto"])
@pytest.mark.parametrize("penalty", [None, *PENALTIES])
def test_labelled_target_points_draw_on_their_own_class(rng, penalty, relax):
    x, y, z, _ = problem(rng)
    y, y_target = y - 1, np.arange(24) % 3 - 1  # -1 is a class like any other
    labelled = np.arange(24) < 9
    adapter = TransportAdapter(penalty=penalty, relax=relax)
    adapter.fit(x, y, X_target=z, y_target=np.where(labelled, y_target, None), labelled=labelled)
    forbidden = (y[:, None] != y_target) & labelled
    assert not adapter.coupling_.plan()[forbidden].any()
    assert_array_equal(adapter.propagate_labels(y)[:9], y_target[:9])


def test_semi_supervised_exact_plan_is_optimal(rng):
    x, y, z, cost = problem(rng)
    y_target = np.arange(24) % 3
    adapter = TransportAdapter(penalty=None, epsilon=None).fit(x, y, X_target=z, y_target=y_target)
    cost[y[:, None] != y_target] = np.inf
    assert adapter.objective_ == pytest.approx(highs(cost, uniform(30), uniform(24)))


@pytest.mark.parametrize("penalty", [None, *PENALTIES])
def test_labels_that_outweigh_their_class(rng, penalty):
    x, y, z, _ = problem(rng)
    options = {"X_target": z, "y_target": np.arange(24) % 2}
    with pytest.raises(kantor.InfeasibleError, match=r"0\.5 of the target in class 0.*0\.3333"):
        TransportAdapter(penalty=penalty).fit(x, y, **options)
    relaxed = TransportAdapter(penalty=penalty, relax="auto").fit(x, y, **options)
    assert not relaxed.source_mass_[y == 2].any()
    assert np.isfinite(relaxed.transform(x)).all()


def test_each_source_domain_is_coupled_with_the_whole_target(rng):
    z = rng.normal(size=(20, 2))
    x, domains = np.vstack([z + 0.3, 2 * z[::-1]]), ["near"] * 20 + ["wide"] * 20
    adapter = TransportAdapter(penalty=None, epsilon=None, domain_weights={"wide": 3, "near": 1})
    adapter.fit(x, X_target=z, domains=domains)
    assert_allclose(adapter.coupling_, np.vstack([np.eye(20), 3 * np.eye(20)[::-1]]) / 80)
    assert_allclose(adapter.transform(x), np.vstack([z, z[::-1]]), atol=1e-12)
    assert_allclose(adapter.transform([[5, 5]], domains=["near"]), [[4.7, 4.7]])
    assert_allclose(adapter.propagate([1] * 20 + [0] * 20), 0.25)
    assert adapter.objective_ == pytest.approx(0.25 * 0.18 + 0.75 * np.square(z).sum(1).mean())


@pytest.mark.parametrize("penalty", PENALTIES)
def test_points_of_no_weight_change_nothing(rng, penalty):
    x, y, z, _ = problem(rng)
    alone = TransportAdapter(penalty=penalty).fit(x[:20], y[:20], X_target=z)
    is_first = np.arange(30) < 20
    padded = TransportAdapter(penalty=penalty).fit(x, y, X_target=z, sample_weight=is_first)
    muted = TransportAdapter(penalty=penalty, domain_weights=[0, 1])
    muted.fit(x, y, X_target=z, domains=is_first)
    assert_allclose(padded.transform(x), alone.transform(x), atol=1e-9)
    assert_allclose(muted.transform(x, domains=is_first), alone.transform(x), atol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("kernel", "d"), [("linear", 2), ("linear", 5), ("rbf", 2)])
def test_mapping_estimation_reaches_the_joint_optimum(rng, kernel, d, intercept):
    x, _, z, cost = problem(rng, 8, 6, d)
    adapter = MappingAdapter(
        kernel=kernel, transport_weight=0.2, ridge=0.5, gamma=0.1, fit_intercept=intercept, tol=1e-7
    ).fit(x, X_target=z)
    if kernel == "linear":
        features, size, prior = x, np.eye(d), x
    else:
        features = size = np.exp(-0.1 * cdist(x, x, "sqeuclidean"))
        prior = 0
    design = np.c_[features, np.full(8, float(intercept))]
    shrinkage = 0.5 * np.pad(size, (0, 1))

    def function(plan):
        lag = 8 * plan @ z - prior
        fit = np.linalg.lstsq(design.T @ design + shrinkage, design.T @ lag, rcond=1e-13)[0]
        error = lag - design @ fit
        value = np.vdot(error, error) + np.vdot(fit, shrinkage @ fit) + 1.6 * np.vdot(plan, cost)
        function.mapped = prior + design @ fit
        return value, 16 * error @ z.T + 1.6 * cost

    assert adapter.objective_ == pytest.approx(least_over_plans(function, 8, 6), rel=1e-6)
    assert adapter.objective_ == pytest.approx(function(adapter.coupling_.plan())[0], rel=1e-8)
    assert_allclose(adapter.transform(x), function.mapped, atol=1e-6)
    assert_allclose(features @ adapter.matrix_ + adapter.offset_, function.mapped, atol=1e-6)
    assert np.diff(adapter.history_).max(initial=0) <= 1e-12 * adapter.objective_


@pytest.mark.parametrize(("n", "m"), [(200, 90), (90, 200)])
def test_mapping_in_single_precision_keeps_its_objective(rng, n, m):
    x, _, z, cost = problem(rng, n, m, 70)
    adapter = MappingAdapter(fit_intercept=False).fit(x, X_target=z)
    plan = adapter.coupling_.plan()
    value = np.square(adapter.transform(x) - n * plan @ z).sum() + n * np.vdot(plan, cost)
    value += adapter.ridge_ * np.square(adapter.matrix_ - np.eye(70)).sum()
    assert adapter.objective_ == pytest.approx(value, rel=1e-6)


def test_group_lasso_on_webcam_to_dslr_is_stationary_and_below_pot():
    x, y, z, _ = workloads.office("webcam", "dslr")
    cost = cdist(x, z, "sqeuclidean")
    adapter = TransportAdapter(epsilon=0.01 * cost.max(), strength=0.1 * cost.max())
    plan = adapter.fit(x, y, X_target=z).coupling_.plan()
    value = np.vdot(plan, cost) / cost.max() + 0.01 * xlogy(plan, plan).sum()
    size, slopes = penalty_and_gradient("group_lasso", plan, x, y, z)
    assert value + 0.1 * size < 0.319173  # where POT stops
    response = kantor.solve(cost / cost.max() + 0.1 * slopes, epsilon=0.01)
    assert response.objective == pytest.approx(adapter.objective_ / cost.max(), rel=1e-4)


def test_uneven_weights_do_not_count_as_roughness(rng):
    x, y, z, _ = problem(rng)
    adapter = TransportAdapter(penalty="laplacian")
    weights = rng.uniform(0.1, 2, 30)
    weights /= weights.mean()
    plan = adapter.fit(x, y, X_target=z, sample_weight=weights).coupling_.plan()
    edges = np.triu(-graph_laplacian(x, y), 1) * np.outer(weights, weights)
    forward = np.vdot(edges, cdist(*[adapter.transform(x) / 30] * 2, "sqeuclidean"))
    backward = np.vdot(plan.T @ x, graph_laplacian(z) @ plan.T @ x)
    value = np.vdot(plan, cdist(x, z, "sqeuclidean")) + adapter.strength_ * (forward + backward) / 2
    assert adapter.objective_ == pytest.approx(value)


def test_a_coupling_reads_as_its_dense_plan():
    adapter = TransportAdapter(penalty=None, epsilon=None).fit([[0], [1]], X_target=[[7], [5]])
    assert isinstance(adapter.coupling_, Coupling)
    assert np.asarray(adapter.coupling_).tolist() == [[0, 0.5], [0.5, 0]]
