"""What a study has lost, in accuracy or speed, against an earlier one."""

import pandas as pd

from karush.comparison.report.findings import format_seconds, format_tolerance
from karush.comparison.results import INSTANCE, Results

CELL = [*INSTANCE, "solver", "tolerance", "data_hash"]
ACCURACY_FACTOR = 10  # the least growth of an error above the study's gap that counts
SLOWDOWN_FACTOR = 1.25  # the least slowdown that counts
SINGLE_RUN_FACTOR = 2  # instead, where one run gives no estimate of the noise
MIN_SLOWDOWN_SECONDS = 0.005


def find_regressions(current: Results, baseline: Results) -> list[str]:
    """A sentence for each solver, problem and tolerance whose repeats are all worse than the baseline's."""
    if current.gap != baseline.gap:
        raise ValueError(
            f"The baseline has gap = {baseline.gap:g}, and this study {current.gap:g}. Use one gap."
        )
    cells = _summarize_cells(current).merge(_summarize_cells(baseline), on=CELL, suffixes=("", "_before"))
    if cells.empty:
        raise ValueError(
            "The baseline has no run with the data, problem, solver and tolerance of one in this study."
        )
    sentences = []
    for cell in cells.itertuples():
        if loss := _describe_lost_accuracy(cell, current.gap) or _describe_lost_speed(cell):
            tolerance = "its default" if pd.isna(cell.tolerance) else format_tolerance(cell.tolerance)
            sentences.append(
                f"{current.get_label(cell.solver)} on {cell.data}, {cell.problem}, at {tolerance} {loss}."
            )
    return sentences


def list_baseline_warnings(current: Results, baseline: Results) -> list[str]:
    cells = _summarize_cells(current).merge(
        _summarize_cells(baseline), "left", CELL, suffixes=("", "_before")
    )
    is_shared = cells.run_count_before.notna()
    counts = {
        "are not in the baseline, and were not checked": (~is_shared).sum(),
        "ran on other hardware or threads than in the baseline, so only their accuracy was checked": (
            is_shared & (cells.machine != cells.machine_before)
        ).sum(),
    }
    subject = f"of {len(cells):,} combinations of problem, solver and tolerance"
    lines = [f"{count:,} {subject} {text}." for text, count in counts.items() if count]
    return lines + [baseline.damage] * bool(baseline.damage)


def _summarize_cells(results: Results) -> pd.DataFrame:
    runs = results.frame[results.frame.unfair == ""]
    machine = runs.hardware + " " + runs.threads.astype(str) + " " + runs.jobs.astype(str)
    groups = runs.assign(machine=machine).groupby(CELL, dropna=False, sort=False)
    return groups.agg(
        run_count=("repeat", "size"),
        verified_count=("verified", "sum"),
        reached_count=("reached", "sum"),
        best_accuracy=("accuracy", "min"),
        worst_accuracy=("accuracy", "max"),
        fastest=("wall_time", "min"),
        slowest=("wall_time", "max"),
        outcome=("outcome", "first"),
        machine=("machine", "first"),
    ).reset_index()


def _describe_lost_accuracy(cell: pd.Series, gap: float) -> str:
    detail = f"outcome: {cell.outcome}"
    if cell.outcome == "answered":
        now, before = map(format_tolerance, (cell.best_accuracy, cell.worst_accuracy_before))
        detail = f"accuracy {now}, from {before}"
    if cell.reached_count_before == cell.run_count_before and not cell.reached_count:
        return f"no longer reaches the gap ({detail})"
    if cell.verified_count_before == cell.run_count_before and not cell.verified_count:
        return f"is no longer verified ({detail})"
    is_comparable = cell.outcome == cell.outcome_before == "answered"
    if is_comparable and cell.best_accuracy > max(gap, ACCURACY_FACTOR * cell.worst_accuracy_before):
        return f"has lost accuracy ({detail})"
    return ""


def _describe_lost_speed(cell: pd.Series) -> str:
    if cell.machine != cell.machine_before or cell.outcome_before != "answered":
        return ""
    factor = SLOWDOWN_FACTOR if min(cell.run_count, cell.run_count_before) > 1 else SINGLE_RUN_FACTOR
    noise = cell.slowest_before - cell.fastest_before  # a slow repeat of today's does not raise `fastest`
    if cell.fastest > factor * cell.slowest_before + 2 * noise + MIN_SLOWDOWN_SECONDS:
        now, before = map(format_seconds, (cell.fastest, cell.slowest_before))
        return f"is slower (at least {now}, from at most {before})"
    return ""
