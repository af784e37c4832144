"""The affine part of an expression: sums, products, constants and indices."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise

from karush.core.arrays import Matrix, is_sparse, to_dense
from karush.display.algebra import atoms, terms
from karush.display.algebra.symbols import SymbolTable
from karush.display.algebra.terms import Node, Precedence, Summand, Term, add_summands, multiply_terms
from karush.display.blocks import Math
from karush.display.templates import build_math, join_math

MAX_INLINE_SIZE = 4
MAX_SUMMANDS = 10
ONES = Term(Math("𝟙", r"\mathbf{1}"))
IDENTITY = Term(Math("I", "I"))

# An entry of an array: () for the whole array, letters for any entry, or the indices of one entry.
type Entry = tuple[str, ...] | tuple[int, ...]


def format_entry(entry: Entry) -> str:
    """The subscript of an entry. Formulas count from 1."""
    indices = [i if isinstance(i, str) else str(i + 1) for i in entry]
    return ("" if all(isinstance(i, str) for i in entry) else ",").join(indices)


class Printer:
    """Writes expressions with the symbols of one table."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols

    def format_term(self, node: Node, entry: Entry = (), letters: str = "") -> Term:
        """`letters` are preferred for the symbol of a constant."""
        return add_summands(self.expand_sum(node, entry, letters))

    def format_argument(self, node: Node, letters: str = "") -> Term:
        """An operand whose shape matters, so that a repeated scalar is written as a multiple of 𝟙."""
        if node.size > 1 and _is_uniform(node):
            coefficient, factor = self.format_factor(node)
            return add_summands([(coefficient, multiply_terms(factor, ONES) if factor else ONES)])
        return self.format_term(node, letters=letters)

    def format_factor(self, node: Node, entry: Entry = (), letters: str = "") -> Summand:
        """The expression as a number times one term."""
        summands = self.expand_sum(node, entry, letters)
        return summands[0] if len(summands) == 1 else (1.0, add_summands(summands))

    def expand_sum(self, node: Node, entry: Entry = (), letters: str = "") -> list[Summand]:
        """The top-level terms of an expression, or of one of its entries."""
        entry = entry[-node.ndim :] if node.size > 1 else ()
        args = node.args
        match node:
            case cp.Constant():
                return [self._format_constant(node, entry, letters)]
            case cp.Variable() | cp.Parameter():
                return [(1.0, terms.index_term(self.symbols.get_term(node), format_entry(entry)))]
            case AddExpression():
                is_long = len(args) > MAX_SUMMANDS
                shown = args[: MAX_SUMMANDS // 2] if is_long else args
                summands = [s for arg in shown for s in self.expand_sum(arg, entry) if s[0] != 0]
                if is_long:
                    summands += [(1.0, terms.ELLIPSIS), *self.expand_sum(args[-1], entry)]
                return summands or [(0.0, None)]
            case NegExpression():
                return [(-c, factor) for c, factor in self.expand_sum(args[0], entry, letters)]
            case Promote() | Wrap() | cp.conj():
                return self.expand_sum(args[0], entry, letters)
            case broadcast_to():
                indices = zip(entry[len(entry) - args[0].ndim :], args[0].shape, strict=False)
                inner: Entry = tuple(i if size > 1 else 0 for i, size in indices)  # type: ignore[assignment]
                return self.expand_sum(args[0], inner, letters)
            case cp.reshape() if node.shape == args[0].shape or node.size == 1:
                return self.expand_sum(args[0], entry, letters)
            case cp.reshape() if _is_column(node) and _is_column(args[0]):
                return self.expand_sum(args[0], entry[:1], letters)
            case transpose() if node.ndim < 2 or node.size == 1 or _is_symmetric_leaf(args[0]):
                return self.expand_sum(args[0], entry, letters)
            case multiply():
                return [self._multiply_elementwise(args[0], args[1], entry)]
            case DivExpression():
                return [self._format_quotient(args[0], args[1], entry)]
            case Sum() if node.size == 1:
                return self._expand_total(args[0])
            case MulExpression() if node.size == 1 and args[0].ndim == args[1].ndim == 1:
                return self.expand_inner_product(args[0], args[1])
            case MulExpression() if row := _get_small_row(node, entry):
                return self.expand_inner_product(row, args[1])
            case MulExpression() if not entry and _is_short_combination(node):
                columns = map(cp.Constant, to_dense(args[0].value).T)
                pairs = zip(columns, args[1].args, strict=True)
                return [self._multiply_column(column, scalar) for column, scalar in pairs]
            case index() if (selected := _get_selected_entry(node)) is not None:
                return self.expand_sum(args[0], selected)
            case Elementwise():
                return [atoms.format_elementwise(node, [self.format_term(arg, entry) for arg in args])]
        coefficient, term = self._format_whole(node, letters)
        return [(coefficient, terms.index_term(term, format_entry(entry)))]

    def expand_inner_product(self, left: Node, right: Node) -> list[Summand]:
        """The sum of the products of the entries of two arrays of one shape."""
        if right.is_constant() and not left.is_constant():
            return self.expand_inner_product(right, left)
        if left.size == 1:
            return [self._multiply_elementwise(left, right, ())]
        is_short = isinstance(left, cp.Constant) and left.ndim == 1 and left.size <= MAX_INLINE_SIZE
        if is_short and isinstance(right, cp.Variable) and not left._name:
            symbol = self.symbols.get_term(right)
            if symbol.precedence == Precedence.ATOM:
                return [(float(c), terms.index_term(symbol, str(i + 1))) for i, c in enumerate(left.value)]
        if _is_uniform(left):
            return [_multiply_summands(self.format_factor(left), self._format_total(right))]
        first, first_term = self.format_factor(left, letters="cqd" if left.ndim == 1 else "CD")
        second, second_term = self.format_factor(right)
        return [(first * second, format_inner_product(first_term or ONES, second_term or ONES, left.shape))]

    def _format_whole(self, node: Node, letters: str) -> tuple[float, Term]:
        """An atom that does not act entry by entry."""
        args = node.args
        match node:
            case MulExpression():
                first, left = self._format_operand(args[0])
                second, right = self._format_operand(args[1])
                if args[0].ndim == 1:  # NumPy's x @ A is the vector Aᵀx
                    return first * second, multiply_terms(terms.transpose_term(right), left)
                return first * second, right if left is IDENTITY else multiply_terms(left, right)
            case transpose() if node.ndim == 2 and node.axes in (None, [1, 0], (1, 0)):
                coefficient, term = self._format_operand(args[0], letters)
                return coefficient, terms.transpose_term(term)
            case cp.reshape() if node.shape == (1, node.size) and _is_column(args[0]):
                coefficient, term = self._format_operand(args[0], letters)
                return coefficient, terms.transpose_term(term)
            case index() | special_index():
                return 1.0, terms.index_term(self.format_argument(args[0]), _format_key(node))
        return atoms.format_atom(node, self.format_argument)

    def _format_operand(self, node: Node, letters: str = "") -> tuple[float, Term]:
        if _is_uniform(node):
            return 1.0, self.format_argument(node)
        coefficient, factor = self.format_factor(node, letters=letters)
        return coefficient, factor or ONES

    def _format_constant(self, node: cp.Constant, entry: Entry, letters: str) -> Summand:
        value: Matrix = node.value
        if node.size == 1 or _is_uniform(node):
            return float(value.max()), None
        if entry and all(isinstance(i, int) for i in entry):
            indexable: sp.csr_array = sp.csr_array(value) if is_sparse(value) else value
            return float(indexable[entry if len(entry) == node.ndim else (*entry, 0)]), None
        if multiple := _get_identity_multiple(value):
            self.symbols.letters.add("I")
            return multiple, terms.index_term(IDENTITY, format_entry(entry))
        known = self.symbols.find_constant(node)
        if not known and node.ndim == 1 and node.size <= MAX_INLINE_SIZE and not entry and not node._name:
            return 1.0, Term(terms.format_array(to_dense(value), terms.COEFFICIENT_DIGITS))
        if not known:
            is_sign_vector = _is_column(node) and bool((abs(to_dense(value)) == 1).all())
            default = "y" * is_sign_vector + "bdhe" if _is_column(node) else "ABCD"
            known = (1.0, self.symbols.add_constant(node, letters + default))
        return known[0], terms.index_term(known[1] or ONES, format_entry(entry))

    def _multiply_elementwise(self, left: Node, right: Node, entry: Entry) -> Summand:
        if right.is_constant() and not left.is_constant() and not _is_uniform(left):
            return self._multiply_elementwise(right, left, entry)
        first = self.format_factor(left, entry)
        second = self.format_factor(right, entry)
        if entry or _is_uniform(left) or _is_uniform(right) or not (first[1] and second[1]):
            return _multiply_summands(first, second)
        factors = [
            term.math
            if term.precedence == Precedence.ELEMENTWISE
            else term.parenthesize_below(Precedence.POWER)
            for term in (first[1], second[1])
        ]
        return first[0] * second[0], Term(join_math(factors, "∘"), Precedence.ELEMENTWISE)

    def _multiply_column(self, column: Node, scalar: Node) -> Summand:
        vector = Term(terms.format_array(column.value, terms.COEFFICIENT_DIGITS))
        return _multiply_summands((1.0, vector), self.format_factor(scalar))

    def _format_quotient(self, numerator: Node, denominator: Node, entry: Entry) -> Summand:
        coefficient, factor = self.format_factor(numerator, entry)
        divisor = self.format_factor(denominator, entry)
        if divisor[1] is None and divisor[0] != 0:
            return coefficient / divisor[0], factor
        dividend = factor or terms.format_scalar(abs(coefficient))
        quotient = terms.divide_terms(dividend, add_summands([divisor]))
        return (coefficient if factor else float(np.sign(coefficient))), quotient

    def _expand_total(self, node: Node) -> list[Summand]:
        """The sum of all entries."""
        if node.size == 1:
            return self.expand_sum(node)
        if isinstance(node, multiply) and all(arg.is_affine() and not _is_uniform(arg) for arg in node.args):
            return self.expand_inner_product(*map(_skip_vectorisation, node.args))
        return [self._format_total(node)]

    def _format_total(self, node: Node) -> Summand:
        entry = ("i",) if _is_column(node) else ("i", "j")
        if node.ndim > 2:
            return 1.0, terms.apply_function("sum", self.format_argument(node))
        coefficient, factor = self.format_factor(node, entry)
        if factor is None:
            return coefficient * node.size, None
        body = factor.parenthesize_below(Precedence.SERIES)
        series = build_math(t"Σ{terms.format_subscript(''.join(entry))} {body}")
        return coefficient, Term(series, Precedence.SERIES)


def format_inner_product(left: Term, right: Term, shape: Sequence[int]) -> Term:
    if len(shape) == 1:
        return multiply_terms(terms.transpose_term(left), right)
    return Term(build_math(t"⟨{left.math}, {right.math}⟩"))


def _multiply_summands(first: Summand, second: Summand) -> Summand:
    factor = multiply_terms(first[1], second[1]) if first[1] and second[1] else first[1] or second[1]
    return first[0] * second[0], factor


def _is_symmetric_leaf(node: Node) -> bool:
    return not node.args and node.ndim == 2 and node.shape[0] == node.shape[1] and node.is_symmetric()


def _is_column(node: Node) -> bool:
    return node.ndim in (1, 2) and node.shape[0] == node.size


def _is_uniform(node: Node) -> bool:
    """Whether the expression is a scalar, repeated to its shape."""
    if node.size == 1 or isinstance(node, Promote):
        return True
    if isinstance(node, cp.Constant):
        value: Matrix = node.value
        return node.size > 0 and bool(value.min() == value.max())
    is_transparent = isinstance(
        node, AddExpression | NegExpression | multiply | DivExpression | broadcast_to | Elementwise | Wrap
    )
    return is_transparent and all(map(_is_uniform, node.args))


def _skip_vectorisation(node: Node) -> cp.Expression:
    """The matrix that `vdot` has flattened."""
    inner: Node = node.args[0] if isinstance(node, cp.conj) else node
    is_flattened = isinstance(inner, cp.reshape) and inner.ndim == 1 and inner.order == "F"
    return inner.args[0] if is_flattened else node


def _get_identity_multiple(value: Matrix) -> float:
    """The c of a matrix cI, and 0 for any other array."""
    if value.ndim != 2 or value.shape[0] != value.shape[1]:
        return 0.0
    diagonal = value.diagonal()
    is_multiple = diagonal.min() == diagonal.max() and (value != 0).sum() == len(diagonal)
    return float(diagonal[0]) * is_multiple


def _is_short_combination(node: MulExpression) -> bool:
    """Whether a small matrix multiplies a stack of scalars, where A(s, t) would read as a function."""
    matrix, vector = node.args
    is_stack = isinstance(vector, Hstack) and vector.ndim == 1 and len(vector.args) == vector.size
    return is_stack and isinstance(matrix, cp.Constant) and max(matrix.shape) <= MAX_INLINE_SIZE


def _get_small_row(node: MulExpression, entry: Entry) -> cp.Constant | None:
    """The row of A that gives one entry of Ax, if it is short enough to write out."""
    matrix, vector = node.args
    if not (entry and isinstance(entry[0], int) and isinstance(matrix, cp.Constant) and node.ndim == 1):
        return None
    if vector.ndim != 1 or vector.size > MAX_INLINE_SIZE:
        return None
    return cp.Constant(sp.csr_array(matrix.value)[[entry[0]]].toarray()[0])


def _get_selected_entry(node: index) -> tuple[int, ...] | None:
    if node.size != 1:
        return None
    return tuple(int(key.start) for key in node.key)


def _format_key(node: index | special_index) -> str:
    """Ranges count from 1 and include both ends."""
    if isinstance(node, special_index):
        source = node.args[0]
        selected = np.arange(source.size).reshape(source.shape)[node.key].ravel()
        entries = zip(*np.unravel_index(selected[: terms.MAX_LISTED + 1], source.shape), strict=True)
        names = [format_entry(tuple(map(int, entry))) for entry in entries]
        return f"({terms.join_arguments(names, '; ' if source.ndim > 1 else ', ')})"
    parts = []
    for key, size in zip(node.key, node.args[0].shape, strict=True):
        indices = range(size)[key]
        if len(indices) <= 1 or indices == range(size):
            parts.append(str(indices[0] + 1) if len(indices) == 1 else ":")
        else:
            step = f"{indices.step}:" * (indices.step != 1)
            parts.append(f"{indices[0] + 1}:{step}{indices[-1] + 1}")
    return ",".join(parts)
