"""What a study runs, records and stores. Every run here is in a real worker process."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import karush as ks
from karush.auditing.context import AuditContext
from karush.cli import main
from karush.comparison.instances.formulation import compute_verdict
from karush.comparison.running import run_study
from karush.comparison.specification import build_plan, read_toml
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate

# The optimum is β = 1, β₀ = −2, with the objective ½.
LINE = (np.array([[0.0], [1.0], [3.0], [4.0]]), np.array([-1, -1, 1, 1]))
OPTIMUM = {"beta": [1.0], "beta0": -2.0}
SINGLE_RUN = {"tolerances": 1e-8, "repeats": 1}


def get_keys(**settings):
    return {
        task.key for task in build_plan({"data": LINE, "solvers": ["OSQP"], **SINGLE_RUN} | settings).tasks
    }


@pytest.fixture(scope="module")
def mixed_runs():
    calls = []

    def mutate_state(X):
        calls.append(1)
        X *= 2
        return OPTIMUM | {"iterations": len(calls) + int(X.max())}

    def count_threads():
        from threadpoolctl import threadpool_info

        print("noise on stdout")
        return OPTIMUM | {"iterations": max(pool["num_threads"] for pool in threadpool_info())}

    def report_first_call():
        is_first_call = "imported_on_first_call" not in sys.modules
        sys.modules["imported_on_first_call"] = sys
        return OPTIMUM | {"iterations": int(is_first_call)}

    def fit_svc(X, y, lam):
        from sklearn.svm import SVC

        return SVC(kernel="linear", C=lam).fit(X, y)

    solvers = {
        "stopped": {"solver": "OSQP", "options": {"max_iter": 2}},
        "OSQP": "OSQP",
        "native": "native",
        "SVC": "SVC",
        "exact": lambda p, A, b, t: OPTIMUM,
        "false_claim": lambda: {"beta": [2.0], "beta0": -4.0, "status": "optimal"},
        "no_claim": lambda: {"beta": [2.0], "beta0": -4.0, "status": "iteration limit"},
        "solution": lambda problem, X, y: ks.solve(problem, X, y),
        "invalid_type": lambda: 7,
    } | {f.__name__: f for f in (mutate_state, count_threads, report_first_call, fit_svc)}
    problems = [ks.Penalized(), ks.Logistic()]
    return ks.compare(*LINE, solvers=solvers, problems=problems, tolerances=1e-8, repeats=2).to_frame()


def select_hinge_rows(frame, solver):
    return frame[(frame.solver == solver) & (frame.form == "Penalized")]


@pytest.mark.parametrize("solver", ["OSQP", "native", "SVC", "exact", "solution", "fit_svc"])
@pytest.mark.slow
def test_an_optimal_answer_is_verified_and_measured(mixed_runs, solver):
    rows = select_hinge_rows(mixed_runs, solver)
    assert len(rows) == 2
    assert rows.reached.all()
    assert not rows.false_claim.any()
    np.testing.assert_allclose(rows[["lower", "upper"]], 0.5, rtol=1e-6)
    assert (rows.wall_time >= rows.compile_time + rows.solve_time).all()
    assert (rows.peak_memory_mb > 10).all()
    assert rows.software.str.contains(f"numpy {np.__version__}").all()


@pytest.mark.slow
def test_a_claim_is_no_evidence(mixed_runs):
    claimed = select_hinge_rows(mixed_runs, "false_claim")
    unclaimed = select_hinge_rows(mixed_runs, "no_claim")
    assert claimed.false_claim.all()
    np.testing.assert_allclose(claimed.relative_gap, (2 - 0.5) / 2)
    assert not unclaimed.false_claim.any()
    assert not unclaimed.verified.any()


@pytest.mark.slow
def test_no_state_is_shared_between_runs(mixed_runs):
    assert list(select_hinge_rows(mixed_runs, "stopped").iterations) == [2, 2]
    assert (select_hinge_rows(mixed_runs, "OSQP").iterations > 2).all()
    assert list(select_hinge_rows(mixed_runs, "mutate_state").iterations) == [9, 9]


@pytest.mark.slow
def test_threads_are_fixed_and_the_warm_up_is_discarded(mixed_runs):
    assert list(select_hinge_rows(mixed_runs, "count_threads").iterations) == [1, 1]
    assert list(select_hinge_rows(mixed_runs, "report_first_call").iterations) == [0, 0]


@pytest.mark.slow
def test_an_unsupported_problem_is_a_row_with_a_reason(mixed_runs):
    rows = mixed_runs[mixed_runs.form == "Logistic"].drop_duplicates("solver").set_index("solver")
    assert list(rows.outcome[["OSQP", "SVC", "native"]]) == ["unsupported", "unsupported", "answered"]
    assert "exponential cones" in rows.message["OSQP"]
    assert "returned 7" in rows.message["invalid_type"]
    assert not rows.false_claim["invalid_type"]


@pytest.mark.slow
def test_kernels_weights_sparse_rows_and_problems_without_a_solution():
    X, y = ks.load("overlapping")
    data = {"weighted": (X, y, np.arange(100) % 3), "sparse": (sp.csr_array(X), y)}
    problems = [ks.DualQP(kernel="rbf"), ks.HingeLoss(kernel=ks.Polynomial(2)), ks.MaxMargin()]
    study = ks.compare(data, problems=problems, solvers="Clarabel,native,SVC", gap=1e-4, **SINGLE_RUN)
    frame = study.to_frame()
    assert frame[frame.form != "MaxMargin"].reached.all()
    assert set(frame[frame.form == "MaxMargin"].outcome) == {"no solution", "unsupported"}
    assert list(study.summary().problems) == [4, 4, 4]


@pytest.mark.slow
def test_only_what_is_missing_is_run(tmp_path):
    settings = {"data": LINE, "solvers": ["native"], **SINGLE_RUN}
    first, _ = run_study(settings, tmp_path)
    more, ran = run_study(settings | {"repeats": 2}, tmp_path)
    assert (more[:1], ran) == (first, 1)
    moved, ran = run_study(settings | {"data": (LINE[0] * 2, LINE[1])}, tmp_path)
    assert (len(moved), ran) == (1, 1)
    assert moved[0]["upper"] == pytest.approx(1 / 8)
    assert run_study(settings, tmp_path) == (first, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"data": (LINE[0] + 1e-12, LINE[1])},
        {"data": (LINE[0], -LINE[1])},
        {"data": (*LINE, [1, 1, 1, 2])},
        {"lam": 1 + 1e-12},
        {"kernel": "rbf"},
        {"tolerances": "default"},
        {"solvers": [{"solver": "OSQP", "options": {"polishing": False}}]},
        *({name: 0.5} for name in ("gap", "time_limit", "memory_limit")),
        *({name: 2} for name in ("threads", "seed")),
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_setting_is_another_run(change):
    assert get_keys() == get_keys()
    assert not get_keys() & get_keys(**change)


def test_the_grid_gives_each_problem_the_parameters_it_has():
    settings = {"problems": ["Penalized", "HingeLoss"], "lam": [2], "kernel": ["linear", "rbf"]}
    tasks = build_plan(
        {"data": LINE, "solvers": "native", "parameters": {"gamma": [1, 3]}, **SINGLE_RUN, **settings}
    ).tasks
    kernels = ["", ", kernel=RBF(gamma=1)", ", kernel=RBF(gamma=3)"]
    expected = [
        f"{form}{kernel})" for form in ("Penalized(lam=2", "HingeLoss(ridge=0.25") for kernel in kernels
    ]
    assert [task.labels["problem"] for task in tasks] == expected


@pytest.mark.parametrize(
    ("preset", "axis"),
    [
        ("rows", "rows"),
        ("columns", "columns"),
        ("conditioning", "condition"),
        ("units", "unit"),
        ("lam", "lam"),
    ],
)
def test_a_preset_varies_its_axis(preset, axis):
    tasks = build_plan({"preset": preset, "solvers": "native"}).tasks
    assert len({task.labels[axis] for task in tasks}) >= 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"solvers": ["OSPQ"]}, "No solver is named"),
        ({"solvers": []}, "this has 0"),
        ({"solvers": [lambda a, b: 0]}, "takes"),
        ({"repeats": 10**9}, "runs"),
        ({"repeats": 1.5}, "whole"),
        ({"tolerances": [0]}, "positive"),
        ({"memory_limit": "much"}, "2GB"),
        ({"parameters": {"gamma": 1}}, "has gamma"),
        ({"problems": "SlackBudget"}, "budget"),
        ({"preset": "rows"}, "either"),
        ({"data": "iris"}, "classes"),
        ({"repeat": 2}, "no setting 'repeat'"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(change, message):
    with pytest.raises(ValueError, match=message):
        get_keys(**change)


def test_a_toml_file_resolves_paths_from_its_directory(tmp_path):
    (tmp_path / "line.csv").write_text("y,x\n0,0\n0,1\n1,3\n1,4\n")
    (tmp_path / "mine.py").write_text("def fit(X, step): return {}")
    (tmp_path / "study.toml").write_text(
        'data = ["moons", {file = "line.csv", label = "y"}]\nrepeats = 1\ntolerances = ["default"]\n'
        'solvers = [{solver = "mine.py:fit", name = "own", options = {step = 2}}]'
    )
    tasks = build_plan(read_toml(tmp_path / "study.toml")).tasks
    assert [(t.labels["data"], t.labels["solver"]) for t in tasks] == [("moons", "own"), ("line.csv", "own")]


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_resumes(tmp_path):
    (tmp_path / "script.py").write_text(
        "import karush as ks\nprint('top')\nBETA = [1.0]\n"
        "mine = lambda X, y: {'beta': BETA, 'beta0': -2}\n"
        "study = ks.compare([[0], [1], [3], [4]], [0, 0, 1, 1], solvers=[mine], repeats=1, out='study')\n"
        "print(study.ran, study.to_frame().reached.sum())"
    )
    for seed, ran in enumerate("30"):
        env = os.environ | {"PYTHONHASHSEED": str(seed)}
        printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True, env=env)
        assert printed.split() == ["top", ran, "3"]


@pytest.mark.slow
def test_the_command_writes_a_report_and_then_runs_nothing(data_dir, tmp_path, capsys):
    line = ["compare", str(data_dir / "heart_scale"), "--solvers", "OSQP,Clarabel,native", "--json"]
    files = []
    for ran in (27, 0):
        with pytest.raises(SystemExit) as exit_info:
            main([*line, "--out", str(tmp_path)])
        assert (exit_info.value.code, json.loads(capsys.readouterr().out)["ran"]) == (0, ran)
        files.append((tmp_path / "results.csv").read_bytes())
    assert files[0] == files[1]
    assert len(pd.read_csv(tmp_path / "results.csv")) == 27
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") >= 3


def test_an_unknown_store_is_rejected_and_not_modified(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as database:
        database.executescript("CREATE TABLE later (x); PRAGMA user_version = 3")
    for content, message in [
        ((tmp_path / "study.sqlite").read_bytes(), "version 3"),
        (b"text" * 99, "cannot"),
    ]:
        (tmp_path / "study.sqlite").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            ks.compare(*LINE, solvers="native", out=tmp_path)
        assert (tmp_path / "study.sqlite").read_bytes() == content


@pytest.mark.slow
def test_a_study_leaves_no_state_in_the_process(tmp_path):
    (tmp_path / "line_coefficients.py").write_text("BETA = [1.0]")
    (tmp_path / "mine.py").write_text(
        "import line_coefficients\ndef fit(): return {'beta': line_coefficients.BETA, 'beta0': -2}"
    )

    def get_state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        streams = (sys.stdout, sys.stderr)
        return list(warnings.filters), matplotlib.rcParams.copy(), list(sys.path), handlers, streams

    ks.load_study(Path(__file__).parents[1] / "fixtures" / "study-v1").write(
        tmp_path
    )  # imports the libraries
    expected = get_state()
    study = ks.compare(*LINE, solvers=f"{tmp_path / 'mine.py'}:fit", out=tmp_path, **SINGLE_RUN)
    assert list(study.to_frame().verified) == [True]
    assert get_state() == expected


def build_context(deadline=None):
    problem = ks.Penalized()
    return AuditContext(problem, problem.data(*LINE), 1e-6, Deadline(deadline))


def test_an_answer_is_not_refuted_after_the_certification_timeout():
    row = compute_verdict(build_context(deadline=0), {"beta": [2.0], "beta0": -4.0}, None)
    assert row["outcome"] == "undecided"
    assert "verified" not in row


def test_a_failure_of_the_checker_is_not_attributed_to_the_solver(monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr("karush.comparison.instances.formulation.certify", raise_memory_error)
    row = compute_verdict(build_context(), Candidate(alpha=np.array([0, 0.5, 0.5, 0])), None)
    assert row["outcome"] == "undecided"
    assert "verified" not in row


def test_an_exact_answer_is_not_refuted_below_rounding_error():
    problem = ks.Penalized()
    context = AuditContext(problem, problem.data(*LINE), 1e-18, Deadline())
    row = compute_verdict(context, OPTIMUM | {"alpha": [0, 0.5, 0.5, 0]}, None)
    assert row["outcome"] == "undecided"


@pytest.mark.slow
def test_a_user_formulation_gets_a_verdict_only_if_it_declares_its_family():
    class Halved(ks.Penalized):
        def declare(self, X, y, weights=None):
            return ks.Penalized(lam=self.lam / 2).declare(X, y, weights)

    class Consistent(Halved):
        def family(self, space, data):
            return ks.Penalized(lam=self.lam / 2).family(space, data)

    problems = [Halved(lam=0.1), Consistent(lam=0.1)]
    frame = ks.compare(*LINE, problems=problems, solvers="Clarabel,native,SVC", **SINGLE_RUN).to_frame()
    assert list(frame.outcome) == ["undecided"] * 3 + ["answered"] * 3
    assert list(frame.verified) == [False] * 3 + [True] * 3
    assert not frame.false_claim.any()
    assert "declares another problem" in frame.message[0]
