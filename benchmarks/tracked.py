"""What the asv benchmarks share.

They take a spread of the comparisons' workloads, not all of them, so that a run stays short.
"""

from abc import ABC, abstractmethod

import numpy as np


def seeded():
    return np.random.default_rng(0)


class Tracked(ABC):
    """Records the time and the peak memory of one call. asv passes over an abstract class."""

    repeat = (3, 10, 0.3)  # samples in each of two rounds: at least, at most, and for how long
    warmup_time = 0.02

    @abstractmethod
    def setup(self, *parameters):
        """Set `self.run` to a function of no arguments."""

    def time_run(self, *_):
        self.run()

    def peakmem_run(self, *_):
        self.run()
