"""The JSON keys of every result and command include those of karush 0.1.0, which json_keys.json lists."""

import json
from pathlib import Path

import pytest

import karush as ks
from karush.cli import main

X = [[0.0], [1.0], [3.0], [4.0]]
y = [-1, -1, 1, 1]
SCHEMA_PATH = Path(__file__).with_name("json_keys.json")
STUDY_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "study-v1"
PROBLEM = ks.Penalized(lam=1)


def check_quadratic_program():
    import cvxpy as cp

    x = cp.Variable(name="x")
    problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    problem.solve(solver="CLARABEL")
    return ks.kkt(problem)


def run_smo():
    smo = ks.SMO(PROBLEM, X, y)
    smo.step()
    return smo


RESULTS = {
    "Solution": lambda: ks.solve(PROBLEM, X, y),
    "logistic Solution": lambda: ks.solve(ks.Logistic(), X, y),
    "Certificate": lambda: ks.solve(PROBLEM, X, y).certificate,
    "Model": lambda: ks.solve(PROBLEM, X, y).model,
    "Proof": lambda: ks.prove(ks.solve(PROBLEM, X, y)),
    "KKTReport": check_quadratic_program,
    "Audit": lambda: ks.audit(PROBLEM, X, y, beta=[1.0], beta0=-2.0),
    "Verification": lambda: ks.verify(X, y),
    "Path": lambda: ks.path(X, y),
    "MercerCheck": lambda: ks.mercer(ks.RBF(), X),
    "SMO": run_smo,
    "PairCertificates": lambda: ks.SVC().fit([*X, [7.0], [8.0]], [*y, 2, 2]).certificate_,
    "SolverList": lambda: ks.list_solvers(),
    "Explanation": lambda: ks.explain(ks.solve(PROBLEM, X, y)),
    "Comparison": lambda: ks.load_study(STUDY_DIRECTORY),
}
COMMANDS = [
    "solve line.csv --explain --prove",
    "predict line.karush line.csv",
    "verify line.csv",
    "audit line.csv answer.json",
    "path line.csv",
    "path line.csv --lam 1",
    "solvers",
    "exercise --seed 1",
    "exercise --seed 1 --key",
    "exercise --seed 1 --kind recover --answer beta0=1",
    "compare study",
    "solve missing.csv",
    "solve overlapping --form MaxMargin",
]


def collect_key_paths(value, prefix=""):
    """The dotted path of each key, at any depth."""
    if isinstance(value, list):
        return {path for entry in value for path in collect_key_paths(entry, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = {prefix + key for key in value}
    for key, entry in value.items():
        if key not in ("conditions", "answer"):  # keyed by the names of conditions and unknowns
            paths |= collect_key_paths(entry, f"{prefix}{key}.")
    return paths


def assert_keys_are_kept(name, text):
    expected = json.loads(SCHEMA_PATH.read_text(encoding="utf-8"))[name].split(", ")
    assert set(expected) - collect_key_paths(json.loads(text)) == set()


def write_inputs(directory):
    (directory / "line.csv").write_text("x,label\n0,-1\n1,-1\n3,1\n4,1\n")
    (directory / "answer.json").write_text('{"beta": [1], "beta0": -2}')
    (directory / "study").mkdir()
    (STUDY_DIRECTORY / "study.sqlite").copy_into(directory / "study")
    with pytest.raises(SystemExit):
        main(["solve", str(directory / "line.csv"), "--save", str(directory / "line.karush")])


@pytest.mark.parametrize("name", RESULTS)
def test_result_keeps_its_json_keys(name):
    assert_keys_are_kept(name, RESULTS[name]().to_json())


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_command_keeps_its_json_keys(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    capsys.readouterr()
    with pytest.raises(SystemExit):
        main([*command.split(), "--json"])
    assert_keys_are_kept(f"karush {command}", capsys.readouterr().out)
