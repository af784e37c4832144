"""`ks.SVCCV`."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_method_params, check_is_fitted

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.deadline import Deadline, enforce_time_limit
from karush.core.parameters import positive
from karush.estimators.base import warn_unless_optimal
from karush.estimators.cross_validation import (
    Fold,
    FoldResult,
    build_cv_results,
    build_scorer,
    get_default_metadata,
)
from karush.estimators.kernel_base import KernelClassifier
from karush.estimators.pair_spaces import build_full_gram, is_costly
from karush.estimators.pairwise import has_probabilities
from karush.estimators.solving import DualSolution, map_solves
from karush.estimators.svc import SVC
from karush.kernels.definitions import Kernel, KernelLike
from karush.models.model import Model

FOLD_BATCH_SIZE = 32  # so that leave-one-out does not hold every fold's solutions


class SVCCV(KernelClassifier):
    """`ks.SVC` with C, and optionally gamma, chosen by cross-validation.

    The results are those of GridSearchCV over `ks.SVC`. Each fold solves for increasing C, starting from the
    previous solution. After a refit it also has the methods and attributes of `best_estimator_`.

    Parameters
    ----------
    Cs : int or array-like, default 10
        The values of C, or how many to spread from 1e-4 to 1e4 on a log scale.
    gammas : array-like, optional
        The values of gamma; by default `gamma` alone.
    cv : int, splitter or list of splits, optional
        The folds; by default five stratified ones.
    scoring : str, callable, list or dict, optional
        One scorer, which may return a dict of scores, or several; by default the accuracy.
    refit : bool, str or callable, default True
        Whether to fit the best candidate on all rows; with several scorers, the name of the deciding
        one; or a function from `cv_results_` to the best index.
    error_score : float or "raise", default nan
        The score of a fit that has no solution or no certificate.
    return_train_score : bool, default False
        Whether to score the training rows too.
    kernel : str, Kernel or callable, default "rbf"
        "rbf", "linear", "poly", "sigmoid", "precomputed", a karush kernel, or a function of two sets of
        rows that returns their Gram matrix.
    degree : int, default 3
        The degree of "poly".
    gamma : float, "scale" or "auto", default "scale"
        The coefficient of "rbf", "poly" and "sigmoid": 1/(p·Var X) for "scale", and 1/p for "auto".
    coef0 : float, default 0.0
        The constant term of "poly" and "sigmoid".
    probability : bool, default False
        Whether to fit `predict_proba` by cross-validation, at five more solves per pair of classes.
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    cache_size : float, default 500
        Megabytes for the Gram matrix of each fold being solved, and for one that they share.
    class_weight : dict or "balanced", optional
        A factor on C for each class.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        Whether `decision_function` has a column per class or per pair of classes.
    break_ties : bool, default False
        Whether a tied vote goes to the larger score, and not to the earlier class.
    clip : bool, default False
        Whether to set the negative eigenvalues of an indefinite Gram matrix to zero. Otherwise the fits
        are only stationary points, and give a NotOptimalWarning.
    time_limit : float, optional
        Seconds for the search, and again for the refit.
    max_iter : int, default -1
        The most iterations of each solve, or −1 for no limit.

    Attributes
    ----------
    cv_results_ : dict
        Scores and times by candidate, as in GridSearchCV.
    best_params_ : dict
        The best candidate. Of equal scores, the first in the grid wins.
    best_index_ : int
        Its index in `cv_results_`.
    best_score_ : float
        Its mean test score.
    best_estimator_ : SVC
        Its fit on all rows.
    C_, gamma_ : float
        Its parameters.
    Cs_ : ndarray
        The values of C.
    n_splits_ : int
        The number of folds.
    scorer_ : callable or dict
        The scorer, or the scorers by name.
    multimetric_ : bool
        Whether there are several scorers.
    refit_time_ : float
        The seconds that the refit took.
    classes_ : ndarray of shape (k,)
        The sorted labels.

    Examples
    --------
    >>> import karush as ks
    >>> search = ks.SVCCV(Cs=[1, 10], cv=2).fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    >>> search.best_params_, search.best_score_
    ({'C': 1.0}, 1.0)
    """

    def __init__(
        self,
        *,
        Cs: int | Sequence[float] | Array = 10,
        gammas: Sequence[float | str] | Array | None = None,
        cv: Any = None,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-6,
        cache_size: float = 500,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        clip: bool = False,
        time_limit: float | None = None,
        max_iter: int = -1,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.clip = clip
        self.time_limit = time_limit
        self.max_iter = max_iter

    def fit(
        self,
        X: Matrix | ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> Self:
        """Score every candidate on every fold, each from a certified fit, and refit the best.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows; for a precomputed kernel, their Gram matrix.
        y : array-like of shape (n,)
            The labels.
        sample_weight : array-like of shape (n,), optional
            Each row's factor on C. Weight 2 is the same as two rows, and weight 0 as none.
        **metadata
            `groups`, for a splitter such as GroupKFold. With metadata routing enabled, whatever the splitter
            and the scorers request.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        NotCertifiedError
            If an answer could not be certified, or `time_limit` ran out.
        NoSolutionError
            If C is infinite and the problem then has no solution.
        """
        Cs, gammas = self._build_grid()
        scorer = self._validate_scoring()
        data = self._validate_training_data(X, y, sample_weight)
        rows = indexable(X)[0], np.ravel(np.asarray(y))
        weights = None if sample_weight is None else data.scatter_to_all_rows(data.weights)
        split_metadata, score_metadata = self._route_metadata("fit", scorer, weights, metadata)
        indices = np.arange(len(data.codes))
        folds = check_cv(self.cv, rows[1], classifier=True).split(*rows, **split_metadata)
        splits = [(indices[train], indices[test]) for train, test in folds]
        if not splits or not all(len(part) for split in splits for part in split):
            raise ValueError("cv must give at least one split, and each needs training rows and test rows.")
        shape = (len(Cs), len(gammas), len(splits))
        default_score = np.nan if self.error_score == "raise" else self.error_score
        metrics: dict[str, Array] = defaultdict(lambda: np.full(shape, default_score, dtype=float))
        metrics.update(fit_time=np.zeros(shape), score_time=np.zeros(shape))
        errors: list[Exception] = []
        uncertified: list[DualSolution] = []
        with enforce_time_limit(self.time_limit) as deadline:
            for g, gamma in enumerate(gammas):
                for s, (fold, fits) in enumerate(self._solve_folds(data, splits, Cs, gamma, deadline)):
                    errors += [fit.error for fit in fits if fit.error]
                    if errors and self.error_score == "raise":
                        raise errors[0]
                    uncertified += [a for fit in fits for a in fit.solutions if not a.certificate.optimal][:1]
                    for c, name, value in self._score_fold(
                        fold, fits, splits[s], scorer, *rows, score_metadata
                    ):
                        metrics[name][c, g, s] = value
        _report_failures(errors, int(np.prod(shape)))
        warn_unless_optimal(uncertified, self.max_iter)
        params = [
            {"C": C} | ({} if self.gammas is None else {"gamma": g}) for C in Cs.tolist() for g in gammas
        ]
        self.cv_results_ = build_cv_results(
            params, {k: v.reshape(len(params), -1) for k, v in metrics.items()}
        )
        self.Cs_ = Cs
        self.n_splits_ = len(splits)
        self.classes_ = data.classes
        names = [name.removeprefix("test_") for name in metrics if name.startswith("test_")]
        self.multimetric_ = names != ["score"]
        self._check_refit(names)
        self.scorer_: Any = getattr(scorer, "_scorers", scorer)
        self._select_best(X, rows[1], sample_weight)
        return self

    @available_if(has_probabilities)
    def predict_proba(self, X: Matrix | ArrayLike) -> Array:
        """Return the class probabilities of each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m, k)
            One column per class. The largest entry of a row is that of its predicted class.
        """
        return self._get_best_estimator().predict_proba(X)

    @available_if(has_probabilities)
    def predict_log_proba(self, X: Matrix | ArrayLike) -> Array:
        """Return the logarithms of the class probabilities.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m, k)
            One column per class.
        """
        return self._get_best_estimator().predict_log_proba(X)

    def score(
        self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **metadata: Any
    ) -> float:
        """Return the score of the best estimator by `scoring`.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.
        y : array-like of shape (m,)
            Their labels.
        sample_weight : array-like of shape (m,), optional
            Their weights, for a scorer that takes them.
        **metadata
            With metadata routing enabled, whatever the scorers request.

        Returns
        -------
        float
            The score; larger is better.
        """
        best = self._get_best_estimator()
        scorer = build_scorer(self.scoring)
        scores = scorer(best, X, y, **self._route_metadata("score", scorer, sample_weight, metadata)[1])
        return scores[self.refit] if self.multimetric_ else scores

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe where metadata goes: `sample_weight` to every fit, and to others what they request.

        Returns
        -------
        MetadataRouter
            With the routes to the splitter and the scorers.
        """
        to_scorer = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return (
            MetadataRouter(owner=self)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=build_scorer(self.scoring), method_mapping=to_scorer)
        )

    def _route_metadata(
        self, method: str, scorer: Callable[..., Any], weights: ArrayLike | None, metadata: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keyword arguments of the splitter and of the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, sample_weight=weights, **metadata)
            return routed.splitter.get("split", {}), routed.scorer.score
        if unexpected := metadata.keys() - ({"groups"} if method == "fit" else set()):
            raise TypeError(
                f"{method} got {', '.join(sorted(unexpected))}, which needs "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return {"groups": metadata.get("groups")}, get_default_metadata(scorer, weights)

    def __sklearn_is_fitted__(self) -> bool:
        return "cv_results_" in vars(self)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in vars(self):
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute {name!r}")

    def _get_best_estimator(self) -> SVC:
        check_is_fitted(self)
        if "best_estimator_" not in vars(self):
            raise AttributeError("With refit=False there is no model. Fit ks.SVC with best_params_.")
        return self.best_estimator_

    def _predict_with(self, convert: Callable[[Model, Array], Array], X: Matrix | ArrayLike) -> Array:
        return self._get_best_estimator()._predict_with(convert, X)

    def _create_svc(self, **changes: Any) -> SVC:
        shared = SVC().get_params().keys() & self.get_params(deep=False).keys()
        return SVC(**{name: getattr(self, name) for name in shared} | changes)

    def _build_grid(self) -> tuple[Array, list[Any]]:
        Cs: Any = self.Cs
        if isinstance(Cs, int | np.integer) and Cs > 0:
            Cs = np.logspace(-4, 4, Cs)
        gammas = [self.gamma] if self.gammas is None else self.gammas
        for name, values in (("Cs", Cs), ("gammas", gammas)):
            if np.ndim(values) != 1 or not len(values):
                raise ValueError(
                    f"{name} must be a list of values such as [0.1, 1, 10], but it is {values!r}."
                )
        if self.gammas is not None and isinstance(self.kernel, Kernel):
            raise ValueError('gammas needs a kernel given by name, such as kernel="rbf".')
        gammas = [g if isinstance(g, str) else positive("gamma", g, zero=True) for g in gammas]
        return np.array([positive("C", C, infinite=True) for C in Cs]), gammas

    def _validate_scoring(self) -> Callable[..., Any]:
        """The scorer, after checking the parameters that would otherwise fail only after the search."""
        scorer = build_scorer(self.scoring)
        self._check_refit(list(getattr(scorer, "_scorers", ["score"])))
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if self.error_score != "raise" and not isinstance(self.error_score, Real):
            raise ValueError(f'error_score must be a number or "raise", but it is {self.error_score!r}.')
        return scorer

    def _check_refit(self, names: list[str]) -> None:
        if names != ["score"] and self.refit and not callable(self.refit) and self.refit not in names:
            raise ValueError(f"With several scores, refit must be False or one of {', '.join(names)}.")

    def _solve_folds(
        self, data: Data, splits: list[tuple[Array, Array]], Cs: Array, gamma: float | str, deadline: Deadline
    ) -> Iterator[tuple[Fold, list[FoldResult]]]:
        svc = self._create_svc(gamma=gamma)
        svc.__dict__.update({k: v for k, v in vars(self).items() if k.endswith("_in_") or k == "_objects"})
        for batch in range(0, len(splits), FOLD_BATCH_SIZE):
            folds = [Fold(svc, data, train) for train, _ in splits[batch : batch + FOLD_BATCH_SIZE]]
            kernel = folds[0].kernel
            is_same_kernel = len(folds) > 1 and all(
                fold.kernel == kernel for fold in folds
            )  # "scale" is per fold
            shared = (
                is_same_kernel
                and is_costly(kernel, data)
                and len(data.codes) ** 2 <= svc._get_cache_entry_count()
            )
            full_gram = build_full_gram(kernel, data).get_block() if shared else None
            solve_fold = partial(Fold.solve, Cs=Cs, full_gram=full_gram, deadline=deadline)
            solve_count = len(folds) * len(Cs) * math.comb(len(data.classes), 2)
            fits = map_solves(solve_fold, folds, kernel, solve_count, 2 * len(data.y) / len(data.classes))
            yield from zip(folds, fits, strict=True)

    def _score_fold(
        self,
        fold: Fold,
        fits: list[FoldResult],
        split: tuple[Array, Array],
        scorer: Callable[..., Any],
        X: Matrix | ArrayLike,
        y: Array,
        metadata: dict[str, Any],
    ) -> Iterator[tuple[int, str, float]]:
        """(candidate, metric, value). Scorers are users' code, so they run on the caller's thread."""
        yield from ((c, "fit_time", fit.seconds) for c, fit in enumerate(fits))
        solved = {c: fit for c, fit in enumerate(fits) if not fit.error}
        parts = {"train": split[0]} if self.return_train_score else {}
        is_accuracy = self.scoring is None or self.scoring == "accuracy"
        for part, rows in ({"test": split[1]} | parts if solved else {}).items():
            start_time = time.perf_counter()
            labels = y[rows]
            row_metadata = _check_method_params(X, metadata, rows)
            scored_X = None if is_accuracy else _safe_indexing(X, rows)
            decision_values = fold.compute_decision_values(list(solved.values()), rows)
            for (c, fit), f in zip(solved.items(), decision_values, strict=True):
                if is_accuracy:
                    yield (
                        c,
                        f"{part}_score",
                        fold.compute_accuracy(f, labels, row_metadata.get("sample_weight")),
                    )
                else:
                    svc = fold.build_estimator(fit, scored_X, f)
                    scores = scorer(svc, scored_X, labels, **row_metadata)
                    for name, score in (scores if isinstance(scores, dict) else {"score": scores}).items():
                        yield c, f"{part}_{name}", score
                if part == "test":
                    yield c, "score_time", time.perf_counter() - start_time
                start_time = time.perf_counter()

    def _select_best(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        results = self.cv_results_
        name = self.refit if self.multimetric_ else "score"
        if callable(self.refit):
            self.best_index_ = int(self.refit(results))
        elif name:
            self.best_index_ = int(results[f"rank_test_{name}"].argmin())
            self.best_score_ = float(results[f"mean_test_{name}"][self.best_index_])
        else:
            return
        self.best_params_ = results["params"][self.best_index_]
        self.C_ = self.best_params_["C"]
        self.gamma_ = self.best_params_.get("gamma", self.gamma)
        if self.refit:
            start_time = time.perf_counter()
            self.best_estimator_ = self._create_svc(**self.best_params_).fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - start_time
            self.classes_ = self.best_estimator_.classes_


def _report_failures(errors: list[Exception], fit_count: int) -> None:
    if len(errors) == fit_count:
        raise errors[0]
    if errors:
        message = f"{len(errors)} of {fit_count} fits failed, and got error_score. The first: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
