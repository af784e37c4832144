"""The settings that each solver runs with, and the peers of each formulation."""

import ast

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, SVR, LinearSVC

import karush as ks
from karush.comparison.migration import find_unfair_setting
from karush.comparison.specification import build_plan
from karush.solvers.table import OPTIONAL_SOLVERS, find_row

LINE = ([[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1])


def test_the_table_has_each_solvers_own_defaults():
    import clarabel
    import osqp.ext_builtin
    import piqp

    osqp_settings = osqp.ext_builtin.OSQPSettings()
    osqp.ext_builtin.osqp_set_default_settings(osqp_settings)
    defaults = {
        "Clarabel": clarabel.DefaultSettings(),
        "PIQP": piqp.SparseSolver().settings,
        "OSQP": osqp_settings,
    }
    for solver, settings in defaults.items():
        expected = find_row(solver).own_defaults
        assert {name: getattr(settings, name) for name in expected} == expected


@pytest.fixture(scope="module")
def runs():
    solvers = ["OSQP", "SVC", SVC(C=7, shrinking=False), LinearSVC(), RandomForestClassifier(), ks.SVC()]
    X, y = ks.load("moons")
    frame = ks.compare(X + 5, y, lam=10, solvers=solvers, tolerances=["default", 1e-3], repeats=1).to_frame()
    return dict(list(frame.groupby("solver")))


@pytest.mark.slow
def test_a_default_run_is_judged_at_the_solvers_own_tolerance(runs):
    default, explicit = runs["SVC"].itertuples()
    assert default.relative_gap == explicit.relative_gap > 1e-6
    assert (default.claim_tolerance, default.verified, default.false_claim) == (1e-3, True, False)


@pytest.mark.slow
def test_a_row_records_the_options_in_force(runs):
    default, explicit = map(ast.literal_eval, runs["OSQP"].options)
    assert (default["eps_rel"], default["polishing"], explicit["polishing"]) == (1e-3, False, True)
    options = ast.literal_eval(runs["SVC (2)"].options.iloc[0])
    assert (options["C"], options["kernel"], options["shrinking"]) == (10, "linear", False)


@pytest.mark.slow
def test_an_estimator_is_a_solver_or_says_why_not(runs):
    assert runs["SVC (2)"].verified.all()
    assert runs["karush.SVC"].reached.iloc[0]
    assert set(runs["RandomForestClassifier"].outcome) == {"unsupported"}
    assert runs["LinearSVC"].neighbouring_problem.all()
    assert not runs["LinearSVC"].false_claim.any()
    assert "penalises the intercept" in runs["LinearSVC"].message.iloc[0]


@pytest.mark.slow
def test_only_the_time_limit_stops_a_solver():
    study = ks.compare("moons", problems=ks.DualQP(lam=1000), solvers="OSQP", tolerances=1e-6, repeats=1)
    row = study.to_frame().iloc[0]
    assert row.reached
    assert row.iterations > 100_000


@pytest.mark.slow
def test_each_variant_is_reached_by_its_peers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)) + 2
    y = np.where(X[:, 0] + rng.normal(size=40) > 2, 7, 3)
    weights = np.r_[0, rng.uniform(1, 2, 39)]
    peers = {
        ks.NuMargin(nu=0.7): "NuSVC",
        ks.NuMargin(kernel="rbf"): "NuSVC",
        ks.EpsilonRegression(epsilon=0.3): "SVR",
        ks.EpsilonRegression(kernel="rbf"): "SVR",
        ks.OneClass(kernel="rbf"): "OneClassSVM",
        ks.OneClass(nu=0.2): "OneClassSVM",
        ks.SquaredHinge(fit_intercept=False): "LinearSVC",
        ks.Penalized(fit_intercept=False): "LinearSVC",
        ks.Logistic(ridge=2): "LogisticRegression",
    }

    def solve(problem, X, y, weights):
        return ks.solve(problem, X, y, weights=weights)

    def fit_svr(problem, X, y, weights):
        if problem.target_type != "real" or not problem.is_linear:
            raise NotImplementedError
        return SVR(kernel="linear", epsilon=problem.epsilon, tol=1e-8).fit(X, y, weights)

    def return_beta(problem, X, y, weights):
        solution = ks.solve(problem, X, y, weights=weights)
        if solution.beta is None:
            raise NotImplementedError
        return {"beta": solution.beta, "beta0": solution.beta0}

    solvers = [
        "Clarabel",
        "native",
        solve,
        return_beta,
        fit_svr,
        "NuSVC",
        SVR(),
        "OneClassSVM",
        "LinearSVC",
        LogisticRegression(),
    ]
    settings = {"solvers": solvers, "tolerances": 1e-8, "gap": 1e-4, "repeats": 1}
    frame = ks.compare((X, y, weights), problems=list(peers), **settings).to_frame()
    for problem, peer in peers.items():
        rows = frame[(frame.problem == str(problem)) & (frame.outcome != "unsupported")]
        assert set(rows.solver) - {"return_beta", "fit_svr"} == {"Clarabel", "native", "solve", peer}
        assert rows.reached.all(), rows[["problem", "solver", "message"]].to_numpy()


@pytest.mark.slow
def test_data_without_targets_gets_its_peer_by_default():
    X = np.random.default_rng(0).normal(size=(20, 2))
    solvers = build_plan({"data": X, "problems": "OneClass"}).adapters
    assert "OneClassSVM" in solvers
    assert "SVC" not in solvers
    first, second = (build_plan({"data": (X, y), "problems": "EpsilonRegression"}).tasks[0].key for y in X.T)
    assert first != second


@pytest.mark.slow
def test_the_optional_solvers_take_a_tolerance():
    solvers = [row.name for row in OPTIONAL_SOLVERS if row.installed] or pytest.skip("none is installed")
    frame = ks.compare(*LINE, lam=10, solvers=solvers, tolerances=[1e-8, "default"], repeats=1).to_frame()
    assert frame.reached[frame.tolerance.notna()].all()
    assert list(frame.claim_tolerance[frame.solver == "ProxQP"]) in ([], [1e-6, 1e-5])
    np.testing.assert_allclose(frame.upper[frame.tolerance.notna()], 0.5, rtol=1e-6)
    assert frame.software.str.count(",").eq(5).all()  # Python, karush, NumPy, SciPy, CVXPY and the solver


@pytest.mark.parametrize(
    ("change", "is_unfair"),
    [
        ({}, False),
        ({"claim": "user_limit", "iterations": 100_000}, True),
        ({"claim": "user_limit", "iterations": 90_000, "outcome": "time limit"}, False),
        ({"claim": "user_limit", "iterations": 500, "options": "{'max_iter': 500}"}, False),
        ({"claim": "optimal_inaccurate", "software": "cvxpy 1, clarabel 1"}, False),
        ({"tolerance": None}, True),
        ({"tolerance": None, "software": "scikit-learn 1"}, False),
        ({"tolerance": None, "software": "scikit-learn 1", "verified": False}, True),
    ],
)
def test_which_rows_of_version_1_were_unfair(change, is_unfair):
    row = {"software": "cvxpy 1, osqp 1", "tolerance": 1e-6, "claim": "optimal", "claimed": True}
    row |= {"outcome": "answered", "iterations": 30, "verified": True, "options": ""}
    assert bool(find_unfair_setting(row | change)) == is_unfair
