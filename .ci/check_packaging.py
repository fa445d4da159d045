"""Check what `make wheel` left in dist/, and use it from a clean environment elsewhere."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    """Return what a command prints, and fail if it does."""
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_contents(sdist: Path, wheel: Path) -> None:
    """Check that the sdist is what git tracks, and that the wheel is the package and no more."""
    run(sys.executable, "-m", "twine", "check", "--strict", sdist, wheel)
    tracked = {name for name in run("git", "ls-files").splitlines() if (ROOT / name).exists()}
    with tarfile.open(sdist) as archive:
        sources = {name.partition("/")[2] for name in archive.getnames()}
    assert sources == tracked | {"PKG-INFO"}, f"the sdist and git differ in {sources ^ tracked}"

    with zipfile.ZipFile(wheel) as archive:
        files = {entry.filename for entry in archive.infolist() if not entry.is_dir()}
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in files)
    extensions = {name for name in files if name.endswith(".so")}
    wanted = {"kantor/_core", "kantor/_cuda"} if shutil.which("nvcc") else {"kantor/_core"}
    assert {name.partition(".")[0] for name in extensions} == wanted, extensions
    package = {f"python/{name}" for name in files - extensions if ".dist-info/" not in name}
    expected = {name for name in tracked if name.startswith("python/")}
    assert package == expected, f"the wheel and git differ in {package ^ expected}"


def check_use(wheel: Path, scratch: Path) -> None:
    """Use the wheel alone, then with what the demo draws with, then with every extra."""
    venv.create(scratch / "environment")
    python = scratch / "environment" / "bin" / "python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    use = [python, "-I", shutil.copy(ROOT / ".ci" / "use_wheel.py", scratch)]
    demo = [python, "-I", shutil.copy(ROOT / "examples" / "demo.py", scratch), "demo.png"]

    run(*install, wheel)
    print(run(*use, "bare", cwd=scratch), end="")
    run(*install, "--group", "demo")
    print(run(*demo, cwd=scratch), end="")

    metadata = run(python, "-c", "import importlib.metadata as m; print(m.metadata('kantor'))")
    extras = ",".join(re.findall(r"^Provides-Extra: (\S+)", metadata, re.MULTILINE))
    run(*install, f"{wheel}[{extras}]", "--group", "torch")
    print(run(*use, "extras", cwd=scratch), end="")
    print(run(*demo, cwd=scratch), end="")


def check_git_url() -> None:
    """Check that pip can resolve a git URL. It would compile the same files as the sdist holds."""
    options = ["-q", "--dry-run", "--no-deps", "--ignore-installed", "--report", "-"]
    report = run(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}")
    assert json.loads(report)["install"][0]["metadata"]["name"] == "kantor"


def main() -> None:
    """Run every check."""
    (sdist,) = ROOT.glob("dist/*.tar.gz")
    (wheel,) = ROOT.glob("dist/*.whl")
    check_contents(sdist, wheel)
    check_git_url()
    with tempfile.TemporaryDirectory() as scratch:
        check_use(wheel, Path(scratch))
    print(f"{wheel.name} installs and runs")


if __name__ == "__main__":
    main()
