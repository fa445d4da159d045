"""Read the log of a build with `-Xptxas=-v`, and fail if the CUDA kernels spill registers.

The functions that go over the entries of a cost must spill nothing. The iteration's control code
saves a few registers around each call of one of them, which ptxas also reports as a spill; that
happens once per pass, and is held to a small bound.
"""

import re
import sys
from pathlib import Path

HOT = re.compile("write_partial_moments|store_|contract_kernel|exp2_of|raise|reduce")
MOST_SAVED_BYTES = 512
KERNEL = re.compile(r"Compiling entry function '\S+' for '(sm_\d+)'")
FUNCTION = re.compile(r"Function properties for (\S+)\s.*?(\d+) bytes spill stores", re.DOTALL)


def spills(log: str) -> list[str]:
    """Return a line for each function that spills more than it may."""
    _, *parts = KERNEL.split(log)
    functions = [
        (architecture, name, int(size))
        for architecture, report in zip(parts[::2], parts[1::2], strict=True)
        for name, size in FUNCTION.findall(report)
    ]
    if not any(HOT.search(name) for _, name, _ in functions):
        return ["ptxas reported on none of the passes"]
    return [
        f"{architecture}: {name} spills {size} bytes"
        for architecture, name, size in functions
        if size > (0 if HOT.search(name) else MOST_SAVED_BYTES)
    ]


if __name__ == "__main__":
    faults = spills(Path(sys.argv[1]).read_text())
    print("\n".join(faults) or "No pass over a cost spills registers")
    sys.exit(bool(faults))
