"""What a kernel does to the rows: a feature map in 3-D, the Gram matrix and its eigenvalues."""

from collections.abc import Callable
from itertools import product
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D  # type: ignore[import-untyped]
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, to_dense
from karush.core.data import Data, as_matrix, get_precision
from karush.formulations import Penalized
from karush.kernels.definitions import Clipped, Kernel, KernelLike, Precomputed, as_kernel
from karush.kernels.mercer import make_semidefinite, mercer
from karush.plots import style, views
from karush.plots.views import Names
from karush.solvers.solving import solve

MAX_ROWS = 1000


def feature_map(
    phi: Callable[[Matrix], Matrix] | Kernel,
    X: Matrix,
    y: ArrayLike,
    *,
    lam: float = 100.0,
    names: Names = None,
    ax: Axes3D | None = None,
) -> Axes3D:
    """Plot the rows φ(x) in 3-D, with the flat boundary of `Penalized(lam)` on them.

    Constant features are left out. Unless three remain, the axes are two principal components and f.

    Parameters
    ----------
    phi : callable or Kernel
        A function of the rows, or a kernel with finitely many features.
    X : array-like or sparse matrix of shape (n, p)
        The rows.
    y : array-like of shape (n,)
        The labels, of two classes.
    lam : float, default 100
        The coefficient of the slack.
    names : sequence of str, optional
        A name for each feature.
    ax : mpl_toolkits.mplot3d.Axes3D, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    mpl_toolkits.mplot3d.Axes3D
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `ax` is not 3-D, or `names` has the wrong length.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> X, y = ks.load("xor")
    >>> ax = ks.plots.feature_map(ks.features.interaction, X, y, ax=Figure().add_subplot(projection="3d"))
    >>> ax.get_zlabel()
    'feature 3'
    """
    if ax is not None and getattr(ax, "name", None) != "3d":
        raise ValueError('ax must be 3-D, as from figure.add_subplot(projection="3d").')
    Phi = to_dense(as_matrix(phi.features(X) if isinstance(phi, Kernel) else phi(X), "phi(X)"))
    data = Data.from_arrays(Phi, y)
    varying = np.flatnonzero(np.ptp(Phi, axis=0))
    if names is not None and len(names) != Phi.shape[1]:
        raise ValueError(f"names has {len(names)} entries for {Phi.shape[1]} features. Give each one name.")
    rows = style.sample_rows(data.codes)
    solution = solve(Penalized(lam=lam), Phi[rows], data.codes[rows])
    ax = cast(Axes3D, style.get_axes(ax, projection="3d"))
    f = solution.decision_function(Phi[rows])
    if len(varying) == 3:
        points = Phi[rows][:, varying]
        normal = np.asarray(solution.beta)[varying]
        labels = [
            f"feature {j + 1}" if names is None else style.truncate_text(names[j], 30)
            for j in varying.tolist()
        ]
    else:
        points = np.column_stack([views.compute_components(Phi[rows], 2, f), f])
        normal = np.array([0, 0, 1.0])
        labels = ["component 1", "component 2", "f(x)"]
    box = views.compute_limits(points)
    ax.computed_zorder = False
    if len(corners := _intersect_plane_with_box(box, normal, f[0] - points[0] @ normal)):
        options = {"facecolor": (style.GREY, 0.3), "edgecolor": style.BLACK, "label": "boundary f = 0"}
        ax.add_collection3d(Poly3DCollection([corners], zorder=1, clip_on=False, **options))
        _set_edge_on_view(ax, normal * (box[:, 1] - box[:, 0]))
    for code in (0, 1):
        options = {"marker": style.get_marker(code), "mfc": style.get_colour(code), "mec": style.BLACK}
        ax.plot(*points[data.codes[rows] == code].T, ls="", ms=5, mew=0.5, **options)
    ax.set(xlim=box[0], ylim=box[1], zlim=box[2])
    ax.set_box_aspect((1, 1, 1), zoom=0.9)
    ax.locator_params(nbins=4)
    ax.set_zlabel(labels[2], parse_math=False)
    title = "In feature space the boundary is flat" + style.format_sample_note(len(rows), len(Phi))
    return style.label_axes(ax, labels, title, style.create_legend(data.classes))


def _intersect_plane_with_box(box: Array, normal: Array, offset: float) -> Array:
    """The corners, in order, of the polygon in which the plane cuts the box."""
    intersections = []
    for axis in np.flatnonzero(normal):
        for others in product(*np.delete(box, axis, axis=0)):
            point = np.insert(others, axis, 0.0)
            point[axis] = -(offset + point @ normal) / normal[axis]
            if box[axis, 0] <= point[axis] <= box[axis, 1]:
                intersections.append(point)
    if len(intersections) < 3:
        return np.empty((0, 3))
    flat = np.delete(
        intersections - np.mean(intersections, axis=0), np.abs(normal * np.ptp(box, axis=1)).argmax(), axis=1
    )
    return np.array(intersections)[np.argsort(np.arctan2(*flat.T))]


def _set_edge_on_view(ax: Axes3D, normal: Array) -> None:
    """Turn the box until the plane is seen almost edge on, so that the classes fall on its two sides."""
    elevation, azimuth = np.meshgrid(
        np.radians(np.arange(12, 36)), np.radians(np.r_[-155:-114, -65:-24, 25:66, 115:156])
    )
    view_directions = np.stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], axis=-1
    )
    angle_error = np.abs(np.abs(view_directions @ normal) / np.linalg.norm(normal) - 0.06)
    best = np.argmin(angle_error + 0.01 * np.abs(azimuth + 1))
    ax.view_init(np.degrees(elevation.flat[best]), np.degrees(azimuth.flat[best]))


def gram(kernel: KernelLike, X: Matrix, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the Gram matrix K(xᵢ, xⱼ) of up to 1,000 rows.

    Parameters
    ----------
    kernel : Kernel, str or callable
        The kernel K.
    X : array-like or sparse matrix of shape (n, p)
        The rows.
    y : array-like of shape (n,), optional
        Labels by which to sort the rows, so that a suitable kernel shows blocks.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `X` is invalid, or is not square for a precomputed kernel.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> ax = ks.plots.gram("linear", [[1], [2]], ax=Figure().add_subplot())
    >>> ax.images[0].get_array().tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    kernel = as_kernel(kernel)
    matrix = as_matrix(X)
    n = matrix.shape[0]
    data = None if y is None else Data.from_arrays(matrix, y, target_type="multiclass")
    codes = np.zeros(n, dtype=int) if data is None else data.codes
    rows = style.sample_rows(codes, MAX_ROWS)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    K = kernel.unwrapped(_select_kernel_rows(kernel, matrix, rows))
    K = make_semidefinite(K, get_precision(X), clip=True)[0] if isinstance(kernel, Clipped) else K
    ax = style.get_axes(ax)
    image = ax.imshow(K, cmap="cividis")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="K(xᵢ, xⱼ)")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    if data is not None and len(data.classes) <= style.MAX_LEGEND_CLASSES:
        counts = np.bincount(codes[rows])
        names = [style.truncate_text(name, 36 // len(counts)) for name in data.classes]
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(np.cumsum(counts) - (counts + 1) / 2, names, parse_math=False)
        for edge in np.cumsum(counts)[:-1] - 0.5:
            ax.axhline(edge, color="white", lw=1)
            ax.axvline(edge, color="white", lw=1)
    order = "" if y is None else ", sorted by class"
    title = f"Gram matrix of the {style.describe_kernel(kernel)}" + style.format_sample_note(len(rows), n)
    return style.label_axes(ax, [f"data point j{order}", f"data point i{order}"], title, columns=0)


def eigenvalues(kernel: KernelLike, X: Matrix, *, ax: Axes | None = None) -> Axes:
    """Plot the eigenvalues of the Gram matrix of up to 1,000 rows.

    Mercer's condition fails if one lies below the band of rounding error around 0.

    Parameters
    ----------
    kernel : Kernel, str or callable
        The kernel K.
    X : array-like or sparse matrix of shape (n, p)
        The rows.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `X` is invalid, or is not square for a precomputed kernel.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> ax = ks.plots.eigenvalues("sigmoid", [[1], [2]], ax=Figure().add_subplot())
    >>> ax.get_title().splitlines()[-1]
    'not positive semidefinite on these data points'
    """
    kernel = as_kernel(kernel)
    matrix = as_matrix(X)
    rows = style.sample_rows(np.zeros(matrix.shape[0]), MAX_ROWS)
    is_complete = len(rows) == matrix.shape[0]
    check = mercer(kernel, X if is_complete else _select_kernel_rows(kernel, matrix, rows))
    ax = style.get_axes(ax)
    values = check.eigenvalues[::-1]
    band = check.tolerance or 1.0
    rank = np.arange(1, len(values) + 1)
    negative = values < -band
    ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(band)), linscale=2)
    ax.locator_params(axis="y", numticks=9)
    ax.axhspan(-band, band, color=style.LIGHT_GREY, alpha=0.5, label="zero, to rounding")
    ax.plot(rank[~negative], values[~negative], "o", ms=4, color=style.COLOURS[0], label="not negative")
    if negative.any():
        ax.plot(rank[negative], values[negative], "v", ms=5, color=style.RED, label="negative")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    verdict = f"{'' if check.positive_semidefinite else 'not '}positive semidefinite"
    title = f"The {style.describe_kernel(kernel)} is\n{verdict} on these data points"
    title += style.format_sample_note(len(rows), matrix.shape[0])
    return style.label_axes(ax, ["rank, from the largest", "eigenvalue"], title)


def _select_kernel_rows(kernel: Kernel, X: Matrix, rows: Array) -> Matrix:
    if not isinstance(kernel.unwrapped, Precomputed):
        return X[rows]
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel needs a square X, but its shape is {X.shape}.")
    return X[rows][:, rows]
