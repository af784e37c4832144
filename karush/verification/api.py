"""`ks.verify`: choose the forms, check each against a reference, and compare their answers."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import combinations
from typing import Any, overload

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from karush.core import parameters
from karush.core.arrays import Matrix, is_sparse
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.duality.families import Margin
from karush.formulations import (
    Declaration,
    Formulation,
    Penalized,
)
from karush.io.record_numbers import find_record_number_column
from karush.kernels.definitions import KernelLike, as_kernel
from karush.kernels.spaces import FeatureSpace, Space
from karush.models.solution import Solution, SolverStats
from karush.solvers.auto import find_best_attempt
from karush.solvers.certification import polish
from karush.solvers.solving import check_tol, lam_from_budget
from karush.solvers.table import Options, Solver, get_solver
from karush.verification.answers import Answer, find_disagreement
from karush.verification.derived import DerivedDual
from karush.verification.diagnosis import CheckedForm, check_form, describe_failure, describe_timeout
from karush.verification.forms import (
    FormLike,
    check_targets,
    find_variant_reference,
    instantiate_form,
    resolve_regularization,
    select_forms,
    validate_forms,
)
from karush.verification.free_margin import FormCheck, check_in_own_units
from karush.verification.large import check_large_form
from karush.verification.pairs.api import verify_pair
from karush.verification.pairs.instances import ProblemSource
from karush.verification.pairs.report import PairVerification
from karush.verification.report import (
    CERTIFIED,
    EQUIVALENT,
    INCONCLUSIVE,
    NOT_EQUIVALENT,
    SUBSTITUTED,
    UNDECIDED,
    WRONG,
    FormulationResult,
    Verification,
    build_result,
)
from karush.verification.trials import Settings

# Entries in the rows that each form is declared on.
MIN_SUBSTITUTED_ENTRIES = 250_000  # above this, a form is checked at the certified point before it is solved
MAX_SOLVED_ENTRIES = 10_000_000
MAX_DECLARED_ENTRIES = 36_000_000


@overload
def verify(
    X: ProblemSource,
    y: ProblemSource,
    *args: Any,
    data: Any = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
) -> PairVerification: ...


@overload
def verify(
    X: Formulation,
    y: Matrix,
    targets: ArrayLike | None = None,
    /,
    *,
    weights: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Options | None = None,
) -> Verification: ...


@overload
def verify(
    X: Matrix,
    y: ArrayLike | None = None,
    *,
    lam: float | None = None,
    kernel: KernelLike = "linear",
    loss: str = "hinge",
    ridge: float | None = None,
    weights: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Options | None = None,
    forms: FormLike | Iterable[FormLike] | None = None,
) -> Verification: ...


def verify(
    X: Any,
    y: Any = None,
    *args: Any,
    data: Any = None,
    lam: float | None = None,
    kernel: KernelLike = "linear",
    loss: str = "hinge",
    ridge: float | None = None,
    weights: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Options | None = None,
    forms: FormLike | Iterable[FormLike] | None = None,
) -> Verification | PairVerification:
    """Check that a primal and a dual agree: two CVXPY problems, or karush's own forms on data.

    ``verify(primal, dual)`` bounds both optimal values, matches the variables of one problem to the Lagrange
    multipliers or the variables of the other, and compares the two under perturbations of the objective. It
    changes neither problem. ``verify(build_primal, build_dual, *args)`` also repeats that on perturbed data.

    ``verify(X, y)`` solves each form from its own CVXPY declaration, and compares the certified answers.
    The problem is min ½‖β‖² + lam·Σwᵢ·loss(yᵢf(xᵢ)). The answers are compared unpolished, because
    polishing would repair the answer to a wrong declaration. On large data (above 500 rows with a kernel),
    unless a solver is named, it checks each declaration's own KKT conditions at the certified point instead.

    ``verify(formulation, X, y)`` does the same for one formulation and the dual that `ks.dualize` derives.

    Parameters
    ----------
    X : cvxpy.Problem, callable, Formulation, or array-like or sparse matrix of shape (n, p)
        The primal, or a function that returns it, alone or in a tuple. Or the rows, or the Gram matrix for
        a precomputed kernel. Or a formulation, which the data follows.
    y : cvxpy.Problem, callable or array-like of shape (n,)
        The dual or another primal form, or a function that returns it. Or labels of two classes; the
        logistic loss takes more.
    *args
        The arguments of the two functions.
    data : tuple or dict, optional
        The positional or keyword arguments of the two functions. Of the parameters below, only `tol` and
        `time_limit` apply to two problems.
    lam : float, optional
        The coefficient of the loss: 1 by default, and ``inf`` for the hard margin.
    kernel : Kernel, str or callable, default "linear"
        The kernel.
    loss : {"hinge", "logistic"}, default "hinge"
        The loss.
    ridge : float, optional
        In place of `lam`: ridge = 1/(2·lam).
    weights : array-like of shape (n,), optional
        Non-negative row weights.
    solver : str, default "auto"
        A CVXPY solver. Clarabel solves the forms that it cannot take.
    tol : float, default 1e-6
        The relative gap that certifies a form, or the relative accuracy of two problems' optimal values.
    time_limit : float, optional
        Seconds for the whole run. Forms that are left by then are undecided.
    options : dict, optional
        Options of the named `solver`.
    forms : Formulation, its class, or a list of them, optional
        The forms to check in place of the usual ones. A class gets `lam`, `ridge`, `budget` and `kernel`
        from this call, and an instance keeps its own. If all are variants such as `NuMargin`, the first is
        the reference, and its derived dual is added.

    Returns
    -------
    Verification or PairVerification
        The `verdict` ("equivalent", "not equivalent" or "inconclusive"), its `reason`. For data, a result
        for each form in `lines`, and the `solution` recovered from the dual. For two problems, their optimal
        values, the `matches` of their variables, the `conventions` and the `diagnosis`.

    Raises
    ------
    NoSolutionError
        If the problem has no solution, such as a hard margin between overlapping classes.
    ValueError
        If an argument is invalid, or the data is too large to declare in CVXPY.

    Examples
    --------
    >>> import karush as ks
    >>> report = ks.verify([[0], [1], [3], [4]], [0, 0, 1, 1], lam=10)
    >>> report.verdict, report.beta.round(6), report.support
    ('equivalent', array([1.]), array([1, 2]))

    >>> import cvxpy as cp
    >>> x = cp.Variable(name="x")
    >>> lam = cp.Variable(name="lam", nonneg=True)
    >>> primal = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    >>> report = ks.verify(primal, cp.Problem(cp.Maximize(lam - cp.square(lam) / 4)))
    >>> print(report.verdict, "-", report.matches[0])
    equivalent - lam is the multiplier of constraint 0 `x >= 1`
    """
    if isinstance(X, type) and issubclass(X, Formulation):
        raise ValueError(f"Pass an instance of the formulation, with its parameters: {X.__name__}(...).")
    limit = None if time_limit is None else parameters.positive("time_limit", time_limit, infinite=True)
    if _is_problem_source(X) or _is_problem_source(y):
        given = (lam, ridge, weights, options, forms)
        if any(value is not None for value in given) or (kernel, loss, solver) != ("linear", "hinge", "auto"):
            raise ValueError(
                "Two problems take only data, tol and time_limit. Pass other keywords as data={...}."
            )
        return verify_pair((X, y), args, data, check_tol(tol), Deadline(limit))
    settings = Settings(_get_named_solver(solver, options), options, check_tol(tol), Deadline(limit))
    if isinstance(X, Formulation):
        if (
            len(args) > 1
            or any(v is not None for v in (data, lam, ridge, forms))
            or (kernel, loss) != ("linear", "hinge")
        ):
            raise ValueError(
                "ks.verify(formulation, X, y) takes the problem's parameters from the formulation."
            )
        return _verify_formulation(X, X.data(y, args[0] if args else None, weights), settings)
    if args or data is not None:
        raise ValueError("Further arguments and data= are for two functions that build CVXPY problems.")
    loss = parameters.check_choice("loss", loss, ("hinge", "logistic"))
    arguments: dict[str, Any] = {**resolve_regularization(lam, ridge), "kernel": as_kernel(kernel)}
    requested_forms = [] if forms is None else validate_forms(forms)
    if primal := find_variant_reference(requested_forms, arguments):
        requested_forms.append(DerivedDual.of(primal))
        return _verify_forms(primal, requested_forms, arguments, primal.data(X, y, weights), settings)
    has_softmax = loss == "logistic" and arguments["ridge"] > 0
    data = Data.from_arrays(X, y, weights, target_type="multiclass" if has_softmax else "binary")
    primal, default_forms = select_forms(loss, len(data.classes), **arguments)
    return _verify_forms(primal, requested_forms or default_forms, arguments, data, settings)


def _verify_formulation(form: Formulation, data: Data, settings: Settings) -> Verification:
    primal = form
    if budget := form.get_regularization().get("budget"):  # the common units are those of the penalised form
        X, y, weights = data.to_arrays()
        lam = lam_from_budget(X, y, budget=budget, kernel=form.kernel, weights=weights)
        if not lam:
            raise ValueError(f"{form} has the solution β = 0, which no Penalized has. Use a smaller budget.")
        primal = Penalized(lam=lam, kernel=form.kernel)
    elif budget == 0:
        primal = Penalized(lam=math.inf, kernel=form.kernel)
    return _verify_forms(primal, [form, DerivedDual.of(form)], {}, data, settings)


def _verify_forms(
    primal: Formulation, forms: list[FormLike], arguments: dict[str, Any], data: Data, settings: Settings
) -> Verification:
    with settings.deadline as deadline:
        best = None
        with settings.suppress_timeout():
            space, entry_count = _build_space(primal, data, settings)
            family = primal.family(space, data)
            best = find_best_attempt(primal, family, settings.tol, deadline, None, fallback=True)
        if best is None or not np.isfinite(best.certified.g).all():
            reason = describe_timeout(deadline) if deadline.expired else "no solver gave a reference answer"
            results = [FormulationResult(primal, "auto", "", UNDECIDED, reason)]
            return Verification(INCONCLUSIVE, _join_reasons(results), tuple(results), None, settings.tol)
        reference = Answer.from_point(primal, family, best.certified, None)
        solution = Solution.from_point(primal, family, best.certified, best.run)
        outcome = CERTIFIED if best.optimal else UNDECIDED
        reason = "" if best.optimal else describe_failure(best.run, reference, settings)
        reference_result = build_result(primal, best.run, outcome, reason, reference, reference)
        arguments = arguments | ({"budget": reference.compute_budget()} if isinstance(family, Margin) else {})
        problems = [instantiate_form(form, arguments) for form in forms]
        for form in problems:
            check_targets(form, primal, data)
        check: FormCheck = check_form
        if entry_count > MIN_SUBSTITUTED_ENTRIES and not settings.solver:
            check = partial(check_large_form, can_solve=entry_count <= MAX_SOLVED_ENTRIES)
        checked = [check_in_own_units(check, form, reference, settings) for form in problems]
        recovered = _recover_from_dual(checked, reference, settings) or (solution if best.optimal else None)
    checked.append((reference_result, reference if best.optimal else None))
    verdict, reason = _decide_verdict(checked)
    if verdict == INCONCLUSIVE and not deadline.expired:
        reason += _describe_record_numbers(data)
    return Verification(verdict, reason, tuple(line for line, _ in checked), recovered, settings.tol)


def _describe_record_numbers(data: Data) -> str:
    if (index := find_record_number_column(data.X)) is None:
        return ""
    name = repr(data.columns[index]) if data.columns else f"{index} (from 0)"
    return f" Column {name} looks like record numbers. If so, leave it out (--ignore)."


def _is_problem_source(value: object) -> bool:
    """Whether `value` is a function, or is or holds a CVXPY problem."""
    items = value if isinstance(value, tuple) else (value,)
    return callable(value) or any(isinstance(item, cp.Problem | Declaration) for item in items)


def _get_named_solver(name: str, options: Options | None) -> Solver | None:
    if str(name).lower() == "native":
        raise ValueError('native does not read CVXPY declarations, which verify tests. Use solver="auto".')
    if str(name).lower() != "auto":
        return get_solver(name)
    if options:
        raise ValueError("options belong to one CVXPY solver, so name it with solver=.")
    return None


def _build_space(primal: Formulation, data: Data, settings: Settings) -> tuple[Space, int]:
    """The space and the size of a declaration. One too large is refused before the kernel is checked."""
    n = len(data.active_indices)
    space = primal.space(data) if primal.kernel.count_features(data.X.shape[1]) < math.inf else None
    entry_count = n**2
    if isinstance(space, FeatureSpace):
        entry_count = space.Phi.nnz if is_sparse(space.Phi) else min(entry_count, space.Phi.size)
    entry_count *= len(data.classes) if len(data.classes) > 2 else 1
    limit = MAX_SOLVED_ENTRIES if settings.solver else MAX_DECLARED_ENTRIES
    if entry_count > limit:
        raise ValueError(
            f"verify would declare each form on {entry_count:,} numbers for these {n:,} rows, and its limit "
            f"is {limit:,}. Verify a sample of the rows (--sample 500), or use ks.solve "
            "(karush solve), which certifies one form on all of them."
        )
    return space or primal.space(data), entry_count


def _recover_from_dual(checked: list[CheckedForm], reference: Answer, settings: Settings) -> Solution | None:
    """β, β₀ and the support vectors from a dual form's α, polished now that the comparison is over."""
    for result, answer in reversed(checked):
        if (
            answer
            and answer.form.is_dual
            and result.solver != SUBSTITUTED
            and not find_disagreement(answer, reference)
        ):
            with settings.suppress_timeout():
                polished = polish(answer.family, answer.certified, settings.deadline)
                if polished.certificate.optimal:
                    stats = SolverStats(f"{result.solver}, polished", result.status)
                    form = answer.form.primal if isinstance(answer.form, DerivedDual) else answer.form
                    return Solution.from_point(form, answer.family, polished, stats)
    return None


def _decide_verdict(checked: list[CheckedForm]) -> tuple[str, str]:
    results = [result for result, _ in checked]
    if wrong := [result for result in results if result.outcome == WRONG]:
        return NOT_EQUIVALENT, _join_reasons(wrong)
    # The reference comes first, so that a form that disagrees is named beside it.
    for first, second in combinations([answer for _, answer in reversed(checked) if answer], 2):
        if evidence := find_disagreement(second, first):
            return NOT_EQUIVALENT, f"{second.form} and {first.form} are both certified, but {evidence}."
    if undecided := [result for result in results if result.outcome == UNDECIDED]:
        return INCONCLUSIVE, _join_reasons(undecided)
    if substituted := [type(result.form).__name__ for result in results if result.solver == SUBSTITUTED]:
        names = ", ".join(dict.fromkeys(substituted))
        return EQUIVALENT, (
            f"every form is certified, and they agree. Not solved anew: {names}, "
            "whose own KKT conditions hold at the certified point."
        )
    return EQUIVALENT, "every form is certified, and they agree."


def _join_reasons(results: list[FormulationResult]) -> str:
    """Forms with the same reason share a sentence."""
    names: dict[str, dict[str, None]] = {}
    for result in results:
        names.setdefault(result.reason, {})[type(result.form).__name__] = None
    return " ".join(f"For {', '.join(forms)}, {reason}." for reason, forms in names.items())
