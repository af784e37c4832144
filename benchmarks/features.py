"""Every public feature by function, estimator or command, on 20, 500 and 5,000 rows, dense and sparse.

python -m benchmarks.features [PATTERN]. A cell has our milliseconds, and the peer's time over ours.
"""

import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets, linear_model, svm

import karush as ks
from benchmarks.measure import print_header, print_row

ROW_COUNTS = (20, 500, 5000)
REPEAT_SECONDS = 0.05
MAX_REPEATS = 10


def generate_data(row_count, is_sparse):
    """Ten Gaussian columns, or 20 of 2,000 sparse ones in each row; noisy labels and real targets."""
    rng = np.random.default_rng(row_count)
    X = rng.standard_normal((row_count, 10))
    if is_sparse:
        X = sp.random_array((row_count, 2000), density=0.01, rng=rng, format="csr")
    targets = X @ rng.standard_normal(X.shape[1])
    targets = (targets - np.median(targets)) / targets.std() + 0.3 * rng.standard_normal(row_count)
    return X, np.where(targets > 0, 1, -1), targets


def time_call(call):
    times = []
    while len(times) < MAX_REPEATS and sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def run_program(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def declare_primal(X, y):
    return ks.Penalized().declare(X, y).problem


def list_estimator_jobs(X, y, targets):
    for name, labels in {"SVC": y, "NuSVC": y, "SVR": targets, "OneClassSVM": None, "LinearSVC": y}.items():
        calls = [partial(getattr(library, name)().fit, X, labels) for library in (ks, svm)]
        yield f"{name}.fit", lambda calls=calls: calls
    yield "SVC(kernel='linear').fit", lambda: [partial(m.SVC(kernel="linear").fit, X, y) for m in (ks, svm)]
    yield "SVC.predict", lambda: [partial(library.SVC().fit(X, y).predict, X) for library in (ks, svm)]
    yield "KernelLogisticRegression.fit", lambda: [partial(ks.KernelLogisticRegression().fit, X, y)]


def list_function_jobs(X, y, directory):
    solve = partial(ks.solve, X=X, y=y)
    logistic = linear_model.LogisticRegression
    yield "solve Logistic", lambda: [partial(solve, ks.Logistic()), partial(logistic(tol=1e-8).fit, X, y)]
    lasso = logistic(l1_ratio=1, solver="liblinear", tol=1e-6)
    yield (
        "solve Logistic, L1",
        lambda: [partial(solve, ks.Logistic(ridge=1, penalty="l1")), partial(lasso.fit, X, y)],
    )
    yield (
        "solve SlackBudget",
        lambda: [partial(solve, ks.SlackBudget(budget=ks.budget_from_lam(X, y, lam=1)))],
    )
    yield "solve SquaredHinge", lambda: [partial(solve, ks.SquaredHinge())]
    yield "verify, RBF", lambda: [partial(ks.verify, X, y, kernel="rbf")]
    yield "audit an SVC", lambda: [partial(ks.audit, svm.SVC().fit(X, y), X, y)]
    yield "explain", lambda: [partial(lambda solution: str(ks.explain(solution)), solve(ks.Penalized()))]
    model_path = directory / "model.karush"
    yield "save", lambda: [partial(ks.save, solve(ks.Penalized(kernel="rbf")), model_path)]
    yield "load_model", lambda: [partial(ks.load_model, model_path)]
    if sp.issparse(X):  # CVXPY's solvers take minutes on the largest
        return
    yield "verify, linear", lambda: [partial(ks.verify, X, y)]
    yield "path, linear", lambda: [partial(ks.path, X, y)]
    problem = declare_primal(X, y)

    def solve_anew():
        cp.Problem(problem.objective, problem.constraints).solve(cp.CLARABEL)

    solve_anew()
    yield "kkt, beside Clarabel", lambda: [partial(ks.kkt, problem), solve_anew]
    yield "dualize, beside Clarabel", lambda: [partial(ks.dualize, problem), solve_anew]
    yield "verify a pair", lambda: [partial(ks.verify, problem, ks.DualQP().declare(X, y).problem)]
    yield "audit a submission", lambda: [partial(ks.audit, ks.Penalized(), X, y, submission=problem)]
    yield "explain a CVXPY problem", lambda: [lambda: str(ks.explain(problem))]


def list_file_jobs(X, y, directory):
    if sp.issparse(X):
        path = directory / "data.svm"
        datasets.dump_svmlight_file(sp.csr_matrix(X), y, str(path), zero_based=False)
        read_file = datasets.load_svmlight_file
        reading = "from sklearn.datasets import load_svmlight_file as read; X, y = read(path)"
        reading += "; X.indices = X.indices.astype('int32'); X.indptr = X.indptr.astype('int32')"  # for SVC
    else:
        path = directory / "data.csv"
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
        read_file = pd.read_csv
        reading = "import pandas; X = pandas.read_csv(path); y = X.pop('label')"
    yield "load", lambda: [partial(ks.load, path), partial(read_file, path)]
    command = partial(run_program, "-m", "karush")
    script = f"path = {str(path)!r}; {reading}; from sklearn.svm import SVC; SVC().fit(X, y)"
    model_path = directory / "command.karush"
    solve = partial(command, "solve", path, "--kernel", "rbf", "--save", model_path)
    yield "karush solve, beside a script", lambda: [solve, partial(run_program, "-c", script)]
    yield "karush predict", lambda: [partial(command, "predict", model_path, path)]
    yield "karush verify", lambda: [partial(command, "verify", path, "--kernel", "rbf")]


def measure_column(row_count, is_sparse, pattern):
    X, y, targets = generate_data(row_count, is_sparse)
    cells = {}
    with tempfile.TemporaryDirectory() as name:
        jobs = (
            list_estimator_jobs(X, y, targets),
            list_function_jobs(X, y, Path(name)),
            list_file_jobs(X, y, Path(name)),
        )
        for job, prepare_calls in (pair for group in jobs for pair in group if re.search(pattern, pair[0])):
            seconds, *peer_seconds = map(time_call, prepare_calls())
            milliseconds = f"{1e3 * seconds:,.0f}" if seconds > 0.01 else f"{1e3 * seconds:.2g}"
            cells[job] = milliseconds + "".join(f" ({peer / seconds:.2g}×)" for peer in peer_seconds)
    return cells


def main(pattern=""):
    warnings.simplefilter("ignore")
    measure_column(300, False, f"^(?!karush).*(?:{pattern})")  # imports and compilation are not timed
    measure_column(300, True, f"^(?!karush).*(?:{pattern})")
    columns = {
        f"{row_count:,}{' sparse' * is_sparse}": measure_column(row_count, is_sparse, pattern)
        for is_sparse in (False, True)
        for row_count in ROW_COUNTS
    }
    print_header("Milliseconds by the number of rows", "job", *columns)
    for job in next(iter(columns.values())):
        print_row(job, *(cells.get(job, "") for cells in columns.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
