"""The standard form of every SVM dual, and bounds on its optimal value from any point.

    max qᵀc − ½cᵀ(K + diag d)c   subject to   lower ≤ c ≤ upper,  Σc = totalₖ within each group k

With one intercept bₖ for each equality, f = b + g and g = βᵀφ(x), its primal is

    min ½‖β‖² + Σbₖ·totalₖ + Σhᵢ(qᵢ − fᵢ),   hᵢ(ρ) = max {cρ − ½dᵢc² : lowerᵢ ≤ c ≤ upperᵢ}.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from karush.core.arrays import EPS, Array
from karush.duality import rounding
from karush.duality.conditions import compute_dual_square, compute_square

MAX_REPAIR_PASSES = 8


class DualBound(NamedTuple):
    lower: float
    value: float  # the dual objective, with no allowance for rounding


@dataclass(frozen=True, eq=False)
class BoxQP:
    """The problem as data. Bounds may be infinite, and the optimal value may have either sign."""

    space: Any  # a Space, or an ExactSpace if the arrays hold fractions
    q: Array
    lower: Array
    upper: Array
    totals: tuple[Any, ...] = (0,)  # the right-hand side of each equality
    groups: Array | None = None  # the equality of each variable, if there are several
    d: Array | None = None
    rows: Array | None = None  # the row of the space for each variable, unless they correspond one to one

    @classmethod
    def from_labels(cls, space: Any, y: Array, C: Array) -> BoxQP:
        """The classifier's dual in c = y∘α, with 0 ≤ α ≤ C."""
        corner = y * C
        return cls(space, y, np.minimum(corner, 0), np.maximum(corner, 0))

    def expand(self, values: Array) -> Array:
        """For each variable, the value at its row."""
        return values if self.rows is None else values[self.rows]

    def sum_by_row(self, values: Array) -> Array:
        """For each row, the sum of the values at its variables."""
        return values if self.rows is None else np.bincount(self.rows, values, self.space.n)

    def find_free(self, c: Array) -> Array:
        """The mask of the variables that are strictly between their bounds."""
        return (c > self.lower) & (c < self.upper)

    def compute_bounds(self, beta: Array, intercepts: Array, c: Array) -> tuple[float, float]:
        """Lower and upper bounds on the optimal value, from any primal and dual values."""
        with np.errstate(all="ignore"):
            g = self.space.matvec(beta)
            lower = self.compute_dual_bound(self.repair_multipliers(c, g), beta, g, intercepts).lower
            square = compute_square(self.space, beta, g) + rounding.estimate_square_error(self.space, beta)
            f_error = self.estimate_f_error(beta, intercepts)
            upper = np.inf
            for scale, b in self._list_primal_repairs(self.expand(g), np.asarray(intercepts), f_error):
                upper = np.fmin(
                    upper, self.compute_primal_bound(square, self.compute_f(g, b), b, scale, f_error)
                )
        return (lower if lower < np.inf else -np.inf), float(upper)

    def compute_f(self, g: Array, intercepts: Array) -> Array:
        """f at each variable, from g at each row."""
        return self.expand(g) + self._expand_intercepts(intercepts)

    def estimate_f_error(self, beta: Array, intercepts: Array) -> float:
        """The rounding error in each q − f."""
        return self.space.rounding_error(beta) + EPS * float(
            np.abs(self.q).max() + np.abs(intercepts).max(initial=0)
        )

    def estimate_f_errors(self, beta: Array, intercepts: Array) -> Array:
        """The same for each variable, so that one huge q excuses nothing at the others."""
        return self.space.rounding_error(beta) + EPS * (np.abs(self.q) + np.abs(intercepts).max(initial=0))

    def compute_primal_bound(
        self, square: float, f: Array, intercepts: Array, scale: float, f_error: float
    ) -> float:
        """`compute_primal_value`, raised by the rounding error of its terms, which can cancel."""
        value = self.compute_primal_value(square, f, intercepts, scale, f_error)
        magnitude = abs(value) + 2 * scale * (scale * square + np.abs(intercepts) @ np.abs(self.totals))
        return float(value + rounding.OBJECTIVE_ERROR * magnitude)

    def compute_primal_value(
        self,
        square: float,
        f: Array,
        intercepts: Array | tuple[float, ...],
        scale: float = 1.0,
        f_error: float = 0.0,
    ) -> float:
        """The primal objective at scale·(β, b), with each f moved by `f_error` in its worse direction."""
        residual = self.q - scale * f
        shift = scale * f_error
        if self.d is None and not f_error:  # fmax discards the NaN of an infinite bound times a zero residual
            losses = np.fmax(self.lower * residual, self.upper * residual)
        elif self.d is None:
            lower_sign, upper_sign = self._signs
            losses = np.fmax(
                self.lower * (residual + shift * lower_sign), self.upper * (residual + shift * upper_sign)
            )
        elif self.d.all():  # h has the slope c, which changes by at most shift/d
            c = np.minimum(np.maximum(residual / self.d, self.lower), self.upper)
            losses = c * (residual - self.d * c / 2)
            if shift:
                losses += shift * (np.abs(c) + shift / 2 / self.d)
        else:
            losses = np.maximum(
                self._compute_losses(residual - shift), self._compute_losses(residual + shift)
            )
        return (
            scale * scale * square / 2 + scale * math.sumprod(intercepts, self.totals) + float(losses.sum())
        )

    def repair_multipliers(self, c: Array, g: Array) -> Array:
        """`c` moved into the box and onto the equalities, or NaN if that fails. `g` orders the moves."""
        c = np.minimum(np.maximum(c, self.lower), self.upper)
        for index, total in enumerate(self.totals):
            members = slice(None) if self.groups is None else np.flatnonzero(self.groups == index)
            gradient = (self.q - self.expand(g))[members]
            c[members] = _restore_sum(c[members], self.lower[members], self.upper[members], total, gradient)
        return c

    def compute_dual_bound(
        self, c: Array, beta: Array, g: Array, intercepts: Array | tuple[float, ...]
    ) -> DualBound:
        """The dual objective at a feasible `c`. The primal values affect only its cost and its allowance."""
        square, square_error = compute_dual_square(self.space, self.sum_by_row(c), beta, g)
        if self.d is not None:
            square += rounding.sum_products(self.d, c * c)
        terms = self.q * c
        value = float(terms.sum()) - square / 2
        error = square_error / 2 + rounding.OBJECTIVE_ERROR * (float(np.abs(terms).sum()) + square / 2)
        # An equality holds only to rounding, and its multiplier is the cost of the remainder.
        for index, total in enumerate(self.totals):
            remainder = (c if self.groups is None else c[self.groups == index]).sum() - total
            error += abs(remainder * intercepts[index]) if remainder else 0.0
        return DualBound(float(value - error), value)

    @cached_property
    def _signs(self) -> tuple[Array, Array]:
        return np.sign(self.lower), np.sign(self.upper)

    def _expand_intercepts(self, intercepts: Array) -> Array:
        return intercepts.sum() if self.groups is None else intercepts[self.groups]

    def _compute_losses(self, residual: Array) -> Array:
        c = np.clip(np.where(residual == 0, 0, residual / self.d), self.lower, self.upper)
        return np.where(np.isinf(c), np.inf, c * (residual - self.d * c / 2))

    def _list_primal_repairs(self, g: Array, b: Array, f_error: float) -> list[tuple[float, Array]]:
        """Scales and intercepts to try. An infinite bound with d = 0 is a constraint f ≥ q or f ≤ q."""
        is_linear = True if self.d is None else self.d == 0
        from_below = np.isinf(self.upper) & is_linear
        from_above = np.isinf(self.lower) & is_linear
        f = g + self._expand_intercepts(b)
        side = np.sign(self.q)
        ratios = np.abs(self.q) / (side * f - 2 * f_error)
        scale = ratios[from_below & (side > 0) | from_above & (side < 0)].max(initial=1.0)
        shifted = b.astype(float)
        for index in range(len(b)):
            members = True if self.groups is None else self.groups == index
            least = (self.q - g)[from_below & members].max(initial=-np.inf) + 2 * f_error
            greatest = (self.q - g)[from_above & members].min(initial=np.inf) - 2 * f_error
            shifted[index] = np.clip(b[index], least, greatest)
        return [(1.0, shifted), (float(scale), b)]


def _restore_sum(c: Array, lower: Array, upper: Array, total: float, gradient: Array) -> Array:
    """`c` moved within its box until Σc = total, in the order that costs the dual objective least."""
    for _ in range(MAX_REPAIR_PASSES):  # cancelling a large excess leaves a smaller one
        excess = c.sum() - total
        if not abs(excess) > rounding.EQUALITY_ERROR * np.abs(c).sum():
            return c
        direction = np.sign(excess)
        room = direction * (c - np.clip(0, lower, upper))  # moving towards zero keeps zeros exact
        if not (room > 0).any():
            room = c - lower if excess > 0 else upper - c
        movable = np.flatnonzero(room > 0)
        order = movable[np.argsort(direction * gradient[movable])]
        room = np.minimum(room[order], abs(excess))
        c[order] -= direction * np.clip(abs(excess) - (np.cumsum(room) - room), 0, room)
        c = np.clip(c, lower, upper)
    return np.full(len(c), np.nan)
