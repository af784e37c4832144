"""Conjugates of convex atoms: u·f(z) = max over v of ⟨v, z⟩ − u·f*(v/u), for a weight u ≥ 0.

A concave atom is negated first. A weight that depends on dual variables makes u·f*(v/u) a perspective,
whose domain implies u ≥ 0. Where v would be negative, as for −log z, the variable stands for −v.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.geo_mean import GeoMean, GeoMeanApprox
from cvxpy.atoms.pnorm import Pnorm, PnormApprox

from karush.core.arrays import Array, is_sparse, to_dense
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.adjoints import restore_axes
from karush.duality.generic.dualization.forms import Form, Term, build_inequality
from karush.duality.generic.dualization.operations import ONE
from karush.duality.generic.expressions import is_numeric, is_positive_part

ZERO = Form(())
MAX_INVERSE_SIZE = 500
MAX_CONDITION_NUMBER = 1e5


@dataclass(frozen=True)
class Conjugate:
    """What a dual variable v adds to the dual: a cost to subtract from the objective, and constraints."""

    cost: Form = ZERO
    constraints: list[cp.Constraint] = field(default_factory=list)
    # From the solved dual, the value of what v multiplies in the Lagrangian. Without it, v is not eliminated.
    compute_subgradient: Callable[[], Array] | None = None
    is_nonlinear: bool = False  # whether that is a nonlinear function of v


def get_multiplier(constraint: cp.Constraint) -> Array:
    """The `dual_value`. A dual problem without variables has none."""
    value = constraint.dual_value
    return np.zeros(constraint.shape) if value is None else np.reshape(to_dense(value), constraint.shape)


def is_positive_constant(u: Form) -> bool:
    """Whether the dual may divide by u. A parameter without a value counts as positive."""
    if not u.is_constant:
        return False
    scale, expression, _ = u.factorize()
    return scale != 0 and (expression.value is None or bool((scale * ops.get_value(expression) > 0).all()))


def _evaluate_form(form: Form) -> Array:
    return ops.get_value(form.build_expression())


def _divide_squares(v: Form, weight: cp.Expression) -> cp.Expression:
    return ops.tolerate_rounding(cp.quad_over_lin(v.build_expression(), weight), [1])


def _sum_entries(expression: cp.Expression, scale: float = 1.0) -> Form:
    return Form.from_expression(ops.sum_entries(expression), scale)


def _sum_weighted(u: Form, expression: cp.Expression, exponent: int = 1) -> Form:
    """Σ uᵢ·expressionᵢ, or with exponent −1, Σ expressionᵢ/uᵢ, for a constant u > 0."""
    scale, weights, _ = u.factorize()
    if weights is ONE:
        return _sum_entries(expression, scale**exponent)
    weights = ops.scale_expression(np.sign(scale), weights)
    weights = weights if weights.is_nonneg() else nonneg_wrap(weights)
    if not weights.shape:
        expression = ops.sum_entries(expression)
    weighted = cp.multiply(weights, expression) if exponent == 1 else expression / weights
    return _sum_entries(weighted, abs(scale) ** exponent)


def _sum_constant(values: Array) -> Form:
    return Form((), (Term(float(np.sum(values)), ONE),))


def _is_positive_number(u: Form) -> bool:
    return is_positive_constant(u) and is_numeric(u.factorize().expression)


def _sum_squares(v: Form, u: Form) -> Form:
    """Σ vᵢ²/(4uᵢ), for a constant u > 0."""
    scale, expression, _ = v.factorize()
    expression = ops.broadcast_to(expression, v.shape)
    weight = u.factorize()
    if weight.expression.shape or not v.shape:
        return _sum_weighted(u, cp.square(expression), -1) * (scale**2 / 4)
    return _sum_weighted(Form((), (weight,)), cp.sum_squares(expression), -1) * (scale**2 / 4)


def _build_box(v: Form, lower: Form, upper: Form) -> Conjugate:
    below = build_inequality(-v, -lower)
    above = build_inequality(v, upper)
    return Conjugate(ZERO, [below, above], lambda: get_multiplier(above) - get_multiplier(below))


def _conjugate_squares(v: Form, u: Form) -> Conjugate:
    return Conjugate(_sum_squares(v, u), [], lambda: _evaluate_form(v) / (2 * _evaluate_form(u)))


def _conjugate_quad_over_lin(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if not atom.args[1].is_constant():
        return None
    divisor = Form.from_expression(ONE).multiply_entries(ops.reshape_to(atom.args[1], ()))
    if not is_positive_constant(divisor):
        return None
    if is_positive_constant(u):
        return _conjugate_squares(v, restore_axes(atom, u).multiply_entries(1 / divisor.build_expression()))
    if u.size > 1 or u.is_constant:
        return None
    return Conjugate(_sum_weighted(divisor, _divide_squares(v, u.build_expression())) * 0.25)


def _conjugate_power(atom: Any, v: Form, u: Form) -> Conjugate | None:
    p = atom.p_used
    if p == 2 and is_positive_constant(u):
        return _conjugate_squares(v, u)
    scale, weight, _ = u.factorize()
    if p == 2 and not weight.shape and not u.is_constant:
        return Conjugate(_sum_entries(_divide_squares(v, ops.scale_expression(scale, weight)), 0.25))
    # For an exponent such as 4/3 or 6, only CVXPY's cones tell whether z may be negative.
    if not _is_positive_number(u) or p == 0 or not (p < 1 or p in (1.5, 3, 4, 5, 8)):
        return None
    base = v.build_expression() if p < 1 else (cp.abs if p in (4, 8) else cp.pos)(v.build_expression())
    q = float(p / (p - 1))
    power: Any = cp.power(base, q)
    power = power if power.approx_error < 1e-15 else cp.power(base, q, approx=False)
    weights = abs(1 - float(p)) * _evaluate_form(u) ** (1 - q) * abs(float(p)) ** -q
    cost = _sum_weighted(
        Form(v.shape, (Term(1.0, ONE),)).multiply_entries(cp.Constant(weights)),
        ops.tolerate_rounding(power, [0]),
    )
    if p > 1:
        return Conjugate(cost)
    return Conjugate(
        -cost if p < 0 else cost,
        [],
        lambda: -((_evaluate_form(v) / (abs(float(p)) * _evaluate_form(u))) ** (q - 1)),
        is_nonlinear=True,
    )


def _conjugate_huber(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if not is_positive_constant(u):
        return None
    bound = u.multiply_entries(atom.M) * 2.0
    return Conjugate(_sum_squares(v, u), _build_box(v, -bound, bound).constraints)


def _conjugate_norm1(atom: Any, v: Form, u: Form) -> Conjugate:
    bound = restore_axes(atom, u)
    return _build_box(v, -bound, bound)


def _conjugate_pnorm(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if atom.p < 1 or (atom.axis is not None and (v.shape[2:] or atom.p != 2)):
        return None
    vectors = v.build_expression()
    if atom.axis is None and vectors.ndim != 1:
        vectors = ops.reshape_to(vectors, (v.size,))
    if atom.p != 2:
        q = Fraction(atom.p) / (Fraction(atom.p) - 1)
        is_rational = isinstance(atom, PnormApprox) and q.numerator <= atom.max_denom
        exponent: Any = q if is_rational else float(q)
        return _bound_dual_norm(cp.pnorm(vectors, exponent, approx=is_rational), u)
    # The multiplier of ‖v‖ ≤ u is only the length of z. That of the cone is z itself.
    cone = cp.SOC(u.reshape_to((u.size,)).build_expression(), vectors, atom.axis or 0)
    return Conjugate(ZERO, [cone], lambda: -np.reshape(cone.dual_value[1], v.shape))


def _bound_dual_norm(norm: cp.Expression, u: Form) -> Conjugate:
    return Conjugate(ZERO, [norm <= u.reshape_to(norm.shape).build_expression()])


def _constrain_sum(atom: Any, v: Form, total: Form) -> cp.Constraint:
    sums = cp.sum(v.build_expression(), axis=atom.axis if total.size > 1 else None)
    return sums == total.reshape_to(sums.shape).build_expression()


def _conjugate_max(atom: Any, v: Form, u: Form) -> Conjugate:
    return Conjugate(ZERO, [build_inequality(-v), _constrain_sum(atom, v, u)])


def _conjugate_sum_largest(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if atom.k * u.size > v.size:
        return None
    box = _build_box(v, Form(v.shape), restore_axes(atom, u))
    return Conjugate(ZERO, [*box.constraints, _constrain_sum(atom, v, u * float(atom.k))])


def _sum_relative_entropy(v: Form, u: Form) -> Form:
    """Σ vᵢ·log(vᵢ/uᵢ)."""
    scale, expression, _ = u.factorize()
    if expression is ONE and scale == 1:
        return _sum_entries(ops.tolerate_rounding(cp.entr(v.build_expression()), [0]), -1.0)
    entropy = cp.rel_entr(v.build_expression(), u.build_expression())
    return _sum_entries(ops.tolerate_rounding(entropy, [0, 1]))


def _conjugate_log_sum_exp(atom: Any, v: Form, u: Form) -> Conjugate:
    return Conjugate(_sum_relative_entropy(v, restore_axes(atom, u)), [_constrain_sum(atom, v, u)])


def _conjugate_log(atom: Any, v: Form, u: Form) -> Conjugate:
    if not _is_positive_number(u):
        return Conjugate(_sum_relative_entropy(u, v) - u.sum_to(()))
    weights = _evaluate_form(u)
    cost = _sum_constant(weights * np.log(weights) - weights) - _sum_weighted(u, cp.log(v.build_expression()))
    return Conjugate(cost, [], lambda: -weights / _evaluate_form(v), is_nonlinear=True)


def _conjugate_entr(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if not _is_positive_number(u):
        return None
    exponential = cp.exp(v.multiply_entries(cp.Constant(1 / _evaluate_form(u))).build_expression() - 1)
    return Conjugate(_sum_weighted(u, exponential), [], lambda: ops.get_value(exponential), is_nonlinear=True)


def _conjugate_geo_mean(atom: Any, v: Form, u: Form) -> Conjugate | None:
    weights = np.array(atom.w, dtype=float)
    if weights.shape != v.shape or weights.size < 2 or not weights.all():
        return None
    mean = atom.copy([v.multiply_entries(cp.Constant(1 / weights)).build_expression()])
    return Conjugate(ZERO, [build_inequality(-u), mean >= u.build_expression()])


def _conjugate_log_det(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if not _is_positive_number(u):
        return None
    weight = _evaluate_form(u).item()
    constant = _sum_constant(v.shape[0] * weight * (np.log(weight) - 1))
    cost = constant + _sum_entries(cp.log_det(v.build_expression()), -weight)
    return Conjugate(cost, [], lambda: -weight * np.linalg.inv(_evaluate_form(v)), is_nonlinear=True)


def _conjugate_lambda_max(atom: Any, v: Form, u: Form) -> Conjugate | None:
    if not atom.args[0].is_symmetric() or len(v.shape) > 2:  # CVXPY then adds the constraint Z = Zᵀ
        return None
    matrix = v.build_expression()
    return Conjugate(ZERO, [cp.PSD(matrix), cp.trace(matrix) == u.build_expression()])


def conjugate_quad_form(matrix: cp.Expression, s: Form, u: Form) -> Conjugate:
    """Dorn's form: u·zᵀPz = max over s of 2u·sᵀPz − u·sᵀPs, which needs no inverse of P."""
    return Conjugate(_sum_weighted(u, cp.quad_form(s.build_expression(), matrix, assume_PSD=True)))


def conjugate_definite_quad_form(inverse: Array, v: Form, u: Form) -> Conjugate:
    scale, expression, _ = v.factorize()
    square = cp.quad_form(ops.broadcast_to(expression, v.shape), inverse, assume_PSD=True)
    cost = _sum_weighted(u, square, -1) * (scale**2 / 4)
    return Conjugate(cost, [], lambda: inverse @ _evaluate_form(v) / (2 * _evaluate_form(u)))


def conjugate_squared_positive_part(v: Form, u: Form) -> Conjugate:
    return Conjugate(_sum_squares(v, u), [build_inequality(-v)])


# Each function takes the atom, v and u, and returns None for a case that it does not cover.
# The keys are exact types: lambda_sum_largest is a subclass of lambda_max, and has another conjugate.
CONJUGATES: dict[Any, Callable[[Any, Form, Form], Conjugate | None]] = {
    cp.quad_over_lin: _conjugate_quad_over_lin,
    Power: _conjugate_power,
    PowerApprox: _conjugate_power,
    HuberAtom: _conjugate_huber,
    cp.abs: lambda atom, v, u: _build_box(v, -u, u),
    cp.maximum: lambda atom, v, u: _build_box(v, Form(v.shape), u) if is_positive_part(atom) else None,
    cp.norm1: _conjugate_norm1,
    Pnorm: _conjugate_pnorm,
    PnormApprox: _conjugate_pnorm,
    cp.norm_inf: lambda atom, v, u: _bound_dual_norm(cp.norm1(v.build_expression(), atom.axis), u),
    cp.normNuc: lambda atom, v, u: _bound_dual_norm(cp.sigma_max(v.build_expression()), u),
    cp.sigma_max: lambda atom, v, u: _bound_dual_norm(cp.normNuc(v.build_expression()), u),
    cp.max: _conjugate_max,
    cp.sum_largest: _conjugate_sum_largest,
    cp.exp: lambda atom, v, u: Conjugate(_sum_relative_entropy(v, u) - v.sum_to(())),
    cp.logistic: lambda atom, v, u: Conjugate(_sum_relative_entropy(v, u) + _sum_relative_entropy(u - v, u)),
    cp.log_sum_exp: _conjugate_log_sum_exp,
    cp.log: _conjugate_log,
    cp.entr: _conjugate_entr,
    GeoMean: _conjugate_geo_mean,
    GeoMeanApprox: _conjugate_geo_mean,
    cp.log_det: _conjugate_log_det,
    cp.lambda_max: _conjugate_lambda_max,
}


def get_orientation(atom: Any) -> float:
    """−1 if the dual variable of the atom stands for −v."""
    is_decreasing = isinstance(atom, cp.log | cp.log_det | GeoMean) or (
        isinstance(atom, Power) and atom.p_used < 1
    )
    return -1.0 if is_decreasing else 1.0


def invert_matrix(matrix: cp.Expression) -> Array | None:
    """The inverse of a dense positive definite matrix, if little accuracy is lost to it."""
    if not is_numeric(matrix) or is_sparse(matrix.value) or matrix.shape[0] > MAX_INVERSE_SIZE:
        return None
    eigenvalues, vectors = np.linalg.eigh(ops.get_value(matrix))
    if eigenvalues[0] * MAX_CONDITION_NUMBER <= eigenvalues[-1]:
        return None
    factor = vectors / np.sqrt(eigenvalues)
    return factor @ factor.T
