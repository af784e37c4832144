"""Pictures of solutions, kernels, losses and paths. Each takes `ax=` and changes no matplotlib setting."""

from karush.plots.curves import bounds, budget, gap, losses, path
from karush.plots.decisions import boundary, probabilities
from karush.plots.duality import dual_function, sensitivity
from karush.plots.geometry import distance, hulls, overlap
from karush.plots.kernels import eigenvalues, feature_map, gram
from karush.plots.multipliers import kkt, staircase

__all__ = [
    "boundary",
    "bounds",
    "budget",
    "distance",
    "dual_function",
    "eigenvalues",
    "feature_map",
    "gap",
    "gram",
    "hulls",
    "kkt",
    "losses",
    "overlap",
    "path",
    "probabilities",
    "sensitivity",
    "staircase",
]
