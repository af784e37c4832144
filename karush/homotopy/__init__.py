"""The soft margin's solution for every lam, by a homotopy method."""

from karush.homotopy.history import Event
from karush.homotopy.result import Path
from karush.homotopy.tracing import path

__all__ = ["Event", "Path", "path"]
