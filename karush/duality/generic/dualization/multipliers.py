"""Add constraints to the Lagrangian, with multipliers in their dual cones and in CVXPY's signs."""

import re
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as cones
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone

from karush.core.arrays import is_sparse
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization import loops
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.conjugates import ZERO, Conjugate, get_multiplier
from karush.duality.generic.dualization.forms import Form, build_inequality
from karush.duality.generic.dualization.lagrangian import DualBlock, Lagrangian, Origin, Role
from karush.duality.generic.expressions import split_summands

type Multiplier = cp.Expression | list[cp.Expression]

EQUALITIES = cones.Equality | cones.Zero
INEQUALITIES = cones.Inequality | cones.NonPos | cones.NonNeg
APPROXIMATIONS: dict[Any, Any] = ApproxCone2Cone.CANON_METHODS


def add_declared_constraints(lagrangian: Lagrangian, constraints: list[Any]) -> list[Multiplier]:
    """Add the user's constraints, with those of a loop as one vector, and return their multipliers."""
    multipliers: dict[int, Multiplier] = {}
    for group in loops.find_loops(map(_get_loop_key, constraints)):
        first = constraints[group[0]]
        symbol = "nu" if isinstance(first, EQUALITIES) else "Z" if isinstance(first, cp.PSD) else "lambda"
        label = first.label if len(group) == 1 else _strip_numbers(first.label)
        location = f"constraint {group[0]}" if len(group) == 1 else f"constraints {group[0]}, …, {group[-1]}"
        origin = Origin(Role.CONSTRAINT, first, label or f"{symbol}_{group[0]}", label or location)
        if len(group) == 1:
            multipliers[group[0]] = add_constraint(lagrangian, first, origin)
            continue
        stacked = loops.stack_expressions([constraints[position].expr for position in group])
        vector = _add_polyhedral(lagrangian, first, stacked, origin)
        for entry, position in enumerate(group):
            multipliers[position] = ops.reshape_to(vector[entry], constraints[position].shape)
    return [multipliers[position] for position in range(len(constraints))]


def add_attributes(lagrangian: Lagrangian, variable: cp.Variable, name: str) -> None:
    """Add the constraints that `nonneg`, `nonpos`, `bounds`, `PSD` and `NSD` stand for."""
    domain = variable.domain
    if variable.is_nonneg() and id(variable) in lagrangian.nonnegative_ids:
        domain = domain[1:]  # a textbook has no multiplier for x ≥ 0 beside log(x)
    for constraint in domain:
        if isinstance(constraint, cp.PSD):
            origin = Origin(Role.ATTRIBUTE, variable, f"Z_{name}", f"semidefiniteness of {name}")
        else:
            side = "lower" if constraint.args[0].is_constant() else "upper"
            origin = Origin(Role.ATTRIBUTE, variable, f"{side}_{name}", f"{side} bound of {name}")
        add_constraint(lagrangian, constraint, origin)


def add_constraint(lagrangian: Lagrangian, constraint: Any, origin: Origin) -> Multiplier:
    if isinstance(constraint, EQUALITIES | INEQUALITIES):
        return _add_polyhedral(lagrangian, constraint, constraint.expr, origin)
    if isinstance(constraint, cp.PSD):
        Z = lagrangian.create_variable(constraint.shape, origin.name, is_symmetric=True)
        conjugate = _constrain_semidefinite(Form.from_expression(Z))
        lagrangian.add_block(DualBlock(Z, constraint.expr, -1.0, origin, conjugate, _constrain_semidefinite))
        return Z

    args = constraint.args
    variables = [lagrangian.create_variable(arg.shape, f"{origin.name}_{i}") for i, arg in enumerate(args)]
    if type(constraint) in APPROXIMATIONS:
        # The dual cone has no closed form, so the arguments are set equal to variables in the cone.
        copies = [cp.Variable(arg.shape, symmetric=arg.ndim == 2 and arg.is_symmetric()) for arg in args]
        first, others = APPROXIMATIONS[type(constraint)](constraint.copy(copies), copies)
        expansion = Origin(
            Role.EXPANSION, constraint, f"v_{origin.name}", f"conic form of {origin.description}"
        )
        lagrangian.pending_constraints += [(part, expansion) for part in (first, *others)]
        args = [arg - copy for arg, copy in zip(args, copies, strict=True)]
        dual_cones = []
    else:
        dual_cones = [_build_dual_cone(constraint, variables)]
    for variable, arg in zip(variables, args, strict=True):
        conjugate = Conjugate(ZERO, dual_cones if variable is variables[0] else [])
        lagrangian.add_block(DualBlock(variable, arg, -1.0, origin, conjugate))
    return list(variables)


def _get_loop_key(constraint: Any) -> tuple | None:
    if not isinstance(constraint, EQUALITIES | INEQUALITIES) or constraint.size != 1:
        return None
    return type(constraint), _strip_numbers(constraint.label), loops.compute_signature(constraint.expr)


def _strip_numbers(label: str | None) -> str | None:
    return label and re.sub(r"[\s_\[(]*\d+[\])]*", "", label)


def _build_dual_cone(constraint: Any, y: list[cp.Variable]) -> cp.Constraint:
    match constraint:
        case cones.SOC():
            return cp.SOC(y[0], y[1], constraint.axis)
        case cones.RSOC():
            return cones.RSOC(y[0], y[1], y[2], constraint.axis)
        case cones.ExpCone():
            return cp.ExpCone(-y[1], -y[0], np.e * y[2])
        case cones.PowCone3D():
            alpha = ops.reshape_to(constraint.alpha, y[0].shape)
            return cp.PowCone3D(y[0] / alpha, y[1] / (1 - alpha), y[2], alpha)
        case cones.PowConeND():
            return cp.PowConeND(y[0] / constraint.alpha, y[1], constraint.alpha, constraint.axis)
    raise UnsupportedProblemError(f"the dual cone of a {type(constraint).__name__} constraint is not known")


def _constrain_semidefinite(Z: Form) -> Conjugate:
    constraint = cp.PSD(Z.build_expression())
    return Conjugate(ZERO, [constraint], lambda: -get_multiplier(constraint))


def _constrain_nonnegative(multiplier: Form) -> Conjugate:
    constraint = build_inequality(-multiplier)
    return Conjugate(ZERO, [constraint], lambda: -get_multiplier(constraint))


def _add_polyhedral(lagrangian: Lagrangian, constraint: Any, partner: Any, origin: Origin) -> cp.Expression:
    """Add partner = 0, partner ≤ 0 or partner ≥ 0, by the type of `constraint`."""
    if not partner.size:
        return cp.Constant(np.zeros(partner.shape))
    if isinstance(constraint, EQUALITIES):
        variable = lagrangian.create_variable(partner.shape, origin.name)
        lagrangian.add_block(
            DualBlock(variable, partner, 1.0, origin, Conjugate(ZERO, [], partial(np.zeros, partner.shape)))
        )
        return variable

    if isinstance(constraint, cones.NonNeg):
        partner = -partner
    terms = split_summands(partner)
    constants = [term for term in terms if term.is_constant()]
    if any(map(_has_infinite_entry, constants)):
        offset = ops.add_expressions([ops.broadcast_to(term, partner.shape) for term in constants])
        varying = [ops.broadcast_to(term, partner.shape) for term in terms if not term.is_constant()]
        return _add_infinite_bound(lagrangian, ops.add_expressions(varying), offset, origin)
    return _add_inequality(lagrangian, partner, origin)


def _add_inequality(lagrangian: Lagrangian, partner: cp.Expression, origin: Origin) -> cp.Variable:
    variable = lagrangian.create_variable(partner.shape, origin.name)
    conjugate = _constrain_nonnegative(Form.from_expression(variable))
    lagrangian.add_block(DualBlock(variable, partner, 1.0, origin, conjugate, _constrain_nonnegative))
    return variable


def _has_infinite_entry(constant: Any) -> bool:
    value = constant.value
    return value is not None and bool(np.isinf(value.data if is_sparse(value) else value).any())


def _add_infinite_bound(
    lagrangian: Lagrangian, varying: cp.Expression, offset: cp.Expression, origin: Origin
) -> cp.Expression:
    """Add varying + offset ≤ 0. Where the offset is −∞ there is no constraint, and the multiplier is 0."""
    shape = offset.shape

    def find_bounded() -> Any:
        return ~np.isneginf(ops.get_value(offset))

    def compute_finite_offset() -> Any:
        return np.where(find_bounded(), ops.get_value(offset), 0.0)

    if np.isposinf(ops.get_value(offset)).any():
        raise UnsupportedProblemError(f"no point satisfies the infinite bound of {origin.description}")
    if offset.parameters():
        mask = cp.CallbackParam(lambda: 1.0 * find_bounded(), shape, name="is_bounded", nonneg=True)
        partner = cp.multiply(mask, varying) + cp.CallbackParam(compute_finite_offset, shape, name="offset")
        return cp.multiply(mask, _add_inequality(lagrangian, partner, origin))
    partner = varying + compute_finite_offset()
    indices = np.flatnonzero(find_bounded())
    if not indices.size:
        lagrangian.add_term(Form(partner.shape), partner)  # its atoms still have a domain
        return cp.Constant(np.zeros(shape))
    variable = _add_inequality(lagrangian, ops.select_entries(partner, indices), origin)
    return Form.from_expression(variable).scatter_entries(indices, shape).build_expression()
