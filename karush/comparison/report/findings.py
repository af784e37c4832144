"""What a study shows, in sentences."""

import math

import numpy as np
import pandas as pd

from karush.comparison.results import FAR_OFF, INSTANCE, NEAR_MISS, NEAR_MISS_FACTOR, Results
from karush.comparison.specification import WARM_SUFFIX
from karush.display.notation import format_count

MAX_NAMED_PROBLEMS = 3
FAILURE_DESCRIPTIONS = {
    "time limit": "ran out of time",
    "memory limit": "ran out of memory",
    "crashed": "crashed",
    "killed": "had the process killed",
    "error": "raised an error",
    "no answer": "gave no answer",
    "undecided": "could be neither verified nor refuted",
}


def format_seconds(value: float) -> str:
    if math.isnan(value):
        return "–"
    number, unit = (value * 1000, "ms") if value < 0.9995 else (value, "s")
    return f"{number:.3g} {unit}" if number < 999 else f"{number:.0f} {unit}"


def format_tolerance(value: float) -> str:
    """A tolerance or a gap, such as 2.5e-6."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "inf"
    digits, exponent = f"{value:.1e}".split("e")
    return (
        f"{value:.2g}" if 0.01 <= value < 100 or not value else f"{digits.removesuffix('.0')}e{int(exponent)}"
    )


def list_findings(results: Results) -> list[str]:
    speed = [
        f"{form}: {line}" if form else line
        for form, part in results.by_form.items()
        for line in (*_describe_speed(part), *_describe_misses(part))
    ]
    pairs = [*_compare_forms(results), *_compare_warm_with_cold(results)]
    return [*speed, *pairs, *_describe_claims(results), *_describe_failures(results)]


def _describe_speed(results: Results) -> list[str]:
    table = results.summary.rename(index=results.get_label)
    total = len(results.instances)
    gap = format_tolerance(results.gap)
    if not total or not table.reached.any():
        return [f"No solver reached a verified gap of {gap}."]
    first = table.iloc[0]
    scope = "" if total == 1 else f" on {first.reached:.0f} of {total} problems"
    charged = ", with the time limit for each miss" * bool(first.reached < total)
    mean = "" if total == 1 else f" (shifted geometric mean{charged})"
    line = f"{first.name} reached a verified gap of {gap}{scope} in {format_seconds(first.mean_time)}{mean}."
    if len(table) > 1 and (second := table.iloc[1]).reached == first.reached:
        if results.frame["repeat"].nunique() > 1 and second.lowest <= first.highest:
            line += f" {second.name} is level with it: their repeats overlap."
        else:
            line += f" Next is {second.name}, which took {second.ratio / first.ratio:.1f} times as long."
    if total == 1 or len(table) == 1:
        return [line]
    wins = table.wins[table.wins > 0].sort_values(ascending=False, kind="stable")
    counts = ", ".join(f"{name} on {count}" for name, count in wins.items())
    return [line, f"The quickest was {counts} of {total} problems."]


def _describe_misses(results: Results) -> list[str]:
    total = len(results.instances)
    lines = []
    for solver in results.summary.index:
        causes = results.miss_causes[solver].value_counts()
        label = results.get_label(solver)
        if len(causes) and total == 1:
            lines.append(f"{label} did not reach the gap: {causes.index[0]}.")
        elif len(causes):
            counts = ", ".join(f"{cause} ({count})" for cause, count in causes.items())
            lines.append(f"{label} did not reach the gap on {causes.sum()} of {total} problems: {counts}.")
    return lines


def _compare_forms(results: Results) -> list[str]:
    """Each form against its primal or else the first form, on the same data and parameters."""
    times = {}
    for form, part in results.by_form.items():
        keys = [(data, problem.partition("(")[2]) for data, problem in part.instances]
        table = _get_comparable_times(part).set_axis(pd.Index(keys, tupleize_cols=False))
        times[form] = table[~table.index.duplicated()]
    lines = []
    for form in list(times)[1:]:
        other = "primal" if form == "dual" else form.removeprefix("dual of ")
        other = other if other != form and other in times else next(iter(times))
        solvers = [solver for solver in times[form] if solver in times[other]]
        for solver in solvers:
            if clause := _compare_times(times[form][solver], times[other][solver], other):
                lines.append(f"With {results.get_label(solver)}, {form} was {clause}.")
    return lines


def _compare_warm_with_cold(results: Results) -> list[str]:
    if "start_lam" not in results.frame:
        return []
    started = results.frame[results.frame.start_lam.notna()]
    times = _get_comparable_times(results)
    times = times[times.index.isin(pd.MultiIndex.from_frame(started[INSTANCE]))]
    clauses = {
        solver: _compare_times(times[solver + WARM_SUFFIX], times[solver], "a cold one")
        for solver in times
        if solver + WARM_SUFFIX in times
    }
    return [
        f"With {results.get_label(name)}, a warm start was {text}." for name, text in clauses.items() if text
    ]


def _get_comparable_times(results: Results) -> pd.DataFrame:
    """Infinite where the gap was missed, and NaN where the solver was not run."""
    causes = results.miss_causes
    return results.times.mask(causes.notna() & causes.ne("unsupported"), np.inf)


def _compare_times(times: pd.Series, other_times: pd.Series, other_name: str) -> str:
    """The end of a sentence; empty if neither reached the gap on any problem that both took."""
    ratios = (times / other_times.reindex(times.index)).dropna()  # two misses give NaN too
    if ratios.empty:
        return ""
    text = f"quicker than {other_name} on {(ratios < 1).sum()} of {format_count(len(ratios), 'problem')}"
    if len(finite := ratios[(ratios > 0) & (ratios < np.inf)]):
        scope = " where both reached the gap" * (len(finite) < len(ratios))
        text += f", and took {np.exp(np.log(finite).mean()):#.3g} times as long{scope}".replace(". ", " ")
    if count := (ratios == 0).sum():
        text += f". It alone reached the gap on {count}"
    if count := np.isinf(ratios).sum():
        text += f". It alone missed the gap on {count}"
    return text


def _describe_claims(results: Results) -> list[str]:
    flagged = results.flagged_claims
    false_claims = flagged[flagged.false_claim]
    claims = int(results.frame.claimed.sum())
    verified = int((results.frame.claimed & results.frame.verified).sum())
    if len(false_claims):
        lines = _describe_false_claims(results, false_claims, claims)
    elif len(flagged):
        lines = [
            f'No claim of "optimal" was shown to be false, and {verified:,} of {claims:,} were verified.'
        ]
    elif verified < claims:
        lines = [f'Claims of "optimal": {verified:,} of {claims:,} verified. The rest have no verdict.']
    else:
        lines = [f'The certificate bore out every claim of "optimal", {claims:,} in all.'] if claims else []
    exceptions = {
        "residual_only": "met the gap and failed on a KKT residual only",
        "neighbouring_problem": "came from a solver of a neighbouring problem",
    }
    for column, description in exceptions.items():
        if len(runs := flagged[flagged[column]]):
            count = format_count(len(runs), "claim")
            lines.append(
                f"Not counted as false: {count} that {description}, by {_count_by_solver(results, runs)}."
            )
    return lines


def _describe_false_claims(results: Results, runs: pd.DataFrame, claim_count: int) -> list[str]:
    line = (
        f'False claims of "optimal": {len(runs):,} of {claim_count:,}, by {_count_by_solver(results, runs)}.'
    )
    kinds = {FAR_OFF: "Far from the optimum", NEAR_MISS: f"Within {NEAR_MISS_FACTOR} times the tolerance"}
    counts = runs.kind.value_counts()
    line += "".join(
        f" {description}: {counts[kind]:,}." for kind, description in kinds.items() if kind in counts
    )
    worst = runs.iloc[0]
    reason = worst.message.split("; ")[0].rstrip(".")
    setting = (
        "its default tolerance"
        if math.isnan(worst.tolerance)
        else f"tolerance {format_tolerance(worst.tolerance)}"
    )
    return [
        line,
        f'The worst: {results.get_label(worst.solver)} said "{worst.claim}" on '
        f"{_format_instance(worst.data, worst.problem)}, at {setting}. {reason[:1].upper()}{reason[1:]}.",
    ]


def _describe_failures(results: Results) -> list[str]:
    frame = results.frame
    lines = []
    for outcome, description in FAILURE_DESCRIPTIONS.items():
        if len(runs := frame[frame.outcome == outcome]):
            lines.append(
                f"{format_count(len(runs), 'run')} {description}: {_count_by_solver(results, runs)}."
            )
    is_solvable = frame.groupby(INSTANCE).reached.transform("any")
    if len(runs := frame[is_solvable & frame.claim.isin(["infeasible", "unbounded"])]):
        lines.append(
            f"{format_count(len(runs), 'run')} called a problem infeasible or unbounded that has a verified "
            f"solution: {_count_by_solver(results, runs)}."
        )
    exclusions = results.exclusions[results.exclusions != ""]
    for reason, group in exclusions.groupby(exclusions):
        names = [_format_instance(*instance) for instance in group.index]
        listed = "; ".join(names) if len(names) <= MAX_NAMED_PROBLEMS else format_count(len(names), "problem")
        lines.append(f"Left out of the times, as {reason}: {listed}.")
    if len(runs := frame[frame.outcome == "unsupported"]):
        lines.append(
            f"{format_count(len(runs), 'run')} paired a solver with a problem it cannot take: "
            f"{_count_by_solver(results, runs)}."
        )
    return lines


def _format_instance(data: str, problem: str) -> str:
    return data if problem == "primal" else f"{data}, {problem}"


def _count_by_solver(results: Results, runs: pd.DataFrame) -> str:
    return ", ".join(
        f"{results.get_label(name)} ({count:,})" for name, count in runs.solver.value_counts().items()
    )


def list_warnings(results: Results) -> list[str]:
    """Reasons to distrust the times."""
    timed = results.frame[results.frame.wall_time.notna()]
    lines = [f"{results.damage} Run the study again to repair it."] if results.damage else []
    for reason, runs in results.frame[results.frame.unfair != ""].groupby("unfair"):
        lines.append(
            f"Measured unfairly by an earlier karush, as {reason}: {_count_by_solver(results, runs)}. "
            "Run the study again to replace these rows."
        )
    if results.missing_count:
        lines.append(f"The study is not finished: {format_count(results.missing_count, 'run')} to go.")
    if timed.hardware.nunique() > 1:
        hosts = timed.drop_duplicates("hardware")
        kinds = "; ".join(f"{host} ({kind})" for host, kind in zip(hosts.host, hosts.hardware, strict=True))
        lines.append(f"The times come from unlike hosts, and should not be compared: {kinds}.")
    if (timed.groupby("solver").software.nunique() > 1).any():
        lines.append("One solver was run with different versions of the software.")
    elif timed.software.str.extract(r"^(.*scipy [^,]*)")[0].nunique() > 1:
        lines.append("The solvers were run with different versions of Python, karush, NumPy or SciPy.")
    if count := sum("matched_by_name" in row for row in results.rows):
        lines.append(
            f"Matched by name: {format_count(count, 'stored run')} of your own code, which an earlier karush "
            "measured. If that code has changed since then, choose a new output directory."
        )
    if (timed.jobs > 1).any():
        lines.append(f"Up to {timed.jobs.max():.0f} runs shared a machine, and may have slowed one another.")
    return lines
