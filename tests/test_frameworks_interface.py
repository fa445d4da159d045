"""The same for the layers that need torch, and for the arrays of the frameworks."""

import jax
import numpy as np
import pytest
import torch

from kantor import gan, nn

from .perturbations import (
    ARRAY_CHANGES,
    Call,
    arguments_of,
    check_any_forms,
    check_any_values,
    check_forms,
    evaluate,
    is_clear,
    parts_of,
)
from .public_calls import CLOUDS, LAYERS, LOGITS, NOT_CALLED, SOLVERS, SQUARE, X, Y
from .test_frameworks_manual import PUBLIC


class Stretch(torch.nn.Module):
    """A generator for noise of any shape."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2))

    def forward(self, noise):
        return noise.reshape(len(noise), -1)[:, :1] * self.weight


def tensor(samples):
    is_plain = isinstance(samples, np.ndarray) and samples.dtype == float
    return torch.tensor(samples.copy()) if is_plain else samples


CRITIC = Call(gan.Critic, network=2, rng=0)
TRAINER = {"generator": Call(Stretch), "critic": CRITIC, "latent": 2, "batch_size": 4}
CALLS = [
    Call(nn.WassersteinLoss, cost=SQUARE).forward(**LOGITS),
    Call(nn.SinkhornLoss, epsilon=16.0).forward(**CLOUDS),
    Call(gan.diagnose, critic=CRITIC, real=X, fake=Y, rng=0),
    Call(gan.estimate_w1, x=X, y=Y, rng=0),
    Call(gan.fit_critic, x=X, y=Y, rng=0),
    Call(gan.WGAN, **TRAINER, critic_steps=1, rng=0).fit(data=X, steps=1).sample(count=3, rng=0),
]
BATCHES = {"real": Call(tensor, samples=X[:4]), "fake": Call(tensor, samples=Y[:4])}
ON_TENSORS = [
    Call(gan.sinkhorn_loss, **BATCHES, epsilon=16.0),
    Call(gan.minibatch_energy_distance, **BATCHES, epsilon=0.25),
]


def test_every_public_name_has_a_call():
    paths = [
        path for call in (*SOLVERS, *LAYERS, *CALLS, *ON_TENSORS) for path in arguments_of(call)
    ]
    calls = {*SOLVERS, *(part for path in paths for part in path if isinstance(part, Call))}
    covered = {call._function for call in calls} | NOT_CALLED | {gan.Diagnosis}
    assert [name for name, value in PUBLIC.items() if value not in covered] == []


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_the_form_of_an_argument_does_not_matter(call):
    check_any_forms(call)


@pytest.mark.parametrize("call", CALLS + ON_TENSORS, ids=repr)
def test_odd_values_give_a_finite_answer_or_a_clear_error(call):
    check_any_values(call)


@pytest.mark.parametrize("convert", [torch.tensor, jax.numpy.array], ids=["torch", "jax"])
@pytest.mark.parametrize("call", [*SOLVERS, *LAYERS], ids=repr)
def test_arrays_of_a_framework_give_the_same_answer(call, convert):
    arrays = [path for path, given in arguments_of(call).items() if isinstance(given, np.ndarray)]
    check_forms(call, dict.fromkeys(arrays, convert))


@pytest.mark.parametrize("call", [*SOLVERS, *LAYERS], ids=repr)
def test_a_gradient_is_finite_or_refused(call):
    arguments = arguments_of(call)
    names = {part for path in arguments for part in path}
    for path, given in arguments.items():
        if not (isinstance(given, np.ndarray) and given.dtype == float):
            continue
        for array in (given, ARRAY_CHANGES["duplicates"](given), ARRAY_CHANGES["one 0"](given)):
            leaf = torch.tensor(array, requires_grad=True)
            try:
                result = evaluate(call, {path: leaf}.get)
            except Exception as error:
                if not (is_clear(error, names) or "Use tensor.detach()" in str(error)):
                    raise
                continue
            for part in parts_of(result):
                if getattr(part, "requires_grad", False):
                    (gradient,) = torch.autograd.grad(part.sum(), leaf, retain_graph=True)
                    assert gradient.isfinite().all(), path
