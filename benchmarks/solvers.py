"""`ks.solve` beside its peers: python -m benchmarks.solvers [JOB ...] [SET ... | quick]."""

import sys
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

import karush as ks
from benchmarks import peers
from benchmarks.measure import format_ratios, measure_call, print_header, print_row
from benchmarks.sets import binarize_labels, load_dataset

TUNED = ["svmguide1", "phoneme", "spambase", "dna", "mushrooms", "sms_tfidf", "magic", "a9a"]
PEER_TIMEOUT_SECONDS = 20  # or six times karush's time, if that is more
HELD_OUT = ["satimage", "mnist5k", "phishing", "mammography", "eeg_eye", "htru2", "letter", "w8a"]
SLOW = ["magic", "a9a", "eeg_eye", "letter", "w8a"]  # which `quick` leaves out


@dataclass(frozen=True)
class Job:
    title: str
    problem: object  # from lam
    groups: dict  # of peers; the ratio is to the fastest of each group
    rows: int | None = None


JOBS = {
    "rbf": Job("RBF SVM", lambda lam: ks.Penalized(lam=lam, kernel="rbf"), {"peers": peers.RBF}),
    "linear": Job(
        "Linear SVM",
        lambda lam: ks.Penalized(lam=lam),
        {"general solvers": peers.GENERAL, "linear SVM solvers": peers.SPECIALIZED},
    ),
    "logistic": Job(
        "Kernel logistic regression",
        lambda lam: ks.KernelLogistic(ridge=ks.ridge_from_lam(lam), kernel="rbf"),
        {"peers": {"Cholesky, newton-cg": peers.fit_cholesky_newton_cg}},
        rows=6000,
    ),
}


def prepare_dataset(name, rows=None):
    X, y = load_dataset(name)
    y = binarize_labels(y)
    if rows and len(y) > rows:
        indices = np.random.default_rng(0).choice(len(y), rows, replace=False)
        X = X[indices]
        y = y[indices]
    if sp.issparse(X):  # the peers require this class and 32-bit indices
        X = sp.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
    return X, y


def measure_fit(fit, X, y, lam, limit=600.0, warm_up_row_count=300):
    warm_up_rows = np.random.default_rng(0).choice(len(y), min(warm_up_row_count, len(y)), replace=False)
    return measure_call(
        lambda: fit(X, y, lam),
        lambda: fit(X[warm_up_rows], y[warm_up_rows], 1.0),
        lambda evaluate: evaluate(),
        limit,
    )


def find_fastest_peer(group, X, y, lam, limit):
    """A peer is stopped at the limit, or once it has taken longer than the best before it."""
    best = None
    name = None
    for peer, fit in group.items():
        measurement = measure_fit(
            fit, X, y, lam, limit=min(1.1 * best.seconds + 0.3, limit) if best else limit
        )
        if best is None or measurement.seconds < best.seconds:
            best = measurement
            name = peer
    return name, best


def run_job(job, names):
    columns = [cell for group in job.groups for cell in (f"fastest of the {group}", "its gap", "ratio")]
    print_header(job.title, "set", "lam", "karush", "its gap", *columns)
    ratios = {(split, group): [] for split in ("tuned on", "held out") for group in job.groups}
    for name in names:
        X, y = prepare_dataset(name, job.rows)
        for lam in (1.0, 100.0):
            karush_run = measure_fit(peers.make_karush_fit(job.problem), X, y, lam, warm_up_row_count=6000)
            cells = [name, f"{lam:g}", karush_run, f"{karush_run.result.relative_gap:.0e}"]
            for group, members in job.groups.items():
                limit = max(PEER_TIMEOUT_SECONDS, 6 * karush_run.seconds)
                peer, peer_run = find_fastest_peer(members, X, y, lam, limit)
                ratio = min(peer_run.seconds, limit) / karush_run.seconds
                ratios["tuned on" if name in TUNED else "held out", group].append(ratio)
                if peer_run.result is None:
                    cells += [f"{peer_run.outcome} at {limit:.0f} s", "", f"> {ratio:.1f}"]
                else:
                    gap = 1 - karush_run.result.lower / peer_run.result
                    cells += [f"{peer} {peer_run}", f"{gap:.0e}", f"{ratio:.1f}"]
            print_row(*cells)
    print()
    for (split, group), values in ratios.items():
        print(f"- Beside the {group}, on the sets {split}: {format_ratios(values)}")


def main(arguments=()):
    names = [name for name in arguments if name not in JOBS] or TUNED + HELD_OUT
    if names == ["quick"]:
        names = [name for name in TUNED + HELD_OUT if name not in SLOW]
    for job in [name for name in arguments if name in JOBS] or JOBS:
        run_job(JOBS[job], names)


if __name__ == "__main__":
    main(sys.argv[1:])
