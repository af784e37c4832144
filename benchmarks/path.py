"""The path up to lam = 100, against one fit of scikit-learn's SVC(C=100)."""

from timeit import repeat

from sklearn.svm import SVC

import karush as ks
from benchmarks.sets import load_dataset

LAM_MAX = 100
DATASETS = ("german_numer", "pima", "banknote", "svmguide3")
ROW_COUNT = 1500


def measure_dataset(name):
    X, y = load_dataset(name)
    X = X[:ROW_COUNT]
    y = y[:ROW_COUNT]
    path = ks.path(X, y, kernel=ks.RBF(), lam_max=LAM_MAX)  # also compiles the inner loops
    path_seconds = min(
        repeat(lambda: ks.path(X, y, kernel=ks.RBF(), lam_max=LAM_MAX).breakpoints, number=1, repeat=3)
    )
    svc_seconds = min(repeat(lambda: SVC(C=LAM_MAX).fit(X, y), number=1, repeat=3))
    gap = path.at(lam=LAM_MAX).certificate.relative_gap
    times = f"{path_seconds:.3f} | {svc_seconds:.3f} | {path_seconds / svc_seconds:.1f}"
    return f"| {name} | {len(y):,} | {len(path.events):,} | {times} | {gap:.0e} |"


def main():
    print(
        "| set (standardised, RBF) | rows | events | path (s) | one SVC fit (s) | path in fits | gap at 100 |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in DATASETS:
        print(measure_dataset(name), flush=True)


if __name__ == "__main__":
    main()
