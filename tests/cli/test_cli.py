import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import karush as ks
from karush.cli import main
from karush.cli.output import transliterate
from karush.core import parameters

KARUSH = [sys.executable, "-m", "karush"]


@pytest.fixture
def run_karush(capsys, tmp_path, monkeypatch):
    """Runs a command in a directory of small files, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    files = {
        "line.csv": "x,y\n0,no\n1,no\n3,yes\n4,yes\n",
        "label_first.csv": "0,0\n0,1\n1,3\n1,4\n",
        "nan.csv": "a,b,y\n1,2,0\n2,nan,1\n",
        "text.csv": "a,b,y\n1,red,0\n2,blue,1\n",
        "one_class.csv": "a,y\n1,0\n2,0\n",
        "empty.csv": "",
        "damaged.npz": "PK",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    def run_command(line):
        with pytest.raises(SystemExit) as caught:
            main(shlex.split(line))
        return caught.value.code, *capsys.readouterr()

    return run_command


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("command", ["solve", "verify"])
@pytest.mark.parametrize("source", ["line.csv", "line.csv --label Y --lam inf", "label_first.csv --label 0"])
def test_the_four_points_on_a_line(run_karush, command, source):
    status, out, err = run_karush(f"{command} {source} --json")
    answer = parse_strict_json(out)
    assert (status, err) == (0, "")
    assert (answer["beta"], answer["beta0"]) == (pytest.approx([1]), pytest.approx(-2))
    assert answer["support"] == [1, 2]


@pytest.mark.slow
def test_heart_scale_has_the_published_optimum(run_karush, data_dir):
    status, out, _ = run_karush(f"verify {data_dir / 'heart_scale'} --kernel rbf --gamma {1 / 13} --json")
    report = parse_strict_json(out)
    assert (status, report["verdict"], report["support_vectors"]) == (0, "equivalent", 132)
    assert [row["objective"] for row in report["table"]] == pytest.approx([100.87729] * 5, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected", "start"),
    [
        ("verify overlapping", 0, "equivalent"),
        ("verify iris --loss logistic --standardize", 0, "equivalent"),
        ("verify iris --classes setosa,virginica --lam inf", 0, "equivalent"),
        ("verify moons --kernel rbf --sample 30", 0, "equivalent"),
        ("verify moons --time-limit 1e-9", 3, "inconclusive"),
        ("verify moons --lam inf", 1, "no solution"),
        ("solve moons --budget 40", 0, "SlackBudget(budget=40): optimal"),
        ("solve moons --form dual-qp --ridge 0.25", 0, "DualQP(lam=2): optimal"),
        ("solve moons --penalty l1 --solver piqp", 0, "HingeLoss(ridge=0.5, penalty='l1'): optimal"),
        ("solve moons --ridge 1 --solver highs", 0, "HingeLoss(ridge=1): optimal"),
        ("solve moons --solver scs --tol 1e-17", 1, "Penalized(lam=1): not optimal"),
        ("solve moons --budget 1", 1, "no solution"),
        ("solve moons --time-limit 1e-9", 3, "inconclusive"),
        ("solvers", 0, "Solvers"),
    ],
)
def test_the_exit_status_is_the_verdict(run_karush, line, expected, start):
    status, out, err = run_karush(line)
    assert status == expected
    assert (out or err).startswith(start)
    status, out, _ = run_karush(f"{line} --json")
    assert status == expected
    assert parse_strict_json(out)["summary"].startswith(start)


def test_a_mistake_exits_with_1(run_karush, monkeypatch):
    monkeypatch.setattr(parameters, "ridge_from_lam", lambda lam: 1 / lam)
    status, out, _ = run_karush("verify overlapping")
    assert status == 1
    assert out.startswith("not equivalent")


@pytest.mark.parametrize("command", ["solve", "verify"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nan.csv", "line 3, column 'b'"),
        ("text.csv", "--one-hot"),
        ("one_class.csv", "one class"),
        ("empty.csv", "empty"),
        ("damaged.npz", "damaged"),
        ("absent.csv", "no file"),
        (".", "folder"),
        ("iris", "--classes"),
        ("line.csv --label z", "no column"),
        ("moons --lam -1", "lam must be positive"),
        ("moons --lam nan", "lam must be"),
        ("moons --lam many", "--lam"),
        ("moons --lam 1 --ridge 1", "ridge"),
        ("moons --loss squared", "loss must be"),
        ("moons --kernel cubic", "kernel must be"),
        ("moons --gamma 1", "no --gamma"),
        ("moons --kernel sigmoid", "--clip"),
        ("moons --kernel poly --degree 900", "overflows"),
        ("moons --solver nobody", "Clarabel"),
        ("moons --tol 0", "tol must be"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(run_karush, command, arguments, message):
    status, out, err = run_karush(f"{command} {arguments}")
    assert (status, out) == (2, "")
    assert message in err


def test_solve_saves_explains_and_proves(run_karush):
    status, out, _ = run_karush("solve line.csv --save m.karush --explain --prove")
    solution = ks.solve(ks.Penalized(), *ks.load("line.csv"))
    assert status == 0
    assert str(ks.explain(solution)) in out
    assert ks.prove(solution).format_summary() in out
    assert ks.load_model("m.karush").predict([[1.9], [2.1]]).tolist() == ["no", "yes"]

    status, out, _ = run_karush("solve line.csv --explain --prove --json")
    answer = parse_strict_json(out)
    assert (status, answer["beta"]) == (0, pytest.approx([1]))
    assert answer["proof"]["summary"] == ks.prove(solution).format_summary()
    assert answer["explanation"] == parse_strict_json(ks.explain(solution).to_json())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("penguins.csv", "--label species --one-hot --drop-missing"),
        ("winequality-red.csv", ""),
        ("german.data", "--one-hot"),
        ("sonar.csv", ""),
    ],
)
@pytest.mark.slow
def test_real_files_from_training_to_prediction(run_karush, data_dir, name, options):
    from sklearn.linear_model import LogisticRegression

    path = data_dir / "files" / name
    assert run_karush(f"solve {path} {options} --loss logistic --standardize --save m.karush")[0] == 0
    label = "species" if "species" in options else None
    X, y = ks.load(path, label=label, one_hot=True, drop_missing=True, standardize=True)
    expected = LogisticRegression(tol=1e-10, max_iter=10_000).fit(X, y).score(X, y)
    Path("new.txt").write_text("\ufeff" + path.read_text(), encoding="utf-8", newline="\r\n")
    status, out, _ = run_karush("predict m.karush new.txt --drop-missing --json")
    assert (status, parse_strict_json(out)["accuracy"]) == (0, pytest.approx(expected))


@pytest.mark.parametrize(
    "line",
    [
        "solve line.csv --save ./line.csv",
        "solve line.csv --save ~/line.csv",
        "solve ~/line.csv --save link.svg",
        "solve line.csv --plot link.svg",
        "verify line.csv --plot link.svg",
        "path line.csv --plot link.svg",
        "explore line.csv --html link.svg",
        "explore moons --label-file line.csv --html line.csv",
        "predict m.karush line.csv --out link.svg",
        "predict m.karush line.csv --out m.karush",
    ],
)
def test_an_output_never_replaces_an_input(run_karush, tmp_path, monkeypatch, line):
    monkeypatch.setenv("HOME", str(tmp_path))
    run_karush("solve line.csv --save m.karush")
    Path("link.svg").symlink_to("line.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = run_karush(line)
    assert (status, "overwrite the input" in err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0,0.5,0.5,0", 0), ('\ufeff"0"\r\n"0.5"\r\n\r\n"0.5"\r\n"0"', 0), ("0,5;0,5", 2), ("alpha\n0", 2)],
)
def test_audit_reads_numbers_from_a_file(run_karush, text, expected):
    Path("alpha.txt").write_text(text, encoding="utf-8")
    assert run_karush("audit line.csv --alpha alpha.txt --beta0=-2")[0] == expected


@pytest.mark.parametrize(
    "arguments", ["moons --kernel rbf", "moons --budget 40", "moons --penalty l1", "iris --loss logistic"]
)
def test_every_symbol_of_an_explanation_has_a_spelling(run_karush, arguments):
    _, out, _ = run_karush(f"solve {arguments} --explain")
    assert [symbol for symbol in set(out) if transliterate(symbol).startswith("\\u")] == []
    assert "".join(map(transliterate, "βⱼ₂ ≈ λ·ℓ²½")) == "beta_j2 ~= lambda*l^21/2"


def test_ctrl_c_ends_quietly(run_karush, monkeypatch):
    monkeypatch.setattr(ks, "verify", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    status, out, err = run_karush("verify moons")
    assert (status, out, err.strip()) == (130, "", "")


@pytest.mark.slow
def test_a_closed_pipe_leaves_the_status_alone():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        process = subprocess.run(
            [*KARUSH, "solve", "moons"], stdout=closed, stderr=subprocess.PIPE, check=False
        )
    assert (process.returncode, process.stderr) == (0, b"")


@pytest.mark.slow
def test_symbols_are_spelled_out_where_they_cannot_be_encoded():
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    line = [*KARUSH, "solve", "moons", "--solver", "native", "--time-limit", "1e-9"]
    process = subprocess.run(line, env=ascii_only, capture_output=True, check=False)
    assert process.returncode == 1
    assert b"alpha" in process.stdout or b"mu*xi" in process.stdout  # whichever condition fails worst


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--loss squared-hinge --no-intercept", "SquaredHinge(lam=1, fit_intercept=False)"),
        ("--nu 0.4", "NuMargin(nu=0.4)"),
        ("--form one-class --nu 0.4 --label y", "OneClass(nu=0.4)"),
    ],
)
def test_solve_selects_a_variant_from_its_options(run_karush, options, problem):
    status, output, _ = run_karush(f"solve line.csv {options} --json")
    assert (status, parse_strict_json(output)["summary"]) == (0, f"{problem}: optimal")


def test_regression_is_saved_and_predicts(run_karush):
    Path("slope.csv").write_text("x,y\n0,0\n1,1.5\n2,3\n")
    assert run_karush("solve slope.csv --epsilon 0.5 --lam 10 --save slope.karush")[0] == 0
    status, output, _ = run_karush("predict slope.karush slope.csv --json --out predictions.csv")
    assert status == 0
    assert parse_strict_json(output)["r2"] == pytest.approx(1 - 0.5 / 4.5)
    assert Path("predictions.csv").read_text().splitlines()[0] == "row,prediction,target"


def test_one_class_reads_a_file_without_labels(run_karush):
    Path("points.csv").write_text("x\n1\n2\n4\n")
    Path("new.csv").write_text("x\n0\n1\n5\n")
    assert run_karush("solve points.csv --form OneClass --save points.karush")[0] == 0
    assert parse_strict_json(run_karush("predict points.karush new.csv --json")[1])["outliers"] == 2
