"""Independent answers for the loss over labels."""

import numpy as np
from scipy.special import expit, kl_div, logsumexp, softmax, xlogy

import kantor

LINKS = {"softmax": softmax, "sigmoid": expit, "exp": np.exp}


def random_targets(rng, rows, labels, tags):
    """Rows of total 1 with `tags` positive entries."""
    is_tag = rng.random((rows, labels)).argsort(axis=1) < tags
    masses = is_tag * rng.uniform(0.1, 1, is_tag.shape)
    return masses / masses.sum(axis=1, keepdims=True)


def dense_solver(logits, target, cost, epsilon=None, tol=1e-9):
    """Losses and gradients by `kantor.solve` on the whole matrix."""
    masses = softmax(np.asarray(logits, float), axis=1)
    target = target / target.sum(axis=1, keepdims=True)
    options = {} if epsilon is None else {"epsilon": epsilon, "tol": tol}
    transport = kantor.solve(cost, masses, target, **options)
    weight = epsilon or 0
    terms = masses * transport.potentials[0] + weight * xlogy(masses, masses)
    entropies = xlogy(masses, masses).sum(axis=1) + xlogy(target, target).sum(axis=1)
    return transport.objective + weight * entropies, terms - masses * terms.sum(1, keepdims=True)


def frogner(masses, target, cost, epsilon, relax=(np.inf, np.inf)):
    """The primal objective, at the plan of plain scaling in the log domain."""
    cost, target = cost[:, target > 0], target[target > 0]
    log_kernel, log_v = -cost / epsilon - 1, np.zeros(len(target))
    row_power, col_power = (1 / (1 + epsilon / penalty) for penalty in relax)
    for _ in range(5000):
        log_u = row_power * (np.log(masses) - logsumexp(log_kernel + log_v, axis=1))
        last, log_v = log_v, col_power * (np.log(target) - logsumexp(log_kernel.T + log_u, axis=1))
        if np.abs(log_v - last).max() < 1e-12:
            break
    else:
        raise AssertionError("the oracle has not converged")
    plan = np.exp(log_u[:, None] + log_kernel + log_v)
    value = (plan * cost).sum() + epsilon * xlogy(plan, plan).sum()
    for penalty, sums, side in zip(
        relax, (plan.sum(1), plan.sum(0)), (masses, target), strict=True
    ):
        value += penalty * kl_div(sums, side).sum() if penalty < np.inf else 0
    return value


def slope(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)
