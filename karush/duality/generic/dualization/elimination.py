"""Solve stationarity equations for the dual variables that stand alone in them.

A variable is eliminated only if it occurs in one term of one equation, so that no substitution fills in
another equation. For the soft margin that gives v = Xᵀ(y∘α) and μ = C − α.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.adjoints import get_flat_indices
from karush.duality.generic.dualization.forms import Form, Term
from karush.duality.generic.dualization.lagrangian import DualBlock, Lagrangian, Role
from karush.duality.generic.dualization.operations import Indices

MAX_PIVOT_COUNT = 32  # in one equation, because each substitution copies its other terms


@dataclass(frozen=True, eq=False)
class Pivot:
    """An eliminated dual variable v, which added scale·v to the entries `indices` of an equation."""

    block: DualBlock
    scale: float
    indices: Indices
    replacement: Form


@dataclass(frozen=True, eq=False)
class Equation:
    """coefficient = 0, for one primal variable."""

    variable: cp.Variable
    coefficient: Form
    pivots: list[Pivot]
    indices: Indices  # the entries that remain as a constraint of the dual
    remainder: Form | None  # those entries of the coefficient


def is_symmetric_matrix(variable: Any) -> bool:
    return variable.size > 1 and any(variable.attributes[key] for key in ("symmetric", "PSD", "NSD"))


def solve_equations(lagrangian: Lagrangian, declared_ids: set[int]) -> list[Equation]:
    """The equation of each variable. `declared_ids` are those of the user's variables."""
    coefficients = {
        key: Form.from_sum(variable.shape, lagrangian.coefficients[key])
        for key, variable in lagrangian.variables.items()
    }
    candidates = _find_candidates(lagrangian, list(coefficients.values()))
    # The user's multipliers are not replaced by those of a conic form.
    internal = {key: block for key, block in candidates.items() if block.origin.role != Role.CONSTRAINT}
    return [
        _solve_equation(variable, coefficients[key], candidates if key in declared_ids else internal)
        for key, variable in lagrangian.variables.items()
    ]


def _find_candidates(lagrangian: Lagrangian, coefficients: list[Form]) -> dict[int, DualBlock]:
    """The blocks that can be eliminated, by the `id()` of their variables."""
    expressions: list[Any] = [term.expression for form in coefficients for term in form.terms]
    counts = Counter(map(id, expressions))
    weights = [term.expression for form in lagrangian.weights for term in form.terms]
    nested = set(map(id, ops.iterate_graph(weights + [e for e in expressions if e.args])))
    offsets = [form for form, constant in lagrangian.constant_terms if not constant.is_zero()]
    in_objective = set(map(id, ops.iterate_graph(term.expression for form in offsets for term in form.terms)))
    return {
        key: block
        for block in lagrangian.blocks
        if counts[key := id(block.variable)] == 1 and key not in nested
        if block.conjugate.compute_subgradient and block.build_conjugate
        # As in textbooks, the multiplier of x ≥ 0 is eliminated and that of x ≥ 1 is kept.
        if block.origin.role == Role.CONJUGATE or key not in in_objective
        if block.partner.is_affine()
    }


def _find_free_entries(variable: Any) -> Any:
    """A mask of the entries that the variable's structure neither fixes at 0 nor mirrors."""
    is_free = np.ones(variable.shape, bool)
    if variable.sparse_idx is not None:
        is_free[...] = False
        is_free[variable.sparse_idx] = True
    elif variable.attributes["diag"]:
        is_free &= np.eye(variable.shape[-1], dtype=bool)
    elif is_symmetric_matrix(variable):
        is_free = np.triu(is_free)
    return is_free.ravel()


def _solve_equation(variable: cp.Variable, coefficient: Form, candidates: dict[int, DualBlock]) -> Equation:
    is_remaining = _find_free_entries(variable)
    is_symmetric = is_symmetric_matrix(variable)
    terms = [term for term in coefficient.terms if id(term.expression) in candidates and term.scale != 0]
    terms.sort(key=lambda term: _rank_candidate(candidates[id(term.expression)]))
    pivots: list[Pivot] = []
    for term in terms if len(terms) <= MAX_PIVOT_COUNT else ():
        indices = get_flat_indices(variable.shape) if term.indices is None else term.indices
        if is_symmetric or is_symmetric_matrix(term.expression):
            is_solvable = is_symmetric == is_symmetric_matrix(term.expression) and term.indices is None
            is_solvable = is_solvable and not pivots
        else:
            is_solvable = is_remaining[indices].all() and (term.indices is None or _are_distinct(indices))
        if not is_solvable or indices.size != term.expression.size:
            continue
        indices = indices.reshape(term.expression.shape)
        others = Form(variable.shape, tuple(other for other in coefficient.terms if other is not term))
        others = _symmetrize_form(others) if is_symmetric else others
        others = others.reshape_to(indices.shape) if term.indices is None else others.gather_entries(indices)
        if (
            not others.is_constant
        ):  # a constraint without variables would have no multiplier to recover x from
            pivots.append(
                Pivot(candidates[id(term.expression)], term.scale, indices, others * (-1 / term.scale))
            )
            is_remaining[indices] = False

    coefficient = _symmetrize_form(coefficient) if is_symmetric else coefficient
    if is_remaining.all():
        return Equation(variable, coefficient, pivots, get_flat_indices(variable.shape), coefficient)
    indices = np.flatnonzero(is_remaining)
    return Equation(
        variable, coefficient, pivots, indices, coefficient.gather_entries(indices) if indices.size else None
    )


def _rank_candidate(block: DualBlock) -> tuple[int, int, int]:
    """Smooth conjugates come first: substituting them adds no constraint."""
    return block.origin.role, len(block.conjugate.constraints), -block.variable.size


def _are_distinct(indices: Indices) -> bool:
    return bool((np.diff(np.sort(indices, axis=None)) > 0).all())


def _symmetrize_form(form: Form) -> Form:
    terms = [
        Term(scale, ops.symmetrize_matrices(expression) if expression.shape else expression)
        for scale, expression, _ in form.merged_terms
    ]
    return Form(form.shape, tuple(terms))
