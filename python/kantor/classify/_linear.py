"""Linear logits, fitted by L-BFGS to any loss."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from kantor import _checks
from kantor._arrays import ArrayLike, Floats, magnitude
from kantor._blas import SERIAL_BLAS
from kantor._labels.cost import GroundCost, constant
from kantor._labels.general import general_chunks
from kantor._labels.methods import example_losses
from kantor._labels.settings import Settings
from kantor._labels.targets import Targets
from kantor.classify._basis import Spread

#: Maps the logits of some rows to each one's loss and gradient.
Loss: TypeAlias = Callable[[Floats, Targets], tuple[Floats, Floats]]

#: How scikit-learn is to read features.
FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64}

# A product of fewer multiplications than this gains nothing from threads.
_LEAST_THREADED = 10**6

_START_TOL = 1e-3

# One short step says little, so the gain is taken over this many iterations.
_PATIENCE = 3

# A row's doubt is a difference from 1, and is known to about this.
_LEAST_DOUBT = 1e-15


def cross_entropy(logits: Floats, targets: Targets) -> tuple[Floats, Floats]:
    """Return the cross-entropy of each row, and its gradient. Every row has a label."""
    cells = np.arange(len(logits)).repeat(targets.sizes), targets.labels
    # NumPy is slow to reduce along short rows, so the labels go on the first axis.
    shifted = np.array(logits.T, order="C")
    shifted -= shifted.max(axis=0)
    scores = np.add.reduceat(targets.masses * shifted.T[cells], targets.starts[:-1])
    masses = np.exp(shifted, out=shifted)
    totals = masses.sum(axis=0)
    masses /= totals
    masses.T[cells] -= targets.masses
    return np.log(totals) - scores, masses.T


def transport_loss(cost: GroundCost, settings: Settings, unit: float, blend: float) -> Loss:
    """Return the Wasserstein loss over `unit`, plus `blend` times cross-entropy."""

    def loss(logits: Floats, targets: Targets) -> tuple[Floats, Floats]:
        losses, gradients = example_losses(logits, targets, cost, settings)
        losses /= unit
        gradients /= unit
        if blend:
            more_losses, more_gradients = cross_entropy(logits, targets)
            losses += blend * more_losses
            gradients += blend * more_gradients
        return losses, gradients

    return loss


class LinearFit:
    """Minimises a weighted mean of losses, plus ``alpha / 2`` times the squared weights.

    The unknowns are changes in the weights of centred and whitened features. That alters only the
    conditioning: the penalty stays on the weights as given, and sparse features stay sparse.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        targets: Targets,
        n_labels: int,
        sample_weight: ArrayLike | None,
    ) -> None:
        self.alpha = _checks.number(estimator.alpha, "alpha")
        self.tol = _checks.number(estimator.tol, "tol")
        self.max_iter = _checks.count(estimator.max_iter, "max_iter")
        self.threads = estimator.threads
        self.has_intercept = _checks.flag(estimator.fit_intercept, "fit_intercept")

        shares = read_shares(sample_weight, targets)
        rows = np.flatnonzero(shares)
        self.X = X = X if len(rows) == X.shape[0] else X[rows]
        self.shares = shares[rows]
        #: That of every row, if they are alike.
        self.share = self.shares[0] if (self.shares == self.shares[0]).all() else None
        self.targets = targets.take(rows).normalise()
        self.chunks = [
            (slice(part[0], part[-1] + 1), self.targets.take(part))
            for part in general_chunks(np.arange(len(rows)), n_labels)
        ]

        self.features = [X if len(self.chunks) == 1 else X[rows] for rows, _ in self.chunks]
        self.weights: Floats = np.zeros((X.shape[1], n_labels))
        self.intercepts: Floats = np.zeros(n_labels)
        self.spread = self.spread_over(self.shares)
        self.basis = self.spread.basis()
        self.iterations = 0

    def spread_over(self, shares: Floats) -> Spread:
        """Measure the features. The less the rows weigh in all, the more the penalty counts."""
        total, n_labels = float(shares.sum()), len(self.intercepts)
        return Spread(self.X, shares / total, self.alpha / total, n_labels, self.has_intercept)

    def coefficients(self, unknowns: Floats) -> tuple[Floats, Floats]:
        """Return the weights and the intercepts after a change."""
        unknowns = unknowns.reshape(-1, len(self.intercepts))
        change = self.basis @ unknowns[:-1]
        return self.weights + change, self.intercepts + (unknowns[-1] - self.spread.centre @ change)

    def objective(self, unknowns: Floats, loss: Loss) -> tuple[float, Floats]:
        """Return what is minimised, and its gradient."""
        weights, intercepts = self.coefficients(unknowns)
        value = self.alpha / 2 * float(np.vdot(weights, weights))
        gradient = np.zeros((len(weights) + 1, len(intercepts)))
        for features, (rows, targets) in zip(self.features, self.chunks, strict=True):
            logits = features @ weights
            logits += intercepts
            losses, slopes = loss(logits, targets)
            value += float(self.shares[rows] @ losses)
            gradient[-1] += self.shares[rows] @ slopes
            if self.share is None:
                slopes *= self.shares[rows, None]
            gradient[:-1] += (slopes.T @ features).T * (self.share or 1)
        gradient[:-1] += self.alpha * weights - np.outer(self.spread.centre, gradient[-1])
        gradient[:-1] = self.basis.T @ gradient[:-1]
        gradient[-1] *= self.has_intercept
        # L-BFGS squares the gradient.
        if not np.abs(gradient).max() < 1e150:
            raise OverflowError("the loss is too steep for float64; rescale its cost and options")
        return value, gradient.ravel()

    def start(self) -> None:
        """Go to logistic regression. It is only a start, so it need not be exact."""
        self.minimise(cross_entropy, max(self.tol, _START_TOL))

    def minimise(self, loss: Loss, tol: float | None = None) -> tuple[float, bool]:
        """Go on from the present weights. Return the objective, and whether it has settled."""
        tol, limit = self.tol if tol is None else tol, self.iterations + self.max_iter
        value = math.inf
        with SERIAL_BLAS:
            while self.iterations < limit:
                last, (value, has_settled) = value, self.descend(loss, tol, limit - self.iterations)
                if not has_settled or last - value <= tol or not self.adapt_basis():
                    return value, has_settled
        return value, False

    def descend(self, loss: Loss, tol: float, most: int) -> tuple[float, bool]:
        """Run L-BFGS in the present basis, until a few iterations together gain little."""
        values: deque[float] = deque(maxlen=_PATIENCE + 1)
        is_large = self.X.size * len(self.intercepts) >= _LEAST_THREADED

        def in_threads(unknowns: Floats, loss: Loss) -> tuple[float, Floats]:
            with SERIAL_BLAS.lifted(self.threads):
                return self.objective(unknowns, loss)

        def stop_if_flat(intermediate_result: Any) -> None:
            values.append(value := intermediate_result.fun)
            if len(values) > _PATIENCE and values[0] - value <= tol * max(abs(value), 1):
                raise StopIteration

        result = optimize.minimize(
            in_threads if is_large else self.objective,
            np.zeros(self.weights.size + self.intercepts.size),
            args=(loss,),
            method="L-BFGS-B",
            jac=True,
            callback=stop_if_flat,
            options={"maxiter": most, "maxfun": 20 * most, "ftol": 0, "gtol": 1e-10},
        )
        self.weights, self.intercepts = self.coefficients(result.x)
        self.iterations += result.nit
        # A line search that fails has met a kink of the exact loss, which is an end too.
        return float(result.fun), result.status != 1

    def adapt_basis(self) -> bool:
        """Whiten anew if the rows that are still in doubt are spread unlike those before.

        Only they curve the objective. An outlier that is settled would otherwise go on setting the
        scales, and every step would be too short for the other rows.
        """
        doubts = np.empty(len(self.shares))
        for features, (rows, _) in zip(self.features, self.chunks, strict=True):
            masses = special.softmax(self.weights.T @ features.T + self.intercepts[:, None], axis=0)
            doubts[rows] = 1 - np.einsum("ki,ki->i", masses, masses)
        spread = self.spread_over(self.shares * np.maximum(doubts, _LEAST_DOUBT))
        if spread.is_like(self.spread):
            return False
        self.spread, self.basis = spread, spread.basis()
        return True

    def finish(self, estimator: Any, has_settled: bool) -> None:
        """Give the estimator its fitted attributes."""
        estimator.coef_, estimator.intercept_ = self.weights.T, self.intercepts
        estimator.n_iter_ = self.iterations
        if not has_settled:
            message = "the objective was still falling at the last iteration allowed; raise "
            warnings.warn(message + "max_iter, tol or alpha", ConvergenceWarning, stacklevel=3)


def read_features(estimator: Any, *data: ArrayLike, **options: Any) -> Any:
    """Check `X`, and `y` if given. scikit-learn first looks at their sum, which may overflow."""
    with np.errstate(invalid="ignore"):
        return validate_data(estimator, *data, **options, **FEATURES)


def predicted_logits(estimator: Any, X: ArrayLike) -> Floats:
    """Return a fitted estimator's logits."""
    check_is_fitted(estimator)
    X = read_features(estimator, X, reset=False)
    with np.errstate(over="ignore", invalid="ignore"):
        logits = np.asarray(X @ estimator.coef_.T + estimator.intercept_)
    # Their differences must be finite too.
    if not magnitude(logits) < 1e307:
        raise OverflowError("the logits of X are too large for float64; rescale it")
    return logits


def predicted_masses(estimator: Any, X: ArrayLike) -> Floats:
    """Return their softmax."""
    return np.asarray(special.softmax(predicted_logits(estimator, X), axis=1))


def read_rows(y: Any) -> Targets:
    """Read a dense or sparse array with a mass for each label."""
    return Targets.from_sparse(y, "y") if sparse.issparse(y) else Targets.from_dense(y, "y")


def read_shares(sample_weight: ArrayLike | None, targets: Targets) -> Floats:
    """Return weights of total 1, which are zero for rows with no label."""
    weights = (targets.sizes > 0).astype(np.float64)
    if sample_weight is not None:
        given = constant(sample_weight, "sample_weight")
        if given.shape != weights.shape:
            raise ValueError(f"sample_weight must have shape {weights.shape}, got {given.shape}")
        _checks.refuse(given, given < 0, "sample_weight", "has a negative weight")
        weights *= given / (given.max() or 1)
    if not weights.any():
        raise ValueError("y has no label in any row whose sample_weight is above zero")
    return np.asarray(weights / weights.sum())
