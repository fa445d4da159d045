"""A coupling and a smooth map, estimated together (Perrot, Courty, Flamary and Habrard 2016)."""

from __future__ import annotations

import math

import numpy as np

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import extent, mean_of, refuse_large
from kantor._frank_wolfe import Hull, frank_wolfe
from kantor.adapt import _inputs
from kantor.adapt._base import Adapter, all_or_nothing
from kantor.adapt._plans import Coupling, Part
from kantor.adapt._quadratic import Roughness, working_type
from kantor.adapt._ridge import KernelMaps, LinearMaps
from kantor.adapt._solve import cost_scale


class MappingAdapter(Adapter):
    """Learn a linear or a kernel map T, together with a coupling P that it can follow.

    With n source points, it minimises the convex function
    ``|T(X) - n P X_target|^2 + transport_weight * n * <P, C> + ridge * size(T)``, where C is the
    squared Euclidean distance. The size of a linear map L is ``|L - I|^2``, and that of a kernel
    map is its squared norm in the kernel's space.

    Parameters
    ----------
    kernel
        ``"linear"``, or ``"rbf"`` for ``exp(-gamma * |x - x'|^2)``.
    transport_weight
        The weight of the coupling's cost. A large one keeps the plain optimal plan.
    ridge
        The weight of the map's size. By default ``features ** 2 / n`` times the mean variance of a
        feature for a linear map, and 0.01 for a kernel map.
    gamma
        By default one over the mean squared distance of a source point from the centre.
    fit_intercept
        Whether the map has a constant term, which is not penalised.
    tol, max_iter
        The fit stops when the duality gap is within `tol`, by default 0.01, of what it has gained
        over the plain plan, or raises `kantor.ConvergenceError` after `max_iter` solves.
        ``tol=None`` spends those and claims nothing.
    threads
        For the solves, as in `kantor.solve`.

    Attributes
    ----------
    coupling_ : Coupling
        The plan.
    matrix_, offset_ : ndarray
        The map is ``X @ matrix_ + offset_``, with X the kernel against the source if there is one.
    ridge_, gamma_ : float
        The values used.
    objective_ : float
        The function above, at the result.
    history_ : ndarray
        Its value after each of the `n_iter_` solves.

    Examples
    --------
    >>> from kantor import adapt
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> adapter = adapt.MappingAdapter().fit(X, X_target=X[::-1] * [2, 3] + 5)
    >>> adapter.transform([[1, 1]]).round(2)
    array([[7., 8.]])
    """

    __module__ = "kantor.adapt"

    def __init__(
        self,
        *,
        kernel: str = "linear",
        transport_weight: float = 1.0,
        ridge: float | str = "auto",
        gamma: float | str = "auto",
        fit_intercept: bool = True,
        tol: float | str | None = "auto",
        max_iter: int = 2000,
        threads: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.transport_weight = transport_weight
        self.ridge = ridge
        self.gamma = gamma
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, X_target: ArrayLike = None
    ) -> MappingAdapter:
        """Estimate the map from the source `X` to `X_target`. `y` is not used."""
        source, target = _inputs.read_domains(self, X, X_target)
        weight = _checks.number(self.transport_weight, "transport_weight", strict=True)
        tol = _inputs.read_tolerance(self.tol, 0.01)
        max_iter = _checks.count(self.max_iter, "max_iter")
        count = len(source)
        refuse_large(count, len(target), "mapping estimation", "fit on a sample")
        of_source = extent(source, "X")
        scale = cost_scale(of_source, extent(target, "X_target"))
        maps = self._maps(source, of_source.spread or 1.0)
        residual = maps.regression.residual

        # The best map for a plan is a ridge regression, which leaves `<D, residual @ D>` of the
        # objective, where `D = lag + n P y` is the moved points less the prior. So the map drops
        # out, and a quadratic in P remains. It is solved in units of `weight * n * scale`.
        start, end = mean_of(source), mean_of(target)
        x, y = (source - start) / math.sqrt(scale), (target - end) / math.sqrt(scale)
        # A kernel map has no prior, which leaves one row of `lag` to stand for all.
        lag = np.atleast_2d((0 if self.fit_intercept else end) - maps.prior) / math.sqrt(scale)
        pull = residual @ lag if len(lag) > 1 else (residual @ np.ones((count, 1))) * lag
        pull /= weight
        cost = (pull - x) @ (2 * y).T
        constant = ((lag * pull).sum() + np.vdot(x, x)) / count + np.vdot(y, y) / len(y)
        constant += np.square(start - end).sum() / scale
        dtype = working_type(tol, source.shape[1])
        penalty = Roughness(
            residual.astype(dtype), (y * math.sqrt(2 * count / weight)).astype(dtype)
        )
        hull = Hull(cost, penalty, is_exact=True)
        values = frank_wolfe(hull, tol=tol, max_iter=max_iter, threads=self.threads)

        plan = hull.plan().tocsr()
        self.coupling_ = Coupling((count, len(target)), [Part(np.arange(count), 1.0, plan)])
        self._forward = found = maps.fit(end + (count * plan) @ (target - end))
        self.matrix_, self.offset_ = found.matrix, found.offset
        self.history_ = (np.array(values) + constant) * (weight * count * scale)
        self.objective_, self.n_iter_ = float(self.history_[-1]), len(values)
        return self

    def _maps(self, source: Floats, spread: float) -> LinearMaps | KernelMaps:
        count, features = source.shape
        self.gamma_ = _inputs.number_or(1 / spread, self.gamma, "gamma")
        intercept = _checks.flag(self.fit_intercept, "fit_intercept")
        if _checks.choice(self.kernel, "kernel", ("linear", "rbf")) == "linear":
            refuse_large(features, features, "a linear map", "use fewer features")
            self.ridge_ = _inputs.number_or(spread * features / count, self.ridge, "ridge")
            return LinearMaps(source, self.ridge_, intercept=intercept)
        refuse_large(count, count, "a kernel map", "fit on a sample")
        self.ridge_ = _inputs.number_or(0.01, self.ridge, "ridge")
        return KernelMaps(source, self.ridge_, self.gamma_, intercept=intercept)
