import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import kantor
from kantor import plot


@pytest.fixture
def ax():
    axes = Figure(figsize=(2, 2)).subplots()
    yield axes
    axes.figure.draw_without_rendering()


def test_lines_join_the_matched_points(ax):
    x, y = [[0, 0], [5, 0]], [[5, 1], [0, 1]]
    assert plot.plan_lines(kantor.solve_points(x, y), x, y, ax=ax, color="red") is ax
    segments = sorted(segment.tolist() for segment in ax.collections[0].get_segments())
    assert segments == [[[0, 0], [0, 1]], [[5, 0], [5, 1]]]


def test_the_matrix_has_its_marginals(ax, rng):
    plan = rng.random((3, 4))
    assert plot.plan_matrix(plan, ax=ax) is ax
    assert_allclose(ax.images[0].get_array(), plan)
    for margin, axis in zip(ax.patches, (1, 0), strict=True):
        values, _, base = margin.get_data()
        sums = plan.sum(axis=axis)
        assert_allclose(abs(values - base), 0.1 * sums / sums.max())


def test_a_large_matrix_keeps_its_mass(ax):
    image = plot.plan_matrix(sparse.eye_array(2000), ax=ax).images[0].get_array()
    assert (image.shape, image.sum()) == ((500, 500), 2000)


def test_a_strip_of_images(ax, rng):
    frames = rng.random((3, 4, 5))
    strip = plot.geodesic(frames, t=[0, 0.5, 1], ax=ax).images[0].get_array()
    assert_allclose(strip[:, 6:11], frames[1])
    assert ax.get_xticklabels()[1].get_text() == "t = 0.5"


def test_the_clouds_of_a_strip_do_not_overlap(ax, rng):
    plot.geodesic(rng.normal(size=(2, 9, 2)), np.ones(9), ax=ax)
    first, second = (cloud.get_offsets()[:, 0] for cloud in ax.collections)
    assert first.max() < second.min()
