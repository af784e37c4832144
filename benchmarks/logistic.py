"""Linear models under the L1 penalty, and linear logistic regression, beside their peers.

python -m benchmarks.logistic [l1-logistic | l1-hinge | l2-logistic ...] [SET ...]
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import karush as ks
from benchmarks.measure import format_ratios, measure_call, print_header, print_row
from benchmarks.sets import load_dataset
from benchmarks.solvers import prepare_dataset

TOL = 1e-9
SOFTMAX = ", softmax"  # after a set's name, it keeps all the classes
PEER_TIMEOUT_SECONDS = 1.0  # or six times karush's time, if that is more
MAX_CHOLESKY_UNKNOWNS = 2000
WARM_UP_ROW_COUNT = 300


def fit_liblinear(X, y, ridge):
    LogisticRegression(alpha=ridge, l1_ratio=1, solver="liblinear", tol=1e-6, random_state=0).fit(X, y)


def fit_skglm(X, y, ridge):
    from skglm import SparseLogisticRegression

    SparseLogisticRegression(alpha=ridge / len(y), tol=1e-8, max_iter=200).fit(X, y)


def fit_cvxpy(solver, X, y, ridge):
    ks.HingeLoss(ridge=ridge, penalty="l1").declare(X, y).problem.solve(solver)


def fit_scikit_learn(solver, X, y, ridge):
    LogisticRegression(alpha=2 * ridge, solver=solver, tol=1e-8, max_iter=10_000).fit(X, y)


def list_scikit_learn_solvers(X, y):
    """Not liblinear, which penalises the intercept and has no softmax."""
    is_small = X.shape[1] * len(np.unique(y)) <= MAX_CHOLESKY_UNKNOWNS
    solvers = ["newton-cholesky"] * is_small + ["newton-cg", "lbfgs"]
    return {"scikit-learn": {solver: partial(fit_scikit_learn, solver) for solver in solvers}}


@dataclass(frozen=True)
class Job:
    title: str
    problem: Callable  # from ridge
    ridges: list
    list_peers: Callable  # from X and y, in groups; the ratio is to the fastest of each group
    tuned: list
    held_out: list


JOBS = {
    "l1-logistic": Job(
        "L1 logistic regression",
        partial(ks.Logistic, penalty="l1"),
        [0.1, 3.0],
        lambda X, y: {"liblinear": {"liblinear": fit_liblinear}, "skglm": {"skglm": fit_skglm}},
        ["spambase", "magic", "sms_tfidf", "a9a", "colon"],
        ["phishing", "htru2", "mushrooms", "w8a", "leukemia"],
    ),
    "l1-hinge": Job(
        "L1 hinge loss",
        partial(ks.HingeLoss, penalty="l1"),
        [1.0],
        lambda X, y: {"CVXPY": {name: partial(fit_cvxpy, name) for name in ("PIQP", "CLARABEL", "HIGHS")}},
        ["spambase", "magic", "sms_tfidf", "a9a", "colon"],
        ["phishing", "htru2", "mushrooms", "w8a", "leukemia"],
    ),
    "l2-logistic": Job(
        "Linear logistic and softmax regression",
        ks.KernelLogistic,
        [0.5],
        list_scikit_learn_solvers,
        ["spambase", "magic", "sms_tfidf", "a9a", "colon", "letter" + SOFTMAX, "mnist5k" + SOFTMAX],
        ["phishing", "htru2", "mushrooms", "w8a", "leukemia", "satimage" + SOFTMAX, "shuttle" + SOFTMAX],
    ),
}


def measure_fit(fit, X, y, ridge, summary=lambda _: None, limit=600.0):
    return measure_call(lambda: fit(X, y, ridge), lambda: None, summary, limit)


def find_fastest_peer(group, X, y, ridge, limit):
    """A peer is stopped at the limit, or once it has taken longer than the best before it."""
    results = {}
    rows = np.random.default_rng(0).permutation(len(y))[:WARM_UP_ROW_COUNT]
    for name, fit in group.items():
        fit(X[rows], y[rows], 10.0)  # before the fork, so that imports and compilation happen once
        results[name] = measure_fit(fit, X, y, ridge, limit=limit)
        limit = min(limit, results[name].seconds)
    return min(results.items(), key=lambda item: (item[1].seconds, item[1].outcome == "failed"))


def run_job(job, names):
    def fit_karush(X, y, ridge):
        return ks.solve(job.problem(ridge=ridge), X, y, tol=TOL)

    ratios = {}
    for name in names or job.tuned + job.held_out:
        X, y = load_dataset(name.removesuffix(SOFTMAX)) if name.endswith(SOFTMAX) else prepare_dataset(name)
        groups = job.list_peers(X, y)
        if not ratios:
            print_header(
                job.title, "set", "ridge", "karush", "its gap", *(c for g in groups for c in (g, "ratio"))
            )
        for ridge in job.ridges:
            fit_karush(X, y, ridge)
            run = measure_fit(fit_karush, X, y, ridge, lambda solution: solution.certificate.relative_gap)
            cells = [name, f"{ridge:g}", run, f"{run.result:.0e}"]
            limit = max(PEER_TIMEOUT_SECONDS, 6 * run.seconds)
            for group, members in groups.items():
                peer, peer_run = find_fastest_peer(members, X, y, ridge, limit)
                if peer_run.outcome == "failed":
                    cells += [f"{peer} failed", ""]
                    continue
                is_finished = peer_run.outcome == "finished"
                ratio = (peer_run.seconds if is_finished else limit) / run.seconds
                ratios.setdefault((group, "tuned" if name in job.tuned else "held out"), []).append(ratio)
                cells += [f"{peer} {peer_run}", f"{'' if is_finished else '> '}{ratio:.1f}"]
            print_row(*cells)
    print(
        "\n"
        + "; ".join(f"{group}, {half}: {format_ratios(values)}" for (group, half), values in ratios.items())
    )


def main(arguments=()):
    warnings.simplefilter("ignore")  # the peers' deprecations
    for job in [name for name in arguments if name in JOBS] or JOBS:
        run_job(JOBS[job], [name for name in arguments if name not in JOBS])


if __name__ == "__main__":
    main(sys.argv[1:])
