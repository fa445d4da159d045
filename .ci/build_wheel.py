"""Build the sdist, and from it a manylinux wheel for each Python given, into dist/.

auditwheel gives each wheel the lowest tag that its symbols allow. The compilers' output is kept in
build/wheel/log.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
TOOLCHAIN = ROOT / "build" / "toolchain" / "bin"
# Always the same path, so that ccache leaves only the bindings to compile for a second Python.
WORK = ROOT / "build" / "wheel"
LOG = WORK / "log"


def run(module: str, *arguments: str | Path, **options: Any) -> None:
    """Run a module of this environment, and fail if it does."""
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, **options)


def compiler_settings() -> dict[str, str]:
    """Return the variables that choose the compilers and their options."""
    settings = {"CUDAFLAGS": "-Xptxas=-v"}  # the report that check_spills.py reads
    if TOOLCHAIN.exists():
        settings["CXX"] = settings["CUDAHOSTCXX"] = str(TOOLCHAIN / "g++")
        for language in ("CXX", "CUDA"):
            settings[f"CMAKE_{language}_COMPILER_LAUNCHER"] = str(TOOLCHAIN / "ccache")
        # An old system's libstdc++ lacks C++20, so the wheel carries a private one.
        settings["LDFLAGS"] = "-static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections"
    return settings


def build_wheel(python: str, sdist: Path) -> Path:
    """Build the wheel as pip would for a user, in an isolated environment."""
    shutil.rmtree(WORK, ignore_errors=True)
    with tarfile.open(sdist) as archive:
        archive.extractall(WORK, filter="data")
    (source,) = WORK.iterdir()
    command = ["--python", python, "wheel", "--verbose", "--no-deps", "-Cbuild-dir=build"]
    environment = os.environ | compiler_settings()
    try:
        with LOG.open("w") as log:
            run("pip", *command, "-w", WORK, source, env=environment, stdout=log, stderr=log)
    except subprocess.CalledProcessError:
        sys.exit(LOG.read_text())
    (wheel,) = WORK.glob("*.whl")
    return wheel


def main(pythons: list[str]) -> None:
    """Replace dist/ by the sdist and the repaired wheels."""
    shutil.rmtree(DIST, ignore_errors=True)
    run("build", "--quiet", "--sdist", "--no-isolation", "--skip-dependency-check", ROOT)
    (sdist,) = DIST.iterdir()
    for python in pythons:
        run("auditwheel", "repair", "--wheel-dir", DIST, build_wheel(python, sdist))


if __name__ == "__main__":
    main(sys.argv[1:])
