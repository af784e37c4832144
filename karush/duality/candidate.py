"""A point before it is checked, and the same point with its certificate."""

import math
from dataclasses import dataclass, replace
from typing import Any

from karush.core.arrays import Array
from karush.duality.certificate import Certificate
from karush.kernels.spaces import Factor


@dataclass(frozen=True)
class Candidate:
    """Primal and dual values, scaled so that the margins lie at f = ±1 and β = Σαᵢyᵢφ(xᵢ).

    A field that is None is recovered from the others. No field is trusted: the checker tests each.

    Attributes
    ----------
    beta : ndarray or None
        The weights on explicit features, or the coefficients c of β = Σcᵢφ(xᵢ) for a kernel.
    b : float or ndarray or None
        The value of f at the centre of the space; one per class for softmax.
    alpha : ndarray or None
        The Lagrange multipliers of m ≥ 1 − ξ.
    xi : ndarray or None
        The slacks ξ.
    mu : ndarray or None
        The Lagrange multipliers of ξ ≥ 0.
    lam : float or None
        For the budget form, the lam at which `Penalized` has the same solution.
    s : ndarray or None
        The logistic dual's variable σ(−m), or the probabilities P for softmax.
    r : ndarray or None
        The same as targets minus probabilities: y·s, or Y − P.
    feasible_point : Candidate or None
        For the budget form, another (β, b) within the budget, whose norm is an upper bound.
    least_slack_weights : ndarray or None
        For the budget form, dual weights whose sum shows that no smaller budget is feasible.
    rho : float or None
        For the ν-SVM, the ρ of m ≥ ρ − ξ; its margins lie at f = ±ρ.
    """

    beta: Any = None
    b: Any = None
    alpha: Any = None
    xi: Any = None
    mu: Any = None
    lam: Any = None
    s: Any = None
    r: Any = None
    feasible_point: Candidate | None = None
    least_slack_weights: Array | None = None
    rho: Any = None

    def scale_by(self, factor: float) -> Candidate:
        """Multiply f, the slacks and the multipliers by one factor.

        Parameters
        ----------
        factor : float
            A positive number.

        Returns
        -------
        Candidate
            The scaled point.
        """
        values = {name: getattr(self, name) for name in ("beta", "b", "alpha", "xi", "mu", "rho")}
        return replace(self, **{name: value * factor for name, value in values.items() if value is not None})

    def lift_to_space(self, factor: Factor, unit: float) -> Candidate:
        """Map a point on the rows `factor.L / unit` to the factor's space.

        Parameters
        ----------
        factor : Factor
            The rows on which the problem was declared.
        unit : float
            The divisor of those rows.

        Returns
        -------
        Candidate
            The point with the same f.
        """
        changes = {name: getattr(self, name) for name in ("alpha", "mu", "lam")}
        changes = {name: value / unit**2 for name, value in changes.items() if value is not None}
        if self.beta is not None:
            changes["beta"] = factor.lift(self.beta / unit)
        return replace(self, **changes)


@dataclass(frozen=True)
class CertifiedPoint:
    """A complete point and its certificate."""

    point: Candidate
    g: Array  # f − b at the rows
    primal: float  # the objective at the point
    dual: float  # the dual objective at its repaired multipliers
    interval: tuple[Any, Any]  # the values of b that are optimal for this β
    certificate: Certificate
    f_unit: float = 1.0  # the change in f to which the residuals are relative

    @property
    def centered_b(self) -> Any:
        """The midpoint of `interval` if the point's b is within it, and otherwise that b."""
        low, high = self.interval
        is_inside = low is not high and -math.inf < low <= self.point.b <= high < math.inf
        return (low + high) / 2 if is_inside else self.point.b
