"""Run the examples that docs/gallery.md shows, or the named ones, and store their pictures."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).parent
DOCS = EXAMPLES.parent / "docs"
LARGEST = (1200, 1200)


def draw(name, folder):
    drawn = Path(folder) / f"{name}.png"
    subprocess.run([sys.executable, EXAMPLES / f"{name}.py", drawn], check=True)
    with Image.open(drawn) as picture:
        picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
        picture.convert("RGB").save(DOCS / "pictures" / f"{name}.webp", quality=80, method=6)


def main(names):
    shown = re.findall(r"pictures/(\w+)\.webp", (DOCS / "gallery.md").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        for name in names or shown:
            draw(name, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
