import os
import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from benchmarks.datasets import MissingDataError

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("KANTOR_EXAMPLES", "150")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background jobs ignore Ctrl-C, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def moons(rng):
    from benchmarks import adapt_workloads  # needs scikit-learn, which the GPU tests do not

    x, y, z, labels = adapt_workloads.moons(rng, 120, 100, degrees=20)
    return x, y, 2 * z + 5, labels


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingDataError as error:
        pytest.skip(str(error))
