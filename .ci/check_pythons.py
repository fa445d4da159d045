"""Run the quick tests on the wheel of each Python version given, which `make pythons` has built.

The oldest runs once more on the oldest of everything: the lowest version that the wheel allows of
each dependency, and the glibc that its tag names.
"""

import os
import subprocess
import sys
import tempfile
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


def old_loader() -> list[str | Path]:
    """Return the command that starts a program on the toolchain's glibc."""
    (loader,) = ROOT.glob("build/toolchain/*/sysroot/lib64/ld-2.*.so")
    return [loader, "--library-path", loader.parent]


def passes(version: str, *, oldest: bool = False) -> bool:
    """Install the wheel into a clean environment, and say whether the tests pass there."""
    wheel = wheel_of(version)
    with tempfile.TemporaryDirectory() as scratch:
        base, python = ROOT / f"build/python{version}/bin/python", Path(scratch, "bin", "python")
        subprocess.run([base, "-m", "venv", "--without-pip", scratch], check=True)
        install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
        pins = lowest_dependencies(wheel) if oldest else []
        subprocess.run([*install, wheel, *pins, "--group", "quick-test"], cwd=ROOT, check=True)

        command = [*(old_loader() if oldest else []), python, "-I"]
        subprocess.run([*command, "-c", REPORT], check=True)
        tests = [*command, "-m", "pytest", "-q", "@tests/quick.txt"]
        environment = os.environ | {"KANTOR_EXAMPLES": "20"}
        return subprocess.run(tests, cwd=ROOT, env=environment).returncode == 0


if __name__ == "__main__":
    versions = sys.argv[1:]
    outcomes = [passes(versions[0], oldest=True), *map(passes, versions)]
    sys.exit(not all(outcomes))
