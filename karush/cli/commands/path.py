import math
from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from karush.cli.options import AsJson, DataOptions, KernelOptions, Plot, Source, TimeLimit, Tol
from karush.cli.output import INCONCLUSIVE, YES, check_output_paths, print_result, save_plot


def path(
    source: Source,
    kernel: KernelOptions,
    data: DataOptions,
    lam: Annotated[float | None, Option(help="Print the solution at this λ instead.")] = None,
    budget: Annotated[float | None, Option(help="Print the solution at this budget instead.")] = None,
    lam_max: Annotated[float, Option(help="The λ at which the path stops.")] = math.inf,
    show_all: Annotated[bool, Option("--all", help="Print every event.")] = False,
    tol: Tol = 1e-8,
    time_limit: TimeLimit = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Compute the soft-margin SVM's solution for every λ."""
    import karush as ks
    from karush.core.parameters import positive
    from karush.homotopy.point import PathPoint
    from karush.homotopy.result import TIME_LIMIT

    if lam is not None and budget is not None:
        raise ValueError("Give only one of --lam and --budget.")
    if lam is not None:
        lam_max = min(lam_max, positive("lam", lam, infinite=True))
    if budget is not None:
        positive("budget", budget, zero=True)
    check_output_paths(source, plot, label_file=data.label_file)
    dataset = data.read(source)
    result = ks.path(
        dataset.X, dataset.y, kernel=kernel.build(), lam_max=lam_max, tol=tol, time_limit=time_limit
    )
    if lam is not None or budget is not None:
        print_result(stop := PathPoint.from_path(result, lam, budget), as_json)
        save_plot(stop.solution, plot, dataset)
        raise Exit(YES)
    print_result(replace(result, shown=None) if show_all else result, as_json)
    save_plot(result, plot, dataset)
    raise Exit(INCONCLUSIVE if result.status == TIME_LIMIT else YES)
