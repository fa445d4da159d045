"""A batch of games as an operation, with gradients by Danskin's theorem."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any, Generic, TypeVar

import numpy as np

from kantor import _arrays, _checks, _failures, _native
from kantor._arrays import Array, Floats
from kantor._blas import SERIAL_BLAS
from kantor._errors import ConvergenceError, InfeasibleError
from kantor._frank_wolfe import frank_wolfe
from kantor._libraries import Inputs
from kantor._operation import CORE_AXES, Arrays, Spec, Values
from kantor._problem import Problem
from kantor._solver import Solver
from kantor.robust._game import Game
from kantor.robust._results import RobustTransport

_Result = TypeVar("_Result", bound=RobustTransport)
_ENTRIES = {"rows": np.int32, "cols": np.int32, "masses": np.float64}


class RobustSolve(Solver, Generic[_Result]):
    """The state is that of an exact solve, with more entries, and the adversary's move."""

    differentiable_values = 1
    #: The names of the values, which are those of the result's fields.
    names: tuple[str, ...]
    result: type[_Result]

    def __init__(self, problem: Problem, inputs: Inputs, tol: object, max_iter: object) -> None:
        super().__init__(problem, inputs.dtype)
        #: Zero for a fixed budget, which claims nothing but its gap.
        self.tol = 0.0 if tol is None else _checks.number(tol, "tol", strict=True)
        self.max_iter = _checks.count(max_iter, "max_iter")
        # A trace fixes every shape beforehand, and a plan may use every pair.
        self.traced_entries = problem.rows * problem.cols if inputs.library.name == "jax" else 0

    def check_numbers(self, arrays: Arrays) -> None:
        """Raise if an argument holds a number that it must not."""
        _failures.check_entries(self.problem, arrays)

    def solve_one(self, arrays: Arrays) -> tuple[Arrays, str | None]:
        """Return the values and state of one problem, and why it stopped short, if it did."""
        raise NotImplementedError

    def run(self, inputs: Inputs) -> _Result:
        """Solve, and return the result in the caller's library."""

        def result(values: Sequence[Array], state: Arrays) -> _Result:
            fields = dict(zip(self.names, values, strict=True))
            cost = fields.pop("cost")
            return self.result(
                cost, cost, self.problem, inputs.library, self.dtype, state, **fields
            )

        try:
            return result(*inputs.library.run(self, inputs.arrays))
        except ConvergenceError as error:
            if error._reached is not None:
                values, state = error._reached
                error.transport = result([*map(inputs.library.outward, values)], state)
            raise

    def play(self, game: Game, a: Floats | None, b: Floats | None) -> tuple[Arrays, str | None]:
        """Play to the end, and return what all games have in common."""
        shortfall = None
        bar = _native.progress_bar((), "solves") if self.has_own_bar else nullcontext()
        with bar as game.report:
            try:
                threads = self.problem.threads or None
                frank_wolfe(game, tol=self.tol, max_iter=self.max_iter, threads=threads, a=a, b=b)
            except ConvergenceError as error:
                shortfall = str(error) if self.tol else None
        plan = game.best_plan
        rows, cols = np.divmod(plan.pairs, self.problem.cols)
        f, g = game.response.potentials
        error_sum = np.abs(plan.sums(game.shape) / game.total - game.marginals).sum()
        state = {"rows": rows, "cols": cols, "masses": plan.masses, "f": f, "g": g}
        state |= {"marginal_error": error_sum, "iterations": np.int64(game.solves)}
        return state | {"cost": game.upper, "gap": game.gap}, shortfall

    @property
    def has_own_bar(self) -> bool:
        """Whether to count the solves of a problem, rather than the problems of a batch."""
        return self.problem.progress and not self.batch

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        return self.solve_all(arrays, self.traced_entries)

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        return self.solve_all(arrays, 0)

    def solve_all(self, arrays: Arrays, least_entries: int) -> tuple[Values, Arrays]:
        self.check_numbers(arrays)
        arrays = arrays | self.checked_weights(arrays)
        results, shortfalls = [], []
        has_bar = self.problem.progress and self.batch
        with _native.progress_bar(self.batch, "solves") if has_bar else nullcontext() as report:
            for number, index in enumerate(np.ndindex(self.batch)):
                where = _failures.place_in(self.batch, number)
                try:
                    with SERIAL_BLAS:
                        result, shortfall = self.solve_one(self.member(arrays, index))
                except InfeasibleError:
                    message = f"infeasible{where}: no plan avoids the forbidden pairs"
                    raise InfeasibleError(message) from None
                results.append(result)
                shortfalls += [shortfall + where] if shortfall else []
                if report:
                    report(number + 1, 0)
        reached = self.gather(results, least_entries)
        if shortfalls:
            error = ConvergenceError(shortfalls[0])
            error._reached = reached
            raise error
        return reached

    def checked_weights(self, arrays: Arrays) -> Arrays:
        """Check the totals of the whole batch, and for a distance make them 1."""
        call = self.problem.native_call(self.batch, arrays)
        status, index = _native.check_weights(call, self.problem.rows, self.problem.cols)
        if status == _native.Status.UNEQUAL_TOTALS:
            raise _failures.unequal_totals(index, self.batch, arrays, "Normalise them")
        self.check((status, index), arrays)
        sides = "ab" if self.problem.normalise else ""
        return {side: _shares(arrays[side]) for side in sides if arrays[side] is not None}

    def member(self, arrays: Arrays, index: tuple[int, ...]) -> Arrays:
        """Return the arguments of one problem of the batch."""
        if not self.batch:
            return arrays
        return {
            name: array
            if array is None
            else np.broadcast_to(array, self.batch + array.shape[-CORE_AXES[name] :])[index]
            for name, array in arrays.items()
        }

    def gather(self, results: list[Arrays], least_entries: int) -> tuple[Values, Arrays]:
        """Stack the problems' results, with the plans padded to one length."""

        def stack(name: str, spec: Spec) -> Any:
            parts = np.array([result[name] for result in results], spec.dtype)
            return parts.reshape(self.batch + spec.shape)

        def pad(name: str, dtype: type) -> Any:
            padded: Any = np.zeros((len(results), entries), dtype)
            for row, result in zip(padded, results, strict=True):
                row[: len(result[name])] = result[name]
            return padded.reshape(*self.batch, entries)

        entries = max([least_entries, 1, *(len(result["masses"]) for result in results)])
        state = {
            name: pad(name, _ENTRIES[name]) if name in _ENTRIES else stack(name, spec)
            for name, spec in self.state_specs().items()
        }
        _arrays.narrow_exactly(stack("cost", Spec((), np.float64)), self.dtype, "the cost")
        with np.errstate(over="ignore"):
            return [*map(stack, self.names, self.value_specs())], state

    def weight_gradients(self, arrays: Arrays, slope: Floats, wanted: Collection[str]) -> Arrays:
        """Return the gradients in the weights, given the derivative in the potentials' unit."""
        return {
            side: self.weight_gradient(slope[..., None] * arrays[potential], arrays[side])
            for side, potential in (("a", "f"), ("b", "g"))
            if side in wanted
        }

    def state_specs(self) -> dict[str, Spec]:
        entries = {name: Spec((self.traced_entries,), dtype) for name, dtype in _ENTRIES.items()}
        return self.common_state_specs() | entries


def _shares(weights: Array) -> Floats:
    """Scale weights to total 1, even if their total would overflow."""
    scaled = _arrays.as_float64(weights) / weights.max(axis=-1, keepdims=True)
    return np.asarray(scaled / scaled.sum(axis=-1, keepdims=True))
