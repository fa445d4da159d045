"""The loss for any target and any cost, with an example in each row."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import FLOAT64, Floats
from kantor._labels.cost import GroundCost, MatrixCost
from kantor._labels.general import GeneralLoss, general_chunks
from kantor._labels.methods import example_losses
from kantor._labels.prediction import Prediction, check_logits
from kantor._labels.reduction import ReducedLoss, join_batch
from kantor._labels.targets import Targets, as_labels
from kantor._operation import Arrays, Shape, Values

# As much as ``link="exp"`` may predict.
_MOST_MASS = math.exp(600)


@dataclass
class RowLoss(ReducedLoss):
    """The loss of ``(N, K)`` logits.

    The other arguments are ``cost`` if that is a bare matrix; and either ``target``, with a mass
    for every label, or ``labels``, with a few for each row.
    """

    ground_cost: GroundCost | None
    #: Targets that were sparse, and so are no argument. Unless relaxed, they are normalised.
    sparse: Targets | None
    #: Whether ``labels`` holds one class a row, so that `ignore_index` leaves the row out.
    has_classes: bool
    #: The shape of the examples, if the caller's logits were not rows already.
    places: Shape | None

    differentiable = ("logits", "target", "cost")

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        try:
            return self.forward_rows(arrays)
        except ValueError as error:
            if self.places is not None and str(error).startswith(("logits", "target")):
                error.args = (f"{error}, with the examples of shape {self.places} taken as rows",)
            raise

    def forward_rows(self, arrays: Arrays) -> tuple[Values, Arrays]:
        """Do the work of `forward`, whose errors give places among the rows."""
        if self.batch and (self.sparse is not None or self.has_mapped_cost(arrays)):
            parts = [self.mapped_part(arrays, index) for index in np.ndindex(self.batch)]
            results = [self.solve(part, ()) for part in parts]
            return self.reduced(*(np.stack(column) for column in zip(*results, strict=True)))
        if self.ground_cost and "target" in arrays and not self.settings.epsilon:
            logits = _arrays.cast(join_batch(arrays["logits"], self.batch), self.dtype)
            target = join_batch(arrays["target"], self.batch)
            scale = 1 / max(self.outer, 1) if self.reduction == "mean" else 1.0
            if solved := self.ground_cost._solve_rows(logits, target, scale, self.settings.threads):
                losses = solved[0].reshape(*self.batch, self.outer)
                is_reduced = self.reduction != "none"
                return self.results(
                    losses.sum(axis=-1) * scale if is_reduced else losses, solved[1]
                )
        return self.reduced(*self.solve(arrays, self.batch))

    def solve(self, arrays: Arrays, batch: Shape) -> tuple[Floats, Floats, NDArray[Any]]:
        """Return the losses and gradients of all rows, and which count toward the mean."""
        logits = _arrays.cast(join_batch(arrays["logits"], batch), self.dtype)
        targets = self.targets(arrays, batch)
        is_counted = targets.sizes > 0
        if self.settings.is_relaxed:
            if targets.masses.max(initial=0) > _MOST_MASS:
                raise OverflowError("target has a weight too large for a relaxed loss; rescale it")
        elif not (self.has_classes or self.sparse):
            targets.normalise()
        losses, slopes = example_losses(logits, targets, self.cost(arrays), self.settings)
        if self.settings.is_relaxed and not (self.has_classes or is_counted.all()):
            losses[~is_counted], slopes[~is_counted] = self.unlabelled(logits, ~is_counted)
            is_counted[:] = True
        return losses, slopes, is_counted

    def unlabelled(self, logits: Floats, is_empty: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Return the relaxed loss of rows with no label: nothing moves, and all mass is excess."""
        penalty = self.settings.relax[0]
        if penalty == math.inf:
            raise ValueError(
                f"target has no label in row {is_empty.argmax()}, and relax is infinite for the "
                "prediction, whose mass then has nowhere to go"
            )
        check_logits(logits, is_empty, self.settings.link)
        prediction = Prediction(logits[is_empty], self.settings.link)
        excess = penalty * prediction.masses
        return excess.sum(axis=1), prediction.pull_back(excess)

    def targets(self, arrays: Arrays, batch: Shape) -> Targets:
        """Read the targets, in whichever form they came."""
        if self.sparse is not None:
            return self.sparse
        if "target" in arrays:
            return Targets.from_dense(join_batch(arrays["target"], batch))
        given = join_batch(arrays["labels"], batch)
        named = given[:, 0] if self.has_classes else given
        labels = as_labels(named, "target", self.n_labels, self.ignore_index).reshape(given.shape)
        return Targets.from_labels(labels, self.n_labels, self.ignore_index)

    def cost(self, arrays: Arrays) -> GroundCost:
        """Return the cost, which is the same throughout the batch."""
        if self.ground_cost is not None:
            return self.ground_cost
        return MatrixCost._for_one_call(arrays["cost"][(0,) * (arrays["cost"].ndim - 2)])

    @staticmethod
    def has_mapped_cost(arrays: Arrays) -> bool:
        """Tell whether the cost differs along the batch."""
        return "cost" in arrays and any(arrays["cost"].strides[:-2])

    def mapped_part(self, arrays: Arrays, index: Shape) -> Arrays:
        """Return the arguments at one place of the batch."""
        return {
            name: np.broadcast_to(arrays[name], (*self.batch, *arrays[name].shape[-2:]))[index]
            for name in ("logits", "target", "labels", "cost")
            if name in arrays
        }

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        gradients = super().backward(arrays, cotangents, wanted) if "logits" in wanted else {}
        if others := [name for name in ("target", "cost") if name in wanted]:
            seeds = cotangents[0] if self.reduction == "none" else cotangents[0][..., None]
            seeds = np.broadcast_to(seeds, (*self.batch, self.outer))
            parts = [
                self.other_gradients(self.mapped_part(arrays, index), seeds[index], others)
                for index in np.ndindex(self.batch)
            ]
            for name in others:
                gradients[name] = np.reshape([part[name] for part in parts], arrays[name].shape)
        return gradients

    def other_gradients(self, arrays: Arrays, seeds: Floats, wanted: Collection[str]) -> Arrays:
        """Solve again with the general solvers, for the plans and the targets' potentials."""
        count, settings = self.n_labels, self.settings
        matrix = self.cost(arrays)._table(FLOAT64, settings.threads)[:, :count].T
        masses = self.targets(arrays, ()).dense(count)
        totals = masses.sum(axis=1, keepdims=True)
        if self.reduction == "mean":
            has_all = settings.is_relaxed and not self.has_classes
            seeds = seeds.astype(FLOAT64) / max(
                self.outer if has_all else np.count_nonzero(totals), 1
            )
        gradients = {"target": np.zeros(masses.shape), "cost": np.zeros((count, count))}
        width = count * count if "cost" in wanted else count
        for rows in general_chunks(np.flatnonzero(totals), width):
            unit = 1 if settings.is_relaxed else totals[rows]
            prediction = Prediction(arrays["logits"][rows], settings.link)
            solved = GeneralLoss(prediction, masses[rows] / unit, matrix, settings)
            gradients["target"][rows] = solved.target_gradient() * seeds[rows, None] / unit
            if "cost" in wanted:
                gradients["cost"] += np.tensordot(seeds[rows], solved.transport.plan(), 1)
        return gradients
