"""`ks.compare`: a study of solvers, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from karush.comparison.baseline import find_regressions, list_baseline_warnings
from karush.comparison.report import tables
from karush.comparison.report.findings import list_findings, list_warnings
from karush.comparison.results import Results, get_columns
from karush.comparison.running import run_study
from karush.comparison.specification import read_toml
from karush.comparison.store import Store
from karush.core.parameters import check_choice
from karush.display.notation import format_count
from karush.display.result import Result
from karush.display.tables import Table

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from karush.formulations import Formulation


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The result of a study, with a row for each run. It prints as the findings and the table of means.

    Attributes
    ----------
    results : Results
        The rows, which `to_frame` returns as a DataFrame.
    ran : int
        The number of rows that this call measured. The others were stored.
    output_directory : pathlib.Path or None
        Where the rows are stored.
    baseline : Results or None
        The rows of the earlier study that `regressions` refers to.
    """

    results: Results
    ran: int = 0
    output_directory: Path | None = None
    baseline: Results | None = None

    @property
    def findings(self) -> list[str]:
        """The study's conclusions about speed, false claims and failures, as sentences."""
        return list_findings(self.results)

    @property
    def warnings(self) -> list[str]:
        """The reasons to distrust the times, such as an unfinished study or different hardware."""
        unchecked = list_baseline_warnings(self.results, self.baseline) if self.baseline else []
        return list_warnings(self.results) + unchecked

    @property
    def regressions(self) -> list[str]:
        """Where a solver has lost accuracy or speed against the baseline, beyond the noise of the repeats."""
        return find_regressions(self.results, self.baseline) if self.baseline else []

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Summarise each solver, over all problems or within groups of them.

        The mean time is the shifted geometric mean exp(mean(log(t + s))) − s over the problems, with
        s = 10 ms. A problem on which the solver did not reach the gap counts as the time limit.

        Parameters
        ----------
        by : str or list of str, optional
            Columns of `to_frame` to group by, such as "form", "data" or "lam".

        Returns
        -------
        pandas.DataFrame
            A row for each group and solver, best first: the problems reached, won and timed out, the mean
            time in seconds, its range over the repeats, and the counts of claims and false claims.

        Raises
        ------
        ValueError
            If `by` names no column.
        """
        columns = [name for name in ([by] if isinstance(by, str) else by or ()) if name != "solver"]
        if unknown := [name for name in columns if name not in self.results.frame]:
            raise ValueError(f'by takes columns such as "form", "data" or "lam", and {unknown[0]!r} is none.')
        if not columns:
            return self.results.summary.copy()
        parts = self.results.split_by(columns)
        return pd.concat([part.summary for part in parts.values()], keys=list(parts), names=columns)

    def tabulate_times(self, clock: str = "wall_time") -> pd.DataFrame:
        """Tabulate the time to the study's gap by data, problem and solver.

        Parameters
        ----------
        clock : {"wall_time", "solve_time"}, default "wall_time"
            The column of times to use.

        Returns
        -------
        pandas.DataFrame
            Seconds, with a row for each data set and problem and a column for each solver. NaN marks a gap
            that was not reached.
        """
        return self.results.compute_times(check_choice("clock", clock, ("wall_time", "solve_time")))

    def tabulate_curves(self) -> pd.DataFrame:
        """Tabulate the points of the convergence curves.

        Returns
        -------
        pandas.DataFrame
            The iterations, time, verified gap and residuals of each iterate. It is empty without `curves`.
        """
        return self.results.curves.copy()

    def to_frame(self) -> pd.DataFrame:
        """Return the runs as a DataFrame.

        Returns
        -------
        pandas.DataFrame
            A row for each run, with the columns of results.csv.
        """
        return self.results.frame.copy()

    def to_latex(self) -> str:
        """Format the table of means as LaTeX.

        Returns
        -------
        str
            A table environment that needs the package booktabs.
        """
        return tables.format_means_as_latex(self.results)

    def plot_claims(self) -> Figure:
        """Plot each solver's runs by verdict.

        Returns
        -------
        matplotlib.figure.Figure
            A stacked bar for each solver.
        """
        from karush.comparison.report.figures import plot_claims

        return plot_claims(self.results)

    def plot_time_against_gap(self, clock: str = "wall_time") -> Figure:
        """Plot each answer's time against its verified relative gap.

        Parameters
        ----------
        clock : {"wall_time", "solve_time"}, default "wall_time"
            The column of times to plot.

        Returns
        -------
        matplotlib.figure.Figure
            A point for each solver, problem and tolerance. False claims are hollow.
        """
        from karush.comparison.report.figures import plot_time_against_gap

        return plot_time_against_gap(self.results, clock)

    def plot_profile(self, clock: str = "wall_time") -> Figure:
        """Plot the performance profile of the time to the study's gap.

        Parameters
        ----------
        clock : {"wall_time", "solve_time"}, default "wall_time"
            The column of times to plot.

        Returns
        -------
        matplotlib.figure.Figure
            For each solver, the share of problems solved within a multiple of the best time.
        """
        from karush.comparison.report.figures import plot_profile

        return plot_profile(self.results, clock)

    def plot_growth(self, against: str | None = None, clock: str = "wall_time") -> Figure:
        """Plot the time to the study's gap against a size or a parameter.

        Parameters
        ----------
        against : {"size", "rows", "columns", "lam", "condition", "unit"}, optional
            The horizontal axis. By default, the first of these that varies in the study.
        clock : {"wall_time", "solve_time"}, default "wall_time"
            The column of times to plot.

        Returns
        -------
        matplotlib.figure.Figure
            A line for each solver and formulation, on logarithmic axes.

        Raises
        ------
        ValueError
            If the study has only one value of `against`.
        """
        from karush.comparison.report.figures import plot_growth

        return plot_growth(self.results, against, clock)

    def plot_convergence(self, data: str | None = None, problem: str | None = None) -> Figure:
        """Plot the verified gap and the primal and dual residuals against iterations and time.

        Parameters
        ----------
        data, problem : str, optional
            Values of those columns. The first problem that matches is plotted.

        Returns
        -------
        matplotlib.figure.Figure
            Six panels, with a line for each solver.

        Raises
        ------
        ValueError
            If the study has no such curve.
        """
        from karush.comparison.report.figures import plot_convergence

        return plot_convergence(self.results, data, problem)

    def write(self, folder: str | PathLike[str]) -> None:
        """Write the CSV files, table.tex, report.html, and the figures as PDF and SVG.

        Parameters
        ----------
        folder : str or path-like
            The output directory, which is created if it does not exist.
        """
        from karush.comparison.report.files import write_report

        write_report(self.results, Path(folder).expanduser())

    def format_summary(self) -> str:
        total = len(self.results.rows)
        count = f"{format_count(total, 'run')}: {self.ran:,} run now, {total - self.ran:,} already stored."
        lines = [count, *(f"Warning: {line}" for line in self.warnings), *self.findings]
        if self.baseline:
            lines += [f"Regression: {line}" for line in self.regressions] or [
                "No regression against the baseline."
            ]
        return "\n".join(lines)

    def get_summary_fields(self) -> dict[str, Any]:
        return {"folder": self.output_directory and str(self.output_directory)}

    def get_columns(self) -> Table:
        return get_columns(self.results.frame)

    def get_printed_columns(self) -> Table:
        return tables.tabulate_means(self.results)

    def to_dict(self) -> dict[str, Any]:
        means = self.summary().reset_index().to_dict("records")
        fields = {"ran": self.ran, "findings": self.findings, "warnings": self.warnings, "means": means}
        return fields | {"regressions": self.regressions} | super().to_dict()


def compare(
    data: Any = None,
    y: ArrayLike | None = None,
    *,
    problems: Formulation | str | Sequence[Formulation | str] | None = None,
    lam: ArrayLike | None = None,
    kernel: object = None,
    parameters: Mapping[str, object] | None = None,
    sizes: ArrayLike | None = None,
    seeds: ArrayLike | None = None,
    duals: bool | None = None,
    warm_start: bool | None = None,
    curves: bool | None = None,
    solvers: object = None,
    tolerances: float | str | Sequence[float | str] | None = None,
    repeats: int | None = None,
    preset: str | None = None,
    gap: float | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
    threads: int | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    baseline: str | PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: Client | str | None = None,
    progress: bool = True,
) -> Comparison:
    """Time solvers to a verified gap.

    A study is data × problems × parameters × solvers × tolerances × repeats. Each run is made in a worker
    process, and its answer is certified as the solver returned it.

    Parameters
    ----------
    data : array-like, cvxpy.Problem, callable, str, path-like, tuple, list or dict, optional
        A data set: X, with `y`; a file; the name of a built-in set; ``(X, y)`` or ``(X, y, weights)``.
        Or a CVXPY problem: the object, a file that `load_problem` reads, or a function that returns one,
        also as "FILE.py:FUNCTION". Or a list of any of these, or a dict of them by name. Or a TOML file of
        these settings, which the arguments override.
    y : array-like, optional
        The labels or targets, if `data` is X.
    problems : Formulation, str or list, default "Penalized"
        The formulations, or their names.
    lam : float or list of float, optional
        The values of lam. A formulation with `ridge` gets 1/(2·lam).
    kernel : Kernel, str, callable or list, optional
        The kernels.
    parameters : dict, optional
        The values of other parameters of the formulations, the kernels or the functions that return
        problems, such as ``{"gamma": [0.1, 1]}``.
    sizes : list, optional
        The values of the first parameter of a function that returns a problem.
    seeds : list of int, optional
        The values of such a function's parameter `seed`. By default, the study's `seed`.
    duals : bool, default False
        Whether to add each problem's dual, as `dualize` derives it.
    warm_start : bool, default False
        Whether to run each solver also from its solution at the previous `lam`.
    curves : bool, default False
        Whether to measure a convergence curve for each solver and problem.
    solvers : list or dict, optional
        CVXPY solvers, "native", scikit-learn estimators or their names such as "SVC", functions of
        ``(problem, X, y, tol)``, "FILE.py:FUNCTION", or tables ``{"solver": ..., "options": ...}``; a dict
        names them. By default, all that are installed.
    tolerances : float, "default" or list, default [1e-3, 1e-6, 1e-9]
        The tolerances that the solvers are given. With "default" a solver has its own settings, and is
        judged at its own tolerance.
    repeats : int, default 3
        The number of times that each run is measured.
    preset : {"rows", "columns", "conditioning", "units", "lam"}, optional
        Generated data, instead of `data`.
    gap : float, default 1e-6
        The verified relative gap to which the solvers are timed.
    time_limit : float, default 60
        The limit for each run, in seconds.
    memory_limit : float or str, optional
        The memory that a run may add to its process, in megabytes or as a size such as "2GB". By default,
        80% of the free memory.
    threads : int, default 1
        The number of threads of each run.
    seed : int, default 0
        The seed of generated data and of the first repeat.
    out : str or path-like, optional
        The directory for the rows and the report. Runs that it already holds are not repeated.
    baseline : str or path-like, optional
        The directory of an earlier study, against which the result lists its `regressions`.
    jobs : int, default 1
        The number of simultaneous runs on each machine.
    scheduler : distributed.Client or str, optional
        A Dask client, or the address of a Dask scheduler, on which to run the study.
    progress : bool, default True
        Whether to show the count of finished runs in a terminal or notebook.

    Returns
    -------
    Comparison
        The rows, findings, tables and plots. A solver's failure is a row, and raises nothing.

    Raises
    ------
    ValueError
        If a setting is invalid, or another study is running in `out`.

    Examples
    --------
    >>> import karush as ks
    >>> study = ks.compare([[0], [1], [3], [4]], [0, 0, 1, 1], solvers="native", tolerances=1e-6, repeats=1)
    >>> study.to_frame()[["solver", "outcome", "verified"]]
       solver   outcome  verified
    0  native  answered      True
    >>> import cvxpy as cp
    >>> def project(size):
    ...     x = cp.Variable(size)
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [cp.sum(x) <= 1])
    >>> study = ks.compare(project, sizes=[2, 20], solvers="Clarabel", tolerances=1e-8, repeats=1)
    >>> study.to_frame()[["data", "verified"]]
                   data  verified
    0   project(size=2)      True
    1  project(size=20)      True
    """
    settings = {name: value for name, value in locals().items() if value is not None and name != "y"}
    if y is not None:
        settings["data"] = (data, y)
    elif isinstance(data, str | PathLike) and Path(data).suffix.lower() == ".toml":
        settings = read_toml(settings.pop("data")) | settings
    output_directory = Path(str(settings.pop("out"))).expanduser() if "out" in settings else None
    run_options = {name: settings.pop(name) for name in ("jobs", "scheduler", "progress") if name in settings}
    baseline_results = _load_baseline(settings.pop("baseline", None), output_directory)
    rows, run_count = run_study(settings, output_directory, **run_options)
    comparison = Comparison(Results(rows), run_count, output_directory, baseline_results)
    if output_directory is not None:
        comparison.write(output_directory)
    return comparison


def load_study(folder: str | PathLike[str], *, baseline: str | PathLike[str] | None = None) -> Comparison:
    """Read a stored study, finished or not, without running anything.

    Parameters
    ----------
    folder : str or path-like
        The directory that was `out` in `compare`.
    baseline : str or path-like, optional
        The directory of an earlier study, against which the result lists its `regressions`.

    Returns
    -------
    Comparison
        The finished runs of the latest specification. Its `warnings` name any damaged rows.

    Raises
    ------
    ValueError
        If the directory holds no study, no finished run, or a later format version.

    Examples
    --------
    >>> import tempfile
    >>> import karush as ks
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = ks.compare("separable", solvers="native", tolerances=1e-6, repeats=2, out=directory)
    ...     len(ks.load_study(directory).to_frame())
    2
    """
    path = Path(folder).expanduser()
    rows, missing_count, damage = Store.read_study(path)
    if all(row.get("is_curve") for row in rows):
        raise ValueError(f"{damage} The study in {path} has no finished run. Run it first.".strip())
    return Comparison(Results(rows, missing_count, damage), 0, path, _load_baseline(baseline, path))


def _load_baseline(directory: str | PathLike[str] | None, study_directory: Path | None) -> Results | None:
    if directory is None:
        return None
    if study_directory and Path(directory).expanduser().resolve() == study_directory.resolve():
        raise ValueError("The baseline is the study's own directory. Give the new study another `out`.")
    return load_study(directory).results
