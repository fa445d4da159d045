"""The costs of the operations of an edit distance."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _native
from kantor._arrays import ArrayLike, Floats, as_array
from kantor._host import native_call
from kantor._pairwise.collection import is_sequence
from kantor.metric_learning._matrix import MOST_FREE_BINS, metric_near, read_metric, symmetric_part
from kantor.metric_learning._structure import Structure, check_bins

# An alignment takes memory for the product of two lengths.
_MOST_LETTERS = 4096


class EditMetric(Structure):
    """An edit distance between strings, with a parameter for each operation.

    The operations' costs are a metric on the letters and a gap, which makes the edit distance one.
    To classify single strings, give the learner the rows of an identity matrix as histograms.

    Parameters
    ----------
    strings
        The string of each bin: at most 4,096 of them, of at most 4,096 letters each.
    alphabet
        The letters, at most 1,023. By default those of ``strings``, sorted.
    operations
        The costs to start from: a metric of shape ``(letters + 1, letters + 1)``. An entry is the
        cost of replacing one letter by another; the last row and column hold those of inserting and
        deleting. By default all are 1, which gives Levenshtein's distance.

    Attributes
    ----------
    strings, alphabet, operations
        A tuple, a string and a matrix; in a learnt structure, the learnt costs.

    Examples
    --------
    >>> from kantor.metric_learning import EditMetric
    >>> EditMetric(["kitten", "sitting", "mitten"]).matrix()[0]
    array([0., 3., 1.])
    """

    def __init__(
        self,
        strings: Iterable[str],
        *,
        alphabet: Iterable[str] | None = None,
        operations: ArrayLike | None = None,
    ) -> None:
        self.strings = _read_strings(strings, "strings")
        self.n_bins = check_bins(len(self.strings), "strings", "members")
        self.alphabet = _read_alphabet(alphabet, self.strings)
        self._words = self._encode(self.strings, "strings")
        size = len(self.alphabet) + 1
        if operations is not None and as_array(operations, "operations").shape != (size, size):
            raise ValueError(
                f"operations must have shape {size, size}, for the letters and the gap, "
                f"got {np.shape(operations)}"
            )
        start = size if operations is None else operations
        self._parameters = read_metric(start, "operations", "rows")
        if self._parameters.max() > 1e300:
            raise OverflowError("the costs in operations are too large to add up; rescale them")
        self._table: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_table": None}

    @property
    def operations(self) -> Floats:
        return self._parameters.copy()

    def distances(
        self, xs: Iterable[str], ys: Iterable[str] | None = None, *, threads: int | None = None
    ) -> Floats:
        """Return the distances between any strings over the alphabet, or those within ``xs``.

        Examples
        --------
        >>> from kantor.metric_learning import EditMetric
        >>> EditMetric(["ab", "ba"]).distances(["", "abba"], ["aa"])
        array([[2.],
               [2.]])
        """
        call = native_call(threads)
        first = self._encode(_read_strings(xs, "xs"), "xs")
        second = None if ys is None else self._encode(_read_strings(ys, "ys"), "ys")
        return _native.edit_distances(first, second, self._parameters, call)

    def _near(self, parameters: Floats, threads: int | None) -> EditMetric:
        moved = copy.copy(self)
        moved._parameters = metric_near(parameters, self._parameters, threads)
        moved._table = None
        return moved

    def _costs(self, threads: int | None) -> Floats:
        if self._table is None:
            call = native_call(threads)
            self._table = _native.edit_distances(self._words, None, self._parameters, call)
        return self._table

    def _pull_back(self, plan: Floats, threads: int | None) -> Floats:
        pairs = np.triu(plan + plan.T, 1)
        counts = _native.edit_counts(self._words, pairs, self._parameters, native_call(threads))
        return symmetric_part(counts)

    def _encode(
        self, strings: tuple[str, ...], name: str
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Return where each string starts, and the numbers of all their letters."""
        numbers = {letter: k for k, letter in enumerate(self.alphabet)}
        for k, string in enumerate(strings):
            if unknown := set(string) - numbers.keys():
                raise ValueError(f"{name}[{k}] has {min(unknown)!r}, which is not in the alphabet")
        starts = np.cumsum([0, *map(len, strings)], dtype=np.int64)
        return starts, np.array([numbers[letter] for letter in "".join(strings)], np.int32)


def _read_strings(strings: Any, name: str) -> tuple[str, ...]:
    is_ordered = is_sequence(strings) and not isinstance(strings, set | frozenset)
    if not is_ordered or getattr(strings, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a sequence of strings, got {type(strings).__name__}")
    members = tuple(strings)
    for k, string in enumerate(members):
        if not isinstance(string, str):
            raise TypeError(f"{name}[{k}] must be a string, got {string!r}")
        if len(string) > _MOST_LETTERS:
            raise ValueError(
                f"{name}[{k}] has {len(string):,} letters; the limit is {_MOST_LETTERS:,}"
            )
    return tuple(map(str, members))


def _read_alphabet(alphabet: Any, strings: tuple[str, ...]) -> str:
    if alphabet is None:
        alphabet = sorted(set("".join(strings)))
    letters = _read_strings(list(alphabet) if isinstance(alphabet, str) else alphabet, "alphabet")
    if any(len(letter) != 1 for letter in letters) or len(set(letters)) < len(letters):
        raise ValueError(f"alphabet must hold distinct single letters, got {alphabet!r}")
    if not 0 < len(letters) < MOST_FREE_BINS:
        raise ValueError(
            f"alphabet must have from 1 to {MOST_FREE_BINS - 1:,} letters, got {len(letters):,}"
        )
    return "".join(letters)
