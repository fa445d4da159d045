"""The WGAN trainer."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from kantor import gan

DATA = 2 + torch.randn(21, 2, generator=torch.Generator().manual_seed(0))


def make(constraint="gradient_penalty", weights=0, rng=0):
    torch.manual_seed(weights)
    generator = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
    network = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Dropout(), nn.Linear(4, 1))
    critic = gan.Critic(network, constraint, two_sided=True, rng=weights)
    return gan.WGAN(generator, critic, 3, batch_size=8, critic_steps=2, rng=rng)


SOURCES = {
    "tensor": lambda: DATA,
    "loader": lambda: DataLoader(TensorDataset(DATA, torch.zeros(21)), 4, shuffle=True),
    "own generator": lambda: DataLoader(
        DATA, 4, shuffle=True, generator=torch.Generator().manual_seed(5)
    ),
    "distributed": lambda: DataLoader(DATA, 4, sampler=DistributedSampler(DATA, 2, 0)),
}


@pytest.mark.parametrize("constraint", ["gradient_penalty", "clip", "spectral"])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("pause", [3, 4])  # At the end of an epoch, and inside one.
def test_a_resumed_run_equals_an_unbroken_one(constraint, source, pause):
    unbroken = make(constraint).fit(SOURCES[source](), 8)
    file = io.BytesIO()
    torch.save(make(constraint).fit(SOURCES[source](), pause).state_dict(), file)
    resumed = make(constraint, weights=1, rng=1)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    resumed.fit(SOURCES[source](), 8 - pause)
    assert resumed.history == unbroken.history
    assert torch.equal(resumed.sample(5), unbroken.sample(5))


def test_sampling_and_the_callers_draws_leave_training_alone():
    loader, paused = SOURCES["loader"](), make()
    for _ in range(5):
        paused.fit(loader, 1).sample(3)
        torch.rand(1)
    assert paused.history == make().fit(loader, 5).history != make(rng=1).fit(loader, 5).history
    assert torch.equal(paused.sample(3, rng=1), paused.sample(3, rng=1))
    assert not torch.equal(paused.sample(3), paused.sample(3))


def test_torchs_seed_fixes_a_run_without_rng():
    def run(seed):
        torch.manual_seed(seed)
        trainer = gan.WGAN(nn.Linear(2, 2), gan.Critic(2), 2).fit(DATA, 2)
        fake = trainer.sample(30)
        diagnosis = gan.diagnose(trainer.critic, DATA, fake, size=5)
        return trainer.history, diagnosis, gan.estimate_w1(DATA - 2, fake).item()

    assert run(0) == run(0) != run(1)
    assert not torch.equal(gan.Critic(2)(DATA), gan.Critic(2)(DATA))


def test_rng_leaves_the_global_random_state_untouched():
    generator, network = nn.Linear(2, 2), nn.Linear(2, 1)
    before = torch.get_rng_state(), np.random.get_state()  # noqa: NPY002
    gan.WGAN(generator, network, 2, rng=0)
    for constraint in ("gradient_penalty", "spectral"):
        critic = gan.Critic(2, constraint, rng=0)
        trainer = gan.WGAN(generator, critic, 2, rng=0).fit(SOURCES["loader"](), 1).fit(DATA, 1)
        critic.critic_loss(DATA, trainer.sample(4))
        gan.diagnose(critic, DATA, -DATA, size=5, rng=0)
    gan.estimate_w1(DATA - 2, 2 - DATA, rng=0)
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_equal(np.random.get_state(), before[1])  # noqa: NPY002


def test_a_state_is_a_copy_and_a_failed_load_changes_nothing():
    trainer = make().fit(DATA, 2)
    state = trainer.state_dict()
    expected = list(trainer.fit(DATA, 2).history)
    for _ in range(2):
        trainer.load_state_dict(state)
        with pytest.raises(RuntimeError, match="Missing key"):
            trainer.load_state_dict(make(weights=1).state_dict() | {"critic": {}})
        assert trainer.fit(DATA, 2).history == expected


def test_it_learns_a_shift():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Linear(16, 1))
    adam = partial(torch.optim.Adam, lr=0.02, betas=(0.0, 0.9), fused=True)
    trainer = gan.WGAN(nn.Linear(1, 1), network, 1, optimizer=adam, rng=0)
    trainer.fit(3 + 0.5 * torch.randn(500), 200)
    assert trainer.sample(1000).mean().item() == pytest.approx(3, abs=0.4)
    assert np.mean(trainer.history[-20:]) < 0.2 * max(trainer.history)


def test_the_papers_optimisers():
    adam, rmsprop = make().critic_optimizer, make("clip").generator_optimizer
    assert (adam.defaults["lr"], adam.defaults["betas"]) == (1e-4, (0, 0.9))
    assert (type(rmsprop), rmsprop.defaults["lr"]) == (torch.optim.RMSprop, 5e-5)


def test_data_as_users_hold_it():
    whole = DATA.round().numpy()
    expected = make().fit(torch.tensor(whole), 2).history
    for data in (whole.astype(int), whole.tolist(), pd.DataFrame(whole), whole[::-1].copy()[::-1]):
        assert make().fit(data, 2).history == expected


def test_a_non_finite_loss_stops_training_before_it_is_applied():
    trainer = make()
    loader = DataLoader(torch.cat([DATA[:8], torch.full((4, 2), torch.nan)]), 4)
    with pytest.raises(FloatingPointError, match="critic's loss is nan at step 2"):
        trainer.fit(loader, 5)
    assert len(trainer.history) == 1
    assert all(parameter.isfinite().all() for parameter in trainer.critic.parameters())


def test_a_non_finite_gradient_does_not_reach_the_generator():
    class SignedRoot(nn.Linear):
        def forward(self, noise):
            z = super().forward(noise)
            return torch.where(z > 0, z.sqrt(), z)

    trainer = gan.WGAN(SignedRoot(2, 2, bias=False), gan.Critic(2, rng=0), 2, rng=0)
    with pytest.raises(FloatingPointError, match="generator's gradient is nan at step 1"):
        trainer.fit(DATA, 1)
    assert trainer.generator.weight.isfinite().all()


def test_a_last_batch_of_one_passes_a_critic_with_batch_normalisation():
    critic = gan.Critic(nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)), "clip")
    trainer = gan.WGAN(nn.Linear(2, 2), critic, 2).fit(DataLoader(DATA, 20), 1)
    assert np.isfinite(trainer.history).all()


def test_the_progress_bar(capsys):
    make().fit(DATA, 2)
    assert capsys.readouterr().err == ""
    make().fit(DATA, 2, progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make().fit(DATA, 0), "steps must be"),
        (lambda: make().fit(DATA / 0, 1), "data contains an infinite"),
        (lambda: make().fit(DATA[:0], 1), "data must hold"),
        (lambda: make().fit(DataLoader(DATA, 64, drop_last=True), 1), "data gave no batches"),
        (lambda: make().fit(torch.ones(4, 3), 1), "data gave a batch of shape"),
        (lambda: make().fit(TensorDataset(DATA), 1), "data must be an array or a DataLoader"),
        (lambda: make().fit(DataLoader([{"image": DATA[0]}]), 1), "data gave .* keys"),
        (lambda: make().load_state_dict(make("clip").state_dict()), "state has constraint"),
        (lambda: gan.WGAN(nn.Linear(2, 2), gan.Critic(2), 2, optimizer="adam"), "optimizer must"),
        (lambda: make().load_state_dict({}), "state is not that of a WGAN"),
        (lambda: gan.WGAN(nn.Identity(), gan.Critic(2), 2), "generator has no parameters"),
        (lambda: gan.WGAN(nn.Linear(2, 2), gan.Critic(2), 0), "latent must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
