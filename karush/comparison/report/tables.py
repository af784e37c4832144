"""A study's tables, as columns of formatted values."""

import pandas as pd

from karush.comparison.report.findings import format_seconds, format_tolerance
from karush.comparison.results import INSTANCE, SHIFT_SECONDS, Results
from karush.display.blocks import Grid
from karush.display.renderers import Latex
from karush.display.tables import Table


def tabulate_means(results: Results) -> Table:
    """A row for each solver, and for each form if there are several."""
    parts = {form: _tabulate_form(results, part) for form, part in results.by_form.items()}
    forms = [form for form, table in parts.items() for _ in table["solver"]]
    columns = {
        name: [cell for table in parts.values() for cell in table[name]]
        for name in next(iter(parts.values()))
    }
    return {"form": forms} | columns if len(parts) > 1 else columns


def _tabulate_form(results: Results, part: Results) -> Table:
    table = part.summary
    timed = table.where(table.reached > 0)  # a mean of time limits alone is no measurement
    ranges = zip(timed.lowest, timed.highest, strict=True)
    return {
        "solver": list(map(results.get_label, table.index)),
        "reached": [f"{count} of {len(part.instances)}" for count in table.reached],
        "wins": list(map(str, table.wins)),
        "timeouts": list(map(str, table.timeouts)),
        "wall time": [format_seconds(value) for value in timed.mean_time],
        "over repeats": [f"{format_seconds(a)} to {format_seconds(b)}" if a < b else "–" for a, b in ranges],
        "ratio": ["–" if pd.isna(value) else f"{value:,.1f}" for value in timed.ratio],
        "solve time": [format_seconds(value) for value in timed.mean_solve_time],
        "false claims": [f"{k} of {n}" for k, n in zip(table.false_claims, table.claims, strict=True)],
    }


def list_numeric_columns(table: Table) -> range:
    return range(list(table).index("solver") + 1, len(table))


def tabulate_times(results: Results) -> Table:
    """Data × form × solver: the time to the gap, or why it was not reached."""
    cells = results.miss_causes.fillna(results.times.map(format_seconds))
    table: Table = {name: list(cells.index.get_level_values(name)) for name in INSTANCE}
    if set(table["problem"]) == {"primal"}:
        del table["problem"]
    for solver in cells:
        label = results.get_label(solver)
        table[f"{label} (solver)" if label in INSTANCE else label] = list(cells[solver])
    return table


def format_means_caption(results: Results) -> str:
    return (
        f"Time to a verified relative gap of {format_tolerance(results.gap)}, as a geometric mean over "
        f"the problems shifted by {format_seconds(SHIFT_SECONDS)}. A problem on which a solver did not reach "
        f"that gap counts as the time limit of {format_seconds(results.time_limit)}."
    )


def tabulate_flagged_claims(results: Results) -> Table:
    runs = results.flagged_claims.drop_duplicates([*INSTANCE, "solver", "tolerance"])
    return {
        "solver": list(map(results.get_label, runs.solver)),
        "data": list(runs.data),
        "true gap": [format_tolerance(value) for value in runs.relative_gap],
        "judged at": [format_tolerance(value) for value in runs.claim_tolerance],
        "worst residual": [format_tolerance(value) for value in runs.worst_residual],
        "kind": list(runs.kind),
        "problem": list(runs.problem),
    }


def tabulate_failures(results: Results) -> Table:
    runs = results.frame[results.frame.outcome != "answered"]
    groups = runs.groupby(["solver", "outcome", "message"], sort=False).size().reset_index(name="runs")
    groups["solver"] = groups.solver.map(results.get_label)
    return groups[["solver", "outcome", "runs", "message"]].to_dict("list")


def tabulate_missing_curves(results: Results) -> Table:
    rows = [row for row in results.rows if row.get("is_curve") and not row.get("curve")]
    cells = dict.fromkeys((results.get_label(r["solver"]), r.get("message", r["outcome"])) for r in rows)
    return {
        "solver": [solver for solver, _ in cells],
        "why a curve is missing": [cause for _, cause in cells],
    }


def tabulate_options(results: Results) -> Table:
    """Those of the first problem that each solver took; results.csv has every row's."""
    runs = results.supported_runs.drop_duplicates(["solver", "tolerance"]).sort_values(
        "solver", kind="stable"
    )
    return {
        "solver": list(map(results.get_label, runs.solver)),
        "tolerance": ["default" if pd.isna(value) else format_tolerance(value) for value in runs.tolerance],
        "options in force": list(runs.options),
    }


def format_means_as_latex(results: Results) -> str:
    table = tabulate_means(results)
    rows = list(zip(*table.values(), strict=True))
    numeric = list_numeric_columns(table)
    grid = Grid(list(table), rows, numeric=numeric, plain=True, caption=format_means_caption(results))
    return Latex().render([grid]) + "\n"
