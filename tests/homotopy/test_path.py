import json
import math
import signal

import numpy as np
import pytest
import scipy.sparse as sp
from hard_cases import CASES
from sklearn.svm import SVC

import karush as ks
from karush.cli import main
from karush.core.deadline import Deadline, get_active_deadline
from karush.homotopy import bases, loops, tracing
from karush.homotopy.state import HomotopyState
from karush.solvers.certification import certify

OUTSIDE = "outside the margin"
ON = "on the margin"
INSIDE = "inside the margin"

# In closed form: β = 8·lam up to 1/24, then 1/3 up to 1/6, then 2·lam up to 1/2, then 1.
LINE = np.array([[-3.0], [-1], [1], [3]]), np.array([-1, -1, 1, 1])


def generate_noisy_data(n=60, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, np.where(X[:, 0] + rng.standard_normal(n) > 0.5, 1, -1)


def assert_path_is_optimal(path, samples=12, seed=0):
    """At random lam between breakpoints: the gap, the roles, the budget, and its inverse."""
    rng = np.random.default_rng(seed)
    breakpoints = path.breakpoints
    last = breakpoints[-1] if len(breakpoints) else 1.0
    edges = np.unique([0, *breakpoints, min(10 * last, path.lam_end)])
    for k in {0, len(edges) - 2, *rng.integers(len(edges) - 1, size=samples)}:
        lam = edges[k] + rng.uniform(0.05, 0.95) * (edges[k + 1] - edges[k])
        solution = path.at(lam=lam)
        assert solution.status == "interpolated"
        assert solution.certificate.relative_gap <= 1e-8
        roles = path.first_roles | {event.row: event.after for event in path.events if event.lam < lam}
        excess = solution.margins[list(roles)] - 1
        names = np.array(list(roles.values()))
        assert np.all(np.abs(excess[names == ON]) < 1e-7)
        assert np.all(excess[names == INSIDE] < 1e-7)
        assert np.all(excess[names == OUTSIDE] > -1e-7)
        assert path.budget(lam) == pytest.approx(solution.budget, abs=1e-8 * path.budget(0))
        low, high = path.lam(path.budget(lam))
        assert low * (1 - 1e-6) <= lam <= high * (1 + 1e-6)
        assert path.at(budget=path.budget(lam)).margins == pytest.approx(solution.margins, abs=1e-6, rel=1e-6)


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_path_matches_its_closed_form(precomputed):
    X, y = LINE
    path = ks.path(X @ X.T, y, kernel=ks.Precomputed()) if precomputed else ks.path(X, y)
    assert (path.status, path.lam_end) == ("complete", math.inf)
    assert path.breakpoints == pytest.approx([1 / 24, 1 / 6, 1 / 2], rel=1e-14)
    assert [event[1:] for event in path.events] == [
        (0, INSIDE, ON),
        (3, INSIDE, ON),
        (0, ON, OUTSIDE),
        (3, ON, OUTSIDE),
        (1, INSIDE, ON),
        (2, INSIDE, ON),
    ]
    for lam, beta in [
        (1e-9, 8e-9),
        (0.02, 0.16),
        (0.1, 1 / 3),
        (0.3, 0.6),
        (0.5, 1),
        (1e9, 1),
        (math.inf, 1),
    ]:
        assert path.at(lam=lam).margins == pytest.approx(beta * np.array([3, 1, 1, 3]), abs=1e-14)
    assert path.at(lam=0.1).alpha == pytest.approx([1 / 45, 0.1, 0.1, 1 / 45])


def test_an_empty_margin_leaves_an_interval_for_the_intercept():
    path = ks.path(*LINE)
    assert path.at(lam=0.02).beta0_interval == pytest.approx((-0.52, 0.52))
    assert path.at(lam=0.2).beta0_interval == pytest.approx((-0.2, 0.2))
    assert path.at(lam=0.4).beta0_interval == pytest.approx((-0.2, 0.2))


def test_the_map_between_budget_and_lam():
    path = ks.path(*LINE)
    assert [path.budget(lam) for lam in (0, 0.02, 0.1, 0.3, math.inf)] == pytest.approx(
        [4, 2.72, 4 / 3, 0.8, 0]
    )
    assert path.lam(2.72) == pytest.approx((0.02, 0.02))
    assert path.lam(4 / 3) == pytest.approx((1 / 24, 1 / 6))
    assert path.lam(0) == pytest.approx((0.5, math.inf))
    assert path.lam(4) == path.lam(9) == (0, 0)
    assert [path.at(budget=b).beta[0] for b in (9, 4, 4 / 3, 0.8, 0)] == pytest.approx([0, 0, 1 / 3, 0.6, 1])


def test_a_class_inside_the_other_gives_a_constant_for_every_lam():
    path = ks.path([[-1.0], [0], [1]], [0, 1, 0])
    assert (path.status, len(path.breakpoints), path.lam(2)) == ("complete", 0, (0, math.inf))
    assert path.at(lam=7).margins == pytest.approx([1, -1, 1])
    assert path.at(budget=2).beta == pytest.approx([0])
    assert "0 breakpoints" in repr(path)


def test_inseparable_classes_end_at_the_least_slack_with_an_infeasibility_certificate():
    from scipy.optimize import linprog

    X, y = generate_noisy_data()
    path = ks.path(X, y)
    n = len(y)
    A = np.c_[y[:, None] * X, y, np.eye(n)]
    reference = linprog(
        np.r_[np.zeros(4), np.ones(n)], -A, -np.ones(n), bounds=[(None, None)] * 4 + [(0, None)] * n
    )
    assert path.budget(math.inf) == pytest.approx(reference.fun, rel=1e-9)
    assert path.at(lam=1e12).budget == pytest.approx(reference.fun, rel=1e-9)
    for arguments in ({"lam": math.inf}, {"budget": 0.99 * reference.fun}):
        with pytest.raises(ks.NoSolutionError) as error_info:
            path.at(**arguments)
        assert error_info.value.witness.sum() > 1
        assert error_info.value.witness @ A[:, :4] == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.error])
def test_the_hard_cases(name):
    case = CASES[name]
    solution = ks.path(case.X, case.y, kernel=case.kernel, weights=case.weights).at(lam=case.lam)
    assert solution.status == "interpolated"
    assert solution.objective == pytest.approx(case.objective, rel=1e-11, abs=0)
    assert solution.decision_function(case.X) == pytest.approx(case.decision, abs=1e-11)


def test_it_agrees_with_libsvm_under_weights():
    X, y = generate_noisy_data()
    weights = np.random.default_rng(1).integers(1, 5, len(y)) / 2
    path = ks.path(X, y, kernel=ks.RBF(gamma=0.5), weights=weights)
    for lam in (0.01, 0.7, 30):
        reference = SVC(C=lam, gamma=0.5, tol=1e-9).fit(X, y, sample_weight=weights)
        assert path.at(lam=lam).decision_function(X) == pytest.approx(
            reference.decision_function(X), abs=1e-4
        )


def test_weights_are_repeated_rows_and_events_name_the_users_rows():
    X, y = generate_noisy_data()
    counts = np.random.default_rng(2).integers(0, 4, len(y))
    source = np.repeat(np.arange(len(y)), counts)
    weighted = ks.path(X, y, weights=counts)
    repeated = ks.path(X[source], y[source])
    assert weighted.breakpoints == pytest.approx(repeated.breakpoints, rel=1e-9)
    for lam, repeated_lam in zip(weighted.breakpoints, repeated.breakpoints, strict=True):
        expected = {(source[e.row], e.before, e.after) for e in repeated.events if e.lam == repeated_lam}
        assert {event[1:] for event in weighted.events if event.lam == lam} == expected


def test_alpha_is_linear_between_breakpoints():
    path = ks.path(*generate_noisy_data(), kernel=ks.RBF())
    for low, high in zip(path.breakpoints[:-1:7], path.breakpoints[1::7], strict=True):
        ends = (path.at(lam=low).alpha + path.at(lam=high).alpha) / 2
        assert path.at(lam=(low + high) / 2).alpha == pytest.approx(ends, abs=1e-10 * high)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "rbf", "polynomial", "precomputed"])
@pytest.mark.parametrize("seed", range(8))
def test_integer_data_with_ties_and_contradictions(kernel, seed):
    rng = np.random.default_rng(seed)
    n = (12, 40, 120, 200)[seed % 4]
    p = 1 + seed % 3
    X = rng.integers(-2, 3, (n, p)).astype(float)
    score = X.sum(axis=1) + rng.standard_normal(n)
    y = score > np.quantile(score, (0.5, 0.8)[seed // 4])
    kernels = {"linear": ks.Linear(), "rbf": ks.RBF(), "polynomial": ks.Polynomial(degree=2)}
    path = ks.path(X if kernel in kernels else X @ X.T, y, kernel=kernels.get(kernel, ks.Precomputed()))
    assert path.lam_end > 1e4
    assert np.all(np.diff(path.breakpoints) > 1e-9 * path.breakpoints[1:])  # no tie is split in two
    assert_path_is_optimal(path, samples=4)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF()], ids=str)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("name", ["pima", "german_numer", "banknote", "spambase", "phoneme"])
def test_real_sets(data_dir, name, standardize, kernel):
    X, y = ks.load(data_dir / f"{name}.npz")
    rows = np.random.default_rng(0).permutation(len(y))[:400]
    path = ks.path(((X - X.mean(axis=0)) / X.std(axis=0) if standardize else X)[rows], y[rows], kernel=kernel)
    assert path.lam_end > (1e100 if kernel == ks.Linear() else 1e5)
    assert_path_is_optimal(path, samples=6)


@pytest.mark.parametrize(
    ("kernel", "status", "least_end"), [(ks.Linear(), "complete", 1e6), (ks.RBF(gamma=1), "rounding", 3e5)]
)
def test_the_mixture(data_dir, kernel, status, least_end):
    """At lam = 1e6, the rounding of the RBF values alone leaves a gap above the default tol of 1e-8."""
    X, y = ks.load(data_dir / "esl_mixture.csv")
    path = ks.path(X, y, kernel=kernel)
    assert path.status == status
    assert path.lam_end >= least_end
    assert_path_is_optimal(path, samples=30)
    assert ks.path(X, y, kernel=kernel, tol=1e-7).lam_end >= 1e6


def test_columns_of_very_different_units():
    X, y = generate_noisy_data(100, 4)
    path = ks.path(X * [1e-4, 1, 1e3, 1e6] + [0, 1e5, 0, 0], y)
    assert path.budget(math.inf) == pytest.approx(ks.path(X, y).budget(math.inf), rel=1e-8)
    assert_path_is_optimal(path)


def test_wide_and_sparse_rows():
    X = sp.random_array((50, 400), density=0.05, rng=0, format="csr")
    path = ks.path(X, np.arange(50) % 3 == 0)
    assert path.budget(math.inf) == 0
    assert_path_is_optimal(path)


def test_the_path_ends_where_rounding_error_exceeds_tol():
    X, y = generate_noisy_data(80, 1)
    path = ks.path(X, y, kernel=ks.RBF(gamma=0.1))
    assert path.status == "rounding"
    assert 1e-9 < path.at(lam=path.lam_end).certificate.relative_gap <= 1e-8
    with pytest.raises(ks.NotCertifiedError, match="rounding"):
        path.at(lam=2 * path.lam_end)
    assert ks.path(X, y, kernel=ks.RBF(gamma=0.1), tol=1e-6).lam_end > 10 * path.lam_end


def test_an_uncertifiable_budget_falls_back_to_the_penalized_form():
    X, y = generate_noisy_data()
    path = ks.path(X, y, kernel=ks.RBF(), weights=np.where(y > 0, 1 / np.sum(y > 0), 1 / np.sum(y < 0)))
    solution = path.at(budget=path.budget(1e-10))
    assert solution.certificate.optimal
    assert "SlackBudget" in solution.certificate.notes[-1]
    assert solution.problem.lam == pytest.approx(1e-10, rel=1e-2, abs=0)


def test_lam_max():
    path = ks.path(*LINE, lam_max=0.1)
    assert (path.status, path.lam_end) == ("lam_max", 0.1)
    assert path.lam(4 / 3) == pytest.approx((1 / 24, 0.1))
    for arguments in ({"lam": 0.2}, {"budget": 1}):
        with pytest.raises(ValueError, match="Raise lam_max"):
            path.at(**arguments)


def test_the_time_limit_leaves_a_certified_start(monkeypatch):
    milliseconds = iter(range(10**6))
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: next(milliseconds) / 1000))
    path = ks.path(*generate_noisy_data(200), kernel=ks.RBF(), time_limit=0.4)
    assert path.status == "time limit"
    assert 0 < path.lam_end < math.inf
    assert_path_is_optimal(path)


def test_a_timeout_in_kernel_setup_is_not_certified():
    def kernel(A, B):
        get_active_deadline().raise_if_expired()
        return A @ B.T

    with pytest.raises(ks.NotCertifiedError, match="time limit of 1e-09 s"):
        ks.path(*LINE, kernel=kernel, time_limit=1e-9)


def test_the_gram_matrix_is_computed_in_strips_that_check_the_deadline(monkeypatch):
    X, y = generate_noisy_data()
    monkeypatch.setattr(bases, "STRIP_NANOSECONDS", 100)
    assert_path_is_optimal(ks.path(X, y, kernel=ks.RBF(), lam_max=10))
    with pytest.raises(ks.NotCertifiedError, match="still being set up"):
        ks.path(X, y, kernel=ks.RBF(), time_limit=1e-9)


def test_a_timeout_that_is_not_the_deadline_propagates():
    def kernel(A, B):
        raise TimeoutError("from the kernel")

    with pytest.raises(TimeoutError, match="from the kernel"):
        ks.path(*LINE, kernel=kernel, time_limit=1000)


def test_a_timeout_in_a_check_keeps_the_part_that_was_certified(monkeypatch):
    checked_lams = []

    def certify_twice(family, *arguments):
        if len(checked_lams) == 2:
            get_active_deadline().limit = 0
            get_active_deadline().raise_if_expired()
        checked_lams.append(family.lam)
        return certify(family, *arguments)

    monkeypatch.setattr(tracing, "certify", certify_twice)
    path = ks.path(*generate_noisy_data(200), kernel=ks.RBF(), time_limit=1000)
    assert (path.status, path.lam_end) == ("time limit", checked_lams[1])
    assert_path_is_optimal(path)


def test_ctrl_c_raises_keyboard_interrupt(monkeypatch):
    monkeypatch.setattr(HomotopyState, "advance_lam", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        ks.path(*LINE)


@pytest.mark.parametrize("kind", ["linear", "rbf", "precomputed"])
def test_a_path_does_not_change_with_the_callers_arrays(kind):
    X, y = generate_noisy_data(400, 300)
    X = X @ X.T if kind == "precomputed" else X
    weights = np.full(len(y), 2.0)
    new_rows = X[:5].copy()
    path = ks.path(X, y, kernel=kind, weights=weights, lam_max=1e-3)
    expected = path.at(lam=1e-3).decision_function(new_rows)
    for array in (X, y, weights):
        array[:] = 1
    solution = path.at(lam=1e-3)
    assert solution.status == "interpolated"
    assert solution.decision_function(new_rows) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", ["standardized", "unscaled", "precomputed"])
def test_standardising_is_advised_only_for_unscaled_columns(kind):
    X, y = generate_noisy_data(80, 1)
    rows, kernel = {
        "standardized": (X, ks.RBF(gamma=0.1)),
        "unscaled": (1000 * X, ks.RBF(gamma=1e-7)),
        "precomputed": (1000 * ks.RBF(gamma=0.1)(X), ks.Precomputed()),
    }[kind]
    path = ks.path(rows, y, kernel=kernel)
    assert path.status == "rounding"
    assert ("Standardise" in path.reason) == (kind == "unscaled")


def test_json_keys_of_a_path():
    report = json.loads(ks.path(*LINE).to_json())
    keys = "summary events status lam_end reason largest_budget least_budget tol restarts notes"
    assert list(report) == [*keys.split(), "table", "breakpoints"]
    assert list(report["table"][0]) == ["lam", "budget", "row", "before", "after"]


@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF()], ids=str)
def test_an_incorrect_step_is_rolled_back(monkeypatch, kernel):
    X, y = generate_noisy_data(150)
    expected = ks.path(X, y, kernel=kernel, lam_max=50)
    advance_lam = HomotopyState.advance_lam
    calls = iter(range(10**6))
    monkeypatch.setattr(tracing, "CHECK_INTERVAL", 10)
    monkeypatch.setattr(
        HomotopyState,
        "advance_lam",
        lambda self, t: advance_lam(self, t * (3 if next(calls) in (25, 60) else 1)),
    )
    path = ks.path(X, y, kernel=kernel, lam_max=50)
    assert path.restarts >= 2
    assert [event[1:] for event in path.events] == [event[1:] for event in expected.events]
    assert path.breakpoints == pytest.approx(expected.breakpoints, rel=1e-7)
    assert_path_is_optimal(path, samples=40)


def test_persistent_drift_ends_the_path(monkeypatch):
    advance_lam = HomotopyState.advance_lam

    def advance_with_drift(self, step):
        advance_lam(self, step)
        self.r += 0.01 * self.y * (self.lam > 1)

    monkeypatch.setattr(HomotopyState, "advance_lam", advance_with_drift)
    path = ks.path(*generate_noisy_data(), kernel=ks.RBF())
    assert 0.5 < path.lam_end <= 1
    assert_path_is_optimal(path)


def test_only_the_margin_is_stored():
    path = ks.path(*generate_noisy_data(1000, 2))
    assert len(path.events) > 100
    assert sum(len(entry.alpha) for entry in path.history.breakpoints) < 5 * len(path.events)


@pytest.mark.parametrize("k", [0, 3, 6])
def test_deleting_from_the_cholesky_factor(k):
    A = np.cov(np.random.default_rng(0).standard_normal((7, 20)))
    R = np.linalg.cholesky(A).T.copy()
    loops.delete_column(R, 7, k)
    assert np.triu(R[:6, :6]) == pytest.approx(np.linalg.cholesky(np.delete(np.delete(A, k, 0), k, 1)).T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ks.path(*LINE, lam_max=0), "lam_max"),
        (lambda: ks.path(*LINE, tol=2), "tol"),
        (lambda: ks.path(*LINE, time_limit=-1), "time_limit"),
        (lambda: ks.path(LINE[0], [1, 1, 1, 1]), "one class"),
        (lambda: ks.path(*LINE).at(), "one of lam and budget"),
        (lambda: ks.path(*LINE).at(lam=1, budget=1), "one of lam and budget"),
        (lambda: ks.path(*LINE).at(lam=0), "positive"),
        (lambda: ks.path(*LINE).budget(math.nan), "finite"),
        (lambda: ks.path(*LINE).lam(-1), "budget"),
        (lambda: ks.path(*generate_noisy_data(6001), kernel=ks.RBF()), "up to 6,000 rows"),
        (lambda: ks.path(*generate_noisy_data(20_001)), "20,000"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.fixture
def run_path(tmp_path, capsys):
    file = tmp_path / "line.csv"
    file.write_text("x,y\n-3,a\n-1,a\n1,b\n3,b\n")

    def run_command(*options):
        with pytest.raises(SystemExit) as exit_info:
            main(["path", str(file), *options])
        return exit_info.value.code, capsys.readouterr().out

    return run_command


def test_the_path_command(run_path):
    status, output = run_path("--json")
    report = json.loads(output)
    assert (status, report["lam_end"], len(report["table"])) == (0, "inf", 6)
    assert report["breakpoints"] == pytest.approx([1 / 24, 1 / 6, 1 / 2])
    assert "3 breakpoints" in run_path("--all")[1]
    assert json.loads(run_path("--lam", "0.3", "--json")[1])["budget"] == pytest.approx(0.8)
    assert json.loads(run_path("--budget", str(4 / 3), "--json")[1])["lam"] == pytest.approx([1 / 24, 1 / 6])
    assert run_path("--lam", "1", "--budget", "1")[0] == 2
    assert run_path("--time-limit", "1e-9")[0] == 3


def test_a_budget_on_a_sloped_segment_is_certified_without_a_solve(monkeypatch):
    X, y = ks.load("moons")
    path = ks.path(X, y, kernel="rbf", lam_max=10)
    monkeypatch.delattr("karush.solvers.native.budget._add_feasible_point")
    solution = path.at(budget=(budget := path.budget(2)))
    assert isinstance(solution.problem, ks.SlackBudget)
    assert solution.budget == pytest.approx(budget, rel=1e-10)
