"""Lower-triangular maps that increase along their diagonal, in Hermite polynomials.

Output i is ``c(z_<i) + integral from 0 to z_i of r(h(z_<i, t)) dt`` for polynomials c and h, where
``r(h) = h + sqrt(1 + h^2)`` is positive and grows only linearly. With all coefficients zero, the
map is the identity.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from kantor._arrays import Floats

_NODES = 24


class Output(NamedTuple):
    """One output at some points, with the derivatives of both parts in its coefficients."""

    value: Floats
    log_slope: Floats
    value_jacobian: Floats
    log_slope_jacobian: Floats


def terms(dims: int, degree: int) -> list[tuple[int, tuple[int, ...]]]:
    """List each output's terms up to a degree, as the inputs that they multiply."""
    return [
        (output, inputs)
        for output in range(dims)
        for order in range(degree + 1)
        for inputs in itertools.combinations_with_replacement(range(output + 1), order)
    ]


def count_terms(dims: int, degree: int) -> int:
    """Return the length of `terms`."""
    return math.comb(dims + degree + 1, degree + 1) - 1


class Design:
    """The polynomials at fixed points, from which any map of one degree is evaluated."""

    def __init__(self, points: Floats, degree: int) -> None:
        self.points = points
        dims = points.shape[1]
        polynomials = _hermite(points, degree)
        self.terms = terms(dims, degree)
        # A term of order j > 0 in its own input is a term of order j - 1 in h.
        self.orders = np.array([inputs.count(output) for output, inputs in self.terms])
        self.products = np.ones((len(points), len(self.terms)), order="F")
        for column, (output, inputs) in zip(self.products.T, self.terms, strict=True):
            for axis in sorted(set(inputs) - {output}):
                column *= polynomials[:, axis, inputs.count(axis)]
        ends = [count_terms(outputs, degree) for outputs in range(dims + 1)]
        self.parts = list(itertools.starmap(slice, itertools.pairwise(ends)))
        # At degree 1 the integrand is constant. The last node is the point itself.
        nodes, weights = legendre.leggauss(_NODES if degree > 1 else 1)
        self.weights = weights / 2
        self.along = _hermite(points.T[..., None] * np.append((nodes + 1) / 2, 1), degree - 1)
        self.degree = degree

    def outputs(self, coefficients: Floats) -> list[Output]:
        """Evaluate the map."""
        return [self._output(axis, coefficients[part]) for axis, part in enumerate(self.parts)]

    def _output(self, axis: int, coefficients: Floats) -> Output:
        products, orders = self.products[:, self.parts[axis]], self.orders[self.parts[axis]]
        along, z = self.along[axis], self.points[:, axis]
        by_order = products @ (coefficients[:, None] * (orders[:, None] == range(self.degree + 1)))
        h = np.einsum("nqj,nj->nq", along, by_order[:, 1:])
        root = np.sqrt(1 + h * h)
        slopes = np.where(h > 0, root + np.abs(h), 1 / (root + np.abs(h)))
        pieces = z[:, None] * self.weights * slopes[:, :-1]

        in_value, in_log = np.ones_like(by_order), np.zeros_like(by_order)
        in_value[:, 1:] = np.einsum("nq,nqj->nj", pieces / root[:, :-1], along[:, :-1])
        in_log[:, 1:] = along[:, -1] / root[:, -1:]
        return Output(
            by_order[:, 0] + pieces.sum(axis=1),
            np.log(slopes[:, -1]),
            products * in_value[:, orders],
            products * in_log[:, orders],
        )


def _hermite(values: Floats, degree: int) -> Floats:
    """Evaluate the polynomials that are orthonormal under the standard Gaussian."""
    norms = np.sqrt([float(math.factorial(order)) for order in range(degree + 1)])
    return np.ascontiguousarray(hermite_e.hermevander(values, degree) / norms)
