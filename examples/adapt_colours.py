"""Give each of two photographs the colours of the other, at full size.

    python examples/adapt_colours.py colours.png [first.jpg second.jpg]

The default photographs come with scikit-image and are CC0: the cat is by Stefan van der Walt, the
coffee by Rachel Michetti.
"""

import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from kantor.adapt import GaussianAdapter, TransportAdapter


def photographs(paths):
    if paths:
        return [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    from skimage import data

    return data.chelsea(), data.coffee()


def swap_colours(name, adapter, first, second):
    """Fit to every pixel of both photographs, and move each set of colours onto the other."""
    x, z = first.reshape(-1, 3), second.reshape(-1, 3)
    start = time.perf_counter()
    adapter.fit(x, X_target=z)
    moved = (
        adapter.transform(x).reshape(first.shape),
        adapter.inverse_transform(z).reshape(second.shape),
    )
    print(f"{name}: {len(x):,} and {len(z):,} pixels in {time.perf_counter() - start:.2f} s")
    return [(image / 255).clip(0, 1) for image in moved]


def main(path, *sources):
    pair = photographs(sources)
    adapters = {
        "exact transport": TransportAdapter(penalty=None, epsilon=None),
        "Gaussian map": GaussianAdapter(),
    }
    columns = {"original": pair}
    columns |= {name: swap_colours(name, adapter, *pair) for name, adapter in adapters.items()}
    figure = Figure(figsize=(13, 6.2), layout="constrained")
    for panels, (title, images) in zip(figure.subplots(2, 3).T, columns.items(), strict=True):
        panels[0].set_title(title)
        for axes, image in zip(panels, images, strict=True):
            axes.imshow(image)
            axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:] or ["colours.png"]))
