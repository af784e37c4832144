"""Platt's probabilities without his offset: P = σ(slope·f) is ½ exactly where the prediction changes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from karush.core.arrays import Array, find_distinct_rows
from karush.core.data import Data
from karush.core.errors import NoSolutionError
from karush.estimators.solving import DualSolution, FitSettings, solve_problem
from karush.formulations import Formulation
from karush.kernels.spaces import build_space

FOLD_COUNT = 5
LOG_ODDS_RANGE = (1e-3, 1e9)  # at the largest |f|


def compute_held_out_values(
    problem: Formulation, data: Data, solution: DualSolution, settings: FitSettings
) -> Array:
    """f at each row, from a fit that did not see it."""
    X = data.active_X
    folds = _assign_folds(data)
    f = np.zeros(len(data.y))
    for fold in np.unique(folds):
        is_train = folds != fold
        fit = solution
        if len(np.unique(data.y[is_train])) == 2:  # a class of one row cannot be held out
            train_data = replace(
                data,
                active_indices=data.active_indices[is_train],
                y=data.y[is_train],
                weights=data.weights[is_train],
            )
            with suppress(NoSolutionError):  # nor can a fold without which nu is out of range
                space = build_space(problem.kernel, train_data, indefinite=True)
                fit, _ = solve_problem(problem, space, train_data, settings)
        f[~is_train] = fit.build_function(problem.kernel.unwrapped, data)(X[np.flatnonzero(~is_train)])
    return f


def _assign_folds(data: Data) -> Array:
    """Round robin within each class, in an order that depends on its rows alone. Equal rows stay together."""
    X = data.active_X
    folds = np.zeros(len(data.y), dtype=int)
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    for sign in (-1, 1):
        indices = np.flatnonzero(data.y == sign)
        first, group = find_distinct_rows(X[indices])
        folds[indices] = np.argsort(np.argsort(X[indices[first]] @ direction))[group] % FOLD_COUNT
    return folds


def fit_slope(margins: Array, y: Array, weights: Array) -> float:
    """The most likely slope for the margins y·f, with Platt's targets, which keep it finite."""
    totals = np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum())
    targets = (totals + 1) / (totals + 2)
    unit = np.abs(margins).max() or 1.0
    m = margins / unit

    def compute_gradient(log_slope: float) -> float:
        return weights @ ((expit(np.exp(log_slope) * m) - targets) * m)

    low, high = np.log(LOG_ODDS_RANGE)
    if compute_gradient(low) >= 0:  # f does not predict held-out rows
        return LOG_ODDS_RANGE[0] / unit
    return float(np.exp(high if compute_gradient(high) <= 0 else brentq(compute_gradient, low, high)) / unit)
