"""The entry points for the penalty ridge·‖β‖₁, whose solutions have exact zeros in β."""

from dataclasses import replace

import numpy as np

from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family, LassoHinge, LassoLogistic
from karush.duality.families.smooth import LassoSquaredHinge, SmoothFamily
from karush.duality.losses import MarginLoss, QuadraticHingeLoss
from karush.models.solution import Solution
from karush.solvers.native.l1_hinge import solve_l1_hinge
from karush.solvers.native.logistic import certify_logistic, fit_constant
from karush.solvers.native.proximal import ProximalNewton
from karush.solvers.time_limits import cache_per_family


def convert_start(family: Family, previous: Solution) -> Candidate:
    """The β and b of an earlier solution."""
    column_count = family.data.X.shape[1]
    if previous.beta is None or previous.beta.shape != (column_count,):
        raise ValueError(
            f"With the L1 penalty, warm_start must be linear in the {column_count} columns of X."
        )
    return Candidate(previous.beta, previous.beta0 + family.space.compute_offset(previous.beta))


def certify_l1_hinge(
    family: LassoHinge, candidate: Candidate, tol: float, deadline: Deadline
) -> CertifiedPoint:
    if candidate.alpha is None:
        candidate = replace(candidate, alpha=_find_vertex(family, deadline).alpha)
    return family.compute_certificate(candidate, tol)


def polish_l1_hinge(family: LassoHinge, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    vertex = _find_vertex(family, deadline)
    return certified.point if deadline.expired else vertex


@cache_per_family
def _find_vertex(family: LassoHinge, deadline: Deadline) -> Candidate:
    return solve_l1_hinge(family, None, deadline)


def _solve_smooth(
    family: SmoothFamily, start: Candidate | None, constant: Candidate, deadline: Deadline
) -> Candidate:
    """The optimum, from `start` unless the `constant` f has a smaller objective."""

    def compute_objective(point: Candidate) -> float:
        f = family.space.matvec(point.beta) + point.b
        return float(family.w @ family.loss.compute_value(f) + family.ridge * abs(point.beta).sum())

    if start is None or not compute_objective(start) < compute_objective(constant):
        start = constant
    solver = ProximalNewton(family, deadline)
    if isinstance(family.loss, QuadraticHingeLoss):
        start = next(point for point, scale in solver.follow_path(family.loss, start) if scale <= 1)
    assert isinstance(family.loss, MarginLoss)
    is_wide = len(start.beta) > family.space.n / 2
    return solver.minimize(family.loss, start, relax=is_wide and start is constant)


def solve_l1_logistic(family: LassoLogistic, start: Candidate | None, deadline: Deadline) -> Candidate:
    return _solve_smooth(family, start, fit_constant(family), deadline)


def certify_l1_logistic(
    family: LassoLogistic, candidate: Candidate, tol: float, deadline: Deadline
) -> CertifiedPoint:
    return certify_logistic(family, candidate, tol, deadline, polish_l1_logistic)


def polish_l1_logistic(family: LassoLogistic, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    return solve_l1_logistic(family, certified.point, deadline)


def solve_l1_squared_hinge(
    family: LassoSquaredHinge, start: Candidate | None, deadline: Deadline
) -> Candidate:
    b = float(family.w @ family.y / family.w.sum()) if family.fit_intercept else 0.0
    point = _solve_smooth(family, start, Candidate(np.zeros(len(family.space.units)), b), deadline)
    return Candidate(point.beta, point.b, family.w * family.y * point.r)


def certify_l1_squared_hinge(
    family: LassoSquaredHinge, candidate: Candidate, tol: float, deadline: Deadline
) -> CertifiedPoint:
    """Take the optimum's b if there is none, and its α if that from the margins is too inaccurate."""
    if candidate.b is None:
        candidate = replace(candidate, b=solve_l1_squared_hinge(family, None, deadline).b)
    certified = family.compute_certificate(candidate, tol)
    if candidate.alpha is not None or certified.certificate.optimal or deadline.expired:
        return certified
    alpha = polish_l1_squared_hinge(family, certified, deadline).alpha
    return family.compute_certificate(replace(candidate, alpha=alpha), tol)


def polish_l1_squared_hinge(
    family: LassoSquaredHinge, certified: CertifiedPoint, deadline: Deadline
) -> Candidate:
    return solve_l1_squared_hinge(family, certified.point, deadline)
