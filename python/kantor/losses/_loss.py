"""The front door of the loss."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import FLOAT32, FLOAT64, Array, ArrayLike, Floats
from kantor._labels.classes import MOST_IN_PLACE, ClassLoss
from kantor._labels.cost import GroundCost, check_matrix_form, constant, matrix_size
from kantor._labels.reduction import REDUCTIONS, ReducedLoss
from kantor._labels.rows import RowLoss
from kantor._labels.settings import Settings, integer
from kantor._labels.targets import Tags, Targets, padded_tags
from kantor._libraries import Inputs, untraced
from kantor._operation import Shape
from kantor._problem import Relax, Tolerance


@untraced
def wasserstein_loss(
    logits: ArrayLike,
    target: ArrayLike | Tags,
    cost: GroundCost | ArrayLike,
    *,
    epsilon: float | None = None,
    relax: Relax = None,
    link: str | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    axis: int = -1,
    tol: Tolerance = "auto",
    threads: int | None = None,
) -> Array:
    """Compute the cost of moving the predicted distribution onto the target (Frogner et al. 2015).

    It is differentiable in torch and JAX. For NumPy, see `loss_and_gradient`.

    Parameters
    ----------
    logits
        A score for each of the ``K`` labels, along ``axis``. ``-inf`` rules a label out.
    target
        Class indices, shaped as the logits without that axis. Or non-negative weights shaped as
        the logits, such as multi-hot rows or distributions, dense or sparse. Or `Tags`. Unless
        ``relax`` is given each row is scaled to total 1, and one with no label is ignored.
    cost
        A `GroundCost`, or a matrix with, at ``[i, j]``, the cost of predicting ``i`` for ``j``.
    epsilon
        None for the exact loss. Otherwise the loss is the least ``sum(P * cost) + epsilon *
        sum(P * log(P))``, which can be negative.
    relax
        Compare measures of any totals, adding ``relax * KL(P.sum(1) | prediction)`` and
        ``relax * KL(P.sum(0) | target)``. One number or a pair. Needs ``epsilon``.
    link
        How logits give masses: ``"softmax"`` or, with ``relax``, ``"sigmoid"`` (then the default)
        or ``"exp"``.
    reduction
        ``"mean"`` over the examples that are not ignored, ``"sum"`` or ``"none"``.
    ignore_index
        The class index of an example to ignore, which has loss 0. It also pads `Tags`.
    axis
        The axis of the labels.
    tol, threads
        As for `kantor.solve`.

    Returns
    -------
    Array
        In the library, device and float width of the logits; half precision gives float32.

    Examples
    --------
    >>> from kantor.losses import OrdinalCost, wasserstein_loss
    >>> logits = np.log([[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]])
    >>> wasserstein_loss(logits, [0, 2], OrdinalCost(3), reduction="none")
    array([0.75, 1.25])
    """
    call = _Call(
        logits,
        target,
        cost,
        epsilon=epsilon,
        relax=relax,
        link=link,
        reduction=reduction,
        ignore_index=ignore_index,
        axis=axis,
        tol=tol,
        threads=threads,
    )
    return call.shaped(call.library.run(call.operation, call.arrays)[0][0])


def loss_and_gradient(
    logits: ArrayLike, target: ArrayLike | Tags, cost: GroundCost | ArrayLike, **options: Any
) -> tuple[Floats, Floats]:
    """Return `wasserstein_loss`, with the same options, and its gradient in the logits.

    Both are NumPy arrays. With ``reduction="none"`` the gradient is that of the sum.

    Examples
    --------
    >>> from kantor.losses import OrdinalCost, loss_and_gradient
    >>> loss_and_gradient([0.0, 0.0], 0, OrdinalCost(2))
    (np.float64(0.5), array([-0.25,  0.25]))
    """
    call = _Call(logits, target, cost, **options)
    arrays = {
        name: array if isinstance(array, np.ndarray) else call.library.to_numpy(array)
        for name, array in call.arrays.items()
    }
    (value,), state = call.operation.forward(arrays)
    gradient = state["slopes"]
    if isinstance(call.operation, ClassLoss):
        gradient = gradient.reshape(call.operation.shape)
    else:
        gradient = gradient.reshape(*call.places, gradient.shape[1])
        if call.axis != len(call.places):
            gradient = np.moveaxis(gradient, -1, call.axis)
    return call.shaped(value)[()], gradient


class _Call:
    """The checked arguments of one call, with the examples as rows."""

    def __init__(
        self,
        logits: ArrayLike,
        target: ArrayLike | Tags,
        cost: GroundCost | ArrayLike,
        *,
        epsilon: float | None = None,
        relax: Relax = None,
        link: str | None = None,
        reduction: str = "mean",
        ignore_index: int = -100,
        axis: int = -1,
        tol: Tolerance = "auto",
        threads: int | None = None,
    ) -> None:
        ignore_index = integer(ignore_index, "ignore_index")
        ground_cost = cost if isinstance(cost, GroundCost) else None
        is_tags, sparse = isinstance(target, Tags), _as_sparse(target)
        given = {"logits": logits}
        if sparse is None:
            given["target"] = padded_tags(target.labels, ignore_index) if is_tags else target
        if ground_cost is None:
            given["cost"] = check_matrix_form(cost)
        for name, value in given.items():
            if value is None:
                raise TypeError(f"{name} must be an array of real numbers, got None")
        inputs = Inputs(**given)
        self.library, self.arrays = inputs.library, inputs.arrays

        shape = tuple(self.arrays["logits"].shape)
        if not -len(shape) <= integer(axis, "axis") < len(shape):
            raise ValueError(f"logits of shape {shape} have no axis {axis}")
        self.axis = axis % len(shape)
        self.places = _without(shape, self.axis)
        count = ground_cost.n_labels if ground_cost else matrix_size(self.arrays["cost"].shape)
        if shape[self.axis] != count:
            raise ValueError(
                f"logits of shape {shape} have {shape[self.axis]} labels along axis {axis}, "
                f"and cost has {count}"
            )
        if sparse is not None and (sparse.shape != shape or (len(shape), self.axis) != (2, 1)):
            raise ValueError(
                f"a sparse target needs logits of its own shape (N, K), with the labels last; "
                f"got {sparse.shape} and {shape}"
            )
        has_classes = sparse is None and self.place_target(shape, is_tags)

        dtype = self.library.width(FLOAT32 if inputs.precisions["logits"] > 2**-52 else FLOAT64)
        settings = Settings.read(epsilon, relax, link, tol, threads, dtype)
        options = (
            dtype,
            settings,
            _checks.choice(reduction, "reduction", REDUCTIONS),
            ignore_index,
        )
        self.operation: ReducedLoss
        if (
            has_classes
            and not settings.is_relaxed
            and ground_cost is not None
            and ground_cost._is_tabulated
            and (count <= MOST_IN_PLACE or self.axis == len(shape) - 1)
        ):
            outer, inner = math.prod(shape[: self.axis]), math.prod(shape[self.axis + 1 :])
            self.operation = ClassLoss(outer, count, inner, *options, ground_cost, shape, self.axis)
            self.arrays["classes"] = _reshaped(self.arrays.pop("labels"), (outer * inner,))
            self.arrays["logits"] = _reshaped(self.arrays["logits"], (outer, count * inner))
            return

        rows = math.prod(self.places)
        self.arrays["logits"] = self.as_rows(self.arrays["logits"])
        if has_classes:
            self.arrays["labels"] = self.arrays["labels"].reshape(rows, 1)
        targets = None if sparse is None else Targets.from_sparse(sparse)
        if targets and not settings.is_relaxed:
            targets.normalise()
        places = None if (len(shape), self.axis) == (2, 1) else self.places
        self.operation = RowLoss(
            rows, count, 1, *options, ground_cost, targets, has_classes, places
        )

    def as_rows(self, array: Array) -> Array:
        """Move the labels to the last axis, and join the others."""
        if self.axis != array.ndim - 1:
            array = _arrays.namespace(array).moveaxis(array, self.axis, -1)
        return _reshaped(array, (math.prod(self.places), array.shape[-1]))

    def place_target(self, shape: Shape, is_tags: bool) -> bool:
        """File the target under the name for its form, and tell whether it is class indices."""
        target = self.arrays.pop("target")
        found = tuple(target.shape)
        if is_tags:
            if len(found) != len(shape) or _without(found, self.axis) != self.places:
                raise ValueError(
                    f"target has tags of shape {found}, which must be that of the logits, "
                    f"{shape}, but for axis {self.axis}"
                )
            self.arrays["labels"] = self.as_rows(target)
        elif found == shape:
            self.arrays["target"] = self.as_rows(target)
        elif found == self.places:
            self.arrays["labels"] = target
            return True
        else:
            raise ValueError(
                f"target must have shape {self.places} for class indices or {shape} for weights, "
                f"got {found}; wrap lists of labels in Tags"
            )
        return False

    def shaped(self, value: Array) -> Array:
        """Give unreduced losses the shape of the examples."""
        return value.reshape(self.places)[()] if self.operation.reduction == "none" else value


def _reshaped(array: Array, shape: Shape) -> Array:
    """Reshape only if necessary, which spares autograd a node."""
    return array if array.shape == shape else array.reshape(shape)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _as_sparse(target: Any) -> Any:
    """Return a sparse array of SciPy or torch as SciPy's, and None for anything else."""
    layout = getattr(target, "layout", None)
    if layout is None or "sparse" not in str(layout):
        return target if _arrays.is_sparse(target) else None
    from scipy.sparse import coo_array

    entries = target.to_sparse_coo().coalesce()
    weights, cells = constant(entries.values(), "target"), constant(entries.indices(), "target")
    return coo_array((weights, tuple(cells)), shape=tuple(target.shape))
