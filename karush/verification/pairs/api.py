"""`ks.verify` for two CVXPY problems, or for two functions that build them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.deadline import Deadline
from karush.core.warning_filters import suppress_warnings
from karush.verification.pairs.instances import (
    ProblemSource,
    build_problems,
    generate_data_instances,
    generate_parameter_instances,
)
from karush.verification.pairs.report import OptimalValue, PairVerification
from karush.verification.pairs.rewrites import drop_implied_sign, square_norm
from karush.verification.pairs.sides import Orientation, Side
from karush.verification.pairs.verdict import Family, build_report, decide_verdict
from karush.verification.report import EQUIVALENT, INCONCLUSIVE, NOT_EQUIVALENT

UNDECIDED_VALUE = OptimalValue("undecided", np.nan, -np.inf, np.inf)


def verify_pair(
    sources: Sequence[ProblemSource], args: Sequence[Any], data: Any, tol: float, deadline: Deadline
) -> PairVerification:
    if args and data is not None and not isinstance(data, Mapping):
        raise ValueError("Give the functions' positional arguments after them or as data=, not both.")
    if (args or data is not None) and not any(map(callable, sources)):
        raise ValueError(
            "Data is for functions that build the problems, and two finished problems were given."
        )
    keywords = data if isinstance(data, Mapping) else {}
    if data is not None and not isinstance(data, Mapping):
        args = data if isinstance(data, tuple | list) else (data,)
    problems = build_problems(sources, args, keywords)
    first, second = _build_sides(*problems, tol=tol)
    with deadline, np.errstate(all="ignore"), suppress_warnings():
        try:
            report = _compare_sides(first, second)
            if not report.equivalent:
                return report
            descriptions = []
            instances = chain(
                generate_parameter_instances(*problems), generate_data_instances(sources, args, keywords)
            )
            for description, *others in instances:
                other = _compare_sides(*_build_sides(*others, tol=tol))
                if other.verdict == NOT_EQUIVALENT:
                    reason = f"the problems agree as given, but not with {description}. There, {other.reason}"
                    return replace(other, reason=reason, primal=report.primal, dual=report.dual)
                descriptions += [description] * other.equivalent
        except TimeoutError:
            if not deadline.expired:
                raise
            return build_timeout_report(first, second, deadline)
    scope = (
        f"The same holds with {' and with '.join(descriptions)}."
        if descriptions
        else "No other data was tested."
    )
    return replace(report, reason=f"{report.reason} {scope}")


def build_timeout_report(first: Side, second: Side, deadline: Deadline) -> PairVerification:
    """With the values that were bounded before the deadline."""
    primal, dual = (
        side.optimal_value if "interval" in vars(side) else UNDECIDED_VALUE for side in (first, second)
    )
    reason = f"the time limit of {deadline.limit:g} s ran out before the comparison was complete."
    return PairVerification(INCONCLUSIVE, reason, primal, dual, first.tol)


def _build_sides(*problems: cp.Problem, tol: float) -> tuple[Side, Side]:
    return Side("the first problem", problems[0], tol), Side("the second problem", problems[1], tol)


def _compare_without_implied_sign(first: Side, second: Side) -> PairVerification | None:
    """None unless one problem has such a constraint, and the other is the dual of the rest."""
    for side, other in ((first, second), (second, first)):
        relaxed = drop_implied_sign(side)
        if relaxed is None or not (orientation := Orientation(relaxed, other, True)).compare_values():
            continue
        if orientation.complete_trial and (
            report := build_report(decide_verdict([[orientation]]), first, second)
        ):
            convention = (
                f"{side.name.capitalize()} has a sign constraint that the other does not dualise. "
                "It was left out, because no point that violates it is better than the feasible point 0."
            )
            return replace(report, conventions=[convention, *report.conventions])
    return None


def _compare_sides(first: Side, second: Side) -> PairVerification:
    if relaxed_report := _compare_without_implied_sign(first, second):
        return relaxed_report
    finding = decide_verdict(_list_families(first, second))
    report = build_report(finding, first, second)
    squared = [square_norm(side) for side in (first, second)]
    if finding.verdict == EQUIVALENT or squared.count(None) != 1:
        return report
    sides = (squared[0] or first, squared[1] or second)
    families = [family for family in _list_families(*sides) if any(each.complete_trial for each in family)]
    if not families or not (other := build_report(decide_verdict(families), *sides)).equivalent:
        return report
    name = "first" if squared[0] else "second"
    other = replace(other, primal=report.primal, dual=report.dual)
    if other.relation == "dual":
        cause = f"The {name} problem minimises a norm, and the other is the dual for the squared norm."
        return replace(report, diagnosis=[cause]) if report.verdict == NOT_EQUIVALENT else report
    convention = (
        f"The {name} problem minimises a norm. It was compared as ½‖·‖², which has the same minimiser."
    )
    return replace(
        other, reason=f"with the norm squared, {other.reason}", conventions=[convention, *other.conventions]
    )


def _list_families(first: Side, second: Side) -> list[Family]:
    """The relation that the optimal values suggest comes first."""
    is_swapped = first.sign < 0 < second.sign and not first.problem.objective.expr.is_affine()
    primal, dual = (second, first) if is_swapped else (first, second)
    duals = [Orientation(primal, dual, True), Orientation(dual, primal, True)]
    reformulations = [Orientation(first, second, False), Orientation(second, first, False)]
    product = first.interval.value * second.interval.value
    is_reformulation = first.sign == second.sign and not product <= 0
    return [reformulations, duals] if is_reformulation else [duals, reformulations]
