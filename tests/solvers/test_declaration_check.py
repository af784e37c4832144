"""A user's formulation is certified only if it declares the problem of its family."""

import math
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from samples import overlapping, separable

import karush as ks
from karush.duality.families import Margin
from karush.formulations import get_formulation
from karush.solvers.bridge import is_user_defined


class SquaredSlack(ks.Penalized):
    def declare(self, X, y, weights=None):
        declared = super().declare(X, y, weights)
        cost = cp.sum_squares(declared.variables["beta"]) / 2 + cp.sum_squares(declared.variables["xi"])
        return ks.Declaration.of(cp.Minimize(cost), declared.constraints)


class SquaredSlackOnLandmarks(ks.Landmarks):
    def declare(self, X, y, weights=None):
        declared = super().declare(X, y, weights)
        cost = cp.sum_squares(declared.variables["beta"]) / 2 + cp.sum_squares(declared.variables["xi"])
        return ks.Declaration.of(cp.Minimize(cost), declared.constraints)


class ExtraConstraint(ks.Penalized):
    def declare(self, X, y, weights=None):
        declared = super().declare(X, y, weights)
        constraints = declared.constraints | {"box": cp.abs(declared.variables["beta"]) <= 0.1}
        return ks.Declaration.of(declared.problem.objective, constraints)


class OtherFamily(ks.Penalized):
    def family(self, space, data):
        return Margin(space, data, 1.01 * self.lam)


class OtherObjective(ks.Penalized):
    def objective(self, value):
        return 2 * value


class OtherRead(ks.Penalized):
    def read(self, solved):
        candidate = super().read(solved)
        return replace(candidate, beta=-candidate.beta)


class OtherRescaling(ks.Penalized):
    def rescaled(self, unit):
        return replace(self, lam=7 * self.lam)


@pytest.mark.parametrize("solver", ["auto", "native"])
@pytest.mark.parametrize(
    "kind", [SquaredSlack, SquaredSlackOnLandmarks, ExtraConstraint, OtherFamily, OtherObjective, OtherRead]
)
def test_different_declaration_is_refused(kind, solver):
    with pytest.raises(ValueError, match="declares another problem than its family"):
        ks.solve(kind(), *overlapping(), solver=solver)


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
def test_wrong_rescaling_does_not_change_solution(solver):
    X, y = overlapping()
    expected = ks.Penalized().declare(X, y).problem.solve(cp.CLARABEL)
    assert ks.solve(OtherRescaling(), X, y, solver=solver).objective == pytest.approx(expected, rel=1e-6)


def test_named_solver_verdict_states_its_scope():
    with pytest.warns(ks.NotOptimalWarning, match="may differ from the one that SquaredSlack declares"):
        solution = ks.solve(SquaredSlack(), *overlapping(), solver="Clarabel")
    assert "may differ" in solution.certificate.notes[-1]


def test_named_solver_does_not_report_wrong_objective():
    with pytest.raises(ValueError, match="declared optimal value"):
        ks.solve(OtherObjective(), *overlapping(), solver="Clarabel")


def test_infeasible_family_does_not_refute_feasible_declaration():
    class HardFamily(ks.Penalized):
        def family(self, space, data):
            return Margin(space, data, math.inf)

    with pytest.raises(ValueError, match="the family has none"):
        ks.solve(HardFamily(), *overlapping())


def test_nonconvex_declaration_is_not_certified():
    class Concave(ks.Penalized):
        def declare(self, X, y, weights=None):
            declared = super().declare(X, y, weights)
            return ks.Declaration.of(cp.Minimize(-declared.problem.objective.expr), declared.constraints)

    with pytest.raises(ks.NotCertifiedError, match="could not be checked"):
        ks.solve(Concave(), *overlapping())


def create_equivalent_subclass(name):
    class Equivalent(get_formulation(name)):
        def declare(self, X, y, weights=None):
            return super().declare(X, y, weights)

    return Equivalent


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("name", "parameters", "sample"),
    [
        *((name, {}, overlapping) for name in ("Penalized", "DualQP", "HingeLoss", "Landmarks")),
        *((name, {}, overlapping) for name in ("KernelLogistic", "LogisticDual")),
        *((name, {}, separable) for name in ("MaxMargin", "GeometricMargin", "NearestPoints")),
        ("SlackBudget", {"budget": 30}, overlapping),
        ("SlackBudget", {"budget": 1e4}, overlapping),
    ],
)
def test_equivalent_declaration_is_certified(name, parameters, sample, kernel):
    X, y = sample()
    weights = np.arange(len(y)) % 3
    problem = create_equivalent_subclass(name)(kernel=kernel, **parameters)
    assert is_user_defined(problem)
    assert ks.solve(problem, X + 3, y, weights=weights).certificate.optimal


@pytest.mark.parametrize("name", ["MaxMargin", "GeometricMargin", "NearestPoints"])
def test_equivalent_infeasible_declaration_has_no_solution(name):
    with pytest.raises(ks.NoSolutionError, match="not separable"):
        ks.solve(create_equivalent_subclass(name)(), *overlapping())


def test_subclass_that_changes_only_defaults_is_not_checked():
    @dataclass(frozen=True, kw_only=True)
    class Strict(ks.Penalized):
        lam: float = 100.0

    assert not is_user_defined(Strict())
    assert not is_user_defined(ks.Landmarks())
