"""A SciPy sparse cost, in the form that the solvers read."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats


class SparseCost(NamedTuple):
    """Compressed rows of finite costs, each in the order of its columns. It is a private copy."""

    begin: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: Floats
    cols: int

    @classmethod
    def read(cls, cost: Any) -> SparseCost:
        """Keep the stored zeros, add up repeated entries as SciPy does, and drop ``+inf``."""
        try:
            matrix = _compressed(cost)
            matrix.check_format(full_check=True)  # SciPy's constructors let any index through
        except ValueError as error:
            raise ValueError(f"cost is not a valid sparse array: {error}") from None
        matrix.sum_duplicates()
        begin, indices, values = matrix.indptr, matrix.indices, matrix.data
        is_finite = np.isfinite(values)
        if not is_finite.all():
            for is_bad, what in ((np.isnan(values), "NaN"), (values == -np.inf, "-inf")):
                if is_bad.any():
                    place = is_bad.argmax()
                    row = np.searchsorted(begin, place, side="right") - 1
                    raise ValueError(
                        f"cost contains {what}: cost[{row}, {indices[place]}] is {values[place]}"
                    )
            begin = np.concatenate([[0], is_finite.cumsum()])[begin]
            indices, values = indices[is_finite], values[is_finite]
        return cls(begin.astype(np.int64), indices.astype(np.int32), values, cost.shape[1])

    def gibbs_entries(
        self, k: Floats, h: Floats, epsilon: float
    ) -> tuple[NDArray[Any], NDArray[Any], Floats]:
        """Return the rows, columns and masses of the plans ``exp(k + h - cost / epsilon)``."""
        rows = np.repeat(np.arange(len(self.begin) - 1, dtype=np.int32), np.diff(self.begin))
        with np.errstate(over="ignore", under="ignore"):
            masses = np.exp(k[..., rows] + h[..., self.indices] - self.values / epsilon)
        return rows, self.indices, masses


def _compressed(cost: Any) -> Any:
    """Return a copy in CSR form, converted to doubles before any entries are added."""
    from scipy import sparse

    if cost.format == "csr":
        parts = cost.data.astype(np.float64), cost.indices.copy(), cost.indptr.copy()
        return sparse.csr_array(parts, shape=cost.shape)
    if cost.format == "dia":
        # SciPy's conversions drop the zeros of diagonals, so the entries' places are converted.
        places = np.arange(1, cost.data.size + 1).reshape(cost.data.shape)
        entries = sparse.dia_array((places, cost.offsets), shape=cost.shape).tocoo()
        values = cost.data.reshape(-1)[entries.data - 1]
    else:
        entries = cost.tocoo()
        values = entries.data
    return sparse.csr_array((values.astype(np.float64), entries.coords), shape=cost.shape)
