"""The cone of all metrics on some bins."""

from __future__ import annotations

import copy
import numbers
from typing import Any

import numpy as np

from kantor import _checks, _native
from kantor._arrays import ArrayLike, Floats
from kantor._errors import ConvergenceError
from kantor._host import native_call
from kantor._pairwise.collection import Reader
from kantor._pairwise.cost_matrix import read_square
from kantor.metric_learning._structure import FLOOR, Structure, check_bins, with_norm_of

#: The triangle inequalities are cubic in number.
MOST_FREE_BINS = 1024

# A step of the descent is far longer than this error, and its result is a metric all the same.
_STEP_TOLERANCE = 1e-3


def nearest_metric(cost: ArrayLike, *, tol: float = 1e-9, threads: int | None = None) -> Floats:
    """Project a square matrix on those that obey all triangle inequalities.

    The result is the nearest in the Frobenius norm that is symmetric, not negative and zero on the
    diagonal. Shortest paths would also give such a matrix, but they only ever lower entries.

    Parameters
    ----------
    cost
        Finite numbers of shape ``(bins, bins)``, with at most 1,024 bins.
    tol
        Dykstra's method stops when no inequality fails, and no step moves an entry, by more than
        this share of the largest entry. What failure is left is then added to every distance, so
        the inequalities hold to rounding for any ``tol``.
    threads
        As for `kantor.solve`.

    Returns
    -------
    ndarray
        Shape ``(bins, bins)``, in double precision. Distinct bins may be at distance zero.

    Examples
    --------
    >>> from kantor.metric_learning import nearest_metric
    >>> nearest_metric([[0, 1, 5], [1, 0, 1], [5, 1, 0]]).round(6)
    array([[0., 2., 4.],
           [2., 0., 2.],
           [4., 2., 0.]])
    """
    matrix = read_square(cost, "cost", Reader())
    check_bins(len(matrix), "cost", "bins", MOST_FREE_BINS)
    return _project(matrix, _checks.number(tol, "tol", least=1e-14), threads)


class MatrixMetric(Structure):
    """Any metric: each distance between two bins is a parameter (Cuturi and Avis 2014).

    Parameters
    ----------
    start
        The number of bins, at most 1,024, to start with all of them at distance 1. Or a metric to
        start from, as a matrix or a `kantor.losses.GroundCost`; `nearest_metric` makes one of any
        matrix.

    Examples
    --------
    >>> from kantor.metric_learning import MatrixMetric
    >>> MatrixMetric(3).matrix()
    array([[0., 1., 1.],
           [1., 0., 1.],
           [1., 1., 0.]])
    """

    def __init__(self, start: Any) -> None:
        self._parameters = read_metric(start, "start", "bins")
        self.n_bins = len(self._parameters)

    def _near(self, parameters: Floats, threads: int | None) -> MatrixMetric:
        moved = copy.copy(self)
        moved._parameters = metric_near(parameters, self._parameters, threads)
        return moved

    def _costs(self, threads: int | None) -> Floats:
        return self._parameters

    def _pull_back(self, plan: Floats, threads: int | None) -> Floats:
        return symmetric_part(plan)


def read_metric(value: Any, name: str, noun: str) -> Floats:
    """Return the metric that is given, or for a number the one that has only zeros and ones."""
    if isinstance(value, numbers.Integral):
        return 1 - np.eye(check_bins(int(value), name, noun, MOST_FREE_BINS))
    given = read_square(value, name, Reader())
    check_bins(len(given), name, noun, MOST_FREE_BINS)
    matrix, unit = symmetric_part(given), given.max()
    if unit <= 0:
        raise ValueError(f"{name} must have a positive distance")
    # A matrix from single precision, or from the dot-product form of distances, is off by this.
    slack = 1e-6 * unit
    complaint = "must be a metric; nearest_metric gives one"
    _checks.refuse(given, (np.abs(given - matrix) > slack) | (given < 0), name, complaint)
    call = native_call(None)
    if _native.has_triangles(matrix, call):
        return matrix
    if not _native.has_triangles(symmetric_part(matrix + slack), call):
        raise ValueError(f"{name} {complaint}: a triangle inequality fails")
    return _project(matrix, 1e-6, None)


def metric_near(matrix: Floats, model: Floats, threads: int | None) -> Floats:
    """Project on the metrics that keep all bins apart, and scale to the norm of `model`.

    Those are the cone of all metrics, shifted by a multiple of the one of zeros and ones.
    """
    floor = FLOOR * model.mean() * (1 - np.eye(len(model)))
    return with_norm_of(model, floor + _project(matrix - floor, _STEP_TOLERANCE, threads))


def symmetric_part(matrix: Floats) -> Floats:
    """Return the nearest symmetric matrix with a zero diagonal."""
    part: Floats = np.ascontiguousarray(matrix / 2 + matrix.T / 2)
    np.fill_diagonal(part, 0)
    return part


def _project(matrix: Floats, tol: float, threads: int | None) -> Floats:
    start = symmetric_part(matrix)
    # A power of two changes no digit, and no sum of three entries overflows in this unit.
    largest, exponent = np.frexp(np.abs(start).max())
    status, projected = _native.project_on_triangles(
        np.ldexp(start, -exponent), tol * largest, native_call(threads)
    )
    if status != _native.Status.OK:
        raise ConvergenceError(f"the projection did not reach tol={tol:g}; raise tol")
    result: Floats = np.ldexp(projected, exponent)
    return result
