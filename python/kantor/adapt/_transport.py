"""Adaptation by a coupling between the source and the target points."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from kantor import _checks
from kantor._arrays import ArrayLike, Floats
from kantor._clouds import extent, refuse_large
from kantor._errors import InfeasibleError
from kantor._problem import _relax_pair
from kantor.adapt import _inputs
from kantor.adapt._barycentric import Barycentric, refuse_no_mass
from kantor.adapt._base import Adapter, all_or_nothing
from kantor.adapt._plans import Coupling, Part, one_hot
from kantor.adapt._solve import (
    EPSILON,
    RELAX,
    TOLERANCES,
    Settings,
    cost_scale,
    couple,
    default_strength,
)


class TransportAdapter(Adapter):
    """Move source points onto a target domain, along an optimal coupling.

    The cost is the squared Euclidean distance. A source point goes to the mean of the target
    points that it is coupled with, and any other point is shifted like its nearest source point.

    Parameters
    ----------
    penalty
        ``"group_lasso"`` or ``"lp_l1"``, so that a target point draws on few source classes;
        ``"laplacian"``, so that neighbours move together; or None.
    epsilon
        The entropic penalty, in the units of the cost, or None for an exact coupling. By default
        5% of `cost_scale_`, and None with the Laplacian penalty. The group lasso needs one.
    strength
        The weight of `penalty`. The default follows the cost scale and the numbers of points.
    relax
        KL penalties in place of the marginal constraints, as in `kantor.solve`. ``"auto"`` is 10%
        of `cost_scale_`, and suits class proportions that differ.
    domain_weights
        The weight of each source domain: a mapping from their names, or a sequence in their sorted
        order. By default their sizes.
    n_neighbors
        The neighbours of each point in the graphs of the Laplacian penalty.
    tol, max_iter
        The relative gap at which a penalised fit stops, and the most solves that it may take
        before it raises `kantor.ConvergenceError`. ``tol=None`` spends those and claims nothing.
    threads
        For the solves, as in `kantor.solve`.

    Attributes
    ----------
    coupling_ : Coupling
        The plan. With several source domains, the rows of each hold its weight in all.
    source_mass_ : ndarray
        The row sums of the plan.
    cost_scale_, epsilon_, strength_, relax_
        What the defaults are relative to, and the values used.
    objective_ : float
        What was minimised: the objective of `kantor.solve` plus the penalty.
    history_ : ndarray
        The objective after each of the `n_iter_` solves.
    domains_ : ndarray
        The names of the source domains, sorted.

    Examples
    --------
    >>> from kantor import adapt
    >>> X, y = [[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"]
    >>> adapter = adapt.TransportAdapter().fit(X, y, X_target=[[28.0], [20.0], [29.0], [21.0]])
    >>> adapter.transform([[0.0], [9.0], [9.5]]).round().ravel()
    array([20., 29., 29.])
    >>> adapter.propagate_labels(y).tolist()
    ['high', 'low', 'high', 'low']
    """

    __module__ = "kantor.adapt"

    def __init__(
        self,
        *,
        penalty: str | None = "group_lasso",
        epsilon: float | str | None = "auto",
        strength: float | str = "auto",
        relax: float | tuple[float, float] | str | None = None,
        domain_weights: Any = None,
        n_neighbors: int = 3,
        tol: float | str | None = "auto",
        max_iter: int = 2000,
        threads: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.epsilon = epsilon
        self.strength = strength
        self.relax = relax
        self.domain_weights = domain_weights
        self.n_neighbors = n_neighbors
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        X_target: ArrayLike = None,
        y_target: ArrayLike | None = None,
        labelled: ArrayLike | None = None,
        domains: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> TransportAdapter:
        """Couple the source with the target.

        Parameters
        ----------
        X, y
            The source points, and their classes if a penalty or `y_target` needs them.
        X_target
            The target points. Required.
        y_target, labelled
            A class for each target point, and a mask of those that are known; by default all. No
            value stands for "unknown". A known point draws only on its own class.
        domains
            The source domain of each point of `X`. Each domain is coupled with the whole target.
        sample_weight
            The weights of the source points, within their domains.

        Raises
        ------
        InfeasibleError
            If the labelled target points of a class outweigh its source points.
        """
        source, target = _inputs.read_domains(self, X, X_target)
        weights = _inputs.read_weights(sample_weight, "sample_weight", len(source), "points in X")
        names, domain_codes, shares = _inputs.read_sources(domains, self.domain_weights, weights)
        known, labels = _inputs.read_target_labels(y_target, labelled, len(target))
        classes, codes = self._read_classes(y, len(source), is_supervised=len(known) > 0)
        target_codes = None
        if len(known):
            target_codes = np.full(len(target), -1)
            target_codes[known] = _inputs.codes_among(classes, labels, "y_target", "y")
        members = {
            domain: (weights * (domain_codes == domain)).nonzero()[0]
            for domain in shares.nonzero()[0].tolist()
        }
        if self.penalty is not None or len(known):
            what = "y_target" if self.penalty is None else f"penalty={self.penalty!r}"
            advice = "fit on a sample, or with penalty=None and no y_target"
            refuse_large(len(source), len(target), what, advice)
        of_target = extent(target, "X_target")
        # Within domains, since their distance from each other does not enter any plan.
        extents = {
            domain: extent(source if len(rows) == len(source) else source[rows], "X")
            for domain, rows in members.items()
        }
        scale = sum(cost_scale(each, of_target) / len(members) for each in extents.values())
        size = sum(map(len, members.values())) / len(members)
        settings = self._settings(scale, size, len(target), len(classes))

        parts, histories, masses = [], [], np.zeros(len(source))
        for domain, rows in members.items():
            own_codes = None
            if codes is not None:
                rows = rows[np.argsort(codes[rows], kind="stable")]
                own_codes = codes[rows]
            own_weights = weights[rows]
            own_weights /= own_weights.sum()
            if own_codes is not None and target_codes is not None and settings.relax is None:
                where = "" if domains is None else f" of domain {names.tolist()[domain]!r}"
                _check_feasible(classes, own_codes, own_weights, target_codes, where)
            both = extents[domain], of_target
            plan, history = couple(
                source[rows], target, both, own_weights, own_codes, target_codes, settings
            )
            masses[rows] = shares[domain] * own_weights
            parts.append(Part(rows, shares[domain], plan))
            histories.append(shares[domain] * history)

        self.coupling_ = Coupling((len(source), len(target)), parts)
        self.source_mass_: Floats = masses
        if settings.relax is not None:
            self.source_mass_ = self.coupling_.apply(np.ones(len(target)))
            refuse_no_mass(self.source_mass_)
        if _inputs.is_auto(self.relax):
            received = self.coupling_.apply(np.ones(len(source)), transpose=True)
            _check_overlap(self.source_mass_[masses > 0], received)
        self._forward = self._maps = Barycentric(self.coupling_, source, target, settings.threads)
        self._members = members
        self.domains_ = names
        self.cost_scale_, self.epsilon_ = settings.scale, settings.epsilon
        self.strength_, self.relax_ = settings.strength, settings.relax
        self.n_iter_ = max(map(len, histories))
        # A domain that has finished keeps its last value.
        steps = np.arange(self.n_iter_)
        self.history_ = reduce(np.add, [values.take(steps, mode="clip") for values in histories])
        self.objective_ = float(self.history_[-1])
        return self

    def transform(self, X: ArrayLike, domains: ArrayLike | None = None) -> Any:
        """Move source points, seen in `fit` or not, into the target domain.

        Given their `domains`, points follow the nearest source point of their own domain. A
        DataFrame comes back with its columns and index, and float32 stays float32.
        """
        if domains is None:
            return super().transform(X)
        points = _inputs.read_new_points(self, X)
        names = _inputs.one_each(domains, "domains", len(points), "X")
        codes = _inputs.codes_among(self.domains_, names, "domains", "the fitted domains")
        moved = np.empty_like(points)
        for domain in np.unique(codes):
            rows = codes == domain
            moved[rows] = self._maps.of_some(self._members.get(domain))(points[rows])
        return _inputs.shaped_like(X, moved)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Move target points into the source domain, by the same rule with the roles swapped."""
        points = _inputs.read_new_points(self, X)
        return _inputs.shaped_like(X, self._maps.backward(points))

    def propagate(self, values: ArrayLike) -> Floats:
        """Average numbers on the source points over what each target point draws on.

        `values` has an entry or a row for each source point. One-hot rows give class probabilities.
        """
        check_is_fitted(self)
        values = _inputs.read_responses(values, "values", self.coupling_.shape[0], "the source")
        return self._maps.carry(values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def propagate_labels(self, y: ArrayLike) -> NDArray[Any]:
        """Give each target point the source class that it draws on most."""
        check_is_fitted(self)
        count = self.coupling_.shape[0]
        classes, codes = _inputs.read_classes(y, count, "propagate takes numbers")
        return np.asarray(classes[self.propagate(one_hot(codes)).argmax(axis=1)])

    def _read_classes(
        self, y: ArrayLike | None, count: int, *, is_supervised: bool
    ) -> tuple[NDArray[Any], NDArray[np.intp] | None]:
        if not isinstance(self.penalty, str | None) or self.penalty not in (None, *TOLERANCES):
            raise ValueError(
                f"penalty must be None or one of {', '.join(map(repr, TOLERANCES))}, "
                f"got {self.penalty!r}"
            )
        if self.penalty in ("group_lasso", "lp_l1"):
            advice = f"penalty={self.penalty!r} needs classes, and penalty=None does not"
            return _inputs.read_classes(y, count, advice)
        if is_supervised:
            return _inputs.read_classes(y, count, "y_target needs the classes of the source")
        if self.penalty and y is not None and type_of_target(y, "y") in ("binary", "multiclass"):
            return _inputs.read_classes(y, count, "or pass y=None")
        return np.empty(0), None

    def _settings(self, scale: float, rows: float, cols: int, classes: int) -> Settings:
        epsilon = None
        needs_entropy = self.penalty != "laplacian" or self.relax is not None
        if self.epsilon is not None and (needs_entropy or not _inputs.is_auto(self.epsilon)):
            epsilon = _inputs.number_or(EPSILON * scale, self.epsilon, "epsilon")
        default = default_strength(self.penalty, scale, rows, cols, classes)
        strength = _inputs.number_or(default, self.strength, "strength", strict=False)
        if self.penalty is None and strength:
            raise ValueError(f"strength needs a penalty, got strength={self.strength!r}")
        if epsilon is None and self.penalty == "group_lasso" and strength:
            raise ValueError("the group lasso needs epsilon; for an exact plan pass penalty=None")
        relax = None
        if self.relax is not None:
            if epsilon is None:
                raise ValueError("relax needs epsilon; without it the coupling is exact")
            relax = _relax_pair(RELAX * scale if _inputs.is_auto(self.relax) else self.relax)
        return Settings(
            self.penalty,
            strength,
            epsilon,
            relax,
            _checks.count(self.n_neighbors, "n_neighbors"),
            _inputs.read_tolerance(self.tol, TOLERANCES.get(self.penalty or "", 0.0)),
            _checks.count(self.max_iter, "max_iter"),
            _checks.threads(self.threads),
            scale,
        )


def _check_feasible(
    classes: NDArray[Any],
    codes: NDArray[np.intp],
    weights: Floats,
    target_codes: NDArray[np.intp],
    where: str,
) -> None:
    supply = np.bincount(codes, weights, len(classes))
    demand = np.bincount(target_codes + 1, minlength=len(classes) + 1)[1:] / len(target_codes)
    worst = (demand - supply).argmax()
    if demand[worst] > supply[worst] * (1 + 1e-12):
        raise InfeasibleError(
            f"y_target puts {demand[worst]:.4g} of the target in class "
            f"{classes.tolist()[worst]!r}, which has only {supply[worst]:.4g} of the source"
            f"{where}; pass relax='auto', or reweight the source with sample_weight"
        )


def _check_overlap(*marginals: Floats) -> None:
    """Raise if a relaxed plan has shrunk to the few points where distant domains come closest."""
    shares = (masses / masses.max() for masses in marginals)
    if all(share.sum() ** 2 < 0.1 * len(share) * (share @ share) for share in shares):
        raise ValueError(
            "relax='auto' leaves under a tenth of each domain in the coupling, since they hardly "
            "overlap; centre or standardise each domain on its own first"
        )
