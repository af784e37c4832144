"""The overhead of a study for each run: all that is not the timed solve, with the verdicts and the report."""

import tempfile
import time

import cvxpy as cp

import karush as ks
from benchmarks.sets import generate_dataset

DATASET_COUNT = 25
REPEATS = 10


def build_lasso(X, y):
    beta = cp.Variable(X.shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(X @ beta - y) + cp.norm1(beta)))


def measure_study(name, data, solvers):
    compare = ks.compare  # imported before the timer starts
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        study = compare(data, solvers=solvers, tolerances=1e-6, repeats=REPEATS, out=output_directory)
        total = time.perf_counter() - start
    timed = study.to_frame().wall_time.sum()
    overhead = 1000 * (total - timed) / study.ran
    print(f"| {name} | {study.ran} | {timed:.2f} s | {total:.2f} s | {overhead:.1f} ms |")


def main():
    data = {f"set {seed}": generate_dataset(30, 3, seed) for seed in range(DATASET_COUNT)}
    print("| problems | runs | timed in the study | whole study, with its report | overhead a run |")
    print("|---|---|---|---|---|")
    measure_study("Penalized", data, ["OSQP", "native"])
    measure_study(
        "CVXPY lasso", {name: build_lasso(*pair) for name, pair in data.items()}, ["OSQP", "Clarabel"]
    )


if __name__ == "__main__":
    main()
