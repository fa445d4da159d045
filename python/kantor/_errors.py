"""The exceptions that kantor defines."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kantor._transport import Transport


class InfeasibleError(ValueError):
    """No plan with the required marginals avoids the forbidden pairs."""

    __module__ = "kantor"


class ConvergenceError(RuntimeError):
    """An iterative solve stopped short of its tolerance.

    Attributes
    ----------
    transport
        The state reached, whose ``marginal_error`` says how far off it is. None if the call
        was not to `solve` or `solve_points`.
    """

    __module__ = "kantor"

    def __init__(self, message: str, transport: Transport | None = None) -> None:
        super().__init__(message)
        self.transport = transport
        # The values and the state, on their way out to where they can be made a Transport.
        self._reached: tuple[Any, Any] | None = None
