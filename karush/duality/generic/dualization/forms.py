"""Affine functions of the dual variables, kept as sums of terms so that they can be simplified."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.operations import ONE, Indices, Shape
from karush.duality.generic.expressions import is_numeric


class Term(NamedTuple):
    """scale·expression, added to the entries `indices` of a form, or to all. A scalar is broadcast."""

    scale: float
    expression: cp.Expression
    indices: Indices | None = None


@dataclass(frozen=True, eq=False)
class Form:
    shape: Shape
    terms: tuple[Term, ...] = ()

    @classmethod
    def from_expression(cls, expression: cp.Expression, scale: float = 1.0) -> Form:
        return cls(expression.shape, (Term(scale, expression),))

    @classmethod
    def from_sum(cls, shape: Shape, forms: Iterable[Form]) -> Form:
        return cls(shape, tuple(term for form in forms for term in form.terms))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return all(term.expression.is_constant() for term in self.terms)

    def __add__(self, other: Form) -> Form:
        return Form(self.shape, self.terms + other.terms)

    def __sub__(self, other: Form) -> Form:
        return self + -other

    def __neg__(self) -> Form:
        return self * -1.0

    def __mul__(self, factor: float) -> Form:
        return Form(self.shape, tuple(Term(factor * t.scale, t.expression, t.indices) for t in self.terms))

    @cached_property
    def merged_terms(self) -> list[Term]:
        """Equivalent terms without indices, in which no expression occurs twice."""
        merged: dict[int, Term] = {}
        for scale, expression, indices in self.terms:
            if indices is None:
                previous = merged.get(id(expression))
                merged[id(expression)] = Term(scale + (previous.scale if previous else 0.0), expression)
        scattered = [term for term in self.terms if term.indices is not None]
        groups = [[t for t in scattered if t.expression.is_constant() == flag] for flag in (True, False)]
        return [*merged.values(), *(_merge_scattered(group, self.shape) for group in groups if group)]

    def factorize(self) -> Term:
        """The form as one term. It is a scalar if all entries are equal."""
        terms = self.merged_terms
        if len(terms) == 1:
            return terms[0]
        sign = -1.0 if terms and all(term.scale < 0 for term in terms) else 1.0
        return Term(sign, _add_terms([Term(sign * term.scale, term.expression) for term in terms]))

    def build_expression(self) -> cp.Expression:
        return ops.broadcast_to(_add_terms(self.merged_terms), self.shape)

    def build_sides(self) -> tuple[cp.Expression, cp.Expression]:
        """Two sums whose difference is the form, without minus signs except in a bound such as v ≥ −1."""
        terms = self.merged_terms
        is_left = [term.scale >= 0 for term in terms]
        if len(set(is_left)) == 1 and not self.is_constant:
            is_bound = [term.expression.is_constant() and not term.expression.shape for term in terms]
            is_left = [side != flag for side, flag in zip(is_left, is_bound, strict=True)]
        left = _add_terms([term for term, side in zip(terms, is_left, strict=True) if side])
        right = _add_terms(
            [Term(-t.scale, t.expression) for t, side in zip(terms, is_left, strict=True) if not side]
        )
        if self.shape in (left.shape, right.shape):
            return left, right
        return ops.broadcast_to(left, self.shape), right

    def apply_linear(self, function: Callable[[cp.Expression], cp.Expression]) -> Form:
        scale, expression, _ = self.factorize()
        return Form.from_expression(function(ops.broadcast_to(expression, self.shape)), scale)

    def multiply_entries(self, constant: cp.Expression) -> Form:
        """The entrywise product with a constant that broadcasts to the form's shape."""
        factor, rest = ops.split_scale(constant)
        if rest is ONE:
            return self * factor
        scale, expression, _ = self.factorize()
        rest = ops.broadcast_to(rest, self.shape) if rest.shape else rest
        return Form(self.shape, (Term(factor * scale, ops.multiply_entries(rest, expression)),))

    def scatter_entries(self, indices: Indices, shape: Shape) -> Form:
        """The form of the given shape to whose entry indices[i] entry i is added."""
        terms = [
            _place_term(term, indices if term.indices is None else indices.flat[term.indices], shape)
            for term in self.terms
        ]
        return Form(shape, tuple(terms))

    def gather_entries(self, indices: Indices) -> Form:
        """The entries at the given distinct indices."""
        order = np.argsort(indices, axis=None)
        sorted_indices = indices.ravel()[order]
        terms = []
        for term in self.terms:
            if term.indices is None:
                terms.append(Term(term.scale, ops.select_entries(term.expression, indices)))
                continue
            ranks = np.searchsorted(sorted_indices, term.indices).clip(max=indices.size - 1)
            is_selected = sorted_indices[ranks] == term.indices
            if is_selected.all():
                terms.append(_place_term(term, order[ranks], indices.shape))
            elif is_selected.any():
                selected = Term(term.scale, ops.select_entries(term.expression, np.flatnonzero(is_selected)))
                terms.append(_place_term(selected, order[ranks[is_selected]], indices.shape))
        return Form(indices.shape, tuple(terms))

    def reshape_to(self, shape: Shape) -> Form:
        if shape == self.shape:
            return self
        return self.scatter_entries(np.arange(self.size).reshape(self.shape), shape)

    def broadcast_to(self, shape: Shape) -> Form:
        if self.size == math.prod(shape):
            return self.reshape_to(shape)
        if self.size == 1:
            return Form(shape, tuple(self.reshape_to(()).merged_terms))
        scale, expression, _ = self.factorize()
        return Form(
            shape, (Term(scale, ops.broadcast_to(expression, shape) if expression.shape else expression),)
        )

    def sum_to(self, shape: Shape) -> Form:
        """Sum over the axes along which `shape` broadcasts to the form's shape."""
        if self.size == math.prod(shape):
            return self.reshape_to(shape)
        if math.prod(shape) == 1:
            return Form(shape, tuple(map(self._sum_term, self.terms)))
        if not (term := self.factorize()).expression.shape:
            return Form(shape, (term,)) * (self.size / math.prod(shape))
        padded = (1,) * (len(self.shape) - len(shape)) + shape
        axes = tuple(axis for axis, length in enumerate(padded) if length != self.shape[axis])
        return self.apply_linear(lambda expression: cp.sum(expression, axis=axes)).reshape_to(shape)

    def _sum_term(self, term: Term) -> Term:
        if term.expression.shape:
            return Term(term.scale, ops.sum_entries(term.expression))
        return Term(term.scale * (self.size if term.indices is None else term.indices.size), term.expression)


def build_inequality(smaller: Form, larger: Form | None = None) -> cp.Constraint:
    """smaller ≤ larger, or ≤ 0."""
    left, right = (smaller if larger is None else smaller - larger).build_sides()
    return left <= right


def _add_terms(terms: list[Term]) -> cp.Expression:
    ordered = sorted(terms, key=lambda term: term.scale < 0)
    return ops.add_expressions([ops.scale_expression(term.scale, term.expression) for term in ordered])


def _place_term(term: Term, indices: Indices, shape: Shape) -> Term:
    """The term at the given indices, which are omitted if they change nothing."""
    indices = np.asarray(indices)
    if indices.size == math.prod(shape) and term.expression.shape in ((), shape):
        entries = indices.ravel() if term.expression.shape else np.sort(indices, axis=None)
        if np.array_equal(entries, np.arange(indices.size)):
            return Term(term.scale, term.expression)
    return Term(term.scale, term.expression, indices)


def _merge_scattered(terms: list[Term], shape: Shape) -> Term:
    """One term for several with indices: a sparse matrix times their stacked expressions."""
    if len(terms) == 1 and (rearranged := _rearrange_term(terms[0], shape)) is not None:
        return Term(terms[0].scale, rearranged)
    sign = -1.0 if all(term.scale < 0 for term in terms) else 1.0
    expressions = list({id(term.expression): term.expression for term in terms}.values())
    stops = np.cumsum([expression.size for expression in expressions])
    starts = {id(e): stop - e.size for e, stop in zip(expressions, stops, strict=True)}
    rows = [np.asarray(term.indices).ravel() for term in terms]
    columns = [
        starts[id(term.expression)] + np.arange(row.size) % term.expression.size
        for term, row in zip(terms, rows, strict=True)
    ]
    values = np.repeat([sign * term.scale for term in terms], [row.size for row in rows])
    matrix = sp.csc_array(
        (values, (np.concatenate(rows), np.concatenate(columns))), (math.prod(shape), stops[-1])
    )
    if matrix.shape[1] == 1 and 2 * matrix.nnz >= matrix.shape[0]:  # a dense column times a scalar
        scalar = Form(shape, (Term(sign, ops.reshape_to(expressions[0], ())),))
        return scalar.multiply_entries(cp.Constant(matrix.toarray().reshape(shape))).factorize()
    vectors = [ops.reshape_to(expression, (expression.size,)) for expression in expressions]
    product = matrix @ (cp.hstack(vectors) if len(vectors) > 1 else vectors[0])
    if is_numeric(product):
        return Term(sign, cp.Constant(ops.get_value(product).reshape(shape)))
    return Term(sign, ops.reshape_to(product, shape))


def _rearrange_term(term: Term, shape: Shape) -> cp.Expression | None:
    """The term's expression as a reshaping, a transpose or a diagonal matrix, if it is one of those."""
    expression = term.expression
    indices = np.asarray(term.indices)
    size = math.prod(shape)
    if expression.size == indices.size == size:
        entries = np.arange(size).reshape(shape)
        if np.array_equal(indices.ravel(), entries.ravel()):
            return ops.reshape_to(expression, shape)
        if np.array_equal(indices, entries.T):
            return expression.T
        if np.array_equal(indices.ravel("F"), entries.ravel("F")):
            return cp.reshape(expression, shape, order="F")
    n = indices.size
    if shape == (n, n) and np.array_equal(indices, np.arange(n) * (n + 1)):
        return (
            cp.diag(expression)
            if expression.shape
            else ops.multiply_entries(expression, cp.Constant(np.eye(n)))
        )
    return None
