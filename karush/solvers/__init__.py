"""Whatever produces a point: the CVXPY back ends, the native and exact solvers, and `solve`."""

from karush.core.deadline import Deadline
from karush.display.progress import ProgressLine

Deadline.create_display = ProgressLine
