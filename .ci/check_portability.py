"""Parse the C++ as other platforms would, with warnings as errors. Nothing is linked or run.

Needs Debian's clang-19, libc++-19-dev and g++-mingw-w64-x86-64-posix.
"""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11

ROOT = Path(__file__).resolve().parents[1]
BINDINGS = ROOT / "cpp" / "bindings"
COMMAND = [
    os.environ.get("CLANG", "clang++-19"),
    *("-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"),
    *("-DKANTOR_X86", "-DKANTOR_LEVEL=sse2", '-DKANTOR_LEVEL_NAME="sse2"'),
    f"-I{ROOT / 'cpp'}",
    f"-isystem{importlib.util.find_spec('pythran').submodule_search_locations[0]}",
    f"-isystem{pybind11.get_include()}",
    f"-isystem{sysconfig.get_path('include')}",
]
# The standard library, without the includes that it only happens to bring along, and the integers.
MACOS = [
    "-stdlib=libc++",
    "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES",
    f"-include{ROOT / '.ci' / 'apple_integers.h'}",
]
# A 32-bit `long` and no POSIX. Python's headers for Windows are not here, so the bindings are left.
WINDOWS = ["--target=x86_64-w64-mingw32"]


def faults(source: Path) -> str:
    """Return what the compiler has to say about a source."""
    platforms = [MACOS] if source.parent == BINDINGS else [MACOS, WINDOWS]
    return "".join(
        subprocess.run([*COMMAND, *flags, source], stderr=subprocess.PIPE, text=True).stderr
        for flags in platforms
    )


if __name__ == "__main__":
    sources = [Path(name).resolve() for name in sys.argv[1:]] or sorted(ROOT.glob("cpp/*/*.cpp"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        report = "".join(pool.map(faults, sources))
    print(report or f"{len(sources)} sources parse")
    sys.exit(bool(report))
