"""Numbers and sums as they are written in formulas."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from karush.core.arrays import Array
from karush.display.rationals import format_fraction

MAX_TERMS = 5
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def format_number(value: float | Fraction, digits: int = 4) -> str:
    """A fraction in full, and a float to a few digits."""
    if isinstance(value, Fraction):
        text = format_fraction(value)
    else:
        text = f"{value + 0.0:.{digits}g}".replace("inf", "∞") if not math.isnan(value) else "undefined"
    return "−" + text[1:] if text.startswith("-") else text


def format_factor(value: float | Fraction) -> str:
    """A number that can stand in a product."""
    return f"({format_number(value)})" if value < 0 or "/" in format_number(value) else format_number(value)


def format_sign(label: float | Fraction) -> str:
    return "+1" if label > 0 else "−1"


def format_vector(values: Sequence[float | Fraction] | Array, most: int = MAX_TERMS + 1) -> str:
    return "(" + ", ".join([*map(format_number, values[:most]), *["…"] * (len(values) > most)]) + ")"


def format_indexed(symbol: str, index: int) -> str:
    return symbol + str(index).translate(SUBSCRIPTS)


def format_combination(terms: Iterable[tuple[Any, str]], most: int = MAX_TERMS) -> str:
    """The sum of coefficient·symbol, without its zero terms."""
    nonzero_terms = [(c, symbol) for c, symbol in terms if c != 0]
    text = ""
    for c, symbol in nonzero_terms[:most]:
        magnitude = format_number(abs(c))
        term = (
            symbol
            if magnitude == "1" and symbol
            else f"{format_factor(abs(c))}·{symbol}"
            if symbol
            else magnitude
        )
        text += f" {'−' if c < 0 else '+'} {term}"
    text = text[3:] if text.startswith(" +") else "−" + text[3:] if text else "0"
    return text + " + …" * (len(nonzero_terms) > most)


def format_intercept(i: int, relation: str, y: Any, g: Any, feature: str = "") -> str:
    """What row i says of β₀, where g = βᵀxᵢ."""
    symbols = f"{format_indexed('y', i)} − βᵀ{feature or format_indexed('x', i)}"
    value = y - g if abs(y - g) > 1e-12 else 0
    return f"β₀ {relation} {symbols} = {format_number(y)} − {format_factor(g)} = {format_number(value)}"


def format_rows(rows: Sequence[int] | Array, most: int = 8) -> str:
    """Such as "row 3", "rows 3 and 5", or the first of many."""
    names = [str(row) for row in rows[:most]] + [f"{len(rows) - most:,} more"] * (len(rows) > most)
    return f"row {names[0]}" if len(names) == 1 else f"rows {', '.join(names[:-1])} and {names[-1]}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
