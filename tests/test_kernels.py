"""The sliced Wasserstein kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks.pairwise_workloads import clouds
from kantor.kernels import SlicedKernel

KERNELS = ["rbf", "laplacian", "linear", "poly"]


@pytest.mark.parametrize("kernel", KERNELS)
def test_gram_matrices_are_positive_and_prediction_uses_the_same_directions(rng, kernel):
    xs, a = clouds(rng, 40, 1, 12, 3)
    model = SlicedKernel(kernel, projections=8)
    gram = model.fit_transform(xs, weights=a)
    assert np.linalg.eigvalsh(gram).min() > -1e-12 * gram.max()
    assert_allclose(model.transform(xs[5:9], weights=a[5:9]), gram[5:9], atol=1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_are_those_of_the_sorted_projections(rng, kernel):
    xs = rng.normal(size=(6, 10, 3)) + 5
    model = SlicedKernel(kernel, gamma=0.7, degree=2, coef0=3, projections=4).fit(xs[:4])
    projected = (xs - xs[:4].mean(axis=(0, 1))) @ model.directions_.T
    features = np.sort(projected, axis=1).reshape(6, -1) / np.sqrt(40)
    apart = np.linalg.norm(features[4:, None] - features[:4], axis=-1)
    linear = 0.7 * features[4:] @ features[:4].T
    expected = np.exp(-0.7 * apart**2), np.exp(-0.7 * apart), linear, (linear + 3) ** 2
    assert_allclose(model.transform(xs[4:]), expected[KERNELS.index(kernel)])


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_default_width_follows_the_scale(rng, kernel):
    xs = rng.normal(size=(9, 5, 2))
    model = SlicedKernel(kernel, rng=0)
    expected, gamma = model.fit_transform(xs), model.gamma_
    assert_allclose(SlicedKernel(kernel, gamma=gamma, rng=0).fit_transform(xs), expected)
    for scale in (1e-170, 1e170):
        assert_allclose(model.fit_transform(xs * scale), expected)


def test_a_kernel_beyond_doubles_is_an_error():
    with pytest.raises(OverflowError, match="lower gamma"):
        SlicedKernel("poly", gamma=1e200).fit_transform([[0], [1]])


def test_machines_learn_shapes_that_share_their_mean(rng):
    stretches = rng.uniform(1, 3, 60)
    xs = [rng.normal(size=(rng.integers(80, 120), 2)) * [s, 1 / s] for s in stretches]
    svm = make_pipeline(SlicedKernel(projections=16, rng=0), SVC(kernel="precomputed"))
    ridge = make_pipeline(svm[0], KernelRidge(0.1, kernel="precomputed"))
    assert cross_val_score(svm, xs, stretches > 2, cv=3).mean() > 0.8
    assert cross_val_score(ridge, xs, stretches - 2, cv=3).mean() > 0.8


@pytest.mark.parametrize("bad", [{"kernel": "x"}, {"gamma": 0}, {"coef0": -1}, {"degree": 0}])
def test_bad_options_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SlicedKernel(**bad).fit([[0], [1]])


def test_the_training_samples_are_told_from_near_copies(rng):
    sets = rng.normal(size=(12, 5, 1))
    queries = np.concatenate([sets, sets[:2] + 1e-6])
    gram = SlicedKernel("laplacian", gamma=1, rng=0).fit(sets).transform(queries)
    squares = (np.sort(queries, axis=1)[:, None] - np.sort(sets, axis=1)) ** 2
    assert_allclose(-np.log(gram), np.sqrt(squares.mean(axis=(2, 3))), rtol=1e-8)
