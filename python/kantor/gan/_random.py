"""Streams of random numbers for torch, kept apart from the caller's global one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kantor import _checks

CPU = torch.device("cpu")


def as_generator(rng: Any) -> np.random.Generator:
    """Read an `rng` argument. None takes one draw from torch, so ``torch.manual_seed`` fixes it."""
    if rng is None:
        rng = int(torch.randint(2**62, (), device=CPU))
    return _checks.generator(rng)


def seed_from(rng: Any) -> int:
    """Draw a seed for torch from an `rng` argument."""
    return int(as_generator(rng).integers(2**63))


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's global generators for a block, then put back what the caller had.

    Layers, dropout and data loaders accept no generator of their own.
    """
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        set_states(
            [torch.Generator(d).manual_seed(seed).get_state() for d in (CPU, *others)], device
        )
        yield


def get_states(device: torch.device) -> list[Tensor]:
    """Return the global state of the CPU, and that of `device` if it is another."""
    if device.type == "cpu":
        return [torch.get_rng_state()]
    return [torch.get_rng_state(), getattr(torch, device.type).get_rng_state(device)]


def set_states(states: list[Tensor], device: torch.device) -> None:
    """Restore what `get_states` returned."""
    torch.set_rng_state(states[0].cpu())
    if device.type != "cpu" and len(states) > 1:
        getattr(torch, device.type).set_rng_state(states[1].cpu(), device)
