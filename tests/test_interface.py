"""Whatever a public call is given, it has a right answer or a clear error."""

import pytest

from .perturbations import check_any_forms, check_any_values
from .public_calls import LAYERS, SOLVERS

CALLS = [*(pytest.param(call, marks=pytest.mark.kernels) for call in SOLVERS), *LAYERS]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_the_form_of_an_argument_does_not_matter(call):
    check_any_forms(call)


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_odd_values_give_a_finite_answer_or_a_clear_error(call):
    check_any_values(call)
