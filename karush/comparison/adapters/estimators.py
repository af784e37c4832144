"""A scikit-learn estimator as a solver. The parameters that state its problem are set from the study's."""

import inspect
import math
import time
import warnings
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.comparison.adapters.base import Result, SolverAdapter
from karush.comparison.requests import FormulationRequest, Request
from karush.core.arrays import Array, is_sparse, to_dense
from karush.core.errors import UnsupportedProblemError
from karush.duality.families import Family, Margin
from karush.formulations import Formulation
from karush.kernels.definitions import RBF, Linear, Polynomial, Precomputed
from karush.models.solution import SolverStats
from karush.solvers.bridge import is_user_defined
from karush.solvers.table import MAX_ITERATIONS, Options

KERNEL_NAMES = {Linear: "linear", RBF: "rbf", Polynomial: "poly", Precomputed: "precomputed"}
# For each class, the losses that it can minimise, and for each the value of its parameter `loss`.
LOSSES: dict[str, dict[str, str | None]] = {
    "SVC": {"hinge": None},
    "NuSVC": {"ν-hinge": None},
    "SVR": {"epsilon-insensitive": None},
    "OneClassSVM": {"one-class": None},
    "LinearSVC": {"hinge": "hinge", "squared hinge": "squared_hinge"},
    "LinearSVR": {"epsilon-insensitive": "epsilon_insensitive"},
    "LogisticRegression": {"logistic": None},
    "KernelLogisticRegression": {"logistic": None},
    "SGDClassifier": {"hinge": "hinge", "squared hinge": "squared_hinge", "logistic": "log_loss"},
    "SGDRegressor": {"epsilon-insensitive": "epsilon_insensitive"},
}
L1_CLASSES = ("LogisticRegression", "SGDClassifier")  # and LinearSVC, with the squared hinge
NAMED_ESTIMATORS = dict.fromkeys(
    ["SVC", "NuSVC", "SVR", "OneClassSVM", "LinearSVC", "LinearSVR"], "sklearn.svm"
)
NAMED_ESTIMATORS["LogisticRegression"] = "sklearn.linear_model"


def get_loss_name(problem: Formulation) -> str:
    """A key of the tables in `LOSSES`."""
    if problem.target_type == "none":
        return "one-class"
    return f"ν-{problem.loss_name}" if hasattr(problem, "nu") else problem.loss_name


class EstimatorAdapter(SolverAdapter):
    """`solver` is an unfitted estimator, or a key of `NAMED_ESTIMATORS`."""

    @property
    def estimator(self) -> Any:
        if isinstance(self.solver, str):
            return getattr(import_module(NAMED_ESTIMATORS[self.solver]), self.solver)()
        return self.solver

    @property
    def class_name(self) -> str:
        """The nearest class that `LOSSES` lists, or else the estimator's own."""
        names = [cls.__name__ for cls in type(self.estimator).__mro__]
        return next((name for name in names if name in LOSSES), names[0])

    @property
    def packages(self) -> tuple[str, ...]:
        module = "sklearn" if isinstance(self.solver, str) else type(self.solver).__module__.partition(".")[0]
        return ("scikit-learn" if module == "sklearn" else module,)

    @property
    def takes_start(self) -> bool:
        return "warm_start" in self.estimator.get_params()

    @property
    def takes_iteration_limit(self) -> bool:
        return "max_iter" in self.estimator.get_params()

    def get_options(self, request: Request) -> Options:
        estimator = self.estimator
        parameters = {name: v for name, v in estimator.get_params().items() if str(v) != "deprecated"}
        changes: Options = {"warm_start": request.start is not None}
        changes |= {"tol": request.tol} if request.tol else {}
        default = inspect.signature(type(estimator)).parameters.get("max_iter")
        if default and parameters.get("max_iter") == default.default != -1:  # not one that the user set
            changes["max_iter"] = MAX_ITERATIONS
        if isinstance(request, FormulationRequest):
            changes |= self._get_problem_parameters(request, parameters)
        options = parameters | {name: changes[name] for name in parameters.keys() & changes} | self.options
        return options | ({"max_iter": request.max_iterations} if request.max_iterations else {})

    def get_stopping_tolerance(self, request: Request) -> float | None:
        return self.get_options(request).get("tol")

    def prepare_run(self, request: FormulationRequest, family: Family) -> None:
        if reason := self._find_refusal(request.problem, family):
            raise UnsupportedProblemError(f"{self.class_name} {reason}.")

    def _find_refusal(self, problem: Formulation, family: Family) -> str:
        name = self.class_name
        parameters = self.estimator.get_params()
        loss = get_loss_name(problem)
        if name not in LOSSES and (self.packages[0] == "scikit-learn" or "C" not in parameters):
            return f"is not known to solve a formulation. Known are {', '.join(LOSSES)}, and your own with C"
        if loss not in LOSSES.get(name, [loss]):
            return f"minimises the {' or '.join(LOSSES[name])} loss, and this problem has the {loss} loss"
        if is_user_defined(problem) and not isinstance(family, Margin):
            return "takes a formulation of yours only if its family is the soft margin"
        lam = getattr(family, "lam", None) if is_user_defined(problem) else problem.get_lam()
        if "nu" not in parameters and (lam is None or (math.isinf(lam) and name != "LogisticRegression")):
            return "needs a finite lam, and so takes neither a hard margin nor a budget"
        if problem.has_l1_penalty and name not in L1_CLASSES and loss != "squared hinge":
            return "does not take the L1 penalty with this loss"
        if not problem.has_intercept and "fit_intercept" not in parameters:
            return "always fits an intercept, and this problem has none"
        if "kernel" not in parameters:
            return "" if problem.is_linear else "takes the linear kernel only"
        is_known = problem.has_kernel_space and type(problem.kernel) in KERNEL_NAMES
        return "" if is_known else "is run with the linear, RBF, polynomial and precomputed kernels only"

    def _get_problem_parameters(self, request: FormulationRequest, parameters: Options) -> Options:
        problem = request.problem
        kernel = problem.kernel.fit_to_data(request.data)
        values = {name: getattr(kernel, name) for name in vars(kernel).keys() & {"gamma", "degree", "coef0"}}
        values |= {name: getattr(problem, name) for name in ("nu", "epsilon") if hasattr(problem, name)}
        values |= {"kernel": KERNEL_NAMES.get(type(kernel)), "class_weight": None}
        values |= {"fit_intercept": problem.has_intercept}
        values |= {
            "penalty": "l1" if problem.has_l1_penalty else "l2",
            "l1_ratio": float(problem.has_l1_penalty),
        }
        if loss := LOSSES.get(self.class_name, {}).get(get_loss_name(problem)):
            values["loss"] = loss
        # A user's formulation may give its family another lam than its parameter of that name, or have none.
        lam = request.build_family().lam if is_user_defined(problem) else problem.get_lam()  # type: ignore[attr-defined]
        if lam is not None:
            ridge = problem.get_regularization().get("ridge")
            C = 1 / ridge if ridge and problem.has_l1_penalty else lam
            is_mean_loss = "learning_rate" in parameters  # SGD's alpha is relative to the mean loss
            values |= {"C": C, "alpha": 1 / C / (len(request.data.y) if is_mean_loss else 1)}
        return values

    def solve_formulation(self, request: FormulationRequest) -> Result:
        from sklearn.base import clone
        from sklearn.exceptions import ConvergenceWarning

        model = clone(self.estimator) if request.start is None else request.start
        start = time.perf_counter()
        data = request.data
        model.set_params(**self.get_options(request))
        is_precomputed = isinstance(request.problem.kernel, Precomputed)
        X = data.active_X[:, data.active_indices] if is_precomputed else data.active_X
        if is_sparse(X):  # LIBSVM takes 32-bit indices only
            X = sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
        y = request.get_targets()
        weights = {"sample_weight": data.weights} if (data.weights != 1).any() else {}
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(X, None if y is None else y[data.active_indices], **weights)
        seconds = time.perf_counter() - start
        has_stopped = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
        iterations = int(np.max(model.n_iter_)) if hasattr(model, "n_iter_") else None
        stats = SolverStats("", "not converged" if has_stopped else "optimal", iterations, solve_time=seconds)
        return _read_support_vectors(model, data.active_indices) if hasattr(
            model, "support_"
        ) else model, stats


def _read_support_vectors(model: Any, fitted_indices: Array) -> dict[str, Array]:
    """The answer of a fitted model in LIBSVM's layout, in which a one-class α sums to nu·n and not to 1."""
    c = to_dense(model.dual_coef_).ravel()
    scale = c.sum() if hasattr(model, "offset_") else 1.0
    return {
        "coefficients": c / scale,
        "support": fitted_indices[model.support_],
        "beta0": model.intercept_ / scale,
    }


def describe_neighbouring_problem(model: Any, problem: Formulation) -> str:
    """How the problem that a fitted LIBLINEAR model solved differs from `problem`; empty if it does not."""
    if not hasattr(model, "intercept_scaling") or getattr(model, "solver_", "liblinear") != "liblinear":
        return ""
    differences = ["penalises the intercept"] * bool(model.fit_intercept)
    if str(getattr(model, "loss", "")).startswith("squared") and not problem.loss_name.startswith("squared"):
        differences.append("squares the loss")
    name = type(model).__name__
    return f"{name} solves a neighbouring problem: it {' and '.join(differences)}" * bool(differences)
