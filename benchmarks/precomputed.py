"""Precomputed and callable kernels, whose whole Gram matrix `ks.SVC` checks.

The peer is scikit-learn's SVC plus one Cholesky factorisation of that matrix, by SciPy and by NumPy.
"""

import sys
from functools import partial

import numpy as np
import scipy.linalg
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import karush as ks
from benchmarks.measure import format_ratios, measure_call, print_header, print_row
from benchmarks.sets import binarize_labels, load_dataset

HALVES = {
    "tuned on": [("spambase", "rbf"), ("magic", "polynomial"), ("phoneme", "rbf")],
    "held out": [("htru2", "laplacian"), ("satimage", "rbf"), ("phishing", "linear")],
}
FACTORIZATIONS = {"SciPy": scipy.linalg.cholesky, "NumPy": np.linalg.cholesky}


def measure_fit(estimator, X, y):
    rows = X[:900, :900] if estimator.kernel == "precomputed" else X[:900]
    return measure_call(partial(estimator.fit, X, y), partial(estimator.fit, rows, y[:900])).seconds


def compare_on_set(name, metric, row_count):
    """Yield the ratios to each factorisation, for the precomputed and the callable kernel."""
    X, y = load_dataset(name)
    rows = np.random.default_rng(0).permutation(len(y))[:row_count]
    X = X[rows]
    y = binarize_labels(y[rows])
    function = pairwise.kernel_metrics()[metric]
    K = function(X)
    definite = K + 1e-8 * np.diag(K.diagonal())
    factor_times = [measure_call(partial(f, definite), lambda: None).seconds for f in FACTORIZATIONS.values()]
    for label, kernel, given in (("precomputed", "precomputed", K), ("callable", function, X)):
        ours = measure_fit(ks.SVC(kernel=kernel, tol=1e-9), given, y)
        theirs = measure_fit(SVC(kernel=kernel, cache_size=2000), given, y)
        ratios = [(theirs + seconds) / ours for seconds in factor_times]
        print_row(name, metric, label, *(f"{value:.3g}" for value in (ours, theirs, *factor_times, *ratios)))
        yield ratios


def main(row_count=4000):
    ks.SVC(kernel="precomputed").fit(np.eye(900), np.arange(900) % 2)  # loads numba once for all processes
    columns = [f"{kind} {library}" for kind in ("Cholesky (s),", "ratio,") for library in FACTORIZATIONS]
    print_header("Checked kernels", "set", "kernel", "given as", "karush (s)", "SVC (s)", *columns)
    results = {
        half: [ratios for case in cases for ratios in compare_on_set(*case, row_count)]
        for half, cases in HALVES.items()
    }
    print()
    for half, rows in results.items():
        by_library = zip(FACTORIZATIONS, zip(*rows, strict=True), strict=True)
        summaries = [f"{library} {format_ratios(ratios)}" for library, ratios in by_library]
        print(f"- On the sets {half}, with the factorisation of {', '.join(summaries)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
