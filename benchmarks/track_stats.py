"""asv benchmarks of the two-sample tests."""

from functools import partial

from kantor import stats

from .geometry_workloads import SAMPLES
from .tracked import Tracked, seeded


class TwoSample(Tracked):
    params = ["wasserstein", "sliced", "sinkhorn", "energy"]
    param_names = ["statistic"]

    def setup(self, statistic):
        samples = SAMPLES["200, d=20"](seeded())
        self.run = partial(stats.two_sample_test, *samples, statistic=statistic, rng=0)
