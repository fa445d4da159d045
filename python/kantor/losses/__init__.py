"""The Wasserstein loss over labels and its ground costs, for NumPy, torch and JAX."""

from kantor._labels.cost import GroundCost, MatrixCost
from kantor._labels.targets import Tags
from kantor._labels.tree import LabelTree
from kantor.losses._embedding import EmbeddingCost, OrdinalCost
from kantor.losses._loss import loss_and_gradient, wasserstein_loss

__all__ = [
    "EmbeddingCost",
    "GroundCost",
    "LabelTree",
    "MatrixCost",
    "OrdinalCost",
    "Tags",
    "loss_and_gradient",
    "wasserstein_loss",
]
