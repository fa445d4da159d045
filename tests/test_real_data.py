"""Reference optima on public data. These tests skip where the data is absent."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kantor
from benchmarks import datasets


def test_all_dotmark_32_pairs():
    data = datasets.load("dotmark")
    images = data["images32"].reshape(10, 10, -1)
    cost = cdist(datasets.pixels(32), datasets.pixels(32), "sqeuclidean")
    transport = kantor.solve(cost, images[:, :1], images[:, 1:])
    np.testing.assert_array_equal(transport.cost, data["ref_cost32"])
    on_grid = kantor.solve_grid(data["images32"][:, :1], data["images32"][:, 1:], ndim=2)
    np.testing.assert_array_equal(on_grid.cost, data["ref_cost32"])


def test_dotmark_64_pairs():
    data = datasets.load("dotmark")
    images = data["images64"].reshape(10, 10, -1)
    pixels = datasets.pixels(64)
    on_matrix = kantor.solve(cdist(pixels, pixels, "sqeuclidean"), images[:, 0], images[:, 1])
    on_points = kantor.solve_points(pixels, pixels, images[:, 0], images[:, 1])
    np.testing.assert_array_equal(on_matrix.cost, data["ref_cost64"])
    on_grid = kantor.solve_grid(data["images64"][:, 0], data["images64"][:, 1], ndim=2)
    np.testing.assert_array_equal(on_grid.cost, data["ref_cost64"])
    np.testing.assert_array_equal(on_points.cost, data["ref_cost64"])


@pytest.mark.parametrize(
    ("load", "expected"), [(datasets.cytometry, 7.256532294312), (datasets.colours, 0.074471956940)]
)
def test_clouds(load, expected):
    assert kantor.solve_points(*load()).cost == pytest.approx(expected, rel=1e-9)


def test_usps_against_mnist():
    cost = cdist(*datasets.digits(), "sqeuclidean")
    assert kantor.solve(cost / cost.max()).cost == pytest.approx(0.377772593495, rel=1e-9)


@pytest.mark.parametrize(
    ("source", "target", "exact", "entropic"),
    [
        ("caltech", "amazon", 0.166020353773, 0.18836991),
        ("caltech", "webcam", 0.229286131546, 0.24826345),
        ("caltech", "dslr", 0.245737838549, 0.26213043),
        ("amazon", "webcam", 0.245449571875, 0.26405062),
        ("amazon", "dslr", 0.255344493361, 0.27171124),
        ("webcam", "dslr", 0.342770905629, 0.35159572),
    ],
)
def test_office_caltech(source, target, exact, entropic):
    cost = cdist(datasets.office(source), datasets.office(target), "sqeuclidean")
    for scaled in (cost / cost.max(), cost.T / cost.max()):
        assert kantor.solve(scaled).cost == pytest.approx(exact, rel=1e-9)
        assert kantor.solve(scaled, epsilon=0.01).cost == pytest.approx(entropic, rel=1e-6)
        assert kantor.solve(scaled, epsilon=0.01, tol=1e-9).cost == pytest.approx(
            entropic, abs=1e-8
        )
