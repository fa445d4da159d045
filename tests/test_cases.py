"""Awkward inputs with known answers, each standing for a kind of fault."""

import json
from pathlib import Path

import numpy as np
import pytest

import kantor

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())

ERRORS = {
    "tiny_totals_differ_twofold": (ValueError, r"totals \(3e-08 and 6e-08\) differ.*mass=.*relax="),
    "totals_differ_entropic": (ValueError, r"totals \(1 and 1.5\) differ"),
    "forbidden_pairs_infeasible": (kantor.InfeasibleError, "no plan avoids the forbidden pairs"),
    "one_nan_cost": (ValueError, r"cost contains NaN: cost\[1, 1\]"),
    "nan_coordinate": (ValueError, "x contains NaN"),
    "negative_weight": (ValueError, r"a has a negative weight: a\[1\] is -0.1"),
    "weights_too_long_1d": (ValueError, r"length of a \(4\).*3 samples of x"),
}

pytestmark = pytest.mark.kernels


def run(case, place):
    arguments = dict(case["args"])
    dtype = arguments.pop("dtype", "float64")
    for name, value in arguments.items():
        if isinstance(value, list):
            arguments[name] = place(np.array(value, dtype=float).astype(dtype))
    result = getattr(kantor, case["call"])(**arguments)
    return float(result.cost if isinstance(result, kantor.Transport) else result)


def check(case, place=np.asarray):
    expected = case["expect"]
    if "error" in expected:
        kind, words = ERRORS[case["name"]]
        with pytest.raises(kind, match=words):
            run(case, place)
    else:
        assert run(case, place) == pytest.approx(expected["value"], rel=expected["rtol"], abs=0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    check(case)
