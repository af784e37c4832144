"""The base class of questions, and the parsing and checking of answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from karush.core.arrays import Array
from karush.display.blocks import Block, Grid
from karush.display.notation import format_combination, format_number, format_rows, format_sign, format_vector
from karush.duality.certificate import Condition
from karush.duality.exact.proof import Proof
from karush.duality.exact.statement import parse_fraction
from karush.formulations import Formulation
from karush.solvers.exact.proof_search import check_proof, prove
from karush.solvers.solving import solve
from karush.teaching.exercises.generation import ExactPoint, RandomSource

SOFT_MARGIN = "minimises $½‖β‖² + λ·Σ ξᵢ$ subject to $yᵢ(β₀ + βᵀxᵢ) ≥ 1 − ξᵢ$ and $ξᵢ ≥ 0$"
SYMBOLS = {"alpha": "αᵢ", "mu": "μᵢ", "xi": "ξᵢ", "m": "mᵢ"}
MAX_DIGITS = 100  # in a numerator or denominator
ROOT_PATTERN = r"(?:(-?[\d.]+)\*?)?(?:(?:sqrt|√)(?:\(([\d./]+)\)|([\d.]+)))?"


class Question(ABC):
    """One question of a sheet.

    For each name in `answer` a subclass has a method _check_NAME, which returns "" for a correct value.

    Parameters
    ----------
    rng : RandomSource
        The generator that determines the question.

    Attributes
    ----------
    kind : str
        The name by which `ks.exercise` selects it.
    problem : Formulation
        The problem, which `ks.solve` takes with `X` and `y`.
    answer : dict
        One correct answer, by the names of its parts.
    """

    kind: ClassVar[str]
    title: ClassVar[str]

    problem: Formulation
    point: ExactPoint
    answer: dict[str, Any]

    @abstractmethod
    def __init__(self, rng: RandomSource) -> None: ...

    @abstractmethod
    def _build_statement(self) -> Iterator[Block]:
        """The text of the question."""

    @abstractmethod
    def _build_solution(self) -> Iterator[Block]:
        """The worked answer."""

    @property
    def X(self) -> Array:
        """The rows."""
        return self.point.X

    @property
    def y(self) -> Array:
        """The labels, ±1."""
        return self.point.y

    @cached_property
    def proof(self) -> Proof:
        """The exact optimum, computed independently of the key."""
        return prove(solve(self.problem, self.X, self.y))

    @property
    def proved(self) -> bool:
        """Whether the key agrees with `proof`, and passes the exact checker itself."""
        key = self._check_key()
        return self.proof.optimal and key.optimal and key.objective == self.proof.objective

    def _check_key(self, **changes: object) -> Proof:
        """Run the exact checker on the key's α and β₀, with `changes` substituted."""
        values: dict[str, Any] = {"alpha": self.point.alpha, "beta0": self.point.beta0} | changes
        return check_proof(self.problem, self.X, self.y, **values)

    def _check_part(self, name: str, given: object) -> str:
        """What is wrong with one part of an answer, without the correct value."""
        return getattr(self, f"_check_{name}")(given)

    def _check_alpha(self, given: object) -> str:
        alpha = parse_numbers("alpha", given, len(self.y))
        failures = self._check_key(alpha=alpha).failures
        if not failures or self._check_key(alpha=[snap_to_fraction(a) for a in alpha]).optimal:
            return ""
        if self._check_key(alpha=alpha * self.y).optimal:
            return "These are the products $αᵢyᵢ$. Each $αᵢ$ itself is at least 0."
        return "With these multipliers and $β = Σ αᵢyᵢφ(xᵢ)$, " + _describe_failures(failures)

    def _check_beta0(self, given: object) -> str:
        beta0 = snap_to_fraction(parse_numbers("beta0", given, 1)[0])
        if not (failures := self._check_key(beta0=beta0).failures):
            return ""
        if self._check_key(beta0=-beta0).optimal:
            return "The sign is wrong: here $f(x) = β₀ + βᵀx$, with a plus."
        return "With this $β₀$ and the optimal multipliers, " + _describe_failures(failures)

    def _check_beta(self, given: object) -> str:
        beta = np.array([snap_to_fraction(v) for v in parse_numbers("beta", given, 2)])
        expected = self.point.beta
        if np.array_equal(beta, expected):
            return ""
        if np.array_equal(beta, -expected):
            return "The sign is wrong: $β$ points towards the class $y = +1$."
        if np.array_equal(beta, self.point.alpha @ self.X):
            return "This is $Σ αᵢxᵢ$. Each term needs its label: $β = Σ αᵢyᵢxᵢ$."
        if beta[0] * expected[1] == beta[1] * expected[0] and beta @ expected > 0:
            return "The direction is right, but not the length. The margins must lie at $f = ±1$."
        incorrect = " and ".join(
            f"${s}$" for s, a, b in zip(("β₁", "β₂"), beta, expected, strict=True) if a != b
        )
        return f"It is not $Σ αᵢyᵢxᵢ$ at the optimum: check {incorrect}."

    def _tabulate_rows(self, **columns: Array) -> Grid:
        """The data, with further columns under the given symbols."""
        x = [format_vector(row) if len(row) > 1 else format_number(row[0]) for row in self.X]
        cells = [x, map(format_sign, self.y), *(map(format_number, column) for column in columns.values())]
        rows = [[str(i), *(f"${cell}$" for cell in row)] for i, row in enumerate(zip(*cells, strict=True))]
        return Grid(["row", "$xᵢ$", "$yᵢ$", *(f"${SYMBOLS[name]}$" for name in columns)], rows)

    def _format_beta_sum(self) -> str:
        c = self.point.alpha * self.y
        terms = format_combination(zip(c, map(format_vector, self.X), strict=True), most=len(c))
        return f"Σ αᵢyᵢxᵢ = {terms} = {format_vector(c @ self.X)}"

    def _format_balance_sum(self) -> str:
        c = self.point.alpha * self.y
        return f"Σ αᵢyᵢ = {format_combination(((v, '') for v in c), most=len(c))} = {format_number(c.sum())}"


def parse_number(name: str, given: object) -> Fraction:
    return snap_to_fraction(parse_numbers(name, given, 1)[0])


def _describe_failures(failures: tuple[Condition, ...]) -> str:
    clauses = []
    for c in failures[:2]:
        location = f" at {format_rows(c.rows)}" if c.rows and "yᵀα" not in c.name else ""
        clauses.append(f"{c.group} fails: ${c.name}$ does not hold{location}")
    return "; ".join(clauses) + "."


def parse_numbers(name: str, given: object, count: int) -> Array:
    """From a number, a sequence, or text such as "(1/2, -1)"."""
    if isinstance(given, str):
        given = re.findall(r"[^\s,;()\[\]]+", re.sub(r"\s*/\s*", "/", given))
    entries = np.asarray(given, dtype=object).ravel()
    if len(entries) != count:
        expected = "one number" if count == 1 else f"{count} numbers, separated by commas"
        raise ValueError(f"{name} needs {expected}, but it has {len(entries)}.")
    values = [parse_fraction(entry, name if count == 1 else f"Each entry of {name}") for entry in entries]
    if any(max(abs(v.numerator), v.denominator) > 10**MAX_DIGITS for v in values):
        raise ValueError(
            f"{name} has a number of more than {MAX_DIGITS} digits. Write it as a short fraction."
        )
    return np.array(values, dtype=object)


def rounds_to(value: Fraction | float, decimal: Fraction) -> bool:
    """Whether a decimal of three places or more is this value, to as many places as it has."""
    decimals = next((k for k in range(3, 12) if (decimal * 10**k).denominator == 1), 12)
    is_terminating = (10**MAX_DIGITS * decimal).denominator == 1
    return is_terminating and abs(Fraction(value) - decimal) <= Fraction(1, 2 * 10**decimals)


def snap_to_fraction(value: Fraction) -> Fraction:
    """1/3 for 0.333, or for the float nearest to it."""
    nearest = value.limit_denominator(64)
    return nearest if (value * 100).denominator > 1 and rounds_to(nearest, value) else value


def parse_signed_square(name: str, given: object) -> Fraction:
    """v·|v| for a number v, which may be written as "sqrt(2)/2" or "2/√5"."""
    text = re.sub(r"\s", "", str(given))
    if "sqrt" not in text and "√" not in text:
        value = parse_numbers(name, given, 1)[0]
        return value * abs(value)
    if match := re.fullmatch(rf"{ROOT_PATTERN}(?:/\(?{ROOT_PATTERN}\)?)?", text):
        a, b, c, d, e, f = (parse_numbers(name, part or 1, 1)[0] for part in match.groups())
        if d * e * f:
            return a * abs(a) * b * c / (d * abs(d) * e * f)
    raise ValueError(f'{name} must look like "1/2", "0.707" or "1/sqrt(2)", but it is {given!r:.40}.')
