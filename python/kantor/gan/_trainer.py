"""The training loop of a Wasserstein GAN."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset
from tqdm.auto import tqdm

from kantor import _checks
from kantor._arrays import ArrayLike
from kantor.gan._batches import Epochs, random_batches
from kantor.gan._critic import Critic
from kantor.gan._random import as_generator, get_states, seed_from, seeded, set_states
from kantor.gan._samples import as_samples, evaluating, placement


class WGAN:
    """Trains a generator against a critic, on the device that holds the generator.

    Parameters
    ----------
    generator
        A module that maps standard normal noise of shape ``(n, *latent)`` to samples.
    critic
        A `Critic`, or a module to put under the gradient penalty.
    latent
        The size or shape of the noise for one sample.
    batch_size
        The samples in a batch. A ``DataLoader`` has its own, for the critic's steps.
    critic_steps
        The critic's steps before each of the generator's.
    optimizer
        A function from a list of parameters to a torch optimizer, called for each network. By
        default the papers': RMSprop at 5e-5 under clipping, else Adam at 1e-4 with betas (0, 0.9).
    rng
        A seed or a ``numpy.random.Generator``, for all that torch draws during training: noise,
        batches, the penalty's points and dropout. By default, ``torch.manual_seed`` fixes them.

    Attributes
    ----------
    history
        For each step of the generator, the critic's estimate averaged over its steps.

    Examples
    --------
    >>> import torch
    >>> from kantor import gan
    >>> data = 3 + torch.randn(1000, 2)
    >>> trainer = gan.WGAN(torch.nn.Linear(2, 2), gan.Critic(2), latent=2, rng=0)
    >>> len(trainer.fit(data, steps=10).history), trainer.sample(5).shape
    (10, torch.Size([5, 2]))
    """

    def __init__(
        self,
        generator: nn.Module,
        critic: nn.Module,
        latent: int | Sequence[int],
        *,
        batch_size: int = 64,
        critic_steps: int = 5,
        optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None,
        rng: Any = None,
    ) -> None:
        for name, module in {"generator": generator, "critic": critic}.items():
            if not isinstance(module, nn.Module):
                raise TypeError(f"{name} must be a torch.nn.Module, got {type(module).__name__}")
            if not any(parameter.requires_grad for parameter in module.parameters()):
                raise ValueError(f"{name} has no parameters to train")
        sizes = latent if isinstance(latent, Sequence) else [latent]
        self.latent = tuple(_checks.count(size, "latent") for size in sizes)
        self.batch_size = _checks.count(batch_size, "batch_size")
        self.critic_steps = _checks.count(critic_steps, "critic_steps")
        if not (optimizer is None or callable(optimizer)):
            raise TypeError(
                "optimizer must be a function of the parameters, such as torch.optim.Adam, got "
                f"{type(optimizer).__name__}"
            )
        rng = as_generator(rng)

        self.generator = generator
        self.critic = critic if isinstance(critic, Critic) else Critic(critic, rng=rng)
        self._place = placement(generator)
        self.critic.to(*self._place)
        optimizer = optimizer or (_rmsprop if self.critic.constraint == "clip" else _adam)
        self.generator_optimizer = optimizer(list(generator.parameters()))
        self.critic_optimizer = optimizer(list(self.critic.parameters()))
        self.history: list[float] = []

        self.critic.mixing.manual_seed(seed_from(rng))
        with seeded(seed_from(rng), self._place.device):
            self._states = get_states(self._place.device)
        self._sample_seed = seed_from(rng)
        self._epochs = Epochs()

    def fit(self, data: ArrayLike | DataLoader, steps: int, *, progress: bool = False) -> WGAN:
        """Take `steps` more steps of the generator, and return this trainer.

        Parameters
        ----------
        data
            Samples along the first axis of a tensor or array, drawn with replacement. Or a
            ``DataLoader``, whose batches are samples or begin with them.
        steps
            Several calls give the same result as one with their total.
        progress
            Show a progress bar.

        Raises
        ------
        FloatingPointError
            If a loss or the generator's gradient is not finite. That update is not applied.
        """
        steps = _checks.count(steps, "steps")
        if isinstance(data, DataLoader):
            batches = self._epochs.batches(data)
        elif isinstance(data, Dataset | Iterator):
            raise TypeError(f"data must be an array or a DataLoader, got {type(data).__name__}")
        else:
            batches = random_batches(as_samples(data, "data"), self.batch_size)
        device = self._place.device
        bar = tqdm(total=steps, desc="WGAN", unit="step", disable=not progress)
        with bar, seeded(0, device), torch.enable_grad():
            set_states(self._states, device)
            try:
                for _ in range(steps):
                    self.history.append(self._step(batches))
                    bar.set_postfix_str(f"estimate {self.history[-1]:.4g}", refresh=False)
                    bar.update()
            finally:
                self._states = get_states(device)
        return self

    def sample(self, count: int, *, rng: Any = None) -> Tensor:
        """Generate samples in evaluation mode, with no effect on training.

        Without `rng`, each call draws new samples from a stream that the trainer's seed fixes.
        """
        count = _checks.count(count, "count")
        if rng is None:
            rng = self._sample_seed = seed_from(self._sample_seed)
        with (
            seeded(seed_from(rng), self._place.device),
            evaluating(self.generator),
            torch.no_grad(),
        ):
            return self._generate(count)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all that training depends on, for ``torch.save``."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        state |= {"history": self.history, "random": self._states, "sample": self._sample_seed}
        return copy.deepcopy(state | {"constraint": self.critic.constraint})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`, of a trainer that was built with the same arguments."""
        before = self.state_dict()
        if missing := before.keys() - state.keys():
            raise ValueError(f"state is not that of a WGAN; it lacks {', '.join(sorted(missing))}")
        if state["constraint"] != before["constraint"]:
            raise ValueError(
                f"state has constraint {state['constraint']!r} but the critic has "
                f"{before['constraint']!r}"
            )
        try:
            # An optimizer would otherwise go on to write into the caller's tensors.
            self._restore(copy.deepcopy(state))
        except Exception:
            self._restore(before)
            raise

    def _restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.history, self._states = state["history"], state["random"]
        self._sample_seed = state["sample"]

    def _parts(self) -> dict[str, Any]:
        return {
            "generator": self.generator,
            "critic": self.critic,
            "generator_optimizer": self.generator_optimizer,
            "critic_optimizer": self.critic_optimizer,
            "epochs": self._epochs,
        }

    def _generate(self, count: int) -> Tensor:
        device, dtype = self._place
        return self.generator(torch.randn(count, *self.latent, device=device, dtype=dtype))

    def _step(self, batches: Iterator[Tensor]) -> float:
        estimates = [self._critic_step(next(batches)) for _ in range(self.critic_steps)]
        self._generator_step()
        return float(torch.stack(estimates).mean())

    def _critic_step(self, real: Tensor) -> Tensor:
        real = real.to(*self._place)
        if len(real) == 1:  # Batch normalisation cannot follow a loader's last batch down to 1.
            real = torch.cat([real, real])
        with torch.no_grad():
            fake = self._generate(len(real))
        if real.ndim == 1 and fake.shape[1:] == (1,):
            real = real[:, None]
        if real.shape != fake.shape:
            raise ValueError(
                f"data gave a batch of shape {tuple(real.shape)} but generator gave "
                f"{tuple(fake.shape)}"
            )
        loss = self.critic.critic_loss(real, fake)
        self._check_finite(loss, "critic's loss")
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()
        return self.critic.estimate

    def _generator_step(self) -> None:
        loss = self.critic.generator_loss(self._generate(self.batch_size))
        self._check_finite(loss, "generator's loss")
        self.generator_optimizer.zero_grad()
        loss.backward()
        # A finite loss can have a NaN gradient, and no loss follows the last step to show it.
        sums = [p.grad.sum() for p in self.generator.parameters() if p.grad is not None]
        self._check_finite(torch.stack(sums).sum(), "generator's gradient")
        self.generator_optimizer.step()

    def _check_finite(self, scalar: Tensor, name: str) -> None:
        if not math.isfinite(value := scalar.item()):
            raise FloatingPointError(
                f"the {name} is {value} at step {len(self.history) + 1}, so training "
                "stopped; look for non-finite data, or lower the learning rate"
            )


def _adam(parameters: list[nn.Parameter]) -> Optimizer:
    return torch.optim.Adam(parameters, lr=1e-4, betas=(0.0, 0.9), fused=True)


def _rmsprop(parameters: list[nn.Parameter]) -> Optimizer:
    return torch.optim.RMSprop(parameters, lr=5e-5, foreach=True)
