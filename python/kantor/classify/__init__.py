"""scikit-learn estimators that know some mistakes are nearer than others."""

from kantor.classify._classifier import WassersteinClassifier
from kantor.classify._distributions import LabelDistributionLearner

__all__ = ["LabelDistributionLearner", "WassersteinClassifier"]
