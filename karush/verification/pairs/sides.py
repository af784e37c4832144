"""A problem with its bounds, its model and its derived dual, and the ways to compare two problems."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp

from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization.api import dualize
from karush.duality.generic.dualization.result import Dual
from karush.duality.generic.expressions import flatten_expression
from karush.duality.generic.formatting import format_briefly
from karush.duality.generic.naming import get_constraint_names, get_variable_names
from karush.verification.pairs.bounds import Interval, compute_interval
from karush.verification.pairs.comparison import Trial, find_alignments
from karush.verification.pairs.expressions import group_by_structure
from karush.verification.pairs.model import Model
from karush.verification.pairs.reading import read_model
from karush.verification.pairs.report import OptimalValue

MIN_PROBE_TOL = 1e-6


@dataclass(frozen=True, eq=False)
class Side:
    """One of the user's problems, which is only read. `name` is a phrase such as "the first problem"."""

    name: str
    problem: cp.Problem
    tol: float

    @property
    def sign(self) -> float:
        return -1.0 if isinstance(self.problem.objective, cp.Maximize) else 1.0

    @cached_property
    def interval(self) -> Interval:
        return compute_interval(self.problem, self.tol / 10)

    @property
    def optimal_value(self) -> OptimalValue:
        bounds = self.interval.transform(self.sign)
        is_tight = bounds.upper - bounds.lower <= self.tol * bounds.magnitude
        statuses = {math.inf: "infeasible", -math.inf: "unbounded"}
        status = statuses.get(self.interval.value, "optimal" if is_tight else "undecided")
        return OptimalValue(status, bounds.value, bounds.lower, bounds.upper)

    @cached_property
    def model(self) -> Model | None:
        try:
            return read_model(self.problem)
        except UnsupportedProblemError:
            return None

    @cached_property
    def dual_model(self) -> Model | None:
        try:
            dual = dualize(self.problem)
            return read_model(dual.problem, list(_generate_multipliers(dual))) if self.model else None
        except UnsupportedProblemError:
            return None


def _generate_multipliers(dual: Dual) -> Iterator[tuple[str, cp.Expression]]:
    """Each dual variable by its meaning. Those of a loop's constraints or terms are stacked."""
    constraints = dual.primal.constraints
    names = get_variable_names(dual.primal)
    titles = [
        f"{title} `{format_briefly(constraint, names)}`"
        for title, constraint in zip(get_constraint_names(dual.primal), constraints, strict=True)
    ]
    plain = [i for i, multiplier in enumerate(dual.multipliers) if not isinstance(multiplier, list)]
    sources = [constraints[i] for i in plain]
    yield from _generate_groups("multiplier", [(titles[i], dual.multipliers[i]) for i in plain], sources)
    for title, multiplier in zip(titles, dual.multipliers, strict=True):
        if isinstance(multiplier, list):
            yield from ((f"part {i} of the multiplier of {title}", part) for i, part in enumerate(multiplier))
    auxiliary = [(f"the {each.description}", each.expression) for each in dual.auxiliary]
    yield from _generate_groups("dual variable", auxiliary, [each.source for each in dual.auxiliary])


def _generate_groups(
    noun: str, named: list[tuple[str, cp.Expression]], sources: list
) -> Iterator[tuple[str, cp.Expression]]:
    def stack_members(indices: list[int]) -> tuple[str, cp.Expression]:
        name = f"the {noun}s of {named[indices[0]][0]} and of {len(indices) - 1} more"
        return name, cp.hstack([flatten_expression(named[i][1]) for i in indices])

    groups = group_by_structure(sources, 2)
    for group in groups:
        if len(group) <= 8:
            yield from ((f"the {noun} of {named[i][0]}", named[i][1]) for i in group)
        if len(group) > 1:
            yield stack_members(group)
    if len(groups) > 1:
        yield stack_members(list(range(len(named))))


@dataclass(frozen=True, eq=False)
class Orientation:
    """`candidate` is compared with the dual of `source`, or with `source` itself."""

    source: Side
    candidate: Side
    is_dual: bool

    @property
    def reference_name(self) -> str:
        return f"the derived dual of {self.source.name}" if self.is_dual else self.source.name

    @property
    def probe_tol(self) -> float:
        return max(10 * self.source.tol, MIN_PROBE_TOL)

    @cached_property
    def models(self) -> tuple[Model, Model] | None:
        """The reference and the candidate; None unless both were read and the reference is DCP."""
        reference = self.source.dual_model if self.is_dual else self.source.model
        if reference is None or reference.blocks is None or self.candidate.model is None:
            return None
        return reference, self.candidate.model

    @cached_property
    def trials(self) -> list[Trial]:
        return find_alignments(*self.models, self.probe_tol) if self.models else []

    @property
    def complete_trial(self) -> Trial | None:
        return self.trials[0] if self.trials and self.trials[0].is_complete else None

    def compare_values(self, scale: float = 1.0, offset: float = 0.0) -> bool | None:
        """Whether, by their bounds, candidate = scale·reference + offset for the two minima."""
        expected = self.source.interval.transform(-scale if self.is_dual else scale)
        actual = self.candidate.interval
        tolerance = self.source.tol * max(expected.magnitude, actual.magnitude)
        return expected.transform(1.0, offset).compare_with(actual, tolerance)
