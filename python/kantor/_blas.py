"""BLAS on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. A loop that alternates between the two
on small matrices then runs up to twenty times slower than on one thread. So does one pool,
if other processes hold the cores.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_OWNER = threading.Lock()
#: What the owner has to undo, for as long as there is one.
_UNDO = ExitStack()


@functools.cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas(threading.local):
    """The limit holds for the whole process, but only the thread that set it is sure to lift it.

    So one thread at a time owns it, and a call that finds it taken changes nothing.
    """

    def __init__(self) -> None:
        self.calls: list[ExitStack] = []
        #: The threads that BLAS had before, while this thread owns the limit.
        self.before: int | None = None

    def __enter__(self) -> None:
        with ExitStack() as call:
            if _OWNER.acquire(blocking=False):
                call.callback(_OWNER.release)
                call.enter_context(_UNDO)
                call.callback(setattr, self, "before", None)
                threads = {pool["filepath"]: pool["num_threads"] for pool in _controller().info()}
                self.before = min(threads.values(), default=1)
                # A limit of 1 may be another's, who could lift it before this call ends.
                free = [path for path, count in threads.items() if count != 1]
                _UNDO.enter_context(_controller().select(filepath=free).limit(limits=1))
            self.calls.append(call.pop_all())

    def __exit__(self, *_: object) -> None:
        self.calls.pop().close()

    @contextmanager
    def lifted(self, threads: int | None) -> Iterator[None]:
        """Within the limit, allow some large products `threads`, or as many as before it."""
        with ExitStack() as stack:
            if self.before is not None:
                stack.enter_context(_controller().limit(limits=threads or self.before))
            yield


SERIAL_BLAS = _SerialBlas()


def _lift_in_child() -> None:
    """Only the thread that forked lives on, so it ends another's call in that one's place."""
    if _OWNER.locked() and SERIAL_BLAS.before is None:
        _UNDO.close()
        _OWNER.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lift_in_child)
