"""Ground metrics learnt from labelled histograms. Needs scikit-learn."""

from kantor._extras import optional_imports

with optional_imports():
    from kantor.metric_learning._edits import EditMetric
    from kantor.metric_learning._graph import GraphMetric
    from kantor.metric_learning._learner import GroundMetricLearner
    from kantor.metric_learning._matrix import MatrixMetric, nearest_metric
    from kantor.metric_learning._tree import TreeMetric

__all__ = [
    "EditMetric",
    "GraphMetric",
    "GroundMetricLearner",
    "MatrixMetric",
    "TreeMetric",
    "nearest_metric",
]
