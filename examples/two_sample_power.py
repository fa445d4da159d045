"""Measure the level and the power of each two-sample test at the 5% level."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kantor.stats import two_sample_test

TRIALS, SIZE = 2000, 30
STATISTICS = ["wasserstein", "sliced", "sinkhorn", "energy", "ramdas"]
ALTERNATIVES = {"no change": (0, 1), "shift by 0.6": (0.6, 1), "scale by 2": (0, 2)}


def rejection_rate(statistic, dims, shift, scale):
    """Only the first coordinate of the second sample is changed."""
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(TRIALS, 2, SIZE, dims))
    draws[:, 1, :, 0] = shift + scale * draws[:, 1, :, 0]
    tests = (two_sample_test(x, y, statistic=statistic, n_resamples=39, rng=rng) for x, y in draws)
    return np.mean([test.pvalue <= 0.05 for test in tests])


def main(path):
    figure = Figure(figsize=(8, 4), layout="constrained")
    ax = figure.subplots()
    for k, statistic in enumerate(STATISTICS):
        dims = 1 if statistic == "ramdas" else 2
        rates = [rejection_rate(statistic, dims, *change) for change in ALTERNATIVES.values()]
        print(statistic, np.round(rates, 3))
        ax.bar(np.arange(3) + 0.16 * (k - 2), rates, 0.16, label=f"{statistic}, d={dims}")
    ax.axhline(0.05, color="k", linewidth=0.8)
    ax.set(xticks=range(3), xticklabels=ALTERNATIVES, ylabel="share rejected")
    ax.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "two_sample_power.png"))
