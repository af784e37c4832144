"""Formulas and paragraphs from template strings, whose interpolations keep their own TeX."""

import re
from collections.abc import Iterable, Iterator, Sequence
from string.templatelib import Template

from karush.display.blocks import Formulas, InlineText, Math, Verbatim
from karush.display.notation import format_number
from karush.display.tex import format_math


def join_math(parts: Iterable[str], separator: str = "") -> Math:
    """Concatenate formulas. The TeX of a plain string is derived from its symbols."""
    parts = list(parts)
    tex = f" {format_math(separator)} ".join(map(format_math, parts))
    return Math(separator.join(parts), re.sub(r"(?<!\\) +(?=[ _^])", "", tex).strip())


def build_math(template: Template) -> Math:
    """The formula of a template. The format specification of a number is its count of digits."""
    return join_math(part for part in _expand_template(template) if isinstance(part, str))


def build_paragraph(template: Template) -> InlineText:
    """The paragraph of a template, whose formulas stand between dollar signs."""
    spans: list[str | Verbatim] = []
    formula: list[str] | None = None
    for part in _expand_template(template):
        for piece in [part] if isinstance(part, Math | Verbatim) else re.split(r"(\$)", part):
            if piece == "$":
                spans += [] if formula is None else [join_math(formula)]
                formula = [] if formula is None else None
            elif formula is None or isinstance(piece, Verbatim):
                spans.append(piece)
            else:
                formula.append(piece)
    return tuple(spans)


def _expand_template(template: Template) -> Iterator[str | Verbatim]:
    for part in template:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Template):
            yield from _expand_template(part.value)
        elif isinstance(part.value, str | Verbatim):
            yield part.value
        else:
            yield format_number(float(part.value), int(part.format_spec or 4))


def format_words(words: str) -> Math:
    """The package's own words inside a formula."""
    return Math(words, rf"\text{{{words}}}")


def align_formulas(rows: Sequence[Sequence[str]]) -> Formulas:
    """Displayed formulas in left-aligned columns. All rows have the same length."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    texts = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    sources = [r" && \textstyle ".join(f"{{{format_math(cell)}}}" for cell in row) for row in rows]
    return Formulas(list(map(Math, texts, sources, strict=True)))
