"""Under noisy costs, the robust plan has a lower 95% quantile of cost than the nominal plan.

Depots serve shops along routes whose times are uncertain, and most of all through a congested zone.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy.spatial.distance import cdist

import kantor
from kantor import robust

SITES, SEEDS, DRAWS, SCENARIOS = 20, 10, 20_000, 200
CENTRE, REACH = np.array([0.5, 0.5]), 0.25


def experiment(seed):
    """Return the sites, and for each method its plan and its cost under fresh noise."""
    rng = np.random.default_rng(seed)
    depots, shops = rng.random((2, SITES, 2))
    mean = cdist(depots, shops)
    is_congested = np.linalg.norm((depots[:, None] + shops) / 2 - CENTRE, axis=-1) < REACH
    deviation = mean * np.where(is_congested, 2.0, 0.5)
    plans = {
        "nominal": kantor.solve(mean).plan(),
        "ellipsoid": robust.solve_ellipsoid(mean, deviation, quantile=0.95).plan(),
        "minimax": robust.minimax(rng.normal(mean, deviation, (SCENARIOS, SITES, SITES))).plan(),
    }
    draws = rng.normal(mean, deviation, (DRAWS, SITES, SITES))
    return depots, shops, plans, {name: np.tensordot(draws, plan) for name, plan in plans.items()}


def draw_plan(ax, depots, shops, plan):
    rows, cols = plan.nonzero()
    routes = np.stack([depots[rows], shops[cols]], axis=1)
    ax.add_patch(Circle(CENTRE, REACH, color="0.9"))
    ax.add_collection(LineCollection(routes, linewidths=3 * SITES * plan[rows, cols], color="0.3"))
    ax.scatter(*depots.T, marker="s", color="black", zorder=3)
    ax.scatter(*shops.T, color="white", edgecolor="black", zorder=3)
    ax.set(aspect="equal", xticks=[], yticks=[])


def main(path):
    runs = [experiment(seed) for seed in range(SEEDS)]
    depots, shops, plans, costs = runs[0]
    figure = Figure(figsize=(15, 4), layout="constrained")
    first, second, spread, seeds = figure.subplots(1, 4)
    for ax, name in ((first, "nominal"), (second, "ellipsoid")):
        draw_plan(ax, depots, shops, plans[name])
        ax.set_title(f"the {name} plan")
    quantiles = {
        name: np.array([np.quantile(run[3][name], 0.95) for run in runs]) for name in plans
    }
    for k, name in enumerate(plans):
        ratios = quantiles[name] / quantiles["nominal"]
        print(
            f"{name}: 95% quantile over the nominal plan's, {min(ratios):.3f} to {max(ratios):.3f}"
        )
        spread.hist(costs[name], 80, histtype="step", color=f"C{k}", label=name)
        spread.axvline(quantiles[name][0], color=f"C{k}", linestyle="--")
        seeds.plot(ratios, "o", color=f"C{k}")
    spread.set(title="cost under fresh noise, and its 95% quantile", yticks=[])
    spread.legend(loc="upper left")
    seeds.set(title="95% quantile over the nominal plan's", xlabel="seed")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "robust_quantile.png"))
