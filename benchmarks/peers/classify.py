"""The estimators beside the same objective, from the same start, written by hand in torch."""

from functools import partial

import numpy as np
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from kantor.classify import LabelDistributionLearner, WassersteinClassifier
from kantor.losses import OrdinalCost, wasserstein_loss

from .losses import quick_time, torch_gather
from .timing import milliseconds

#: Rows, features and labels.
SIZES = [(300, 8, 5), (3000, 60, 12), (30_000, 60, 12)]
ALPHA = 1e-3
EPSILON = 0.1


def data(rng, rows, features, labels, shared=1):
    """Features with a `shared` part, and distributions over the labels that follow them."""
    X = rng.normal(size=(rows, features)) + shared * rng.normal(size=(rows, 1))
    logits = X @ rng.normal(size=(features, labels)) * 2 / np.sqrt(features)
    return X, softmax(logits + 0.5 * rng.normal(size=logits.shape), axis=1)


def fit_by_hand(X, labels, losses):
    """Minimise each loss in turn by torch's L-BFGS, until a step gains less than their `tol`."""
    X = torch.from_numpy(X)
    weights = torch.zeros(X.shape[1], labels, dtype=X.dtype, requires_grad=True)
    bias = torch.zeros(labels, dtype=X.dtype, requires_grad=True)

    def closure(loss):
        weights.grad = bias.grad = None
        value = loss(torch.addmm(bias, X, weights)) + ALPHA / 2 * weights.square().sum()
        value.backward()
        return value

    options = {"tolerance_change": 1e-6, "history_size": 10, "line_search_fn": "strong_wolfe"}
    for loss in losses:
        torch.optim.LBFGS([weights, bias], max_iter=1000, **options).step(partial(closure, loss))
    return weights.detach().numpy().T, bias.detach().numpy()


def scaling_loss(kernel, target, v, logits):
    """Frogner's iteration from the last scalings `v`, to an error of 1e-6 or 1,000 sweeps."""
    log_masses = logits.log_softmax(dim=1)
    masses = log_masses.exp()
    with torch.no_grad():
        for sweep in range(1, 1000):
            sums = (masses / (v @ kernel.T)) @ kernel
            if sweep % 10 == 0 and (v * sums - target).abs().sum(dim=1).max() <= 1e-6:
                break
            torch.div(target, sums, out=v)
        f = log_masses - (v @ kernel.T).log()
    return EPSILON * ((masses * f).sum() + torch.xlogy(target, v).sum()) / len(logits)


def expected_cost(y, cost):
    columns = torch.from_numpy(cost.matrix().T.copy())
    return partial(torch_gather, columns, target=torch.from_numpy(y))


def compare(name, model, X, target, loss):
    """Time a fit, and check that the objective is as low as the peer's."""
    seconds, _ = quick_time(partial(model.fit, X, target))
    start = partial(torch.nn.functional.cross_entropy, target=torch.from_numpy(target))
    cost = model.cost_
    labels = len(model.intercept_)
    peer_seconds, peer = quick_time(partial(fit_by_hand, X, labels, [start, loss(cost)]))
    ours, theirs = (
        wasserstein_loss(X @ coef.T + intercept, target, cost, epsilon=model.epsilon)
        + ALPHA / 2 * (coef**2).sum()
        for coef, intercept in [(model.coef_, model.intercept_), peer]
    )
    assert ours <= theirs + 1e-3 * abs(theirs), (ours, theirs)
    row(name, (*X.shape, labels), peer_seconds, seconds)


def row(name, size, peer_seconds, seconds):
    times = f"{milliseconds(peer_seconds)} | {milliseconds(seconds)} | {peer_seconds / seconds:.1f}"
    print(f"| {name} | {' x '.join(f'{n:,}' for n in size)} | {times} |", flush=True)


def estimators(seed):
    print("\nThe estimators\n\n| call | rows x features x labels | peer, ms | kantor, ms | ratio |")
    print("| --- | --- | ---: | ---: | ---: |")
    fit_by_hand(np.eye(2), 2, [torch.sum])  # The optimiser's first use imports much of torch.
    for size in SIZES:
        model = WassersteinClassifier(OrdinalCost(size[2]), alpha=ALPHA)
        for name, shared in {", uncorrelated": 0, "": 1}.items():
            X, masses = data(np.random.default_rng(seed), *size, shared)
            y = masses.argmax(axis=1)
            compare(f"`WassersteinClassifier.fit`{name}", model, X, y, partial(expected_cost, y))

        def entropic(cost, masses=masses[: size[0] // 10]):
            kernel = torch.from_numpy(np.exp(-cost / EPSILON))
            return partial(scaling_loss, kernel, torch.from_numpy(masses), torch.tensor(masses))

        peer = LogisticRegression().fit(X[:300], y[:300])
        times = [quick_time(partial(each.predict_proba, X))[0] for each in (peer, model)]
        row("`predict_proba`", size, *times)
        if size is SIZES[-1]:
            continue
        learner = LabelDistributionLearner(alpha=ALPHA, epsilon=EPSILON)
        # Few rows, since the peer is slow. It is given the learned cost.
        tenth = X[: size[0] // 10], masses[: size[0] // 10]
        compare("`LabelDistributionLearner.fit`", learner, *tenth, entropic)


SUITES = {"classifiers": estimators}
