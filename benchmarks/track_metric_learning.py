"""asv benchmarks of metric learning."""

import numpy as np

from kantor.metric_learning import GroundMetricLearner, nearest_metric

from . import metric_workloads as workloads


class Learning:
    params = list(workloads.TASKS)
    param_names = ["task"]

    def setup(self, name):
        self.task = workloads.TASKS[name](np.random.default_rng(0))

    def time_fit(self, name):
        structure, histograms, labels, *_ = self.task
        GroundMetricLearner(structure, max_iter=2).fit(histograms, labels)

    peakmem_fit = time_fit


class Projection:
    params = [64, 256]
    param_names = ["bins"]

    def setup(self, bins):
        self.matrix = np.random.default_rng(0).lognormal(size=(bins, bins))

    def time_nearest_metric(self, bins):
        nearest_metric(self.matrix)
