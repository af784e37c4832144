"""Questions on the soft margin: recovery from α, the KKT conditions, and the budget."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from karush.display.blocks import Block, Formulas, Grid
from karush.display.notation import (
    format_combination,
    format_intercept,
    format_number,
    format_rows,
    format_vector,
)
from karush.duality.candidate import Candidate
from karush.duality.certificate import Condition
from karush.duality.exact.proof import Proof
from karush.formulations import Penalized, SlackBudget
from karush.solvers.certification import certify
from karush.solvers.exact.proof_search import prove
from karush.solvers.solving import solve
from karush.teaching.exercises.generation import (
    HALF,
    ExactPoint,
    RandomSource,
    generate_with_free_rows,
    generate_without_free_rows,
    to_fractions,
)
from karush.teaching.exercises.question import SOFT_MARGIN, Question, parse_number

# The letters on the sheet, and the certificate's names for those conditions.
CONDITION_NAMES = {
    "A": "β = Σαyx",
    "B": "yᵀα = 0",
    "C": "m ≥ 1 − ξ",
    "D": "α ≥ 0",
    "E": "μ ≥ 0",
    "F": "α·(m − 1 + ξ) = 0",
    "G": "μ·ξ = 0",
}


class RecoveryQuestion(Question):
    """Recover β and β₀ from α."""

    kind = "recover"
    title = "Recover $β$ and $β₀$"

    def __init__(self, rng: RandomSource) -> None:
        if rng.choose_one((True, True, False)):
            self.lam = rng.choose_one((HALF, Fraction(1), Fraction(2)))
            self.point = generate_with_free_rows(rng, self.lam, inside=self.lam)
        else:
            self.lam = rng.choose_one((HALF / 2, HALF, Fraction(1)))
            self.point = generate_without_free_rows(rng, self.lam)
        self.problem = Penalized(lam=float(self.lam))
        self.answer = {"beta": list(self.point.beta), "beta0": self.point.beta0}

    def _build_statement(self) -> Iterator[Block]:
        yield (
            f"The soft-margin SVM {SOFT_MARGIN}. With $λ = {format_number(self.lam)}$, this solves its dual."
        )
        yield self._tabulate_rows(alpha=self.point.alpha)
        yield "Find $β$ and an optimal $β₀$. Which rows tell you $β₀$, and is it unique?"

    def _build_solution(self) -> Iterator[Block]:
        p = self.point
        yield Formulas([f"β = {self._format_beta_sum()}"])
        if len(free := np.flatnonzero((p.alpha > 0) & (p.alpha < self.lam))):
            yield "A row with $0 < αᵢ < λ$ lies on the margin, so each such row gives the one $β₀$:"
            yield Formulas([self._format_intercept(i, "=") for i in free.tolist()])
            yield "The row with $αᵢ = λ$ has slack, and would give a wrong value."
        else:
            yield (
                "No row has $0 < αᵢ < λ$. With $mᵢ = yᵢf(xᵢ)$, a row with $αᵢ = 0$ demands only "
                "$mᵢ ≥ 1$, and a row with $αᵢ = λ$ only $mᵢ ≤ 1$:"
            )
            yield Formulas(
                [
                    self._format_intercept(i, "≥" if (y > 0) == (p.alpha[i] == 0) else "≤")
                    for i, y in enumerate(p.y)
                ]
            )
            low, high = map(format_number, p.interval)
            yield (
                f"So every value with ${low} ≤ β₀ ≤ {high}$ is right. The middle is "
                f"${format_number(p.beta0)}$."
            )

    def _format_intercept(self, i: int, relation: str) -> str:
        return format_intercept(i, relation, int(self.y[i]), self.point.g[i])


class KKTQuestion(Question):
    """Find the one KKT condition that a proposed answer violates."""

    kind = "kkt"
    title = "Find the broken condition"

    def __init__(self, rng: RandomSource) -> None:
        letter = rng.choose_one(list(CONDITION_NAMES))
        lam = Fraction(rng.choose_one((1, 2)))
        violations: dict[str, dict[str, Any]] = {
            "A": {"error": rng.choose_one([(0, 1, 0), (0, 0, -1), (0, -HALF, HALF)])},
            "B": {"error": (rng.choose_one((-HALF, HALF)), 0, 0)},
            "C": {"inside": 0},
            "D": {"negative": True},
            "E": {"inside": None},
            "F": {"outside": HALF},
            "G": {"inside": lam / 2},
        }
        options: dict[str, Any] = {"inside": lam, **violations[letter]}
        while True:
            self.point = generate_with_free_rows(rng, 4 * lam if letter == "E" else lam, **options)
            if np.count_nonzero(self.point.alpha > lam) == (letter == "E"):
                break
        self.letter = letter
        self.lam = lam
        self.xi = to_fractions(self.point.xi * (letter != "C"))
        self.problem = Penalized(lam=float(lam))
        self.answer = {"condition": letter}

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The conditions at the proposed point. A violation is at least 1/8, far above rounding."""
        p = self.point
        data = self.problem.data(self.X, self.y)
        space = self.problem.space(data)
        beta = p.beta.astype(float)
        b = float(p.beta0) + space.compute_offset(beta)
        proposal = Candidate(beta, b, p.alpha.astype(float), self.xi.astype(float))
        conditions = certify(self.problem.family(space, data), proposal, 1e-12).certificate.conditions
        # The certificate sums centred rows, which gives another Σαyx where yᵀα is not 0.
        conditions += tuple(
            c for c in self._check_key(beta=p.beta).conditions if c.name == CONDITION_NAMES["A"]
        )
        return {letter: c for letter, name in CONDITION_NAMES.items() for c in conditions if c.name == name}

    @property
    def proved(self) -> bool:
        """Whether the proposal violates that condition alone, and fails the exact checker."""
        violated = [letter for letter, c in self.conditions.items() if not c.holds(1e-12)]
        is_rejected = not self._check_key(beta=self.point.beta).optimal
        return self.proof.optimal and violated == [self.letter] and is_rejected

    def _build_statement(self) -> Iterator[Block]:
        p = self.point
        yield (
            f"The soft-margin SVM {SOFT_MARGIN}. For $λ = {format_number(self.lam)}$, someone proposes "
            f"$β = {format_vector(p.beta)}$, $β₀ = {format_number(p.beta0)}$ and these "
            "multipliers and slacks."
        )
        yield self._tabulate_rows(alpha=p.alpha, xi=self.xi)
        yield "With $mᵢ = yᵢ(β₀ + βᵀxᵢ)$ and $μᵢ = λ − αᵢ$, exactly one of these conditions fails. Which?"
        rows = [[letter, c.group, f"${c.name}$"] for letter, c in self.conditions.items()]
        yield Grid(["letter", "group", "condition"], rows)

    def _build_solution(self) -> Iterator[Block]:
        p = self.point
        violated = self.conditions[self.letter]
        yield self._tabulate_rows(m=p.m, xi=self.xi, alpha=p.alpha, mu=self.lam - p.alpha)
        yield Formulas([self._format_beta_sum(), self._format_balance_sum()])
        location = f" at {format_rows(violated.rows)}" if violated.rows else ""
        yield (
            f"Condition {self.letter}, ${violated.name}$, fails{location}. That is {violated.group}. The "
            f"other six hold. The optimum has $β = {format_vector(self.proof.beta or [])}$."
        )

    def _check_condition(self, given: object) -> str:
        names = {
            _normalize_name(text): letter
            for letter, name in CONDITION_NAMES.items()
            for text in (letter, name)
        }
        if (letter := names.get(_normalize_name(given))) is None:
            raise ValueError(f"condition must be one of the letters A to G, but it is {given!r:.40}.")
        if letter == self.letter:
            return ""
        evidence = {"A": f": ${self._format_beta_sum()}$", "B": f": ${self._format_balance_sum()}$"}
        return (
            f"Condition {letter}, ${CONDITION_NAMES[letter]}$, holds{evidence.get(letter, ' at every row')}."
        )


def _normalize_name(text: object) -> str:
    return re.sub(r"[\s().]", "", str(text)).casefold()


class BudgetQuestion(Question):
    """Four points on a line. While only the inner two have slack, β = lam·gap and Σξ = 2 − lam·gap²."""

    kind = "budget"
    title = "Convert between the budget and $λ$"

    def __init__(self, rng: RandomSource) -> None:
        gap = rng.choose_one((1, 2, 2, 4))
        self.gap = gap
        left = rng.choose_one(range(-2, 3))
        before = rng.choose_one((2, 3, 4))
        after = rng.choose_one((2, 3, 4))
        x = np.array([left - before - gap // 4, left, left + gap, left + gap + after + gap // 4])
        totals = [Fraction(k, 4) for k in range(1, 8) if (2 - Fraction(k, 4)) * int(np.ptp(x)) > 2 * gap]
        total_slack, self.budget = rng.permute_items([t for t in totals if gap < 4 or t.denominator < 4])[:2]
        self.lam = (2 - total_slack) / gap**2
        y = np.array([-1, -1, 1, 1]) * rng.choose_one((-1, 1))
        alpha = to_fractions([0, self.lam, self.lam, 0])
        X = x[:, None]
        beta = to_fractions([(alpha * y) @ x.astype(object)])
        self.point = ExactPoint(
            X, y, alpha, beta, sum(ExactPoint(X, y, alpha, beta, total_slack).interval) / Fraction(2)
        )
        self.problem = Penalized(lam=float(self.lam))
        self.answer = {"budget": total_slack, "lam": (2 - self.budget) / gap**2, "gamma": Fraction(1, gap)}

    @cached_property
    def _budget_proof(self) -> Proof:
        return prove(solve(SlackBudget(budget=float(self.budget)), self.X, self.y))

    @property
    def proved(self) -> bool:
        proof = self._budget_proof
        actual = {"budget": sum(self.proof.xi), "lam": proof.lam, "gamma": proof.lam / proof.objective}
        return super().proved and proof.optimal and actual == self.answer

    def _build_statement(self) -> Iterator[Block]:
        yield (
            f"The penalised form {SOFT_MARGIN}. The budget form minimises $‖β‖$ under the same "
            "constraints and $Σ ξᵢ ≤ budget$, which has the multiplier $γ$. These points lie on a line."
        )
        yield self._tabulate_rows()
        yield f"(a) Which budget gives the same $β$ as $λ = {format_number(self.lam)}$?"
        yield (
            f"(b) Which $λ$ gives the same $β$ as $budget = {format_number(self.budget)}$? What is $γ$ there?"
        )
        yield "Hint: suppose that only the two inner points have slack, and check that afterwards."

    def _build_solution(self) -> Iterator[Block]:
        gap = self.gap
        p = self.point
        total_slack, lam, gamma = self.answer.values()
        yield f"If {format_rows([1, 2])} have slack, both have $αᵢ = λ$. They are {gap} apart, so"
        length = format_combination([(gap, "λ")])
        total = format_combination([(2, ""), (-(gap**2), "λ")])
        slack = format_combination([(2, ""), (-gap, "‖β‖")])
        yield Formulas([f"‖β‖ = {length}", f"Σ ξᵢ = (1 − m₁) + (1 − m₂) = {slack} = {total}"])
        yield (
            f"(a) At $λ = {format_number(self.lam)}$ this gives "
            f"$budget = {format_number(total_slack)}$. With "
            f"$β = {format_number(p.beta[0])}$ and $β₀ = {format_number(p.beta0)}$, the outer "
            "rows need no slack:"
        )
        yield self._tabulate_rows(alpha=p.alpha, m=p.m, xi=p.xi)
        span = int(np.ptp(self.X))
        yield (
            f"(b) Solving ${total} = {format_number(self.budget)}$ gives $λ = {format_number(lam)}$ and "
            f"$‖β‖ = {format_number(lam * gap)}$. The outer rows are {span} apart, more than the "
            "margin's width "
            f"$2/‖β‖ = {format_number(2 / (lam * gap))}$, and need no slack. Then "
            f"$γ = λ/‖β‖ = {format_number(gamma)}$."
        )

    def _check_budget(self, given: object) -> str:
        value = parse_number("budget", given)
        expected = self.answer["budget"]
        if value == expected:
            return ""
        if value == self.lam * expected:
            return "This is $λ·Σ ξᵢ$. The budget is the total slack itself."
        return f"The optimum has {'more' if value < expected else 'less'} slack than this."

    def _check_lam(self, given: object) -> str:
        value = parse_number("lam", given)
        expected = self.answer["lam"]
        if value <= 0:
            return "$λ$ must be positive."
        effect = "small: the total slack is above" if value < expected else "large: the total slack is below"
        return "" if value == expected else f"This $λ$ is too {effect} the budget."

    def _check_gamma(self, given: object) -> str:
        is_correct = parse_number("gamma", given) == self.answer["gamma"]
        return "" if is_correct else "The budget form minimises $‖β‖$, not $½‖β‖²$, so $λ = γ·‖β‖$."
