"""ks.SVCCV beside GridSearchCV(SVC(), n_jobs=-1): 50 values of C and 5 folds. Arguments name other sets."""

import sys
import time

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import karush as ks
from benchmarks.measure import format_ratios
from benchmarks.solvers import prepare_dataset

TUNED = ("german_numer", "svmguide3", "banknote", "svmguide1", "spambase")
HELD_OUT = ("vehicle", "vowel", "a9a")
MAX_ROWS = {"a9a": 1500}
CS = np.logspace(-2, 3, 50)


def time_fit(search, X, y):
    start = time.perf_counter()
    search.fit(X, y)
    return time.perf_counter() - start


def create_searches(Cs):
    return ks.SVCCV(Cs=Cs, cv=5, tol=1e-9), GridSearchCV(SVC(), {"C": Cs}, cv=5, n_jobs=-1)


def main(names):
    print("| data | shape | GridSearchCV, s | SVCCV, s | ratio | largest difference in mean accuracy |")
    print("|---|---|---|---|---|---|")
    ratios = {}
    for name in names:
        X, y = prepare_dataset(name)
        X = X[: MAX_ROWS.get(name)]
        y = y[: MAX_ROWS.get(name)]
        for search in create_searches(CS[::25]):  # compile our loops, and start their workers
            search.fit(X[::2], y[::2])
        svccv, grid_search = create_searches(CS)
        svccv_seconds = time_fit(svccv, X, y)
        grid_seconds = time_fit(grid_search, X, y)
        difference = np.abs(
            svccv.cv_results_["mean_test_score"] - grid_search.cv_results_["mean_test_score"]
        ).max()
        ratios[name] = grid_seconds / svccv_seconds
        shape = "{:,}×{:,}".format(*X.shape)
        times = f"{grid_seconds:.2f} | {svccv_seconds:.2f}"
        print(f"| {name} | {shape} | {times} | {ratios[name]:.1f} | {difference:.1e} |", flush=True)
    tuned = format_ratios([ratio for name, ratio in ratios.items() if name in TUNED])
    held_out = format_ratios([ratio for name, ratio in ratios.items() if name not in TUNED])
    print(f"\n- SVCCV: tuned on {tuned}, held out {held_out}, all {format_ratios(list(ratios.values()))}")


if __name__ == "__main__":
    main(sys.argv[1:] or TUNED + HELD_OUT)
