"""The critic's losses, and those that come from the solvers."""

import copy
import os
from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

import kantor
from kantor import gan

CONSTRAINTS = ["gradient_penalty", "clip", "spectral"]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def segment(theta, count=32):
    return torch.stack([theta * torch.ones(count), torch.rand(count)], dim=1)


def train(critic, real, fake, steps, rate=1e-3):
    optimizer = torch.optim.Adam(critic.parameters(), rate, (0.5, 0.9), fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        critic.critic_loss(real, fake).backward()
        optimizer.step()
    return critic


def linear(*weights):
    layer = nn.Linear(len(weights), 1)
    layer.weight.data = torch.tensor([weights])
    return layer


@pytest.mark.parametrize(
    ("slope", "two_sided", "penalty"), [(3.0, False, 40), (0.5, False, 0), (0.5, True, 2.5)]
)
def test_the_loss_of_a_linear_critic(slope, two_sided, penalty):
    critic = gan.Critic(linear(slope, 0.0), two_sided=two_sided)
    real, fake = segment(2.0), segment(0.0, count=5)
    assert critic.critic_loss(real, fake).item() == pytest.approx(penalty - 2 * slope)
    assert critic.estimate.item() == pytest.approx(2 * slope)
    with torch.no_grad():
        assert critic.critic_loss(real, fake).item() == pytest.approx(penalty - 2 * slope)


def test_the_penalty_is_taken_uniformly_along_each_segment():
    class HalfSquare(nn.Module):
        def forward(self, z):
            return z.square().sum((1, 2)) / 2

    critic = gan.Critic(HalfSquare(), penalty=1, two_sided=True, rng=0)
    # The slope is uniform on [0, 4], so the penalty's mean is 7 / 3.
    loss = critic.critic_loss(torch.zeros(20_000, 2, 2), torch.full((20_000, 2, 2), 2.0))
    assert (loss + critic.estimate).item() == pytest.approx(7 / 3, rel=0.03)


def test_the_best_linear_slope_is_reached_from_the_wrong_sign():
    critic = train(
        gan.Critic(linear(-1.0), penalty=1), torch.ones(4, 1), torch.zeros(4, 1), 250, 0.02
    )
    assert critic.network.weight.item() == pytest.approx(1.5, abs=0.03)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("start", [-0.7, 0.3])
def test_the_generator_is_sent_the_way_of_exact_w1(constraint, start):
    real, theta = segment(0.0), torch.tensor(start, requires_grad=True)
    critic = train(gan.Critic(2, constraint, rng=0), real, segment(start), 40)
    (exact,) = torch.autograd.grad(kantor.wasserstein(real, segment(theta), p=1), theta)
    (found,) = torch.autograd.grad(critic.generator_loss(segment(theta)), theta)
    lipschitz = gan.diagnose(critic, real, segment(start), rng=0).lipschitz
    assert found / lipschitz / exact > 0.5


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_each_loss_trains_only_its_own_network(constraint):
    critic, fake = gan.Critic(2, constraint, rng=0), segment(1.0).requires_grad_()
    critic.generator_loss(fake).backward()
    assert fake.grad.any()
    assert all(p.grad is None and p.requires_grad for p in critic.parameters())
    fake.grad = None
    critic.critic_loss(segment(0.0), fake).backward()
    assert fake.grad is None
    assert all(p.grad is not None for p in critic.parameters())


def test_clipping_needs_no_call_of_its_own():
    critic = gan.Critic(linear(5.0), "clip", clip=0.1)
    critic.network.weight.data += 1
    assert critic.critic_loss(torch.ones(2, 1), torch.zeros(2, 1)).item() == pytest.approx(-0.1)


def test_clipping_spares_a_frozen_backbone_but_not_a_paused_critic():
    backbone, head = linear(5.0).requires_grad_(False), linear(5.0)
    critic = gan.Critic(nn.Sequential(backbone, head), "clip", clip=0.5)
    critic.requires_grad_(False).generator_loss(torch.ones(2, 1))
    assert (backbone.weight.item(), head.weight.item()) == (5, 0.5)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_images_in_another_float_type(constraint):
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Conv2d(2, 1, 2))
    critic = gan.Critic(network, constraint, rng=0).eval()
    twin, (real, fake) = copy.deepcopy(critic), torch.randn(2, 4, 1, 4, 4)
    assert critic.critic_loss(real.double(), fake) == twin.critic_loss(real, fake)
    assert critic.generator_loss(fake.double()) == twin.generator_loss(fake)
    loss = partial(gan.minibatch_energy_distance, embedding=network[0])
    assert loss(real.double(), fake) == loss(real, fake)


def test_spectral_normalisation_reaches_every_weight():
    head = nn.utils.parametrizations.weight_norm(nn.Linear(12, 1))
    network = nn.Sequential(nn.Conv2d(1, 3, 3), nn.Flatten(), head)
    gan.Critic(network, "spectral", rng=0)
    for layer in network[::2]:
        norm = torch.linalg.matrix_norm(layer.weight.flatten(1), 2)
        assert norm.item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(4), nn.LazyBatchNorm1d(), nn.SyncBatchNorm(4)])
def test_batch_normalisation_is_refused_under_a_penalty(layer):
    network = nn.Sequential(nn.Sequential(nn.Linear(2, 4), layer), nn.Linear(4, 1))
    with pytest.raises(ValueError, match=r"batch normalisation .*'0\.1'"):
        gan.Critic(network)


def test_batch_normalisation_under_clipping_sees_each_batch_alone():
    critic = gan.Critic(
        nn.Sequential(nn.BatchNorm1d(2), nn.Tanh(), nn.Linear(2, 1)), "clip", clip=1
    )
    real, fake = segment(0.0), segment(3.0)
    expected = critic(fake).mean() - critic(real).mean()
    assert critic.critic_loss(real, fake).item() == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gan.Critic(2, "gp"), "constraint must be"),
        (lambda: gan.Critic(2, penalty=-1), "penalty must be"),
        (lambda: gan.Critic(2, rng="a"), "rng must be"),
        (lambda: gan.Critic(3)(segment(0)), "takes samples of 3 values"),
        (lambda: gan.Critic(2)(np.ones((3, 2))), "samples must be a torch"),
        (lambda: gan.Critic(nn.GRU(2, 1))(segment(0)), "must give a tensor"),
        (lambda: gan.Critic("mlp"), "network must be"),
        (lambda: gan.Critic(nn.Linear(2, 3))(segment(0)), "one number for each sample"),
        (lambda: gan.Critic(2).critic_loss(segment(0), torch.ones(3, 1)), "real samples have"),
        (lambda: gan.Critic(2).critic_loss(segment(0), torch.ones(0, 2)), "fake must hold"),
        (lambda: gan.minibatch_energy_distance(segment(0, 3), segment(1, 3)), "even number"),
        (lambda: gan.minibatch_energy_distance(segment(0), segment(np.nan)), "fake contains NaN"),
        (lambda: gan.sinkhorn_loss([[0.0]], segment(0), epsilon=1), "real must be a torch"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def plain_sinkhorn(cost, epsilon):
    kernel, v = np.exp(-cost / epsilon), np.ones(len(cost))
    for _ in range(500):
        u = 1 / (kernel @ v)
        v = 1 / (u @ kernel)
    return torch.tensor(u[:, None] * kernel * v / len(cost))


def test_energy_distance_and_its_gradient_with_plans_held():
    real, fake = torch.randn(12, 3).double(), torch.randn(12, 3).double().requires_grad_()
    embedding = nn.Linear(3, 5).double()

    def sharp(x, y):
        cost = 1 - nn.functional.cosine_similarity(embedding(x)[:, None], embedding(y), dim=2)
        return (plain_sinkhorn(cost.detach().numpy(), 0.2) * cost).sum()

    xs, ys = real.chunk(2), fake.chunk(2)
    expected = sum(sharp(x, y) for x in xs for y in ys) - 2 * sharp(*xs) - 2 * sharp(*ys)
    found = gan.minibatch_energy_distance(real, fake, embedding=embedding, epsilon=0.2, tol=1e-10)
    torch.testing.assert_close(found, expected)
    wanted = [fake, embedding.weight]
    torch.testing.assert_close(*(torch.autograd.grad(loss, wanted) for loss in (found, expected)))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_halves_of_one_give_the_energy_distance(metric):
    real, fake = torch.randn(2, 2, 3).double()
    cross, xx, yy = (cdist(*pair, metric) for pair in [(real, fake), (real, real), (fake, fake)])
    found = gan.minibatch_energy_distance(real, fake, metric=metric)
    assert found.item() == pytest.approx(cross.sum() - xx.sum() - yy.sum())


def test_energy_distance_has_mean_zero_for_equal_laws():
    values = torch.stack(
        [gan.minibatch_energy_distance(*torch.randn(2, 16, 3)) for _ in range(200)]
    )
    assert values.min() < 0
    assert values.mean().abs() < 3 * values.std() / 200**0.5


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_cosine_cost_ignores_scale_and_survives_zero(scale):
    real, fake = torch.randn(2, 8, 3)
    fake[0] = 0
    scaled = (fake * scale).requires_grad_()
    found = gan.minibatch_energy_distance(real * scale, scaled)
    assert found.item() == pytest.approx(gan.minibatch_energy_distance(real, fake).item(), abs=1e-3)
    assert torch.autograd.grad(found, scaled)[0].isfinite().all()


def test_sinkhorn_loss_of_a_shift_in_learned_features():
    images, shift = torch.randn(10, 2, 2), torch.tensor(1.5, requires_grad=True)
    loss = gan.sinkhorn_loss(images, images + shift, epsilon=1.0, embedding=lambda z: 2 * z)
    assert loss.item() == pytest.approx(16 * 1.5**2, rel=1e-3)
    assert torch.autograd.grad(loss, shift)[0].item() == pytest.approx(32 * 1.5, rel=1e-2)


def assert_mean_gradient(shared, local):
    """The shared network's gradient must be the mean over the ranks of the local one's."""
    for mine, alone in zip(shared.parameters(), local.parameters(), strict=True):
        distributed.all_reduce(alone.grad)
        torch.testing.assert_close(mine.grad, alone.grad / 2)
        mine.grad = alone.grad = None


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for constraint in CONSTRAINTS:
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
        local = nn.Linear(3, 2), gan.Critic(network, constraint, two_sided=True, rng=0)
        generator, critic = copy.deepcopy(local)
        critic.network = DistributedDataParallel(critic.network)
        shared = DistributedDataParallel(generator), critic
        torch.manual_seed(1 + rank)
        for _ in range(2):
            real, noise = segment(rank, 8), torch.randn(8, 3)
            for make, judge in (shared, local):
                with torch.no_grad():
                    fake = make(noise)
                judge.critic_loss(real, fake).backward()
            assert_mean_gradient(shared[1], local[1])
            for make, judge in (shared, local):
                judge.generator_loss(make(noise)).backward()
                gan.minibatch_energy_distance(real, make(noise)).backward()
                gan.sinkhorn_loss(real, make(noise), epsilon=0.5).backward()
            assert_mean_gradient(shared[0], local[0])

        gan.WGAN(*shared, 3, batch_size=8, critic_steps=2, rng=rank).fit(real, 3)
        mine = torch.cat([p.detach().flatten() for part in shared for p in part.parameters()])
        first = mine.clone()
        distributed.broadcast(first, 0)
        assert torch.equal(mine, first)
    distributed.destroy_process_group()
    # The wrapped modules keep gloo's threads alive. One that drops its last tensor while Python is
    # finalising aborts the process, so leave without finalising. A failure has raised by now.
    os._exit(0)


def test_losses_under_distributed_data_parallel(tmp_path):
    torch.multiprocessing.spawn(run_rank, (tmp_path / "store",), nprocs=2)
