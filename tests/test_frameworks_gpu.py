"""Gradients from the GPU engine through torch, against the CPU in float64."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import kantor
from kantor import _native
from kantor._autodiff.torch import Torch, TorchDevice

from .gpu_libraries import HAS_GPU, to_host, with_torch
from .oracles import simplex_point

pytestmark = pytest.mark.gpu

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")


def total(transport):
    return transport.cost + 0.5 * transport.objective


def gradients(loss, tensors):
    leaves = [tensor.requires_grad_() for tensor in tensors]
    value = loss(*leaves).sum()
    return [value, *torch.autograd.grad(value, leaves)]


def compare(monkeypatch, loss, arrays, dtype):
    arrays = [array.astype(dtype) for array in arrays]
    expected = gradients(
        partial(loss, tol=1e-10), [torch.tensor(array, dtype=torch.float64) for array in arrays]
    )
    tensors = list(map(with_torch(monkeypatch), arrays))
    for found, reference in zip(gradients(loss, tensors), expected, strict=True):
        assert (found.device, found.dtype) == (tensors[0].device, tensors[0].dtype)
        allowed = (2e-3 if dtype == np.float32 else 2e-5) * reference.abs().max().item()
        assert_allclose(to_host(found), to_host(reference), rtol=0, atol=allowed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"relax": 0.7}, {"mass": 0.6}], ids=str)
@pytest.mark.parametrize("batch", [(), (3,)])
def test_gradients_on_a_matrix(rng, monkeypatch, dtype, options, batch):
    def loss(cost, a, b, **tol):
        return total(
            kantor.solve(cost, a.softmax(-1), b.softmax(-1), epsilon=0.1, **options, **tol)
        )

    compare(
        monkeypatch, loss, [rng.random((33, 12)), rng.random((*batch, 33)), rng.random(12)], dtype
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "p", "d"),
    [
        ("euclidean", 2, 3),
        ("euclidean", 2, 18),
        ("euclidean", 1, 2),
        ("cityblock", 1.5, 5),
        ("cosine", 1, 4),
        ("cosine", 2, 4),
    ],
)
def test_gradients_on_points(rng, monkeypatch, dtype, metric, p, d):
    def loss(x, y, **tol):
        return total(kantor.solve_points(x, y, epsilon=0.3 * d, metric=metric, p=p, **tol))

    compare(monkeypatch, loss, [rng.normal(size=(2, 34, d)), rng.random((70, d))], dtype)


@pytest.mark.parametrize("p", [1, 2])
def test_gradients_of_the_divergence(rng, monkeypatch, p):
    arrays = [
        rng.normal(size=(40, 2)),
        rng.random((33, 2)),
        simplex_point(rng, 40),
        rng.random((2, 33)),
    ]
    compare(monkeypatch, partial(kantor.sinkhorn_divergence, epsilon=0.5, p=p), arrays, np.float32)


def test_results_stay_tensors(rng, monkeypatch):
    x = with_torch(monkeypatch)(rng.integers(9, size=(12, 2)))
    transport = kantor.solve_points(x, x.half() + 1, [1 / 12] * 12, epsilon=2.0)
    again = kantor.solve_points(x, x + 1, epsilon=2.0, init=transport)
    for part in (
        transport.plan(),
        *transport.potentials,
        transport.apply(x),
        transport.iterations,
        again.cost,
    ):
        assert part.device == x.device
    assert_allclose(to_host(transport.cost), to_host(again.cost), rtol=1e-3)


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_without_a_gpu_the_error_is_clear(monkeypatch):
    monkeypatch.setattr(Torch, "gpu", lambda self: TorchDevice(self.device))
    _native.cuda.cache_clear()
    with pytest.raises(RuntimeError, match=r"no usable GPU|this build has none"):
        kantor.solve(torch.ones(2, 2), epsilon=1)


@needs_gpu
def test_work_follows_the_callers_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        cost = torch.zeros(300, 300, device="cuda")
        torch.cuda._sleep(200_000_000)
        cost += 7
        assert kantor.solve(cost, epsilon=1).cost.item() == pytest.approx(7)


@needs_gpu
def test_out_of_memory_leaves_the_process_usable():
    one = torch.ones(1, 1, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        kantor.solve(one.expand(2**22, 4096, 1), epsilon=1)
    assert kantor.solve(one, epsilon=1).cost == 1


@needs_gpu
def test_more_than_2_to_the_32_entries():
    x = torch.linspace(0, 1, 66_000, device="cuda")
    on_matrix = kantor.solve((x[:, None] - x).square_(), epsilon=0.1)
    assert on_matrix.cost.item() == pytest.approx(
        kantor.solve_points(x, x, epsilon=0.1).cost.item(), rel=1e-3
    )


def test_gradients_on_a_grid(rng, monkeypatch):
    def loss(a, b, **tol):
        return total(kantor.solve_grid(a.exp(), b.exp(), epsilon=1.5, relax=3, **tol))

    compare(monkeypatch, loss, rng.normal(size=(2, 5, 6)), np.float32)
