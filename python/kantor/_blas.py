"""BLAS on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. A loop that alternates between the two
on small matrices then runs up to twenty times slower than on one thread.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """The limit holds for the whole process, so the last of the callers to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0

    @functools.cached_property
    def controller(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.limit = self.controller.limit(limits=1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self.limit.restore_original_limits()

    @contextmanager
    def lifted(self, threads: int | None) -> Iterator[None]:
        """Within the limit, allow some large products `threads`, or as many as before it."""
        self.controller.limit(limits=threads or self.limit.get_original_num_threads().get("blas"))
        try:
            yield
        finally:
            self.controller.limit(limits=1)


SERIAL_BLAS = _SerialBlas()
