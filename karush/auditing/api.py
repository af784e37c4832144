"""`ks.audit`."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Never

from numpy.typing import ArrayLike

from karush.auditing.claims import Claim
from karush.auditing.fitted import build_solution_claim, generate_estimator_claims
from karush.auditing.judgement import audit_claim
from karush.auditing.model_files import generate_file_claims
from karush.auditing.report import Audit, combine_audits
from karush.core.deadline import enforce_time_limit
from karush.display.symbol_sets import W_NAMES
from karush.formulations import Formulation
from karush.io.libsvm_model import read_model_file
from karush.models.solution import Solution
from karush.solvers.solving import check_tol


def audit(
    subject: object,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    alpha: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    beta0: ArrayLike | None = None,
    rho: float | None = None,
    coefficients: ArrayLike | None = None,
    support: ArrayLike | None = None,
    submission: object = None,
    weights: ArrayLike | None = None,
    lam: float | None = None,
    nu: float | None = None,
    epsilon: float | None = None,
    tol: float = 1e-6,
    time_limit: float = 60.0,
    **unknown: Never,
) -> Audit:
    """Certify an answer from any source, measure its distance from the optimum, and diagnose it.

    The answer is optimal if its relative duality gap is at most `tol` and every KKT residual is at most
    √tol. A cause is named only if the evidence rules out the other known causes. Otherwise the diagnosis
    names the conditions that fail, and says that the cause is unknown.

    Parameters
    ----------
    subject : Formulation, Solution, fitted estimator or path
        A formulation, with the answer in the keywords below; or a `Solution`, a fitted estimator, a
        pipeline or search that ends in one, or the path of a LIBSVM or LIBLINEAR model file.
    X : array-like or sparse matrix of shape (n, p), optional
        The training rows. Only a `Solution` may omit them.
    y : array-like of shape (n,), optional
        The training labels or targets. The one-class problem needs none.
    alpha : array-like, optional
        The Lagrange multipliers, one per row, not multiplied by y. In regression α and α*, or abs(α − α*).
    beta : array-like, optional
        The β of f = β₀ + βᵀx.
    beta0 : float or array-like, optional
        The intercept, or one per class for softmax. The default is the best one for β.
    rho : float, optional
        The ρ of `NuMargin`, by default the best one; or of `OneClass`, in place of `beta0` = −ρ.
    coefficients : array-like, optional
        The c of f = β₀ + Kc, in place of `alpha`.
    support : array-like, optional
        The indices or the mask of the rows that `alpha` or `coefficients` belong to, if not all.
    submission : cvxpy.Problem or callable, optional
        In place of an answer: a primal or a dual of the formulation, solved or not, under any names, or a
        function of (X, y) that returns one. It passes only if it declares the right problem.
    weights : array-like of shape (n,), optional
        The weights of the rows; for a fitted estimator, its ``sample_weight``.
    lam, nu, epsilon : float, optional
        The ``-c``, ``-n`` and ``-p`` of a model file, which does not record them. By default they are
        inferred, and a note says so.
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    time_limit : float, default 60
        Seconds for finding the optimum and the diagnosis, and for comparing a submission.
    **unknown
        Any other keyword, such as ``w``, ``b`` or ``C``, raises a TypeError that gives karush's names.

    Returns
    -------
    Audit
        The verdict, the certificate, the diagnosis and the distance from the optimum.

    Raises
    ------
    ValueError
        If the answer is missing or has the wrong shape, or the model does not match the data or any
        formulation, or a user's formulation declares another problem than its family.
    NotCertifiedError
        If `time_limit` runs out while the kernel or a user's declaration is being checked.

    Examples
    --------
    >>> import karush as ks
    >>> X, y = [[0], [1], [3], [4]], [-1, -1, 1, 1]
    >>> ks.audit(ks.Penalized(lam=1), X, y, beta=[1], beta0=-2).optimal
    True
    >>> ks.audit(ks.Penalized(lam=1), X, y, beta=[1], beta0=2).diagnosis
    ["The intercept's sign is flipped. For f = β₀ + βᵀx, β₀ is 2 and should be -2."]

    >>> import cvxpy as cp
    >>> w = cp.Variable()
    >>> margins = cp.multiply(y, cp.multiply([0, 1, 3, 4], w) + cp.Variable())
    >>> problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - margins))))
    >>> result = ks.audit(ks.Penalized(lam=1), X, y, submission=problem)
    >>> result.optimal, result.support
    (True, array([1, 2]))
    """
    _reject_keywords(list(unknown))
    tol = check_tol(tol)
    parameters = {"lam": lam, "nu": nu, "epsilon": epsilon}
    given = {name: value for name, value in parameters.items() if value is not None}
    answer = {"alpha": alpha, "beta": beta, "beta0": beta0, "coefficients": coefficients, "support": support}
    answer["rho"] = rho
    with enforce_time_limit(time_limit) as deadline:
        if submission is not None:
            from karush.auditing.submissions import audit_submission  # it imports CVXPY, which takes a second

            if not isinstance(subject, Formulation) or X is None:
                raise ValueError(
                    "A submission needs a formulation and its data: ks.audit(formulation, X, y, submission=)."
                )
            if given or any(value is not None for value in answer.values()):
                raise ValueError(
                    "A submission holds its own answer. Leave out alpha, beta, lam and the like."
                )
            return audit_submission(subject, (X, y, weights), submission, tol, deadline)
        claims = _generate_claims(subject, X, y, weights, given, answer)
        return combine_audits({claim.name: audit_claim(claim, tol, deadline) for claim in claims})


def _reject_keywords(names: list[str]) -> None:
    if not names:
        return
    own_names = {other: name for name, other in W_NAMES.items()}
    advice = [f"Write {own_names[name]}= for {name}=." for name in names if name in own_names]
    advice += ["lam belongs to the formulation, as in ks.Penalized(lam=1), or to a model file."] * (
        "C" in names
    )
    raise TypeError(" ".join([f"audit() got an unexpected keyword argument {names[0]!r}.", *advice]))


def _generate_claims(
    subject: object, X: Any, y: Any, weights: Any, parameters: dict[str, float], answer: dict[str, Any]
) -> Iterator[Claim]:
    if parameters and not isinstance(subject, str | PathLike):
        raise ValueError(
            f"{next(iter(parameters))}= is for a LIBSVM or LIBLINEAR model file. "
            "A formulation or a fitted model has its own."
        )
    if not isinstance(subject, Formulation) and any(value is not None for value in answer.values()):
        raise ValueError("A model holds its own answer. To audit alpha or beta, pass a formulation first.")
    if isinstance(subject, Solution):
        return iter([build_solution_claim(subject, X, y, weights)])
    if X is None:
        raise ValueError("An audit needs the training data: ks.audit(subject, X, y).")
    if isinstance(subject, Formulation):
        return iter([Claim(subject, subject.data(X, y, weights), answer)])
    if isinstance(subject, str | PathLike):
        return generate_file_claims(read_model_file(subject), (X, y, weights), parameters)
    return generate_estimator_claims(subject, X, y, weights)
