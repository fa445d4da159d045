"""Generator losses that come from the solvers, and need no Lipschitz constraint."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kantor import _checks
from kantor._distances import sinkhorn_divergence
from kantor._solve import solve
from kantor.gan._samples import check_batches, check_finite, in_float_type_of

Embedding = Callable[[Tensor], Tensor]

# The energy distance's terms, among the halves X1, X2, Y1 and Y2, and their weights.
_TERMS = {(0, 2): 1.0, (0, 3): 1.0, (1, 2): 1.0, (1, 3): 1.0, (0, 1): -2.0, (2, 3): -2.0}


def sinkhorn_loss(
    real: Tensor,
    fake: Tensor,
    *,
    epsilon: float,
    embedding: Embedding | None = None,
    **options: Any,
) -> Tensor:
    """Return the Sinkhorn divergence between two batches (Genevay et al. 2018).

    Parameters
    ----------
    real, fake
        Samples of any shape along the first axis.
    embedding
        A network in whose features the samples are compared; by default they are flattened.
    epsilon, **options
        As for `kantor.sinkhorn_divergence`.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> images = torch.eye(4).reshape(4, 2, 2)
    >>> round(float(gan.sinkhorn_loss(images, images + 1, epsilon=0.1)), 3)
    4.0
    """
    check_batches(real, fake)
    if embedding is None:
        check_finite(real, "real")
        check_finite(fake, "fake")
        features = [side.flatten(1) if side.ndim > 1 else side for side in (real, fake)]
    else:
        features = _features(real, fake, embedding).split([len(real), len(fake)])
    return sinkhorn_divergence(*features, epsilon=epsilon, **options)


def minibatch_energy_distance(
    real: Tensor,
    fake: Tensor,
    *,
    embedding: Embedding | None = None,
    epsilon: float | None = 1 / 500,
    metric: str = "cosine",
    **options: Any,
) -> Tensor:
    """Return the loss of OT-GAN (Salimans et al. 2018), which the embedding ascends.

    Each batch is cut into halves, and the loss is ``sum_ij S(X_i, Y_j) - 2 S(X_1, X_2) -
    2 S(Y_1, Y_2)``, where S is the transport cost of the entropic plan. It estimates twice the
    squared minibatch energy distance without bias: the mean is zero for equal laws, and a single
    value can be negative. As in the paper, the gradient holds the plans constant.

    Parameters
    ----------
    real, fake
        Equal, even numbers of independent samples, of any shape, along the first axis.
    embedding
        A network in whose features the samples are compared: the learned cost.
    epsilon
        The entropic penalty. None gives exact plans, for which the gradient is exact too.
    metric
        ``"cosine"``, ``"euclidean"`` or ``"cityblock"``.
    **options
        ``tol``, ``max_iter`` and ``threads``, as for `kantor.solve`.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> real, fake = torch.tensor([[1.0, 0.0]] * 4), torch.tensor([[0.0, 1.0]] * 4)
    >>> round(float(gan.minibatch_energy_distance(real, fake)), 3)
    4.0
    """
    check_batches(real, fake)
    metric = _checks.metric(metric)
    if len(real) != len(fake) or len(real) % 2:
        raise ValueError(
            f"real and fake must hold the same even number of samples, got {len(real)} and "
            f"{len(fake)}"
        )
    features = _features(real, fake, embedding)
    # Under autocast the costs would be rounded more coarsely than epsilon.
    with torch.autocast(features.device.type, enabled=False):
        costs = _costs(features.to(torch.promote_types(features.dtype, torch.float32)), metric)
        plans = solve(costs.detach(), epsilon=epsilon, **options).plan()
        weights = costs.new_tensor(list(_TERMS.values()))
        return (plans.mul_(weights[:, None, None]) * costs).sum()


def _features(real: Tensor, fake: Tensor, embedding: Embedding | None) -> Tensor:
    """Embed both batches in one pass, so that one function sees them all."""
    if not (embedding is None or callable(embedding)):
        raise TypeError(f"embedding must be a module or a function, got {embedding!r}")
    check_finite(real, "real")
    check_finite(fake, "fake")
    samples = torch.cat([real, fake])
    features = samples if embedding is None else embedding(in_float_type_of(embedding, samples))
    if features.shape[:1] != samples.shape[:1]:
        raise ValueError(
            f"embedding must give features for each sample; for {len(samples)} samples it gave "
            f"shape {tuple(features.shape)}"
        )
    if embedding is not None:
        check_finite(features, "embedding(samples)")
    return features.reshape(len(samples), -1)


def _costs(features: Tensor, metric: str) -> Tensor:
    """Stack the cost matrices of the terms."""
    if metric == "cosine":
        # Dividing by the largest entry first keeps the norm in range. Zero stays zero.
        sizes = features.detach().abs().amax(dim=1, keepdim=True)
        features = features / sizes.masked_fill(sizes == 0, torch.inf)
        features = features * (features * features).sum(dim=1, keepdim=True).clamp(min=1).rsqrt()
    halves = features.chunk(4)
    rows, cols = (torch.stack([halves[k] for k in side]) for side in zip(*_TERMS, strict=True))
    if metric == "cosine":
        return torch.baddbmm(features.new_ones(()), -rows, cols.mT)
    # The product form of the Euclidean distance would lose the short ones.
    return torch.cdist(
        rows, cols, 2 if metric == "euclidean" else 1, "donot_use_mm_for_euclid_dist"
    )
