"""The question on deriving the dual of a soft margin."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np

from karush.core.arrays import Array
from karush.display.blocks import Block, Formulas
from karush.display.notation import format_combination, format_indexed, format_number, format_vector
from karush.formulations import Penalized
from karush.teaching.exercises.generation import (
    ExactPoint,
    RandomSource,
    generate_with_free_rows,
    to_fractions,
)
from karush.teaching.exercises.polynomials import parse_polynomial
from karush.teaching.exercises.question import SOFT_MARGIN, Question, parse_number

SYMBOLS = [format_indexed("α", index) for index in range(3)]
TEST_POINT_COUNT = 12  # two different polynomials of low degree do not agree at so many random points


class DualQuestion(Question):
    """Derive the dual of the soft margin on three points, and solve it."""

    kind = "dual"
    title = "Derive the dual"

    def __init__(self, rng: RandomSource) -> None:
        self.lam = Fraction(rng.choose_one((2, 3, 4)))
        p = generate_with_free_rows(rng, self.lam)
        rows = np.flatnonzero(p.alpha)
        self.point = ExactPoint(p.X[rows], p.y[rows], p.alpha[rows], p.beta, p.beta0)
        self.problem = Penalized(lam=float(self.lam))
        self.signed_rows = self.X * self.y[:, None]
        self.test_points = [
            to_fractions([rng.choose_one(range(1, 10**6)) for _ in SYMBOLS]) for _ in range(TEST_POINT_COUNT)
        ]
        self.answer = {
            "objective": self._format_objective(),
            "equality": f"{format_combination(zip(self.y, SYMBOLS, strict=True))} = 0",
            "upper": self.lam,
            "alpha": list(self.point.alpha),
        }

    @property
    def proved(self) -> bool:
        """Also whether the printed dual objective has the primal's optimal value."""
        value = parse_polynomial("objective", self.answer["objective"], len(SYMBOLS))(list(self.point.alpha))
        return super().proved and value == self.proof.objective

    def _format_objective(self) -> str:
        Q = self.signed_rows @ self.signed_rows.T
        terms = [(Fraction(1), symbol) for symbol in SYMBOLS]
        for i, j in combinations_with_replacement(range(len(SYMBOLS)), 2):
            product = f"{SYMBOLS[i]}²" if i == j else SYMBOLS[i] + SYMBOLS[j]
            terms.append((Fraction(-int(Q[i, j]), 2 if i == j else 1), product))
        return format_combination(terms, most=len(terms))

    def _build_statement(self) -> Iterator[Block]:
        yield f"The soft-margin SVM {SOFT_MARGIN}. Take $λ = {format_number(self.lam)}$ and these points."
        yield self._tabulate_rows()
        yield (
            "Write down the Lagrangian, with a multiplier $αᵢ$ for each margin constraint, and minimise it "
            "over $β$, $β₀$ and $ξ$. State the dual problem in $α₀$, $α₁$ and $α₂$ alone: the objective that "
            "it maximises, its equality, and the upper bound on each $αᵢ$. Then solve it."
        )
        yield "Type a formula like a0 + a1 - a0*a1/2 - a2^2."

    def _build_solution(self) -> Iterator[Block]:
        p = self.point
        beta = ", ".join(
            format_combination(zip(column, SYMBOLS, strict=True)) for column in self.signed_rows.T
        )
        yield "With multipliers $αᵢ ≥ 0$ and $μᵢ ≥ 0$, the Lagrangian is"
        yield Formulas(["L = ½‖β‖² + λ·Σ ξᵢ − Σ αᵢ(yᵢ(β₀ + βᵀxᵢ) − 1 + ξᵢ) − Σ μᵢξᵢ"])
        yield "Its derivatives in $β$, $β₀$ and $ξᵢ$ are zero where"
        conditions = [self.answer["equality"], f"αᵢ + μᵢ = {format_number(self.lam)}"]
        yield Formulas([f"β = Σ αᵢyᵢxᵢ = ({beta})", *conditions])
        yield "What remains of $L$ is $Σ αᵢ − ½‖β‖²$, and $μᵢ ≥ 0$ bounds $αᵢ$. So the dual is"
        constraints = f"{self.answer['equality']},  0 ≤ αᵢ ≤ {format_number(self.lam)}"
        yield Formulas([f"maximise  {self.answer['objective']}", f"subject to  {constraints}"])
        yield (
            "Eliminate one multiplier by the equality, and set the other two derivatives to zero. That gives "
            f"$α = {format_vector(p.alpha)}$, which is within the bounds, and $β = {format_vector(p.beta)}$."
        )

    def _list_feasible_points(self) -> list[Array]:
        """The test points, moved onto Σαᵢyᵢ = 0: an objective that is right there is right."""
        return [alpha - self.y * (alpha @ self.y) / len(alpha) for alpha in self.test_points]

    def _check_objective(self, given: object) -> str:
        objective = parse_polynomial("objective", given, len(SYMBOLS))
        points = self._list_feasible_points()
        values = [objective(list(alpha)) for alpha in points]

        def matches_terms(linear: int, quadratic: Fraction, rows: Array = self.signed_rows) -> bool:
            return values == [linear * sum(a) - quadratic * sum((a @ rows) ** 2) for a in points]

        half = Fraction(1, 2)
        messages = [
            (matches_terms(1, half), ""),
            (matches_terms(-1, -half), "This is minus the objective. Give the function that is maximised."),
            (matches_terms(1, 2 * half), "The quadratic term lacks the factor $½$."),
            (
                matches_terms(1, -half),
                "The sign of the quadratic term is wrong: the dual function is concave.",
            ),
            (matches_terms(1, half, self.X), "The quadratic term lacks the labels: $β = Σ αᵢyᵢxᵢ$."),
            (matches_terms(0, half), "The term $Σ αᵢ$ is missing. It comes from the 1 in each constraint."),
        ]
        default = "It is not $Σ αᵢ − ½‖Σ αᵢyᵢxᵢ‖²$ for these data points."
        return next((text for is_match, text in messages if is_match), default)

    def _check_equality(self, given: object) -> str:
        residual = parse_polynomial("equality", given, len(SYMBOLS))
        factors = {residual(list(a)) / (a @ self.y) for a in self.test_points if a @ self.y}
        is_correct = len(factors) == 1 and 0 not in factors
        return "" if is_correct else "It is not what the derivative of the Lagrangian in $β₀$ gives."

    def _check_upper(self, given: object) -> str:
        is_correct = parse_number("upper", given) == self.lam
        return "" if is_correct else "It follows from the derivative of the Lagrangian in $ξᵢ$, and $μᵢ ≥ 0$."
