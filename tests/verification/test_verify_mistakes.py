"""Mistakes injected into declarations and parameter maps must give "not equivalent"."""

from dataclasses import replace
from math import inf

import cvxpy as cp
import pytest

import karush as ks
from karush.core import parameters

X, y = (part[:70] for part in ks.load("overlapping"))
X, y = (part[(y > 0) | (X[:, 0] < 0)] for part in (X, y))  # classes of unequal size


def scale_parameter(parameter, factor):
    def declare_wrongly(form, declare):
        return declare(replace(form, **{parameter: getattr(form, parameter) * factor}))

    return declare_wrongly


def edit_declaration(edit):
    """`edit` changes the named constraints in place, and may return another objective."""

    def declare_wrongly(form, declare):
        declared = declare(form)
        constraints = dict(declared.constraints)
        objective = edit(constraints, declared.variables, declared.problem.objective)
        return ks.Declaration.of(objective or declared.problem.objective, constraints)

    return declare_wrongly


def drop_constraint(name):
    return edit_declaration(lambda constraints, *_: constraints.__delitem__(name))


def replace_constraint(name, build):
    return edit_declaration(
        lambda constraints, variables, _: constraints.update({name: build(variables, constraints)})
    )


SOFT = {}
HARD = {"lam": inf, "kernel": ks.RBF(gamma=10)}
LOGISTIC = {"loss": "logistic"}
MISTAKES = {
    "lam doubled": (ks.Penalized, scale_parameter("lam", 2), SOFT),
    "lam forgotten": (ks.Penalized, lambda form, declare: declare(replace(form, lam=1)), {"lam": 10}),
    "lam inverted": (ks.DualQP, lambda form, declare: declare(replace(form, lam=1 / form.lam)), {"lam": 10}),
    "lam 1% off": (ks.Penalized, scale_parameter("lam", 1.01), SOFT),
    "upper bound 1% off": (ks.DualQP, scale_parameter("lam", 0.99), SOFT),
    "ridge 1% off": (ks.HingeLoss, scale_parameter("ridge", 1.01), SOFT),
    "ridge 1% off with a kernel": (ks.HingeLoss, scale_parameter("ridge", 1.01), {"kernel": "rbf"}),
    "budget 1% off": (ks.SlackBudget, scale_parameter("budget", 1.01), SOFT),
    "budget too small": (ks.SlackBudget, scale_parameter("budget", 0.5), SOFT),
    "no balance": (ks.DualQP, drop_constraint("balance"), SOFT),
    "no upper bound": (ks.DualQP, drop_constraint("upper"), SOFT),
    "no lower bound": (ks.DualQP, drop_constraint("lower"), SOFT),
    "no lower bound for the slack": (ks.Penalized, drop_constraint("slack"), SOFT),
    "no budget": (ks.SlackBudget, drop_constraint("budget"), SOFT),
    "slack of the wrong sign": (ks.Penalized, replace_constraint("slack", lambda v, _: v["xi"] <= 0), SOFT),
    "margin of the wrong sign": (
        ks.Penalized,
        replace_constraint("margin", lambda _, c: c["margin"].expr >= 0),
        SOFT,
    ),
    "balance without y": (
        ks.DualQP,
        replace_constraint("balance", lambda v, _: cp.sum(v["alpha"]) == 0),
        SOFT,
    ),
    "maximised": (ks.HingeLoss, edit_declaration(lambda _, __, objective: cp.Maximize(objective.expr)), SOFT),
    "intercept penalised": (
        ks.Logistic,
        edit_declaration(lambda _, v, objective: cp.Minimize(objective.expr + v["beta0"] ** 2 / 2)),
        LOGISTIC,
    ),
    "logistic ridge 1% off": (ks.Logistic, scale_parameter("ridge", 1.01), LOGISTIC),
    "entropy's ridge 1% off": (ks.LogisticDual, scale_parameter("ridge", 1.01), LOGISTIC),
    "entropy without balance": (ks.LogisticDual, drop_constraint("balance"), LOGISTIC),
    "length unbounded": (ks.GeometricMargin, drop_constraint("length"), HARD),
    "length 1% off": (
        ks.GeometricMargin,
        replace_constraint("length", lambda v, _: cp.norm(v["beta"]) <= 1.01),
        HARD,
    ),
    "one hull only": (ks.NearestPoints, drop_constraint("negative hull"), HARD),
}


def inject_mistake(form_class, mutation, monkeypatch):
    original = form_class.declare
    monkeypatch.setattr(
        form_class, "declare", lambda self, *data: mutation(self, lambda form: original(form, *data))
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_in_a_declaration(name, monkeypatch):
    form_class, mutation, arguments = MISTAKES[name]
    inject_mistake(form_class, mutation, monkeypatch)
    report = ks.verify(X, y, **arguments)
    assert report.verdict == "not equivalent", report
    assert form_class.__name__ in report.reason
    assert [type(line.form) for line in report.lines if line.outcome != "certified"] == [form_class]


@pytest.mark.parametrize("name", ["lam forgotten", "lam inverted"])
def test_mistake_that_is_harmless_in_some_units(name, monkeypatch):
    form_class, mutation, arguments = MISTAKES[name]
    inject_mistake(form_class, mutation, monkeypatch)
    assert ks.verify(*ks.load("separable"), **arguments).verdict == "not equivalent"


@pytest.mark.parametrize("factor", [2, 1.01])
def test_mistake_in_the_map_to_ridge(factor, monkeypatch):
    monkeypatch.setattr(parameters, "ridge_from_lam", lambda lam: factor / (2 * lam))
    report = ks.verify(X, y)
    assert report.verdict == "not equivalent"
    assert "HingeLoss" in report.reason


class WrongIntercept(ks.DualQP):
    def read(self, solved):
        point = super().read(solved)
        return replace(point, b=-point.b)


class WrongMultipliers(ks.SlackBudget):
    def read(self, solved):
        point = super().read(solved)
        return replace(point, alpha=2 * point.alpha)


class WrongUnits(ks.Penalized):
    def rescaled(self, unit):
        return replace(self, lam=self.lam * unit)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        WrongIntercept,
        WrongMultipliers,
        WrongUnits,
        ks.HingeLoss(ridge=1),
        ks.DualQP(lam=1.01),
        ks.SlackBudget(budget=1000),
        ks.SlackBudget(budget=0),
        ks.Landmarks,
        ks.Logistic,
        ks.MaxMargin,
        ks.Penalized(kernel="rbf"),
    ],
    ids=str,
)
def test_form_that_is_another_problem(form):
    report = ks.verify(X, y, forms=[ks.Penalized, form])
    assert report.verdict == "not equivalent", report


def test_centring_does_not_hide_a_penalty_on_the_intercept():
    class LikeLiblinear(ks.HingeLoss):
        def declare(self, *data):
            declared = super().declare(*data)
            penalty = self.ridge * declared.variables["beta0"] ** 2
            return ks.Declaration.of(cp.Minimize(declared.problem.objective.expr + penalty))

    assert ks.verify([[0], [1], [3], [4]], [0, 0, 1, 1], forms=[LikeLiblinear]).verdict == "not equivalent"


def test_correct_form_from_user_is_equivalent():
    class WithQuadForm(ks.DualQP):
        def declare(self, X, y, weights=None):
            L, y, w = self.ingredients(X, y, weights)
            alpha = cp.Variable(len(y), name="alpha")
            Q = (y[:, None] * L) @ (y[:, None] * L).T
            objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2)
            box = {"lower": alpha >= 0, "upper": alpha <= self.lam * w}
            return ks.Declaration.of(objective, box | {"balance": y @ alpha == 0})

    assert ks.verify(X, y, lam=3, forms=[WithQuadForm, ks.HingeLoss(ridge=1 / 6)]).equivalent
