"""An operation's state as 32-bit words, which JAX can carry even with float64 turned off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Array
from kantor._operation import Arrays, Shape, Spec

# A larger piece of state has words of its own: beside copying it, passing it takes no time.
_MOST_IN_RECORD = 4096


@dataclass(frozen=True)
class Parcel:
    """What one array of words holds for each problem: one piece of state, or a record of many."""

    names: tuple[str, ...]
    shape: Shape
    dtype: np.dtype[Any]

    def word_shape(self, batch: Shape) -> Shape:
        """Return the shape of the words."""
        return (*batch, *self.shape, self.dtype.itemsize // 4)

    def write(self, state: Arrays, words: NDArray[np.uint32]) -> None:
        """Fill the words."""
        contents = words.view(self.dtype)[..., 0]
        for name in self.names:
            contents[name if len(self.names) > 1 else ...] = state[name]

    def read(self, words: NDArray[np.uint32]) -> Arrays:
        """Return views of the pieces."""
        contents = words.view(self.dtype)[..., 0]
        if len(self.names) == 1:
            return {self.names[0]: contents}
        return {name: contents[name] for name in self.names}


@dataclass(frozen=True)
class Packed:
    """Stands for each piece of a parcel whose words are traced."""

    words: Array
    parcel: Parcel


def parcels_for(specs: dict[str, Spec]) -> Sequence[Parcel]:
    """Divide a state into parcels. Slopes have their own, since JAX itself reads them."""
    small = [name for name, spec in specs.items() if 0 < math.prod(spec.shape) <= _MOST_IN_RECORD]
    small = [name for name in small if name != "slopes"]
    record = tuple(small) if len(small) > 1 else ()
    parcels = [
        Parcel((name,), spec.shape, np.dtype(spec.dtype))
        for name, spec in specs.items()
        if name not in record
    ]
    if record:
        fields = [(name, specs[name].dtype, specs[name].shape) for name in record]
        parcels.append(Parcel(record, (), np.dtype(fields, align=True)))
    return parcels
