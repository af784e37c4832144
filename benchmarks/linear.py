"""Linear problems: LinearSVC beside scikit-learn's, SlackBudget beside Penalized, and dense rows beside CSR.

Run `python -m benchmarks.linear [linear_svc] [budget] [storage] [small]`. `small` takes one small set.
"""

import sys
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn import svm

import karush as ks
from benchmarks.measure import format_ratios, measure_call, print_header, print_row
from benchmarks.sets import binarize_labels, load_dataset

TOL = 1e-9
MAX_KERNEL_ROWS = 4000
LINEAR_SVC_SETS = {
    "tuned": ["svmguide1", "phoneme", "spambase", "dna", "mushrooms", "sms_tfidf", "magic", "a9a"],
    "held out": ["satimage", "phishing", "mammography", "eeg_eye", "htru2", "letter", "shuttle", "w8a"],
}
BUDGET_SETS = {
    "tuned": ["phoneme", "spambase", "magic", "a9a"],
    "held out": ["satimage", "phishing", "eeg_eye", "htru2"],
}
STORAGE_SETS = {"tuned": ["mushrooms", "a9a"], "held out": ["w8a", "sms_tfidf", "mnist5k"]}


@cache
def load_binary_dataset(name, standardize=True):
    X, y = load_dataset(name, standardize)
    if sp.issparse(X):  # scikit-learn takes only 32-bit indices
        X = sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
    return X, binarize_labels(y)


def measure_fit(fit, X, y):
    """The warm-up is the same call, since each size of problem loads its own compiled code."""
    return measure_call(partial(fit, X, y), partial(fit, X, y), limit=60)


def generate_linear_svc_cases(name):
    X, y = load_binary_dataset(name)
    yield (
        "squared hinge",
        measure_fit(ks.LinearSVC(tol=TOL).fit, X, y),
        measure_fit(svm.LinearSVC().fit, X, y),
    )


def generate_budget_cases(name):
    X, y = load_binary_dataset(name)
    for kernel in ("linear", "rbf"):
        if kernel == "rbf":
            rows = np.random.default_rng(0).permutation(len(y))[:MAX_KERNEL_ROWS]
            X = X[rows]
            y = y[rows]
        penalized = ks.Penalized(lam=3, kernel=kernel)
        # In a process of its own, because the parent must start no threads before it forks.
        call = partial(ks.solve, penalized, X, y, tol=TOL)
        reference = measure_call(call, call, lambda solution: solution.budget)
        problem = ks.SlackBudget(budget=reference.result, kernel=kernel)
        yield kernel, measure_fit(partial(ks.solve, problem, tol=TOL), X, y), reference


def generate_storage_cases(name):
    X, y = load_binary_dataset(name, standardize=False)
    X = sp.csr_array(X / abs(X).max())
    for problem in (ks.Penalized(lam=0.1), ks.Logistic(ridge=5)):
        fit = partial(ks.solve, problem, tol=TOL)
        yield type(problem).__name__, measure_fit(fit, X.toarray(), y), measure_fit(fit, X, y)


PARTS = {
    "linear_svc": (generate_linear_svc_cases, LINEAR_SVC_SETS, "`ks.LinearSVC`", "scikit-learn"),
    "budget": (generate_budget_cases, BUDGET_SETS, "`SlackBudget`", "`Penalized`"),
    "storage": (generate_storage_cases, STORAGE_SETS, "dense rows", "CSR"),
}


def run_part(generate_cases, halves, subject, peer):
    print_header(f"{subject} beside {peer}", "set", "problem", subject, peer, "ratio")
    summaries = []
    for half, names in halves.items():
        ratios = []
        for name in names:
            for label, ours, theirs in generate_cases(name):
                ratios.append(theirs.seconds / ours.seconds)
                print_row(name, label, ours, theirs, f"{ratios[-1]:.2f}")
        summaries.append(f"{half} {format_ratios(ratios) if all(ratios) else 'has a failure'}")
    print(f"\n{subject} beside {peer}: {'; '.join(summaries)}")


def main(arguments=()):
    for part in [part for part in PARTS if part in arguments] or PARTS:
        generate_cases, halves, *labels = PARTS[part]
        run_part(generate_cases, {"tuned": halves["tuned"][:1]} if "small" in arguments else halves, *labels)


if __name__ == "__main__":
    main(sys.argv[1:])
