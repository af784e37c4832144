import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from karush.cli.options import AsJson, DataOptions, split_items
from karush.cli.output import NO, print_result

if TYPE_CHECKING:
    from karush.comparison.api import Comparison

ListOption = list[str] | None


def compare(
    data: DataOptions,
    sources: Annotated[
        ListOption,
        Argument(
            metavar="DATA...",
            help="Data files or built-in sets; problem files (.mat, .mps, .qps, .lp) or FILE.py:FUNCTION; "
            "or a TOML file; or a study's directory.",
        ),
    ] = None,
    solvers: Annotated[
        ListOption, Option(help="Such as OSQP,ECOS,native,SVC or FILE.py:FUNCTION. All installed by default.")
    ] = None,
    out: Annotated[
        str | None, Option(help="The directory for the results and the report (default study).")
    ] = None,
    preset: Annotated[
        str | None, Option(help="Generated data: rows, columns, conditioning, units or lam.")
    ] = None,
    forms: Annotated[ListOption, Option("--forms", "--form", help="Formulations: Penalized,DualQP.")] = None,
    lam: Annotated[ListOption, Option(help="Values of λ, such as 0.1,1,10.")] = None,
    kernel: Annotated[ListOption, Option(help="Kernels, such as linear,rbf.")] = None,
    gamma: Annotated[ListOption, Option(help="For the rbf and poly kernels.")] = None,
    degree: Annotated[ListOption, Option(help="For the poly kernel.")] = None,
    ridge: Annotated[ListOption, Option(help="In place of --lam: 1/(2λ).")] = None,
    budget: Annotated[ListOption, Option(help="For SlackBudget.")] = None,
    nu: Annotated[ListOption, Option(help="For NuMargin and OneClass.")] = None,
    epsilon: Annotated[ListOption, Option(help="For EpsilonRegression.")] = None,
    no_intercept: Annotated[bool, Option("--no-intercept", help="Fix the intercept at 0.")] = False,
    sizes: Annotated[
        ListOption, Option(help="For the first parameter of FILE.py:FUNCTION, such as 10,100.")
    ] = None,
    seeds: Annotated[ListOption, Option(help="For its parameter seed, such as 0,1,2.")] = None,
    duals: Annotated[bool, Option("--duals", help="Add each problem's derived dual.")] = False,
    warm_start: Annotated[
        bool, Option("--warm-start", help="Also start each solver from the previous λ.")
    ] = False,
    curves: Annotated[bool, Option("--curves", help="Measure convergence curves.")] = False,
    baseline: Annotated[
        str | None,
        Option(metavar="DIRECTORY", help="Exit with 1 if accuracy or speed is below this study's."),
    ] = None,
    tolerances: Annotated[
        ListOption,
        Option("--tolerances", "--tol", help='Solver tolerances (1e-3,1e-6,1e-9); "default" is their own.'),
    ] = None,
    repeats: Annotated[int | None, Option(help="Repetitions of each run (default 3).")] = None,
    gap: Annotated[float | None, Option(help="The verified gap to reach (default 1e-6).")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds for each run (default 60).")] = None,
    memory_limit: Annotated[str | None, Option(help="Memory for each run, such as 2GB.")] = None,
    threads: Annotated[int | None, Option(help="Threads for each run (default 1).")] = None,
    jobs: Annotated[int | None, Option(help="Concurrent runs on each machine (default 1).")] = None,
    seed: Annotated[int | None, Option(help="For generated data and random solvers (default 0).")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time solvers to a verified gap, and write a report."""
    from karush.comparison import api as comparison
    from karush.comparison.specification import read_toml

    sources = sources or []
    if len(sources) == 1 and (Path(sources[0]) / "study.sqlite").is_file():
        stored = comparison.load_study(sources[0], baseline=baseline)
        stored.write(out or sources[0])
        return _print_study(stored, as_json)
    file_settings = read_toml(sources[0]) if _is_toml(sources) else {}
    if file_settings and data != DataOptions():
        raise ValueError("With a TOML file, the options for reading data belong in its [[data]] tables.")
    parameter_options = {
        "gamma": gamma,
        "degree": degree,
        "ridge": ridge,
        "budget": budget,
        "nu": nu,
        "epsilon": epsilon,
    }
    parameters: dict[str, object] = {"fit_intercept": False} if no_intercept else {}
    parameters |= {name: _parse_numbers(name, values) for name, values in parameter_options.items() if values}
    study = comparison.compare(
        sources[0] if _is_toml(sources) else [_get_source(source, data) for source in sources] or None,
        problems=split_items(forms) or None,
        lam=_parse_numbers("lam", lam),
        kernel=split_items(kernel) or None,
        parameters=file_settings.get("parameters", {}) | parameters if parameters else None,
        sizes=_parse_counts("sizes", sizes),
        seeds=_parse_counts("seeds", seeds),
        duals=duals or None,
        warm_start=warm_start or None,
        curves=curves or None,
        baseline=baseline,
        solvers=split_items(solvers) or None,
        tolerances=_parse_numbers("tolerances", tolerances),
        repeats=repeats,
        preset=preset,
        gap=gap,
        time_limit=time_limit,
        memory_limit=memory_limit,
        threads=threads,
        seed=seed,
        out=out or file_settings.get("out", "study"),
        jobs=jobs,
        scheduler=scheduler,
    )
    _print_study(study, as_json)


def _print_study(study: Comparison, as_json: bool) -> None:
    print_result(study, as_json)
    if study.regressions:
        sys.exit(NO)


def _is_toml(sources: list[str]) -> bool:
    return len(sources) == 1 and sources[0].lower().endswith(".toml")


def _get_source(source: str, options: DataOptions) -> object:
    from karush.comparison.datasets import DataFile
    from karush.comparison.problems import is_problem_source

    return source if is_problem_source(source) else DataFile(Path(source).name, partial(options.read, source))


def _parse_counts(name: str, values: ListOption) -> list[float | str] | None:
    """Whole numbers become int, which shapes and seeds need."""
    numbers = _parse_numbers(name, values) or []
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in numbers] or None


def _parse_numbers(name: str, values: ListOption) -> list[float | str] | None:
    try:
        return [item if item == "default" else float(item) for item in split_items(values)] or None
    except ValueError:
        raise ValueError(f"--{name} takes numbers with commas between them, but it got {values}.") from None
