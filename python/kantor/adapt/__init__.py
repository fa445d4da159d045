"""Domain adaptation: learn from labelled source points, and predict on shifted target points."""

from kantor._extras import optional_imports

with optional_imports():
    from kantor.adapt._adapted import AdaptedClassifier, AdaptedRegressor
    from kantor.adapt._gaussian import GaussianAdapter
    from kantor.adapt._jdot import JDOTClassifier, JDOTRegressor
    from kantor.adapt._mapping import MappingAdapter
    from kantor.adapt._pipeline import transported_score
    from kantor.adapt._plans import Coupling
    from kantor.adapt._transport import TransportAdapter

__all__ = [
    "AdaptedClassifier",
    "AdaptedRegressor",
    "Coupling",
    "GaussianAdapter",
    "JDOTClassifier",
    "JDOTRegressor",
    "MappingAdapter",
    "TransportAdapter",
    "transported_score",
]
