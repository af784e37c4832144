"""The ways in which a solve ends without a certified answer. Bad input is a plain ValueError."""

from typing import Any


class NoSolutionError(ValueError):
    """The problem has no solution, as a checked infeasibility certificate shows.

    Parameters
    ----------
    message : str
        Why there is no solution.
    witness : ndarray, optional
        The certificate, which the message explains. It is kept as the attribute `witness`.

    Examples
    --------
    >>> import karush as ks
    >>> try:
    ...     ks.solve(ks.MaxMargin(), [[0], [1], [2]], [0, 1, 0])
    ... except ks.NoSolutionError as error:
    ...     print(error.witness.round(9).tolist())
    [0.5, 1.0, 0.5]
    """

    def __init__(self, message: str, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class NotCertifiedError(RuntimeError):
    """No answer could be certified, so the result is undecided.

    Parameters
    ----------
    message : str
        What is known of the cause.
    solution : Solution, optional
        The best answer found, with its true bounds. It is kept as the attribute `solution`.

    Examples
    --------
    >>> import karush as ks
    >>> try:
    ...     ks.solve(ks.Penalized(), *ks.load("moons"), solver="Clarabel", time_limit=1e-9)
    ... except ks.NotCertifiedError as error:
    ...     print(error.solution)
    None
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class NotOptimalWarning(UserWarning):
    """A named solver's answer failed the certificate.

    Examples
    --------
    >>> import karush as ks
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = ks.solve(ks.Penalized(), *ks.load("moons"), solver="OSQP", options={"max_iter": 3})
    >>> caught[-1].category is ks.NotOptimalWarning
    True
    """


class UnsupportedProblemError(ValueError):
    """A solver does not handle this class of problem, such as OSQP given an exponential cone.

    Examples
    --------
    >>> import karush as ks
    >>> from karush.core.errors import UnsupportedProblemError
    >>> try:
    ...     ks.solve(ks.Logistic(), [[0], [1]], [0, 1], solver="OSQP")
    ... except UnsupportedProblemError as error:
    ...     print(str(error).partition(".")[0])
    OSQP cannot take this problem, because it does not handle exponential cones
    """
