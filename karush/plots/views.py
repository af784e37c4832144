"""Two coordinates for rows of any dimension, and the level lines of f among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from scipy.linalg import orth

from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.core.data import Data
from karush.plots.style import truncate_text

Names = Sequence[str] | None
RESIDUAL_COMPONENT_LABEL = "the direction of widest remaining spread"
COMPONENT_LABELS = ["principal component 1", "principal component 2"]
MAX_KERNEL_EVALUATIONS = 3e8  # kernel values for one picture


def get_column_labels(data: Data, names: Names) -> list[str]:
    """Labels for the first two columns."""
    p = data.X.shape[1]
    names = data.columns if names is None else names
    if names is not None and len(names) != p:
        raise ValueError(f"names has {len(names)} entries for {p} columns. Give each column one name.")
    return ["x₁", "x₂"] if names is None else [truncate_text(name, 50) for name in list(names)[:2]]


def compute_components(X: Matrix, count: int, orthogonal_to: Array | None = None) -> Array:
    """The leading principal components of the rows, less whatever `orthogonal_to` explains of them.

    The power method needs only products with X, so wide sparse rows stay sparse.
    """
    X = X if is_sparse(X) else X - X.mean(axis=0)
    unit = float(abs(X).max()) or 1.0
    X = X / unit
    components = [np.ones(X.shape[0])]
    if orthogonal_to is not None:
        components.append(_normalize(orthogonal_to - orthogonal_to.mean()))
    for _ in range(count):
        known = orth(np.column_stack([_normalize(column) for column in components]))
        scores = np.random.default_rng(0).normal(size=X.shape[0])
        for _ in range(30):
            scores = X @ _normalize(X.T @ (scores - known @ (known.T @ scores)))
        scores -= known @ (known.T @ scores)
        components.append(scores * (np.abs(scores).max() > 1e-9))
    return np.column_stack(components[-count:]) * unit


def _normalize(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def project_side_view(X: Matrix, f: Array) -> Array:
    """f upwards, so that the boundary and the margins are exact level lines in any dimension."""
    return np.column_stack([to_dense(X) if X.shape[1] == 1 else compute_components(X, 1, f), f])


def compute_limits(points: Array, pad: float = 0.1) -> Array:
    """A row (low, high) for each column."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    padding = np.where(high > low, pad * (high - low), np.maximum(1, 1e-6 * np.abs(high)))
    return np.column_stack([low - padding, high + padding])


def set_limits(ax: Axes, points: Array) -> Array:
    """Set the limits, with right angles kept unless the columns' units are far apart."""
    box = compute_limits(points)
    sides = box[:, 1] - box[:, 0]
    if sides.max() <= 6 * sides.min():
        box += np.outer(np.maximum(0.75 * sides.max() - sides, 0), [-0.5, 0.5])
        ax.set_aspect("equal")
    ax.set(xlim=box[0], ylim=box[1])
    return box


@dataclass(frozen=True)
class Grid:
    """A function's values over a rectangle."""

    x: Array
    y: Array
    values: Array

    @classmethod
    def from_function(cls, function: Callable[[Array], Array], box: Array, side: int | None = None) -> Grid:
        if side is None:
            side = int(
                np.clip(np.sqrt(MAX_KERNEL_EVALUATIONS / (1 + np.size(getattr(function, "c", 0)))), 50, 200)
            )
        x, y = np.meshgrid(*np.linspace(box[:, 0], box[:, 1], side).T)
        values = function(np.column_stack([x.ravel(), y.ravel()]))
        return cls(x, y, values.reshape(side, side, *values.shape[1:]))

    def find_contours(self, level: float) -> list[Array]:
        """The curves on which the function has this value."""
        generator = contour_generator(self.x, self.y, self.values, line_type="Separate")
        return cast(list[Array], generator.lines(level))


def compute_slack_segments(
    points: Array, y: Array, xi: Array, margins: Sequence[list[Array]], beta: Array | None
) -> Array:
    """From each row with ξ > 0 to its own class's margin.

    For a linear f that is along β. Otherwise it is to the nearest point of `margins`, the curves f = ∓1.
    """
    points = points[xi > 0]
    y = y[xi > 0]
    xi = xi[xi > 0]
    ends = points.copy()
    if beta is not None:
        ends += np.outer(y * xi, beta / (beta @ beta or np.inf))
    else:
        for mask, curves in zip((y < 0, y > 0), margins, strict=True):
            if curves and mask.any():
                vertices = np.concatenate(curves) @ [1, 1j]
                nearest = vertices[np.abs((points[mask] @ [1, 1j])[:, None] - vertices).argmin(axis=1)]
                ends[mask] = np.column_stack([nearest.real, nearest.imag])
    return np.stack([points, ends], axis=1)
