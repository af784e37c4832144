"""The folds of a cross-validation, scikit-learn's scorers, and its table of results."""

import inspect
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.metrics import check_scoring

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError, NotCertifiedError
from karush.core.threads import split_range
from karush.estimators.base import reweight_rows
from karush.estimators.pair_spaces import PairSpaces
from karush.estimators.pairs import list_class_pairs
from karush.estimators.solving import DualSolution, FitSettings, solve_problem, stack_feature_functions
from karush.estimators.svc import SVC
from karush.formulations import Penalized
from karush.kernels.decision_functions import Function, KernelFunction
from karush.kernels.definitions import Kernel
from karush.models.model import Model
from karush.models.pairs import select_by_vote


@dataclass
class FoldResult:
    """What one C gave on one fold."""

    C: float
    solutions: list[DualSolution] = field(default_factory=list)  # one for each pair of classes
    slopes: list[float | None] = field(default_factory=list)
    seconds: float = 0.0
    error: Exception | None = None


class ScoredSVC(SVC):
    """The SVC that a scorer receives, with f cached at the rows being scored."""

    cached_values: tuple[Any, Array]

    def _predict_with(self, convert: Callable[[Model, Array], Array], X: Matrix | ArrayLike) -> Array:
        rows, f = self.cached_values
        return convert(self.model_, f.copy()) if X is rows else super()._predict_with(convert, X)


class Fold:
    """The rows outside `train` stay in place with weight 0, so that all folds share one X."""

    def __init__(self, svc: SVC, all_data: Data, train: Array) -> None:
        repeats = np.bincount(train, minlength=len(all_data.codes))
        self.svc = svc
        self.sample_data = reweight_rows(all_data, all_data.scatter_to_all_rows(all_data.weights) * repeats)
        self.kernel = svc._build_kernel(self.sample_data)
        self.data, self.class_weight = svc._apply_class_weights(self.sample_data)

    def solve(self, Cs: Array, full_gram: Array | None, deadline: Deadline) -> list[FoldResult]:
        fits = [FoldResult(float(C)) for C in Cs]
        spaces = PairSpaces(
            self.kernel, self.data, self.svc._get_cache_entry_count(), full_gram, reused=len(Cs) > 2
        )
        for pair in list_class_pairs(self.data):
            self._solve_pair(spaces, pair, sorted(fits, key=lambda fit: fit.C), deadline)
        return fits

    def _solve_pair(
        self, spaces: PairSpaces, pair: tuple[int, int], sorted_fits: list[FoldResult], deadline: Deadline
    ) -> None:
        start_time = time.perf_counter()
        start = None
        space, rows = spaces(pair)
        settings = FitSettings(self.svc.tol, self.svc.max_iter, deadline)
        for fit in (fit for fit in sorted_fits if not fit.error):
            try:
                problem = Penalized(lam=fit.C, kernel=self.kernel)
                solution, start = solve_problem(problem, space, rows, settings, start)
                fit.slopes.append(
                    self.svc._fit_platt_slope(problem, self.sample_data, rows, solution, settings)
                )
                fit.solutions.append(solution)
            except (NoSolutionError, NotCertifiedError) as error:
                if deadline.expired:
                    raise
                fit.error = error.with_traceback(None)  # whose frames would keep the Gram matrix
            end_time = time.perf_counter()
            fit.seconds += end_time - start_time
            start_time = end_time

    def compute_decision_values(self, fits: list[FoldResult], rows: Array) -> Iterator[Array]:
        """f at these rows for each fit. As many fits as memory allows share the kernel's values."""
        X = self.data.X[rows]
        kernel = self.kernel.unwrapped
        pair_count = len(list_class_pairs(self.data))
        batch_size = min(len(fits), self.svc._get_cache_entry_count() / (len(rows) * pair_count))
        for batch in split_range(len(fits), int(batch_size)):
            by_pair = zip(*(fit.solutions for fit in fits[batch]), strict=True)
            f = [stack_functions(kernel, self.data, solutions)(X) for solutions in by_pair]
            yield from f[0].T if pair_count == 1 else np.array(f).T

    def compute_accuracy(self, f: Array, labels: Array, weights: Array | None) -> float:
        """What SVC.score gives, without building the estimator."""
        classes = self.data.classes
        predicted = classes[select_by_vote(f, len(classes), self.svc.break_ties)]
        return float(np.average(predicted == labels, weights=weights))

    def build_estimator(self, fit: FoldResult, X: Matrix, f: Array) -> SVC:
        svc = ScoredSVC.__new__(ScoredSVC)
        svc.__dict__.update(vars(self.svc), C=fit.C, class_weight_=self.class_weight, cached_values=(X, f))
        svc._set_fitted_attributes(self.kernel, self.data, fit.solutions, fit.slopes)
        return svc


def stack_functions(kernel: Kernel, data: Data, solutions: tuple[DualSolution, ...]) -> Function:
    """One function with a column for each solution on the same pair of classes."""
    if stacked := stack_feature_functions(solutions):
        return stacked
    rows = np.unique(np.concatenate([solution.rows for solution in solutions]))
    c = np.zeros((len(rows), len(solutions)))
    for column, solution in zip(c.T, solutions, strict=True):
        column[np.searchsorted(rows, solution.rows)] = solution.c
    return KernelFunction(
        kernel, kernel.select_centres(data.X, rows), c, np.array([a.beta0 for a in solutions])
    )


def build_scorer(scoring: Any) -> Callable[..., Any]:
    """One callable, which returns a dict if there are several scores. None stands for the accuracy."""
    scorer = check_scoring(SVC(), "accuracy" if scoring is None else scoring)
    if scoring is None and get_config()["enable_metadata_routing"]:  # the user has no handle on this scorer
        scorer.set_score_request(sample_weight=True)
    return scorer


def get_default_metadata(scorer: Callable[..., Any], weights: ArrayLike | None) -> dict[str, Any]:
    """Without metadata routing, as in GridSearchCV, the weights go to a scorer that takes them."""
    if weights is None:
        return {}
    if hasattr(scorer, "_accept_sample_weight"):
        is_accepted = scorer._accept_sample_weight()
    else:
        is_accepted = "sample_weight" in inspect.signature(scorer).parameters
    return {"sample_weight": weights} if is_accepted else {}


def build_cv_results(params: list[dict[str, Any]], metrics: dict[str, Array]) -> dict[str, Any]:
    """`cv_results_`, from metrics with a row for each candidate and a column for each fold."""
    results: dict[str, Any] = {"params": params}
    for name in params[0]:
        grid = [candidate[name] for candidate in params]
        kind = object if any(isinstance(value, str) for value in grid) else float
        results[f"param_{name}"] = np.ma.masked_array(grid, mask=False, dtype=kind)
    for name, values in metrics.items():
        if name not in ("fit_time", "score_time"):
            results |= {f"split{fold}_{name}": column for fold, column in enumerate(values.T)}
        results[f"mean_{name}"] = values.mean(axis=1)
        results[f"std_{name}"] = values.std(axis=1)
        if name.startswith("test_"):
            loss = np.where(np.isnan(means := results[f"mean_{name}"]), np.inf, -means)
            results[f"rank_{name}"] = (np.searchsorted(np.sort(loss), loss) + 1).astype(np.int32)
    return results
