"""Batches of samples, and what a network makes of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kantor import _checks
from kantor._arrays import ArrayLike
from kantor._libraries import Inputs


class Placement(NamedTuple):
    """Where a module computes, in the order that ``Tensor.to`` takes."""

    device: torch.device
    dtype: torch.dtype


def placement(module: object) -> Placement:
    """Return the device and type of a module's first float tensor, or else torch's defaults."""
    tensors = [*module.parameters(), *module.buffers()] if isinstance(module, nn.Module) else []
    first = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    return Placement(first.device, first.dtype)


def in_float_type_of(module: object, samples: Tensor) -> Tensor:
    """Round or widen floats to the type of a module's weights. Integers may be tokens, and stay."""
    weight = next(module.parameters(), None) if isinstance(module, nn.Module) else None
    if weight is None or not (weight.is_floating_point() and samples.is_floating_point()):
        return samples
    return samples.to(weight.dtype)


def as_samples(samples: ArrayLike, name: str) -> Tensor:
    """Read finite samples, along the first axis of any array, as a detached tensor."""
    if samples is None:
        raise TypeError(f"{name} must be an array of real numbers, got None")
    inputs = Inputs(**{name: samples})
    if not torch.is_tensor(samples):
        array = inputs.library.to_numpy(inputs.arrays[name])
        dtype = np.float64 if array.dtype.char == "g" else array.dtype.newbyteorder("=")
        samples = torch.from_numpy(np.require(array, dtype, ["C", "W", "A"]))
    check_batch(samples, name)
    check_finite(samples, name)
    return samples.detach()


def check_finite(samples: Tensor, name: str) -> None:
    """Raise if any entry is NaN or infinite, saying which."""
    if not math.isfinite(samples.detach().sum()):
        _checks.finite(samples.detach().cpu().double().numpy(), name)


def check_batch(batch: object, name: str) -> None:
    """Raise unless this is a tensor with at least one sample."""
    if not isinstance(batch, Tensor):
        raise TypeError(f"{name} must be a torch tensor, got {type(batch).__name__}")
    if batch.ndim == 0 or batch.numel() == 0:
        raise ValueError(f"{name} must hold at least one sample, got shape {tuple(batch.shape)}")


def check_batches(real: Tensor, fake: Tensor) -> None:
    """Raise unless both are batches of samples of one shape."""
    check_batch(real, "real")
    check_batch(fake, "fake")
    if real.shape[1:] != fake.shape[1:]:
        raise ValueError(
            f"real samples have shape {tuple(real.shape[1:])} but fake samples have shape "
            f"{tuple(fake.shape[1:])}"
        )


def as_rows(samples: Tensor, width: int) -> Tensor:
    """Flatten each sample, which must hold `width` values."""
    if math.prod(samples.shape[1:]) != width:
        raise ValueError(
            f"the critic takes samples of {width} values, got a batch of shape "
            f"{tuple(samples.shape)}"
        )
    return samples.reshape(len(samples), width)


def scores_of(network: Callable[[Tensor], Tensor], samples: Tensor) -> Tensor:
    """Return a network's scores, with shape ``(n,)``."""
    scores = network(samples)
    if not isinstance(scores, Tensor):
        raise TypeError(f"the critic's network must give a tensor, got {type(scores).__name__}")
    if scores.numel() != len(samples):
        raise ValueError(
            f"the critic's network must give one number for each sample; for {len(samples)} "
            f"samples it gave shape {tuple(scores.shape)}"
        )
    return scores.reshape(-1)


def scores_and_slopes(
    network: Callable[[Tensor], Tensor], samples: Tensor, *, differentiable: bool = False
) -> tuple[Tensor, Tensor]:
    """Return each sample's score, and the length of its gradient there."""
    with torch.inference_mode(False), torch.enable_grad():
        samples = (samples.clone() if samples.is_inference() else samples.detach()).requires_grad_()
        scores = scores_of(network, samples)
        (gradients,) = torch.autograd.grad(scores.sum(), samples, create_graph=differentiable)
    return scores, torch.linalg.vector_norm(gradients.reshape(len(samples), -1), dim=1)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Hold a module in evaluation mode, then give each part back the mode it had."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
