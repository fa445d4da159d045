"""asv benchmarks of domain adaptation."""

import numpy as np

from kantor.adapt import JDOTClassifier, MappingAdapter, TransportAdapter

from . import adapt_workloads as workloads

ESTIMATORS = {
    "exact": lambda: TransportAdapter(penalty=None, epsilon=None),
    "entropic": lambda: TransportAdapter(penalty=None),
    "group lasso": TransportAdapter,
    "Lp-L1": lambda: TransportAdapter(penalty="lp_l1"),
    "Laplacian": lambda: TransportAdapter(penalty="laplacian"),
    "linear map": MappingAdapter,
    "kernel map": lambda: MappingAdapter(kernel="rbf"),
    "JDOT": JDOTClassifier,
}


class Fit:
    params = [list(ESTIMATORS), list(workloads.PAIRS)]
    param_names = ["method", "pair"]

    def setup(self, _method, pair):
        self.x, self.y, self.z, _ = workloads.PAIRS[pair](np.random.default_rng(0))

    def time_fit(self, method, _pair):
        ESTIMATORS[method]().fit(self.x, self.y, X_target=self.z)


class Transform:
    params = list(workloads.PAIRS)
    param_names = ["pair"]

    def setup(self, pair):
        rng = np.random.default_rng(0)
        x, y, z, _ = workloads.PAIRS[pair](rng)
        self.adapter = TransportAdapter().fit(x, y, X_target=z)
        self.new = workloads.new_points(rng, x)

    def time_new_points(self, _pair):
        self.adapter.transform(self.new)
