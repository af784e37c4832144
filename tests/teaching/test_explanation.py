"""ks.explain says what holds for an answer, in every rendering."""

import json
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import karush as ks
from karush.duality.families import Budget, Margin
from tests.teaching.latex import compile_latex, requires_latex

X = np.array([[0, 0], [2, 2], [2, 0], [3, 0], [-1, 1.0]])
Y = np.array([0, 0, 1, 1, 0])
MIXED = np.array([0, 1, 1, 0, 0, 1]), np.array([[0.0], [1], [2], [3], [1.5], [4]])
QUADRATIC = ks.Polynomial(degree=2)
RBF = ks.RBF(gamma=0.5)
PROBLEMS = [
    *(
        form(kernel=k)
        for form in (ks.GeometricMargin, ks.MaxMargin, ks.NearestPoints)
        for k in ("linear", RBF)
    ),
    *(ks.SlackBudget(budget=budget) for budget in (0, 1, 50)),
    *(form(lam=lam) for form in (ks.Penalized, ks.DualQP) for lam in (0.01, 1, np.inf)),
    *(form(kernel=k) for form in (ks.HingeLoss, ks.Landmarks, ks.KernelLogistic) for k in (QUADRATIC, RBF)),
    *(form(penalty="l1", ridge=ridge) for form in (ks.HingeLoss, ks.Logistic) for ridge in (0.5, 50)),
    ks.MaxMargin(squared=True),
    ks.Logistic(),
    ks.LogisticDual(kernel=RBF),
    ks.Penalized(kernel=ks.Clipped(ks.Sigmoid())),
]
MARKUP_LABELS = ["<b>$x$|`", r"\input{/no}%&_#^~ é猫" + "\n"]


def get_text(solution, **options):
    return " ".join(str(ks.explain(solution, **options)).split())


def solve_inaccurately():
    """OSQP, stopped after a few steps."""
    with pytest.warns(ks.NotOptimalWarning):
        return ks.solve(ks.Penalized(), *ks.load("moons"), solver="OSQP", options={"max_iter": 25})


def solve_with_markup_labels():
    frame = pd.DataFrame(X, columns=MARKUP_LABELS)
    return ks.solve(ks.Penalized(), frame, np.array(MARKUP_LABELS)[Y])


@pytest.fixture(scope="module")
def solutions():
    results = [ks.solve(p, X, Y, weights=w) for p in PROBLEMS for w in (None, [1, 2, 0.5, 0, 1])]
    results += [ks.solve(form(ridge=0), *MIXED[::-1]) for form in (ks.Logistic, ks.LogisticDual)]
    three = [0, 1, 2, 2, 0]
    results += [ks.solve(p, X, three) for p in (ks.KernelLogistic(), ks.LogisticDual(kernel=RBF))]
    results.append(ks.solve(ks.Penalized(), sp.csr_array(X), Y))
    return [*results, ks.solve(ks.Penalized(kernel="precomputed"), X @ X.T, Y)]


@pytest.mark.slow
def test_every_form_is_explained_in_every_rendering(solutions):
    for solution in solutions:
        explanation = ks.explain(solution)
        text = get_text(solution)
        assert "certified optimal" in text
        assert not re.search(r"\$|undefined|None|\bnan\b|NO\b", text), text
        assert text.count(" yes ") == len(solution.certificate.conditions)
        assert ("wᵢ" in text) == bool(np.any(solution.data.weights != 1)), text
        assert explanation.to_latex().isascii()
        assert explanation.to_markdown().count("$") % 2 == 0
        assert "<table>" in explanation._repr_html_()
        assert len(json.loads(explanation.to_json())["table"]) == len(solution.alpha)


def test_each_reason_is_true_of_its_row(solutions):
    claims = {
        "m > 1 forces": lambda r: r.margin > 1 and r.alpha == 0,
        "ξ > 0 forces": lambda r: r.xi > 0 and abs(r.mu) < 1e-12,
        "α > 0": lambda r: r.alpha > 0 and r.margin == pytest.approx(1),
        "m = 1 allows α > 0": lambda r: r.alpha == 0 and r.margin == pytest.approx(1),
        "m = 1 allows any": lambda r: abs(r.mu) < 1e-12 and r.margin == pytest.approx(1),
        "its weight": lambda r: r.weight == 0,
        "the budget": lambda r: r.alpha == r.mu == 0,
    }
    for solution in (s for s in solutions if s.xi is not None):
        for row in ks.explain(solution).to_frame().itertuples():
            (claim,) = (claim for start, claim in claims.items() if row.reason.startswith(start))
            assert claim(row), (solution.problem, row)


def test_the_numbers_of_a_problem_done_by_hand():
    """α = (1/2, 1/2, 1, 0), β = (1, −1) and β₀ = −1, so ‖β‖ = √2."""
    text = get_text(ks.solve(ks.Penalized(lam=10), X[:4], Y[:4]))
    assert "= −0.5·(0, 0) − 0.5·(2, 2) + (2, 0) = (1, −1)" in text
    assert "true of data points 0, 1 and 2" in text
    assert "β₀ = y₂ − βᵀx₂ = 1 − 2 = −1" in text
    assert "Here M = 0.7071" in get_text(ks.solve(ks.GeometricMargin(), X[:4], Y[:4]))
    assert "Here d = 1.414" in get_text(ks.solve(ks.NearestPoints(), X[:4], Y[:4]))
    budget = ks.solve(ks.SlackBudget(budget=1), [[0], [2]], [0, 1])
    assert "‖β‖ = 0.5, γ = 0.5, λ = 0.25" in get_text(budget)


def test_intervals_unused_rows_and_zero_beta_are_named():
    interval = get_text(ks.solve(ks.Penalized(lam=0.25), [[0], [2]], [0, 1]))
    assert "No support vector is free" in interval
    assert "−1 ≤ β₀ ≤ 0 is optimal" in interval
    unused = ks.solve(ks.MaxMargin(), [[0, 0], [2, 0], [2, 1]], [0, 1, 1])
    assert "not needed" in ks.explain(unused).to_frame().reason[2]
    assert "Here β = 0" in get_text(ks.solve(ks.Penalized(), [[-1], [0], [1]], [1, 0, 1]))
    assert "Here β = 0" not in get_text(ks.solve(ks.Penalized(lam=1e-14), [[0], [2]], [0, 1]))


def test_an_answer_that_is_not_optimal_gets_no_reasons_that_assume_it_is():
    solution = solve_inaccurately()
    text = get_text(solution)
    assert "NOT optimal" in get_text(solution, sections="rows")
    assert not re.search("certified|forces|So it gives", text)
    assert text.count(" NO ") == len(solution.certificate.failures) > 0


def test_an_interior_point_answer_has_the_roles_of_the_optimum():
    data = ks.load("moons")
    with warnings.catch_warnings(action="error", category=ks.NotOptimalWarning):
        inner, reference = (ks.solve(ks.Penalized(), *data, solver=name) for name in ("Clarabel", "auto"))
    assert list(ks.explain(inner).to_frame().reason) == list(ks.explain(reference).to_frame().reason)


def test_the_text_stays_short_on_large_data():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 40))
    explanation = ks.explain(ks.solve(ks.Penalized(lam=0.01), rows, rows[:, 0] + rng.normal(size=3000) > 0))
    assert len(str(explanation).splitlines()) < 130
    assert all(str(explanation).count(role) > 1 for role in set(explanation.to_frame().role))


def test_labels_and_column_names_stay_text():
    explanation = ks.explain(solve_with_markup_labels())
    assert MARKUP_LABELS[0] in str(explanation)
    assert "&lt;b&gt;" in explanation._repr_html_()
    assert not re.search(r"<b>|\$x\$\||\\input", explanation.to_markdown())
    assert not re.search(r"\\input|\$x\$\|", explanation.to_latex())


@pytest.mark.parametrize("options", [{"rows": -1}, {"rows": 1.5}, {"sections": "proof"}, {"sections": []}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ks.explain(ks.solve(ks.Penalized(), X, Y), **options)


@pytest.mark.slow
@requires_latex
def test_the_latex_compiles(solutions, tmp_path):
    body = "\n\n".join(ks.explain(s).to_latex(standalone=False) for s in [*solutions, solve_inaccurately()])
    body += ks.explain(ks.solve(ks.Penalized(), *ks.load("moons")), rows=None).to_latex(standalone=False)
    latex = (
        ks.explain(solve_with_markup_labels())
        .to_latex()
        .replace(r"\end{document}", body + "\n\\end{document}")
    )
    assert "Output written" in compile_latex(latex, tmp_path)


@dataclass(frozen=True, kw_only=True)
class DoubledPenalty(ks.Penalized):
    def declare(self, X, y, weights=None):
        return ks.Penalized(lam=2 * self.lam).declare(X, y, weights)

    def family(self, space, data):
        return Margin(space, data, 2 * self.lam)


@dataclass(frozen=True, kw_only=True)
class DerivedDoubledPenalty(DoubledPenalty):
    def build_derivation(self, class_count):
        derivation = ks.Penalized().build_derivation(class_count)
        return replace(derivation, problem=["minimise  ½‖β‖² + 2·lam·Σ wᵢξᵢ"])


@dataclass(frozen=True, kw_only=True)
class UnitBudget(ks.Formulation):
    def declare(self, X, y, weights=None):
        return ks.SlackBudget(budget=1).declare(X, y, weights)

    def read(self, solved):
        return ks.SlackBudget(budget=1).read(solved)

    def family(self, space, data):
        return Budget(space, data, 1.0)


@pytest.mark.parametrize(
    ("problem", "standard", "formula"),
    [
        (DoubledPenalty(lam=3), "Penalized(lam=6)", "Here λ = 6."),
        (UnitBudget(), "SlackBudget(budget=1)", "Σ ξᵢ ≤ budget"),
    ],
    ids=str,
)
def test_without_a_derivation_the_problem_of_the_family_is_derived_and_named(problem, standard, formula):
    solution = ks.solve(problem, X, Y)
    assert formula in get_text(solution)
    for section in ("problem", "lagrangian", "dual"):
        assert f"supplies no derivation. This is that of {standard}" in get_text(solution, sections=section)


def test_a_subclass_supplies_its_own_derivation():
    text = get_text(ks.solve(DerivedDoubledPenalty(lam=3), X, Y), sections="problem")
    assert "Here λ = 3. minimise ½‖β‖² + 2·λ·Σ ξᵢ" in text
    assert "supplies no derivation" not in text


def test_json_keys():
    document = json.loads(ks.explain(ks.solve(ks.Penalized(), X, Y)).to_json())
    assert list(document) == ["summary", "optimal", "text", "table"]
    assert list(document["table"][0]) == ["row", "label", "alpha", "mu", "xi", "margin", "role", "reason"]
