"""The jobs of `layers` for adapters and bounds. Each is a fit and a prediction or a move."""

from functools import partial

import numpy as np
import ot
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.adapt_workloads import blobs
from kantor import adapt, bounds

from .adapt import assert_no_worse, group_lasso
from .jobs import Job, pot_cost, pot_plan

SIZES = (30, 150, 1500)
ROUNDS = 5


def domains(rng, n, dims=10):
    return blobs(rng, n, n * 5 // 6, dims, 3)[:3]


def moved(ours, peer, rng, n, dims=10):
    x, _, z = domains(rng, n, dims)
    return lambda: ours.fit(x, X_target=z).transform(x), lambda: peer.fit(Xs=x, Xt=z).transform(x)


def classifier(rng, n):
    """POT stalls short of the optimum and so predicts otherwise. The objectives are compared."""
    x, y, z = domains(rng, n)
    ours = adapt.AdaptedClassifier().fit(x, y, X_target=z)
    peer, _, _, objective = group_lasso(is_default=True)(x, y, z, cdist(x, z, "sqeuclidean"))
    assert_no_worse(objective, ours.adapter_, peer.fit(Xs=x, ys=y, Xt=z))

    def theirs():
        points = peer.fit(Xs=x, ys=y, Xt=z).transform(x)
        return KNeighborsClassifier(1).fit(points, y).predict(z)

    return lambda: ours.fit(x, y, X_target=z).predict(z), theirs


def regressor(rng, n):
    x, _, z = domains(rng, n)
    y, peer = np.sin(x[:, 0]) + x[:, 1], ot.da.EMDTransport(max_iter=10**9)
    ours = adapt.AdaptedRegressor(LinearRegression())
    return (
        lambda: ours.fit(x, y, X_target=z).predict(z),
        lambda: LinearRegression().fit(peer.fit(Xs=x, Xt=z).transform(x), y).predict(z),
    )


def jdot(is_classifier, rng, n):
    x, codes, z = domains(rng, n)
    values = np.eye(3)[codes] if is_classifier else np.sin(x[:, :1]) + x[:, 1:2]
    kind = adapt.JDOTClassifier if is_classifier else adapt.JDOTRegressor
    model = kind(Ridge(), alpha=0.05, max_iter=ROUNDS)

    def ours():
        model.fit(x, codes if is_classifier else values, X_target=z)
        return model.decision_function(z) if is_classifier else model.predict(z)

    def peer():
        cost, losses = 0.05 * ot.dist(x, z), 0
        for _ in range(ROUNDS):
            received = len(z) * pot_plan(cost + losses).T @ values
            predicted = Ridge().fit(z, received).predict(z).reshape(received.shape)
            losses = ot.dist(values, predicted)
        return predicted

    return ours, peer


def default_jdot(rng, n):
    x, y, z = domains(rng, n)
    return lambda: adapt.JDOTClassifier().fit(x, y, X_target=z).predict(z), None


exact = partial(
    moved, adapt.TransportAdapter(penalty=None, epsilon=None), ot.da.EMDTransport(max_iter=10**9)
)
entropic = partial(
    moved,
    adapt.TransportAdapter(penalty=None, epsilon=3.0),
    ot.da.SinkhornTransport(3.0, method="sinkhorn", tol=1e-7, out_of_sample_map="ferradans"),
)
gaussian = partial(moved, adapt.GaussianAdapter(shrinkage=0), ot.da.LinearTransport())

ADAPTERS = [
    Job("exact coupling", "`EMDTransport`", exact, SIZES),
    Job("exact coupling, 200-D", "`EMDTransport`", partial(exact, dims=200), SIZES),
    Job("entropic coupling", "`SinkhornTransport`", entropic, SIZES, 1e-4),
    Job("`GaussianAdapter`", "`LinearTransport`", gaussian, (100, 5000, 50_000)),
    Job(
        "`GaussianAdapter`, 200-D",
        "`LinearTransport`",
        partial(gaussian, dims=200),
        (500, 2000, 20_000),
    ),
    Job("`AdaptedClassifier`", "`SinkhornL1l2Transport`", classifier, (30, 80, 800), np.inf),
    Job("`AdaptedRegressor`", "`EMDTransport`", regressor, SIZES),
    Job("`JDOTRegressor(Ridge())`", "a loop over `ot.emd`", partial(jdot, False), (30, 100, 1000)),
    Job("`JDOTClassifier(Ridge())`", "a loop over `ot.emd`", partial(jdot, True), (30, 100, 1000)),
    Job("`JDOTClassifier()`", "", default_jdot, SIZES),
]

KNOWN = {"max_loss": 1, "varsigma": 1}


def single_source(kernel, rng, n):
    x, _, z = domains(rng, n)
    options = {"kernel": kernel} if kernel else {"lipschitz": 0.5}
    ours = partial(bounds.single_source_bound, x, z, source_risk=0, joint_risk=0, **KNOWN | options)
    return (
        lambda: ours().terms["shift"],
        lambda: pot_cost(np.sqrt(2 - 2 * kernel(x, z)) if kernel else cdist(x, z)),
    )


def multi_source(rng, n):
    x, _, z = domains(rng, n)
    options = {"joint_risks": [0, 0], "best_target_risk": 0, "kappa": 1, "lipschitz": 0.5}
    sources = np.array_split(x, 2)
    ours = partial(bounds.multi_source_bound, sources, z, weights=[0.5, 0.5], **KNOWN | options)
    return lambda: ours().terms["shift"], lambda: sum(pot_cost(cdist(s, z)) for s in sources)


def jdot_bound(rng, n):
    x, _, z = domains(rng, n)
    y, predicted = rng.random(len(x)), rng.random(len(z))
    options = dict.fromkeys(["transfer_lipschitz", "predictor_range", "loss_lipschitz"], 1)
    options |= KNOWN | {"joint_risk": 0, "transfer_failure": 0}
    return (
        lambda: bounds.jdot_bound(x, y, z, predicted, **options).terms["joint_shift"],
        lambda: pot_cost(cdist(x, z) + np.abs(y[:, None] - predicted)),
    )


def rademacher(rng, n):
    x = rng.normal(size=(n, 100))
    return partial(bounds.linear_rademacher, x, 1), None


BOUNDS = [
    Job("`single_source_bound`", "`ot.emd2`", partial(single_source, None), SIZES),
    Job("the same, with a kernel", "`ot.emd2`", partial(single_source, rbf_kernel), SIZES),
    Job("`multi_source_bound`", "`ot.emd2`", multi_source, SIZES),
    Job("`jdot_bound`", "`ot.emd2`", jdot_bound, SIZES),
    Job("`linear_rademacher`", "", rademacher, (100, 5000, 50_000)),
]
