"""Transport real pictures exactly, and draw the result.

The photographs come with scikit-image and are CC0: the cat is by Stefan van der Walt, the coffee by
Rachel Michetti.
"""

import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from skimage import color, data, transform

import kantor

SHAPE = (100, 150)
GREY_SHAPE = (64, 96)


def timed(description, *arguments):
    start = time.perf_counter()
    transport = kantor.solve_points(*arguments)
    seconds = time.perf_counter() - start
    print(f"{description}: cost {transport.cost:.6f}, proved optimal in {seconds:.2f} s")
    return transport


def swap_palettes(first, second):
    """Match each pixel to one of the other picture, changing colours as little as possible."""
    x, y = first.reshape(-1, 3), second.reshape(-1, 3)
    ones = np.ones(len(x))
    transport = timed(f"Colours, {len(x):,} x {len(y):,}", x, y, ones, ones)
    recoloured = transport.apply(y), transport.apply(x, transpose=True)
    return [pixels.reshape(first.shape).clip(0, 1) for pixels in recoloured]


def morph(first, second, times):
    """Move the light of one picture to where the other has it, along straight lines."""
    pixels = np.indices(first.shape).reshape(2, -1).T
    a, b = (image.ravel() / image.sum() for image in (first, second))
    plan = timed(f"Light, {len(a):,} x {len(b):,}", pixels, pixels, a, b).sparse_plan()
    for t in times:
        position = (1 - t) * pixels[plan.row] + t * pixels[plan.col]
        corner = np.floor(position).astype(int)
        frame = np.zeros(np.add(first.shape, 1))
        for offset in np.ndindex(2, 2):
            share = np.prod(1 - np.abs(corner + offset - position), axis=1)
            np.add.at(frame, tuple((corner + offset).T), plan.data * share)
        yield frame[:-1, :-1]


def main(path):
    print(f"kantor {kantor.__version__}: {kantor.build_info()}")
    cat, coffee = (transform.resize(image, SHAPE) for image in (data.chelsea(), data.coffee()))
    new_cat, new_coffee = swap_palettes(cat, coffee)
    panels = {
        "cat": cat,
        "cat, in the coffee's pixels": new_cat,
        "coffee, in the cat's pixels": new_coffee,
        "coffee": coffee,
    }
    greys = (color.rgb2gray(transform.resize(image, GREY_SHAPE)) for image in (cat, coffee))
    times = (0, 1 / 3, 2 / 3, 1)
    for t, frame in zip(times, morph(*greys, times), strict=True):
        panels[f"light, {t:.0%} of the way"] = frame

    figure = Figure(figsize=(13, 5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 4).flat, panels.items(), strict=True):
        axes.imshow(image, cmap="gray")
        axes.set_title(title)
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
