"""The picture that a command's --plot writes. It never touches pyplot, so it needs no display."""

import os
from pathlib import Path

from matplotlib.figure import Figure

from karush.homotopy.result import Path as SolutionPath
from karush.io.atomic import open_atomic
from karush.models.solution import Solution
from karush.plots import curves, multipliers, style
from karush.plots.views import Names

FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "webp")


def check_image_path(file: str | os.PathLike[str]) -> str:
    """The format that the name asks for, if the file can be written. Call it before a long solve."""
    given = Path(file).expanduser()
    image_format = given.suffix[1:].lower()
    target = given.resolve()
    if image_format not in FORMATS:
        raise ValueError(
            f"Cannot tell a picture format from {str(file)!r}. End it in .{', .'.join(FORMATS)}."
        )
    if target.is_dir():
        raise ValueError(f"{file} is a directory. Give the plot another name.")
    if not target.parent.is_dir():
        raise ValueError(f"There is no directory {given.parent} for the plot. Create it, or choose another.")
    if not all(os.access(path, os.W_OK) for path in (target, target.parent) if path.exists()):
        raise ValueError(f"There is no permission to write {file}. Choose another path for the plot.")
    return image_format


def save_plot(result: Solution | SolutionPath, file: str | os.PathLike[str], names: Names = None) -> None:
    """A solution's boundary and staircase, or a path's multipliers and budget."""
    image_format = check_image_path(file)
    figure = Figure()
    left, right = style.create_axes_pair(figure)
    if isinstance(result, SolutionPath):
        curves.path(result, ax=left)
        curves.budget(result, ax=right)
    else:
        multipliers.kkt(result, names=names, ax=(left, right))
    with open_atomic(file) as stream:
        figure.savefig(stream, format=image_format, dpi=130)
