"""A valid call, or a few, of every public name that needs no framework.

Arrays of floats hold small integers, which every type represents exactly. Arrays of integers are
labels or indices.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy import stats as distributions
from sklearn.linear_model import Ridge, RidgeClassifier

import kantor
from kantor import (
    adapt,
    bounds,
    classify,
    geometry,
    graphs,
    kernels,
    losses,
    metric_learning,
    mixtures,
    neighbors,
    plot,
    robust,
    stats,
    text,
)

from .perturbations import Call


def floats(*rows):
    return np.array(rows, float)


X = floats([1, 2], [3, 9], [6, 1], [11, 7], [14, 3], [17, 12])
Y = floats([2, 5], [8, 13], [9, 4], [16, 6], [19, 10])
A, B = floats(1, 2, 3, 1, 4, 1), floats(3, 1, 2, 4, 2)
COST = 1 + (X[:, None] - Y).dot([1, 3]) ** 2 % 37
LABELS, VALUES = np.array([0, 0, 0, 1, 1, 1]), floats(1, 2, 4, 5, 7, 9)
COUNTS = floats([5, 1, 0, 2], [4, 3, 1, 0], [6, 1, 1, 1], [0, 2, 7, 1], [1, 0, 3, 6], [1, 1, 4, 4])
SQUARE = floats([0, 3, 5, 7], [3, 0, 4, 6], [5, 4, 0, 2], [7, 6, 2, 0])
IMAGES = floats([[1, 2, 0], [4, 1, 3]], [[2, 1, 5], [1, 0, 2]])
SPREAD, OTHER_SPREAD = floats([2, 1], [1, 3]), floats([5, 2], [2, 1])
PARENTS, LENGTHS = np.array([4, 4, 5, 5, 6, 6, -1]), floats(1, 2, 3, 1, 2, 4, 0)
TIMES = floats(0, 0.25, 1)
SIZES = floats(8, 32, 100)

CLOUDS = {"x": X, "y": Y, "a": A, "b": B}
LINES = {"x": X[:, 0], "y": Y[:, 0], "a": A, "b": B}
WEIGHTS = {"a": A, "b": B}
BINS = {"a": COUNTS[0], "b": COUNTS[1]}
DOMAINS = {"X": X, "X_target": Y}
ITEMS = {"X": [X, Y, X[:3]], "weights": [A, B, A[:3]]}
NORMALS = {
    "first_mean": X[0],
    "first_covariance": SPREAD,
    "second_mean": Y[0],
    "second_covariance": OTHER_SPREAD,
}
ATOMS = {"first": (A, X), "second": (B, Y)}
GAUSSIANS = {
    "first": (A[:2], X[:2], np.stack([SPREAD, OTHER_SPREAD])),
    "second": (B[:2], Y[:2], np.stack([OTHER_SPREAD, SPREAD])),
}
BELLS = {"first": (A[:2], X[0], B[:2]), "second": (B[:2], Y[0], A[:2])}
RISKS = {"rademacher": 0.25, "n_samples": 100, "n_labels": 4, "max_cost": 1.0}
SHIFT = {"X_target": Y, "max_loss": 1.0, "lipschitz": 1.0, "diameter": 32.0}
LOGITS = {"logits": COUNTS[:3], "target": COUNTS[3:]}
WORDS = {"vectors": X[:4]}

TREE = Call(losses.LabelTree, parents=PARENTS, weights=LENGTHS)
ORDINAL = Call(losses.OrdinalCost, positions=VALUES[:4])
EMBEDDING = Call(losses.EmbeddingCost, vectors=X[:4])
MATRIX = Call(losses.MatrixCost, cost=SQUARE)
ADAPTER = Call(adapt.TransportAdapter).fit(**DOMAINS, y=LABELS, sample_weight=A)
EDITS = Call(
    metric_learning.EditMetric, strings=["ab", "b", "abb", "ba"], operations=SQUARE[1:, 1:]
)


def axes():
    return Figure().add_axes((0, 0, 1, 1))


def bell(points):
    return -((points - 1) ** 2).sum(axis=1)


def sample_mean(n, rng):
    return [1], [rng.normal(size=n).mean()]


def learner(structure):
    options = {"structure": structure, "n_neighbors": 1, "max_iter": 1, "steps": 1}
    return Call(metric_learning.GroundMetricLearner, **options).fit(X=COUNTS, y=LABELS)


SOLVERS = [
    Call(kantor.build_info),
    Call(kantor.solve, cost=COST, **WEIGHTS).apply(v=Y),
    Call(kantor.solve, cost=COST, **WEIGHTS, mass=5.0, init=(A, B)),
    Call(kantor.solve, cost=COST, **WEIGHTS, epsilon=4.0, init=(A, B)),
    Call(kantor.solve, cost=COST, **WEIGHTS, epsilon=4.0, relax=8.0).apply(v=X, transpose=True),
    Call(kantor.solve, cost=sparse.csr_array(COST * (COST < 36)), **WEIGHTS),
    Call(kantor.solve_points, **CLOUDS),
    Call(kantor.solve_points, **LINES),
    Call(kantor.solve_points, **CLOUDS, epsilon=8.0, metric="cityblock", mass=5.0),
    Call(kantor.solve_grid, a=IMAGES[0], b=IMAGES[1], spacing=X[0]),
    Call(kantor.solve_grid, a=IMAGES[0], b=IMAGES[1], epsilon=1.0),
    Call(kantor.wasserstein, **CLOUDS, metric="cosine"),
    Call(kantor.wasserstein, **CLOUDS, p=np.inf),
    Call(kantor.wasserstein, **LINES, p=np.inf),
    Call(kantor.sinkhorn_divergence, **CLOUDS, epsilon=16.0),
    Call(kantor.sliced_wasserstein, **CLOUDS, projections=SPREAD),
    Call(kantor.sliced_wasserstein, x=X[:5], y=Y, projections=4, rng=0),
    Call(kantor.pairwise, xs=[X, Y], ys=[Y], a=[A, B], b=[B]),
    Call(kantor.pairwise, xs=COUNTS[:3], support=X[:4], epsilon=16.0),
    Call(kantor.pairwise, xs=COUNTS[:3], ys=COUNTS[3:], cost=SQUARE),
    Call(kantor.pairwise, xs=[X, Y], projections=SPREAD),
    Call(graphs.solve_graph, graph=SQUARE, **BINS),
    Call(graphs.graph_wasserstein, graph=SQUARE, **BINS, directed=True),
    Call(graphs.tree_wasserstein, tree=TREE, **BINS, lengths=LENGTHS),
    *(Call(losses.loss_and_gradient, **LOGITS, cost=cost) for cost in (TREE, ORDINAL, EMBEDDING)),
    Call(losses.wasserstein_loss, **LOGITS, cost=MATRIX, epsilon=1.0),
    Call(losses.wasserstein_loss, **LOGITS, cost=SQUARE, epsilon=1.0, relax=2.0),
    Call(losses.wasserstein_loss, logits=COUNTS, target=LABELS, cost=SQUARE),
    Call(
        losses.wasserstein_loss,
        logits=COUNTS[:2],
        target=Call(losses.Tags, labels=[np.array([0, 3]), np.array([1])]),
        cost=SQUARE,
    ),
    EMBEDDING.columns(labels=LABELS),
    TREE.columns(labels=LABELS),
    TREE.subtree_masses(masses=COUNTS),
]

LAYERS = [
    ADAPTER.transform(X=X + 1),
    ADAPTER.inverse_transform(X=Y),
    ADAPTER.propagate(values=VALUES),
    ADAPTER.propagate_labels(y=LABELS),
    Call(adapt.TransportAdapter, penalty=None, epsilon=None).fit(**DOMAINS).transform(X=Y),
    Call(adapt.TransportAdapter, penalty="lp_l1")
    .fit(**DOMAINS, y=LABELS, y_target=LABELS[1:], labelled=B > 2)
    .transform(X=Y),
    Call(adapt.TransportAdapter, penalty="laplacian", domain_weights=A[:2])
    .fit(**DOMAINS, domains=LABELS)
    .transform(X=X, domains=LABELS),
    Call(adapt.GaussianAdapter).fit(**DOMAINS).transform(X=Y),
    Call(adapt.MappingAdapter, tol=0.125).fit(**DOMAINS).transform(X=Y),
    Call(adapt.AdaptedRegressor, estimator=Ridge()).fit(**DOMAINS, y=VALUES).predict(X=Y),
    Call(adapt.JDOTRegressor, max_iter=2).fit(**DOMAINS, y=VALUES).predict(X=Y),
    Call(adapt.JDOTClassifier, max_iter=2).fit(**DOMAINS, y=LABELS).predict(X=Y),
    Call(
        adapt.transported_score,
        estimator=Call(adapt.AdaptedClassifier, estimator=RidgeClassifier()).fit(
            **DOMAINS, y=LABELS
        ),
        X=X,
        y=LABELS,
    ),
    Call(bounds.linear_rademacher, X=X, radius=2.0),
    Call(bounds.empirical_risk_bound, training_loss=0.25, **RISKS),
    Call(bounds.semantic_risk_bound, best_risk=0.25, **RISKS),
    Call(bounds.wasserstein_risk_bound, best_risk=0.25, **RISKS),
    Call(bounds.single_source_bound, X=X, **SHIFT, source_risk=0.25, joint_risk=0.25),
    Call(
        bounds.combined_bound,
        X=X,
        **SHIFT,
        target_weight=0.5,
        n_source_labels=6,
        n_target_labels=3,
        best_target_risk=0.25,
        joint_risk=0.25,
        kappa=1.0,
    ),
    Call(
        bounds.multi_source_bound,
        sources=[X, X + 1],
        **SHIFT,
        weights=floats(0.25, 0.75),
        best_target_risk=0.25,
        joint_risks=floats(0, 0.25),
        kappa=1.0,
    ),
    Call(
        bounds.jdot_bound,
        **DOMAINS,
        y=VALUES,
        predictions=B,
        joint_risk=0.25,
        transfer_lipschitz=1.0,
        transfer_failure=0.25,
        predictor_range=16.0,
        loss_lipschitz=1.0,
        max_loss=16.0,
        diameter=64.0,
    ),
    Call(classify.WassersteinClassifier, cost=SQUARE[:2, :2], alpha=1.0)
    .fit(X=X, y=LABELS, sample_weight=A)
    .predict_proba(X=Y),
    Call(classify.LabelDistributionLearner, kernel=np.eye(4), alpha=1.0, epsilon=1.0)
    .fit(X=X, y=COUNTS, sample_weight=A)
    .predict(X=Y),
    Call(geometry.barycenter, histograms=COUNTS[:2], cost=SQUARE, weights=A[:2], epsilon=2.0),
    Call(geometry.grid_barycenter, images=IMAGES, weights=A[:2], epsilon=1.0, debiased=True),
    Call(geometry.barycentric_coordinates, target=COUNTS[2], histograms=COUNTS[:2], epsilon=2.0),
    Call(geometry.free_support_barycenter, clouds=[X, Y], masses=[A, B], support=X[:3]),
    Call(geometry.line_barycenter, clouds=[X[:, 0], Y[:, 0]], masses=[A, B], weights=A[:2]),
    Call(geometry.gaussian_barycenter, means=X[:2], covariances=GAUSSIANS["first"][2]),
    Call(geometry.interpolate, **CLOUDS, t=TIMES),
    Call(geometry.interpolate_grid, a=IMAGES[0], b=IMAGES[1], t=TIMES),
    Call(geometry.line_map, **LINES)(points=VALUES),
    Call(geometry.gaussian_map, **NORMALS)(points=Y),
    Call(geometry.barycentric_map, **CLOUDS)(points=Y),
    Call(geometry.entropic_map, **CLOUDS, epsilon=16.0)(points=Y),
    Call(
        geometry.posterior_map,
        log_likelihood=bell,
        prior_mean=X[0],
        prior_covariance=SPREAD,
        max_degree=1,
        samples=64,
        rng=0,
    ).sample(size=3, rng=0),
    Call(geometry.quantise, x=X, k=2, a=A, restarts=1, rng=0),
    Call(kernels.SlicedKernel, projections=SPREAD).fit(**ITEMS).transform(X=[Y]),
    Call(kernels.SlicedKernel, kernel="poly", support=X[:4], rng=0).fit_transform(X=COUNTS),
    Call(neighbors.WassersteinNeighbors, n_neighbors=2).fit(**ITEMS).kneighbors(X=[Y]),
    Call(metric_learning.nearest_metric, cost=SQUARE**2),
    learner(Call(metric_learning.MatrixMetric, start=SQUARE)).transform(X=COUNTS),
    learner(Call(metric_learning.GraphMetric, adjacency=SQUARE)).transform(X=COUNTS),
    learner(Call(metric_learning.TreeMetric, tree=TREE)).transform(X=COUNTS),
    learner(EDITS).transform(X=COUNTS),
    EDITS.distances(xs=["a", "bab"]),
    Call(mixtures.bures_wasserstein, **NORMALS),
    Call(mixtures.mixing_distance, **ATOMS),
    Call(mixtures.mixing_distance, first=(COUNTS[:2], X[:4]), second=(B, Y)),
    Call(mixtures.mixing_plan, **ATOMS),
    Call(mixtures.gaussian_mixture_distance, **GAUSSIANS),
    Call(mixtures.gaussian_mixture_plan, **GAUSSIANS),
    Call(mixtures.gaussian_mixture_geodesic, **GAUSSIANS, t=0.25),
    Call(mixtures.composite_distance, **GAUSSIANS),
    Call(
        mixtures.composite_plan,
        first=(A, distributions.poisson(A)),
        second=(B, distributions.poisson(B)),
    ),
    Call(mixtures.mixture_divergence, **BELLS),
    Call(mixtures.sample_data, measure=(A, X), n=4, rng=0),
    Call(mixtures.sample_posterior, data=X, components=2, draws=2, burn_in=1, rng=0),
    Call(mixtures.fit_contraction, sizes=SIZES, errors=X[:3]),
    Call(
        mixtures.contraction_study,
        estimate=sample_mean,
        truth=(A, VALUES),
        sizes=np.array([4, 9]),
        repeats=2,
        rng=0,
    ),
    Call(mixtures.finite_rate, n=SIZES),
    Call(mixtures.ordinary_smooth_rate, n=SIZES),
    Call(mixtures.supersmooth_rate, n=SIZES),
    Call(plot.plan_lines, plan=COST, x=X, y=Y, ax=Call(axes)),
    Call(plot.plan_matrix, plan=COST, ax=Call(axes)),
    Call(plot.geodesic, frames=np.stack([X, X + 1, X + 4]), weights=A, t=TIMES, ax=Call(axes)),
    Call(robust.minimax, costs=np.stack([COST, COST % 5]), **WEIGHTS),
    Call(robust.solve_box, cost=COST, deviation=COST % 5, **WEIGHTS),
    Call(robust.solve_ellipsoid, cost=COST, deviation=COST % 5, **WEIGHTS, radius=1.0),
    Call(robust.mahalanobis_distance, **CLOUDS),
    Call(robust.subspace_distance, **CLOUDS, k=1),
    Call(stats.two_sample_test, x=X, y=Y, n_resamples=9, rng=0),
    Call(stats.two_sample_test, x=X, y=Y, statistic="sliced", n_resamples=9, rng=0),
    Call(text.WordMover, **WORDS, n_neighbors=2).fit(X=COUNTS).kneighbors(X=COUNTS[:2]),
    Call(text.WordMover, **WORDS).flows(first=COUNTS[0], second=COUNTS[3]),
    Call(text.WordMover, vectors={"x": X[0], "y": Y[0]}).pairwise(A=[["x"], ["x", "y"]]),
    Call(text.SupervisedWordMover, **WORDS, n_neighbors=1, steps=1, rng=0)
    .fit(X=COUNTS, y=LABELS)
    .pairwise(A=COUNTS[:2]),
]

#: Types that are returned, raised or derived from, or that only name the fields of a tuple.
NOT_CALLED = {
    *(kantor.Transport, kantor.ConvergenceError, kantor.InfeasibleError),
    *(adapt.Coupling, bounds.Bound, graphs.GraphTransport, losses.GroundCost),
    *(geometry.Coordinates, geometry.MongeMap, geometry.PosteriorMap, geometry.Quantisation),
    *(mixtures.Contraction, mixtures.Gaussians, mixtures.MixingMeasure),
    *(robust.RobustTransport, robust.MinimaxTransport, robust.UncertainTransport),
    *(robust.MetricTransport, robust.SubspaceTransport, stats.TwoSampleResult, text.WordFlow),
}
