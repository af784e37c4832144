"""ks.verify against the same forms written by hand in CVXPY and solved by Clarabel.

python -m benchmarks.verify [--lam 1] [--seed 0] [set ...]
"""

import argparse
import sys
import time
from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack
from sklearn.metrics.pairwise import rbf_kernel

import karush as ks
from benchmarks.sets import load_dataset
from karush.core.warning_filters import suppress_warnings

SETS = (
    "esl_mixture heart_scale svmguide1 svmguide3 sonar ionosphere pima german_numer banknote spambase "
    "phoneme phishing mammography eeg_eye htru2 magic skin100k colon leukemia"
)
MODELS = [("linear", "hinge"), ("rbf", "hinge"), ("linear", "logistic"), ("rbf", "logistic")]
MAX_ROWS = 400
ACCURACY = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)  # what verify asks for


def compute_factor(X, kernel):
    if kernel == "linear":
        return X - X.mean(axis=0)
    packed, order, rank, _ = lapack.dpstrf(rbf_kernel(X, gamma=1 / (X.shape[1] * X.var())), lower=1)
    return np.tril(packed[:, :rank])[np.argsort(order)]


def solve_problem(objective, constraints=()):
    with suppress(cp.SolverError), suppress_warnings():
        cp.Problem(objective, list(constraints)).solve(solver="CLARABEL", **ACCURACY)


def solve_directly(X, y, kernel, loss, lam):
    """The solves alone: nothing is certified, compared or recovered."""
    L = compute_factor(X, kernel)
    beta = cp.Variable(L.shape[1])
    beta0 = cp.Variable()
    xi = cp.Variable(len(y))
    a = cp.Variable(len(y))
    m = cp.multiply(y, L @ beta + beta0)
    square = cp.sum_squares(L.T @ cp.multiply(y, a))
    if loss == "logistic":
        solve_problem(cp.Minimize(cp.sum(cp.logistic(-m)) + cp.sum_squares(beta) / (2 * lam)))
        solve_problem(cp.Maximize(cp.sum(cp.entr(a) + cp.entr(1 - a)) - lam * square / 2), [y @ a == 0])
        return
    solve_problem(cp.Minimize(cp.sum_squares(beta) / 2 + lam * cp.sum(xi)), [m >= 1 - xi, xi >= 0])
    budget = len(y) if xi.value is None else np.maximum(xi.value, 0).sum()
    solve_problem(cp.Maximize(cp.sum(a) - square / 2), [a >= 0, a <= lam, y @ a == 0])
    solve_problem(cp.Minimize(cp.norm(beta)), [m >= 1 - xi, xi >= 0, cp.sum(xi) <= budget])
    solve_problem(cp.Minimize(cp.sum(cp.pos(1 - m)) + cp.sum_squares(beta) / (2 * lam)))


def time_both(X, y, kernel, loss, lam):
    """The verdict, and the seconds that each side took."""
    start = time.perf_counter()
    verdict = ks.verify(X, y, lam=lam, kernel=kernel, loss=loss).verdict
    middle = time.perf_counter()
    solve_directly(X, y, kernel, loss, lam)
    return verdict, middle - start, time.perf_counter() - middle


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS.split())
    parser.add_argument("--lam", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    for model in MODELS:  # imports and compilation are not timed
        time_both(*ks.load("moons"), *model, 1.0)
    print(f"Seconds for ks.verify / by hand, on up to {MAX_ROWS} rows, at lam = {options.lam:g}.\n")
    print("| data | " + " | ".join(map(" ".join, MODELS)) + " |\n|---" + "|---" * len(MODELS) + "|")
    results = []
    for name in options.sets:
        for standardize in (True, False):
            X, y = load_dataset(name, standardize)
            rows = np.random.default_rng(options.seed).permutation(len(y))[:MAX_ROWS]
            X = X[rows]
            y = np.where(y[rows] == np.unique(y)[-1], 1.0, -1.0)
            results.append([time_both(X, y, *model, options.lam) for model in MODELS])
            cells = [
                f"{a:.2f} / {b:.2f}" + ("" if v == "equivalent" else f" ({v})") for v, a, b in results[-1]
            ]
            print(f"| {name}{'' if standardize else ', as stored'} | {' | '.join(cells)} |", flush=True)
    seconds = np.array([[cell[1:] for cell in row] for row in results])
    ratios = seconds[..., 0] / seconds[..., 1]
    for label, values in (("median ratio", np.median(ratios, axis=0)), ("worst ratio", ratios.max(axis=0))):
        print(f"| {label} | " + " | ".join(f"{value:.2f}" for value in values) + " |")
    equivalent_count = sum(cell[0] == "equivalent" for row in results for cell in row)
    print(f"\n{equivalent_count} of {ratios.size} are equivalent.")


if __name__ == "__main__":
    main(sys.argv[1:])
