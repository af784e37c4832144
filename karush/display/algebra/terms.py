"""Formulas with a precedence, and the operations that combine them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.display.blocks import Math
from karush.display.notation import format_number
from karush.display.templates import build_math, join_math
from karush.display.tex import format_math

MAX_LISTED = 6  # entries of a vector, or arguments of a function
COEFFICIENT_DIGITS = 6
SUBSCRIPTS = str.maketrans("0123456789ij", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ")
SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


class Precedence(IntEnum):
    SUM = 0
    SERIES = 1  # Σᵢ xᵢ and a/b, which would absorb a factor on their right
    ELEMENTWISE = 2  # a∘b
    PRODUCT = 3
    POWER = 4  # has a superscript
    INDEXED = 5  # has a subscript
    ATOM = 6


@dataclass(frozen=True)
class Term:
    math: Math
    precedence: Precedence = Precedence.ATOM
    transposed: Term | None = None  # the term of which this is the transpose

    def parenthesize_below(self, precedence: Precedence) -> Math:
        """The formula, in parentheses if it binds less tightly than `precedence`."""
        return self.math if self.precedence >= precedence else build_math(t"({self.math})")


type Node = Any  # a CVXPY expression; its declared type lacks `args` and the settings of atoms
type Summand = tuple[float, Term | None]  # a coefficient and its factor; None for a plain number

ELLIPSIS = Term(Math("…", r"\cdots"))


def format_scalar(value: float) -> Term:
    """A non-negative coefficient, as a fraction if it is a simple one without a short decimal."""
    if value in (0.5, 0.25):
        return Term(join_math(["½" if value == 0.5 else "¼"]), Precedence.PRODUCT)
    text = format_number(value, COEFFICIENT_DIGITS)
    if 0 < value < 100 and len(text) > 6 and float(ratio := Fraction(value).limit_denominator(100)) == value:
        return Term(join_math([format_number(ratio)]), Precedence.SERIES)
    return Term(join_math([text]), Precedence.PRODUCT if "e" in text else Precedence.ATOM)


def add_summands(summands: Iterable[Summand]) -> Term:
    """The sum, without its zero terms."""
    parts: list[str] = []
    term = Term(join_math(["0"]))
    for coefficient, factor in summands:
        if coefficient == 0:
            continue
        term = format_scalar(abs(coefficient))
        if factor is not None:
            term = factor if abs(coefficient) == 1 else multiply_terms(term, factor)
        parts += [" − " if coefficient < 0 else " + ", term.parenthesize_below(Precedence.SERIES)]
    if parts[:1] != [" − "] and len(parts) <= 2:
        return term
    return Term(join_math(["−" * (parts[0] == " − "), *parts[1:]]), Precedence.SUM)


def multiply_terms(left: Term, right: Term) -> Term:
    """Juxtapose two factors, with a dot or a space where their symbols would merge."""
    is_series = right.precedence == Precedence.SERIES and right.math.startswith(("Σ", "Π"))
    first = left.parenthesize_below(Precedence.PRODUCT)
    if re.fullmatch(r"\d+/\d+", left.math):  # a typeset fraction needs no parentheses
        first = Math(first, left.math.tex)
    second = right.math if is_series else right.parenthesize_below(Precedence.PRODUCT)
    separator: str = ""
    is_open_ended = re.search(r"(\\mathit|\\sqrt|10\^)\{[^{}]*\}$", first.tex)
    if is_open_ended or re.match(r"\\mathit|\\tfrac|\d", second.tex):
        separator = Math("", "") if first.endswith("ᵀ") else "·"
    elif second.tex.startswith(r"\mathbf") and first[-1].isdigit():
        separator = "·"
    elif second.tex.startswith(r"\operatorname") or is_series:
        separator = Math(" ", "")
    return Term(join_math([first, separator, second]), Precedence.SERIES if is_series else Precedence.PRODUCT)


def divide_terms(numerator: Term, denominator: Term) -> Term:
    parts = [
        numerator.parenthesize_below(Precedence.PRODUCT),
        "/",
        denominator.parenthesize_below(Precedence.POWER),
    ]
    return Term(join_math(parts), Precedence.SERIES)


def transpose_term(term: Term) -> Term:
    return term.transposed or Term(
        build_math(t"{term.parenthesize_below(Precedence.INDEXED)}ᵀ"), Precedence.POWER, term
    )


def raise_term(base: Term, exponent: float | Fraction) -> Term:
    text = format_number(exponent, COEFFICIENT_DIGITS)
    is_integer = re.fullmatch(r"−?\d+", text)
    superscript = text.translate(SUPERSCRIPTS) if is_integer else f"^({text})"
    power = Math(superscript, f"^{{{text.replace('−', '-')}}}")
    return Term(join_math([base.parenthesize_below(Precedence.INDEXED), power]), Precedence.POWER)


def format_subscript(subscript: str) -> Math:
    """Unicode has subscripts for digits, i and j. Any other stands in brackets."""
    is_simple = re.fullmatch(r"[\dij,:]+", subscript)
    text = subscript.translate(SUBSCRIPTS) if is_simple else f"[{subscript}]"
    return Math(text, f"_{{{subscript.replace(':', '{:}').replace('…', r'\ldots ')}}}")


def index_term(term: Term, subscript: str) -> Term:
    if not subscript:
        return term
    return Term(
        join_math([term.parenthesize_below(Precedence.ATOM), format_subscript(subscript)]), Precedence.INDEXED
    )


def format_operator(name: str, subscript: str = "") -> Math:
    """An upright function name, with an optional formula as its subscript."""
    tex = rf"\operatorname{{{name.replace('_', r'\_')}}}"
    if not subscript:
        return Math(name, tex)
    suffix = f"_{subscript}" if len(subscript) == 1 else f"_({subscript})"
    return Math(name + {"_i": "ᵢ", "_(ij)": "ᵢⱼ"}.get(suffix, suffix), f"{tex}_{{{format_math(subscript)}}}")


def join_arguments(arguments: Sequence[str], separator: str = ", ") -> Math:
    return join_math([*arguments[:MAX_LISTED], *["…"] * (len(arguments) > MAX_LISTED)], separator)


def apply_function(name: str, *arguments: Term) -> Term:
    operator = name if isinstance(name, Math) else format_operator(name)
    listed = join_arguments([argument.math for argument in arguments])
    return Term(build_math(t"{operator}({listed})"), Precedence.PRODUCT)


def format_array(value: Array | float, digits: int = 4) -> Math:
    """A number, the first entries of a vector, or a small matrix."""
    value = np.asarray(value)
    if value.size == 1:
        return join_math([format_number(float(value.item()), digits)])
    if value.ndim == 2 and max(value.shape) <= MAX_LISTED:
        rows = [[format_number(float(entry), digits) for entry in row] for row in value]
        body = r" \\ ".join(" & ".join(map(format_math, row)) for row in rows)
        text = "; ".join(", ".join(row) for row in rows)
        return Math(f"[{text}]", rf"\begin{{bmatrix}} {body} \end{{bmatrix}}")
    entries = [format_number(float(entry), digits) for entry in value.flat[: MAX_LISTED + 1]]
    return build_math(t"({join_arguments(entries)})")
