"""Threads, signals and memory."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import kantor
from benchmarks.exact_workloads import random_pairs

from .oracles import simplex_point

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux process controls")


def run_python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", "import numpy as np, kantor\n" + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def assert_identical(first, second):
    assert_array_equal(first.cost, second.cost)
    assert_array_equal(first.iterations, second.iterations)
    probe = np.cos(np.arange(first.potentials[1].shape[-1]))
    assert_array_equal(first.apply(probe), second.apply(probe))
    assert_array_equal(first.potentials[1], second.potentials[1])


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["ties", "matrix", "points", "batch", "shared", "grid", "sparse"])
@pytest.mark.parametrize("epsilon", [None, 0.3, 0.004])
def test_result_does_not_depend_on_the_thread_count(rng, kind, epsilon):
    x, y = rng.normal(size=(2, 1100, 10))
    solver, arguments = {
        "ties": (kantor.solve, [rng.integers(50, size=(1100, 1100))]),
        "matrix": (kantor.solve, [cdist(x, y), simplex_point(rng, 1100)]),
        "points": (kantor.solve_points, [x, y]),
        "batch": (kantor.solve, [rng.random((50, 30, 30))]),
        "shared": (kantor.solve, [rng.random((30, 30)), simplex_point(rng, 50, 30)]),
        "grid": (kantor.solve_grid, simplex_point(rng, 2, 110 * 120).reshape(2, 110, 120)),
        "sparse": (kantor.solve, random_pairs(rng, 7000, weighted=True)),
    }[kind]
    if kind == "grid":
        solver = partial(solver, spacing=0.03)
    serial = solver(*arguments, epsilon=epsilon, threads=1)
    for threads in (2, 5):
        assert_identical(solver(*arguments, epsilon=epsilon, threads=threads), serial)


@pytest.mark.threads
def test_the_first_failure_of_a_batch_is_reported(rng):
    cost = rng.random((200, 20, 20))
    cost[[77, 78, 150], 3] = np.inf
    with pytest.raises(kantor.InfeasibleError, match=r"problem \[77\]"):
        kantor.solve(cost, threads=4)


@pytest.mark.threads
def test_calls_from_several_threads(rng):
    costs = rng.random((6, 700, 700))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda cost: kantor.solve(cost, threads=2), costs))
    for cost, result in zip(costs, results, strict=True):
        assert_identical(result, kantor.solve(cost))


def test_the_gil_is_released(rng):
    x, y = rng.normal(size=(2, 3000, 2))
    order = []
    started = threading.Event()
    witness = threading.Thread(target=lambda: (started.wait(), order.append("witness")))
    witness.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so the witness can run only if the solver lets go
    try:
        started.set()
        kantor.solve_points(x, y, threads=1)
        order.append("solver")
    finally:
        sys.setswitchinterval(interval)
        witness.join()
    assert order == ["witness", "solver"]


@linux_only
def test_solving_after_fork():
    code = """
        import os
        cost = np.random.default_rng(0).random((900, 900))
        expected = kantor.solve(cost, threads=2).cost
        if (child := os.fork()) == 0:
            os._exit(int(kantor.solve(cost, threads=2).cost != expected))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "kantor.solve_points(*rng.normal(size=(2, 400_000, 20)))",
        "kantor.solve_points(*rng.normal(size=(2, 400_000, 3)), epsilon=0.1)",
        "kantor.solve(np.broadcast_to(rng.random((600, 600)), (20_000, 600, 600)))",
        "kantor.solve_grid(*rng.dirichlet(np.ones(10**6), 2).reshape(2, 1000, 1000))",
        "kantor.solve_grid(*rng.random((2, 1000, 1000)), epsilon=0.01, relax=1e4)",
        "kantor.solve_grid((a := rng.random((1500, 1500))), a.T, p=1, metric='cityblock')",
    ],
)
def test_ctrl_c_ends_a_solve_that_would_take_minutes(call):
    code = f"""
        import os, signal, threading, time
        rng = np.random.default_rng(0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.monotonic() - start < 6, kantor.solve([[2.0]]).cost)
    """
    assert run_python(code) == "True 2.0"


@linux_only
def test_a_failed_allocation_is_a_memory_error():
    code = """
        import resource
        x, y = np.random.default_rng(0).normal(size=(2, 9000, 20))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**22, resource.RLIM_INFINITY))
        try:
            kantor.solve_points(x, y)
        except MemoryError:
            print("refused", kantor.solve([[2.0]]).cost)
    """
    assert run_python(code) == "refused 2.0"


@linux_only
def test_default_threads_follow_affinity_and_omp_num_threads():
    report = "print(kantor.build_info()['threads'])"
    assert run_python(report, OMP_NUM_THREADS="1") == "1"
    assert run_python(report, OMP_NUM_THREADS="") == str(len(os.sched_getaffinity(0)))
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + report) == "1"


def test_build_info():
    info = kantor.build_info()
    assert info.keys() == {"simd", "threads", "cuda_architectures", "cuda_devices"}
    assert info["simd"] in ("sse2", "avx2", "avx512", "neon")


@pytest.mark.parametrize(
    ("shape", "epsilon", "words"),
    [((9, 4, 4), None, "9/9"), ((50, 50), None, "pivots"), ((50, 50), 0.1, "iterations")],
)
def test_progress_bar(rng, capsys, shape, epsilon, words):
    cost = rng.random(shape)
    assert_identical(
        kantor.solve(cost, epsilon=epsilon, progress=True), kantor.solve(cost, epsilon=epsilon)
    )
    assert words in capsys.readouterr().err
