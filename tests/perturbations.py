"""Calls as data, the changes that can be made to any argument, and what must then hold."""

import copy
import dataclasses
import functools
import inspect
import re
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse

import kantor

PACKAGE = str(Path(kantor.__file__).parent)
DOCUMENTED = kantor.ConvergenceError, kantor.InfeasibleError, OverflowError, FloatingPointError
VALIDATION = re.compile(r"sklearn.(utils.(_param_)?validation|utils.multiclass|metrics)")

signature = functools.cache(inspect.signature)


class Call:
    """A call that is yet to be made. Arguments may be calls too, and methods can be chained."""

    def __init__(self, function, /, **arguments):
        self._function, self._arguments = function, arguments

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(Call, (self, method))

    def __call__(self, **arguments):
        return Call((self, "__call__"), **arguments)

    def __repr__(self):
        if isinstance(self._function, tuple):
            return "{}.{}".format(*self._function)
        return self._function.__name__


def evaluate(value, visit, path=()):
    """Make the calls in `value`, with `visit(path, argument)` in place of each argument.

    Options that are left out are visited too. The members of lists, tuples and dicts come first.
    """
    if isinstance(value, Call):
        function, given = value._function, value._arguments
        if isinstance(function, tuple):
            function = getattr(evaluate(function[0], visit, path), function[1])
            defaults = {}
        else:
            parameters = signature(function).parameters.values()
            defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        arguments = {
            name: visit((*path, value, name), evaluate(argument, visit, (*path, value, name)))
            for name, argument in (defaults | given).items()
        }
        return function(**arguments)
    if isinstance(value, list | tuple | dict):
        keys = value if isinstance(value, dict) else range(len(value))
        members = [visit((*path, k), evaluate(value[k], visit, (*path, k))) for k in keys]
        return type(value)(zip(keys, members, strict=True) if keys is value else members)
    return value


@functools.cache
def arguments_of(call):
    """Every argument by its path, in which each name follows the call that takes it."""
    found = {}
    evaluate(call, found.setdefault)
    return {path: argument for path, argument in found.items() if path[-1] != "progress"}


def parts_of(result):
    """Everything that a result shows."""
    if isinstance(result, dict):
        result = list(result.values())
    elif dataclasses.is_dataclass(result):
        # Which of several optimal plans is found, and in how many steps, may depend on the form.
        names = [name for name in dir(result) if not name.startswith(("_", "iterations"))]
        shown = [getattr(result, name) for name in names]
        result = [result.plan().sum()] if "plan" in names else []
        result += [value for value in shown if not callable(value)]
    if isinstance(result, list | tuple):
        return [part for member in result for part in parts_of(member)]
    return [result]


def numbers_in(result):
    arrays = (
        dense(part.detach() if hasattr(part, "detach") else part) for part in parts_of(result)
    )
    return [array.astype(float) for array in arrays if array.dtype.kind in "fiub"]


def is_clear(error, names):
    """Whether an error was worded for the caller, by kantor or by scikit-learn's validation."""
    frames = traceback.extract_tb(error.__traceback__)
    is_refusal = isinstance(error, ValueError | TypeError)
    if not frames[-1].filename.startswith(PACKAGE):
        return is_refusal and any(VALIDATION.search(frame.filename) for frame in frames)
    if not frames[-1].line.startswith("raise"):
        return False
    if isinstance(error, DOCUMENTED):
        return True
    return is_refusal and not names.isdisjoint(re.findall(r"\w+", str(error)))


def outcome(call, changes):
    """Return the numbers of the answer, or a clear error. Anything else fails."""
    watched = []

    def visit(path, argument):
        argument = changes.get(path, argument)
        if isinstance(argument, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(argument):
            argument = argument if path in changes else argument.copy()
            watched.append((argument, copy.deepcopy(argument)))
        return argument

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.filterwarnings("ignore", module="sklearn")
            return numbers_in(evaluate(call, visit))
    except Exception as error:
        if not is_clear(error, {part for path in arguments_of(call) for part in path}):
            raise
        return error
    finally:
        for argument, before in watched:
            assert_equal(dense(argument), dense(before), "an input was modified")


def dense(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def with_entry(value, place=1):
    def change(array):
        changed = array.astype(np.result_type(array, value))
        changed.flat[place % array.size] = value
        return changed

    return change


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


def read_only(array):
    return np.broadcast_to(array.copy(), array.shape)


def labelled(array):
    """A pandas object whose index is not in order."""
    if array.ndim > 2:
        return array
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array, index=range(len(array))[::-1])


def typed(dtype):
    is_unsigned = np.dtype(dtype).kind == "u"
    return lambda array: (abs(array) if is_unsigned else array).astype(dtype)


#: Each is compared with a plain array of the numbers that it holds.
FORMS = {
    "list": np.ndarray.tolist,
    "pandas": labelled,
    "Fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    "broadcast": lambda array: np.broadcast_to(array[:1], array.shape),
    "unaligned": unaligned,
    "read-only": read_only,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    **{name: typed(name) for name in ("int8", "uint8", "int32", "uint64")},
}
FORMS_OF_FLOATS = {
    **{name: typed(name) for name in ("float16", "float32", "longdouble", "object")},
    "bool": lambda array: array > np.median(array),
    "large integers": lambda array: array.astype(np.int64) << 40,
    "sparse": lambda array: sparse.csr_array(array) if array.ndim == 2 else array,
}

ARRAY_CHANGES = {
    "empty": lambda array: array[:0],
    "no columns": lambda array: array[..., :0],
    "one row": lambda array: array[:1],
    "one column": lambda array: array[..., :1],
    "a row short": lambda array: array[:-1],
    "a column more": lambda array: np.concatenate([array, array[..., :1]], axis=-1),
    "scalar": lambda array: array.flat[0],
    "flat": np.ravel,
    "leading axis": lambda array: np.stack([array, array]),
    "empty leading axis": lambda array: array[None][:0],
    "trailing axis": lambda array: array[..., None],
    "ragged": lambda array: [*array.tolist(), [[1], 2]],
    "text": lambda array: np.full(array.shape, "one"),
    "complex": lambda array: array + 1j,
    "None": lambda array: None,
    "zeros": np.zeros_like,
    "duplicates": lambda array: np.repeat(array[:1], len(array), axis=0),
    "negated": lambda array: -1 * array,
    "tiny": lambda array: array * 1e-300,
    "huge": lambda array: array * 1e300,
    **{f"one {value}": with_entry(value) for value in (0, -1, 1e-300, 1e300, np.nan, np.inf)},
    "last -inf": with_entry(-np.inf, -1),
}
ODD_OPTIONS = [0, 1, -1, 2.5, 1e-300, 1e300, np.nan, np.inf, None, "odd", [], np.ones(2)]


def forms_for(argument):
    """The other ways to hold an argument, by name."""
    if isinstance(argument, np.ndarray):
        return FORMS | FORMS_OF_FLOATS if argument.dtype.kind == "f" else FORMS
    if type(argument) is float and argument == np.float32(argument):
        return {"float32": np.float32, "0-D": np.array}
    return {"int16": np.int16, "int64": np.int64} if type(argument) is int else {}


def changes_for(argument):
    """The other values to try for an argument, by name."""
    if isinstance(argument, np.ndarray):
        return ARRAY_CHANGES
    return {repr(value): lambda _, value=value: copy.copy(value) for value in ODD_OPTIONS}


def check_forms(call, forms):
    """Arguments held in another way give the same answer. Only sparse ones may be refused."""
    arguments = arguments_of(call)
    changes = {path: form(arguments[path]) for path, form in forms.items()}
    plain = {
        path: np.array(dense(changed), arguments[path].dtype, order="C")
        for path, changed in changes.items()
        if isinstance(arguments[path], np.ndarray)
    }
    found, expected = outcome(call, changes), outcome(call, plain)
    if isinstance(found, Exception):
        if not (isinstance(expected, Exception) or any(map(sparse.issparse, changes.values()))):
            raise found
        return
    if isinstance(expected, Exception):
        raise expected
    is_narrow = any(dense(changed).dtype in ("f2", "f4") for changed in changes.values())
    tolerance = 2e-3 if is_narrow else 1e-6
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=tolerance * (1 + np.abs(theirs).max(initial=0)))


def check_values(call, changes):
    """Other values give a clear error or an answer, which is finite if they are."""
    changes = {path: change(arguments_of(call)[path]) for path, change in changes.items()}
    found = outcome(call, changes)
    if isinstance(found, Exception):
        return
    arrays = {path: array for path, array in changes.items() if isinstance(array, np.ndarray)}
    is_unbounded = any(array.dtype == float and np.isinf(array).any() for array in arrays.values())
    for array in found:
        assert (~np.isnan(array) if is_unbounded else np.isfinite(array)).all(), "not finite"
    # In a graph NaN means no edge, and the labels of unlabelled points are not read.
    ignored = {path[-1] for path, array in arrays.items() if pd.isna(array).any()}
    assert ignored <= {"graph", "adjacency", "y_target"}, "NaN was passed over"


def check_some(check, call, choices_for, most):
    """Run a check with up to `most` of the arguments changed at once.

    There are many calls, so each gets a fifteenth of the examples that ``KANTOR_EXAMPLES`` sets.
    """
    choices = [
        (path, name)
        for path, argument in arguments_of(call).items()
        for name in choices_for(argument)
    ]
    if not choices:
        return check(call, {})

    @settings(max_examples=max(settings().max_examples // 15, 1))
    @given(st.lists(st.sampled_from(choices), min_size=1, max_size=most))
    def run(chosen):
        check(call, {path: choices_for(arguments_of(call)[path])[name] for path, name in chosen})

    return run()


check_any_forms = functools.partial(check_some, check_forms, choices_for=forms_for, most=6)
check_any_values = functools.partial(check_some, check_values, choices_for=changes_for, most=2)
