"""asv benchmarks of domain adaptation and its bounds."""

from functools import partial

from kantor import adapt, bounds

from . import adapt_workloads as workloads
from .tracked import Tracked, seeded

ESTIMATORS = {
    "exact": partial(adapt.TransportAdapter, penalty=None, epsilon=None),
    "entropic": partial(adapt.TransportAdapter, penalty=None),
    "group lasso": adapt.TransportAdapter,
    "Lp-L1": partial(adapt.TransportAdapter, penalty="lp_l1"),
    "Laplacian": partial(adapt.TransportAdapter, penalty="laplacian"),
    "Gaussian map": adapt.GaussianAdapter,
    "linear map": adapt.MappingAdapter,
    "kernel map": partial(adapt.MappingAdapter, kernel="rbf"),
    "adapted classifier": adapt.AdaptedClassifier,
    "JDOT": adapt.JDOTClassifier,
}


def domains():
    return workloads.blobs(seeded(), 400, 300, 20)[:3]


class Fit(Tracked):
    params = list(ESTIMATORS)
    param_names = ["method"]

    def setup(self, method):
        x, y, z = domains()
        self.run = lambda: ESTIMATORS[method]().fit(x, y, X_target=z)


class Transform(Tracked):
    def setup(self):
        x, y, z = domains()
        adapter = adapt.TransportAdapter().fit(x, y, X_target=z)
        self.run = partial(adapter.transform, workloads.new_points(seeded(), x))


class Bound(Tracked):
    def setup(self):
        x, _, z = domains()
        constants = {"source_risk": 0.1, "joint_risk": 0.1, "max_loss": 1, "lipschitz": 1}
        self.run = partial(bounds.single_source_bound, x, z, diameter=100, **constants)
