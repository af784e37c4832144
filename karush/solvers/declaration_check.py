"""Check that a user's formulation declares the problem that its family certifies.

The certificate is about `family`, and the native solvers never call `declare`. For karush's own classes the
tests show that the two agree. For a user's class it is checked on each data set.
"""

import math

from karush.core.deadline import Deadline
from karush.core.errors import NotCertifiedError
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family
from karush.formulations import Formulation
from karush.solvers.bridge import ScaledProblem, UnreadableError, is_user_defined
from karush.solvers.certification import certify
from karush.solvers.table import get_high_accuracy_solver, list_accepting_solvers

MIN_TOLERANCE = 1e-6  # the least relative difference that a conic solver resolves reliably
SOLVER_ACCURACY = 1e-10
ZERO_TOLERANCE = 1e-7  # a solver's value below this may stand for 0
KKT_TOLERANCE = 1e-8  # at which the declared problem counts as solved


def check_declaration(
    problem: Formulation, family: Family, certified: CertifiedPoint | None, deadline: Deadline
) -> None:
    """Require the declared problem to have the solution and the optimal value of `certified`.

    Raises ValueError if a checked solution of the declaration differs, and NotCertifiedError if there is
    none to compare. `certified` is None if the family has no solution. karush's own classes are not checked.
    """
    if not is_user_defined(problem):
        return
    from karush.solvers.generic.kkt import kkt

    name = type(problem).__name__
    try:
        scaled = ScaledProblem.build_unscaled(problem, family)
    except ValueError as error:
        raise _create_unchecked_error(name, str(error)) from error
    if not scaled.declared.problem.is_dcp():
        raise _create_unchecked_error(name, "It does not follow CVXPY's rules for a convex problem.")
    reason = ""
    for solver in [*list_accepting_solvers(scaled.kind)[:2], get_high_accuracy_solver()]:
        try:
            candidate, stats = scaled.solve(family, solver, SOLVER_ACCURACY, deadline)
        except UnreadableError as error:
            raise ValueError(f"{name} cannot be solved: {error}.") from None
        deadline.raise_if_expired()
        # The declarations of karush's problems are then infeasible or unbounded, or have the infimum 0.
        if certified is None and not abs(scaled.value) > ZERO_TOLERANCE:
            return
        if candidate is None or not stats.status.startswith("optimal"):
            reason = reason or f"{solver.name} said {stats.status!r} of it."
            continue
        difference = _describe_difference(problem, family, certified, candidate, scaled.value, deadline)
        if not difference:
            return
        expected = problem.objective(certified.primal) if certified else 0.0
        is_resolved = max(abs(scaled.value), abs(expected)) > ZERO_TOLERANCE
        if is_resolved and kkt(scaled.declared.problem, tol=KKT_TOLERANCE).optimal:
            raise ValueError(
                f"{name} declares another problem than its family, {type(family).__name__}: {difference}. "
                "Make declare, read, objective and family agree, or check the declaration with ks.kkt."
            )
        if certified is None:
            return
        reason = f"By {solver.name}, whose answer could not be confirmed, {difference}."
    raise _create_unchecked_error(name, reason)


def matches_optimal_value(problem: Formulation, certified: CertifiedPoint, value: float) -> bool:
    """Whether `value` is, to the tolerance, the certified optimal value in the formulation's units."""
    certificate = certified.certificate.convert_bounds(problem.objective)
    allowance = max(certificate.tol, MIN_TOLERANCE) * abs(certificate.upper) or ZERO_TOLERANCE
    return certificate.lower - allowance <= value <= certificate.upper + allowance


def _describe_difference(
    problem: Formulation,
    family: Family,
    certified: CertifiedPoint | None,
    candidate: Candidate,
    value: float,
    deadline: Deadline,
) -> str:
    if certified is None:
        return (
            "" if family.logistic else f"the declared optimal value is {value:.7g}, and the family has none"
        )
    if not matches_optimal_value(problem, certified, value):
        expected = problem.objective(certified.primal)
        return f"the declared optimal value is {value:.7g}, and the family's is {expected:.7g}"
    tol = max(certified.certificate.tol, MIN_TOLERANCE)
    declared = certify(family, candidate, tol, deadline)
    own_value = declared.dual if problem.is_dual else declared.primal
    if math.isclose(
        own_value, certified.primal, rel_tol=10 * tol, abs_tol=0 if certified.primal else ZERO_TOLERANCE
    ):
        return ""
    return "the optimal values agree, but the answer that `read` returns is not optimal for the family"


def _create_unchecked_error(name: str, reason: str) -> NotCertifiedError:
    return NotCertifiedError(
        f"No answer could be certified, because the declaration of {name} could not be checked against its "
        f"family. {reason}"
    )
