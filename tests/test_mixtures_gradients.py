"""Mixtures in torch and JAX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kantor import mixtures

from .test_mixtures_gaussians import covariances, mixture

torch = pytest.importorskip("torch")


def tensors(*arrays):
    return [torch.tensor(np.asarray(array, float), requires_grad=True) for array in arrays]


def of_kind(rng, k, d, kind):
    shapes = {"diag": (k, d), "spherical": (k,)}
    given = {"full": covariances(rng, k, d), "tied": covariances(rng, d)}
    return *mixture(rng, k, d)[:2], given[kind] if kind in given else 0.5 + rng.random(shapes[kind])


def distance(*parts):
    return mixtures.gaussian_mixture_distance(parts[:3], parts[3:])


def geodesic(*parts):
    return mixtures.gaussian_mixture_geodesic(parts[:3], parts[3:], 0.3)[1:]


@pytest.mark.parametrize(
    "kinds", [("full", "full"), ("tied", "diag"), ("spherical", "full"), ("diag", "spherical")]
)
def test_against_finite_differences(rng, kinds):
    a, x, s, b, y, t = tensors(*of_kind(rng, 3, 2, kinds[0]), *of_kind(rng, 4, 2, kinds[1]))
    assert torch.autograd.gradcheck(distance, (a, x, s, b, y, t))
    assert torch.autograd.gradcheck(geodesic, (a.detach(), x, s, b.detach(), y, t))


@pytest.mark.parametrize(("k", "d"), [(2, 3), (9, 26)])
def test_a_batch_against_one_mixture(rng, k, d):
    parts = tensors(*mixture(rng, k, d, 3), *mixture(rng, k, d))
    assert torch.autograd.gradcheck(distance, parts, fast_mode=True, atol=1e-8, rtol=1e-5)


def test_mixing_distance(rng):
    def mixing(a, x, b, y):
        return mixtures.mixing_distance((a, x), (b, y), p=1.5)

    assert torch.autograd.gradcheck(
        mixing, tensors(*mixture(rng, 3, 2)[:2], *mixture(rng, 4, 2)[:2])
    )


def test_repeated_eigenvalues():
    parts = tensors([1], np.zeros((1, 3)), [np.eye(3)], [1], np.zeros((1, 3)), [4 * np.eye(3)])
    (distance(*parts) ** 2).backward()
    assert_allclose(parts[2].grad[0], -np.eye(3), atol=1e-15)
    assert_allclose(parts[5].grad[0], np.eye(3) / 2, atol=1e-15)
    assert torch.autograd.gradcheck(
        lambda s, t: geodesic(None, parts[1], s, None, parts[4], t), parts[2::3]
    )


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_at_distance_zero_the_gradient_is_zero(rng, kind):
    parts = tensors(*(of_kind(rng, 3, 2, kind) * 2))
    distance(*parts).backward()
    assert not any(part.grad.any() for part in parts)


@pytest.mark.parametrize("scale", [1, 1e-100])
def test_nearly_equal_covariances(rng, scale):
    base = scale**2 * (covariances(rng, 4) + np.eye(4))
    (near,) = tensors(base * (1 + 1e-9))
    mixtures.bures_wasserstein(np.zeros(4), near, np.zeros(4), base).backward()
    assert_allclose(near.grad * 2 * np.sqrt(np.trace(base)), np.eye(4), atol=1e-5)


@pytest.mark.parametrize("d", [8, 40])
@pytest.mark.parametrize("condition", [1, 1e3, 1e7])
@pytest.mark.parametrize("change", [1, 1e-3, 1e-6])
def test_large_covariances_against_a_known_map(rng, d, condition, change):
    # If B = T A T with T positive definite, the squared distance has the gradient I - T in A.
    basis = np.linalg.qr(rng.normal(size=(d, d)))[0]
    a = basis * np.geomspace(1, 1 / condition, d) @ basis.T
    stretch = change * covariances(rng, d)
    b = (np.eye(d) + stretch) @ a @ (np.eye(d) + stretch)
    (leaf,) = tensors(a)
    (mixtures.bures_wasserstein(np.zeros(d), leaf, np.zeros(d), b) ** 2).backward()
    assert_allclose(leaf.grad, -stretch, rtol=0, atol=1e-13 * condition + 1e-10 * change)


@pytest.mark.parametrize("ranks", [(2, 4), (2, 2), (1, 3)])
def test_singular_covariances_through_their_factors(rng, ranks):
    def bures(f, g):
        return mixtures.bures_wasserstein([0] * 4, f @ f.T, [1] * 4, g @ g.T)

    assert torch.autograd.gradcheck(bures, tensors(*(rng.normal(size=(4, rank)) for rank in ranks)))


@pytest.mark.parametrize("zero", [np.zeros((1, 2)), np.zeros((1, 2, 2))])
def test_zero_covariances_have_finite_gradients(zero):
    parts = tensors([1], [[0, 0]], zero, [1, 0], [[1, 0], [5, 5]], [2, 0])
    distance(*parts).backward()
    assert all(part.grad.isfinite().all() for part in parts)
    assert_allclose(parts[5].grad, [5**-0.5, 0])


def test_results_keep_the_library_and_width(rng):
    first, second = ([torch.tensor(part).float() for part in mixture(rng, k, 2)] for k in (3, 4))
    for function in (
        mixtures.mixing_plan,
        mixtures.gaussian_mixture_distance,
        mixtures.gaussian_mixture_plan,
        mixtures.composite_distance,
        mixtures.composite_plan,
    ):
        result = function(first, second)
        assert result.dtype == torch.float32
        expected = function(*([part.double().numpy() for part in side] for side in (first, second)))
        assert_allclose(result, expected, rtol=1e-6)
    first[1].requires_grad_()
    with pytest.raises(TypeError, match=r"first\.means has no gradient"):
        mixtures.composite_distance(first, second)


@pytest.mark.parametrize("function", [distance, lambda *parts: geodesic(*parts)[1].sum()])
def test_jax_agrees_under_jit_and_vmap(rng, function):
    jax = pytest.importorskip("jax")
    first, second = mixture(rng, 3, 2, 2), of_kind(rng, 4, 2, "tied")
    mapped = jax.vmap(jax.value_and_grad(function, (1, 2, 5)), (0, 0, 0, None, None, None))
    values, gradients = jax.jit(mapped)(*first, *second)
    parts = tensors(*(part[1] for part in first), *second)
    value = function(*parts)
    value.backward()
    assert_allclose(values[1], value.item(), rtol=1e-5)
    for gradient, index in zip(gradients, (1, 2, 5), strict=True):
        assert_allclose(gradient[1], parts[index].grad, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", [(2, 1, 7, 7), (7, 7), ()])
def test_single_gaussians_that_broadcast(rng, shape):
    first = covariances(rng, *shape[:-1]) if shape else 2.0
    parts = tensors(rng.normal(size=7), first, rng.normal(size=(3, 7)), covariances(rng, 3, 7))
    plain = mixtures.bures_wasserstein(*(part.detach().numpy() for part in parts))
    assert_allclose(mixtures.bures_wasserstein(*parts).detach(), plain, rtol=1e-13)
    assert torch.autograd.gradcheck(mixtures.bures_wasserstein, parts, fast_mode=True)


def test_single_gaussians_under_jit_and_vmap(rng):
    jax = pytest.importorskip("jax")
    parts = [part.astype(np.float32) for _ in "ab" for part in mixture(rng, 4, 3)[1:]]
    leaves = tensors(*parts)
    mixtures.bures_wasserstein(*leaves).sum().backward()
    gradient = jax.jit(jax.vmap(jax.grad(mixtures.bures_wasserstein, (0, 1, 2, 3))))
    for found, leaf in zip(gradient(*parts), leaves, strict=True):
        assert_allclose(found, leaf.grad, atol=1e-5)
