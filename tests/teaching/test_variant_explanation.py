"""Every equation in the explanation of an SVM variant is true of the solution's numbers."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import karush as ks
from karush.cli import main
from karush.display.blocks import Formulas, Grid, Heading
from karush.display.notation import format_number
from karush.display.renderers import Text
from tests.teaching.formulas import Evaluator
from tests.teaching.latex import compile_latex, requires_latex

X = np.array([[0.5, 0.2], [2, 2], [2, 0.3], [3, 0], [-1, 1], [1.4, 1.1], [0.7, 3]])
LABELS = np.array([-1, -1, 1, 1, -1, 1, -1])
TARGETS = np.array([1, 2, 5, 3, -1.5, 2.2, 0.4])
WEIGHTS = np.array([1, 2, 0.5, 0, 1, 3, 1])
PROBLEMS = [
    *(ks.SquaredHinge(lam=2, fit_intercept=value) for value in (True, False)),
    *(ks.Penalized(lam=lam, fit_intercept=value) for lam in (0.01, 2) for value in (True, False)),
    *(ks.NuMargin(nu=nu) for nu in (0.4, 4 / 7, 0.8)),
    *(ks.EpsilonRegression(lam=lam, epsilon=e) for lam in (0.01, 2) for e in (0, 0.5, 9)),
    ks.EpsilonRegression(lam=2, epsilon=0.5, fit_intercept=False),
    *(ks.OneClass(nu=nu) for nu in (0.1, 2 / 7, 0.5, 1)),
]
PROBLEMS += [replace(problem, kernel=ks.RBF(gamma=0.3)) for problem in PROBLEMS]
PROBLEMS += [ks.SquaredHinge(lam=2, penalty="l1", fit_intercept=value) for value in (True, False)]
TOLERANCE = 1e-5


@pytest.fixture
def many_digits(monkeypatch):
    """With the default of 4 digits, the rounding of terms that cancel would hide a small error."""
    monkeypatch.setattr(format_number, "__defaults__", (10,))


def solve_problem(problem, weights=None, **options):
    y = {"binary": LABELS, "real": TARGETS, "none": None}[problem.target_type]
    return ks.solve(problem, X, y, weights=weights, **options)


@pytest.fixture(scope="module")
def solutions():
    return [solve_problem(problem, weights) for problem in PROBLEMS for weights in (None, WEIGHTS)]


def build_evaluator(solution, is_divided):
    """The symbols' values from the multipliers, the model's predictions and scikit-learn's kernel."""
    problem = solution.problem
    w = WEIGHTS if len(solution.data.weights) < len(X) else np.ones(len(X))
    features = X if problem.is_linear else np.linalg.cholesky(rbf_kernel(X, gamma=0.3))
    scale = solution.rho if problem.target_type == "binary" and solution.rho and not is_divided else 1
    c = scale * solution.coefficients
    beta = scale * solution.beta if problem.is_linear else c @ features
    f = scale * solution.decision_function(X)
    y = TARGETS if problem.target_type == "real" else LABELS
    values = {"½": 0.5, "w": w, "n": w.sum(), "y": y, "x": features, "c": c, "f(x)": f, "m": y * f}
    values |= {"β": beta, "βᵀx": features @ beta, "‖β‖²": beta @ beta, "‖β‖₁": np.abs(beta).sum()}
    values |= {"β₀": scale * solution.beta0, "ρ": solution.rho, "ξ": scale * solution.xi}
    values |= {"λ": solution.lam, "ν": getattr(problem, "nu", None), "ε": getattr(problem, "epsilon", None)}
    values["α"] = values["a"] = scale * solution.alpha
    values["μ"] = values["r"] = None if solution.mu is None else scale * solution.mu
    if problem.target_type == "real":
        for star, sign in ("", 1), ("*", -1):
            values["α" + star] = np.maximum(sign * c, 0)
            values["ξ" + star] = np.maximum(sign * (y - f) - problem.epsilon, 0)
            values["μ" + star] = problem.lam * w - values["α" + star]
    return Evaluator(values, np.flatnonzero(w))


def list_equations(solution):
    """Each displayed equation with its section's title. An objective is equated with the reported one."""
    equations = []
    for block in ks.explain(solution).content:
        if isinstance(block, Heading):
            title = Text().render_line(block.line)
        for line in block.lines if isinstance(block, Formulas) else ():
            if line.startswith("= "):
                line = f"β {line}"
            objective = f"{solution.objective:.12f} = ".replace("-", "−")
            line = re.sub(r"^(minimise  |maximise  |L = )", objective, line)
            line = re.sub(r"^(subject to  |in  \S+:  )", "", line)
            equations += [(title, part) for part in line.split(",  ")]
    return equations


@pytest.mark.slow
def test_every_displayed_equation_holds(solutions, many_digits):
    for solution in solutions:
        equations = list_equations(solution)
        assert len(equations) >= 8
        for title, equation in equations:
            if "z" in equation or "‖∞" in equation:  # the subgradient of ‖β‖₁
                continue
            equation = re.sub(r" = [^=]*…\)?$", "", equation)
            is_divided = title.startswith("Recovering") and not equation.startswith("ρ")
            violation = build_evaluator(solution, is_divided).measure_violation(equation)
            assert violation < TOLERANCE, (solution.problem, equation)


def test_the_evaluator_rejects_a_false_equation():
    evaluator = build_evaluator(solve_problem(ks.Penalized(lam=2), WEIGHTS), is_divided=True)
    assert evaluator.measure_violation("αᵢ + μᵢ = λ·wᵢ") < 1e-9
    for equation in ("αᵢ + μᵢ = λ", "β = Σ αᵢxᵢ", "0 ≤ αᵢ ≤ 0.1", "β₀ = 1 − (−2)·3"):
        assert evaluator.measure_violation(equation) > 0.1


def test_the_numbers_beside_each_condition_satisfy_it(solutions, many_digits):
    for solution in solutions:
        evaluator = build_evaluator(solution, is_divided=False)
        (table,) = (b for b in ks.explain(solution, sections="conditions").content if isinstance(b, Grid))
        for row in table.rows:
            _, name, numbers, _, holds = map(Text().render_line, row)
            assert holds == "yes"
            index, _, numbers = numbers.rpartition(": ")
            assert numbers, (solution.problem, name)
            if re.search("[a-z]{2}", numbers.replace("against", "")) or re.match("[αμξ] = ", numbers):
                continue
            if name.startswith("α + μ"):
                weight = evaluator.values["w"][int(index.removeprefix("i = "))]
                numbers += name.removeprefix("α + μ").replace("w", str(weight))
            equation = numbers.replace("against", "=") + " = 0" * (not re.search("[=≤≥]|against", numbers))
            assert evaluator.measure_violation(equation) < TOLERANCE, (solution.problem, name, numbers)


def test_each_role_and_reason_is_true_of_its_data_point(solutions):
    for solution in solutions:
        values = build_evaluator(solution, is_divided=True).values
        values |= {"α": solution.alpha, "ξ": solution.xi}  # starred or not
        f = values["f(x)"]
        surplus = {"binary": LABELS * f - 1, "real": (values["ε"] or 0) - abs(TARGETS - f), "none": f}
        surplus = surplus[solution.problem.target_type]
        for row in ks.explain(solution).to_frame()[values["w"] > 0].itertuples():
            sign = np.sign(surplus[row.row].round(8))
            roles = {
                1: "outside the m|inside the t|inlier",
                0: "on ",
                -1: "inside the m|mis|outside the t|outl",
            }
            assert re.match(roles[sign], row.role), (solution.problem, row)
            assert ("ξ > 0" in row.reason) == (sign < 0)
            assert bool(re.search("α = 0$|not needed", row.reason)) == (row.alpha < 1e-12), row
            if bound := re.search("(?:so|here|gives) (α = .*)", row.reason):
                equation = re.sub("([αξw])", r"\1" + "₀₁₂₃₄₅₆"[row.row], bound[1])
                assert Evaluator(values, []).measure_violation(equation) < 1e-8, (solution.problem, row)


@pytest.mark.parametrize(
    ("problem", "rows", "y", "interval"),
    [
        (ks.EpsilonRegression(lam=0.25, epsilon=0.5), [[0], [2]], [0, 3], "0.5 ≤ β₀ ≤ 1.5"),  # β = ½
        (ks.EpsilonRegression(epsilon=2), [[0], [2]], [0, 3], "1 ≤ β₀ ≤ 2"),  # β = 0
        (ks.OneClass(nu=0.5), [[1], [3]], None, "1 ≤ ρ ≤ 3"),  # β = 1
        (ks.NuMargin(nu=1), [[0], [2]], [0, 1], "1 ≤ ρ ≤ ∞"),  # β = 1
    ],
    ids=str,
)
def test_an_interval_has_its_closed_form(problem, rows, y, interval):
    assert f"{interval} is optimal" in " ".join(str(ks.explain(ks.solve(problem, rows, y))).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem", [ks.EpsilonRegression(), ks.OneClass(), ks.NuMargin(), ks.SquaredHinge()], ids=str
)
def test_an_early_iterate_gets_no_derived_values(problem):
    with pytest.warns(ks.NotOptimalWarning):
        solution = solve_problem(problem, solver="OSQP", options={"max_iter": 3})
    text = " ".join(str(ks.explain(solution)).split())
    assert "NOT optimal" in text
    assert not re.search("certified|forces|gives it|So it gives|undefined", text)


def test_a_wild_target_does_not_erase_the_other_residuals():
    targets = np.r_[1e13, TARGETS[1:]]
    solution = ks.solve(ks.EpsilonRegression(), X, targets)
    residuals = ks.explain(solution).to_frame().residual.to_numpy()
    assert residuals == pytest.approx(targets - solution.predict(X))


def test_the_notation_w_has_no_beta_or_lambda(solutions):
    for solution in solutions[::3]:
        explanation = ks.explain(solution, notation="w")
        _, text = str(explanation).split("\n", 1)  # the title is the Python call
        assert not re.search(r"β|λ|\b(lam|nu|epsilon)\b|wᵢ", text + " ".join(explanation.to_frame().reason))
    text = str(ks.explain(solve_problem(ks.Penalized(lam=2), WEIGHTS), notation="w"))
    assert all(part in text for part in ("f(x) = b + wᵀx", "½‖w‖² + C·Σ vᵢξᵢ", "α + μ = C·v", "C = 2"))
    with pytest.raises(ValueError, match="notation"):
        ks.explain(solutions[0], notation="theta")


@pytest.mark.slow
def test_the_command_explains_and_plots_regression(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", np.column_stack([X, TARGETS]), delimiter=",", header="u,v,target", comments="")
    with pytest.raises(SystemExit) as stop:
        main(["solve", "a.csv", "--epsilon", "0.5", "--explain", "--notation", "w", "--plot", "a.png"])
    assert stop.value.code == 0
    assert "½‖w‖² + C·Σ (ξᵢ + ξᵢ*)" in capsys.readouterr().out
    assert (tmp_path / "a.png").stat().st_size > 10_000


@pytest.mark.slow
@requires_latex
def test_the_latex_compiles(solutions, tmp_path):
    body = "\n\n".join(ks.explain(solution).to_latex(standalone=False) for solution in solutions[::3])
    latex = ks.explain(solutions[1], notation="w").to_latex()
    assert latex.isascii()
    assert body.isascii()
    assert "Output written" in compile_latex(
        latex.replace(r"\end{document}", body + r"\end{document}"), tmp_path
    )
