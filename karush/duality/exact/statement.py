"""What a proof is about: an SVM whose every number is a fraction."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.duality.exact.conditions import MAX_EXACT_ROWS, ExactSpace, to_fractions
from karush.kernels.definitions import Linear, Polynomial

MAX_ENTRIES = 2_000_000
MAX_DIGITS = 50_000  # in one fraction

FORMS = ("Penalized", "DualQP", "HingeLoss", "SlackBudget", "MaxMargin", "GeometricMargin", "NearestPoints")


def parse_fraction(value: Any, name: str = "value") -> Fraction:
    """An integer, a fraction, text such as "2/3", or a float, which means its shortest decimal."""
    try:
        if isinstance(value, Rational):
            exact = type(value) is Fraction
            return value if exact else Fraction(int(value.numerator), int(value.denominator))  # type: ignore[return-value]
        # Decimal, unlike int, reads any number of digits.
        numerator, slash, denominator = str(value).replace("−", "-").partition("/")
        parts = Decimal(numerator), Decimal(denominator if slash else 1)
        if all(abs(part.adjusted()) <= 10 * MAX_DIGITS for part in parts):
            return Fraction(parts[0]) / Fraction(parts[1])
    except ArithmeticError, ValueError:
        pass
    raise ValueError(f'{name} must be a finite number or a fraction such as "2/3", but it is {value!r:.40}.')


@dataclass(frozen=True, eq=False)
class Statement:
    """Rows of weight 0 stay in it, with 0 as the upper bound on their α."""

    problem: Any
    space: ExactSpace
    y: Array
    w: Array
    lam: Any  # a fraction; inf for the hard margin; None for the budget form
    budget: Fraction | None

    @classmethod
    def from_problem(cls, problem: Any, data: Data) -> Statement:
        _check_problem_supported(problem, data)
        space = ExactSpace(problem.kernel, data.X, parse_fraction)
        parameters = problem.get_regularization()
        budget = parse_fraction(parameters["budget"]) if "budget" in parameters else None
        lam = parameters.get("lam", math.inf if budget is None else None)
        if "ridge" in parameters:
            lam = 1 / (2 * parse_fraction(parameters["ridge"]))
        elif lam not in (None, math.inf):
            lam = parse_fraction(lam)
        y = to_fractions(2 * data.codes - 1)
        w = to_fractions(data.scatter_to_all_rows(data.weights), parse_fraction)
        statement = cls(problem, space, y, w, lam, budget)
        statement.check_digit_count(1)
        return statement

    @property
    def linear(self) -> bool:
        return isinstance(self.space.kernel, Linear)

    def compute_caps(self, lam: Any) -> Array:
        """The upper bound on each α."""
        return np.array([lam * w if w else w for w in self.w], dtype=object)

    def compute_slack(self, f: Array) -> Fraction:
        """Σwξ."""
        return Fraction(self.w @ np.maximum(1 - self.y * f, 0))

    def check_digit_count(self, unknowns: int) -> None:
        if (digits := unknowns * self.space.digits) > MAX_DIGITS:
            raise ValueError(
                f"The fractions of this proof would have about {digits:,.0f} digits each, and the limit is "
                f"{MAX_DIGITS:,}. Round X and gamma to a few decimals, or use a lower degree or fewer rows."
            )


def _check_problem_supported(problem: Any, data: Data) -> None:
    advice = "The solution's certificate bounds its error instead."
    if not getattr(problem, "supports_exact_proof", False):
        raise ValueError(
            f"Exact proofs are for the SVM with the L2 penalty and an intercept ({', '.join(FORMS)}), "
            f"not for {problem}. {advice}"
        )
    if not (isinstance(problem.kernel, Linear | Polynomial) and problem.kernel.proven_psd):
        raise ValueError(
            f"Exact proofs need a linear kernel or a polynomial one with coef0 ≥ 0, "
            f"not {problem.kernel}. {advice}"
        )
    if len(data.active_indices) > MAX_EXACT_ROWS:
        raise ValueError(
            f"Exact proofs take up to {MAX_EXACT_ROWS} rows, and there are {len(data.active_indices):,}. "
            "Use a sample."
        )
    if math.prod(data.X.shape) > MAX_ENTRIES:
        raise ValueError(f"Exact proofs take an X of up to {MAX_ENTRIES:,} entries. Use fewer columns.")
