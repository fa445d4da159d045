"""scikit-learn estimators that know some mistakes are nearer than others."""

from kantor._extras import optional_imports

with optional_imports():
    from kantor.classify._classifier import WassersteinClassifier
    from kantor.classify._distributions import LabelDistributionLearner

__all__ = ["LabelDistributionLearner", "WassersteinClassifier"]
