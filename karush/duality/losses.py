"""Smooth losses, in terms of r = −∂loss/∂f. For the logistic loss, r is targets minus probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from karush.core.arrays import EPS, Array
from karush.duality.rounding import TINY

MAX_UNSHIFTED_EXPONENT = 300.0  # sums of such powers of e are far from overflow


@dataclass(frozen=True)
class MarginLoss(ABC):
    """A convex, decreasing function of the margin m = y·f. Its slope is −s, so r = y·s."""

    y: Array
    output_count = 1

    @property
    def max_slope(self) -> float:
        return 1.0

    @abstractmethod
    def compute_value(self, f: Array) -> Array: ...

    @abstractmethod
    def compute_residual(self, f: Array) -> Array: ...

    @abstractmethod
    def compute_entropy(self, r: Array) -> Array:
        """Each row's term of the dual objective: the least value of loss(f) + r·f."""

    @abstractmethod
    def compute_curvature(self, r: Array) -> Array: ...

    def get_error_probability(self, r: Array) -> Array:
        """s. For the logistic loss, it is the probability that is not given to the row's own class."""
        return self.y * r

    def clip_residual(self, r: Array) -> Array:
        return self.y * np.clip(self.y * r, 0, self.max_slope)

    def apply_hessian(self, r: Array, df: Array) -> Array:
        """The decrease in r when f increases by a small df."""
        return self.compute_curvature(r) * df

    def compute_intercept_step(self, w: Array, r: Array) -> Array:
        """Newton's step in b towards Σwᵢrᵢ = 0."""
        return sum_weighted_rows(w, r) / (w @ self.compute_curvature(r) + TINY)


@dataclass(frozen=True)
class BinaryLoss(MarginLoss):
    """log(1 + e^(−m)), with s = σ(−m). NumPy vectorises exp and log, but not logaddexp, expit or entr."""

    def compute_value(self, f: Array) -> Array:
        return np.log1p(np.exp(-np.abs(f))) - np.minimum(self.y * f, 0)

    def compute_residual(self, f: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.y / (1 + np.exp(self.y * f))

    def compute_entropy(self, r: Array) -> Array:
        s = self.y * r
        return _compute_entropy_terms(s) + _compute_complement_entropy(s)

    def compute_curvature(self, r: Array) -> Array:
        s = self.y * r
        return s * (1 - s)


@dataclass(frozen=True)
class QuadraticHingeLoss(MarginLoss):
    """s = clip((1 − m)/width, 0, cap). The defaults give max(0, 1 − m)², and cap = 1 gives Huber's hinge."""

    width: float = 0.5
    cap: float = np.inf

    @property
    def max_slope(self) -> float:
        return self.cap

    def compute_value(self, f: Array) -> Array:
        slack = np.maximum(1 - self.y * f, 0)
        s = np.minimum(slack / self.width, self.cap)
        return s * (slack - self.width / 2 * s)

    def compute_residual(self, f: Array) -> Array:
        return self.y * np.clip((1 - self.y * f) / self.width, 0, self.cap)

    def compute_entropy(self, r: Array) -> Array:
        s = self.y * r
        return s * (1 - self.width / 2 * s)

    def compute_curvature(self, r: Array) -> Array:
        s = self.y * r
        return ((s > 0) & (s < self.cap)) / self.width


@dataclass(frozen=True)
class SoftmaxLoss:
    """log Σₖe^(fₖ) − f at the row's own class, with r = Y − P for one-hot Y."""

    y: Array

    @property
    def output_count(self) -> int:
        return self.y.shape[1]

    @cached_property
    def _own(self) -> Array:
        """The flat index of each row's own class."""
        return np.flatnonzero(self.y)

    def compute_value(self, f: Array) -> Array:
        others, shift = self._compute_odds(f)
        return shift + np.log1p(sum_classes(others)[:, 0] + np.expm1(-shift))

    def compute_residual(self, f: Array) -> Array:
        others, shift = self._compute_odds(f)
        others /= sum_classes(others) + np.exp(-shift)[:, None]
        return self._complete_residual(others)

    def get_error_probability(self, r: Array) -> Array:
        return r.take(self._own)

    def clip_residual(self, r: Array) -> Array:
        others = np.clip(-r, 0, 1)
        others.put(self._own, 0)
        others /= np.maximum(sum_classes(others), 1)
        return self._complete_residual(others)

    def compute_entropy(self, r: Array) -> Array:
        others = -r
        others.put(self._own, 0)
        s = np.minimum(self.get_error_probability(r), 1)
        return sum_classes(_compute_entropy_terms(others))[:, 0] + _compute_complement_entropy(s)

    def apply_hessian(self, r: Array, df: Array) -> Array:
        """Each row's diag(P) − PPᵀ times df, which may be one row for all."""
        P = self.y - r
        df = np.broadcast_to(df, r.shape).copy()
        df -= df.take(self._own)[:, None]
        df -= np.einsum("ik,ik->i", P, df)[:, None]
        df *= P
        return df

    def compute_intercept_step(self, w: Array, r: Array) -> Array:
        """Newton's step in b towards Σwᵢrᵢ = 0. It sums to zero, since a constant changes nothing."""
        P = np.maximum(self.y - r, 0)
        H = -P.T @ scale_rows(w, P)
        np.fill_diagonal(H, 0)
        np.fill_diagonal(H, -H.sum(axis=1))  # more digits than P·(1 − P)
        units = np.sqrt(H.diagonal() + TINY)
        step = (
            np.linalg.lstsq(H / units / units[:, None], sum_weighted_rows(w, r) / units, 64 * EPS)[0] / units
        )
        return step - step.mean()

    def _compute_odds(self, f: Array) -> tuple[Array, Array]:
        """e^(fₖ − shift) over e^f at the row's own class, where it is set to 0; and each row's shift."""
        odds = f - f.take(self._own)[:, None]
        shift = np.zeros(len(f))
        if not odds.max() <= MAX_UNSHIFTED_EXPONENT:  # a maximum along short rows is slow
            shift = odds.max(axis=1)
            odds -= shift[:, None]
        np.exp(odds, out=odds)
        odds.put(self._own, 0)
        return odds, shift

    def _complete_residual(self, others: Array) -> Array:
        """Y − P from the other classes' probabilities, whose sum has more digits than 1 − P."""
        r = -others
        r.put(self._own, sum_classes(others))
        return r


type Loss = MarginLoss | SoftmaxLoss


def _compute_entropy_terms(p: Array) -> Array:
    """−p·log(p), for 0 ≤ p ≤ 1."""
    return -p * np.log(p + (p == 0))


def _compute_complement_entropy(s: Array) -> Array:
    """−(1 − s)·log(1 − s), with all its digits for a small s."""
    return (s - 1) * np.log1p((s == 1) - s)


def sum_classes(values: Array) -> Array:
    """The row sums, as a column. BLAS is several times as fast along short rows as NumPy's `sum`."""
    return (values @ np.ones(values.shape[1], values.dtype))[:, None]


def scale_rows(w: Array, values: Array) -> Array:
    """Each row of a vector or matrix times its weight."""
    return (values.T * w).T


def sum_weighted_rows(w: Array, values: Array) -> Array:
    """Σwᵢ·valuesᵢ, summed pairwise, which NumPy does only along contiguous rows."""
    return np.multiply(values.T, w, order="C").sum(axis=-1)
