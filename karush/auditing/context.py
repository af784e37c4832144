"""A problem on its data, an answer in the user's terms, and the error of that answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from karush.core.arrays import EPS, Array, Matrix
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError
from karush.core.parameters import ridge_from_lam
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import PRIMAL, Certificate, Condition, sort_conditions
from karush.duality.families import BoxFamily
from karush.duality.intercepts import select_intercept
from karush.formulations import Formulation, Penalized
from karush.kernels.definitions import Linear
from karush.kernels.spaces import FeatureSpace, Space
from karush.solvers.auto import Attempt, find_best_attempt
from karush.solvers.certification import certify

MIN_ERROR = 1e-8  # errors below this are not distinguished
MAX_ERROR = 2e-3  # a larger error confirms no hypothesis
MAX_SOLVED_ROWS = 1000  # up to here, a hypothesis with a moderate KKT residual is also tested by a solve


@dataclass(frozen=True)
class Answer:
    """In the family's units. A part that was not given is None."""

    alpha: Any = None  # at the rows of positive weight; in regression α, then α*
    beta: Any = None  # without explicit features, the c of f = β₀ + Kc
    beta0: Any = None
    rho: Any = None  # the margin, where it is a variable
    unit: float = 1.0  # the factor from the values that the user gave

    def multiply_parts(self, **factors: Array | float) -> Answer:
        """Return the answer with the named parts multiplied, where they are given."""
        given = {name: factor for name, factor in factors.items() if getattr(self, name) is not None}
        return replace(self, **{name: factor * getattr(self, name) for name, factor in given.items()})

    def to_given_scale(self) -> Answer:
        """Return the values that the user gave, without ρ."""
        factor = 1 / self.unit
        return replace(self.multiply_parts(alpha=factor, beta=factor, beta0=factor), rho=None, unit=1.0)


def compute_accuracy(certificate: Certificate) -> float:
    """Return the least tol at which the certificate passes, or 1 if that is larger."""
    tolerances = [min(c.residual, 1.0) ** (2 if c.limit is None else 1) for c in certificate.conditions]
    return _clip_error(np.max([certificate.relative_gap, *tolerances]))


def compute_relative_error(actual: Array, expected: Array) -> float:
    """Return ‖actual − expected‖ / ‖expected‖, or 1 if that is larger."""
    return _clip_error(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def select_common_value(first: Array, second: Array) -> float:
    """Return the middle of the intersection of two intervals, or of the gap between them."""
    return float(select_intercept(max(first[0], second[0]), min(first[1], second[1])))


def _restore_intercept(certified: CertifiedPoint, b: Array | float) -> CertifiedPoint:
    """Without an intercept a checker sets b to 0, so an answer's own b is a further condition."""
    certificate = certified.certificate
    condition = Condition(PRIMAL, "β₀ = 0", float(np.abs(b).max()) / certified.f_unit)
    conditions = sort_conditions(
        [*(c for c in certificate.conditions if c.name != condition.name), condition]
    )
    point = replace(certified.point, b=b)
    return replace(certified, point=point, certificate=replace(certificate, conditions=conditions))


def _clip_error(error: Any) -> float:
    return float(error) if error < 1 else 1.0  # NaN too


class AuditContext:
    """A problem on its data. Its optimum is computed on first use."""

    def __init__(
        self, problem: Formulation, data: Data, tol: float, deadline: Deadline, space: Space | None = None
    ) -> None:
        self.problem = problem
        self.data = data
        self.tol = tol
        self.deadline = deadline
        self.space: Any = problem.space(data) if space is None else space
        self.family: Any = problem.family(self.space, data)
        self.y = data.y
        self.weights = data.weights
        self.is_explicit = isinstance(self.space, FeatureSpace)
        self.is_logistic: bool = self.family.logistic
        self.is_l1 = problem.has_l1_penalty
        self.has_box = not (self.is_logistic or self.is_l1)  # the dual is a box QP, with β = Σ signs·α·φ(x)
        self.qp: Any = self.family.qp if isinstance(self.family, BoxFamily) else None
        self.signs: Array = getattr(self.family, "signs", self.y)  # of each multiplier's coefficient
        self.is_classifier = data.task == "classification"
        self.has_free_margin = bool(self.qp and self.qp.groups is not None)  # it has a variable ρ
        # A classifier with the hinge or the logistic loss, a fixed margin and a free intercept.
        self.is_standard = not self.qp and problem.has_intercept and problem.loss_name != "squared hinge"
        self.ridge = problem.get_regularization().get("ridge")
        # The coefficient of the loss: infinite for the hard margin, and None for the budget form.
        self.lam: Any = problem.get_lam() or getattr(self.family, "lam", None)

    def with_lam(self, lam: float) -> AuditContext:
        if self.has_box and self.is_standard:
            return self.with_problem(Penalized(lam=lam, kernel=self.problem.kernel))
        if self.ridge is None:
            return self.with_parameters(lam=lam)
        return self.with_parameters(ridge=ridge_from_lam(lam))

    def with_parameters(self, **parameters: Any) -> AuditContext:
        return self.with_problem(replace(self.problem, **parameters))

    def with_problem(self, problem: Formulation) -> AuditContext:
        """Return another problem on the same features."""
        return AuditContext(problem, self.data, self.tol, self.deadline, self.space)

    def with_rows(self, X: Matrix, y: Array, weights: Array, lam: float) -> AuditContext:
        """Return the problem with the same loss and penalty, and the linear kernel, on other data."""
        problem = replace(self.with_lam(lam).problem, kernel=Linear())
        return AuditContext(problem, Data.from_arrays(X, y, weights), self.tol, self.deadline)

    @cached_property
    def attempt(self) -> Attempt | None:
        """karush's own answer, if one is certified before the deadline."""
        try:
            self.deadline.raise_if_expired()
            best = find_best_attempt(self.problem, self.family, 1e-6, self.deadline, None, fallback=True)
        except TimeoutError:
            return None
        return best if best and best.optimal else None

    @property
    def optimum(self) -> CertifiedPoint | None:
        return self.attempt.certified if self.attempt else None

    def get_coefficients(self, alpha: Array) -> Array:
        """Return the c of β = Σcᵢφ(xᵢ), with one value for each row."""
        return self.family.get_coefficients(Candidate(alpha=alpha))

    def to_multipliers(self, c: Array) -> Array:
        """Invert `get_coefficients`."""
        if self.qp is None or self.qp.rows is None:
            return self.signs * c
        return np.maximum(self.signs * self.qp.expand(c), 0)

    def get_libsvm_factor(self) -> float | None:
        """For a problem with nu, return the factor on α that gives LIBSVM's bounds 0 ≤ α ≤ w."""
        has_nu = "nu" in self.problem.get_regularization()
        return float(self.weights[0] / self.family.C[0]) if has_nu else None

    def get_multiplier_weights(self) -> Array:
        return self.qp.expand(self.weights) if self.qp else self.weights

    def get_beta(self, answer: Answer) -> Array:
        """Return the answer's β, or Σαᵢyᵢφ(xᵢ) about the user's origin, which matters unless yᵀα = 0."""
        if answer.beta is not None:
            return answer.beta
        c = self.get_coefficients(answer.alpha)
        is_unbalanced = self.is_explicit and abs(c.sum()) > 16 * EPS * np.abs(c).sum()
        return self.space.rmatvec(c) + (c.sum() * self.space.centre if is_unbalanced else 0)

    def get_beta0(self, certified: CertifiedPoint) -> Any:
        return certified.point.b - self.family.compute_offset(certified.point.beta)

    def get_b_interval(self, certified: CertifiedPoint) -> tuple[Any, Any]:
        """Return the values of b that are optimal for the point's β, with any ρ."""
        if not self.has_free_margin:
            return certified.interval
        return tuple(self.family.evaluate_primal(certified.point).intervals.mean(axis=0))

    def certify_answer(self, answer: Answer) -> CertifiedPoint:
        """Certify an answer. If it has no multipliers, those of the optimum are used."""
        beta = self.get_beta(answer)
        b = None if answer.beta0 is None else answer.beta0 + self.family.compute_offset(beta)
        is_dual = answer.beta is None and self.has_box
        is_implied = is_dual and np.array_equal(beta, self.space.rmatvec(self.get_coefficients(answer.alpha)))
        point = Candidate(None if is_implied else beta, b, answer.alpha)
        if self.is_logistic and answer.alpha is not None and self.is_explicit:
            point = Candidate(beta, b, s=answer.alpha * self.family.per_alpha / self.weights)
        elif (answer.alpha is None or self.is_logistic) and self.optimum is not None:
            best = self.optimum.point
            point = Candidate(beta, b, best.alpha, lam=best.lam, r=best.r)
        if self.has_free_margin:
            point = self._complete_intercepts(replace(point, rho=answer.rho))
        certified = certify(self.family, point, self.tol, self.deadline)
        if not self.problem.has_intercept and b is not None and np.any(b):
            return _restore_intercept(certified, b)
        if self.is_standard and self.lam is None and point.lam is None and self.optimum is not None:
            # If no α reaches its bound, α does not determine the multiplier of the budget.
            other = certify(self.family, replace(point, lam=self.optimum.point.lam), self.tol, self.deadline)
            return min(certified, other, key=lambda result: compute_accuracy(result.certificate))
        return certified

    def _complete_intercepts(self, point: Candidate) -> Candidate:
        """Given one of b and ρ, add the other, so that b − ρ and b + ρ are nearest to optimal."""
        if (point.b is None) == (point.rho is None):
            return point
        minus, plus = self.family.evaluate_primal(point).intervals
        if point.b is None:
            return replace(point, b=select_common_value(minus + point.rho, plus - point.rho))
        return replace(point, rho=select_common_value(point.b - minus[::-1], plus - point.b))

    def compute_error(self, answer: Answer) -> float:
        """Return the relative error of α and β, with β₀ ignored, or 1 if that is larger.

        It is the smaller of the backward error (the gap and the KKT residuals) and the forward error (the
        distance from the optimum). A large lam magnifies the first, and a non-unique α the second.
        """
        try:
            certificate = self.certify_answer(replace(answer, beta0=None)).certificate
            error = _clip_error(np.max([certificate.relative_gap, certificate.worst_residual]))
            is_worth_solving = MIN_ERROR < error < 0.5 and len(self.y) <= MAX_SOLVED_ROWS
            if not (is_worth_solving or "attempt" in vars(self)) or self.optimum is None:
                return error
        except NoSolutionError:
            return 1.0
        best = self.optimum.point
        errors = [] if answer.rho is None else [abs(answer.rho / best.rho - 1)]
        if answer.alpha is not None:
            errors.append(np.abs(answer.alpha - best.alpha).max() / best.alpha.max())
        if answer.beta is not None:
            errors.append(
                np.divide(
                    self.space.compute_norm(answer.beta - best.beta), self.space.compute_norm(best.beta)
                )
            )
        return min(error, _clip_error(np.max(errors)))
