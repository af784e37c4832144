"""Solve one form from its own declaration, in one set of units after another, without polishing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from karush.core.arrays import is_sparse
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import BoxFamily, Budget, Family, Margin
from karush.duality.families.logistic import LogisticFamily
from karush.formulations import Formulation
from karush.kernels.spaces import Factor, FeatureSpace, Space
from karush.models.solution import SolverStats
from karush.solvers.bridge import ScaledProblem, UnreadableError, generate_scaled_problems
from karush.solvers.certification import certify
from karush.solvers.table import Options, Solver, get_high_accuracy_solver, list_fastest_solvers
from karush.verification.answers import Answer

MIN_DIAGNOSED_ERROR = 1e-6  # the least relative error that is attributed to a declaration, whatever tol is
CONIC_ERROR = 1e-12  # in each row's loss or entropy, as a conic solver finds it
NOT_DCP = "not convex"  # the status of a trial that CVXPY rejects


@dataclass(frozen=True)
class Settings:
    solver: Solver | None  # None: the fastest that takes each form
    options: Options | None
    tol: float
    deadline: Deadline

    @contextmanager
    def suppress_timeout(self) -> Iterator[None]:
        """End the block at the deadline. A TimeoutError from a user's own code is not suppressed."""
        try:
            yield
        except TimeoutError:
            if not self.deadline.expired:
                raise

    def plan_solves(self, problem: ScaledProblem, optimum: float) -> list[tuple[Solver, float, float]]:
        """The solvers to try in one set of units, each with its accuracy and its weight on the objective."""
        accuracy = max(min(self.tol * 1e-4, 1e-8), 1e-13)
        weight = 1 / optimum if 0 < optimum < 1 else 1.0
        if self.solver and problem.kind in self.solver.accepts:
            return [(self.solver, accuracy, 1.0), (self.solver, accuracy / 100, weight)]
        fast = [(solver, accuracy, 1.0) for solver in list_fastest_solvers(problem.kind, problem.dense)]
        accurate = [(get_high_accuracy_solver(), 1e-15, math.sqrt(weight))]
        plan = fast + accurate if optimum * self.tol > accuracy else accurate + fast
        return [step for step in plan if self.solver is None or step[0].name == "Clarabel"]


@dataclass(frozen=True)
class Trial:
    """One solve of a declaration."""

    problem: ScaledProblem
    stats: SolverStats
    answer: Answer | None = None
    value: float = math.nan  # the declared objective at the solver's point
    expected: tuple[float, float] = (-math.inf, math.inf)  # the reference's bounds on its optimal value
    solver: Solver | None = None
    accuracy: float = math.nan
    is_clear_failure: bool = False  # its certificate fails by more than rounding or a strict tol explain
    read_error: str = ""  # what `read` did not find

    @property
    def has_unexpected_value(self) -> bool:
        return math.isfinite(self.value) and not self.expected[0] <= self.value <= self.expected[1]

    @property
    def rank(self) -> tuple[bool, float]:
        """Smaller is better."""
        if self.answer is None:
            return True, math.inf
        return not self.answer.is_certified, self.answer.certified.certificate.relative_gap


def build_family(form: Formulation, reference: Answer) -> Family:
    """On the reference's space where it is the same, so that the Gram matrix is factored once."""
    data = reference.family.data
    is_same_space = (
        form.has_kernel_space
        and reference.form.has_kernel_space
        and form.kernel == reference.form.kernel
        and form.is_shift_invariant == reference.form.is_shift_invariant
    )
    is_same_space |= getattr(form, "primal", form) == reference.form
    return form.family(reference.family.space if is_same_space else form.space(data), data)


def generate_trials(form: Formulation, reference: Answer, settings: Settings) -> Iterator[Trial]:
    """Raises TimeoutError at the deadline."""
    deadline = settings.deadline
    deadline.raise_if_expired()
    family = build_family(form, reference)
    guide = reference.certified if family.space is reference.family.space else None
    for scaled in generate_scaled_problems(form, family, guide, build_off_center_factor(family.space)):
        if not scaled.declared.problem.is_dcp():
            yield Trial(scaled, SolverStats("CVXPY", NOT_DCP))
            return
        expected = compute_expected_interval(scaled, family, reference, settings.tol)
        for step, (solver, accuracy, weight) in enumerate(settings.plan_solves(scaled, abs(expected[1]))):
            if not deadline.should_continue(f"solving {type(form).__name__}", "accuracy", accuracy):
                deadline.raise_if_expired()
            # Each trial keeps its own variables, for the diagnosis afterwards.
            problem = ScaledProblem.build(form, family, scaled.factor, scaled.unit) if step else scaled
            problem = replace(problem, weight=weight)
            options = settings.options if solver is settings.solver else None
            try:
                candidate, stats = problem.solve(family, solver, accuracy, deadline, options)
            except UnreadableError as error:
                yield Trial(problem, error.run, None, problem.value, expected, read_error=str(error))
                continue
            trial = Trial(problem, stats, None, problem.value, expected, solver, accuracy)
            if candidate is not None:
                answer = Answer.from_point(
                    form, family, _certify_answer(candidate, family, settings), reference
                )
                is_clear_failure = _is_clear_failure(candidate, answer, reference)
                trial = replace(trial, answer=answer, is_clear_failure=is_clear_failure)
            yield trial
            if settings.solver and stats.status == "user_limit":  # more accuracy would not help
                break


def build_off_center_factor(space: Space) -> Factor | None:
    """The rows moved only most of the way to their centre, at which a mistake about β₀ could cost nothing."""
    if not isinstance(space, FeatureSpace) or is_sparse(space.Phi) or space.Phi.shape[1] > space.n:
        return None
    shift = np.clip(space.centre, -space.sizes / 10, space.sizes / 10)
    return Factor(space.Phi + shift, centre=shift)


def _certify_answer(candidate: Candidate, family: Family, settings: Settings) -> CertifiedPoint:
    certified = certify(family, candidate, settings.tol, settings.deadline)
    certificate = certified.certificate
    fails_by_gap_only = not certificate.optimal and not certificate.failures
    if not (fails_by_gap_only and candidate.s is not None and isinstance(family, LogisticFamily)):
        return certified
    # No conic solver resolves an s of 1e-15, and where the whole loss is tiny that shows in the entropy.
    # The s that the answer's own f implies is as good a dual point, and gives a sharper lower bound.
    implied = replace(certified.point, r=family.loss.compute_residual(certified.g + certified.point.b))
    lower = certify(family, implied, settings.tol, settings.deadline).certificate.lower
    return replace(certified, certificate=replace(certificate, lower=max(certificate.lower, lower)))


def _is_clear_failure(candidate: Candidate, answer: Answer, reference: Answer) -> bool:
    """Whether the answer's own primal or dual objective misses the certified optimum.

    A residual alone is no evidence: where β = 0, an optimal point can have large relative residuals.
    """
    certificate = answer.certified.certificate
    tol = max(certificate.tol, MIN_DIAGNOSED_ERROR)
    if not certificate.rounding < tol / 10 or replace(certificate, tol=tol).optimal:
        return False
    allowance = tol * reference.scale + reference.gap
    if answer.primal + answer.excess_cost > reference.upper + allowance:
        return True
    # Multipliers that the form did not give were searched for, and a failed search says nothing about it.
    has_multipliers = not (candidate.alpha is None and candidate.s is None and candidate.r is None)
    return has_multipliers and answer.dual < reference.lower - allowance


def compute_expected_interval(
    problem: ScaledProblem, family: Family, reference: Answer, tol: float
) -> tuple[float, float]:
    """The reference's bounds, widened, in the units of the declared objective.

    A wrong factor moves the optimal value at first order, even where it hardly moves β.
    """
    point = reference.certified.point
    # The declared rows are rounded, which an exact reference does not allow for.
    rounding_error = reference.family.space.rounding_error(point.beta) * float(np.abs(point.alpha).sum())
    allowance = max(tol, MIN_DIAGNOSED_ERROR) * reference.scale + 10 * (reference.gap + rounding_error)
    if family.logistic:
        allowance += CONIC_ERROR * float(family.w.sum())
    if not math.isfinite(allowance):
        return -math.inf, math.inf
    bounds = [max(reference.lower - allowance, family.least_value), reference.upper + allowance]
    if isinstance(family, Budget):
        slack_cost = reference.compute_slack_cost(family.budget)
        bounds = [problem.unit * math.sqrt(2 * max(bound - slack_cost, 0.0)) for bound in bounds]
    elif isinstance(family, Margin | BoxFamily):
        bounds = [problem.unit ** (-2 if problem.form.is_homogeneous else 2) * bound for bound in bounds]
    elif "lam" in problem.form.get_regularization():  # ‖β‖₁ + lam·loss
        bounds = [problem.unit * bound for bound in bounds]
    low, high = sorted(problem.form.objective(bound) for bound in bounds)
    return low, high
