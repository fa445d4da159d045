"""Timing and tables for the comparisons."""

import statistics
import time

BUDGET = 1.0

#: Defines `peak()`, in bytes, for a probe that runs in a process of its own. Linux only.
PEAK_MEMORY = """
def peak():
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024
"""


def best_time(function, budget=BUDGET):
    """Return the least wall time of as many calls as fit in `budget` seconds, and the result."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


class Table:
    """Prints Markdown rows as they are measured, then the geometric mean of the ratios."""

    def __init__(self, title, peer):
        self.ratios = []
        print(f"\n{title}\n\n| problem | {peer}, ms | kantor, ms | ratio | with `threads=1` |")
        print("| --- | ---: | ---: | ---: | ---: |")

    def add(self, name, peer_time, run, check):
        """Time ``run(threads=...)`` both ways, and pass each result to `check`."""
        times = []
        for threads in (None, 1):
            seconds, result = best_time(lambda threads=threads: run(threads=threads))
            check(result)
            times.append(seconds)
        ratios = [peer_time / seconds for seconds in times]
        self.ratios.append(ratios)
        cells = [
            name,
            milliseconds(peer_time),
            milliseconds(times[0]),
            *(f"{r:.1f}" for r in ratios),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if len(self.ratios) > 1:
            means = [
                f"**{statistics.geometric_mean(c):.1f}**" for c in zip(*self.ratios, strict=True)
            ]
            print(f"| **geometric mean** | | | {' | '.join(means)} |")
