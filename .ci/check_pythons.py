"""Run the quick tests on the wheel of each Python version given, which `make pythons` has built.

The oldest runs once more on the oldest of everything: the lowest version that the wheel allows of
each dependency, and the glibc that its tag names.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import PathDistribution
from pathlib import Path
from zipfile import Path as ZipPath

ROOT = Path(__file__).resolve().parents[1]
REPORT = """
import os, platform, numpy, scipy
print(f"Python {platform.python_version()}, NumPy {numpy.__version__}, SciPy {scipy.__version__},",
      os.confstr("CS_GNU_LIBC_VERSION"))
"""


def wheel_of(version: str) -> Path:
    """Return the wheel for a Python version."""
    (wheel,) = ROOT.glob(f"dist/*-cp{version.replace('.', '')}-*.whl")
    return wheel


def lowest_dependencies(wheel: Path) -> list[str]:
    """Pin each dependency, apart from the extras, to its lower bound."""
    (folder,) = (path for path in ZipPath(wheel).iterdir() if path.name.endswith(".dist-info"))
    requirements = PathDistribution(folder).requires
    return [line.replace(">=", "==") for line in requirements if "extra ==" not in line]


def move_to_old_glibc(python: Path, base: Path) -> dict[str, str]:
    """Make a copy of `base` start on the toolchain's glibc. Return the variables that it needs."""
    (loader,) = ROOT.glob("build/toolchain/*/sysroot/lib64/ld-2.*.so")
    patchelf = Path(sys.executable).with_name("patchelf")
    subprocess.run([patchelf, "--set-interpreter", loader, python], check=True)
    folders = loader.parent, base.parents[1] / "lib", ROOT / "build" / "toolchain" / "lib"
    return {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}


def passes(version: str, *, oldest: bool = False) -> bool:
    """Install the wheel into a clean environment, and say whether the tests pass there."""
    wheel = wheel_of(version)
    with tempfile.TemporaryDirectory() as scratch:
        base, python = ROOT / f"build/python{version}/bin/python", Path(scratch, "bin", "python")
        subprocess.run([base, "-m", "venv", "--without-pip", "--copies", scratch], check=True)
        install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
        pins = lowest_dependencies(wheel) if oldest else []
        subprocess.run([*install, wheel, *pins, "--group", "quick-test"], cwd=ROOT, check=True)

        environment = os.environ | {"KANTOR_EXAMPLES": "20"}
        if oldest:
            environment |= move_to_old_glibc(python, base)
        versions = subprocess.check_output([python, "-c", REPORT], env=environment, text=True)
        tests = subprocess.run(
            [python, "-I", "-m", "pytest", "-q", "-p", "no:cacheprovider", "@tests/quick.txt"],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
    print(versions + tests.stdout, flush=True)
    return tests.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(passes, sys.argv[1], oldest=True)]
        runs += [pool.submit(passes, version) for version in sys.argv[1:]]
    sys.exit(not all(run.result() for run in runs))
