"""Studies of CVXPY problems and problem files, with their duals, warm starts and convergence curves."""

import json

import cvxpy as cp
import numpy as np
import pytest

import karush as ks
from karush.cli import main
from karush.comparison.specification import build_plan
from tests.comparison.problems import OPTIMA, build_lasso, build_problems

SINGLE_RUN = {"tolerances": 1e-8, "repeats": 1}


def get_keys(data, **settings):
    return [task.key for task in build_plan({"data": data, "solvers": "SCS", **SINGLE_RUN} | settings).tasks]


@pytest.fixture(scope="module")
def study():
    x = cp.Variable(name="x")
    problems = build_problems() | {
        "infeasible": cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]),
        "integer": cp.Problem(cp.Minimize(cp.abs(cp.Variable(integer=True) - 0.4))),
        "nonconvex": cp.Problem(cp.Maximize(cp.square(x)), [x <= 1, x >= 0]),
    }
    problems["lasso"].solve(cp.CLARABEL)  # which no run may inherit
    solvers = ["Clarabel", "ECOS", "OSQP", "native", lambda problem: None]
    return ks.compare(problems, solvers=solvers, duals=True, **SINGLE_RUN)


@pytest.mark.slow
def test_each_problem_and_its_dual_have_the_known_optimum(study):
    rows = study.to_frame().query("solver == 'Clarabel' and data in @OPTIMA")
    assert list(rows.problem) == ["primal", "dual"] * 4
    assert rows.reached.all()
    for column in ("objective", "lower", "upper"):
        np.testing.assert_allclose(rows[column], rows.data.map(OPTIMA), rtol=1e-6)
    assert any(line.startswith("With Clarabel, dual was quicker than primal on") for line in study.findings)
    assert study.summary(by="form").reached["dual", "Clarabel"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "solver", "outcome", "message"),
    [
        ("sdp", "ECOS", "unsupported", "does not handle semidefinite cones"),
        ("entropy", "OSQP", "unsupported", "does not handle exponential cones"),
        ("lasso", "native", "unsupported", "not a CVXPY problem"),
        ("integer", "Clarabel", "unsupported", "integer"),
        ("nonconvex", "Clarabel", "unsupported", "not convex"),
        ("infeasible", "Clarabel", "no solution", "infeasible"),
        ("lasso", "<lambda>", "no answer", "no value"),
    ],
)
def test_a_run_without_an_answer_says_why(study, data, solver, outcome, message):
    row = study.to_frame().set_index(["data", "problem", "solver"]).loc[data, "primal", solver]
    assert (row.outcome, row.false_claim) == (outcome, False)
    assert message in row.message


@pytest.mark.slow
def test_a_function_is_judged_on_the_problem_as_it_was_given():
    x = cp.Variable(2, name="x")
    target = cp.Parameter(value=2.0)
    bound = (x <= 1).set_label("bound")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - target)), [bound])  # 2 at (1, 1), with λ = 2

    def change_parameter(problem):
        problem.parameters()[0].value = 0.0
        problem.solve(cp.CLARABEL)

    solvers = {
        "in place": lambda problem, tol: problem.solve(cp.CLARABEL),
        "values": lambda: {"x": [1, 1]},
        "wrong": lambda: {"values": {"x": [0, 1]}},
        "changed": change_parameter,
        "infeasible": lambda: {"x": [2, 2 - np.sqrt(2)]},  # its objective is 2 as well
        "multipliers": lambda: {"values": {"x": [1, 1]}, "multipliers": {"bound": [5, 5]}},
    }
    w = cp.Variable(2, name="x")
    unchecked = cp.Problem(cp.Minimize(cp.sum(w)), [cp.PowConeND(w, cp.Constant(1), np.array([0.5, 0.5]))])
    frame = ks.compare({"checked": problem, "unchecked": unchecked}, solvers=solvers, **SINGLE_RUN).to_frame()
    rows = frame[frame.data == "checked"]
    assert list(rows.solver[rows.verified]) == ["in place", "values"]
    assert list(rows.solver[rows.false_claim]) == ["wrong", "changed", "infeasible"]
    assert list(rows.solver[rows.residual_only]) == ["multipliers"]
    rows = frame[frame.data == "unchecked"].set_index("solver")
    assert (rows.outcome["wrong"], rows.false_claim.any()) == ("undecided", False)


def test_the_key_depends_on_the_problem_and_not_on_ids_or_past_solves():
    expected = get_keys(build_problems())
    problems = build_problems()
    for problem in problems.values():
        problem.solve(cp.CLARABEL)
    assert get_keys(problems) == expected
    x = cp.Variable(3)
    z = cp.Variable(3)
    objectives = [cp.norm(x, 1), cp.norm(x, 3), cp.norm(x, 4), cp.norm(x[:2], 1), cp.norm(x[1:], 1)]
    objectives += [
        cp.norm(x - 1e-12, 1),
        cp.norm(x + x, 1),
        cp.norm(x + z, 1),
        cp.norm(cp.Variable(3, nonneg=True), 1),
    ]
    objectives += [cp.sum(cp.huber(x, bound)) for bound in (1, 2)] + [cp.sum(cp.power(x, p)) for p in (2, 4)]
    objectives += [cp.norm(x - cp.Parameter(value=value), 1) for value in (1, 2)]
    problems = [cp.Problem(cp.Minimize(objective)) for objective in objectives]
    problems += [cp.Problem(cp.Minimize(0), [constraint]) for constraint in (x <= 1, x >= 1, x == 1)]
    assert len({get_keys(problem)[0] for problem in problems}) == len(problems)


def test_a_function_is_called_at_each_size_and_seed():
    def build(n, seed):
        return build_lasso(n, 1 + seed)

    tasks = build_plan(
        {"data": build, "sizes": [2, 5], "seeds": [0, 1], "solvers": "SCS", **SINGLE_RUN}
    ).tasks
    assert [task.labels["data"] for task in tasks] == [
        f"build(n={n}, seed={k})" for n in (2, 5) for k in (0, 1)
    ]
    assert [task.labels["columns"] for task in tasks] == [2, 2, 5, 5]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (build_lasso, {}, "needs a value for its parameter size"),
        (build_lasso, {"sizes": [2], "seeds": [1]}, "has seeds"),
        (build_lasso, {"sizes": [2], "problems": "DualQP"}, "no data set"),
        (build_lasso, {"sizes": [2], "warm_start": True}, "needs a sweep"),
        (lambda: 1 / 0, {}, "raised ZeroDivisionError"),
        (lambda: 7, {}, "but it gave 7"),
    ],
)
def test_a_bad_source_is_refused_before_anything_runs(data, settings, message):
    with pytest.raises(ValueError, match=message):
        get_keys(data, **settings)


@pytest.mark.slow
def test_the_command_takes_problem_files_functions_and_data_together(data_dir, tmp_path, capsys):
    def run_command(*sources):
        options = ["--solvers", "Clarabel", "--tol", "1e-9", "--repeats", "1", "--sizes", "4", "--json"]
        with pytest.raises(SystemExit) as exit_info:
            main(["compare", *map(str, sources), *options, "--out", str(tmp_path / "study")])
        return exit_info.value.code, json.loads(capsys.readouterr().out)

    (tmp_path / "mine.py").write_text("from tests.comparison.problems import build_lasso")
    (tmp_path / "integer.lp").write_text("min\n x\nst\n x >= 0.5\ngeneral\n x\nend\n")
    (tmp_path / "cut.mps").write_text("NAME cut\nROWS\n")
    sources = [
        data_dir / "maros_meszaros" / "HS21.mat",
        f"{tmp_path}/mine.py:build_lasso",
        tmp_path / "integer.lp",
    ]
    status, output = run_command(*sources, "moons")
    assert (status, [row["outcome"] for row in output["table"]]) == (
        0,
        ["answered"] * 2 + ["unsupported", "answered"],
    )
    assert [row["objective"] for row in output["table"][:2]] == pytest.approx([-99.96, 10])
    assert run_command(*sources)[1]["ran"] == 0
    status, output = run_command(tmp_path / "cut.mps")
    assert (status, "ENDATA" in output["error"]) == (2, True)


@pytest.mark.slow
def test_a_cluster_gives_the_same_verdicts(study):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        settings = {"solvers": "Clarabel,ECOS,OSQP", "duals": True, "scheduler": cluster.scheduler_address}
        remote = ks.compare(build_problems(), **settings, **SINGLE_RUN).to_frame().set_index("key")
    columns = ["outcome", "claim", "verified", "reached", "iterations"]
    assert remote[columns].equals(study.to_frame().set_index("key").loc[remote.index, columns])


@pytest.mark.slow
def test_a_warm_start_saves_iterations_and_keeps_the_optimum():
    sources = {"moons": "moons", "lasso": build_lasso}
    solvers = ["OSQP", "SCS", "native", "Clarabel"]
    study = ks.compare(sources, sizes=4, lam=[1, 1.0001], solvers=solvers, warm_start=True, **SINGLE_RUN)
    rows = study.to_frame().query("lam > 1").set_index(["series", "solver"])
    for solver in solvers[:3]:
        warm, cold = (rows.loc["moons", name] for name in (f"{solver} (warm)", solver))
        assert warm.reached
        assert warm.objective == pytest.approx(cold.objective)
        assert warm.iterations < cold.iterations or solver == "native"
    assert rows.objective["lasso", "OSQP (warm)"] == pytest.approx(4 * (3 * 1.0001 - 1.0001**2 / 2))
    assert "no starting point" in rows.message["moons", "Clarabel (warm)"]
    assert any(line.startswith("With OSQP, a warm start was quicker than") for line in study.findings)


@pytest.mark.slow
def test_a_curve_has_the_true_gap_of_each_iterate(tmp_path):
    def halve_with_callback(callback):
        for k in range(1, 31):
            callback({"x": np.full(4, 2 + 0.5**k)})
        return {"x": np.full(4, 2.0)}

    def halve_with_limit(max_iter=30):
        return {"x": np.full(4, 2 + 0.5 ** min(max_iter, 30)), "iterations": min(max_iter, 30)}

    solvers = [halve_with_callback, halve_with_limit, "Clarabel", lambda: {"x": np.full(4, 2.0)}]
    study = ks.compare(build_lasso(4), solvers=solvers, curves=True, out=tmp_path, **SINGLE_RUN)
    assert len(study.to_frame()) == 4
    curves = dict(list(ks.load_study(tmp_path).tabulate_curves().groupby("solver")))
    assert curves.keys() == {"halve_with_callback", "halve_with_limit", "Clarabel"}
    for name in ("halve_with_callback", "halve_with_limit"):
        points = curves[name].head(5)
        assert list(points.iterations) == [1, 2, 3, 5, 8]
        np.testing.assert_allclose(points.relative_gap, 2 * 0.25**points.iterations / 10, rtol=1e-2)
    assert curves["Clarabel"].relative_gap.iloc[0] > 1e-4 > 1e-7 > curves["Clarabel"].relative_gap.iloc[-1]
    assert len(study.plot_convergence().axes) == 6
    assert "gives no iterate" in (tmp_path / "report.html").read_text(encoding="utf-8")
