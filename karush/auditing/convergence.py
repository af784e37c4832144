"""Diagnose a fitted model from its own parameters and its solver's stopping criterion."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from karush.auditing.context import Answer, AuditContext
from karush.core.arrays import Array
from karush.core.threads import split_range
from karush.duality.candidate import CertifiedPoint

BLOCK_ENTRIES = 2**22


@dataclass(frozen=True)
class FitRecord:
    """What a fitted model records of how its answer was computed."""

    data_differences: tuple[str, ...] = ()  # between its training data and X
    reached_limit: str = ""  # the option, such as max_iter, that ended its solver
    criterion: Literal["libsvm", "gradient", "liblinear"] | None = None  # its solver's stopping criterion
    tol: float = 0.0  # of that criterion
    tol_factor: float = 1.0  # from the units of `tol` to those of the margins
    tol_name: str = "tol"
    is_tol_exact: bool = True  # False if `tol` is a default or an estimate
    advice: str = ""  # for when the cause is unknown


def explain_fit(
    context: AuditContext, answer: Answer, certified: CertifiedPoint, record: FitRecord
) -> tuple[list[str], str]:
    """Return the causes that the record proves, and a less specific cause in case there is no other."""
    sentences = list(record.data_differences)
    violation = np.nan
    uncertainty = 0.0
    float32_gap = 0.0
    if record.criterion == "libsvm":
        violation, uncertainty, float32_gap = _evaluate_libsvm_criterion(context, answer, certified)
    elif record.criterion == "gradient":
        violation, uncertainty = _evaluate_gradient_criterion(context, answer, certified)
    elif record.criterion == "liblinear":
        violation = _evaluate_liblinear_criterion(context, answer, certified)
    violation /= record.tol_factor
    uncertainty /= record.tol_factor
    if violation <= 1.01 * record.tol + 1e-12:
        float32_limit = (
            f"LIBSVM keeps kernel values in float32, which accounts for a relative gap of about "
            f"{float32_gap:.0e} on this data at any tolerance. karush's estimators compute in float64."
        )
        if record.criterion == "libsvm" and violation <= uncertainty:
            return [float32_limit], ""
        advice = float32_limit if float32_gap > context.tol / 2 else f"Fit with a smaller {record.tol_name}."
        return [
            f"The solver stopped early: its stopping criterion is {violation:.1e} on this data, which "
            f"{record.tol_name} = {record.tol:g} accepts. {advice}"
        ], ""
    if record.reached_limit and not record.data_differences:
        sentences.append(f"The solver stopped early, at its limit. Raise {record.reached_limit}.")
    if record.is_tol_exact and violation > 10 * (record.tol + uncertainty):
        return sentences, (
            "The model was fitted on other rows, or with other labels, weights, preprocessing or parameters: "
            f"it converged to tol = {record.tol:g}, but its stopping criterion is {violation:.1e} here."
        )
    return sentences, ""


def _evaluate_libsvm_criterion(
    context: AuditContext, answer: Answer, certified: CertifiedPoint
) -> tuple[float, float, float]:
    """Return the KKT violation with K in float32, the error in f from that rounding, and the gap from it."""
    X = context.data.active_X
    qp = context.family.qp
    coefficients = context.get_coefficients(answer.alpha)
    support = np.flatnonzero(coefficients)
    c = coefficients[support]
    centres = context.space.kernel.select_centres(context.data.X, context.data.active_indices[support])
    rounding_errors = np.zeros(len(context.y))
    for rows in split_range(len(context.y), BLOCK_ENTRIES // len(support) + 1) if len(support) else ():
        if context.deadline.expired:
            return np.nan, 0.0, 0.0
        K = context.space.kernel.gram(X[rows], centres).get_block()
        rounding_errors[rows] = (K.astype(np.float32) - K) @ c
    surplus = context.signs * (qp.expand(certified.g + rounding_errors) + certified.point.b - qp.q)
    ratios = answer.alpha / context.family.C
    below_bound = ratios < 1 - 1e-6  # svm-train reads -c in float32
    violations: Array = np.maximum(-surplus * below_bound, surplus * (answer.alpha > 0))
    is_free = below_bound & (answer.alpha > 0)
    bounds = np.minimum(context.family.C, answer.alpha.sum())
    gap = (bounds * np.abs(qp.expand(rounding_errors)))[is_free].sum() / 2 / abs(certified.primal)
    is_feasible = ratios.max() <= 1 + 1e-6 and abs(c.sum() - sum(qp.totals)) <= 1e-6 * np.abs(c).sum()
    violation = violations.max() if is_feasible else np.inf  # every iterate of SMO is feasible
    return float(violation), float(np.abs(rounding_errors).max()), float(gap)


def _evaluate_gradient_criterion(
    context: AuditContext, answer: Answer, certified: CertifiedPoint
) -> tuple[float, float]:
    """Return the largest entry of the mean objective's gradient, and the value where solvers can stall."""
    X = context.data.active_X
    f = certified.g + certified.point.b
    residuals = expit(f) - (context.y > 0) if f.ndim == 1 else softmax(f, axis=1) - context.y
    weighted = (context.weights * residuals.T).T
    intercept_gradient = weighted.sum(axis=0) * context.problem.has_intercept
    gradient = np.append(X.T @ weighted + answer.beta / context.lam, intercept_gradient)
    return float(np.abs(gradient).max() / context.weights.sum()), 1e-6 * max(float(abs(X).max()), 1.0)


def _evaluate_liblinear_criterion(context: AuditContext, answer: Answer, certified: CertifiedPoint) -> float:
    """Return the gradient's norm relative to that at β = 0, over the smaller class's share of the rows."""
    y = context.y

    def compute_gradient_norm(beta: Array | float, margins: Array) -> float:
        slopes = expit(-margins) if context.is_logistic else 2 * np.maximum(1 - margins, 0)
        return float(np.linalg.norm(beta - context.lam * context.space.rmatvec(context.weights * y * slopes)))

    share = min(np.mean(y > 0), np.mean(y < 0))
    return float(
        np.divide(
            compute_gradient_norm(answer.beta, y * certified.g), share * compute_gradient_norm(0, 0 * y)
        )
    )
