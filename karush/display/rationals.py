"""Fractions as text and as LaTeX, however many digits they have."""

import math
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from itertools import batched

from karush.display.tables import format_latex_table

SHOWN_DIGITS = 24


def format_exact(value: Fraction) -> str:
    """Through Decimal, because str refuses integers of more than 4,300 digits."""
    numerator = str(Decimal(value.numerator))
    return numerator if value.denominator == 1 else f"{numerator}/{Decimal(value.denominator)}"


def _count_digits(value: Fraction) -> int:
    """The number of digits of the longer of numerator and denominator."""
    return int(math.log10(max(abs(value.numerator), value.denominator))) + 1


def _round_fraction(value: Fraction) -> Decimal:
    """To ten digits, at any size."""
    shift = max(min(abs(value.numerator), value.denominator).bit_length() - 128, 0)
    context = Context(prec=10, Emax=MAX_EMAX, Emin=MIN_EMIN)
    return context.divide(Decimal(value.numerator >> shift), Decimal(value.denominator >> shift))


def format_fraction(value: Fraction) -> str:
    if _count_digits(value) <= SHOWN_DIGITS:
        return format_exact(value)
    return f"≈ {_round_fraction(value):g} ({_count_digits(value):,} digits)"


def format_latex_fraction(value: Fraction) -> str:
    if _count_digits(value) > SHOWN_DIGITS:
        mantissa, _, exponent = f"{_round_fraction(value):g}".partition("e")
        return rf"\approx {mantissa}" + (rf" \cdot 10^{{{int(exponent)}}}" if exponent else "")
    if value.denominator == 1:
        return str(value)
    return rf"{'-' * (value < 0)}\tfrac{{{abs(value.numerator)}}}{{{value.denominator}}}"


def format_latex_equation(symbol: str, value: Fraction) -> str:
    return f"{symbol} {'= ' * (_count_digits(value) <= SHOWN_DIGITS)}{format_latex_fraction(value)}"


def format_latex_array(header: list[str], rows: Iterable[list[str]], rows_per_display: int = 30) -> str:
    """A table of formulas in several displays, since one display cannot run over the end of a page."""
    batches = batched(rows, rows_per_display, strict=False)
    return "\n".join(rf"\[{format_latex_table('array', 'r' * len(header), header, b)}\]" for b in batches)
