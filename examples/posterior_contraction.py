"""How fast posteriors close in on the true mixing measure, beside the rates of theory."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kantor import mixtures

TRUTH = mixtures.MixingMeasure([0.4, 0.6], [-2.0, 2.0])
SIZES = np.array([200, 800, 3200, 12800])
REPEATS = 24
PROCESS = {"components": 10, "prior": "dirichlet_process"}


def study(p, kernel="gaussian", **model):
    def estimate(n, rng):
        data = mixtures.sample_data(TRUTH, n, kernel=kernel, rng=rng)
        return mixtures.sample_posterior(
            data, kernel=kernel, draws=100, burn_in=150, rng=rng, **model
        )

    return mixtures.contraction_study(estimate, TRUTH, SIZES, repeats=REPEATS, p=p, rng=0)


def draw(axes, name, result, rate, rate_name):
    low, high = result.interval
    label = f"{name}: slope {result.slope:.2f} ({low:.2f} to {high:.2f})"
    print(label, flush=True)
    means, margins = result.errors.mean(axis=1), 2 * result.errors.std(axis=1) / REPEATS**0.5
    colour = axes.errorbar(SIZES, means, margins, marker="o", label=label).lines[0].get_color()
    # A rate says nothing of its constant, so each is drawn from the first point.
    axes.plot(SIZES, means[0] * rate / rate[0], ":", color=colour, label=rate_name)


def main(path):
    figure = Figure(figsize=(12, 6), layout="constrained")
    finite, process = figure.subplots(1, 2)
    bound = mixtures.finite_rate(SIZES), r"$(\log n / n)^{1/4}$"
    draw(finite, "3 atoms, W2", study(2, components=3), *bound)
    draw(finite, "2 atoms, W2", study(2, components=2), SIZES**-0.25, "$n^{-1/4}$")
    draw(finite, "2 atoms, W1", study(1, components=2), SIZES**-0.5, "$n^{-1/2}$")
    bound = mixtures.supersmooth_rate(SIZES), r"bound $(\log n)^{-1/2}$"
    draw(process, "Gaussian, W2", study(2, **PROCESS), *bound)
    bound = mixtures.ordinary_smooth_rate(SIZES), r"bound $(\log n / n)^{2/27}$"
    draw(process, "Laplace, W2", study(2, "laplace", **PROCESS), *bound)

    for axes, title in ((finite, "Finite mixtures"), (process, "Dirichlet-process mixtures")):
        axes.set(xscale="log", yscale="log", title=f"{title}, for a truth of two atoms")
        axes.set(xlabel="sample size n", ylabel="posterior mean distance from the truth")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "posterior_contraction.png"))
