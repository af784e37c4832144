"""ks.verify with the RBF kernel on large data, beside one Clarabel solve of one form, the dual.

python -m benchmarks.verify_large
"""

import time

import cvxpy as cp
import numpy as np

import karush as ks
from benchmarks.measure import format_ratios, print_header, print_row
from benchmarks.sets import binarize_labels, load_dataset
from benchmarks.verify import compute_factor

INPUTS = [
    ("german_numer", 1000),
    ("banknote", 1000),
    ("svmguide3", 1243),
    ("dna", 1500),
    ("svmguide1", 2000),
    ("spambase", 2000),
]
LARGEST_INPUT = ("magic", 6000)


def load_sample(name, row_count):
    X, y = load_dataset(name)
    rows = np.random.default_rng(0).permutation(len(y))[:row_count]
    return X[rows], binarize_labels(y)[rows]


def solve_dual(X, y):
    alpha = cp.Variable(len(y))
    square = cp.sum_squares(compute_factor(X, "rbf").T @ cp.multiply(y, alpha))
    cp.Problem(cp.Maximize(cp.sum(alpha) - square / 2), [alpha >= 0, alpha <= 1, y @ alpha == 0]).solve(
        cp.CLARABEL
    )


def time_call(function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def main():
    ks.verify(*load_sample("phoneme", 800), kernel="rbf")  # imports and compilation are not timed
    print_header("verify with a kernel", "set", "rows", "verdict", "karush (s)", "Clarabel (s)", "ratio")
    ratios = []
    for name, row_count in INPUTS:
        X, y = load_sample(name, row_count)
        seconds, report = time_call(ks.verify, X, y, kernel="rbf", tol=1e-9)
        peer_seconds, _ = time_call(solve_dual, X, y)
        ratios.append(peer_seconds / seconds)
        print_row(name, len(y), report.verdict, f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{ratios[-1]:.1f}")
    X, y = load_sample(*LARGEST_INPUT)
    seconds, report = time_call(ks.verify, X, y, kernel="rbf", tol=1e-9)
    print_row(LARGEST_INPUT[0], len(y), report.verdict, f"{seconds:.2f}", "", "")
    print(f"\n{format_ratios(ratios)}")


if __name__ == "__main__":
    main()
