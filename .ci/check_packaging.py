"""Install kantor in each supported way into a clean environment, and use it from elsewhere."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USE = """
import importlib.resources, kantor
assert kantor.solve([[4, 1], [2, 6]], [3, 1], [2, 2]).sparse_plan().sum() == 4
assert kantor.wasserstein([0, 1, 3], [5, 6, 8], p=1) == 5
assert importlib.resources.files("kantor").joinpath("py.typed").is_file()
"""


def main() -> None:
    """Check a wheel, which is built from the sdist and so checks that too, and a git URL."""
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        subprocess.run([sys.executable, "-m", "build", "-q", "-o", scratch, ROOT], check=True)
        (wheel,) = scratch.glob("*.whl")
        for name, requirement in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
            venv.create(scratch / name, with_pip=True)
            python = scratch / name / "bin" / "python"
            # The wheel has the CUDA kernels if nvcc is here; this way covers a build without them.
            options = ["-Ccmake.define.KANTOR_CUDA=OFF"] if name == "git" else []
            subprocess.run(
                [python, "-m", "pip", "install", "-q", *options, requirement], check=True
            )
            subprocess.run([python, "-c", USE], cwd=scratch, check=True)
            print(f"{name}: installs and runs")


if __name__ == "__main__":
    main()
