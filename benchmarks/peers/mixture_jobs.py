"""The jobs of `layers` for mixtures."""

from functools import partial

import jax
import numpy as np
import ot
import torch
from scipy import integrate, stats
from sklearn.mixture import GaussianMixture

from kantor import mixtures

from .jobs import Job, covariances, pot_plan
from .mixtures import pot_gaussians

DIMS = (3, 13, 130)
COMPONENTS = (3, 20, 200)
TRUTH = [0.4, 0.6], [-2, 2]


def mixture(rng, k, dims):
    return rng.dirichlet(np.full(k, 3)), rng.normal(size=(k, dims)), covariances(rng, k, dims)


def in_numpy(distance, *arrays):
    return partial(distance, *arrays)


def in_torch(distance, *arrays):
    """With the gradient in the first mean and covariance, which come first."""
    tensors = [torch.tensor(array, requires_grad=k < 2) for k, array in enumerate(arrays)]
    return lambda: torch.autograd.grad(distance(*tensors).sum(), tensors[:2])[1].numpy()


def in_jax(distance, *arrays):
    gradient = jax.jit(jax.grad(lambda *arrays: distance(*arrays).sum(), (0, 1)))
    arrays = [jax.numpy.asarray(array) for array in arrays]
    return lambda: np.asarray(gradient(*arrays)[1])


def bures(interface, rng, dims, batch=()):
    arrays = rng.normal(size=(*batch, dims)), covariances(rng, *batch, dims)
    arrays += rng.normal(size=(*batch, dims)), covariances(rng, *batch, dims)

    def peer(m, s, n, t):
        return ot.gaussian.bures_wasserstein_distance(m, n, s, t, paired=bool(batch))

    return interface(mixtures.bures_wasserstein, *arrays), interface(peer, *arrays)


def gaussians(interface, rng, k, dims):
    (a, m, s), (b, n, t) = mixture(rng, k, dims), mixture(rng, k + 1, dims)

    def call(distance, m, s, a, n, t, b):
        return distance((a, m, s), (b, n, t))

    arrays = m, s, a, n, t, b
    ours = interface(partial(call, mixtures.gaussian_mixture_distance), *arrays)
    # JAX cannot trace POT's.
    return ours, None if interface is in_jax else interface(partial(call, pot_gaussians), *arrays)


def fitted(rng, k):
    models = [GaussianMixture(k, max_iter=1).fit(rng.normal(size=(20 * k, 3))) for _ in "ab"]
    parts = [(model.weights_, model.means_, model.covariances_) for model in models]
    return partial(mixtures.gaussian_mixture_distance, *models), partial(pot_gaussians, *parts)


def gaussian_plan(rng, k):
    first, second = (a, m, s), (b, n, t) = mixture(rng, k, 4), mixture(rng, k + 1, 4)
    peer = partial(ot.gmm.gmm_ot_plan, m, n, s, t, a, b)
    return partial(mixtures.gaussian_mixture_plan, first, second), peer


def geodesic(rng, k):
    first, second = (a, m, s), (b, n, t) = mixture(rng, k, 4), mixture(rng, k + 1, 4)

    def peer():
        plan, total = ot.gmm.gmm_ot_plan(m, n, s, t, a, b), 0
        for i, j in np.argwhere(plan):
            half = (
                np.eye(4) + ot.gaussian.bures_wasserstein_mapping(m[i], n[j], s[i], t[j])[0]
            ) / 2
            total += plan[i, j] * half @ s[i] @ half
        return total

    def ours():
        middle = mixtures.gaussian_mixture_geodesic(first, second, 0.5)
        return np.tensordot(middle.weights, middle.covariances, 1)

    return ours, peer


def mixing(interface, rng, k):
    (a, x, _), (b, y, _) = mixture(rng, k, 3), mixture(rng, k + 1, 3)
    return (
        interface(lambda y, x, a, b: mixtures.mixing_distance((a, x), (b, y)), y, x, a, b),
        interface(lambda y, x, a, b: ot.emd2(a, b, ot.dist(x, y)) ** 0.5, y, x, a, b),
    )


def mixing_plan(rng, k):
    (a, x, _), (b, y, _) = mixture(rng, k, 3), mixture(rng, k + 1, 3)
    return partial(mixtures.mixing_plan, (a, x), (b, y)), lambda: pot_plan(ot.dist(x, y), a, b)


def composite(function, solve, rng, k):
    first, second = (a, m, s), (b, n, t) = mixture(rng, k, 4), mixture(rng, k + 1, 4)

    def peer():
        inverse, apart = np.linalg.inv(t), m[:, None] - n
        terms = np.einsum("jkl,ikl->ij", inverse, s) - 4
        terms += np.einsum("ijk,jkl,ijl->ij", apart, inverse, apart)
        return solve(a, b, (terms + np.linalg.slogdet(t)[1] - np.linalg.slogdet(s)[1][:, None]) / 2)

    return partial(function, first, second, divergence="kl"), peer


def divergence(rng, k):
    sides = [(rng.dirichlet(np.ones(k)), rng.normal(size=k), rng.uniform(0.1, 1, k)) for _ in "ab"]

    def root(x):
        return np.prod([w @ stats.norm.pdf(x, m, v**0.5) for w, m, v in sides]) ** 0.5

    return (
        partial(mixtures.mixture_divergence, *sides),
        lambda: 1 - integrate.quad(root, -np.inf, np.inf, epsabs=1e-10, epsrel=1e-10)[0],
    )


def posterior(rng, n):
    def ours():
        data = mixtures.sample_data(TRUTH, n, rng=0)
        return mixtures.sample_posterior(data, 3, draws=100, burn_in=0, rng=0)

    return ours, None


def study(rng, repeats):
    def estimate(n, rng):
        return [1], [rng.normal() / n**0.5]

    sizes = [10, 100, 1000]
    return partial(mixtures.contraction_study, estimate, ([1], [0]), sizes, repeats=repeats), None


INTERFACES = {"": in_numpy, ", torch gradient": in_torch, ", JAX gradient": in_jax}
MIXTURES = [
    *(
        Job(f"`bures_wasserstein`{k}, by dimension", "POT", partial(bures, v), DIMS, 1e-5, True)
        for k, v in INTERFACES.items()
    ),
    Job(
        "`bures_wasserstein`, a batch in 6-D",
        "POT",
        lambda rng, size: bures(in_numpy, rng, 6, (size,)),
        (10, 500, 5000),
    ),
    *(
        Job(
            f"`gaussian_mixture_distance`{k}, 4-D",
            "" if v is in_jax else "POT",
            partial(gaussians, v, dims=4),
            COMPONENTS,
        )
        for k, v in INTERFACES.items()
    ),
    Job(
        "the same, torch gradient, 8 components, by dimension",
        "POT",
        lambda rng, dims: gaussians(in_torch, rng, 8, dims),
        (13, 64, 128),
    ),
    Job("the same, of `GaussianMixture`s", "POT", fitted, COMPONENTS),
    Job("`gaussian_mixture_plan`", "POT", gaussian_plan, COMPONENTS),
    Job("`gaussian_mixture_geodesic`", "POT's plan and maps", geodesic, COMPONENTS),
    Job("`mixing_distance`", "`ot.emd2`", partial(mixing, in_numpy), COMPONENTS),
    Job("`mixing_distance`, torch gradient", "`ot.emd2`", partial(mixing, in_torch), COMPONENTS),
    Job("`mixing_plan`", "`ot.emd`", mixing_plan, COMPONENTS),
    Job(
        "`composite_distance`",
        "NumPy and `ot.emd2`",
        partial(composite, mixtures.composite_distance, ot.emd2),
        COMPONENTS,
    ),
    Job(
        "`composite_plan`",
        "NumPy and `ot.emd`",
        partial(composite, mixtures.composite_plan, ot.emd),
        COMPONENTS,
    ),
    Job("`mixture_divergence`", "SciPy's `quad`", divergence, (2, 5, 50)),
    Job("`sample_data` and 100 draws of `sample_posterior`", "", posterior, (100, 2000, 20_000)),
    Job("`contraction_study`, by repeats", "", study, (2, 20, 200)),
]
