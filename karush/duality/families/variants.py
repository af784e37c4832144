"""The SVM variants as instances of `BoxFamily`: each states its dual, and names its conditions."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_conditions import HARD_MARGIN_NAMES, ConditionNames
from karush.duality.box_qp import BoxQP, DualBound
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families.box import BoxFamily, BoxValues, scale_weights
from karush.duality.intercepts import compute_intercept_intervals
from karush.kernels.spaces import Space


class OriginMargin(BoxFamily):
    """`Margin` with β₀ = 0: min ½‖β‖² + lam·Σwξ subject to m ≥ 1 − ξ and ξ ≥ 0. lam may be ∞."""

    def __init__(self, space: Space, data: Data, lam: float) -> None:
        qp = BoxQP.from_labels(space, data.y, scale_weights(lam, data.weights))
        super().__init__(data, replace(qp, totals=()), data.y, lam)
        if self.hard:
            self.names = HARD_MARGIN_NAMES


class SquaredMargin(BoxFamily):
    """min ½‖β‖² + lam·Σwξ² subject to m ≥ 1 − ξ."""

    names = ConditionNames(slack_stationarity="α = 2·lam·ξ")

    def __init__(self, space: Space, data: Data, lam: float, fit_intercept: bool = True) -> None:
        qp = BoxQP.from_labels(space, data.y, np.full(space.n, np.inf))
        d = 1 / (2 * scale_weights(lam, data.weights))
        super().__init__(data, replace(qp, d=d, totals=(0,) * fit_intercept), data.y, lam)


class Tube(BoxFamily):
    """min ½‖β‖² + lam·Σwξ subject to |y − f| ≤ epsilon + ξ and ξ ≥ 0.

    The variables are α for y − f ≤ epsilon + ξ at each row, then α* for f − y ≤ epsilon + ξ*.
    With an intercept the targets are centred, so a point's b is measured from `target_offset`.
    """

    names = ConditionNames(
        beta="β = Σ(α − α*)x",
        equalities=("Σ(α − α*) = 0",),
        constraint="±(y − f) ≤ epsilon + ξ",
        slackness="α·(epsilon + ξ ∓ (y − f)) = 0",
    )

    def __init__(
        self, space: Space, data: Data, lam: float, epsilon: float, fit_intercept: bool = True
    ) -> None:
        n = space.n
        self.epsilon = epsilon
        self.target_offset = float(np.partition(data.y, n // 2)[n // 2]) if fit_intercept else 0.0
        targets = data.y - self.target_offset
        signs = np.repeat([1.0, -1.0], n)
        box = BoxQP.from_labels(space, signs, np.tile(scale_weights(lam, data.weights), 2))
        q = np.tile(targets, 2) - signs * epsilon
        qp = replace(box, q=q, totals=(0,) * fit_intercept, rows=np.tile(np.arange(n), 2))
        super().__init__(data, qp, signs, lam)
        # A median, since one wild target would otherwise make every error in f look small.
        self._target_scale = (
            float(np.median(np.abs(targets[targets != 0]))) if targets.any() else epsilon or 1.0
        )
        low = Fraction(data.y.min())
        high = Fraction(data.y.max())
        self.admits_constant = ((high - low) / 2 if fit_intercept else max(high, -low)) <= Fraction(epsilon)

    @property
    def zero_f_unit(self) -> float:
        return max(self._target_scale, self.epsilon)

    def compute_f_unit(self, values: BoxValues) -> float:
        return self._target_scale

    def compute_zero_scale(self, c: Array, dual: DualBound) -> float:
        unit = np.float64(self.zero_f_unit)
        return float((unit / self.space.radius) ** 2 + unit * self.C.sum()) if self.admits_constant else 0.0

    def compute_margins(self, f: Array) -> Array:
        return np.asarray(self.data.targets) - self.target_offset - f

    def compute_surplus(self, margins: Array) -> Array:
        return self.epsilon - np.abs(margins)

    def to_reported_point(self, certified: CertifiedPoint) -> CertifiedPoint:
        alpha = np.abs(self.get_coefficients(certified.point))
        point = replace(certified.point, alpha=alpha, xi=None, mu=self.C[: len(alpha)] - alpha)
        return replace(certified, point=point)


class Support(BoxFamily):
    """The one-class problem, min ½‖β‖² − ρ + Σwξ/(nu·Σw) subject to βᵀφ(x) ≥ ρ − ξ and ξ ≥ 0. b is −ρ."""

    least_value = -np.inf
    names = ConditionNames(
        beta="β = Σαx",
        equalities=("Σα = 1",),
        constraint="βᵀx ≥ ρ − ξ",
        slackness="α·(βᵀx − ρ + ξ) = 0",
        slack_stationarity="α + μ = 1/(nu·n)",
    )

    def __init__(self, space: Space, data: Data, nu: float) -> None:
        self.nu = nu
        zeros = np.zeros(space.n)
        C = scale_weights(1 / nu, data.weights / data.weights.sum())
        super().__init__(data, BoxQP(space, zeros, zeros, C, (min(1.0, float(C.sum())),)), data.y)

    @property
    def zero_f_unit(self) -> float:
        return self.space.radius**2

    def compute_f_unit(self, values: BoxValues) -> float:
        """ρ is about ‖β‖², but far from the origin f varies by much less than that over the rows."""
        return min(values.square, np.sqrt(values.square) * self._spread or np.inf) + rounding.TINY

    @cached_property
    def _spread(self) -> float:
        """The largest distance from the first row in feature space."""
        space = self.space
        products = space.matvec(space.rmatvec(np.ones(1), np.zeros(1, dtype=int)))
        return float(np.sqrt(max((space.diagonal - 2 * products + products[0]).max(), 0)))

    def is_balanced(self, c: Array) -> bool:
        """Whether Σcᵢφ(xᵢ) = 0 to rounding. For a feasible `c`, the solution is then β = 0 and ρ = 0."""
        beta = self.space.rmatvec(c)
        return self.space.subtract_rounding_error(beta, self.space.compute_norm(beta), 4 * c) == 0

    def compute_zero_scale(self, c: Array, dual: DualBound) -> float:
        scale = self.space.radius**2
        return scale if dual.value > -1e-12 * scale and self.is_balanced(c) else 0.0

    def compute_rho_interval(self, certified: CertifiedPoint) -> tuple[float, float]:
        return 0.0 - certified.interval[1], 0.0 - certified.interval[0]

    def compute_margins(self, f: Array) -> Array:
        return f

    def compute_surplus(self, margins: Array) -> Array:
        return margins

    def to_reported_point(self, certified: CertifiedPoint) -> CertifiedPoint:
        """f is raised by its rounding error, so that rows on the boundary are predicted to be inliers."""
        b = certified.centered_b
        bias = 256 * self.qp.estimate_f_error(certified.point.beta, np.array([b])) + rounding.TINY
        low, high = certified.interval
        point = replace(certified.point, b=b + bias, rho=0.0 - b)
        return replace(certified, point=point, interval=(low + bias, high + bias))


class FreeMargin(BoxFamily):
    """The ν-SVM, min ½‖β‖² − nu·ρ + Σwξ/Σw subject to m ≥ ρ − ξ and ξ ≥ 0.

    The multipliers of Σα = nu/2 in the positive and in the negative class are b − ρ and b + ρ.
    """

    least_value = -np.inf
    names = ConditionNames(
        equalities=("yᵀα = 0", "Σα = nu"),
        constraint="m ≥ ρ − ξ",
        slackness="α·(m − ρ + ξ) = 0",
        slack_stationarity="α + μ = 1/n",
    )

    def __init__(self, space: Space, data: Data, nu: float) -> None:
        y = data.y
        C = scale_weights(1.0, data.weights / data.weights.sum())
        self.nu = nu
        self.max_nu = 2 * float(min(C[y > 0].sum(), C[y < 0].sum()))
        self.is_bounded = nu <= self.max_nu * (1 + rounding.OBJECTIVE_ERROR)
        total = (min(nu, self.max_nu) if self.is_bounded else nu) / 2
        box = BoxQP.from_labels(space, y, C)
        qp = replace(box, q=np.zeros(len(y)), totals=(total, -total), groups=(y < 0).astype(int))
        super().__init__(data, qp, y)

    def get_intercepts(self, point: Candidate) -> Array | None:
        if point.b is None or point.rho is None:
            return None
        return np.array([point.b - point.rho, point.b + point.rho], dtype=float)

    def set_intercepts(self, point: Candidate, intercepts: Array) -> Candidate:
        rho = float(intercepts[1] - intercepts[0]) / 2
        lam = 1 / (float(self.w.sum()) * rho) if rho > 0 else None
        return replace(point, b=float(intercepts.mean()), rho=rho, lam=lam)

    def get_b_interval(self, values: BoxValues) -> tuple[float, float]:
        lows, highs = (values.intervals - values.intercepts[:, None] + values.intercepts.mean()).T
        return float(min(lows.max(), highs.min())), float(max(lows.max(), highs.min()))

    def compute_f_unit(self, values: BoxValues) -> float:
        """ρ, which at the optimum is at least ‖β‖²/nu."""
        return max(
            float(values.intercepts[1] - values.intercepts[0]) / 2, values.square / self.nu, rounding.TINY
        )

    def compute_rho_interval(self, certified: CertifiedPoint) -> tuple[float, float]:
        positive, negative = compute_intercept_intervals(self.qp, certified.g)
        low, high = (negative - positive[::-1]) / 2
        return float(low), float(high)

    def compute_equality_residuals(self, alpha: Array) -> Array:
        return np.array([self.y @ alpha, alpha.sum() - self.nu])

    def to_reported_point(self, certified: CertifiedPoint) -> CertifiedPoint:
        """Divided by ρ, the solution is that of `Penalized`, with its margins at ±1."""
        rho = certified.point.rho
        if not rho > 0:
            return certified
        low, high = certified.interval
        point = replace(certified.point.scale_by(1 / rho), rho=rho)
        return replace(
            certified, point=point, g=certified.g / rho, interval=(low / rho, high / rho), f_unit=1.0
        )
