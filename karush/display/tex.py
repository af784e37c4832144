"""Formulas and text as TeX."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction

from karush.display.blocks import Math
from karush.display.rationals import format_latex_fraction

NAMES = (
    "alpha beta gamma mu nu xi sigma varphi kappa theta ell sum | ge le ne cdot times infty circ approx "
    "ldots pm partial tfrac12 surd"
)
SYMBOLS = {s: f"\\{name} " for s, name in zip("αβγμνξσφκθℓΣ‖≥≤≠·×∞∘≈…±∂½√", NAMES.split(), strict=True)}
SYMBOLS |= {"−": "-", "ᵀ": r"^{\top}", "²": "^{2}", "*": r"^{\star}", "¼": r"\tfrac14 "}
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega "
    "Gamma Delta Theta Lambda Phi Psi Omega"
)
GREEK_LETTERS = dict(zip(GREEK_NAMES.split(), "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΦΨΩ", strict=True))
SYMBOLS = {letter: f"\\{name} " for name, letter in GREEK_LETTERS.items()} | SYMBOLS
RELATION_NAMES = "nabla in succeq preceq mp otimes ast langle rangle prod"
SYMBOLS |= {s: f"\\{name} " for s, name in zip("∇∈⪰⪯∓⊗∗⟨⟩Π", RELATION_NAMES.split(), strict=True)}
SUBSCRIPT_CHARACTERS = str.maketrans("₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ₊₋", "0123456789ijk+-")
OPERATOR_NAMES = "softmax|max|min|log|exp|tanh|sign|ridge|budget"

# Tried in this order at each position in a formula.
RULES: dict[str, Callable[[str], str]] = {
    r"lam\b": lambda _: r"\lambda ",
    rf"(?:{OPERATOR_NAMES})(?![a-z])": lambda word: rf"\operatorname{{{word}}}",
    r"(?<!\S)[a-z]{2,}(?: (?:a|[a-z]{2,}))*(?![^\s,])": lambda words: rf"\;\text{{{words}}}\;",
    r"\^\([^()]*\)": lambda power: f"^{{{format_math(power[2:-1])}}}",
    r"[0-9.]+e[-+][0-9]+": lambda n: r"{}{{\times}}10^{{{:d}}}".format(n.split("e")[0], int(n.split("e")[1])),
    r"(?<![0-9.])[0-9]+/[1-9][0-9]*(?![0-9.])": lambda ratio: format_latex_fraction(Fraction(ratio)),
    r"√\([^()]*\)": lambda root: rf"\sqrt{{{format_math(root[2:-1])}}}",
    r"\([0-9]+/[1-9][0-9]*\)·": lambda ratio: format_math(ratio[1:-2] + "·"),
    r"‖[₁∞]": lambda norm: r"\|_{1}" if "₁" in norm else r"\|_{\infty}",
    r"[₀-₉ᵢⱼₖ₊₋]+": lambda index: f"_{{{index.translate(SUBSCRIPT_CHARACTERS)}}}",
    r"(?<=:)  ": lambda _: r"\quad ",
    r", +": lambda comma: r",\quad " if len(comma) > 2 else r",\,",
    r".": lambda symbol: SYMBOLS.get(symbol, symbol),
}
TOKEN = re.compile("|".join(f"({pattern})" for pattern in RULES))
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
ESCAPES = {symbol: "\\" + symbol for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\symbol{34}}",  # the default roman font has no straight double quote
    "[": "{[}",  # after the end of a row, [ and * would be read as its options
    "*": "{*}",
    "–": "--",
}
LETTER_COMMANDS = "ss ae AE oe OE o O l L"
ESCAPES |= {c: f"\\{name}{{}}" for c, name in zip("ßæÆœŒøØłŁ", LETTER_COMMANDS.split(), strict=True)}


def format_math(formula: str) -> str:
    if isinstance(formula, Math):
        return formula.tex
    rules = list(RULES.values())
    typeset = TOKEN.sub(lambda match: rules[(match.lastindex or 0) - 1](match[0]), formula)
    return re.sub(r" +(?=[ _^])", "", typeset).strip()  # in Markdown, " _" could start an emphasis


def format_aligned(formulas: Sequence[str]) -> str:
    body = " \\\\\n".join(rf"& \textstyle {format_math(formula)}" for formula in formulas)
    return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


def format_prose(text: str) -> str:
    """The package's own sentences, in which a mathematical symbol may stand outside a formula."""
    parts = re.split(r"([^\x00-\x7f]+)", text)
    return "".join(f"${format_math(s)}$" if i % 2 else escape_latex(s) for i, s in enumerate(parts))


def escape_latex(text: str) -> str:
    """Arbitrary text, typeset literally. A character that pdflatex lacks is shown by its code point."""
    parts = re.split(r"(?<=-)(?=-)", text)  # two adjacent hyphens would become a dash
    return "{}".join("".join(map(_escape_character, part)) for part in parts)


def _escape_character(character: str) -> str:
    if character in ESCAPES or character.isascii():
        return ESCAPES.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    if character in SYMBOLS:
        return f"${SYMBOLS[character].strip()}$"
    return rf"\textless{{}}U+{ord(character):04X}\textgreater{{}}"
