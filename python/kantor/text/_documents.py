"""Count rows and token lists, read as collections of word vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from kantor import _arrays, _checks
from kantor._arrays import Floats
from kantor._pairwise.collection import (
    Collection,
    Reader,
    from_rows,
    is_sequence,
    take_finite,
    used_columns,
)

# For each estimator, the words that it last indexed, and their places.
_LAST_PLACES: WeakKeyDictionary[object, tuple[list[Any], dict[Any, int]]] = WeakKeyDictionary()


class Documents(NamedTuple):
    """A collection, and the word or else the column that each of its points stands for."""

    items: Collection
    words: list[Any]


class Lexicon:
    """The caller's vectors. Only those of words that occur are ever read or copied."""

    def __init__(self, vectors: Any, vocabulary: Any, owner: object) -> None:
        self.owner = owner
        if (words := labels_of(vectors, "index")) is not None:
            vectors = _NamedRows(_places(words, owner), vectors.to_numpy())
            vocabulary = words if vocabulary is None else vocabulary
        is_table = isinstance(vectors, list | tuple) or hasattr(vectors, "shape")
        if not is_table and (isinstance(vectors, str) or not hasattr(vectors, "__getitem__")):
            raise TypeError(
                "vectors must be a table with a row per word, or a mapping of words to vectors, "
                f"got {type(vectors).__name__}"
            )
        self.mapping = vectors
        self.table = Reader().table(_detached(vectors), "vectors") if is_table else None
        self.vocabulary = None if vocabulary is None else _in_column_order(vocabulary)
        if self.table is None or self.vocabulary is None:
            return
        if len(self.vocabulary) != len(self.table):
            raise ValueError(
                f"vocabulary has {len(self.vocabulary)} words and vectors has "
                f"{len(self.table)} rows"
            )

    def read(self, documents: Any, name: str) -> Documents:
        """Read count rows or token lists, dropping the words that have no vector."""
        if not is_sequence(documents):
            raise TypeError(
                f"{name} must be count rows or token lists, got {type(documents).__name__}"
            )
        if getattr(documents, "ndim", None) == 2:
            _checks.size(documents.shape[0], name, "documents")
        else:
            # Telling tokens from counts must not use up the start of a stream.
            documents = [list(one) if isinstance(one, Iterator) else one for one in documents]
            _checks.size(len(documents), name, "documents")
        reader = Reader()
        if self._are_counts(documents):
            rows, words, points = self._read_counts(reader, documents, name)
        else:
            rows, words, points = self._read_tokens(documents, name)
        sizes = np.diff(rows.indptr)
        if not sizes.all():
            others = np.count_nonzero(sizes == 0) - 1
            raise ValueError(
                f"document {sizes.argmin()} of {name} is empty: it has no word with a vector"
                + (f" (nor have {others} more)" if others else "")
            )
        return Documents(from_rows(rows, points, name, reader.precision), words)

    def _are_counts(self, documents: Any) -> bool:
        """Tell count rows from token lists. Numbers are tokens only if the words can be numbers."""
        is_listed = isinstance(documents, np.ndarray) and documents.dtype.kind in "OSUT"
        if getattr(documents, "ndim", None) == 2 and not is_listed:
            return True
        first = documents[0]
        if _arrays.is_sparse(first):
            return True
        words_are_text = bool(self.vocabulary and isinstance(self.vocabulary[0], str | bytes))
        if (self.table is None and not words_are_text) or not is_sequence(first):
            return False
        return not isinstance(next(iter(first), ""), str | bytes)

    def _read_counts(self, reader: Reader, counts: Any, name: str) -> tuple[Any, list[Any], Floats]:
        if (labels := self._words_of_columns(counts)) is not None:
            used, rows = used_columns(reader.rows(counts, name, len(labels), "labels"))
            return self._look_up(rows, [labels[column] for column in used])
        if self.table is not None:
            width, of = len(self.table), "rows of vectors"
        elif self.vocabulary is not None:
            width, of = len(self.vocabulary), "words of vocabulary"
        else:
            raise ValueError(
                f"{name} holds count rows and vectors is a mapping, so vocabulary must name the "
                "columns, as the vectorizer's get_feature_names_out() does"
            )
        used, rows = used_columns(reader.rows(counts, name, width, of))
        words = used.tolist()
        if self.vocabulary is not None:
            words = [self.vocabulary[column] for column in words]
        if self.table is not None:
            return rows, words, take_finite(self.table, used, "vectors")
        return self._look_up(rows, words)

    def _words_of_columns(self, counts: Any) -> list[str] | None:
        """Return the labels of a DataFrame, if they are words that can be looked up."""
        labels = labels_of(counts, "columns")
        if self.vocabulary is None:
            return labels if self.table is None else None
        return labels if labels and not set(labels).isdisjoint(self.vocabulary) else None

    def _read_tokens(self, documents: Any, name: str) -> tuple[Any, list[Any], Floats]:
        columns: dict[Any, int] = {}
        ids: list[int] = []
        starts = [0]
        for index, tokens in enumerate(documents):
            if not is_sequence(tokens):
                raise TypeError(
                    f"document {index} of {name} must be a list of tokens, got "
                    f"{type(tokens).__name__}"
                )
            # The members of a tensor are hashed by identity, and would match no word.
            members = tokens.tolist() if hasattr(tokens, "tolist") else tokens
            try:
                ids += [columns.setdefault(token, len(columns)) for token in members]
            except TypeError as error:
                raise TypeError(
                    f"document {index} of {name} must be a flat list of tokens: {error}"
                ) from None
            starts.append(len(ids))
        rows = sparse.csr_array((np.ones(len(ids)), ids, starts), (len(starts) - 1, len(columns)))
        rows.sum_duplicates()
        return self._look_up(rows, list(columns))

    def _look_up(self, rows: Any, words: list[Any]) -> tuple[Any, list[Any], Floats]:
        if self.table is None:
            source = self.mapping
        elif self.vocabulary is not None:
            source = _places(self.vocabulary, self.owner)
        else:
            raise ValueError("token lists need vocabulary to name the rows of vectors")
        known = [column for column, word in enumerate(words) if word in source]
        if len(known) < len(words):
            rows, words = rows[:, known], [words[column] for column in known]
        found = [source[word] for word in words]
        if self.table is None:
            return rows, words, _stack(found, words)
        return rows, words, take_finite(self.table, np.array(found, np.intp), "vectors")


class _NamedRows:
    """The rows of a DataFrame, looked up by word."""

    def __init__(self, places: dict[Any, int], rows: Any) -> None:
        self.places, self.rows = places, rows

    def __contains__(self, word: object) -> bool:
        return word in self.places

    def __getitem__(self, word: object) -> Any:
        return self.rows[self.places[word]]


def _places(words: list[Any], owner: object) -> dict[Any, int]:
    """Return the place of each word. Comparing with the last list is far quicker than hashing."""
    last = _LAST_PLACES.get(owner)
    if last is None or last[0] != words:
        last = _LAST_PLACES[owner] = words, {word: place for place, word in enumerate(words)}
    return last[1]


def labels_of(data: Any, axis: str) -> list[str] | None:
    """Return the ``"index"`` or the ``"columns"`` of a pandas object, if they are text."""
    labels: Any = getattr(data, axis, None)
    return labels.tolist() if getattr(labels, "inferred_type", None) == "string" else None


def _detached(array: Any) -> Any:
    """Vectors are constants here, so a model's trainable embeddings serve as they are."""
    return array.detach() if getattr(array, "requires_grad", False) else array


def _in_column_order(vocabulary: Any) -> list[Any]:
    if not isinstance(vocabulary, Iterable) or isinstance(
        vocabulary, str | set | frozenset | Iterator
    ):
        raise TypeError(
            "vocabulary must be a sequence of words or a mapping of words to columns, "
            f"got {type(vocabulary).__name__}"
        )
    if not isinstance(vocabulary, Mapping):
        return list(vocabulary.tolist() if hasattr(vocabulary, "tolist") else vocabulary)
    if sorted(vocabulary.values()) != list(range(len(vocabulary))):
        raise ValueError("vocabulary must number its words from 0, without gaps or repeats")
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _stack(vectors: list[Any], words: list[Any]) -> Floats:
    reader = Reader()
    arrays = [
        vector
        if type(vector) is np.ndarray
        else reader.array(_detached(vector), f"vectors[{word!r}]")
        for vector, word in zip(vectors, words, strict=True)
    ]
    for array, word in zip(arrays, words, strict=True):
        if array.ndim != 1 or array.shape != arrays[0].shape or array.size == 0:
            raise ValueError(
                f"vectors must be 1-D and of one length, but vectors[{word!r}] has shape "
                f"{array.shape} and vectors[{words[0]!r}] has {arrays[0].shape}"
            )
    points = _arrays.as_float64(_arrays.as_numbers(arrays, "vectors"))
    if not np.isfinite(points).all():
        first = np.isfinite(points).all(axis=1).argmin()
        _checks.finite(points[first], f"vectors[{words[first]!r}]")
    return np.asarray(points)
