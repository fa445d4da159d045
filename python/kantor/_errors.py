"""The exceptions that kantor defines."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kantor._transport import Transport


class InfeasibleError(ValueError):
    """No plan with the required marginals avoids the forbidden pairs.

    Examples
    --------
    >>> kantor.solve([[1, np.inf], [2, np.inf]])
    Traceback (most recent call last):
    kantor.InfeasibleError: infeasible: no plan avoids the forbidden pairs of cost
    """

    __module__ = "kantor"


class ConvergenceError(RuntimeError):
    """An iterative solve stopped short of its tolerance.

    Attributes
    ----------
    transport
        The state reached, whose ``marginal_error`` says how far off it is. None if the call
        was not to a solver.

    Examples
    --------
    >>> try:
    ...     kantor.solve([[0, 1], [1, 0]], [0.9, 0.1], epsilon=0.1, max_iter=1)
    ... except kantor.ConvergenceError as error:
    ...     print(error.transport.marginal_error > 1e-6)
    True
    """

    __module__ = "kantor"

    def __init__(self, message: str, transport: Transport | None = None) -> None:
        super().__init__(message)
        self.transport = transport
        # The values and the state, on their way out to where they can be made a Transport.
        self._reached: tuple[Any, Any] | None = None
