"""The claims that a fitted estimator or a Solution makes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.auditing.claims import (
    Claim,
    build_one_class_claim,
    build_regression_claim,
    check_classes,
    generate_pairwise_claims,
    match_support_vectors,
)
from karush.auditing.convergence import FitRecord
from karush.auditing.linear_models import build_linear_problem, generate_linear_claims
from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.core.data import Data, TargetType, get_column_names
from karush.core.formatting import format_value
from karush.core.parameters import ridge_from_lam
from karush.formulations import KernelLogistic, Logistic
from karush.kernels.decision_functions import KernelFunction
from karush.kernels.definitions import (
    RBF,
    Clipped,
    Kernel,
    Polynomial,
    Precomputed,
    Sigmoid,
    as_kernel,
    compute_scale_gamma,
)
from karush.models.solution import Solution

SUPPORTED_SUBJECTS = (
    "audit takes a formulation such as ks.Penalized(lam=1) with alpha= or beta=, a Solution, the path of a "
    "LIBSVM or LIBLINEAR model, or a fitted SVC, NuSVC, SVR, OneClassSVM, LinearSVC, LinearSVR or "
    "LogisticRegression"
)
GRADIENT_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")  # they stop on the gradient's largest entry


def generate_estimator_claims(model: Any, X: Any, y: Any, weights: Any) -> Iterator[Claim]:
    """Yield a claim for each problem that a fitted estimator, pipeline or search solved."""
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    name = type(model).__name__
    fitted_columns = tuple(getattr(model, "feature_names_in_", ()))
    differences = _compare_columns(fitted_columns, get_column_names(X))
    if differences and (hasattr(model, "steps") or hasattr(model, "support_")):
        # Multipliers belong to rows, and a pipeline selects its columns by name.
        claims = generate_estimator_claims(model, X[list(fitted_columns)], y, weights)
        note = "The columns of X were reordered to match the model's."
        return (replace(claim, notes=(*claim.notes, note)) for claim in claims)
    if hasattr(model, "steps"):
        for _, step in model.steps[:-1]:
            X = X if step is None or isinstance(step, str) else _apply_transformer(step, X, y)
        return generate_estimator_claims(model[-1], X, y, weights)
    if not any(hasattr(model, attribute) for attribute in ("classes_", "intercept_", "n_features_in_")):
        raise ValueError(f"This {name} is not a fitted model. {SUPPORTED_SUBJECTS}.")
    data = Data.from_arrays(X, y, weights, target_type=_get_target_type(model))
    check_classes(data, getattr(model, "classes_", data.classes))
    if data.X.shape[1] != getattr(model, "n_features_in_", data.X.shape[1]):
        raise ValueError(
            f"X has {data.X.shape[1]} columns, and the model {model.n_features_in_}. Pass its training data."
        )
    is_at_limit = 0 < (getattr(model, "max_iter", None) or 0) <= np.max(getattr(model, "n_iter_", 0))
    record = FitRecord(
        differences, reached_limit="max_iter" if is_at_limit else "", tol=getattr(model, "tol", 0)
    )
    if hasattr(model, "support_") and hasattr(model, "dual_coef_"):
        return _generate_libsvm_claims(model, data, record)
    if getattr(getattr(model, "model_", None), "logistic", False):
        return _generate_kernel_logistic_claims(model, _apply_class_weights(model, data), record)
    if hasattr(model, "coef_") and hasattr(model, "intercept_scaling") and hasattr(model, "loss"):
        return _generate_liblinear_claims(model, data, record)
    if hasattr(model, "coef_") and hasattr(model, "solver_") and hasattr(model, "predict_proba"):
        return _generate_logistic_claims(model, _apply_class_weights(model, data), record)
    raise ValueError(f"{SUPPORTED_SUBJECTS}, but not a {name}.")


def _get_target_type(model: Any) -> TargetType:
    if hasattr(model, "classes_"):
        return "multiclass"
    return "none" if hasattr(model, "offset_") else "real"


def build_solution_claim(solution: Solution, X: Any, y: Any, weights: Any) -> Claim:
    """Return the claim of a Solution, on its own data unless X and y are given."""
    data = solution.data if X is None and y is None else solution.problem.data(X, y, weights)
    differences = _compare_columns(solution.data.columns or (), data.columns)
    differences += _compare_row_counts(len(solution.data.codes), data)
    if weights is None and np.array_equal(data.codes, solution.data.codes) and data is not solution.data:
        data = solution.problem.data(X, y, solution.data.scatter_to_all_rows(solution.data.weights))
    answer = {"beta": solution.beta, "beta0": solution.beta0, "rho": solution.rho}
    if solution.model.logistic and isinstance(solution.model.function, KernelFunction):
        answer["coefficients"] = _get_row_coefficients(data, solution.model.function)
    elif not solution.model.logistic and (len(data.codes) == len(solution.alpha) or solution.beta is None):
        answer |= (
            {"coefficients": solution.coefficients}
            if data.task == "regression"
            else {"alpha": solution.alpha}
        )
    is_at_limit = solution.status in ("time limit", "user_limit")
    return Claim(
        solution.problem, data, answer, FitRecord(differences, reached_limit="that limit" * is_at_limit)
    )


def _compare_columns(expected: tuple[str, ...], actual: tuple[str, ...] | None) -> tuple[str, ...]:
    if not actual or actual == expected or sorted(actual) != sorted(expected):
        return ()
    return (f"The columns of X are reordered: the model was fitted on the order {format_value(expected)}.",)


def _compare_row_counts(expected: int, data: Data) -> tuple[str, ...]:
    sentence = f"The model was fitted on other rows: on {expected:,}, and X has {len(data.codes):,}."
    return () if expected == len(data.codes) else (sentence,)


def _apply_transformer(step: Any, X: Any, y: Any) -> Any:
    """Return the rows that the next step of a pipeline was fitted on, or raise if they cannot be rebuilt."""
    from sklearn.base import TransformerMixin, clone

    is_reproducible = not hasattr(step, "fit_resample")
    if (
        getattr(type(step), "fit_transform", TransformerMixin.fit_transform)
        is not TransformerMixin.fit_transform
    ):
        copy = clone(step)
        is_reproducible = _is_equal(copy.fit_transform(X, y), copy.transform(X))
    if not is_reproducible:
        raise ValueError(
            f"The pipeline step {step!r} transforms its training data differently in fit and in transform. "
            "Audit the last step, with the matrix that it was fitted on as X."
        )
    return step.transform(X)


def _is_equal(A: Any, B: Any) -> bool:
    """Compare two transformed tables, to rounding if they are numeric."""
    if not is_sparse(A):
        A, B = map(np.asarray, (A, B))
        if A.dtype.kind != "f":
            return np.array_equal(A.astype(str), B.astype(str))
        A, B = map(np.nan_to_num, (A, B))
    return bool(abs(A - B).max() <= (1e-4 if A.dtype == np.float32 else 1e-8) * abs(A).max())


def _apply_class_weights(model: Any, data: Data) -> Data:
    from sklearn.utils.class_weight import compute_class_weight

    weights = data.scatter_to_all_rows(data.weights)
    labels = data.classes[data.codes]
    class_weights = getattr(model, "class_weight_", None)
    if class_weights is None:
        option = getattr(model, "class_weight", None)
        class_weights = compute_class_weight(option, classes=data.classes, y=labels, sample_weight=weights)
    weighted = Data.from_arrays(data.X, labels, weights * class_weights[data.codes], target_type="multiclass")
    return replace(weighted, precision=data.precision)


def _generate_kernel_logistic_claims(model: Any, data: Data, record: FitRecord) -> Iterator[Claim]:
    function = model.model_.function
    ridge = ridge_from_lam(model.C)
    problem = (KernelLogistic if ridge else Logistic)(ridge=ridge, kernel=_apply_clip(model, function.kernel))
    is_implicit = isinstance(function, KernelFunction)
    answer = (
        {"coefficients": _get_row_coefficients(data, function)} if is_implicit else {"beta": function.beta}
    )
    yield Claim(problem, data, answer | {"beta0": model.intercept_}, record)


def _apply_clip(model: Any, kernel: Kernel) -> Kernel:
    clip = getattr(model, "clip", False) or isinstance(model.kernel, Clipped)
    return Clipped(kernel) if clip and not (kernel.proven_psd or isinstance(kernel, Clipped)) else kernel


def _get_row_coefficients(data: Data, function: KernelFunction) -> Array:
    """Return c at every row: the function keeps only the rows where it is not 0."""
    if function.centres.ndim == 1:
        full = np.zeros((len(data.codes), *function.c.shape[1:]))
        full[function.centres] = function.c
        return full
    if function.centres.shape == data.active_X.shape and _has_equal_rows(function.centres, data.active_X):
        return data.scatter_to_all_rows(function.c)
    c = function.c.reshape(len(function.c), -1)
    unlabelled = replace(data, codes=0 * data.codes)
    return match_support_vectors(unlabelled, function.centres, np.zeros(len(c), dtype=int), c.T).T


def _has_equal_rows(A: Matrix, B: Matrix) -> bool:
    A, B = map(sp.csr_array, (A, B))
    return (abs(A - B) - 1e-10 * (abs(A) + abs(B))).max() <= 0


def _get_kernel(model: Any, data: Data) -> Kernel:
    gamma = getattr(model, "_gamma", getattr(model, "gamma_", model.gamma))
    if isinstance(gamma, str):
        gamma = compute_scale_gamma(data.active_X, data.weights) if gamma == "scale" else 1 / data.X.shape[1]
    match model.kernel:
        case "rbf":
            return RBF(gamma=gamma)
        case "sigmoid":
            return Sigmoid(gamma, model.coef0)
        case "poly":
            return Polynomial(model.degree, model.coef0, gamma)
    return as_kernel(model.kernel)


def _generate_libsvm_claims(model: Any, data: Data, record: FitRecord) -> Iterator[Claim]:
    """Yield the claims of an estimator with LIBSVM's attributes."""
    from sklearn import svm

    kernel = _apply_clip(model, _get_kernel(model, data))
    if isinstance(model, svm.SVC | svm.NuSVC | svm.SVR | svm.NuSVR | svm.OneClassSVM):
        differences = _compare_row_counts(model.shape_fit_[0], data)
        record = replace(record, data_differences=differences, criterion="libsvm")
    # LIBSVM's ν-SVC ignores class weights.
    has_class_weights = data.task == "classification" and not isinstance(model, svm.NuSVC)
    weighted = _apply_class_weights(model, data) if has_class_weights else data
    c, is_indexed = _get_dual_coefficients(model, weighted, data.active_indices, kernel)
    record = replace(record, is_tol_exact=is_indexed)  # otherwise equal rows share their α
    intercepts = np.ravel(model.intercept_)
    if data.task == "outlier detection":
        return iter([build_one_class_claim(data, c[0], intercepts[0], kernel, model.nu, record)])
    if data.task == "regression":
        epsilon = None if isinstance(model, svm.NuSVR) else model.epsilon
        record = replace(record, is_tol_exact=is_indexed and epsilon is not None)
        return iter([build_regression_claim(data, c[0], intercepts[0], kernel, model.C, epsilon, record)])
    order = np.arange(len(data.classes))
    sign = -1 if len(order) == 2 else 1  # for two classes, scikit-learn negates LIBSVM's values
    lam = None
    nu = None
    if not getattr(model, "nu", 0):
        lam = float(getattr(model, "C_", None) or model.C)
    elif np.array_equal(weighted.weights, data.weights):  # ks.NuSVC applies class weights to lam
        nu = model.nu
        record = replace(record, is_tol_exact=False)
    return generate_pairwise_claims(weighted, order, sign * c, sign * intercepts, kernel, lam, record, nu)


def _get_dual_coefficients(model: Any, data: Data, fitted_rows: Array, kernel: Kernel) -> tuple[Array, bool]:
    """Return `dual_coef_` with a column for every data row, and whether `support_` gave those rows."""
    coefficients = to_dense(model.dual_coef_)
    codes = np.zeros(len(model.support_), dtype=int)
    if len(data.classes):
        codes = np.repeat(np.arange(len(data.classes)), model.n_support_)
    has_vectors = model.support_vectors_.shape[0] and not isinstance(kernel, Precomputed)
    # scikit-learn may index the support vectors among the rows of positive weight only.
    for indices in (np.arange(len(data.codes)), fitted_rows):
        rows = indices[np.minimum(model.support_, len(indices) - 1)]
        has_labels = np.array_equal(data.codes[rows], codes) and np.isin(rows, fitted_rows).all()
        if has_labels and (not has_vectors or _has_equal_rows(data.X[rows], model.support_vectors_)):
            full = np.zeros((max(len(data.classes) - 1, 1), len(data.codes)))
            full[:, rows] = coefficients
            return full, True
    if not has_vectors:
        raise ValueError("The model's support vectors do not match y. Pass its training data, in order.")
    return match_support_vectors(data, model.support_vectors_, codes, coefficients), False


def _generate_liblinear_claims(model: Any, data: Data, record: FitRecord) -> Iterator[Claim]:
    """Yield the claims of a LinearSVC or a LinearSVR."""
    from sklearn import svm

    if getattr(model, "multi_class", "ovr") == "crammer_singer":
        raise ValueError("audit does not support multi_class='crammer_singer'. Fit with multi_class='ovr'.")
    penalty = getattr(model, "penalty", "l2")
    problem = build_linear_problem(model.loss, penalty, model.C, getattr(model, "epsilon", 0.0))
    is_primal = data.X.shape[0] >= data.X.shape[1] if model.dual == "auto" else not model.dual
    if isinstance(model, svm.LinearSVC) and is_primal and (model.loss, penalty) == ("squared_hinge", "l2"):
        record = replace(record, criterion="liblinear", is_tol_exact=False)
    weighted = _apply_class_weights(model, data) if len(data.classes) else data
    constant = float(model.intercept_scaling * model.fit_intercept)
    coefficients = np.atleast_2d(to_dense(model.coef_))
    return generate_linear_claims(problem, data, weighted, coefficients, model.intercept_, constant, record)


def _generate_logistic_claims(model: Any, data: Data, record: FitRecord) -> Iterator[Claim]:
    if is_search := hasattr(model, "alpha_"):
        alpha, l1_ratio = (np.ravel(value)[0] or 0 for value in (model.alpha_, model.l1_ratio_))
    else:
        alpha = model.alpha if model.C == "deprecated" else 1 / model.C
        l1_ratio = model.l1_ratio or 0
    is_softmax = len(data.classes) > 2
    if (0 < l1_ratio < 1 and alpha) or (is_softmax and (l1_ratio or not alpha)):
        raise ValueError(
            "karush audits logistic regression with the L2 penalty, and for two classes also with the L1 "
            "penalty or none. It has no formulation that matches this model's penalty."
        )
    if is_search and record.reached_limit:  # n_iter_ describes the folds, not the final fit
        record = replace(record, reached_limit="", is_tol_exact=False)
    if model.solver_ == "liblinear" and alpha:
        if not (l1_ratio or model.dual is True):
            record = replace(record, criterion="liblinear", is_tol_exact=False)
        scaling = 1.0 if model.intercept_scaling == "deprecated" else model.intercept_scaling
        problem = build_linear_problem("logistic", "l1" if l1_ratio else "l2", 1 / alpha)
        constant = float(scaling * model.fit_intercept)
        yield from generate_linear_claims(
            problem, data, data, to_dense(model.coef_), model.intercept_, constant, record
        )
        return
    fit_intercept = bool(model.fit_intercept)
    problem = (KernelLogistic if is_softmax else Logistic)(ridge=alpha / 2, fit_intercept=fit_intercept)
    if l1_ratio and alpha:
        problem = Logistic(ridge=alpha, penalty="l1", fit_intercept=fit_intercept)
    elif model.solver_ in GRADIENT_SOLVERS:
        record = replace(record, criterion="gradient")
    yield Claim(problem, data, {"beta": to_dense(model.coef_).T, "beta0": model.intercept_}, record)
