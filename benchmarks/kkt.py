"""The time of `ks.kkt` beside that of the Clarabel solve whose answer it checks.

Usage: python -m benchmarks.kkt [--sizes N ...] [--problems NAME ...] [--cpu]. A size is the number of
variables, or of data points for a fit; a problem with scalar constraints has one fiftieth as many.
"""

import argparse
import time
import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import karush as ks
from karush.core.interruptible import disable_worker_processes

FEATURE_COUNT = 10
BANDWIDTH = 20


def build_banded_matrix(rng, row_count, column_count):
    """Four random entries in each row, near the diagonal, so that a factorisation stays sparse."""
    rows = np.repeat(np.arange(row_count), 4)
    columns = (rows * column_count // row_count + rng.integers(BANDWIDTH, size=len(rows))) % column_count
    return sp.csr_array((rng.normal(size=len(rows)), (rows, columns)), (row_count, column_count))


def build_margins(rng, n):
    X = rng.normal(size=(n, FEATURE_COUNT))
    y = np.sign(X[:, 0] + rng.normal(size=n))
    beta = cp.Variable(FEATURE_COUNT)
    return beta, cp.multiply(y, X @ beta + cp.Variable())


def build_lp(rng, n):
    A = build_banded_matrix(rng, n // 2, n)
    x = cp.Variable(n)
    return cp.Problem(cp.Minimize(rng.uniform(1, 2, n) @ x), [A @ x == A @ rng.random(n), x >= 0])


def build_sparse_qp(rng, n):
    root = build_banded_matrix(rng, n, n)
    x = cp.Variable(n)
    objective = cp.quad_form(x, root.T @ root + sp.eye_array(n), assume_PSD=True) + rng.normal(size=n) @ x
    return cp.Problem(
        cp.Minimize(objective), [build_banded_matrix(rng, n // 2, n) @ x <= 0.1, cp.sum(x) == 1]
    )


def build_soft_margin(rng, n):
    beta, margins = build_margins(rng, n)
    xi = cp.Variable(n)
    return cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(xi)), [margins >= 1 - xi, xi >= 0])


def build_hinge(rng, n):
    beta, margins = build_margins(rng, n)
    return cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(cp.pos(1 - margins))))


def build_nonnegative_lasso(rng, n):
    x = cp.Variable(n, nonneg=True)
    residuals = build_banded_matrix(rng, n // 2, n) @ x - rng.normal(size=n // 2)
    return cp.Problem(cp.Minimize(cp.sum_squares(residuals) + cp.norm1(x)))


def build_socp(rng, n):
    x = cp.Variable(n)
    groups = cp.reshape(x, (5, n // 5), order="F")
    constraints = [cp.SOC(np.ones(n // 5), groups), build_banded_matrix(rng, n // 4, n) @ x == 0]
    return cp.Problem(cp.Minimize(rng.normal(size=n) @ x), constraints)


def build_logistic(rng, n):
    beta, margins = build_margins(rng, n // 4)  # each point has three auxiliary variables
    return cp.Problem(cp.Minimize(cp.sum(cp.logistic(-margins)) / n + cp.sum_squares(beta) / 100))


def build_scalar_constraints(rng, n):
    count = n // 50
    x = cp.Variable(count + 1)
    constraints = [x[i] + rng.uniform(1, 2) * x[i + 1] >= rng.normal() for i in range(count)]
    return cp.Problem(cp.Minimize(cp.sum_squares(x)), constraints)


BUILDERS = {
    build.__name__.removeprefix("build_"): build
    for build in (
        build_lp,
        build_sparse_qp,
        build_soft_margin,
        build_hinge,
        build_nonnegative_lasso,
        build_socp,
        build_logistic,
        build_scalar_constraints,
    )
}


def measure_problem(name, size, get_time):
    """The seconds of the solve and of the check, and the verdict."""
    problem = BUILDERS[name](np.random.default_rng(0), size)
    start = get_time()
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL)
    solved = get_time()
    report = ks.kkt(problem)
    return solved - start, get_time() - solved, report.verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--problems", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, in this process alone")
    arguments = parser.parse_args()
    if arguments.cpu:
        disable_worker_processes()
    get_time = time.process_time if arguments.cpu else time.perf_counter
    print("| problem | size | solve (s) | kkt (s) | ratio | verdict |\n|---|---|---|---|---|---|")
    for name in arguments.problems:
        measure_problem(name, 200, get_time)  # imports
        for size in arguments.sizes:
            solve, check, verdict = measure_problem(name, size, get_time)
            cells = [
                name.replace("_", " "),
                f"{size:,}",
                f"{solve:.3f}",
                f"{check:.3f}",
                f"{check / solve:.2f}",
            ]
            print(f"| {' | '.join(cells)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
