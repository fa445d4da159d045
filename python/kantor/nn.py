"""Losses as torch modules."""

from __future__ import annotations

from typing import Any

from kantor import _checks
from kantor._arrays import Array, ArrayLike
from kantor._distances import sinkhorn_divergence
from kantor._extras import optional_imports
from kantor._labels.cost import as_ground_cost, matrix_size
from kantor._labels.reduction import REDUCTIONS
from kantor._labels.settings import Settings, integer
from kantor._problem import Relax, Tolerance
from kantor.losses import GroundCost, Tags, wasserstein_loss

with optional_imports():
    import torch

__all__ = ["SinkhornLoss", "WassersteinLoss"]


class _Loss(torch.nn.Module):
    """A module whose options are attributes, which may be changed between calls."""

    _option_names: tuple[str, ...]

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def extra_repr(self) -> str:
        options = self._options().items()
        return ", ".join(f"{name}={value!r}" for name, value in options if value is not None)


class WassersteinLoss(_Loss):
    """The Wasserstein loss over labels, used like `torch.nn.CrossEntropyLoss`.

    Logits have shape ``(K,)``, ``(N, K)`` or ``(N, K, d1, ...)``. Targets are class indices,
    multi-hot rows, distributions or `kantor.losses.Tags`.

    Parameters
    ----------
    cost
        A `kantor.losses.GroundCost`, or a ``(K, K)`` matrix. The matrix is copied, unless it is a
        `torch.nn.Parameter`: that is registered, and gets a gradient.
    epsilon, relax, link, reduction, ignore_index, tol, threads
        As for `kantor.losses.wasserstein_loss`.

    Examples
    --------
    >>> import torch
    >>> from kantor import losses, nn
    >>> criterion = nn.WassersteinLoss(losses.OrdinalCost(4))
    >>> logits = torch.zeros(2, 4, requires_grad=True)
    >>> loss = criterion(logits, torch.tensor([0, 1]))
    >>> loss.backward()
    >>> loss.item()
    1.25
    """

    _option_names = ("epsilon", "relax", "link", "reduction", "ignore_index", "tol", "threads")

    def __init__(
        self,
        cost: GroundCost | ArrayLike,
        *,
        epsilon: float | None = None,
        relax: Relax = None,
        link: str | None = None,
        reduction: str = "mean",
        ignore_index: int = -100,
        tol: Tolerance = "auto",
        threads: int | None = None,
    ) -> None:
        super().__init__()
        Settings.read(epsilon, relax, link, tol, threads)
        if isinstance(cost, torch.nn.Parameter):
            matrix_size(cost.shape)
            self.cost = cost
        else:
            self.cost = as_ground_cost(cost)
        self.epsilon, self.relax, self.link = epsilon, relax, link
        self.reduction = _checks.choice(reduction, "reduction", REDUCTIONS)
        self.ignore_index = integer(ignore_index, "ignore_index")
        self.tol, self.threads = tol, threads

    def forward(self, logits: Array, target: Array | Tags) -> Array:
        """Return the loss, on the device of the logits."""
        axis = 1 if getattr(logits, "ndim", 1) > 1 else -1
        return wasserstein_loss(logits, target, self.cost, axis=axis, **self._options())


class SinkhornLoss(_Loss):
    """The Sinkhorn divergence between point clouds, or between batches of them.

    Parameters
    ----------
    epsilon, p, metric, relax, tol, max_iter, threads
        As for `kantor.sinkhorn_divergence`.
    reduction
        ``"mean"`` over a batch, ``"sum"`` or ``"none"``.

    Examples
    --------
    >>> import torch
    >>> from kantor import nn
    >>> x = torch.tensor([[0.0, 0.0], [1.0, 2.0]])
    >>> round(nn.SinkhornLoss(epsilon=1.0)(x, x + 1).item(), 3)
    2.0
    """

    _option_names = ("epsilon", "p", "metric", "relax", "tol", "max_iter", "threads")

    def __init__(
        self,
        *,
        epsilon: float,
        p: float = 2,
        metric: str = "euclidean",
        relax: float | None = None,
        reduction: str = "mean",
        tol: Tolerance = "auto",
        max_iter: int | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__()
        self.epsilon, self.p, self.metric, self.relax = epsilon, p, metric, relax
        self.reduction = _checks.choice(reduction, "reduction", REDUCTIONS)
        self.tol, self.max_iter, self.threads = tol, max_iter, threads

    def forward(self, x: Array, y: Array, a: Array | None = None, b: Array | None = None) -> Array:
        """Compare clouds of shapes ``(..., n, d)`` and ``(..., m, d)``, with optional weights."""
        losses = sinkhorn_divergence(x, y, a, b, **self._options())
        if _checks.choice(self.reduction, "reduction", REDUCTIONS) == "none" or not losses.ndim:
            return losses
        return losses.mean() if self.reduction == "mean" and 0 not in losses.shape else losses.sum()
