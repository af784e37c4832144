"""Match the views of two models: by shape, then up to sign and scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from karush.core.arrays import Array
from karush.verification.pairs.model import Model, View

MAX_RESIDUAL = 1e-3  # relative; an interior-point solution of a degenerate problem has about five digits
ZERO_SHARE = 1e-6  # a view below this share of its terms is 0 as far as a solver can tell
MAX_SEEDS = 6


@dataclass(frozen=True, eq=False)
class Match:
    """The claim that candidate = factor·reference."""

    candidate: View
    reference: View
    factor: float

    @property
    def is_rescaled(self) -> bool:
        return abs(self.factor) != 1

    @property
    def priority(self) -> tuple[int, int, bool]:
        """Variables and multipliers sort before other expressions, and long views before short ones."""
        expression_count = 2 * (self.candidate.kind == "expression") + (self.reference.kind == "expression")
        return expression_count, -self.candidate.size, self.is_rescaled


def round_factor(value: float, tol: float = 1e-7) -> float:
    """A number of three digits, or the reciprocal of one, if it is within `tol` of `value`."""
    if not value:
        return 0.0
    options = (float(f"{value:.3g}"), 1 / float(f"{1 / value:.3g}"))
    return next((option for option in options if abs(option - value) <= tol * abs(value)), float(value))


def is_zero(view: View, points: Array) -> bool:
    terms = abs(view.matrix).max() * np.abs(points).max() + np.abs(view.offset).max()
    return bool(np.abs(view.evaluate(points)).max() <= max(ZERO_SHARE * terms, 1e-11))


def find_matches(reference: Model, candidate: Model, reference_z: Array, candidate_z: Array) -> list[Match]:
    """The pairs of views that are proportional at corresponding points, given one in each row."""
    references = [(v, v.evaluate(reference_z)) for v in reference.views if not is_zero(v, reference_z)]
    candidates = [(v, v.evaluate(candidate_z)) for v in candidate.views if not is_zero(v, candidate_z)]
    matches = [
        match
        for first, first_values in candidates
        for second, second_values in references
        if (match := _fit_match(first, first_values, second, second_values))
    ]
    return sorted(matches, key=lambda match: match.priority)


def _fit_match(candidate: View, candidate_values: Array, reference: View, values: Array) -> Match | None:
    """If the sizes differ, the shorter view is compared with each range of entries of the longer."""
    if candidate.size != reference.size:
        if "expression" in (candidate.kind, reference.kind):
            return None
        if candidate.size > reference.size:
            indices = _find_best_range(candidate_values, values)
            candidate = candidate.select_entries(indices)
            candidate_values = candidate_values[:, indices]
        else:
            indices = _find_best_range(values, candidate_values)
            reference = reference.select_entries(indices)
            values = values[:, indices]
    factor = np.vdot(values, candidate_values) / np.vdot(values, values)
    residual = np.linalg.norm(candidate_values - factor * values) / np.linalg.norm(candidate_values)
    if not residual < MAX_RESIDUAL:
        return None
    is_unit = abs(abs(factor) - 1) < MAX_RESIDUAL
    return Match(
        candidate, reference, float(np.sign(factor)) if is_unit else round_factor(factor, 1e-7 + 3 * residual)
    )


def _find_best_range(long: Array, short: Array) -> Array:
    """The range of columns of `long` at the least angle to `short`; among equals, the nearest in length."""
    size = short.shape[1]
    products = sum(np.correlate(a, b) for a, b in zip(long, short, strict=True))
    lengths = np.sqrt(np.correlate((long**2).sum(axis=0), np.ones(size))) / np.linalg.norm(short)
    cosines = np.abs(products) / lengths / np.vdot(short, short)
    scores = np.nan_to_num(cosines - 1e-8 * np.abs(np.log(lengths)), nan=-1.0)
    return np.where(lengths > ZERO_SHARE * lengths.max(), scores, -1.0).argmax() + np.arange(size)


def find_seeds_by_value(reference: Model, candidate: Model) -> list[Match]:
    """Matches at the two optima, from which a comparison can start."""
    if reference.optimum.z is None or candidate.optimum.z is None:
        return []
    matches = find_matches(reference, candidate, reference.optimum.z[None], candidate.optimum.z[None])

    matches = [match for match in matches if not candidate.involves_slack(match.candidate)]
    matches = [m for i, m in enumerate(matches) if not any(_is_part_of(m, other) for other in matches[:i])]
    # Any two numbers are proportional, so such a match comes last.
    return sorted(matches, key=lambda match: match.candidate.size == 1 and match.is_rescaled)[:MAX_SEEDS]


def _is_part_of(match: Match, other: Match) -> bool:
    """Whether `match` follows from `other`, a match of whole variables, as that of y∘α does from α's."""
    return (
        bool(other.candidate.symbol and other.reference.symbol)
        and other.candidate.size > 2
        and match.factor == other.factor
        and get_columns([match.candidate]) <= get_columns([other.candidate])
        and get_columns([match.reference]) <= get_columns([other.reference])
    )


def find_seeds_by_shape(reference: Model, candidate: Model) -> list[Match]:
    """Guesses for optima that are not unique, not equal or not attained. The most similar come first."""
    scored = sorted(_generate_guesses(reference, candidate), key=lambda pair: pair[0])
    return [match for _, match in scored[:MAX_SEEDS]]


def _generate_guesses(reference: Model, candidate: Model) -> Iterator[tuple[float, Match]]:
    largest = candidate.largest_variable_size
    for first in (view for view in candidate.views if not candidate.involves_slack(view)):
        for second in reference.views:
            is_expression = "expression" in (first.kind, second.kind)
            if first.size != second.size or first.kind == second.kind == "expression":
                continue
            cost = 0.3 * is_expression + 0.3 * (first.size < largest) + 0.3 * (first.size == 1)
            if reference.optimum.z is None or candidate.optimum.z is None:
                yield from ((cost + 0.2 * (s < 0), Match(first, second, s)) for s in (1.0, -1.0))
                continue
            a = first.evaluate(candidate.optimum.z)
            b = second.evaluate(reference.optimum.z)
            cosine = float(np.nan_to_num(a @ b / np.linalg.norm(a) / np.linalg.norm(b)))
            yield from ((cost - s * cosine, Match(first, second, s)) for s in (1.0, -1.0))
            # Multipliers that are not unique often have a unique sum.
            is_nonzero = not (is_zero(first, candidate.optimum.z) or is_zero(second, reference.optimum.z))
            if is_nonzero and abs(b.sum()) > 0.1 * np.abs(b).sum():
                guess = Match(first, second, round_factor(a.sum() / b.sum()))
                if guess.is_rescaled and guess.factor:
                    yield cost - abs(cosine) + 0.5, guess


def get_columns(views: list[View]) -> set[int]:
    """The entries of z on which the views depend."""
    return {column for view in views for column in view.matrix.indices.tolist()}


def select_new_matches(known: list[Match], found: list[Match]) -> list[Match]:
    """Those of `found` that involve entries of the candidate, and of a view, that no earlier match has."""
    selected = list(known)
    for match in found:
        columns = get_columns([match.candidate])
        earlier = [m.candidate for m in selected if m.candidate.size >= len(get_columns([m.candidate]))]
        is_repeated = any(m.candidate is match.candidate for m in selected)
        if not is_repeated and not columns <= get_columns(earlier):
            selected.append(match)
    return selected[len(known) :]


def list_unmatched_parts(model: Model, matched: list[View]) -> list[View]:
    """The entries of each variable on which no matched view depends."""
    columns = list(get_columns(matched))
    parts = []
    for view in model.variables.values():
        indices = np.flatnonzero(
            (abs(view.matrix[:, columns]).sum(axis=1) == 0) & (view.matrix.sum(axis=1) > 0)
        )
        if indices.size:
            parts.append(view.select_entries(indices))
    return parts
