"""asv benchmarks of metric learning."""

from functools import partial

from kantor.metric_learning import GroundMetricLearner, nearest_metric

from . import metric_workloads as workloads
from .tracked import Tracked, seeded


class Learning(Tracked):
    params = list(workloads.TASKS)
    param_names = ["task"]

    def setup(self, name):
        structure, histograms, labels, *_ = workloads.TASKS[name](seeded())
        self.run = partial(GroundMetricLearner(structure, max_iter=2).fit, histograms, labels)


class Projection(Tracked):
    params = [64, 256]
    param_names = ["bins"]

    def setup(self, bins):
        self.run = partial(nearest_metric, seeded().lognormal(size=(bins, bins)))
