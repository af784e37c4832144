"""Complete and check a candidate, polish a point, or search for an infeasibility certificate."""

from contextlib import suppress

import numpy as np

from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family
from karush.solvers.native import get_methods


def certify(
    family: Family, candidate: Candidate, tol: float, deadline: Deadline | None = None
) -> CertifiedPoint:
    """Fill in what `candidate` lacks, and check it. An arbitrary candidate fails; it does not raise."""
    with np.errstate(all="ignore"):
        return get_methods(family).certify(family, candidate, tol, deadline or Deadline())


def check_solution_exists(family: Family, deadline: Deadline) -> None:
    """Raise NoSolutionError if a checked certificate shows that the problem has no solution."""
    if check := get_methods(family).check_solution_exists:
        with suppress(TimeoutError):
            check(family, deadline)


def polish(family: Family, certified: CertifiedPoint, deadline: Deadline) -> CertifiedPoint:
    """Solve to rounding error from an approximate point, and certify the result at the same tol."""
    find_optimum = get_methods(family).polish
    if find_optimum is None or deadline.expired:
        return certified
    with np.errstate(all="ignore"), suppress(TimeoutError):
        return certify(family, find_optimum(family, certified, deadline), certified.certificate.tol, deadline)
    return certified
