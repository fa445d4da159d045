"""The entries of one exact plan."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._sparse_plan import sum_rows
from kantor._transport import Transport


def entries(transport: Transport) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Return the rows, columns and masses. Building a SciPy array outlasts a small solve."""
    state = transport._state
    used = np.flatnonzero(state["masses"])
    return state["rows"][used], state["cols"][used], state["masses"][used]


def partner_means(transport: Transport, y: Floats) -> tuple[Floats, Floats]:
    """Return where each row, of positive weight, goes on average, and the mass that it sends."""
    rows, cols, masses = entries(transport)
    totals = np.asarray(np.bincount(rows, masses), np.float64)
    terms = y[cols] * (masses / totals[rows])[:, None]
    return sum_rows(terms, rows, (len(totals), y.shape[1])), totals
