"""The loss over labels, forward and backward in torch, beside what one would write by hand."""

import timeit
from functools import partial

import numpy as np
import ot
import torch

from benchmarks import loss_workloads as workloads
from benchmarks.datasets import MissingDataError
from kantor.losses import Tags
from kantor.nn import WassersteinLoss

from .timing import Table, best_time, milliseconds

TOL = 1e-4


def quick_time(function):
    """Like `best_time`, for a table of many cells: one call, then more for 50 ms."""
    start = timeit.default_timer()
    result = function()
    times = [timeit.default_timer() - start]
    while times[0] < 1 and sum(times[1:]) < 0.05:
        times.append(timeit.timeit(function, number=1))
    return min(times), result


def with_gradient(criterion, logits, target):
    logits = logits.detach().requires_grad_()
    loss = criterion(logits, target)
    loss.backward()
    return loss.item(), logits.grad


def pot_loop(columns, logits, target):
    """POT at its best: NumPy arrays, only the target's columns, and potentials for a gradient."""
    masses = logits.softmax(dim=1)
    potentials, total = np.empty(masses.shape), 0.0
    sides = (side.detach().double().numpy() for side in (masses, target))
    for k, (a, b) in enumerate(zip(*sides, strict=True)):
        used = b.nonzero()[0]
        cost = np.ascontiguousarray(columns[used].T)
        _, log = ot.emd(a, b[used], cost, numItermax=10**9, log=True, check_marginals=False)
        potentials[k], total = log["u"], total + log["cost"]
    linear = (masses * torch.from_numpy(potentials)).sum()
    return (linear - linear.detach() + total) / len(logits)


def torch_loop(kernel, epsilon, sweeps, logits, target):
    """Frogner's iteration on a shared kernel, outside autograd, with the gradient from its dual."""
    log_masses = logits.log_softmax(dim=1)
    masses = log_masses.exp()
    with torch.no_grad():
        v = target
        for _ in range(sweeps):
            v = target / ((masses / (v @ kernel.T)) @ kernel)
        f = log_masses - (v @ kernel.T).log()
    return epsilon * ((masses * f).sum() + torch.xlogy(target, v).sum()) / len(logits)


def torch_gather(columns, logits, target):
    """The expected cost, which is the loss for class indices. It checks and ignores nothing."""
    return (logits.softmax(dim=1) * columns[target].movedim(-1, 1)).sum(dim=1).mean()


def sweeps_needed(kernel, logits, target):
    """Count in doubles, outside the timer, so that the loop pays for no stopping test."""
    kernel, masses, target = kernel.double(), logits.double().softmax(dim=1), target.double()
    v, sweeps = target, 0
    while True:
        sums = (masses / (v @ kernel.T)) @ kernel
        if (v * sums - target).abs().sum(dim=1).max() <= TOL:
            return sweeps
        v, sweeps = target / sums, sweeps + 1


def compare(table, name, peer, batch, epsilon=None):
    logits, target, cost = batch
    seconds, (value, gradient) = best_time(partial(with_gradient, peer, logits, target))

    def check(result):
        np.testing.assert_allclose(result[0], value, rtol=TOL if epsilon else 1e-5)
        assert (result[1] - gradient).abs().sum() <= (
            0.02 if epsilon else TOL
        ) * gradient.abs().sum()

    criteria = {n: WassersteinLoss(cost, epsilon=epsilon, threads=n) for n in (None, 1)}
    table.add(
        name, seconds, lambda threads: with_gradient(criteria[threads], logits, target), check
    )


def make_batch(name, make, seed):
    try:
        logits, target, cost = make(np.random.default_rng(seed))
    except MissingDataError as error:
        print(f"| {name} | skipped: {error} |")
        return None
    return torch.from_numpy(logits), torch.from_numpy(target), cost


def exact(seed):
    with Table("The exact loss", "POT") as table:
        for name, make in workloads.EXACT.items():
            if batch := make_batch(name, make, seed):
                columns = np.ascontiguousarray(batch[2].matrix().T)
                compare(table, name, partial(pot_loop, columns), batch)


def classes(seed):
    with Table("The exact loss for class indices", "torch") as table:
        for shape in workloads.CLASSES:
            batch = make_batch(shape, partial(workloads.class_batch, shape=shape), seed)
            columns = torch.tensor(batch[2].matrix().T).float().contiguous()
            compare(table, str(shape), partial(torch_gather, columns), batch)


def entropic(seed):
    for title, problems in {"sparse": workloads.SPARSE, "dense": workloads.DENSE}.items():
        with Table(f"The entropic loss, {title} targets", "torch") as table:
            for name, (make, epsilon) in problems.items():
                if batch := make_batch(name, make, seed):
                    kernel = torch.tensor(np.exp(-batch[2].matrix() / epsilon)).float()
                    sweeps = sweeps_needed(kernel, *batch[:2])
                    peer = partial(torch_loop, kernel, epsilon, sweeps)
                    compare(table, f"{name} ({sweeps} sweeps)", peer, batch, epsilon)


def extreme(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = torch.nn.Linear(workloads.FEATURES, workloads.LABELS)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    features = torch.randn(workloads.BATCH, workloads.FEATURES)
    tags = torch.from_numpy(workloads.extreme_tags(rng))

    def step_time(criterion, target):
        def step():
            optimiser.zero_grad()
            criterion(model(features), target).backward()
            optimiser.step()

        return min(best_time(step)[0] for _ in range(2))

    # Cross-entropy is given one class each, which is its quickest form.
    base = step_time(torch.nn.CrossEntropyLoss(), tags[:, 0].contiguous())
    print(f"\nA training step with {workloads.LABELS:,} labels\n")
    print("| loss | step, ms | over cross-entropy |\n| --- | ---: | ---: |")
    print(f"| cross-entropy | {milliseconds(base)} | 1 |")
    for name, (make, epsilon) in workloads.EXTREME.items():
        seconds = step_time(WassersteinLoss(make(rng), epsilon=epsilon), Tags(tags))
        print(f"| {name} | {milliseconds(seconds)} | {seconds / base:.2f} |", flush=True)


SUITES = {"loss": exact, "class-loss": classes, "entropic-loss": entropic, "extreme-loss": extreme}
