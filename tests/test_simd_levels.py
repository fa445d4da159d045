"""Runs the tests of the kernels again at each instruction set below the one in use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import kantor

X86_LEVELS = ["sse2", "avx2", "avx512"]
IN_USE = kantor.build_info()["simd"]


def run(level, *arguments):
    environment = os.environ | {"KANTOR_SIMD": level, "KANTOR_EXAMPLES": "30"}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "level", X86_LEVELS[: X86_LEVELS.index(IN_USE)] if IN_USE in X86_LEVELS else []
)
def test_kernels_at_level(level):
    assert (
        run(level, "-c", "import kantor; print(kantor.build_info()['simd'])").stdout.strip()
        == level
    )
    result = run(level, "-m", "pytest", "-q", "-x", "-m", "kernels", "-p", "no:cacheprovider")
    assert result.returncode == 0, result.stdout[-4000:]


def test_an_unknown_level_is_refused():
    assert "KANTOR_SIMD is 'mmx'; this processor runs" in run("mmx", "-c", "import kantor").stderr
