"""The claims of the model files of LIBSVM and LIBLINEAR, which record no training parameter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from karush.auditing.claims import (
    DEFAULT_EPSILON,
    Claim,
    build_one_class_claim,
    build_regression_claim,
    check_classes,
    generate_pairwise_claims,
    match_support_vectors,
)
from karush.auditing.convergence import FitRecord
from karush.auditing.linear_models import build_linear_problem, generate_linear_claims
from karush.core.arrays import Array, to_dense
from karush.core.data import Data, TargetType
from karush.core.parameters import check_fraction, positive
from karush.io.libsvm_model import LiblinearModel, LibsvmModel
from karush.kernels.definitions import Precomputed

LIBSVM_DEFAULT_TOL = 1e-3
LIBSVM_PARAMETERS = {
    "c_svc": ("lam",),
    "nu_svc": ("lam", "nu"),
    "one_class": ("nu",),
    "epsilon_svr": ("lam", "epsilon"),
    "nu_svr": ("lam", "epsilon"),
}
LIBLINEAR_OBJECTIVES = {  # the loss and the penalty of each solver_type, without its suffix _DUAL
    "L2R_LR": ("logistic", "l2"),
    "L1R_LR": ("logistic", "l1"),
    "L2R_L1LOSS_SVC": ("hinge", "l2"),
    "L2R_L2LOSS_SVC": ("squared_hinge", "l2"),
    "L1R_L2LOSS_SVC": ("squared_hinge", "l1"),
    "L2R_L1LOSS_SVR": ("epsilon_insensitive", "l2"),
}


def get_target_type(model: LibsvmModel | LiblinearModel) -> TargetType:
    if len(model.labels):
        return "multiclass"
    return "real" if "svr" in _get_type_name(model).lower() else "none"


def _get_type_name(model: LibsvmModel | LiblinearModel) -> str:
    return model.svm_type if isinstance(model, LibsvmModel) else model.solver_type


def generate_file_claims(
    model: LibsvmModel | LiblinearModel, arrays: tuple[Any, Any, Any], parameters: dict[str, float]
) -> Iterator[Claim]:
    """`arrays` is X, y and the weights. `parameters` holds those of lam, nu and epsilon that were given."""
    data = Data.from_arrays(*arrays, target_type=get_target_type(model))
    check_classes(data, np.sort(model.labels))
    type_name = _get_type_name(model)
    accepted = LIBSVM_PARAMETERS.get(type_name, ("lam",) if len(model.labels) else ("lam", "epsilon"))
    for name in parameters.keys() - accepted:
        raise ValueError(f"A model of the type {type_name} takes no {name}, only {' or '.join(accepted)}.")
    if parameters.keys() >= {"lam", "nu"}:
        raise ValueError("Give only one of lam and nu.")
    lam = positive("lam", parameters["lam"], infinite=True) if "lam" in parameters else None
    nu = check_fraction("nu", parameters["nu"]) if "nu" in parameters else None
    epsilon = positive("epsilon", parameters["epsilon"], zero=True) if "epsilon" in parameters else None
    if isinstance(model, LiblinearModel):
        return _generate_liblinear_claims(model, data, lam, epsilon)
    if isinstance(model.kernel, Precomputed) and data.X.shape[1] == len(data.codes) + 1:
        data = replace(data, X=data.X[:, 1:])  # as in LIBSVM's training file, with the serial numbers first
    order = np.searchsorted(data.classes, model.labels)
    c = _get_row_coefficients(model, data, order)
    record = FitRecord(criterion="libsvm", tol=LIBSVM_DEFAULT_TOL, tol_name="-e", is_tol_exact=False)
    if data.task == "classification":
        return generate_pairwise_claims(data, order, c, -model.rho, model.kernel, lam, record, nu)
    if data.task == "regression":
        return iter([build_regression_claim(data, c[0], -model.rho[0], model.kernel, lam, epsilon, record)])
    return iter([build_one_class_claim(data, c[0], -model.rho[0], model.kernel, nu, record)])


def _get_row_coefficients(model: LibsvmModel, data: Data, order: Array) -> Array:
    """Return the model's coefficients with a column for every data row."""
    if isinstance(model.kernel, Precomputed):
        rows = to_dense(model.vectors[:, [0]]).ravel().astype(int) - 1
        if not np.isin(rows, np.arange(len(data.codes))).all():
            raise ValueError("The model names rows that X does not have. Pass its training Gram matrix.")
        coefficients = np.zeros((len(model.coefficients), len(data.codes)))
        coefficients[:, rows] = model.coefficients
        return coefficients
    codes = np.repeat(order, model.counts) if len(order) else np.zeros(model.vectors.shape[0], dtype=int)
    try:  # the file does not record whether its feature indices start at 0 or at 1
        return match_support_vectors(data, model.vectors, codes, model.coefficients)
    except ValueError:
        return match_support_vectors(data, model.vectors[:, 1:], codes, model.coefficients)


def _generate_liblinear_claims(
    model: LiblinearModel, data: Data, lam: float | None, epsilon: float | None
) -> Iterator[Claim]:
    if not (objective := LIBLINEAR_OBJECTIVES.get(model.solver_type.removesuffix("_DUAL"))):
        raise ValueError(
            f"karush cannot audit the solver_type {model.solver_type}. It takes -s 0 to 3, 5 to 7, and 13."
        )
    missing_count = data.X.shape[1] - model.weights.shape[1]  # a data file omits last columns of zeros
    if missing_count < 0 or abs(data.X[:, model.weights.shape[1] :]).sum():
        raise ValueError(
            f"X has {data.X.shape[1]} columns, and the model {model.weights.shape[1]}. "
            "Pass its training data."
        )
    functions = np.column_stack([np.pad(model.weights, [(0, 0), (0, missing_count)]), model.intercepts])
    if len(model.labels) > 2:
        functions = functions[np.argsort(model.labels)]
    elif len(model.labels) and model.labels[0] < model.labels[1]:
        functions = -functions
    notes = []
    if epsilon is None:
        epsilon = DEFAULT_EPSILON
        notes += [f"The model does not record epsilon, so {epsilon} was assumed."] * (
            data.task == "regression"
        )
    problem = build_linear_problem(*objective, lam or 1.0, epsilon)
    record = FitRecord(tol_name="-e", is_tol_exact=False)
    claims = generate_linear_claims(
        problem, data, data, functions[:, :-1], functions[:, -1], model.bias or 0.0, record
    )
    return (replace(claim, notes=tuple(notes), inferred="" if lam else "lam") for claim in claims)
