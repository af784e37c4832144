"""Drag points in a browser, and watch the boundary, the multipliers and the KKT conditions follow."""

import asyncio
import math
import os
import sys
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from karush import plots
from karush.core.arrays import Matrix, to_dense
from karush.core.data import Data
from karush.core.parameters import check_choice, positive
from karush.io.atomic import open_atomic
from karush.kernels.definitions import Kernel, as_kernel
from karush.plots import style
from karush.plots.views import Names, get_column_labels
from karush.teaching.explorer.page import render_page
from karush.teaching.explorer.recording import record_session
from karush.teaching.explorer.scene import HARD, HINGE, LOGISTIC, MAX_POINTS, Scene
from karush.teaching.explorer.server import serve_session
from karush.teaching.explorer.session import Session, check_kernel

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from karush.teaching.explorer.widget import ExplorerWidget

# Separable, and at lam = 1 with points outside, on and inside the margin.
DEFAULT_X = np.array(
    [
        [[-2.5, 0.5], [-2.0, -1.5], [-1.5, 1.5], [-1.0, -0.5], [0.0, -2.0], [0.25, 0.0]],
        [[0.75, 0.5], [0.0, 2.5], [1.5, 1.5], [2.0, -1.0], [2.5, 0.5], [2.5, 2.0]],
    ]
).reshape(-1, 2)
DEFAULT_Y = np.repeat([-1, 1], 6)


class Explorer:
    """The result of `ks.explore`: a scene that can be shown in a browser or a notebook, or saved as a page.

    Attributes
    ----------
    scene : Scene
        The current points, settings and solution.
    figure : matplotlib.figure.Figure or None
        The figure given to `ks.explore`, which `refresh` redraws.
    """

    def __init__(self, session: Session, figure: Figure | None) -> None:
        self.scene = session.scene
        self.figure = figure
        self._session = session
        self._is_displayed = False
        self.refresh()

    def refresh(self) -> None:
        """Show changes that a program has made to `scene`, in each view and in `figure`."""
        self._session.publish_frame()
        if self.figure is not None:
            self.figure.clear()
            if self.scene.solution is None:
                self.figure.text(0.5, 0.5, self.scene.message, ha="center", wrap=True, parse_math=False)
            else:
                axes = style.create_axes_pair(self.figure)
                plots.kkt(self.scene.solution, names=self._session.layout["columnNames"], ax=axes)

    def show(self, *, port: int = 0, open_browser: bool = True) -> None:
        """Serve the explorer on 127.0.0.1 until Ctrl-C. In a notebook, display the widget and return.

        Parameters
        ----------
        port : int, default 0
            The port to listen on; 0 chooses a free one.
        open_browser : bool, default True
            Whether to open the printed address in the default browser.

        Raises
        ------
        ValueError
            If `port` is not from 0 to 65535.
        OSError
            If the port is in use.
        """
        if not 0 <= port <= 65535:
            raise ValueError(f"port must be from 0 to 65535, but it is {port}.")
        if _get_notebook_shell():
            self._display_widget()
        else:
            asyncio.run(serve_session(self._session, port, open_browser))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained page with the exact path and SMO's steps, which needs no Python.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced only once the new one is complete.

        Raises
        ------
        ValueError
            If the loss is logistic, or a class has no point.
        NotCertifiedError
            If the path cannot be certified as far as the current lam.
        """
        with open_atomic(path) as file:
            file.write(render_page(record_session(self._session)).encode())

    @cached_property
    def _widget(self) -> ExplorerWidget:
        from karush.teaching.explorer.widget import ExplorerWidget  # imports IPython, which is slow

        return ExplorerWidget(self._session)

    def _display_widget(self) -> None:
        from IPython.display import display

        display(self)

    def _display_after_cell(self, shell: InteractiveShell) -> None:
        """Like a pyplot figure, appear below the cell, unless the cell displays this object itself."""

        def display_once() -> None:
            shell.events.unregister("post_execute", display_once)
            if not self._is_displayed:
                self._display_widget()

        shell.events.register("post_execute", display_once)

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, object], dict[str, object]]:
        self._is_displayed = True
        data, metadata = self._widget._repr_mimebundle_() or ({}, {})
        return data | {"text/plain": repr(self)}, metadata

    def __repr__(self) -> str:
        return f"An explorer of {self.scene.problem} on {len(self.scene.y):,} points"


def explore(
    X: Matrix | None = None,
    y: ArrayLike | None = None,
    *,
    lam: float = 1.0,
    kernel: Kernel | str = "linear",
    loss: str = "hinge",
    names: Names = None,
    figure: Figure | None = None,
) -> Explorer:
    """Create an explorer, in which points are dragged and the solution and its KKT conditions follow.

    In a notebook it appears below the cell. A script calls its `show` or `save_html`.

    Parameters
    ----------
    X : array-like of shape (n, 2), optional
        Up to 1,000 points; by default a dozen.
    y : array-like of shape (n,), optional
        Their labels, of two classes.
    lam : float, default 1
        The coefficient of the loss. `math.inf` is the hard margin.
    kernel : Kernel or str, default "linear"
        A linear, polynomial or RBF kernel.
    loss : {"hinge", "logistic"}, default "hinge"
        The loss to start with.
    names : sequence of str, optional
        The names of the two columns.
    figure : matplotlib.figure.Figure, optional
        A figure in which to draw a static picture of the scene.

    Returns
    -------
    Explorer
        With the current points and solution in `scene`.

    Raises
    ------
    ValueError
        If the data or a parameter is outside these limits.

    Examples
    --------
    >>> import karush as ks
    >>> explorer = ks.explore([[0, 0], [2, 0]], [-1, 1])
    >>> explorer.scene.move(1, [4, 0])
    >>> print(f"{explorer.scene.solution.objective:.3f}")
    0.125
    """
    if (X is None) != (y is None):
        raise ValueError('Give both X and y, as in ks.explore(*ks.load("moons")), or neither.')
    data = Data.from_arrays(*((DEFAULT_X, DEFAULT_Y) if X is None else (X, y)))
    scene = _build_scene(data, lam, kernel, loss)
    class_names = [style.format_class_name(data.classes, code) for code in (0, 1)]
    explorer = Explorer(Session(scene, get_column_labels(data, names), class_names), figure)
    if figure is None and (shell := _get_notebook_shell()):
        explorer._display_after_cell(shell)
    return explorer


def _build_scene(data: Data, lam: float, kernel: Kernel | str, loss: str) -> Scene:
    n, p = data.X.shape
    if p != 2:
        raise ValueError(f"The explorer needs two columns, and the data has {p}. Pass two (--columns A,B).")
    if n > MAX_POINTS:
        raise ValueError(f"The explorer takes up to {MAX_POINTS:,} points; pass a sample of the {n:,}.")
    kernel = check_kernel(as_kernel(kernel))
    loss = check_choice("loss", loss, (HINGE, LOGISTIC))
    lam = positive("lam", lam, infinite=True)
    if lam == math.inf:
        if loss == LOGISTIC:
            raise ValueError("The explorer's logistic loss needs a finite lam.")
        loss = HARD
        lam = 1.0
    return Scene(to_dense(data.X).copy(), data.y.copy(), lam, kernel.fit_to_data(data), loss)


def _get_notebook_shell() -> InteractiveShell | None:
    if "ipykernel" not in sys.modules:
        return None
    from IPython import get_ipython

    return get_ipython()
