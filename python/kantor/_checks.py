"""Checks of arguments, with errors that name the argument and what was received."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Array
from kantor._operation import Shape

METRICS = ("euclidean", "cityblock", "cosine")

# `int` comes first because asking an abstract class is slow.
_INTEGERS = (int, numbers.Integral)

#: Rows and columns together are numbered with 32-bit integers.
MOST_POINTS = 2**30 - 1


def number(value: object, name: str, *, least: float = 0.0, strict: bool = False) -> float:
    """Return a finite real number that is at least, or if `strict` above, `least`."""
    if type(value) is not float and type(value) is not int:
        value = _real(value, name)
    result = float(value)
    if not (math.isfinite(result) and (result > least if strict else result >= least)):
        bound = "greater than" if strict else "at least"
        raise ValueError(f"{name} must be finite and {bound} {least:g}, got {value!r}")
    return result


def _real(value: object, name: str) -> numbers.Real:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        jax = sys.modules.get("jax")
        if getattr(value, "requires_grad", False) or (jax and isinstance(value, jax.core.Tracer)):
            raise TypeError(f"{name} has no gradient; pass a plain number")
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    return value


def count(value: object, name: str) -> int:
    """Return a positive integer."""
    if isinstance(value, bool) or not isinstance(value, _INTEGERS):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < 1:
        raise ValueError(f"{name} must be at least 1, got {value!r}")
    return int(value)


def threads(value: object) -> int | None:
    """Return a number of threads, or None for the default."""
    return None if value is None else count(value, "threads")


def fraction(value: object, name: str, *, strict: bool = False) -> float:
    """Return a number from 0 to 1 or, if `strict`, between them."""
    result = number(value, name, strict=strict)
    if result > 1 or (strict and result == 1):
        raise ValueError(f"{name} must be {'less than' if strict else 'at most'} 1, got {value!r}")
    return result


def flag(value: object, name: str) -> bool:
    """Return a boolean. Mere truth will not do: ``"no"`` is true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(value: object, name: str, known: tuple[str, ...]) -> str:
    """Return one of the known words."""
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, got {value!r}")
    return value


def generator(rng: Any) -> np.random.Generator:
    """Return the generator for a seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise TypeError(f"rng must be a seed or a numpy.random.Generator, got {rng!r}") from None


def metric(value: object) -> str:
    """Return the name of a known metric."""
    return choice(value, "metric", METRICS)


def divergence_power(p: float, metric: object) -> None:
    """Raise for a power of a metric whose Sinkhorn divergence could be negative."""
    most = 2 if metric == "euclidean" else 1
    if p > most:
        raise ValueError(
            f"p must be at most {most} with epsilon and metric={metric!r}, or the Sinkhorn "
            f"divergence could be negative; got {p:g}"
        )


def size(value: int, name: str, noun: str) -> int:
    """Return the number of points on one side."""
    if value == 0:
        raise ValueError(f"{name} has no {noun}")
    if value > MOST_POINTS:
        raise ValueError(f"{name} has {value:,} {noun}; the limit is {MOST_POINTS:,}")
    return value


def cloud_shape(cloud: Array | None, name: str) -> Shape:
    """Return ``(*batch, points, coordinates)``; a 1-D array is points on a line."""
    if cloud is None or cloud.ndim == 0:
        raise ValueError(f"{name} must have shape (n,) or (..., n, d), got {cloud!r}")
    shape = (*cloud.shape, 1) if cloud.ndim == 1 else tuple(cloud.shape)
    size(shape[-2], name, "samples")
    size(shape[-1], name, "coordinates")
    return shape


def weights_batch(weights: Array | None, name: str, length: int, of: str) -> Shape:
    """Return the batch axes of a weight array of the right length."""
    if weights is None:
        return ()
    shape = tuple(weights.shape)
    if not shape:
        raise ValueError(f"{name} must have a weight for each of the {length} {of}, got a scalar")
    if shape[-1] != length:
        raise ValueError(f"length of {name} ({shape[-1]}) does not match the {length} {of}")
    return shape[:-1]


def broadcast(**batches: Shape) -> Shape:
    """Return the batch shape that the arguments' leading axes broadcast to."""
    if not any(batches.values()):
        return ()
    if len(distinct := set(batches.values()) - {()}) == 1:
        return tuple(distinct.pop())
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        found = ", ".join(f"{name} {shape}" for name, shape in batches.items() if shape)
        raise ValueError(f"the batch axes do not broadcast: {found}") from None


def refuse(array: NDArray[Any], bad: NDArray[np.bool_], name: str, complaint: str) -> None:
    """Raise if any entry is bad, saying where the first one is."""
    if np.count_nonzero(bad):
        index = tuple(int(k) for k in np.unravel_index(bad.argmax(), bad.shape))
        where = ", ".join(map(str, index))
        raise ValueError(f"{name} {complaint}: {name}[{where}] is {array[index]}")


def finite(array: NDArray[Any], name: str) -> None:
    """Raise if any entry is NaN or infinite."""
    if np.count_nonzero(np.isfinite(array)) == array.size:
        return
    refuse(array, np.isnan(array), name, "contains NaN")
    refuse(array, np.isinf(array), name, "contains an infinite value")
