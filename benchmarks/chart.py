"""Draw the README's table of ratios as docs/pictures/ratios.svg."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
ROW = re.compile(r"^\| (.+) \| .+ \| ([\d.]+)x \| ([\d.]+)x \|$", re.MULTILINE)


def main():
    rows = ROW.findall((ROOT / "README.md").read_text(encoding="utf-8"))
    jobs = [job for job, _, _ in rows]
    means, worst = ([float(row[k]) for row in rows] for k in (1, 2))

    figure = Figure(figsize=(8, 0.3 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(jobs, [mean - 1 for mean in means], left=1, color="#7fb2dd", label="mean")
    axes.bar_label(bars, [f"{mean:g}x" for mean in means], padding=4)
    axes.plot(worst, jobs, "|", color="black", markersize=12, label="worst row")
    axes.set(xscale="log", xlim=(1, 2 * max(means)), xlabel="times faster than the peer")
    axes.set_xticks([1, 2, 10, 100], ["1", "2", "10", "100"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    # Text stays text, and the file changes only with the figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kantor"}):
        figure.savefig(ROOT / "docs/pictures/ratios.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
