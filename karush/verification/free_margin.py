"""Compare a form whose margins lie at f = ±ρ with a reference whose margins lie at ±1."""

from collections.abc import Callable
from dataclasses import replace

from karush.core.errors import NoSolutionError
from karush.duality.candidate import Candidate
from karush.duality.families import Margin
from karush.formulations import Formulation
from karush.solvers.certification import certify
from karush.verification.answers import Answer
from karush.verification.diagnosis import CheckedForm
from karush.verification.report import (
    CERTIFIED,
    UNDECIDED,
    WRONG,
    FormulationResult,
    build_no_solution_result,
)
from karush.verification.substitution import solve_family
from karush.verification.trials import MIN_DIAGNOSED_ERROR, Settings

type FormCheck = Callable[[Formulation, Answer, Settings], CheckedForm]


def check_in_own_units(
    check: FormCheck, form: Formulation, reference: Answer, settings: Settings
) -> CheckedForm:
    """`check`, also for a ν-SVM beside a soft margin: their optimal values differ even if they agree.

    So its declaration is checked against its own optimum, and that, divided by ρ, against the reference.
    """
    if "nu" not in form.get_regularization() or not isinstance(reference.family, Margin):
        return check(form, reference, settings)
    own = None
    try:
        with settings.suppress_timeout():
            own = solve_family(form, reference, settings)
    except NoSolutionError as error:
        return build_no_solution_result(form, error), None
    if own is None or own.family.space is not reference.family.space:
        reason = "its solution was not found, or has another kernel than the reference"
        return FormulationResult(form, "native", "", UNDECIDED, reason), None
    result, _ = check(form, own, settings)
    if result.outcome != CERTIFIED:
        return result, None
    point = own.family.to_reported_point(own.certified).point
    certified = certify(reference.family, Candidate(point.beta, point.b), settings.tol, settings.deadline)
    answer = Answer.from_point(form, reference.family, certified, reference)
    result = replace(result, objective=answer.primal, distance=answer.compute_distance(reference))
    if answer.is_certified:
        return result, answer
    is_worse = answer.primal > reference.upper + max(settings.tol, MIN_DIAGNOSED_ERROR) * reference.scale
    reason = (
        f"its solution, divided by ρ, {'is not' if is_worse else 'was not shown to be'} optimal for "
        f"{reference.form}: the objective is {answer.primal:.10g} against {reference.objective:.10g}"
    )
    return replace(result, outcome=WRONG if is_worse else UNDECIDED, reason=reason), None
