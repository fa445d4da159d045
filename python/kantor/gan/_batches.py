"""Endless streams of real batches, which can be resumed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from kantor.gan._samples import as_samples


def random_batches(samples: Tensor, size: int) -> Iterator[Tensor]:
    """Draw with replacement, so that the random state is all there is to resume from."""
    while True:
        yield samples[torch.randint(len(samples), (size,))]


class Epochs:
    """Runs through a loader again and again, and knows how to return to the same batch."""

    def __init__(self) -> None:
        self.epoch = 0
        self.position = 0
        #: The states of the random generators when this epoch began.
        self.start: list[Tensor] = []
        self._loader: DataLoader | None = None
        self._batches: Iterator[Any] = iter(())

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "position": self.position, "start": list(self.start)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.position, self.start = state["epoch"], state["position"], state["start"]
        self._loader = None

    def batches(self, loader: DataLoader) -> Iterator[Tensor]:
        """Yield the samples of each batch, going on from the last one yielded."""
        if loader is not self._loader:
            self._open(loader)
        while True:
            for batch in self._batches:
                self.position += 1
                if isinstance(batch, Mapping):
                    raise TypeError(
                        f"data gave a batch with the keys {list(batch)}; give the loader a "
                        "collate_fn that returns the samples"
                    )
                samples = batch[0] if isinstance(batch, list | tuple) else batch
                yield samples if torch.is_tensor(samples) else as_samples(samples, "data")
            if self.position == 0:
                raise ValueError("data gave no batches")
            self.epoch, self.position = self.epoch + 1, 0
            self._open(loader)

    def _open(self, loader: DataLoader) -> None:
        if isinstance(loader.sampler, DistributedSampler):
            loader.sampler.set_epoch(self.epoch)
        generators = _generators(loader)
        if self.position == 0:
            self.start = [generator.get_state() for generator in generators]
            self._batches = iter(loader)
        else:
            # A loader cannot seek, so the epoch is read again up to where it stopped.
            with torch.random.fork_rng([]):
                for generator, state in zip(generators, self.start, strict=False):
                    generator.set_state(state.cpu())
                self._batches = iter(loader)
                for _ in range(self.position):
                    next(self._batches, None)
        self._loader = loader


def _generators(loader: DataLoader) -> list[torch.Generator]:
    """List the generators that a loader's order can depend on."""
    owners = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    own = [getattr(owner, "generator", None) for owner in owners]
    return [torch.default_generator, *(g for g in own if isinstance(g, torch.Generator))]
