"""`verify` on the SVM variants, each against the dual that `ks.dualize` derives."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVR
from verification.test_verify_mistakes import X, drop_constraint, inject_mistake, scale_parameter, y

import karush as ks
from karush.cli import main
from karush.verification import api, derived

TARGETS = 100 + 5 * np.sin(X[:, 0]) + X[:, 1]
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(y))
VARIANTS = {
    ks.SquaredHinge(lam=2): y,
    ks.SquaredHinge(lam=2, fit_intercept=False): y,
    ks.Penalized(fit_intercept=False): y,
    ks.NuMargin(nu=0.55): y,
    ks.EpsilonRegression(lam=3, epsilon=0.3): TARGETS,
    ks.OneClass(nu=0.2): None,
}


@pytest.fixture(params=["solved", "substituted"])
def method(request, monkeypatch):
    if request.param == "substituted":
        monkeypatch.setattr(api, "MIN_SUBSTITUTED_ENTRIES", 0)
        monkeypatch.setattr(api, "MAX_SOLVED_ENTRIES", 0)
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", VARIANTS, ids=str)
def test_variant_agrees_with_its_derived_dual(form, kernel, method):
    report = ks.verify(replace(form, kernel=kernel), X + 3, VARIANTS[form], weights=WEIGHTS)
    assert report.equivalent, report
    assert str(report.lines[1].form).startswith("dualize(")
    assert (report.lines[1].solver == "KKT check") == (method == "substituted")


def test_solution_is_recovered_from_the_derived_dual():
    report = ks.verify(X, TARGETS, forms=[ks.EpsilonRegression(lam=3, epsilon=0.3)])
    expected = SVR(kernel="linear", C=3, epsilon=0.3, tol=1e-9).fit(X, TARGETS)
    assert isinstance(report.solution.problem, ks.EpsilonRegression)
    assert np.allclose(report.beta, expected.coef_[0], atol=1e-4)
    assert report.support.tolist() == expected.support_.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "mutation"),
    [
        (ks.SquaredHinge(lam=2), scale_parameter("lam", 0.5)),
        (ks.NuMargin(nu=0.55), scale_parameter("nu", 1.01)),
        (ks.EpsilonRegression(lam=3, epsilon=0.3), scale_parameter("epsilon", 1.01)),
        (ks.EpsilonRegression(lam=3, epsilon=0.3), drop_constraint("below")),
        (ks.OneClass(nu=0.2), scale_parameter("nu", 1.01)),
        (ks.OneClass(nu=0.2), drop_constraint("slack")),
    ],
)
def test_mistake_in_a_variant(form, mutation, method, monkeypatch):
    inject_mistake(type(form), mutation, monkeypatch)
    report = ks.verify(replace(form, kernel="rbf"), X, VARIANTS[form])
    assert report.verdict == "not equivalent", report


@pytest.mark.slow
def test_wrong_derived_dual_is_caught(method, monkeypatch):
    def dualize_wrongly(problem):
        dual = ks.dualize(problem)
        return replace(dual, problem=type(problem)(dual.problem.objective * 1.01, dual.problem.constraints))

    monkeypatch.setattr(derived, "dualize", dualize_wrongly)
    report = ks.verify(ks.SquaredHinge(), X, y)
    assert [line.outcome for line in report.lines] == ["certified", "wrong", "certified"]


@pytest.mark.slow
def test_map_between_nu_and_lam(method):
    nu = ks.solve(ks.Penalized(lam=2), X, y).alpha.sum() / (2 * len(y))
    assert ks.verify(X, y, lam=2, forms=[ks.Penalized, ks.NuMargin(nu=nu)]).equivalent
    assert ks.verify(X, y, lam=2, forms=[ks.Penalized, ks.NuMargin(nu=1.1 * nu)]).verdict == "not equivalent"


def test_forms_with_different_targets_are_refused():
    with pytest.raises(ValueError, match="different kinds of targets"):
        ks.verify(X, y, forms=[ks.Penalized, ks.OneClass])
    with pytest.raises(ValueError, match="from the formulation"):
        ks.verify(ks.SquaredHinge(), X, y, lam=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["--nu 0.6", "--loss squared-hinge --no-intercept", "--form OneClass --sample 50"]
)
def test_command(options, capsys):
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(f"verify moons --kernel rbf --sample 60 {options}"))
    assert stop.value.code == 0
    assert "dualize(" in capsys.readouterr().out


@pytest.mark.slow
def test_column_of_record_numbers_is_named(tmp_path, capsys):
    numbers = 20_270_000_000 + 1_000_003 * np.arange(len(y))
    file = tmp_path / "data.csv"
    np.savetxt(
        file, np.c_[X[:, 0], numbers, X[:, 1], y], "%.12g", ",", header="u,ticket,v,label", comments=""
    )
    with pytest.raises(SystemExit) as stop:
        main(["verify", str(file)])
    assert stop.value.code == 3
    assert "Column 'ticket' looks like record numbers" in capsys.readouterr().out
