"""Run kantor and its peers on the same inputs, check that they agree, and print the ratios."""

import argparse
import os
import sys
from pathlib import Path


def main():
    # These pin OpenBLAS to an older processor, which would slow the peers.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    sys.path[0] = str(Path(__file__).parents[1])
    import kantor
    from benchmarks import peers_entropic, peers_exact

    suites = peers_exact.SUITES | peers_entropic.SUITES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.suite) - suites.keys():
        parser.error(f"unknown suite: {', '.join(sorted(unknown))}")

    print(f"kantor {kantor.__version__}: {kantor.build_info()}")
    for name in arguments.suite or suites:
        suites[name](arguments.seed)


if __name__ == "__main__":
    main()
