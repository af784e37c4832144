"""From the searches to a verdict on one instance. Checked bounds confirm whatever it states."""

import math
from dataclasses import dataclass, field, replace
from itertools import islice

from karush.verification.pairs.comparison import Trial, run_probes
from karush.verification.pairs.diagnosis import Cause, find_causes
from karush.verification.pairs.edits import REPLACEMENT_TIER
from karush.verification.pairs.matching import find_seeds_by_value
from karush.verification.pairs.model import Model
from karush.verification.pairs.report import PairVerification, VariableMatch
from karush.verification.pairs.sides import Orientation, Side
from karush.verification.report import EQUIVALENT, INCONCLUSIVE, NOT_EQUIVALENT

CHECKED_PROBE_COUNT = 2
MAX_CHECK_ATTEMPTS = 6
MIN_ATTRIBUTABLE = (
    100  # in units of the probes' tolerance; many corrections would absorb a smaller difference
)
UNKNOWN_CAUSE = (
    "The cause is unknown: no tested correction of one term or constraint makes the problems agree."
)

type Family = list[Orientation]  # these state one relation, each from another side


@dataclass(frozen=True)
class Finding:
    verdict: str
    reason: str
    diagnosis: list[str] = field(default_factory=list)
    orientation: Orientation | None = None
    trial: Trial | None = None  # in which the problems agree, after the correction if there is a cause


def decide_verdict(families: list[Family]) -> Finding:
    """The families are tried in order. In each, the first orientation has the presumed dual as candidate."""
    for family in families:
        if any(orientation.complete_trial for orientation in family):
            return _judge_agreement(family)
    orientations = [orientation for family in families for orientation in family]
    try:
        for family in [] if any(map(_has_tiny_difference, orientations)) else families:
            if finding := _diagnose_family(family):
                return finding
    except TimeoutError:
        if (finding := _judge_values(orientations)).verdict != NOT_EQUIVALENT:
            raise
        return replace(finding, diagnosis=["The cause is unknown: the time limit ended the search for it."])
    return _judge_values(orientations)


def _judge_agreement(family: Family) -> Finding:
    orientation, trial = next((o, trial) for o in family if (trial := o.complete_trial))
    alignment = trial.alignment
    assert orientation.models
    is_proportional = alignment.scale != 1 and (alignment.rescaled_count or orientation is not family[0])
    if is_proportional and (finding := _diagnose_family([orientation], is_proportional=True)):
        return finding
    # A constraint that is redundant on one side can hide an error that the other side shows.
    doubtful = [o for o in family if o.is_dual and any(map(_is_suspicious, o.trials))]
    if finding := _diagnose_family(doubtful):
        return finding
    values_agree = orientation.compare_values(alignment.scale, _compute_offset(orientation, trial))
    if values_agree is None:
        return Finding(INCONCLUSIVE, _describe_obstacle(orientation), [], orientation, trial)
    if not values_agree:
        diagnosis = [
            f"{_capitalize_sentence(orientation.candidate.name)} agrees with {orientation.reference_name} to "
            f"{alignment.tol:.0e} at the probes, so the cause is unknown: it may be a smaller difference"
            + ", or a duality gap" * orientation.is_dual
            + "."
        ]
        return Finding(NOT_EQUIVALENT, _describe_values(orientation), diagnosis, orientation, trial)
    if not _confirm_agreement(trial, *orientation.models, CHECKED_PROBE_COUNT):
        reason = "the optimal values agree, but bounds could not confirm that perturbed problems do too."
        return Finding(INCONCLUSIVE, reason, [], orientation, trial)
    status = orientation.source.optimal_value.status
    start = f"the optimal values agree to {orientation.source.tol:g} by checked bounds"
    if status != "optimal":
        start = f"{_describe_side(orientation.source)} and {_describe_side(orientation.candidate)}"
    start += ", up to the conventions listed" * (
        alignment.scale != 1 or _compute_offset(orientation, trial) != 0
    )
    reason = (
        f"{start}. As a function of the matched variables, {orientation.candidate.name} agrees with "
        f"{orientation.reference_name} under {len(trial.agreements)} perturbations of the objective "
        f"({CHECKED_PROBE_COUNT} with checked bounds)."
    )
    return Finding(EQUIVALENT, reason, [], orientation, trial)


def _is_suspicious(trial: Trial) -> bool:
    """Whether problems differ in a variable whose match is unlikely to be a coincidence."""
    seed = trial.alignment.matches[0]
    is_plausible = seed.candidate.kind == "variable" and (seed.candidate.size > 1 or not seed.is_rescaled)
    return trial.discrepancy is not None and is_plausible and trial.alignment.scale == 1


def _confirm_agreement(trial: Trial, reference: Model, candidate: Model, count: int) -> bool:
    outcomes = trial.agreements[:MAX_CHECK_ATTEMPTS]
    results = (trial.alignment.confirm_probe(reference, candidate, outcome.probe) for outcome in outcomes)
    return list(islice((result for result in results if result is not None), count)) == [True] * count


def _diagnose_family(family: Family, *, is_proportional: bool = False) -> Finding | None:
    found: list[tuple[Orientation, list[Cause]]] = []
    for orientation in family:
        if orientation.models and (orientation.is_dual or not found):
            failures = [] if is_proportional else orientation.trials
            causes = find_causes(
                *orientation.models, orientation.reference_name, failures, orientation.probe_tol
            )
            causes = [cause for cause in causes if cause.trial.alignment.scale == 1 or not is_proportional]
            if causes := [cause for cause in causes if _confirm_agreement(cause.trial, *cause.pair, 1)]:
                found.append((orientation, causes))
    if not found:
        return None
    found.sort(key=lambda item: _rank_causes(item[1]))
    orientation, causes = found[0]
    reason = _find_evidence(orientation, causes[0])
    if reason is None:
        return None
    diagnosis = [_describe_causes(orientation, causes)]
    diagnosis += [
        f"Equivalently, if {orientation.candidate.name} is the intended one, "
        f"{other.candidate.name} {each[0].text}."
        for other, each in found[1:]
        if len(each) == len(causes) == 1
        and (each[0].tier < REPLACEMENT_TIER or each[0].tier == causes[0].tier)
    ]
    if is_proportional and (trial := orientation.complete_trial):
        diagnosis.append(
            f"As written, the problems are proportional: the optimal value is "
            f"{trial.alignment.scale:.6g} times the right one, and {_list_matches(trial)[0]}."
        )
    return Finding(NOT_EQUIVALENT, reason, diagnosis, orientation, causes[0].trial)


def _rank_causes(causes: list[Cause]) -> tuple:
    """One cause comes before several, and a specific one before a replacement."""
    return len(causes) > 1, causes[0].tier == REPLACEMENT_TIER, causes[0].convention_count


def _describe_causes(orientation: Orientation, causes: list[Cause]) -> str:
    subject = _capitalize_sentence(orientation.candidate.name)
    if len(causes) == 1:
        return f"{subject} {causes[0].text}. With that corrected, the problems agree."
    options = "; or it ".join(cause.text for cause in causes)
    return f"The cause is unknown: {len(causes)} corrections each give agreement. {subject} {options}."


def _find_evidence(orientation: Orientation, cause: Cause) -> str | None:
    """Checked evidence that the problems differ before the correction."""
    assert orientation.models
    alignment = cause.trial.alignment
    if orientation.models[1].blocks is None:
        return (
            f"{orientation.candidate.name} is not a convex problem (it is not DCP), and it is once corrected."
        )
    values_agree = orientation.compare_values(alignment.scale, _compute_offset(orientation, cause.trial))
    if values_agree is False:
        return _describe_values(orientation)
    discrepancy = run_probes(alignment, *orientation.models).discrepancy
    if discrepancy is None or alignment.confirm_probe(*orientation.models, discrepancy.probe) is not False:
        return None
    return (
        "the optimal values agree on this instance, but "
        * bool(values_agree)
        + f"{orientation.candidate.name} differs from {orientation.reference_name}: under the same "
        f"perturbation of the objective, checked bounds separate their minima, "
        f"{discrepancy.candidate.value:.7g} and {discrepancy.reference.value:.7g}."
    )


def _has_tiny_difference(orientation: Orientation) -> bool:
    expected = orientation.source.interval.value * (-1 if orientation.is_dual else 1)
    difference = abs(orientation.candidate.interval.value - expected)
    limit = min(MIN_ATTRIBUTABLE * orientation.probe_tol, 1e-4) * abs(expected)
    return orientation.compare_values() is False and difference < limit < math.inf


def _judge_values(orientations: list[Orientation]) -> Finding:
    """The verdict if neither an alignment nor a cause was found."""
    results = {orientation: orientation.compare_values() for orientation in orientations}
    if any(result is None for result in results.values()) and not any(results.values()):
        return Finding(INCONCLUSIVE, _describe_obstacle(next(o for o in orientations if results[o] is None)))
    first = orientations[0]
    if agreeing := [orientation for orientation in orientations if results[orientation]]:
        has_discrepancy = any(trial.discrepancy for orientation in agreeing for trial in orientation.trials)
        finding = (
            "the problems differ under perturbations of the variables that match at the optimum"
            if has_discrepancy
            else "their variables could not be matched and compared away from the optimum"
        )
        start = f"{_describe_side(first.source)} and {_describe_side(first.candidate)}"
        return Finding(INCONCLUSIVE, f"{start}, but {finding}.", [UNKNOWN_CAUSE] * has_discrepancy)
    if any(map(_has_tiny_difference, orientations)):
        return Finding(
            NOT_EQUIVALENT,
            _describe_values(first),
            ["The cause is unknown: the difference is too small to attribute."],
        )
    for orientation in orientations:
        if not orientation.is_dual and orientation.models:
            seeds = find_seeds_by_value(*orientation.models)
            if any(
                m.candidate.kind == m.reference.kind == "variable" and m.candidate.size > 2 for m in seeds
            ):
                reason = f"{_describe_values(orientation)[:-1]}, but their solutions are proportional."
                return Finding(INCONCLUSIVE, reason, [UNKNOWN_CAUSE])
    return Finding(NOT_EQUIVALENT, _describe_values(first), [UNKNOWN_CAUSE])


def _describe_side(side: Side) -> str:
    value = side.optimal_value
    if math.isinf(value.value):
        return f"{side.name} is {value.status}"
    if math.isnan(value.value):
        return f"{side.name} has an optimal value in [{value.lower:.9g}, {value.upper:.9g}]"
    return f"{side.name} has the optimal value {value.value:.9g}"


def _describe_values(orientation: Orientation) -> str:
    sides = sorted((orientation.source, orientation.candidate), key=lambda side: side.name)
    return f"by checked bounds, {_describe_side(sides[0])} and {_describe_side(sides[1])}."


def _describe_obstacle(orientation: Orientation) -> str:
    for side in (orientation.source, orientation.candidate):
        if side.optimal_value.status == "undecided":
            obstacle = side.interval.obstacle.rstrip(".")
            return f"the optimal value of {side.name} could not be bounded: {obstacle}."
    return "the difference between the optimal values is too near tol for their bounds to decide."


def _capitalize_sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _compute_offset(orientation: Orientation, trial: Trial) -> float:
    """The constant by which the whole objectives differ, as minimisations."""
    assert orientation.models
    reference, candidate = orientation.models
    offset = trial.alignment.shift + candidate.constant - trial.alignment.scale * reference.constant
    return 0.0 if abs(offset) <= 1e-12 * abs(candidate.constant) else offset


def _list_matches(trial: Trial) -> list[VariableMatch]:
    matches = (*trial.alignment.matches, *trial.slack_matches)
    return [VariableMatch(match.candidate.name, match.reference.name, match.factor) for match in matches]


def _describe_conventions(orientation: Orientation, trial: Trial) -> list[str]:
    subject = _capitalize_sentence(orientation.candidate.name)
    conventions = []
    if (orientation.source.sign == orientation.candidate.sign) == orientation.is_dual:
        verb = "minimises" if orientation.candidate.sign > 0 else "maximises"
        conventions.append(
            f"{subject} {verb} the negative of the objective, so the values have opposite signs."
        )
    if trial.alignment.scale != 1:
        conventions.append(f"{subject} has its objective scaled by {trial.alignment.scale:.6g}.")
    if offset := orientation.candidate.sign * _compute_offset(orientation, trial):
        conventions.append(f"{subject} has its objective shifted by the constant {offset:+.6g}.")
    return conventions


def build_report(finding: Finding, first: Side, second: Side) -> PairVerification:
    values = (first.optimal_value, second.optimal_value)
    relation = None
    matches = []
    conventions = []
    if (orientation := finding.orientation) and finding.trial:
        relation = "dual" if orientation.is_dual else "reformulation"
        matches = _list_matches(finding.trial)
        conventions = _describe_conventions(orientation, finding.trial)
    return PairVerification(
        finding.verdict, finding.reason, *values, first.tol, relation, matches, conventions, finding.diagnosis
    )
