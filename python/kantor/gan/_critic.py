"""A network under a Lipschitz constraint, and the losses of a Wasserstein GAN."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parametrizations, parametrize

from kantor import _checks
from kantor.gan._random import seed_from, seeded
from kantor.gan._samples import (
    as_rows,
    check_batch,
    check_batches,
    in_float_type_of,
    placement,
    scores_and_slopes,
    scores_of,
)

CONSTRAINTS = ("gradient_penalty", "clip", "spectral")


class Critic(nn.Module):
    """A network that scores real samples above generated ones, under a Lipschitz constraint.

    Calling it on a batch gives the scores, of shape ``(n,)``.

    Parameters
    ----------
    network
        A module that gives one number for each sample. Or the number of values in a sample, for a
        perceptron with three hidden layers that suits data of about unit scale.
    constraint
        ``"gradient_penalty"`` (Gulrajani et al. 2017), ``"clip"`` (Arjovsky et al. 2017) or
        ``"spectral"`` (Miyato et al. 2018), which normalises the network's weights in place.
    penalty
        The weight of the gradient penalty.
    two_sided
        Penalise slopes below 1 as well as above, as Gulrajani et al. do. Such a critic cannot pass
        through slope 0, so it can stay stuck with the wrong sign (Petzka et al. 2018).
    clip
        The bound on the parameters under ``"clip"``. Those that come frozen keep their values.
    rng
        A seed or a ``numpy.random.Generator``, for the default network's weights and the points
        at which the penalty is taken. By default, ``torch.manual_seed`` fixes them.

    Attributes
    ----------
    estimate
        ``mean f(real) - mean f(fake)`` in the latest `critic_loss`, as a detached tensor; NaN
        before the first.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> critic = gan.Critic(2, rng=0)
    >>> optimizer = torch.optim.Adam(critic.parameters(), lr=1e-3)
    >>> real, fake = torch.zeros(8, 2), torch.ones(8, 2)
    >>> for _ in range(50):
    ...     optimizer.zero_grad()
    ...     critic.critic_loss(real, fake).backward()
    ...     optimizer.step()
    >>> bool(critic.estimate > 1)
    True
    """

    def __init__(
        self,
        network: nn.Module | int,
        constraint: str = "gradient_penalty",
        *,
        penalty: float = 10.0,
        two_sided: bool = False,
        clip: float = 0.01,
        rng: Any = None,
    ) -> None:
        super().__init__()
        self.constraint = _checks.choice(constraint, "constraint", CONSTRAINTS)
        self.penalty = _checks.number(penalty, "penalty", strict=True)
        self.two_sided = _checks.flag(two_sided, "two_sided")
        self.clip = _checks.number(clip, "clip", strict=True)
        self.estimate = torch.tensor(torch.nan)
        with seeded(seed_from(rng), placement(network).device):
            if isinstance(network, numbers.Integral):
                network = _perceptron(_checks.count(network, "network"), constraint)
            elif not isinstance(network, nn.Module):
                raise TypeError(f"network must be a torch.nn.Module or an integer, got {network!r}")
            self._batch_norm = _batch_norm_in(network)
            if constraint == "gradient_penalty" and self._batch_norm:
                raise ValueError(
                    f"network has batch normalisation ({self._batch_norm}), which ties each score "
                    "to the whole batch and makes the gradient penalty wrong; use LayerNorm or "
                    "GroupNorm"
                )
            if constraint == "spectral":
                _normalise_spectra(network)
            self.mixing = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self.network: nn.Module = network
        # Noted now, since a loop may freeze the whole critic for the generator's step.
        self._fixed = {k for k, p in enumerate(network.parameters()) if not p.requires_grad}

    def forward(self, samples: Tensor) -> Tensor:
        check_batch(samples, "samples")
        self.constrain()
        return scores_of(self._local_network(), in_float_type_of(self.network, samples))

    def critic_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """Return ``mean f(fake) - mean f(real)`` plus any penalty. No gradient reaches `fake`."""
        check_batches(real, fake)
        samples = in_float_type_of(self.network, torch.cat([real.detach(), fake.detach()]))
        count = len(real)
        self.constrain()
        if self._batch_norm:
            # One pass would normalise by statistics that `generator_loss` never sees.
            parts = samples[:count], samples[count:]
            scores = torch.cat([scores_of(self.network, part) for part in parts])
        else:
            scores = scores_of(self.network, samples)
        # Both means in one product, since a small network's time goes by the count of operations.
        dtype = torch.promote_types(scores.dtype, torch.float32)
        weights = torch.full_like(scores, 1 / len(fake), dtype=dtype)
        weights[:count] = -1 / count
        loss = (scores * weights).sum()
        self.estimate = -loss.detach()
        if self.constraint != "gradient_penalty":
            return loss
        return loss + self.penalty * self._penalty(samples[:count], samples[count:])

    def generator_loss(self, fake: Tensor) -> Tensor:
        """Return ``-mean f(fake)``. No gradient reaches the critic's parameters."""
        check_batch(fake, "fake")
        with _frozen(self):
            return -self(fake).mean()

    def constrain(self) -> None:
        """Clip the parameters, under ``"clip"``. Every use of the critic does so first."""
        if self.constraint == "clip":
            for index, parameter in enumerate(self.parameters()):
                if parameter.requires_grad or index not in self._fixed:
                    # Through `data`, so that a graph built on already clipped values stays valid.
                    clip = min(self.clip, torch.finfo(parameter.dtype).max)
                    parameter.data.clamp_(-clip, clip)

    def get_extra_state(self) -> Tensor:
        return self.mixing.get_state()

    def set_extra_state(self, state: Tensor) -> None:
        self.mixing.set_state(state.cpu())

    def _penalty(self, real: Tensor, fake: Tensor) -> Tensor:
        count = min(len(real), len(fake))
        shares = torch.rand(count, *[1] * (real.ndim - 1), generator=self.mixing).to(fake)
        between = fake[:count].lerp(real[:count], shares)
        _, slopes = scores_and_slopes(self.network, between, differentiable=torch.is_grad_enabled())
        allowed = torch.ones_like(slopes) if self.two_sided else slopes.detach().clamp(max=1)
        return nn.functional.mse_loss(slopes, allowed)

    def _local_network(self) -> nn.Module:
        """Bypass DistributedDataParallel, which expects gradients from every pass that it sees."""
        is_shared = isinstance(self.network, DistributedDataParallel)
        return self.network.module if is_shared else self.network


class _MaxMin(nn.Module):
    """Sorts pairs of features, which unlike ReLU keeps a gradient's length (Anil et al. 2019)."""

    def forward(self, features: Tensor) -> Tensor:
        first, second = features.chunk(2, dim=1)
        excess = (first - second).relu()
        return torch.cat([second + excess, first - excess], dim=1)


def _perceptron(features: int, constraint: str) -> nn.Module:
    width = 128 if features <= 64 else 256
    layers: list[nn.Module] = [_Rows(features)]
    for inputs in (features, width, width):
        layers += [nn.Linear(inputs, width)]
        layers += [_MaxMin() if constraint == "spectral" else nn.LeakyReLU(0.2)]
    network = nn.Sequential(*layers, nn.Linear(width, 1))
    if constraint == "spectral":
        for layer in network[1::2]:
            nn.init.orthogonal_(layer.weight)
    return network


class _Rows(nn.Module):
    """Flattens each sample; unlike ``nn.Flatten``, also when it is a single number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, samples: Tensor) -> Tensor:
        return as_rows(samples, self.width)


def _batch_norm_in(network: nn.Module) -> str | None:
    for name, module in network.named_modules():
        # A scripted module keeps only the name of its class.
        kind = getattr(module, "original_name", type(module).__name__)
        if isinstance(module, nn.modules.batchnorm._BatchNorm) or kind.startswith("BatchNorm"):
            return f"{kind} at {name!r}"
    return None


def _normalise_spectra(network: nn.Module) -> None:
    if any(map(nn.parameter.is_lazy, network.parameters())):
        raise ValueError("network has lazy layers; call it once before spectral normalisation")
    for module in list(network.modules()):
        if isinstance(module, parametrize.ParametrizationList):
            continue
        names = [*dict(module.named_parameters(recurse=False))]
        for name in [*names, *getattr(module, "parametrizations", ())]:
            if getattr(module, name).ndim > 1 and not isinstance(module, nn.LayerNorm):
                parametrizations.spectral_norm(module, name)


@contextmanager
def _frozen(module: nn.Module) -> Iterator[None]:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trained:
            parameter.requires_grad_(True)
