"""Mixtures as callers hold them, read into arrays of known shape."""

from __future__ import annotations

from typing import Any, NamedTuple

from kantor import _checks
from kantor._arrays import Array
from kantor._libraries import Inputs
from kantor._operation import Arrays, Shape
from kantor._problem import Problem

#: What the caller knows each array of an operation as.
MIXING_NAMES = {
    "a": "first.weights",
    "x": "first.atoms",
    "b": "second.weights",
    "y": "second.atoms",
}
GAUSSIAN_NAMES = MIXING_NAMES | {
    "x": "first.means",
    "y": "second.means",
    "x_cov": "first.covariances",
    "y_cov": "second.covariances",
}

_COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


class MixingMeasure(NamedTuple):
    """Weighted atoms, or a batch of them such as the draws from a posterior.

    Attributes
    ----------
    weights
        Shape ``(..., k)``.
    atoms
        Shape ``(..., k, d)``.

    Examples
    --------
    >>> from kantor import mixtures
    >>> truth = mixtures.MixingMeasure(weights=[0.4, 0.6], atoms=[-2.0, 2.0])
    >>> float(mixtures.mixing_distance(truth, truth))
    0.0
    """

    weights: Array
    atoms: Array


class Gaussians(NamedTuple):
    """A Gaussian mixture, or a batch of them.

    Attributes
    ----------
    weights
        Shape ``(..., k)``.
    means
        Shape ``(..., k, d)``.
    covariances
        Shape ``(..., k, d, d)``, or any that `gaussian_mixture_distance` takes.

    Examples
    --------
    >>> from kantor import mixtures
    >>> narrow = mixtures.Gaussians(weights=[1], means=[0.0], covariances=[1.0])
    >>> float(mixtures.gaussian_mixture_distance(narrow, narrow._replace(covariances=[9.0])))
    2.0
    """

    weights: Array
    means: Array
    covariances: Array


def parts_of(mixture: Any, name: str, form: str, lengths: range) -> tuple[Any, ...]:
    """Return the weights, the locations, the covariances and their type; None for those absent."""
    if isinstance(mixture, tuple | list):
        if len(mixture) in lengths and mixture[1] is not None:
            return (*mixture, None, None)[:4]
        found = f"a {type(mixture).__name__} of {len(mixture)}"
    elif hasattr(mixture, "covariances_"):
        return mixture.weights_, mixture.means_, mixture.covariances_, mixture.covariance_type
    elif hasattr(mixture, "covariance_type"):
        raise ValueError(f"{name} is a {type(mixture).__name__} that has not been fitted")
    else:
        found = type(mixture).__name__
    raise TypeError(f"{name} must be {form} or a fitted scikit-learn mixture, got {found}")


def read_measures(first: Any, second: Any, p: object, threads: object) -> tuple[Inputs, Problem]:
    """Read two mixing measures as ``a``, ``x`` and ``b``, ``y``."""
    a, x, _, _ = parts_of(first, "first", "(weights, atoms)", range(2, 5))
    b, y, _, _ = parts_of(second, "second", "(weights, atoms)", range(2, 5))
    inputs = _inputs(MIXING_NAMES, a=a, x=x, b=b, y=y)
    problem = _problem(inputs, MIXING_NAMES, threads)
    problem.p = _checks.number(p, "p", least=1.0)
    return inputs, problem


def read_gaussians(
    first: Any, second: Any, threads: object, names: dict[str, str] = GAUSSIAN_NAMES
) -> tuple[Inputs, Problem]:
    """Read two Gaussian mixtures as ``a``, ``x``, ``x_cov`` and ``b``, ``y``, ``y_cov``.

    Covariances get the shape ``(..., k, d, d)``, with 1 in place of k if they are tied. A last axis
    of 1 marks a column of variances, or a single variance for all coordinates.
    """
    a, x, x_cov, x_type = parts_of(first, "first", "(weights, means, covariances)", range(3, 5))
    b, y, y_cov, y_type = parts_of(second, "second", "(weights, means, covariances)", range(3, 5))
    inputs = _inputs(names, a=a, x=x, x_cov=x_cov, b=b, y=y, y_cov=y_cov)
    arrays = inputs.arrays
    problem = _problem(inputs, names, threads)
    x_cov = arrays["x_cov"] = _stack(arrays["x_cov"], x_type, arrays["x"].shape, names["x_cov"])
    y_cov = arrays["y_cov"] = _stack(arrays["y_cov"], y_type, arrays["y"].shape, names["y_cov"])
    if x_cov.ndim > 3 or y_cov.ndim > 3:
        batches = {names["x_cov"]: tuple(x_cov.shape[:-3]), names["y_cov"]: tuple(y_cov.shape[:-3])}
        problem.batch = _checks.broadcast(**{"the other arguments": problem.batch}, **batches)
    return inputs, problem


def _inputs(names: dict[str, str], **arguments: Any) -> Inputs:
    inputs = Inputs(**{names[key]: value for key, value in arguments.items()})
    inputs.arrays = dict(zip(arguments, inputs.arrays.values(), strict=True))
    return inputs


def _problem(inputs: Inputs, names: dict[str, str], threads: object) -> Problem:
    arrays = inputs.arrays
    x = arrays["x"] = as_cloud(arrays["x"], arrays["a"], names["x"])
    y = arrays["y"] = as_cloud(arrays["y"], arrays["b"], names["y"])
    (rows, dims), (cols, other_dims) = x.shape[-2:], y.shape[-2:]
    if dims != other_dims:
        raise ValueError(f"{names['x']} has {dims} coordinates and {names['y']} has {other_dims}")
    of_a = _checks.weights_batch(arrays["a"], names["a"], rows, names["x"])
    of_b = _checks.weights_batch(arrays["b"], names["b"], cols, names["y"])
    batch: Shape = ()
    if of_a or of_b or x.ndim > 2 or y.ndim > 2:
        batches = {"a": of_a, "b": of_b, "x": x.shape[:-2], "y": y.shape[:-2]}
        batch = _checks.broadcast(**{names[key]: tuple(axes) for key, axes in batches.items()})
    precision = max(inputs.precisions.get(names["a"], 0), inputs.precisions.get(names["b"], 0))
    problem = Problem(batch, rows, cols, precision, "euclidean", 2.0, normalise=True)
    problem.set_options(None, threads, False)
    return problem


def as_cloud(atoms: Array, weights: Array | None, name: str) -> Array:
    """Return atoms of shape ``(..., k, d)``. Those shaped as their weights are on a line."""
    shape = _checks.cloud_shape(atoms, name)
    if atoms.ndim == 1:
        return atoms[:, None]
    if weights is None or weights.shape != shape:
        return atoms
    if shape[-2] == shape[-1] > 1:
        raise ValueError(
            f"{name} of shape {shape} could be a batch of atoms on a line, or one set of atoms "
            f"with a batch of weights; pass the shape {(*shape, 1)} or {(1, *shape)}"
        )
    return atoms[..., None]


def _stack(covariances: Array | None, kind: object, means: Shape, name: str) -> Array:
    if covariances is None:
        raise TypeError(f"{name} must be an array of real numbers, got None")
    shape = covariances.shape
    if kind is None and shape == (*means, means[-1]):
        return covariances
    if kind is not None and kind not in _COVARIANCE_TYPES:
        raise ValueError(f"the type of {name} must be one of {_COVARIANCE_TYPES}, got {kind!r}")
    if not shape:
        return covariances[None, None, None]
    *batch, count, dims = means
    cores = {"full": (count, dims, dims), "tied": (dims, dims), "diag": (count, dims)}
    cores["spherical"] = (count,)
    if kind is None:
        kind = _covariance_type(covariances, cores, tuple(batch), name)
    elif shape[-len(cores[kind]) :] != cores[kind]:
        raise ValueError(f"the shape of {name} must end in {cores[kind]}, got {tuple(shape)}")
    if kind == "tied":
        return covariances[..., None, :, :]
    return covariances[(..., *(None,) * (3 - len(cores[kind])))]


def _covariance_type(covariances: Array, cores: dict[str, Shape], batch: Shape, name: str) -> str:
    """Tell the type from the shape, with or without the batch axes of the means."""
    shape = tuple(covariances.shape)
    fits = [kind for kind, core in cores.items() if shape in (core, batch + core)]
    if len(fits) == 1 or (fits and max(shape) == 1):
        return fits[0]
    if not fits and shape[-3:] == cores["full"]:
        return "full"
    # With as many components as coordinates, what is not symmetric can only be variances.
    if fits == ["tied", "diag"] and not _is_symmetric(covariances):
        return "diag"
    expected = ", ".join(f"{batch + cores[kind]} for {kind!r}" for kind in fits or cores)
    problem = "is ambiguous" if fits else "does not fit the means"
    raise ValueError(
        f"the shape {shape} of {name} {problem}: it is {expected}. Name the type as a fourth item, "
        "as in (weights, means, covariances, 'diag')"
    )


def _is_symmetric(matrices: Array) -> bool:
    matrices = 1.0 * matrices
    return bool(abs(matrices - matrices.mT).max() <= 1e-4 * abs(matrices).max())


def check_weights(weights: Array | None, name: str) -> None:
    """Raise unless the weights can be scaled to total 1."""
    if weights is not None:
        _checks.finite(weights, name)
        _checks.refuse(weights, weights < 0, name, "has a negative weight")
        if not weights.any(axis=-1).all():
            raise ValueError(f"{name} must have a positive total, got 0")


def check_entries(arrays: Arrays, names: dict[str, str]) -> None:
    """Raise if the weights or the locations hold a number that they must not."""
    for weights, locations in ("ax", "by"):
        check_weights(arrays[weights], names[weights])
        _checks.finite(arrays[locations], names[locations])
