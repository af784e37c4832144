"""What a formulation reports about itself, and how subclasses inherit that."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import overlapping, separable

import karush as ks

LENGTH_FORMS = [ks.GeometricMargin(), ks.MaxMargin(), ks.NearestPoints(), ks.SlackBudget(budget=0.5)]


@dataclass(frozen=True, kw_only=True)
class Renamed(ks.Penalized):
    pass


@dataclass(frozen=True, kw_only=True)
class Redeclared(ks.Penalized):
    def declare(self, X, y, weights=None):
        return ks.DualQP(lam=self.lam).declare(X, y, weights)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (ks.Penalized(), "binary"),
        (ks.Logistic(), "binary"),
        (ks.KernelLogistic(), "multiclass"),
        (ks.LogisticDual(), "multiclass"),
        (ks.LogisticDual(ridge=0), "binary"),
    ],
    ids=str,
)
def test_target_type_agrees_with_many_classes(problem, expected):
    assert problem.target_type == expected
    assert problem.many_classes == (expected == "multiclass")


@pytest.mark.parametrize(("name", "y", "expected"), [("real", [0.5, 2], [0.5, 2]), ("none", None, [1, 1])])
def test_target_type_selects_the_encoding_of_y(name, y, expected):
    class Variant(ks.Penalized):
        target_type = name

    assert Variant().ingredients([[0], [1]], y, None)[1].tolist() == expected


def test_get_lam_converts_ridge():
    problems = [ks.DualQP(lam=3), ks.HingeLoss(ridge=2), ks.Logistic(ridge=0), ks.SlackBudget(budget=1)]
    assert [problem.get_lam() for problem in problems] == [3, 0.25, math.inf, None]
    assert problems[-1].get_regularization() == {"budget": 1}


def test_landmark_features_are_not_the_kernel_space():
    assert [p.is_linear for p in (ks.DualQP(), ks.DualQP(kernel="rbf"), ks.Landmarks())] == [1, 0, 0]
    assert [p.has_kernel_space for p in (ks.DualQP(kernel="rbf"), ks.Landmarks())] == [True, False]


def test_overriding_declare_drops_the_inherited_derivation_and_exact_proof():
    assert (Renamed().has_derivation, Renamed().supports_exact_proof) == (True, True)
    assert (Redeclared().has_derivation, Redeclared().supports_exact_proof) == (False, False)
    assert not any(
        p.supports_exact_proof for p in (ks.Landmarks(), ks.HingeLoss(penalty="l1"), ks.Logistic())
    )


@pytest.mark.parametrize("problem", LENGTH_FORMS, ids=str)
def test_unit_conversions_and_squared_objective_match_the_declaration(problem):
    X, y = separable(12)
    declared = problem.declare(X, y)
    objective = declared.problem.solve("CLARABEL")
    solution = ks.solve(problem, X, y)
    norm = np.linalg.norm(solution.beta)
    coefficient, power = problem.get_unit_conversions()["alpha"]
    own_alpha = declared.value("u") if problem.is_dual else declared.multiplier("margin")
    assert coefficient * norm**power * own_alpha == pytest.approx(solution.alpha, abs=1e-3)
    assert float(problem.compute_squared_objective(Fraction(norm**2))) == pytest.approx(objective**2, 1e-6)


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, pd.DataFrame, sp.csr_array])
def test_landmarks_are_copied_at_construction(convert):
    X, y = overlapping()
    landmarks = convert(X[:3].copy())
    problem = ks.Landmarks(kernel="rbf", landmarks=landmarks)
    if isinstance(landmarks, list):
        landmarks[0][0] = 9
    else:
        getattr(landmarks, "iloc", landmarks)[0, 0] = 9
    expected = ks.Landmarks(kernel="rbf", landmarks=X[:3])
    assert problem == expected
    assert ks.solve(problem, X, y).objective == pytest.approx(ks.solve(expected, X, y).objective)


@pytest.mark.parametrize(
    ("formulation", "keyword", "advice"),
    [
        (ks.Penalized, "C", "Write lam= for C="),
        (ks.EpsilonRegression, "eps", "Write epsilon="),
        (ks.HingeLoss, "C", r"ridge = 1/\(2·C\)"),
        (ks.NuMargin, "C", "Its parameters are kernel, nu"),
        (ks.SquaredHinge, "gamma", "belongs to the kernel"),
        (ks.DualQP, "w", "solution's beta and beta0"),
        (ks.Penalized, "colour", "unexpected keyword argument 'colour'"),
    ],
)
def test_a_foreign_keyword_is_answered_with_the_right_name(formulation, keyword, advice):
    with pytest.raises(TypeError, match=advice):
        formulation(**{keyword: 1})
