"""Compile the CUDA kernels for every architecture, and fail if they spill registers.

The functions that go over the entries of a cost must spill nothing. The iteration's control code
saves a few registers around each call of one of them, which ptxas also reports as a spill; that
happens once per pass, and is held to a small bound.
"""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOT = re.compile("write_partial_moments|store_|contract_kernel|exp2_of|raise|reduce")
MOST_SAVED_BYTES = 512
REPORT = re.compile(r"Function properties for (\S+)\s.*?(\d+) bytes spill stores", re.DOTALL)


def spills(source: str, architecture: int) -> list[str]:
    """Return a line for each function that spills more than it may."""
    includes = [f"-I{ROOT / name}" for name in ("cpp", "cuda", "cuda/runtime")]
    flags = [
        "-std=c++20",
        "-O3",
        "--expt-relaxed-constexpr",
        f"-arch=sm_{architecture}",
        "-Xptxas=-v",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            "nvcc",
            *flags,
            *includes,
            "-cubin",
            "-o",
            f"{scratch}/out",
            ROOT / "cuda" / source,
        ]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    functions = REPORT.findall(log)
    if not any(HOT.search(name) for name, _ in functions):
        return [f"{source}: ptxas reported on none of the passes"]
    return [
        f"sm_{architecture}: {name} spills {size} bytes"
        for name, size in functions
        if int(size) > (0 if HOT.search(name) else MOST_SAVED_BYTES)
    ]


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(spills, source, number)
            for source in ("solve.cu", "plan.cu")
            for number in (80, 89, 90, 100)
        ]
    faults = [line for job in jobs for line in job.result()]
    print("\n".join(faults) or "No pass over a cost spills registers")
    sys.exit(bool(faults))
