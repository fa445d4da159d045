"""The trainer beside a hand-written loop, OT-GAN beside POT, and the estimate beside exact W1."""

import warnings
from functools import partial

import numpy as np
import ot
import torch
from torch import nn

import kantor
from benchmarks import gan_workloads as workloads
from benchmarks.gan_workloads import EPSILON, LATENT
from kantor import gan

from .losses import quick_time
from .timing import Table, best_time, milliseconds

STEPS = 10
TOL = 1e-4
TERMS = {(0, 2): 1, (0, 3): 1, (1, 2): 1, (1, 3): 1, (0, 1): -2, (2, 3): -2}


def hand_written(data, width, batch_size, constraint):
    """Return a function that takes some steps the usual way, with no checks and no history."""
    generator, critic = workloads.networks(data, width)
    if constraint == "spectral":
        for layer in critic[::2]:
            nn.utils.parametrizations.spectral_norm(layer)
    optimizer = partial(torch.optim.Adam, lr=1e-4, betas=(0.0, 0.9), fused=True)
    if constraint == "clip":
        optimizer = partial(torch.optim.RMSprop, lr=5e-5, foreach=True)
    descent, ascent = optimizer(generator.parameters()), optimizer(critic.parameters())

    def critic_step():
        real = data[torch.randint(len(data), (batch_size,))]
        with torch.no_grad():
            fake = generator(torch.randn(batch_size, LATENT))
        loss = critic(fake).mean() - critic(real).mean()
        if constraint == "gradient_penalty":
            between = fake.lerp(real, torch.rand(batch_size, 1)).requires_grad_()
            (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
            loss = loss + 10 * (slopes.norm(dim=1) - 1).square().mean()
        ascent.zero_grad()
        loss.backward()
        ascent.step()
        if constraint == "clip":
            for parameter in critic.parameters():
                parameter.data.clamp_(-0.01, 0.01)

    def run():
        for _ in range(STEPS):
            for _ in range(5):
                critic_step()
            critic.requires_grad_(False)
            descent.zero_grad()
            (-critic(generator(torch.randn(batch_size, LATENT))).mean()).backward()
            descent.step()
            critic.requires_grad_(True)

    return run


def trainer(seed):
    print("\nA step of the trainer\n\n| problem | constraint | by hand, ms | kantor, ms | cost |")
    print("| --- | --- | ---: | ---: | ---: |")
    for name, make in workloads.TRAINING.items():
        for constraint in ("gradient_penalty", "clip", "spectral"):
            torch.manual_seed(seed)
            problem = *make(), constraint
            ours = partial(workloads.trainer(*problem).fit, problem[0], STEPS)
            peer, own = (best_time(run)[0] / STEPS for run in (hand_written(*problem), ours))
            times = f"{milliseconds(peer)} | {milliseconds(own)}"
            print(f"| {name} | {constraint} | {times} | {own / peer:.2f} |", flush=True)


def cosine_costs(real, fake, embedding):
    halves = nn.functional.normalize(embedding(torch.cat([real, fake]))).chunk(4)
    return [1 - halves[i] @ halves[j].T for i, j in TERMS]


def pot_plan(cost, threshold, method):
    # In single precision the plain kernel underflows at this epsilon.
    weights, cost = np.full(len(cost), 1 / len(cost)), cost.detach().double().numpy()
    with warnings.catch_warnings(action="ignore"):
        return ot.sinkhorn(
            weights, weights, cost, EPSILON, method, numItermax=10**6, stopThr=threshold
        )


def pot_distance(real, fake, embedding, settings):
    terms = zip(TERMS.values(), cosine_costs(real, fake, embedding), settings, strict=True)
    return sum(
        weight * (torch.from_numpy(pot_plan(cost, *setting)).float() * cost).sum()
        for weight, cost, setting in terms
    )


def marginal_error(plan):
    plan = np.asarray(plan, dtype=float)
    return sum(abs(plan.sum(axis) - 1 / len(plan)).sum() for axis in (0, 1))


def loosest_setting(cost):
    """POT stops on the L2 error. Find, untimed, the loosest threshold that meets TOL in L1."""
    for method in ("sinkhorn", "sinkhorn_stabilized"):
        for threshold in TOL / 2 / np.sqrt(2) ** np.arange(12):
            if marginal_error(pot_plan(cost, threshold, method)) <= TOL:
                return threshold, method
    raise AssertionError("POT did not reach the tolerance")


def ot_gan(seed):
    for steps in (0, 300):
        ot_gan_after(steps, seed)


def ot_gan_after(steps, seed):
    with Table(f"A generator step of OT-GAN, after {steps} steps of training", "POT") as table:
        for name, make in workloads.OT_GAN.items():
            torch.manual_seed(seed)
            data, width, batch_size = make()
            generator, embedding = workloads.trained_ot_gan(data, width, steps)
            # With a rate of zero and one seed, every call takes the same step.
            optimizer = torch.optim.Adam(generator.parameters(), lr=0.0)
            parts = generator, embedding, optimizer, data, batch_size

            def step(distance=gan.minibatch_energy_distance, parts=parts, **options):
                torch.manual_seed(seed)
                return workloads.ot_gan_step(*parts, partial(distance, **options))

            settings = []

            def calibrate(real, fake, embedding, settings=settings):
                costs = cosine_costs(real, fake, embedding)
                plans = kantor.solve(torch.stack(costs).detach(), epsilon=EPSILON).plan()
                assert max(map(marginal_error, plans)) <= 1.01 * TOL
                settings += map(loosest_setting, costs)
                return sum(costs).sum()

            step(calibrate)
            seconds, expected = best_time(partial(step, pot_distance, settings=settings))
            table.add(name, seconds, step, partial(np.testing.assert_allclose, expected, atol=1e-3))


def pot_w1(x, y):
    if x.shape[1] == 1:
        return ot.wasserstein_1d(x[:, 0], y[:, 0])
    return ot.emd2([], [], ot.dist(x, y, "euclidean"), numItermax=10**9)


def estimate(seed):
    print("\nNormal against uniform\n")
    print("| n | d | estimate / W1 | estimate, ms | POT, ms | ratio | `kantor.wasserstein`, ms |")
    print("|" + " ---: |" * 7)
    for n, d in [(100, 2), (1000, 2), (1000, 8), (4000, 3), (100_000, 1)]:
        clouds = workloads.unlike_clouds(np.random.default_rng(seed), n, d)
        seconds, value = quick_time(partial(gan.estimate_w1, *clouds, rng=seed))
        own_seconds, exact = quick_time(partial(kantor.wasserstein, *clouds, p=1))
        peer_seconds, expected = quick_time(partial(pot_w1, *clouds))
        np.testing.assert_allclose(exact, expected)
        times = f"{milliseconds(seconds)} | {milliseconds(peer_seconds)}"
        times += f" | {peer_seconds / seconds:.1f} | {milliseconds(own_seconds)}"
        print(f"| {n:,} | {d} | {value / exact:.3f} | {times} |", flush=True)


SUITES = {"wgan": trainer, "otgan": ot_gan, "estimate": estimate}
