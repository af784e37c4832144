"""The other SVM estimators beside their peers: python -m benchmarks.family [ESTIMATOR ...] [SET ...]."""

import contextlib
import sys
from functools import partial

import numpy as np
from sklearn import svm

import karush as ks
from benchmarks.measure import format_ratios, print_header, print_row
from benchmarks.sets import load_dataset
from benchmarks.solvers import PEER_TIMEOUT_SECONDS, find_fastest_peer, measure_fit, prepare_dataset

MAX_ROWS = 10_000
CLASSIFICATION_SETS = (["svmguide1", "phoneme", "spambase"], ["satimage", "phishing", "magic"])
# For each estimator: its parameter, then (set, value) pairs of the tuned half and of the held-out half.
# A regression set with ":column" predicts that column from the others, as few public sets are large enough.
CASES = {
    "SVR": (
        "C",
        [("regression/compactiv", 1.0), ("regression/ccpp", 1.0), ("regression/ccpp", 10.0)],
        [("regression/casp", 1.0), ("satimage:17", 1.0), ("satimage:17", 10.0), ("phoneme:0", 1.0)],
    ),
    "NuSVC": ("nu", *([(name, nu) for name in names for nu in (0.35, 0.5)] for names in CLASSIFICATION_SETS)),
    "OneClassSVM": (
        "nu",
        *([(name, nu) for name in names for nu in (0.1, 0.5)] for names in CLASSIFICATION_SETS),
    ),
}
PEERS = {"scikit-learn": svm}
with contextlib.suppress(ImportError):  # it comes with the extra "bench", and has no OneClassSVM
    import sklearnex.svm

    PEERS = {"intelex": sklearnex.svm, **PEERS}


def prepare_regression(name):
    """Standardised rows and targets."""
    name, _, column = name.partition(":")
    X, y = load_dataset(name)
    if column:
        y = X[:, int(column)]
        X = np.delete(X, int(column), axis=1)
    return X[:MAX_ROWS], ((y - y.mean()) / y.std())[:MAX_ROWS]


def fit_estimator(estimator_class, parameter, value, X, y, _):
    model = estimator_class(**{parameter: value}).fit(X, y)
    return lambda: getattr(model, "certificate_", True)


def measure_ratio(estimator, parameter, name, value):
    X, y = prepare_regression(name) if estimator == "SVR" else prepare_dataset(name, MAX_ROWS)
    fit = partial(fit_estimator, partial(getattr(ks, estimator), tol=1e-9), parameter, value)
    karush_run = measure_fit(fit, X, y, value, warm_up_row_count=6000)
    peers = {
        peer: partial(fit_estimator, partial(getattr(module, estimator), cache_size=2000), parameter, value)
        for peer, module in PEERS.items()
        if hasattr(module, estimator)
    }
    peer, peer_run = find_fastest_peer(peers, X, y, value, PEER_TIMEOUT_SECONDS)
    ratio = min(peer_run.seconds, PEER_TIMEOUT_SECONDS) / karush_run.seconds
    certificate = karush_run.result
    gap = f"{certificate.relative_gap:.0e}" if certificate and certificate.optimal else "not certified"
    print_row(
        name, f"{len(y):,}×{X.shape[1]}", f"{value:g}", karush_run, gap, f"{peer} {peer_run}", f"{ratio:.1f}"
    )
    return ratio


def main(arguments=()):
    names = [name for name in arguments if name not in CASES]
    for estimator in [name for name in arguments if name in CASES] or CASES:
        parameter, *halves = CASES[estimator]
        print_header(estimator, "set", "shape", parameter, "karush", "its gap", "fastest peer", "ratio")
        tuned, held_out = (
            [measure_ratio(estimator, parameter, *case) for case in cases if not names or case[0] in names]
            for cases in halves
        )
        print(f"\n{estimator}: tuned on {format_ratios(tuned)}; held out {format_ratios(held_out)}")


if __name__ == "__main__":
    main(sys.argv[1:])
