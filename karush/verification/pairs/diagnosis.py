"""Find the corrections of a candidate after which it agrees with the reference."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from karush.verification.pairs.comparison import Trial, extend_alignment, find_alignments, run_probes
from karush.verification.pairs.edits import REPLACEMENT_TIER, Edit, Pair, generate_tiers
from karush.verification.pairs.matching import find_seeds_by_shape, list_unmatched_parts, round_factor
from karush.verification.pairs.model import Model
from karush.verification.pairs.probing import Alignment, Probe

FACTOR_GRID = (-1e3, -1.0, 1e-6, 0.5, 1.0, 2.0, 1e3, 1e6)
SHIFT_GRID = (-1e6, -30.0, -1.0, 0.0, 1.0, 30.0, 1e6)
MAX_ALIGNMENTS = 4
MAX_SMALL_SIZE = 40  # a candidate with more entries is tested under half as many alignments
MAX_REFITS = 3
MAX_SUSPECTS = 4
MAX_EDITS = 200  # in one tier; beyond it, no cause could be shown to be the only one


@dataclass(frozen=True)
class Cause:
    """A correction, and the trial in which the corrected pair agrees."""

    text: str
    tier: int
    pair: Pair
    trial: Trial

    @property
    def is_meaningful(self) -> bool:
        """Removing a part from both problems can let an unmatched variable cancel any other difference."""
        candidate = self.pair[1]
        parts = list_unmatched_parts(candidate, [match.candidate for match in self.trial.alignment.matches])
        return self.tier < REPLACEMENT_TIER or all(map(candidate.involves_slack, parts))

    @property
    def convention_count(self) -> tuple[bool, int]:
        """Of two corrections, the one that needs no scale on the objective or a variable is the cause."""
        alignment = self.trial.alignment
        return alignment.scale != 1, alignment.rescaled_count


def find_causes(
    reference: Model, candidate: Model, name: str, failures: list[Trial], tol: float
) -> list[Cause]:
    """The simplest corrections that work. A cause is established only if there is exactly one."""
    search = _CauseSearch(reference, candidate, failures, tol)
    unshared = [trial.alignment.list_unshared_rows(reference, candidate) for trial in search.trials]
    suspects = {(row.constraint, row.index) for rows in unshared if len(rows) <= MAX_SUSPECTS for row in rows}
    for tier, edits in enumerate(generate_tiers(reference, candidate, name, suspects)):
        if len(edits) > MAX_EDITS:
            break
        causes = []
        corrected = set()
        for edit in edits:
            if edit.target in corrected:
                continue
            if found := [cause for cause in search.generate_causes(edit, tier) if cause.is_meaningful]:
                causes.append(min(found, key=lambda cause: cause.convention_count))
                corrected |= {edit.target} - {None}
        if causes:
            least = min(cause.convention_count for cause in causes)
            return [cause for cause in causes if cause.convention_count == least]
    return []


def _build_cause(text: str, tier: int, pair: Pair, trial: Trial) -> Cause:
    """A part that the candidate lacks is stated in the candidate's variables, where they are the same."""
    matches = [
        m for m in trial.alignment.matches if m.factor == 1 and m.candidate.symbol and m.reference.symbol
    ]
    symbols = {match.reference.symbol: match.candidate.symbol for match in matches}

    def rename_symbols(formula: re.Match[str]) -> str:
        return re.sub(r"\w+", lambda word: symbols.get(word[0], word[0]), formula[0])

    return Cause(
        re.sub("`.*?`", rename_symbols, text) if text.startswith("is missing") else text, tier, pair, trial
    )


class _CauseSearch:
    def __init__(self, reference: Model, candidate: Model, failures: list[Trial], tol: float) -> None:
        self.reference = reference
        self.tol = tol
        self.values_differ = not abs(self._compute_value_gap((reference, candidate))) <= tol
        shift = reference.constant - candidate.constant
        count = MAX_ALIGNMENTS if candidate.z.size <= MAX_SMALL_SIZE else MAX_ALIGNMENTS // 2
        seeds = find_seeds_by_shape(reference, candidate)[: count - 1]
        guesses = [
            run_probes(Alignment(reference, (s,), 1.0, shift, tol), reference, candidate) for s in seeds
        ]
        distinct: dict[tuple, Trial] = {}
        for trial in failures[: count // 2] + guesses:
            seed = trial.alignment.matches[0]
            key = (
                seed.candidate.name,
                seed.reference.name,
                seed.factor,
                trial.alignment.scale,
                trial.alignment.shift,
            )
            distinct.setdefault(key, trial)
        self.trials = [trial for trial in distinct.values() if not trial.is_decided][:count]

    def _compute_value_gap(self, pair: Pair) -> float:
        expected, actual = (model.optimum.value + model.constant for model in pair)
        return (actual - expected) / self.reference.objective_scale

    def generate_causes(self, edit: Edit, tier: int) -> Iterator[Cause]:
        edit_model = cache(edit.edit_model)
        for trial in self.trials:
            if found := self._fit_to_probes(edit, edit_model, trial):
                parameter, corrected = found
                yield _build_cause(edit.describe(parameter), tier, edit_model(parameter), corrected)
                if corrected.alignment.scale == 1 and not corrected.alignment.rescaled_count:
                    return
        # A correction that restores the optimal value lets the variables be matched by their values.
        if self.values_differ:
            for parameter in _find_roots(
                lambda t: self._compute_value_gap(edit_model(t)), edit.start, self.tol
            ):
                trials = find_alignments(*edit_model(parameter), self.tol, guess=False)
                if trials and trials[0].is_complete:
                    yield _build_cause(edit.describe(parameter), tier, edit_model(parameter), trials[0])

    def _fit_to_probes(
        self, edit: Edit, edit_model: Callable[[float], Pair], trial: Trial
    ) -> tuple[float, Trial] | None:
        """A bound that is inactive at one probe is not determined by it, so a later probe refits it."""
        alignment = trial.alignment
        probe = trial.discrepancy.probe if trial.discrepancy else alignment.random_probes[0]

        def compute_gap(probe: Probe, parameter: float) -> float:
            outcome = alignment.evaluate_probe(*edit_model(parameter), probe)
            return self.tol * outcome.gap / outcome.tolerance

        for _ in range(MAX_REFITS):
            next_probe = None
            for parameter in _find_roots(partial(compute_gap, probe), edit.start, self.tol):
                corrected = extend_alignment(alignment, *edit_model(parameter))
                if corrected.is_complete:
                    return parameter, corrected
                if corrected.discrepancy and corrected.alignment is alignment:
                    next_probe = corrected.discrepancy.probe
            if next_probe is None or edit.start is None:
                break
            probe = next_probe
        return None


def _find_roots(function: Callable[[float], float], start: float | None, tol: float) -> Iterator[float]:
    """Parameters at which `function` is 0 to `tol`. It may be infinite or NaN for others."""
    if start is None:
        if abs(function(0.0)) <= tol:
            yield 0.0
        return
    function = cache(function)
    grid = FACTOR_GRID if start else SHIFT_GRID
    if zeros := [t for t in grid if t != start and abs(function(t)) <= tol / 100]:
        yield min(zeros, key=lambda t: abs(t - start))
    for low, high in pairwise(grid):
        if function(low) * function(high) < 0 and min(abs(function(low)), abs(function(high))) > tol / 100:
            # The search runs in asinh(1000·t), because the interval can span many orders of magnitude.
            def compute_bounded(s: float) -> float:
                value = function(math.sinh(s) / 1e3)
                return 0.0 if math.isnan(value) or abs(value) < tol * 1e-4 else math.atan(value)

            ends = (math.asinh(1e3 * low), math.asinh(1e3 * high))
            if np.sign(compute_bounded(ends[0])) == np.sign(compute_bounded(ends[1])):
                continue
            root = math.sinh(brentq(compute_bounded, *ends, xtol=1e-10, maxiter=30, disp=False)) / 1e3
            options = (round_factor(root, 1e-3), root)
            yield from [t for t in options if abs(function(t)) <= (tol if t == root else tol / 100)][:1]
