"""Label-distribution learning, with a ground metric that is learned too."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._labels.cost import MOST_TABULATED, constant
from kantor._labels.general import general_chunks
from kantor._labels.settings import Settings
from kantor._solve import solve
from kantor.classify import _linear
from kantor.losses import MatrixCost


class LabelDistributionLearner(BaseEstimator):
    """A linear softmax model of distributions, and a metric on labels (Zhao and Zhou 2018).

    The cost is ``Q[k, k] + Q[l, l] - 2 * Q[k, l]`` for a positive semi-definite kernel ``Q``. The
    weights and the kernel are improved in turn, to minimise the mean Wasserstein loss plus
    ``alpha / 2 * sum(coef_ ** 2) + stiffness / 2 * sum((Q - Q0) ** 2)``.

    Parameters
    ----------
    kernel
        ``Q0``, of shape ``(K, K)``. By default ``y.T @ y``, under which labels that vary together
        are near. Either is scaled so that the mean cost between different labels is 1.
    stiffness
        How firmly the kernel is held to ``Q0``. If it is too low, the cost collapses toward 0.
    epsilon
        The entropic penalty, or None for the exact loss.
    alpha, fit_intercept, max_iter, tol, threads
        As for `WassersteinClassifier`. Fitting ends when a round gains less than ``tol``;
        ``max_iter`` limits both the rounds and the iterations in each.

    Attributes
    ----------
    kernel_, cost_
        The learned kernel and its cost, whose square root is a pseudo-metric.
    coef_, intercept_
        Of shapes ``(K, n_features)`` and ``(K,)``.
    objectives_
        The objective in each round.
    n_iter_
        The iterations of L-BFGS in all rounds.

    Examples
    --------
    >>> from kantor import classify
    >>> X, y = [[0.0], [1.0]], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    >>> model = classify.LabelDistributionLearner(kernel=np.eye(3)).fit(X, y)
    >>> model.predict(X).round(1)
    array([[0.7, 0.2, 0.1],
           [0.1, 0.3, 0.6]])
    """

    def __init__(
        self,
        kernel: ArrayLike | None = None,
        *,
        stiffness: float = 1.0,
        epsilon: float | None = 0.1,
        alpha: float = 1e-3,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        threads: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.stiffness = stiffness
        self.epsilon = epsilon
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.threads = threads

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> LabelDistributionLearner:
        """Fit to non-negative rows, each scaled to total 1; one of zeros is left out."""
        settings = Settings.read(self.epsilon, threads=self.threads)
        stiffness = _checks.number(self.stiffness, "stiffness", strict=True)
        X, y = _linear.read_features(self, X, y, multi_output=True)
        y = _as_rows(y)
        count = y.shape[1]
        if count > MOST_TABULATED:
            raise ValueError(f"y has {count:,} labels; the limit is {MOST_TABULATED:,}")
        fit = _linear.LinearFit(self, X, _linear.read_rows(y), count, sample_weight)
        masses = fit.targets.dense(count)
        prior = kernel = self._prior((masses.T * fit.shares) @ masses)

        fit.start()
        objectives: list[float] = []
        while True:
            cost = _cost_of(kernel)
            loss = _linear.transport_loss(MatrixCost(cost), settings, unit=1, blend=0)
            value, has_settled = fit.minimise(loss)
            change = kernel - prior
            objectives.append(value + float(np.vdot(stiffness / 2 * change, change)))
            is_done = len(objectives) > 1 and objectives[-2] - objectives[-1] <= fit.tol
            if is_done or len(objectives) >= fit.max_iter:
                break
            # For fixed plans the loss is <Q, L>, with L the Laplacian of their mean.
            flows = self._mean_plan(fit, masses, cost)
            flows += flows.T
            kernel = _nearest_kernel(prior - (np.diag(flows.sum(axis=1)) - flows) / stiffness)

        self.kernel_, self.cost_, self.objectives_ = kernel, cost, np.array(objectives)
        fit.finish(self, has_settled and is_done)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return a distribution over the labels for each row."""
        return _linear.predicted_masses(self, X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean overlap, ``sum(minimum(predicted, true))``, of the rows with a label.

        It does not depend on the learned cost, so a search cannot raise it by shrinking that.
        """
        predicted, y = self.predict(X), _as_rows(y)
        if y.shape != predicted.shape:
            raise ValueError(f"y must have shape {predicted.shape}, got {y.shape}")
        targets = _linear.read_rows(y).normalise()
        overlaps = np.minimum(predicted, targets.dense(y.shape[1])).sum(axis=1)
        shares = _linear.read_shares(sample_weight, targets)
        return float(shares @ overlaps)

    def _prior(self, moments: Floats) -> Floats:
        kernel = moments
        if self.kernel is not None:
            kernel = constant(self.kernel, "kernel").astype(np.float64)
            if kernel.shape != moments.shape:
                raise ValueError(f"kernel must have shape {moments.shape}, got {kernel.shape}")
            kernel /= np.abs(kernel).max() or 1
            if np.abs(_nearest_kernel(kernel) - kernel).max() > 1e-5:
                raise ValueError("kernel must be symmetric and positive semi-definite")
        count = len(kernel)
        mean_cost = _cost_of(kernel).sum() / max(count * (count - 1), 1)
        if mean_cost > 1e-12 * kernel.max():
            return np.asarray(kernel / mean_cost)
        if self.kernel is not None and count > 1:
            raise ValueError("kernel puts all labels at distance 0")
        return np.eye(count) / 2  # uniform targets say nothing of which labels are near

    def _mean_plan(self, fit: _linear.LinearFit, masses: Floats, cost: Floats) -> Floats:
        predicted = special.softmax(fit.X @ fit.weights + fit.intercepts, axis=1)
        mean = np.zeros_like(cost)
        for rows in general_chunks(np.arange(len(masses)), cost.size):
            transport = solve(
                cost, predicted[rows], masses[rows], epsilon=self.epsilon, threads=self.threads
            )
            mean += np.tensordot(fit.shares[rows], transport.plan(), 1)
        return mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = tags.target_tags.positive_only = True
        tags.target_tags.multi_output = tags.target_tags.two_d_labels = True
        tags.target_tags.single_output = False
        return tags


def _as_rows(y: ArrayLike) -> Any:
    y = check_array(y, ensure_2d=False, input_name="y", **_linear.FEATURES)
    if y.ndim != 2:
        raise ValueError(f"y must have a distribution in each row, got shape {y.shape}")
    return y


def _cost_of(kernel: Floats) -> Floats:
    squares = kernel.diagonal()
    return np.asarray(np.maximum(squares[:, None] + squares - (kernel + kernel.T), 0))


def _nearest_kernel(matrix: Floats) -> Floats:
    """Project on the positive semi-definite matrices."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray((vectors * np.maximum(values, 0)) @ vectors.T)
