"""Repeated calls, and repeated failures, leak no memory."""

import contextlib
import ctypes
import gc
import inspect
import platform
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import kantor
from kantor import _native

from .perturbations import ARRAY_CHANGES, arguments_of, outcome
from .public_calls import COST, LAYERS, SOLVERS, A, B, X, Y

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc's malloc")

ENTRIES = {name: value for name, value in vars(_native).items() if inspect.isbuiltin(value)}


class Heap(ctypes.Structure):
    """What ``mallinfo`` returns."""

    _fields_ = (("counts", ctypes.c_uint * 10),)


def usage():
    """Python's objects, the bytes that malloc has handed out, and the resident bytes."""
    gc.collect()
    mallinfo = ctypes.CFUNCTYPE(Heap)(("mallinfo", ctypes.CDLL(None)))
    counts = mallinfo().counts
    mapped, in_use = counts[4], counts[7]
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([sys.getallocatedblocks(), mapped + in_use, pages * resource.getpagesize()])


def assert_no_leak(calls, repeats=10_000):
    """One object, or malloc's smallest block, lost by any one of the calls is over the limit."""

    def repeat(times):
        for call in calls:
            for _ in range(times):
                with contextlib.suppress(ValueError, kantor.ConvergenceError):
                    call()

    gc.freeze()  # so that a collection need not visit the frameworks
    try:
        repeat(20)
        before = usage()
        repeat(repeats)
        objects, allocated, resident = usage() - before
    finally:
        gc.unfreeze()
    assert objects < repeats / 2
    assert allocated < 16 * repeats
    assert resident < 2**20


def failures_of(call):
    """NaN in each array in turn, which is mostly found by the native code."""
    for path, argument in arguments_of(call).items():
        if isinstance(argument, np.ndarray):
            yield {path: ARRAY_CHANGES["one nan"](argument)}


@pytest.fixture(scope="module")
def native_calls():
    """A call of each native entry point for each status that it is seen to return."""
    found = {}

    def record(name, *arguments):
        result = ENTRIES[name](*arguments)
        status = result[0] if isinstance(result, tuple) and type(result[0]) is int else 0
        found.setdefault(name, {}).setdefault(status, partial(ENTRIES[name], *arguments))
        return result

    with pytest.MonkeyPatch.context() as patch:
        for name in ENTRIES:
            patch.setattr(_native, name, partial(record, name))
        for call in (*SOLVERS, *LAYERS):
            outcome(call, {})
        for call in SOLVERS:
            for changes in failures_of(call):
                outcome(call, changes)
        for epsilon in (None, 16.0):
            x = torch.tensor(X, requires_grad=True)
            kantor.solve_points(x, Y, epsilon=epsilon).cost.backward()
    return found


@pytest.mark.parametrize("name", ENTRIES)
def test_a_native_entry_point_leaks_nothing(native_calls, name):
    assert_no_leak([*native_calls[name].values()])


def test_public_calls_and_their_errors_leak_nothing():
    assert_no_leak(
        [
            lambda: kantor.solve(COST, A, B, threads=2).plan(),
            lambda: kantor.solve(COST, A, -B),
            lambda: kantor.solve(COST, A, B, epsilon=1.0, max_iter=1),
        ]
    )


def test_a_leak_would_be_noticed():
    kept = []
    with pytest.raises(AssertionError):
        assert_no_leak([lambda: kept.append(object())])
