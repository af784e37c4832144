"""Search for an alignment under which two models are the same function of their matched views."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from karush.verification.pairs.matching import (
    Match,
    find_matches,
    find_seeds_by_shape,
    find_seeds_by_value,
    get_columns,
    is_zero,
    list_unmatched_parts,
    round_factor,
    select_new_matches,
)
from karush.verification.pairs.model import Model, View
from karush.verification.pairs.probing import Alignment, Outcome

MIN_CONVENTION = 1e-3  # a scale nearer to 1, or a smaller constant, is a discrepancy and no convention
MATCHING_PROBE_COUNT = 8  # the first probes are accurate enough to match further views
MIN_DECIDED_SHARE = 0.6
MAX_GUESSED_PARTS = 4


@dataclass(frozen=True)
class Trial:
    """The result of probing an alignment."""

    alignment: Alignment
    agreements: tuple[Outcome, ...]
    discrepancy: Outcome | None = None
    is_decided: bool = False  # enough probes were solved, and none differs
    is_complete: bool = False  # and the matches cover the largest variable of one model
    slack_matches: tuple[Match, ...] = ()  # these hold at the probes, and are not probed themselves


def run_probes(alignment: Alignment, reference: Model, candidate: Model) -> Trial:
    """Stop at the first probe that differs."""
    agreements: list[Outcome] = []
    count = 0
    for probe in chain(alignment.random_probes, alignment.generate_row_probes(reference, candidate)):
        outcome = alignment.evaluate_probe(reference, candidate, probe)
        count += 1
        if outcome.differs:
            return Trial(alignment, tuple(agreements), outcome)
        if outcome.agrees:
            agreements.append(outcome)
        elif count > len(alignment.random_probes) or (count == 4 and not agreements):
            return Trial(alignment, tuple(agreements))  # no other probe tests the same row
    is_decided = len(agreements) >= count - (1 - MIN_DECIDED_SHARE) * len(alignment.random_probes)
    return Trial(alignment, tuple(agreements), is_decided=is_decided)


def extend_alignment(alignment: Alignment, reference: Model, candidate: Model) -> Trial:
    """Probe the alignment, add the views that match at the probes, and probe again."""
    trial = run_probes(alignment, reference, candidate)
    while trial.is_decided:
        matches = list(trial.alignment.matches)
        found = find_matches(reference, candidate, *_stack_solutions(trial))
        probed = [match for match in found if not candidate.involves_slack(match.candidate)]
        if not (new := select_new_matches(matches, probed)):
            slack_matches = select_new_matches(matches, [m for m in found if m.candidate.kind == "variable"])
            trial = _match_remaining_parts(trial, reference, candidate, slack_matches)
            is_complete = trial.is_decided and _has_coverage(trial, reference, candidate)
            return replace(trial, is_complete=is_complete, slack_matches=tuple(slack_matches))
        trial = run_probes(replace(alignment, matches=(*matches, *new)), reference, candidate)
    return trial


def _stack_solutions(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    outcomes = trial.agreements[:MATCHING_PROBE_COUNT]
    return np.array([o.reference.z for o in outcomes]), np.array([o.candidate.z for o in outcomes])


def _match_remaining_parts(trial: Trial, reference: Model, candidate: Model, known: list[Match]) -> Trial:
    """Try the factors ±1 for variables that are not unique at the probes, or are 0 at all of them."""
    reference_z, candidate_z = _stack_solutions(trial)
    matched = [match.candidate for match in (*trial.alignment.matches, *known)]
    parts = [part for part in list_unmatched_parts(candidate, matched) if not candidate.involves_slack(part)]
    for part in parts[:MAX_GUESSED_PARTS]:
        alignment = trial.alignment
        matched = [match.reference for match in (*alignment.matches, *known)]
        views = [view for view in list_unmatched_parts(reference, matched) if view.size == part.size]
        guesses = [Match(part, view, factor) for view in views[:MAX_GUESSED_PARTS] for factor in (1.0, -1.0)]
        failures = []
        for guess in guesses:
            attempt = run_probes(
                replace(alignment, matches=(*alignment.matches, guess)), reference, candidate
            )
            if attempt.is_decided:
                trial = attempt
                break
            if is_zero(part, candidate_z) and is_zero(guess.reference, reference_z):
                failures.append(attempt)
        else:
            if failures:  # no probe has tested what these variables do
                return failures[0]
    return trial


def _has_coverage(trial: Trial, reference: Model, candidate: Model) -> bool:
    alignment = trial.alignment
    u = alignment.reference_map.matrix @ _stack_solutions(trial)[0].T
    is_plain = (alignment.scale, alignment.shift) == (1, reference.constant - candidate.constant)
    if np.ptp(u, axis=1).max() < 1e-4 and (alignment.rescaled_count or not is_plain):
        return False  # any two problems with one feasible point agree up to scales

    def count_entries(views: list[View]) -> int:
        return min(sum(view.size for view in views), len(get_columns(views)))

    return (
        count_entries([match.candidate for match in alignment.matches]) >= candidate.largest_variable_size
        or count_entries([match.reference for match in alignment.matches]) >= reference.largest_variable_size
    )


def _is_contradiction(failure: Trial, trial: Trial) -> bool:
    """Problems that differ as functions of some matches differ as functions of more, whatever probes show."""

    def get_claims(alignment: Alignment) -> set[tuple]:
        convention = (alignment.scale, alignment.shift)
        return {(m.candidate.name, m.reference.name, m.factor, convention) for m in alignment.matches}

    return failure.discrepancy is not None and get_claims(failure.alignment) <= get_claims(trial.alignment)


def list_conventions(reference: Model, candidate: Model, tol: float) -> list[tuple[float, float]]:
    """The (scale, shift) of alignments that fit the two optimal values, the plainest first."""
    plain = (1.0, reference.constant - candidate.constant)
    if reference.optimum.z is None or candidate.optimum.z is None:
        return [plain] if reference.optimum.value == candidate.optimum.value else []
    expected = reference.optimum.value
    actual = candidate.optimum.value
    for scale, shift in (plain, (1.0, 0.0)):
        if abs(actual - expected - shift) <= tol * reference.objective_scale:
            return [(scale, shift)]
    if abs(actual - expected - plain[1]) < MIN_CONVENTION * reference.objective_scale:
        return []
    ratio = round_factor(np.divide(actual, expected))
    total_ratio = round_factor(np.divide(actual + candidate.constant, expected + reference.constant))
    conventions = [(total_ratio, total_ratio * reference.constant - candidate.constant), (ratio, 0.0)]
    conventions = [(k, shift) for k, shift in conventions if 1e-12 < k < 1e12 and abs(k - 1) > MIN_CONVENTION]
    return list(dict.fromkeys([*conventions, (1.0, actual - expected)]))


def find_alignments(reference: Model, candidate: Model, tol: float, *, guess: bool = True) -> list[Trial]:
    """One complete trial, or else those that failed from a match at the optima.

    With `guess`, views are also matched by shape alone.
    """
    conventions = list_conventions(reference, candidate, tol)
    seeds = find_seeds_by_value(reference, candidate) if conventions else []
    guesses = find_seeds_by_shape(reference, candidate) if guess and conventions else []
    failures: list[Trial] = []
    for seed in seeds + guesses:
        for scale, shift in conventions:
            trial = extend_alignment(Alignment(reference, (seed,), scale, shift, tol), reference, candidate)
            if trial.is_complete:
                if not any(_is_contradiction(failure, trial) for failure in failures):
                    return [trial]
                continue
            if seed in seeds or len(trial.agreements) >= 2:
                failures.append(trial)
    return failures
