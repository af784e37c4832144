"""The two ends of the scale: large problems, and the fixed costs that small ones pay."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.svm import SVC

import karush as ks
from benchmarks.measure import measure_call, print_header, print_row
from benchmarks.sets import generate_dataset, load_dataset


def measure_large_problems():
    print_header("Large problems", "problem", "shape", "time and memory", "gap")
    for name, problem, load_data in [
        ("linear SVM, generated", ks.Penalized(), lambda: generate_dataset(10**5, 25)),
        ("linear SVM, generated", ks.Penalized(), lambda: generate_dataset(10**6, 25)),
        ("RBF SVM, skin100k", ks.Penalized(kernel="rbf"), lambda: load_dataset("skin100k")),
        ("RBF logistic, magic", ks.KernelLogistic(kernel="rbf"), lambda: load_dataset("magic")),
    ]:
        X, y = load_data()
        step = len(y) // 1000
        measurement = measure_call(
            lambda problem=problem, X=X, y=y: ks.solve(problem, X, y, tol=1e-9),
            lambda problem=problem, X=X[::step], y=y[::step]: ks.solve(problem, X, y),
            lambda solution: solution.certificate.relative_gap,
        )
        print_row(name, "{:,}×{}".format(*X.shape), measurement, f"{measurement.result:.0e}")


def make_timed_command(*arguments, **environment):
    def run_command():
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment
        )
        return time.perf_counter() - start

    return run_command


def measure_min_seconds(call, repeats=5):
    return min(timeit.repeat(call, number=1, repeat=repeats))


def measure_fixed_costs(directory):
    print_header("Fixed costs", "job", "karush", "beside", "ratio")

    def print_ratio(job, seconds, peer, peer_seconds):
        print_row(
            job,
            f"{seconds * 1e3:.3g} ms",
            f"{peer} {peer_seconds * 1e3:.3g} ms",
            f"{seconds / peer_seconds:.2f}",
        )

    X, y = generate_dataset(100, 5)
    for kernel in ("linear", "rbf"):
        seconds = measure_min_seconds(lambda kernel=kernel: ks.solve(ks.Penalized(kernel=kernel), X, y), 300)
        print_ratio(
            f"100 rows, {kernel}",
            seconds,
            "`SVC.fit`",
            measure_min_seconds(lambda kernel=kernel: SVC(kernel=kernel).fit(X, y), 300),
        )
    print_ratio(
        "`karush --help`",
        measure_min_seconds(make_timed_command("-m", "karush", "--help")),
        "`import cvxpy`",
        measure_min_seconds(make_timed_command("-c", "import cvxpy")),
    )
    X, y = generate_dataset(100_000, 20)
    pd.DataFrame(np.round(X, 5)).add_prefix("x").assign(y=y).to_csv(directory / "a.csv", index=False)
    dump_svmlight_file(np.round(X, 5), y, str(directory / "a.svm"), zero_based=False)
    for name, reader in (("a.csv", pd.read_csv), ("a.svm", load_svmlight_file)):
        seconds, peer_seconds = (
            measure_min_seconds(lambda read=read, name=name: read(directory / name))
            for read in (ks.load, reader)
        )
        print_ratio(f"load 100,000×20, {name[1:]}", seconds, f"`{reader.__name__}`", peer_seconds)
    time_solve = make_timed_command(
        "-m", "karush", "solve", "moons", "--kernel", "rbf", NUMBA_CACHE_DIR=str(directory / "numba")
    )
    print(
        f"\n- `karush solve moons --kernel rbf` takes {time_solve():.1f} s with compilation, "
        f"then {time_solve():.1f} s."
    )


def main(arguments=()):
    if "small" not in arguments:
        measure_large_problems()
    if "large" not in arguments:
        with tempfile.TemporaryDirectory() as directory:
            measure_fixed_costs(Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:])
