"""The claims of LIBLINEAR's models, whose intercept is the penalised coefficient of a constant column."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from karush.auditing.claims import Claim
from karush.auditing.convergence import FitRecord
from karush.core.arrays import Array, is_sparse
from karush.core.data import Data
from karush.core.formatting import format_value
from karush.formulations import EpsilonRegression, Formulation, Logistic, Penalized, SquaredHinge

SQUARED_HINGE = (
    "The model minimises the squared hinge, lam·Σξ², and was judged against that. The textbook's SVM, "
    "Penalized, has lam·Σξ."
)
PENALISED_INTERCEPT = (
    "The model's intercept is penalised, as the coefficient of a last column of X with the value {:g}, and "
    "it was judged with that column. The textbook's β₀ is free."
)


def build_linear_problem(loss: str, penalty: str, C: float, epsilon: float = 0.0) -> Formulation:
    """Return LIBLINEAR's problem, from scikit-learn's names for its loss and penalty."""
    match loss:
        case "hinge":
            return Penalized(lam=C, fit_intercept=False)
        case "squared_hinge":
            return SquaredHinge(lam=C, penalty=penalty, fit_intercept=False)
        case "logistic":
            return Logistic(ridge=(1 if penalty == "l1" else 0.5) / C, penalty=penalty, fit_intercept=False)
        case "epsilon_insensitive":
            return EpsilonRegression(lam=C, epsilon=epsilon, fit_intercept=False)
    raise ValueError(f"karush has no formulation with the loss {loss!r}, so it cannot audit this model.")


def generate_linear_claims(
    problem: Formulation,
    data: Data,
    weighted: Data,
    coefficients: Array,
    intercepts: Array,
    constant: float,
    record: FitRecord,
) -> Iterator[Claim]:
    """Yield a claim for each row of `coefficients`: one, or each of the sorted classes against the rest.

    `weighted` includes the class weights, which against the rest apply to that one class only.
    """
    differences = [SQUARED_HINGE] * (problem.loss_name == "squared hinge")
    differences += [PENALISED_INTERCEPT.format(constant)] * bool(constant)
    if not record.criterion:
        advice = f"If the solver stopped early, a smaller {record.tol_name} helps."
        record = replace(record, advice=advice)
    class_weighted, unweighted = (each.scatter_to_all_rows(each.weights) for each in (weighted, data))
    intercepts = np.broadcast_to(intercepts, len(coefficients))
    for code, beta in enumerate(coefficients):
        part = weighted
        name = ""
        if len(data.classes) > 2:
            in_class = data.codes == code
            part = Data.from_arrays(data.X, in_class, np.where(in_class, class_weighted, unweighted))
            name = f"{format_value(data.classes[code])} v the rest"
        answer = {"beta": beta, "beta0": intercepts[code]}
        yield Claim(problem, part, answer, record, name, constant=constant, differences=tuple(differences))


def append_constant_column(claim: Claim) -> Claim:
    """Return the same claim with the intercept as the last entry of β."""
    if not claim.constant:
        return claim
    X = claim.data.X
    column = np.full((X.shape[0], 1), claim.constant)
    X = sp.hstack([X, sp.csr_array(column)], format="csr") if is_sparse(X) else np.hstack([X, column])
    answer = {"beta": np.append(claim.answer["beta"], claim.answer["beta0"] / claim.constant)}
    return replace(claim, data=replace(claim.data, X=X, columns=None), answer=answer, constant=0.0)
