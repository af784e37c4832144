"""The blocks of a document. Formulas stand between dollar signs, in the symbols that a terminal shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from karush.display.drawings import Drawing


@dataclass(frozen=True)
class Verbatim:
    """Text that is never read as markup: a label, a column's name, a command."""

    value: object

    def __str__(self) -> str:
        return escape_control_characters(str(self.value))


class PlainText(Verbatim):
    """A sentence that may quote a user's names. It is never read as markup, and is set in the normal font."""


class Math(str):
    """A formula as a terminal shows it, with its own TeX. It needs no dollar signs."""

    tex: str

    def __new__(cls, text: str, tex: str = "") -> Self:
        formula = super().__new__(cls, text)
        formula.tex = tex
        return formula


InlineText = str | Verbatim | tuple[str | Verbatim, ...]


@dataclass(frozen=True)
class Heading:
    line: InlineText
    level: int = 2


@dataclass(frozen=True)
class Summary:
    """A result's conclusion and the list of findings below it, as plain text."""

    text: str
    findings: Sequence[str] = ()


@dataclass(frozen=True)
class Formulas:
    """Displayed one below the other, without dollar signs."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """A table. The header may be empty."""

    header: Sequence[InlineText]
    rows: Sequence[Sequence[InlineText]]
    wrapped: int | None = None  # the index of the column that holds sentences
    numeric: Collection[int] = ()  # the indices of the columns that HTML and LaTeX align on the right
    plain: bool = False  # the cells are plain text, in which a dollar sign starts no formula
    caption: str = ""  # in LaTeX, a table with a caption is a float that needs booktabs


Block = InlineText | Heading | Summary | Formulas | Grid | Drawing  # a line by itself is a paragraph


def split_spans(line: InlineText) -> Iterator[tuple[str, str]]:
    """Each span of a line with its kind: "prose", "math", "plain" or "verbatim"."""
    for part in line if isinstance(line, tuple) else (line,):
        if isinstance(part, PlainText):
            yield "plain", str(part)
        elif isinstance(part, Verbatim):
            yield "verbatim", str(part)
        elif isinstance(part, Math):
            yield "math", part
        else:
            yield from (("math" if i % 2 else "prose", s) for i, s in enumerate(part.split("$")) if s)


def escape_control_characters(text: str) -> str:
    """Replace each unprintable character by its Python escape, so that no terminal interprets it."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
