"""The rows of a study as a DataFrame, and the statistics that are drawn from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

SHIFT_SECONDS = 0.01  # seconds: differences far below this count for little in a mean
NEAR_MISS_FACTOR = 100  # a false claim within this factor of the requested gap is a near miss
FAR_OFF = "far off"
NEAR_MISS = "near miss"
RESIDUAL = "residual only"
NEIGHBOURING = "neighbouring problem"
INSTANCE = ["data", "problem"]
COLUMNS = (
    "data problem solver tolerance repeat outcome claim claimed verified false_claim residual_only "
    "neighbouring_problem reached claim_tolerance relative_gap primal_residual dual_residual worst_residual "
    "accuracy objective lower upper compile_time solve_time wall_time iterations peak_memory_mb "
    "added_memory_mb message traceback unfair form lam rows columns series options gap time_limit "
    "memory_limit threads jobs seed data_hash host hardware software started key"
)
INTERNAL_COLUMNS = ["fingerprint", "matched_by_name", "is_far_from_feasible", "is_warm"]
BOOLEAN_COLUMNS = ["claimed", "verified", "reached", "neighbouring_problem"]
TEXT_COLUMNS = [
    "claim",
    "message",
    "traceback",
    "options",
    "unfair",
    "host",
    "hardware",
    "software",
    "started",
]
FLOAT_COLUMNS = (
    "tolerance claim_tolerance relative_gap primal_residual dual_residual worst_residual accuracy objective "
    "lower upper compile_time solve_time wall_time lam"
)
CURVE_COLUMNS = (
    "data problem solver iterations wall_time solve_time relative_gap primal_residual dual_residual"
)


def get_columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """The columns as Python values, with None for a missing one."""
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@dataclass(frozen=True)
class Results:
    rows: list[dict[str, Any]]  # of the runs and of the convergence curves
    missing_count: int = 0  # runs of the plan that have no row yet
    damage: str = ""  # what could not be read of the stored study

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame([row for row in self.rows if not row.get("is_curve")])
        frame = frame.reindex(
            columns=list(dict.fromkeys([*COLUMNS.split(), *frame.columns, *INTERNAL_COLUMNS]))
        )
        frame = frame.astype(dict.fromkeys(FLOAT_COLUMNS.split(), float) | {"iterations": "Int64"})
        frame[TEXT_COLUMNS] = frame[TEXT_COLUMNS].astype(object).fillna("")
        frame["series"] = frame.series.astype(object).fillna(frame.data)
        is_flagged = (
            frame.claimed.eq(True) & frame.verified.eq(False) & frame.unfair.eq("")
        )  # NaN is no verdict
        frame[BOOLEAN_COLUMNS] = frame[BOOLEAN_COLUMNS].eq(True)
        frame["claim_tolerance"] = frame.claim_tolerance.fillna(
            frame.tolerance.fillna(0).clip(lower=self.gap)
        )
        has_met_gap = (frame.relative_gap <= frame.claim_tolerance) & frame.is_far_from_feasible.ne(True)
        frame["neighbouring_problem"] &= is_flagged
        frame["residual_only"] = is_flagged & has_met_gap & ~frame.neighbouring_problem
        frame["false_claim"] = is_flagged & ~has_met_gap & ~frame.neighbouring_problem
        return frame.drop(columns=INTERNAL_COLUMNS)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each point of each convergence curve."""
        points = [row | point for row in self.rows for point in row.get("curve", ())]
        return pd.DataFrame(points, columns=CURVE_COLUMNS.split())

    @cached_property
    def _sklearn_solvers(self) -> set[str]:
        return {row["solver"] for row in self.rows if "scikit-learn" in (row.get("software") or "")}

    def get_label(self, solver: str) -> str:
        """The name to show. karush has estimators of the same names as scikit-learn's."""
        return f"scikit-learn {solver}" if solver in self._sklearn_solvers else solver

    def split_by(self, columns: list[str]) -> dict[tuple[Any, ...], Results]:
        """The runs of each combination of these columns' values."""
        rows = [row for row in self.rows if not row.get("is_curve")]
        groups = self.frame.groupby(columns, sort=False, dropna=False)
        return {key: Results([rows[index] for index in group.index]) for key, group in groups}

    @cached_property
    def by_form(self) -> dict[str, Results]:
        """Primal and dual are not pooled. With one form, its key is empty."""
        if self.frame.form.nunique() == 1:
            return {"": self}
        return {form: results for (form,), results in self.split_by(["form"]).items()}

    @property
    def gap(self) -> float:
        return self.rows[0]["gap"]

    @property
    def time_limit(self) -> float:
        return self.rows[0]["time_limit"]

    @cached_property
    def supported_runs(self) -> pd.DataFrame:
        return self.frame[self.frame.outcome != "unsupported"]

    @cached_property
    def solvers(self) -> list[str]:
        """Those that could take at least one problem."""
        return list(self.supported_runs.solver.unique())

    @cached_property
    def exclusions(self) -> pd.Series:
        """For each pair of data and problem that some solver could take, why it is not timed; or empty."""
        runs = self.supported_runs
        outcomes = pd.DataFrame(
            {name: runs.outcome == name for name in ("no solution", "undecided", "answered")}
        )
        has = outcomes.groupby([runs.data, runs.problem], sort=False).any()
        conditions = [has["no solution"], has.undecided & ~has.answered]
        return pd.Series(
            np.select(conditions, ["no solution exists", "no answer could be judged"], ""), has.index
        )

    @cached_property
    def instances(self) -> pd.MultiIndex:
        return self.exclusions.index[self.exclusions == ""]

    @cached_property
    def fastest_runs(self) -> pd.DataFrame:
        """For each instance and solver, the runs at its quickest tolerance that always reached the gap."""
        frame = self.frame
        cell = [*INSTANCE, "solver"]
        settings = frame.groupby([*cell, "tolerance"], dropna=False, sort=False)
        frame = frame.assign(setting=settings.ngroup(), median_time=settings.wall_time.transform("median"))
        successful = frame[settings.reached.transform("all")]
        best = successful.sort_values("median_time", kind="stable").drop_duplicates(cell).setting
        return successful[successful.setting.isin(best)]

    def compute_times(self, time_column: str = "wall_time", repeat: int | None = None) -> pd.DataFrame:
        """Seconds to the gap, by instance and solver: the median of the repeats, or NaN if never reached."""
        runs = (
            self.fastest_runs if repeat is None else self.fastest_runs[self.fastest_runs["repeat"] == repeat]
        )
        medians = runs.groupby([*INSTANCE, "solver"])[time_column].median().unstack()
        return medians.reindex(index=self.instances, columns=self.solvers).astype(float)

    @cached_property
    def times(self) -> pd.DataFrame:
        return self.compute_times()

    @cached_property
    def miss_causes(self) -> pd.DataFrame:
        """By instance and solver, why the gap was not reached at the tightest tolerance; NaN if it was."""
        runs = self.frame[~self.frame.reached].sort_values("tolerance", kind="stable")
        runs = runs.drop_duplicates([*INSTANCE, "solver"])
        conditions = [runs.outcome != "answered", runs.neighbouring_problem, runs.relative_gap <= self.gap]
        causes = np.select(conditions, [runs.outcome.astype(object), NEIGHBOURING, RESIDUAL], "gap too large")
        table = runs.assign(cause=causes).pivot(index=INSTANCE, columns="solver", values="cause")
        return table.reindex_like(self.times).astype(object).where(self.times.isna())

    def compute_means(self, time_column: str = "wall_time") -> pd.DataFrame:
        """The shifted geometric mean, by solver and repeat. A gap not reached costs the time limit."""
        fallback = self.compute_times(time_column).fillna(
            self.time_limit
        )  # an unfinished study lacks some repeats
        repeats = [self.compute_times(time_column, k).fillna(fallback) for k in self.frame["repeat"].unique()]
        return pd.concat(
            [np.exp(np.log(times + SHIFT_SECONDS).mean()) - SHIFT_SECONDS for times in repeats], axis=1
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per solver: first those that reach the gap most often, then the quickest."""
        runs = self.supported_runs.groupby("solver")
        repeats = self.compute_means()
        mean = repeats.median(axis=1)
        columns = {
            "reached": self.times.notna().sum(),
            "problems": len(self.instances),
            "mean_time": mean,
            "lowest": repeats.min(axis=1),
            "highest": repeats.max(axis=1),
            "ratio": mean / mean.min(),
            "mean_solve_time": self.compute_means("solve_time").median(axis=1),
            "claims": runs.claimed.sum(),
            "false_claims": runs.false_claim.sum(),
            "residual_only": runs.residual_only.sum(),
            "wins": self.times.eq(self.times.min(axis=1), axis=0).sum(),
            "timeouts": self.miss_causes.eq("time limit").sum(),
        }
        table = pd.DataFrame(columns, index=pd.Index(self.solvers, name="solver"))
        return table.sort_values(["reached", "mean_time"], ascending=[False, True], kind="stable")

    @cached_property
    def flagged_claims(self) -> pd.DataFrame:
        """The claims that failed the certificate, each with its `kind`: false ones and the worst first."""
        frame = self.frame
        runs = frame[frame.false_claim | frame.residual_only | frame.neighbouring_problem]
        gap = runs.relative_gap.fillna(np.inf)
        error = gap.where(gap > runs.claim_tolerance, runs.primal_residual.fillna(gap))
        is_near = error <= (NEAR_MISS_FACTOR * runs.claim_tolerance).clip(upper=0.01)
        kinds = np.select(
            [runs.neighbouring_problem, runs.residual_only, is_near],
            [NEIGHBOURING, RESIDUAL, NEAR_MISS],
            FAR_OFF,
        )
        runs = runs.assign(kind=kinds, is_far_off=kinds == FAR_OFF, miss=error / runs.claim_tolerance)
        return runs.sort_values(["false_claim", "is_far_off", "miss"], ascending=False, kind="stable")
