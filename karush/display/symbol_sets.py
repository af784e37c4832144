"""The two notations for the SVM: β, β₀ and λ, in which karush writes, and w, b and C."""

import re
from collections.abc import Callable
from dataclasses import replace

from karush.core.parameters import check_choice
from karush.display.blocks import Block, Formulas, Grid, Heading, InlineText, Math

NOTATIONS = ("beta", "w")
# The rows' weights give their letter to the coefficients.
W_SYMBOLS = {"β₀": "b", "β": "w", "λ": "C", "wᵢ": "vᵢ", "wⱼ": "vⱼ"}
PARAMETER_SYMBOLS = {"lam": "λ", "nu": "ν", "epsilon": "ε"}
PARAMETER_PATTERN = re.compile(f"(?<![A-Za-z])(?:{'|'.join(PARAMETER_SYMBOLS)}|w)(?![A-Za-z])")
W_NAMES = {"beta": "w", "beta0": "b", "lam": "C"}
SYMBOL_PATTERN = re.compile("|".join(W_SYMBOLS))


def check_notation(notation: str) -> str:
    return check_choice("notation", notation, NOTATIONS)


def convert_blocks(blocks: list[Block], notation: str) -> list[Block]:
    """The blocks in `notation`. A user's own text, and a formula with its own TeX, stay as they are."""
    return (
        blocks if notation == "beta" else [_map_text(b, lambda text: convert_text(text, "w")) for b in blocks]
    )


def write_symbols(blocks: list[Block], notation: str) -> list[Block]:
    """`convert_blocks`, with the keywords lam, nu and epsilon as symbols, and a bare w read as a weight."""
    symbols = PARAMETER_SYMBOLS | {"w": "v" if notation == "w" else "w"}

    def convert_symbols(text: str) -> str:
        return convert_text(PARAMETER_PATTERN.sub(lambda match: symbols[match[0]], text), notation)

    return [_map_text(block, convert_symbols) for block in blocks]


def convert_text(text: str, notation: str) -> str:
    if notation == "beta" or isinstance(text, Math):
        return text
    return SYMBOL_PATTERN.sub(lambda match: W_SYMBOLS[match[0]], text)


def _map_text(block: Block, convert_symbols: Callable[[str], str]) -> Block:
    def convert_part[Part](part: Part) -> Part | str:
        return convert_symbols(part) if isinstance(part, str) and not isinstance(part, Math) else part

    def convert_line(line: InlineText) -> InlineText:
        return tuple(map(convert_part, line if isinstance(line, tuple) else (line,)))

    match block:
        case Heading(line):
            return replace(block, line=convert_line(line))
        case Formulas(lines):
            return Formulas(list(map(convert_part, lines)))
        case Grid(header, rows, plain=False):
            converted = [list(map(convert_line, row)) for row in (header, *rows)]
            return replace(block, header=converted[0], rows=converted[1:])
        case str() | tuple():
            return convert_line(block)
    return block
