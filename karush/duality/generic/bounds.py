"""Bounds on the optimal value over all of space, by weak duality.

    upper = the objective at v        if Av + s = b,        with s in the cone
    lower = −½vᵀPv − bᵀz + offset     if Pv + Aᵀz = −c,     with z in the dual cone

A small residual is not enough: far away, it can hide a much better point. So a point is the sum of two
float64 vectors, and its equations are checked to about 32 digits.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import EPS, Array
from karush.duality.generic.conic import ConeSection, ConicForm
from karush.duality.generic.expressions import evaluate_magnitude
from karush.duality.generic.problem import ConstraintBlock, FlatProblem

EXACT_RESIDUAL = 1e-22  # relative to an equation's terms: a millionth of the rounding of its own data
DATA_ROUNDING = 2 * EPS  # of each coefficient, as CVXPY computed it, and of each product
# Equations that are dependent but for noise in their data have no exact solution nearby. They may miss by
# that noise, provided that a solution a million times as large would move the bound by less than 1e-6.
NOISE_EFFECT = 1e-12
DUAL_NOISE = EPS  # of an equation's terms: one rounding of its coefficients
PRIMAL_NOISE = 1e-12  # of a constraint's terms: computed constants hold values such as 1e-13 in place of 0
MAX_PRIMAL_NOISE = 1e-10  # of the largest constant


class Bound(NamedTuple):
    value: float
    magnitude: float = 0.0  # of the terms that add up to it
    rounding: float = 0.0  # the allowance that it includes


@dataclass(frozen=True)
class ExtendedVector:
    """The exact sum high + low, where `low` is below the last digit of `high`."""

    high: Array
    low: Array


@dataclass(frozen=True)
class FeasibleSet:
    """The vectors u with Mu = rhs, whose last entries lie in the cones. The first ones are v."""

    M: sp.csr_array
    rhs: Array
    sections: list[ConeSection]
    variable_count: int

    @classmethod
    def build_primal(cls, form: ConicForm) -> FeasibleSet:
        M = sp.hstack([form.A, sp.eye_array(len(form.b))], format="csr")
        return cls(M, form.b, form.sections, len(form.c))

    @classmethod
    def build_dual(cls, form: ConicForm) -> FeasibleSet:
        return cls(sp.hstack([form.P, form.A.T], format="csr"), -form.c, form.dual_sections, len(form.c))

    @cached_property
    def M_magnitudes(self) -> sp.csr_array:
        return abs(self.M)

    @cached_property
    def _split_coefficients(self) -> tuple[Array, Array]:
        return _split_digits(self.M.data)

    def compute_residual(self, u: ExtendedVector) -> tuple[Array, Array]:
        """Mu − rhs in twice the precision of float64, and the magnitude |M|·|u| + |rhs| of its terms."""
        M = self.M
        ones = np.ones(M.shape[1])

        def sum_rows(values: Array) -> Array:
            return sp.csr_array((values, M.indices, M.indptr), M.shape) @ ones

        # Dekker's method gives each product with its rounding error.
        a_high, a_low = self._split_coefficients
        b_high, b_low = (half[M.indices] for half in _split_digits(u.high))
        products = M.data * (b_high + b_low)
        errors = ((a_high * b_high - products) + a_high * b_low + a_low * b_high) + a_low * b_low
        magnitudes = self.M_magnitudes @ np.abs(u.high) + np.abs(self.rhs)
        # Rounded to one grid per row, the leading parts add up with no error (Rump, Ogita and Oishi).
        grid = np.ldexp(4.0, np.frexp(magnitudes)[1])
        entry_grid = np.repeat(grid, np.diff(M.indptr))
        leading = (entry_grid + products) - entry_grid
        leading_rhs = (grid + self.rhs) - grid
        trailing = sum_rows(products - leading + errors) - (self.rhs - leading_rhs) + M @ u.low
        return sum_rows(leading) - leading_rhs + trailing, magnitudes

    def measure_noise_effect(
        self, u: ExtendedVector, sensitivities: Array, value: float, allowed_residual: Array
    ) -> float:
        """What the residual of `u` is worth, if it is feasible exactly or up to an allowed residual.

        The result is ∞ if `u` is not, or if that residual has a noticeable effect on `value`.
        """
        tail = u.high[self.variable_count :]
        if not np.isfinite(u.high).all() or not (np.abs(u.low) <= EPS * np.abs(u.high)).all():
            return math.inf
        if not all(section.cone.contains_points(tail[section.layout]).all() for section in self.sections):
            return math.inf
        residual, magnitudes = np.abs(self.compute_residual(u))
        if (residual <= EXACT_RESIDUAL * magnitudes).all():
            return 0.0
        effect = float(residual @ np.abs(sensitivities))
        is_noise = (residual <= allowed_residual).all() and effect <= NOISE_EFFECT * abs(value)
        return effect if is_noise else math.inf


def compute_lower_bound(
    problem: FlatProblem, form: ConicForm, dual_set: FeasibleSet, u: ExtendedVector, v: Array
) -> Bound:
    """The dual objective at u = (w, z) if that is feasible, else −∞. `v` estimates the solution."""
    w, z = np.split(u.high, [len(form.c)])
    terms = np.r_[-w * (form.P @ w) / 2, -form.b * z, form.offset]
    value = float(terms.sum())
    allowed_residual = DUAL_NOISE * (dual_set.M_magnitudes @ np.abs(u.high) + np.abs(form.c))
    error_bound = dual_set.measure_noise_effect(u, v, value, allowed_residual)
    if error_bound == math.inf:
        return Bound(-math.inf)
    size = np.maximum(np.abs(v), np.abs(w))
    magnitude = size @ (abs(form.P) @ size) + np.abs(form.c) @ size + abs(form.offset)
    rounding = DATA_ROUNDING * float(magnitude + np.abs(z) @ _compute_row_magnitudes(form, size))
    rounding += error_bound + _estimate_factor_rounding(problem, form, v, z)
    return Bound(value - rounding, float(np.abs(terms).sum()), rounding)


def compute_upper_bound(
    problem: FlatProblem, form: ConicForm, v: Array, z: Array, sizes: Array | None = None
) -> float:
    """The objective as written at v, if the constraints hold, else ∞. `z` estimates the multipliers.

    With `sizes`, which is for a point that `measure_primal_noise` has accepted, they may miss by its noise.
    """
    x = v[: form.x_size]
    row_magnitudes = _compute_row_magnitudes(form, v) * form.is_declared
    if sizes is None and DATA_ROUNDING * row_magnitudes.max(initial=0.0) > get_noise_limit(form):
        return math.inf
    if not holds_as_written(problem.all_constraints, x, sizes):
        return math.inf
    value, magnitude = evaluate_magnitude(problem.objective, x, np.abs(x))
    upper = value.item() + DATA_ROUNDING * magnitude.item() + estimate_point_rounding(problem, form, v, z)
    return upper if math.isfinite(upper) else math.inf


def estimate_point_rounding(problem: FlatProblem, form: ConicForm, v: Array, z: Array) -> float:
    """What the rounding of the user's constraints at v is worth, with the multipliers `z`."""
    rounding = DATA_ROUNDING * float(np.abs(z) @ (_compute_row_magnitudes(form, v) * form.is_declared))
    return rounding + _estimate_factor_rounding(problem, form, v, z)


def holds_as_written(blocks: list[ConstraintBlock], x: Array, sizes: Array | None) -> bool:
    """Whether the constraints hold as evaluated, or, with `sizes`, up to the noise of their terms.

    Without `sizes`, a curved constraint needs a margin: where two touch, a violation as small as the
    rounding lowers the objective by its square root.
    """
    for block in blocks:
        slack, magnitude = evaluate_magnitude(block.slack, x, np.abs(x) if sizes is None else sizes)
        allowed = 0.0 if sizes is None else 4 * PRIMAL_NOISE * block.get_maxima(magnitude)
        if not (block.measure_violation(slack) <= allowed).all():
            return False
        if sizes is None and block.is_curved:
            margins = block.cone.compute_margins(slack[block.layout])
            if not (margins > DATA_ROUNDING * block.get_maxima(magnitude)).all():
                return False
    return True


def is_primal_feasible(form: ConicForm, primal_set: FeasibleSet, u: ExtendedVector, sizes: Array) -> bool:
    return measure_primal_noise(form, primal_set, u, np.zeros_like(form.b), sizes) < math.inf


def measure_primal_noise(
    form: ConicForm, primal_set: FeasibleSet, u: ExtendedVector, z: Array, sizes: Array
) -> float:
    """What the residual of u = (v, s) is worth; ∞ if it is infeasible. `sizes` are those of x."""
    v = u.high[: len(form.c)]
    row_magnitudes = _compute_row_magnitudes(form, np.r_[sizes, v[form.x_size :]])
    allowed_residual = np.minimum(PRIMAL_NOISE * row_magnitudes, get_noise_limit(form))
    return primal_set.measure_noise_effect(u, z, form.compute_objective(v), allowed_residual)


def is_strictly_feasible(form: ConicForm, primal_set: FeasibleSet, u: ExtendedVector, sizes: Array) -> bool:
    """Whether u = (v, s) is feasible, and inside each curved cone by far more than the allowed noise."""
    v, s = np.split(u.high, [len(form.c)])
    magnitudes = _compute_row_magnitudes(form, v)
    return is_primal_feasible(form, primal_set, u, sizes) and all(
        (cone.compute_margins(s[layout]) > 10 * PRIMAL_NOISE * magnitudes[layout].max(axis=1)).all()
        for cone, layout in ((section.cone, section.layout) for section in form.sections)
        if not cone.is_polyhedral
    )


def get_noise_limit(form: ConicForm) -> float:
    """At a huge x, noise in proportion to a row's terms would swallow the constants."""
    return MAX_PRIMAL_NOISE * float(np.abs(form.b).max(initial=0.0)) or math.inf


def _estimate_factor_rounding(problem: FlatProblem, form: ConicForm, v: Array, z: Array) -> float:
    """What the error of a quad_form's factor is worth. It grows with |x|ᵀ|Q||x|, not with xᵀQx."""
    if not form.has_factors:
        return 0.0
    x = v[: form.x_size]
    total = evaluate_magnitude(problem.objective, x, np.abs(x)).magnitude.item()
    multipliers = problem.split_by_constraint(np.abs(form.multiplier_map @ z))
    for block, multiplier in zip(problem.constraints, multipliers, strict=True):
        total += multiplier @ np.nan_to_num(
            evaluate_magnitude(block.slack, x, np.abs(x)).magnitude, posinf=0.0
        )
    return 2 * DATA_ROUNDING * float(total)


def _compute_row_magnitudes(form: ConicForm, v: Array) -> Array:
    return form.A_magnitudes @ np.abs(v) + np.abs(form.b)


def _split_digits(a: Array) -> tuple[Array, Array]:
    """Two halves of 26 bits, whose products are exact."""
    shifted = (2.0**27 + 1) * a
    high = shifted - (shifted - a)
    return high, a - high
