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
from kantor import geometry, plot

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
    frames = geometry.interpolate_grid(*greys, times)

    figure = Figure(figsize=(13, 5), layout="constrained")
    axes = figure.subplot_mosaic([list(panels), ["light"] * 4])
    for title, image in panels.items():
        axes[title].imshow(image)
        axes[title].set_title(title)
        axes[title].set_axis_off()
    plot.geodesic(frames, t=times, ax=axes["light"], cmap="gray")
    axes["light"].set_title("the cat's light moves to where the coffee has it")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
