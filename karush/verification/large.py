"""Check a form on data too large to solve quickly: by substitution, and if that fails, by solving."""

from dataclasses import replace

import numpy as np

from karush.core.errors import NoSolutionError
from karush.duality.families import Margin
from karush.formulations import Formulation, SlackBudget
from karush.models.solution import SolverStats
from karush.solvers.auto import find_best_attempt
from karush.verification.answers import Answer, find_disagreement
from karush.verification.diagnosis import CheckedForm, check_form, describe_timeout
from karush.verification.report import (
    CERTIFIED,
    SUBSTITUTED,
    UNDECIDED,
    WRONG,
    FormulationResult,
    build_no_solution_result,
    build_result,
)
from karush.verification.sampling import sample_weights
from karush.verification.substitution import check_substitution, solve_family
from karush.verification.trials import Settings

SAMPLE_SIZE = 150


def check_large_form(
    form: Formulation, reference: Answer, settings: Settings, can_solve: bool
) -> CheckedForm:
    """As `check_form`. The declaration is solved on all rows only as a last resort, and if `can_solve`."""
    with settings.suppress_timeout():
        try:
            optimum = solve_family(form, reference, settings)
        except NoSolutionError as error:
            return build_no_solution_result(form, error), None
        if optimum and find_disagreement(optimum, reference):  # its parameters state another problem
            return build_result(form, SolverStats("native", ""), CERTIFIED, "", optimum, reference), optimum
        if optimum and (answer := check_substitution(optimum, reference, settings)):
            return build_result(form, SolverStats(SUBSTITUTED, ""), CERTIFIED, "", answer, reference), answer
        if result := _find_mistake_in_sample(form, reference, settings):
            return result, None
    if can_solve:
        return check_form(form, reference, settings)
    reason = "its KKT conditions were not confirmed at the certified point, and it is too large to solve"
    reason = describe_timeout(settings.deadline) if settings.deadline.expired else reason
    return FormulationResult(form, SUBSTITUTED, "", UNDECIDED, reason), None


def _find_mistake_in_sample(
    form: Formulation, reference: Answer, settings: Settings
) -> FormulationResult | None:
    primal = reference.form
    X, y, weights = reference.family.data.to_arrays()
    rows = np.flatnonzero(weights)
    weights = weights.copy()
    weights[rows] *= sample_weights(reference.family.data.codes[rows], SAMPLE_SIZE)
    data = primal.data(X, y, weights)
    family = primal.family(primal.space(data), data)
    try:
        best = find_best_attempt(primal, family, settings.tol, settings.deadline, None, fallback=False)
    except NoSolutionError:
        return None
    if best is None or not best.optimal:
        return None
    sample = Answer.from_point(primal, family, best.certified, None)
    if isinstance(form, SlackBudget) and isinstance(family, Margin):  # a budget belongs to its data
        form = replace(form, budget=sample.compute_budget())
    elif "budget" in form.get_regularization():
        return None
    result, _ = check_form(form, sample, settings)
    if result.outcome != WRONG:
        return None
    reason = f"on a sample of {len(data.active_indices)} rows, {result.reason}"
    return FormulationResult(form, result.solver, result.status, WRONG, reason)
