"""One symbol for each variable, parameter and large constant."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, count

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.expressions.leaf import Leaf

from karush.core.arrays import Matrix, is_sparse
from karush.display.algebra.terms import Summand, Term, index_term, raise_term, transpose_term
from karush.display.blocks import Math
from karush.display.templates import join_math
from karush.display.tex import GREEK_LETTERS

MAX_NAME_LENGTH = 20


@dataclass(frozen=True)
class Symbol:
    term: Term
    leaf: Leaf
    name: str = ""  # the user's name, if it cannot stand in a formula


class SymbolTable:
    """Equal constants share a symbol, as do their transposes and negatives."""

    def __init__(self, leaves: Iterable[cp.Variable | cp.Parameter], names: Mapping[int, str]) -> None:
        """`names` replaces the names of variables, by id."""
        self.letters: set[str] = set()  # in use, with or without a subscript
        self.symbols: dict[int, Symbol] = {}  # by the id of a variable or parameter
        self.constants: list[Symbol] = []
        self.displayed: dict[int, Symbol] = {}  # those of `symbols` that were looked up
        self._texts: set[str] = set()
        leaves = list(leaves)
        given = {leaf.id: leaf.name() for leaf in leaves if not _has_default_name(leaf)} | dict(names)
        # x₁ would be ambiguous between a scalar named x1 and an entry of a vector named x.
        array_names = {given[leaf.id] for leaf in leaves if leaf.size > 1 and leaf.id in given}
        array_names = {GREEK_LETTERS.get(name, name) for name in array_names}
        for leaf in leaves:
            if term := self._claim_name(given.get(leaf.id, ""), array_names):
                self.symbols[leaf.id] = Symbol(term, leaf)
        for letters, kind in (("xyzw", cp.Variable), ("θγκρ", cp.Parameter)):
            unnamed = [leaf for leaf in leaves if leaf.id not in self.symbols and isinstance(leaf, kind)]
            family = self.create_family(letters, len(unnamed)) if len(unnamed) > 3 else []
            for index, leaf in enumerate(unnamed):
                preferred = letters.upper() if leaf.ndim > 1 and kind is cp.Variable else letters
                term = family[index] if family else self.create_symbol(preferred)
                self.symbols[leaf.id] = Symbol(term, leaf, given.get(leaf.id, ""))

    def create_symbol(self, preferred: str) -> Term:
        """The first unused letter of `preferred`, of the alphabet, or else a numbered name."""
        alphabet = "ABCDEFGHMNRSTUVW" if preferred[0].isupper() else "abcdehkmqrstwz"
        numbered = (f"{preferred[0]}{number}" for number in count(1))
        letter = next(s for s in chain(preferred, alphabet, numbered) if s not in self.letters)
        self.letters.add(letter)
        self._texts.add(letter)
        term = Term(join_math([letter[0]]))
        return term if len(letter) == 1 else Term(join_math([term.math, _format_ordinal(letter[1:])]))

    def create_family(self, preferred: str, size: int) -> list[Term]:
        """Symbols that share a letter, numbered from 1 if there are several."""
        if size == 0:
            return []
        letter = self.create_symbol(preferred)
        return [letter] if size == 1 else [index_term(letter, str(index + 1)) for index in range(size)]

    def get_term(self, leaf: cp.Variable | cp.Parameter) -> Term:
        if leaf.id not in self.symbols:
            self.symbols[leaf.id] = Symbol(self.create_symbol("VWZ" if leaf.ndim > 1 else "vwz"), leaf)
        return self.displayed.setdefault(leaf.id, self.symbols[leaf.id]).term

    def find_constant(self, constant: cp.Constant) -> Summand | None:
        """The sign and symbol of a constant that has one."""
        value: Matrix = constant.value
        for symbol in self.constants:
            known = symbol.leaf.value
            if symbol.leaf.size != constant.size:
                continue
            for sign in (1.0, -1.0):
                if _are_equal(value, known, sign):
                    return sign, symbol.term
                if constant.ndim == 2 and _are_equal(value.T, known, sign):
                    return sign, transpose_term(symbol.term)
            if _are_inverses(value, known):
                return 1.0, raise_term(symbol.term, -1)
        return None

    def add_constant(self, constant: cp.Constant, preferred: str) -> Term:
        term = self._claim_name(constant._name or "", self.letters) or self.create_symbol(preferred)
        self.constants.append(Symbol(term, constant))
        return term

    def _claim_name(self, name: str, array_names: set[str]) -> Term | None:
        """The symbol for a user's name; None if the name is in use, or is no short identifier."""
        match = re.fullmatch(r"(\D+?)_?(\d*)", name)
        stem = GREEK_LETTERS.get(match[1], match[1]) if match else ""
        is_letter = re.fullmatch(r"[A-Za-z]", stem) or stem in GREEK_LETTERS.values()
        if match and is_letter and not (match[2] and stem in array_names):
            term = index_term(Term(join_math([stem])), match[2])
        elif re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and len(name) <= MAX_NAME_LENGTH:
            term = Term(Math(name, rf"\mathit{{{name.replace('_', r'\_')}}}"))
        else:
            return None
        if term.math in self._texts:
            return None
        self._texts.add(term.math)
        self.letters.add(stem)
        return term


def _has_default_name(leaf: cp.Variable | cp.Parameter) -> bool:
    return bool(re.fullmatch(r"(var|param)\d+", leaf.name())) and leaf.name().endswith(str(leaf.id))


def _format_ordinal(number: str) -> Math:
    """A superscript in parentheses, which leaves room for the subscript of an entry."""
    return Math(f"⁽{number.translate(str.maketrans('0123456789', '⁰¹²³⁴⁵⁶⁷⁸⁹'))}⁾", f"^{{({number})}}{{}}")


def _are_inverses(value: Matrix, known: Matrix) -> bool:
    """Whether value·known is the identity, tested on one generic vector."""
    if value.ndim != 2 or not value.shape == known.shape == value.shape[::-1]:
        return False
    probe = np.random.default_rng(0).uniform(1, 2, value.shape[0])
    return bool(np.allclose(value @ (known @ probe), probe, rtol=1e-9, atol=0))


def _are_equal(value: Matrix, known: Matrix, sign: float) -> bool:
    """Whether value = sign·known. A column equals the vector of its entries."""
    if value.shape != known.shape and {value.shape, known.shape} != {(value.shape[0],), (value.shape[0], 1)}:
        return False
    if is_sparse(value) or is_sparse(known):
        return value.shape == known.shape and not (sp.coo_array(value) != sign * sp.coo_array(known)).nnz
    return bool(value.flat[0] == sign * known.flat[0] and np.all(value.ravel() == sign * known.ravel()))
