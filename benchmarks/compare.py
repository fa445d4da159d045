"""Run kantor and its peers on the same inputs, check that they agree, and print the ratios."""

import argparse
import importlib
import os
import sys
from pathlib import Path

# A module is imported only when asked for, so only its peers need be installed. `peers` has no
# __init__.py, which keeps asv from importing them all.
MODULES = {
    **dict.fromkeys(["exact", "varied", "small", "assignment", "line", "memory"], "exact"),
    **dict.fromkeys(["images", "blurred", "clouds", "sparse", "growth", "million"], "structured"),
    **dict.fromkeys(["sinkhorn", "batches", "divergence", "sliced", "large"], "entropic"),
    **dict.fromkeys(["gaussians", "large-gaussians", "draws"], "mixtures"),
    **{
        f"adapt-{name}": "adapt"
        for name in ("classes", "laplacian", "mapping", "transform", "memory")
    },
    **dict.fromkeys(["adapt-accuracy", "adapt-defaults"], "adapt_accuracy"),
    **dict.fromkeys(["wgan", "otgan", "estimate"], "gan"),
    **dict.fromkeys(["pairs", "nearest", "collections", "supervised"], "pairwise"),
    "costs": "pairwise",
    "metric": "metric_learning",
    **dict.fromkeys(["loss", "class-loss", "entropic-loss", "extreme-loss"], "losses"),
    **{
        f"{kind}barycenters": "geometry"
        for kind in ("", "debiased-", "image-", "debiased-image-", "cloud-", "gaussian-")
    },
    "interfaces": "interfaces",
    "loss-interfaces": "loss_interfaces",
    "classifiers": "classify",
    "two-sample": "geometry",
    **{f"{kind}graphs": "graphs" for kind in ("", "small-", "sparse-", "hub-", "large-")},
    "lopsided": "exact",
    "trees": "graphs",
    **dict.fromkeys(["minimax", "large-minimax", "ellipsoid", "mahalanobis", "subspace"], "robust"),
    **dict.fromkeys(["geometry", "bottleneck", "test-sizes", "plots"], "layers"),
    **dict.fromkeys(["mixtures", "adapt-sizes", "bounds"], "layers"),
    **dict.fromkeys(["loss-sizes", "gan-sizes", "text", "search-sizes"], "layers"),
    "gpu": "gpu",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="*", help=f"any of {', '.join(MODULES)}; by default all but million and gpu"
    )
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.suite) - MODULES.keys():
        parser.error(f"unknown suite: {', '.join(sorted(unknown))}")

    # These pin OpenBLAS to an older processor, which would slow the peers.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    sys.path[0] = str(Path(__file__).parents[1])
    import kantor

    print(f"kantor {kantor.__version__}: {kantor.build_info()}")
    for name in arguments.suite or [name for name in MODULES if name not in ("million", "gpu")]:
        importlib.import_module(f"benchmarks.peers.{MODULES[name]}").SUITES[name](arguments.seed)


if __name__ == "__main__":
    main()
