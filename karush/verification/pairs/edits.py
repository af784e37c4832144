"""The errors that a diagnosis tests: corrections of the candidate, and removals from the reference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from karush.duality.generic.expressions import split_terms
from karush.verification.pairs.model import Constraint, LinearConstraint, Model, NonlinearConstraint

MAX_SINGLE_ROWS = 8  # in a longer constraint, only the ends and the suspected rows are tested alone
MAX_EDITED_VARIABLES = 6
REPLACEMENT_TIER = 2

type RowIndex = tuple[LinearConstraint, int]
type Pair = tuple[Model, Model]  # the reference and the candidate


@dataclass(frozen=True, eq=False)
class Edit:
    """`edit_model` and `describe` take the edit's parameter, which is ignored if `start` is None.

    The description follows the name of the candidate, as in "the second problem has ...".
    """

    edit_model: Callable[[float], Pair]
    describe: Callable[[float], str]
    start: float | None = None  # the parameter that changes nothing
    target: object = None  # if removing it is a correction, no other edit of it is tested


def generate_tiers(
    reference: Model, candidate: Model, reference_name: str, suspects: set[RowIndex]
) -> Iterator[list[Edit]]:
    """Edits of a whole term or constraint, then of a row or a range, then replacements."""
    generator = _EditGenerator(reference, candidate, reference_name)
    yield [*generator.generate_removals(), *generator.generate_corrections()]
    yield [*generator.generate_two_sided_edits(), *generator.generate_row_edits(suspects)]
    yield list(generator.generate_replacements())


def _replace_constraint(model: Model, old: Constraint, *new: Constraint) -> Model:
    return replace(model, constraints=(*(c for c in model.constraints if c is not old), *new))


def _scale_terms(model: Model, indices: list[int], factor: float) -> Model:
    return replace(
        model, weights=tuple(w * factor if i in indices else w for i, w in enumerate(model.weights))
    )


def _remove_row(model: Model, constraint: LinearConstraint, row: int) -> Model:
    rows = np.delete(np.arange(len(constraint.offset)), row)
    shorter = replace(constraint, matrix=constraint.matrix[rows], offset=constraint.offset[rows])
    return _replace_constraint(model, constraint, shorter)


def _list_single_rows(model: Model, suspects: set[RowIndex]) -> list[RowIndex]:
    return [
        (constraint, row)
        for constraint in model.constraints
        if isinstance(constraint, LinearConstraint) and (count := len(constraint.offset)) > 1
        for row in range(count)
        if count <= MAX_SINGLE_ROWS or row in (0, count - 1) or (constraint, row) in suspects
    ]


def _merge_ranges(model: Model) -> list[tuple[Model, LinearConstraint]]:
    """For each pair l ≤ Az and Az ≤ u, the model that has one constraint in their place, and that one."""
    inequalities = [c for c in model.constraints if isinstance(c, LinearConstraint) and not c.is_equality]
    results = []
    for a, b in combinations(inequalities, 2):
        if a.matrix.shape == b.matrix.shape and not (a.matrix + b.matrix).count_nonzero():
            matrix = sp.vstack([a.matrix, b.matrix], format="csr")
            merged = LinearConstraint(f"{a.name} with {b.name}", matrix, np.r_[a.offset, b.offset], False)
            results.append((_replace_constraint(_replace_constraint(model, a), b, merged), merged))
    return results


def _describe_factor(subject: str, factor: float) -> str:
    if factor == -1:
        return f"has the wrong sign on {subject}"
    return f"has a wrong factor on {subject}: it should be multiplied by {factor:.6g}"


def _describe_bound(subject: str, constraint: LinearConstraint, row: int, shift: float) -> str:
    old = constraint.offset[row]
    signs = np.unique(np.sign(constraint.matrix[[row]].data))
    side = -signs[0] if len(signs) == 1 else np.sign(old) or -1.0  # as the constant is usually written
    new = 0.0 if abs(old + shift) < 1e-6 * abs(old) else old + shift
    return f"has another bound in {subject}: {side * old + 0.0:.6g} should be {side * new + 0.0:.6g}"


class _EditGenerator:
    def __init__(self, reference: Model, candidate: Model, reference_name: str) -> None:
        self.reference = reference
        self.candidate = candidate
        self.reference_name = reference_name

    def build_fixed_edit(
        self, text: str, reference: Model | None = None, candidate: Model | None = None, target: object = None
    ) -> Edit:
        pair = (reference or self.reference, candidate or self.candidate)
        return Edit(lambda _: pair, lambda _: text, None, target)

    def build_constraint_edit(
        self,
        old: Constraint,
        build: Callable[[float], Constraint],
        describe: Callable[[float], str],
        start: float,
    ) -> Edit:
        return Edit(
            lambda t: (self.reference, _replace_constraint(self.candidate, old, build(t))),
            describe,
            start,
            old,
        )

    def generate_removals(self) -> Iterator[Edit]:
        for constraint in self.reference.constraints:
            text = f"is missing the constraint {constraint.name} of {self.reference_name}"
            yield self.build_fixed_edit(text, reference=_replace_constraint(self.reference, constraint))
        for constraint in self.candidate.constraints:
            candidate = _replace_constraint(self.candidate, constraint)
            yield self.build_fixed_edit(
                f"has the extra constraint {constraint.name}", None, candidate, constraint
            )
        for index, term in enumerate(self.reference.terms):
            text = f"is missing the term {term.name} of {self.reference_name}"
            yield self.build_fixed_edit(text, reference=_scale_terms(self.reference, [index], 0))
        for index, term in enumerate(self.candidate.terms):
            candidate = _scale_terms(self.candidate, [index], 0)
            yield self.build_fixed_edit(f"has the extra term {term.name}", None, candidate, term)

    def generate_corrections(self) -> Iterator[Edit]:
        terms = self.candidate.terms
        groups: dict[tuple[int, ...], str] = {(index,): term.name for index, term in enumerate(terms)}
        for parent in dict.fromkeys(term.parent for term in terms):
            groups.setdefault(tuple(i for i, term in enumerate(terms) if term.parent == parent), parent)
        for indices, name in groups.items():
            if len(indices) == 1 or len(indices) < len(terms):
                describe = partial(self._describe_term_factor, name)
                yield Edit(partial(self._scale_candidate, list(indices)), describe, 1.0, terms[indices[0]])
        if len(terms) > 1:
            candidate = _scale_terms(self.candidate, list(range(len(terms))), -1)
            negated = replace(candidate, constant=-candidate.constant)
            yield self.build_fixed_edit(
                f"has the wrong sign on its objective: {self._describe_sense()}", None, negated
            )
        for constraint in self.candidate.constraints:
            if isinstance(constraint, LinearConstraint):
                yield from self._generate_relation_edits(constraint)
                yield from self._generate_coefficient_edits(constraint)
            elif len(constraint.sources) == 1 and isinstance(constraint.sources[0], Inequality | Equality):
                yield from self._generate_nonlinear_edits(constraint)

    def _scale_candidate(self, indices: list[int], factor: float) -> Pair:
        return self.reference, _scale_terms(self.candidate, indices, factor)

    def _describe_sense(self) -> str:
        return (
            "it minimises what should be maximised"
            if self.candidate.sign > 0
            else "it maximises what should be minimised"
        )

    def _describe_term_factor(self, name: str, factor: float) -> str:
        is_whole = factor == -1 and len(self.candidate.terms) == 1
        return _describe_factor(f"the term {name}", factor) + f", or {self._describe_sense()}" * is_whole

    def _generate_relation_edits(self, old: LinearConstraint) -> Iterator[Edit]:
        reverse = replace(old, matrix=-old.matrix, offset=-old.offset, is_equality=False)
        options = [
            ("should be an equality", replace(old, is_equality=True)),
            ("has the wrong direction", reverse),
        ]
        if old.is_equality:
            options = [("should be an inequality (≤)", replace(old, is_equality=False))]
            options += [("should be an inequality (≥)", reverse)]
        for text, new in options:
            candidate = _replace_constraint(self.candidate, old, new)
            yield self.build_fixed_edit(f"has a constraint that {text}: {old.name}", None, candidate, old)

    def _generate_coefficient_edits(self, old: LinearConstraint) -> Iterator[Edit]:
        subject = f"the constraint {old.name}"
        if np.ptp(old.offset) == 0:
            shift = partial(_describe_bound, subject, old, 0)
            yield self.build_constraint_edit(old, lambda t: replace(old, offset=old.offset + t), shift, 0.0)
        else:
            factor = partial(_describe_factor, f"the constant (the bound) in {subject}")
            yield self.build_constraint_edit(old, lambda t: replace(old, offset=old.offset * t), factor, 1.0)
        views = [
            v for v in self.candidate.variables.values() if old.matrix[:, v.matrix.indices].count_nonzero()
        ]
        is_single = len(views) == 1 or (len(views) == 2 and not old.offset.any())
        for view in views[:MAX_EDITED_VARIABLES]:
            mask = np.isin(np.arange(old.matrix.shape[1]), view.matrix.indices)

            def scale_columns(factor: float, mask: np.ndarray = mask) -> LinearConstraint:
                return replace(
                    old, matrix=sp.csr_array(old.matrix @ sp.diags_array(np.where(mask, factor, 1.0)))
                )

            describe = partial(_describe_factor, f"{view.name} in {subject}")
            # Other factors repeat an edit of the constant, or of the slack's term in the objective.
            is_repeated = is_single and view is views[-1]
            if not (is_repeated or self.candidate.involves_slack(view)):
                yield self.build_constraint_edit(old, scale_columns, describe, 1.0)
            elif not is_repeated or (not old.is_equality and (len(views) > 1 or old.offset.any())):
                candidate = _replace_constraint(self.candidate, old, scale_columns(-1))
                yield self.build_fixed_edit(describe(-1), None, candidate, old)

    def _generate_nonlinear_edits(self, old: NonlinearConstraint) -> Iterator[Edit]:
        left, right = old.sources[0].args
        subject = f"the constraint {old.name}"
        is_equality = isinstance(old.sources[0], Equality)
        options = {"should be an inequality": left <= right} if is_equality else {}
        options["should be an inequality (≥)" if is_equality else "has the wrong direction"] = right <= left
        for text, source in options.items():
            candidate = _replace_constraint(self.candidate, old, replace(old, sources=[source]))
            yield self.build_fixed_edit(f"has a constraint that {text}: {old.name}", None, candidate, old)
        terms = split_terms(left - right)
        if is_equality or len(terms) > MAX_EDITED_VARIABLES:
            return
        terms.sort(key=lambda term: not term.is_constant())
        for index, term in enumerate(terms if len(terms) > 2 else terms[:1]):

            def scale_term(factor: float, index: int = index) -> NonlinearConstraint:
                scaled = [factor * each if i == index else each for i, each in enumerate(terms)]
                return replace(old, sources=[sum(scaled, cp.Constant(0)) <= 0])

            kind = (
                "the constant (the bound)"
                if term.is_constant()
                else "an affine term"
                if term.is_affine()
                else "a nonlinear term"
            )
            yield self.build_constraint_edit(
                old, scale_term, partial(_describe_factor, f"{kind} in {subject}"), 1.0
            )

    def generate_two_sided_edits(self) -> Iterator[Edit]:
        for model, merged in _merge_ranges(self.reference):
            text = f"is missing the constraint {merged.name} of {self.reference_name}"
            yield self.build_fixed_edit(text, reference=_replace_constraint(model, merged))
        for model, merged in _merge_ranges(self.candidate):
            candidate = _replace_constraint(model, merged)
            yield self.build_fixed_edit(f"has the extra constraint {merged.name}", None, candidate, merged)

            def scale_bounds(factor: float, model: Model = model, old: LinearConstraint = merged) -> Pair:
                return self.reference, _replace_constraint(
                    model, old, replace(old, offset=factor * old.offset)
                )

            yield Edit(scale_bounds, partial(_describe_factor, f"the bounds in {merged.name}"), 1.0, merged)

    def generate_row_edits(self, suspects: set[RowIndex]) -> Iterator[Edit]:
        for old, row in _list_single_rows(self.reference, suspects):
            text = f"is missing row {row} of the constraint {old.name} of {self.reference_name}"
            yield self.build_fixed_edit(text, reference=_remove_row(self.reference, old, row))
        for old, row in _list_single_rows(self.candidate, suspects):
            subject = f"row {row} of the constraint {old.name}"
            candidate = _remove_row(self.candidate, old, row)
            yield self.build_fixed_edit(f"has an extra constraint: {subject}", None, candidate, (old, row))

            def shift_row(shift: float, old: LinearConstraint = old, row: int = row) -> LinearConstraint:
                return replace(old, offset=old.offset + shift * (np.arange(len(old.offset)) == row))

            edit = self.build_constraint_edit(
                old, shift_row, partial(_describe_bound, subject, old, row), 0.0
            )
            yield replace(edit, target=(old, row))

    def generate_replacements(self) -> Iterator[Edit]:
        """The problems agree once each has lost one part, so those parts are what differs."""
        name = self.reference_name
        singles = [(self.reference, constraint) for constraint in self.reference.constraints]
        for model, expected in (*singles, *_merge_ranges(self.reference)):
            reference = _replace_constraint(model, expected)
            for actual in self.candidate.constraints:
                text = f"has the constraint {actual.name} where {name} has {expected.name}, and they differ"
                yield self.build_fixed_edit(text, reference, _replace_constraint(self.candidate, actual))
        for i, expected_term in enumerate(self.reference.terms):
            reference = _scale_terms(self.reference, [i], 0)
            for j, actual_term in enumerate(self.candidate.terms):
                text = (
                    f"has the term {actual_term.name} where {name} has {expected_term.name}, and they differ"
                )
                yield self.build_fixed_edit(text, reference, _scale_terms(self.candidate, [j], 0))
