"""A polynomial in α₀, α₁, … as a student types it, evaluated in fractions and never executed."""

import ast
import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction

MAX_LENGTH = 1000
MAX_EXPONENT = 4
MAX_BITS = 2000  # of a value, so that nested powers are refused before they take long
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
SPELLINGS = str.maketrans(
    {"²": "**2", "^": "**", "−": "-", "·": "*", "×": "*", "½": "(1/2)", "¼": "(1/4)", "[": "(", "]": ")"}
)

type Polynomial = Callable[[Sequence[Fraction]], Fraction]


def parse_polynomial(name: str, given: object, variable_count: int) -> Polynomial:
    """From text such as "a0 - 2 a0 a1", "α₀ − ½α₀²" or "alpha_0". An equation gives left − right."""
    names = [f"a{index}" for index in range(variable_count)]
    error = ValueError(
        f'{name} must be a formula in {", ".join(names)}, such as "a0 - a0*a1/2", but it is {given!r:.60}.'
    )
    text = re.sub(r"(?i)(?:alpha|α|a)_?\[(\d)\]", r"a\1", str(given)).translate(SPELLINGS)
    text = re.sub(r"(?i)(?:alpha|α|a)_?(\d)", r" a\1 ", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=[\d)])\s*(?=[a(])", "*", text.strip())  # 2a and (…)(…) are products
    left, *right = re.split("=+", text)
    if len(text) > MAX_LENGTH or len(right) > 1:
        raise error

    def evaluate_node(node: ast.expr, values: Sequence[Fraction]) -> Fraction:
        match node:
            case ast.Constant(int() | float() as number):
                return Fraction(str(number))
            case ast.Name(identifier):
                return values[names.index(identifier)]
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return evaluate_node(operand, values) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int() as exponent)) if exponent <= MAX_EXPONENT:
                value = evaluate_node(base, values)
                if max(abs(value.numerator), value.denominator).bit_length() <= MAX_BITS:
                    return value**exponent
            case ast.BinOp(first, symbol, second) if type(symbol) in OPERATORS:
                return OPERATORS[type(symbol)](evaluate_node(first, values), evaluate_node(second, values))
        raise error

    def evaluate_polynomial(values: Sequence[Fraction]) -> Fraction:
        try:
            return evaluate_node(ast.parse(f"({left}) - ({''.join(right) or 0})", mode="eval").body, values)
        except SyntaxError, ValueError, ZeroDivisionError, RecursionError:
            raise error from None

    return evaluate_polynomial
