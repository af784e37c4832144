"""Assertions for test suites and autograders."""

from typing import Any

from numpy.typing import ArrayLike

from karush.auditing import Audit, audit

__all__ = ["assert_optimal"]


def assert_optimal(
    subject: object, X: ArrayLike | None = None, y: ArrayLike | None = None, **answer: Any
) -> Audit:
    """Audit an answer, and raise an AssertionError unless it is optimal.

    Parameters
    ----------
    subject : Formulation, Solution, fitted estimator or path
        The problem or the model, as in `karush.audit`.
    X : array-like or sparse matrix of shape (n, p), optional
        The training rows.
    y : array-like of shape (n,), optional
        The training labels or targets. The one-class problem needs none.
    **answer
        The keyword arguments of `karush.audit`, such as `alpha`, `beta`, `beta0` and `tol`.

    Returns
    -------
    Audit
        The audit of an optimal answer.

    Raises
    ------
    AssertionError
        If the answer is not optimal. The message holds the diagnosis and the certificate.

    Examples
    --------
    >>> import karush as ks
    >>> from karush.testing import assert_optimal
    >>> assert_optimal(ks.Penalized(lam=1), [[0], [2]], [-1, 1], alpha=[0.5, 0.5]).optimal
    True
    """
    __tracebackhide__ = True  # pytest then reports the caller's line
    result = audit(subject, X, y, **answer)
    if not result.optimal:
        raise AssertionError(repr(result))
    return result
