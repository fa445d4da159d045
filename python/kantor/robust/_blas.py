"""BLAS on one thread.

The games make thousands of calls on small matrices, and at each one OpenBLAS's threads spin until
all have arrived. That takes up to twenty times longer than one thread if the cores are shared,
whether with other processes or between NumPy's pool and SciPy's.
"""

from __future__ import annotations

import os
import threading
from typing import Any

import scipy.linalg  # noqa: F401  (loads its BLAS, for the controller to find)
from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """The limit holds for the whole process, so the last of the callers to leave lifts it."""

    def __init__(self) -> None:
        # Under OpenMP a limit belongs to the thread that set it, and no other could lift it.
        self.libraries = ThreadpoolController().select(threading_layer="pthreads").lib_controllers
        self.lock = threading.Lock()
        self.callers: list[int] = []
        #: Each library that is held, and the threads that it had.
        self.held: dict[Any, int] = {}

    def __enter__(self) -> None:
        with self.lock:
            self.callers.append(threading.get_ident())
            for library in self.libraries:
                # A limit of 1 is someone else's, who will lift it.
                if library.num_threads > 1:
                    self.held[library] = library.num_threads
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers.remove(threading.get_ident())
            self.lift_if_unused()

    def lift_if_unused(self) -> None:
        while self.held and not self.callers:
            library, threads = self.held.popitem()
            if library.num_threads == 1:
                library.set_num_threads(threads)

    def after_fork(self) -> None:
        """Forget the other threads, which a child does not have."""
        self.lock = threading.Lock()
        self.callers = [caller for caller in self.callers if caller == threading.get_ident()]
        self.lift_if_unused()


SERIAL_BLAS = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SERIAL_BLAS.after_fork)
