"""Pictures of plans and geodesics. This module needs matplotlib.

Each function draws on the axes ``ax``, by default pyplot's current ones, and returns them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike, Floats
from kantor._extras import optional_imports
from kantor._host import finite_numbers, non_negative
from kantor._transport import Transport

with optional_imports():
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.patches import StepPatch
    from matplotlib.transforms import Bbox, TransformedBbox

__all__ = ["geodesic", "plan_lines", "plan_matrix"]

# Past this many rows or columns, neighbours are summed into one pixel.
_MOST_PIXELS = 512
# The area, in square points, of a marker of average weight.
_MARKER_AREA = 16


def plan_lines(
    plan: Transport | ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    threshold: float = 1e-3,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw two clouds and a line for each pair that a plan joins, darker for more mass.

    Parameters
    ----------
    plan
        A `kantor.Transport`, or a dense or sparse matrix of shape ``(n, m)``.
    x, y
        Points in the plane. Points on a line are drawn as two rows, ``x`` above ``y``.
    threshold
        Entries under this share of the greatest are left out.
    **style
        For matplotlib's ``LineCollection``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from kantor import plot
    >>> x, y = [[0, 0], [1, 0]], [[1, 1], [0, 1]]
    >>> ax = plot.plan_lines(kantor.solve_points(x, y), x, y, ax=Figure().subplots())
    """
    entries = _read_plan(plan)
    first, second = (
        _in_plane(finite_numbers(x, "x"), "x", 1),
        _in_plane(finite_numbers(y, "y"), "y", 0),
    )
    if entries.shape != (len(first), len(second)):
        raise ValueError(
            f"plan has shape {entries.shape}, but x has {len(first)} points and y has {len(second)}"
        )
    shares = entries.data / entries.data.max()
    shown = shares >= _checks.number(threshold, "threshold")
    segments = np.stack([first[entries.row[shown]], second[entries.col[shown]]], axis=1)
    lines = LineCollection(list(segments), color="0.3", linewidth=0.8, zorder=1)
    lines.set(**({"alpha": shares[shown]} if shown.any() else {}) | style)
    ax = _axes(ax)
    ax.add_collection(lines)
    clouds = zip((first, second), _marginals(entries), ("source", "target"), strict=True)
    for points, sums, label in clouds:
        ax.scatter(points[:, 0], points[:, 1], s=_areas(sums), label=label, zorder=2)
    return ax


def plan_matrix(plan: Transport | ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw a plan as an image, with its row sums at the left and its column sums below.

    Parameters
    ----------
    plan
        As for `plan_lines`. Past 512 rows or columns, neighbours are summed.
    **style
        For matplotlib's ``imshow``.

    Returns
    -------
    Axes
        The two marginals are its last ``patches``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from kantor import plot
    >>> ax = plot.plan_matrix(np.eye(3), ax=Figure().subplots())
    """
    entries = _read_plan(plan)
    rows, cols = entries.shape
    height, width = -(-rows // _MOST_PIXELS), -(-cols // _MOST_PIXELS)
    shape = -(-rows // height), -(-cols // width)
    places = entries.row // height, entries.col // width
    image = sparse.coo_array((entries.data, places), shape).toarray()
    if image.max() > 1e300:  # matplotlib's colour scale needs some room
        raise OverflowError("plan is too large to draw; rescale it")
    extent = -0.5, shape[1] * width - 0.5, shape[0] * height - 0.5, -0.5

    ax = _axes(ax)
    defaults: dict[str, Any] = {
        "cmap": "Greys",
        "aspect": "auto",
        "interpolation_stage": "data",
        "extent": extent,
        "vmin": 0,
    }
    ax.imshow(image, **defaults | style)
    # Ticks would take longer than all the rest, so the labels give the size.
    ax.set(xticks=[], xlabel=ax.get_xlabel() or f"{cols:,} columns")
    ax.set(yticks=[], ylabel=ax.get_ylabel() or f"{rows:,} rows")
    ax.xaxis.set_label_position("top")
    ax.yaxis.set_label_position("right")
    row_sums, col_sums = _marginals(entries)
    _draw_marginal(ax, row_sums, is_left=True)
    _draw_marginal(ax, col_sums, is_left=False)
    return ax


def _draw_marginal(ax: Axes, sums: Floats, *, is_left: bool) -> None:
    """Draw sums in a band outside the axes. Axes of their own would take longer than the image."""
    gap, depth = 0.02, 0.1  # of the axes; a figure's default margins have room for that
    far = -gap - depth
    band = Bbox.from_bounds(*((far, 0, depth, 1) if is_left else (0, far, 1, depth)))
    patch = StepPatch(
        -gap - depth * (sums / sums.max()),
        np.arange(len(sums) + 1) - 0.5,
        baseline=-gap,
        orientation="horizontal" if is_left else "vertical",
        facecolor="C0" if is_left else "C1",
        linewidth=0,
        transform=ax.get_yaxis_transform() if is_left else ax.get_xaxis_transform(),
    )
    ax.add_artist(patch)
    patch.set_clip_box(TransformedBbox(band, ax.transAxes))


def geodesic(
    frames: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    t: ArrayLike | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the stages of a geodesic side by side, on one scale.

    Parameters
    ----------
    frames
        Images of shape ``(k, height, width)`` or signals of shape ``(k, n)``, as from
        `kantor.geometry.interpolate_grid`. With ``weights``, points of shape ``(k, n, 2)`` or
        ``(k, n)``, as from `kantor.geometry.interpolate`.
    weights
        Of the ``n`` points.
    t
        The time to write under each stage.
    **style
        For matplotlib's ``imshow`` or ``scatter``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from kantor import geometry, plot
    >>> path = geometry.interpolate([[0, 0], [1, 0]], [[0, 1], [0, 2]], [0, 0.5, 1])
    >>> ax = plot.geodesic(*path, t=[0, 0.5, 1], ax=Figure().subplots())
    """
    stages = finite_numbers(frames, "frames")
    if stages.ndim not in (2, 3) or stages.size == 0:
        raise ValueError(f"frames must have two or three axes and some entries, got {stages.shape}")
    times = np.empty(0) if t is None else finite_numbers(t, "t")
    if t is not None and times.shape != (len(stages),):
        raise ValueError(f"t must have a time for each of the {len(stages)} frames")
    if weights is None:
        ax, centres = _image_strip(stages.reshape(len(stages), -1, stages.shape[-1]), ax, style)
    else:
        ax, centres = _cloud_strip(stages, non_negative(weights, "weights"), ax, style)
    ax.set_xticks(centres[: len(times)], [f"t = {time:.3g}" for time in times])
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    return ax


def _image_strip(images: Floats, ax: Axes | None, style: dict[str, Any]) -> tuple[Axes, Floats]:
    count, height, width = images.shape
    gap = max(width // 16, 1)
    spaced = np.pad(images, ((0, 0), (0, 0), (0, gap)), constant_values=np.nan)
    ax = _axes(ax)
    defaults: dict[str, Any] = {"cmap": "Greys", "aspect": "equal" if height > 1 else "auto"}
    ax.imshow(np.hstack(list(spaced))[:, :-gap], **defaults | style)
    return ax, np.arange(count) * (width + gap) + (width - 1) / 2


def _cloud_strip(
    stages: Floats, weights: Floats, ax: Axes | None, style: dict[str, Any]
) -> tuple[Axes, Floats]:
    clouds = np.array([_in_plane(stage, "each of frames", 0) for stage in stages])
    if weights.shape != clouds.shape[1:2]:
        raise ValueError(f"weights must have shape {clouds.shape[1:2]}, got {weights.shape}")
    low, high = clouds[..., 0].min(), clouds[..., 0].max()
    offsets = np.arange(len(clouds)) * 1.15 * (high - low or 1.0)
    ax = _axes(ax)
    defaults: dict[str, Any] = {"s": _areas(weights) / 4, "color": "C0"}
    for cloud, offset in zip(clouds, offsets, strict=True):
        ax.scatter(cloud[:, 0] + offset, cloud[:, 1], **defaults | style)
    ax.set_aspect("equal", adjustable="datalim")
    return ax, offsets + (low + high) / 2


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        if not hasattr(ax, "add_collection"):
            raise TypeError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}")
        return ax
    from matplotlib import pyplot

    current: Axes = pyplot.gca()
    return current


def _read_plan(plan: Transport | ArrayLike) -> Any:
    if isinstance(plan, Transport):
        plan = plan.sparse_plan()
    matrix = plan if _arrays.is_sparse(plan) else finite_numbers(plan, "plan")
    if matrix.ndim != 2:
        raise ValueError(f"plan must have shape (n, m), got {matrix.shape}")
    entries = sparse.coo_array(matrix, dtype=np.float64)
    if not (np.isfinite(entries.data).all() and (entries.data >= 0).all() and entries.data.any()):
        raise ValueError("plan must be finite and non-negative, and hold some mass")
    return entries


def _marginals(entries: Any) -> list[Floats]:
    """Return the sums of the rows and of the columns, in units of the greatest entry."""
    shares = entries.data / entries.data.max()
    sides = zip((entries.row, entries.col), entries.shape, strict=True)
    return [np.asarray(np.bincount(ends, shares, size), np.float64) for ends, size in sides]


def _in_plane(points: Floats, name: str, height: float) -> Floats:
    if points.ndim == 1 or points.shape[1:] == (1,):
        return np.column_stack([points, np.full(len(points), height)])
    if points.shape[1:] != (2,):
        raise ValueError(f"{name} must have shape (n,) or (n, 2), got {points.shape}")
    return points


def _areas(weights: Floats) -> Floats:
    shares = weights / (weights.max() or 1.0)
    return np.asarray(_MARKER_AREA * shares / (shares.mean() or 1.0))
