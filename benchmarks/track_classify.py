"""asv benchmarks of fitting the classifiers."""

from functools import partial

import numpy as np
from scipy.special import softmax

from kantor.classify import LabelDistributionLearner, WassersteinClassifier

from .adapt_workloads import blobs
from .tracked import Tracked, seeded


class Classifier(Tracked):
    def setup(self):
        x, y, *_ = blobs(seeded(), 2000, 1, 20, classes=10)
        self.run = partial(WassersteinClassifier("ordinal").fit, x, y)


class Distributions(Tracked):
    def setup(self):
        rng = seeded()
        x = rng.normal(size=(300, 10))
        y = softmax(x @ rng.normal(size=(10, 6)) / np.sqrt(10), axis=1)
        self.run = partial(LabelDistributionLearner().fit, x, y)
