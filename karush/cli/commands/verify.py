from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from karush.cli.options import AsJson, DataOptions, KernelOptions, Plot, Source, TimeLimit, Tol
from karush.cli.output import INCONCLUSIVE, NO, YES, check_output_paths, print_result, save_plot
from karush.cli.problems import ProblemOptions

if TYPE_CHECKING:
    from karush.io import Dataset


def verify(
    source: Source,
    *,
    problem: ProblemOptions,
    kernel: KernelOptions,
    data: DataOptions,
    sample: Annotated[
        int | None, Option(min=2, help="Use this many random rows, the same each time.")
    ] = None,
    solver: Annotated[str, Option(help="auto, or a CVXPY solver such as OSQP.")] = "auto",
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Check that the primal and dual forms of a problem agree.

    Each form is solved from its own CVXPY declaration. On large data, its KKT conditions are checked at the
    certified optimum instead, unless --solver names a solver.
    """
    import karush as ks
    from karush.verification.sampling import sample_weights

    check_output_paths(source, plot, label_file=data.label_file)
    loss = problem.loss.lower()
    is_standard = loss in ("hinge", "logistic") and problem == ProblemOptions(
        lam=problem.lam, ridge=problem.ridge, loss=problem.loss
    )
    form, dataset = (None, data.read(source)) if is_standard else problem.read(data, source, kernel.build())
    arguments: dict[str, Any] = {"solver": solver, "tol": tol, "time_limit": time_limit}
    if sample is not None:
        has_classes = form is None or form.target_type in ("binary", "multiclass")
        arguments["weights"] = sample_weights(dataset.y if has_classes else [0] * dataset.X.shape[0], sample)
    if form is None:
        arguments |= {"lam": problem.lam, "ridge": problem.ridge, "loss": loss, "kernel": kernel.build()}
        report = ks.verify(_name_columns(dataset), dataset.y, **arguments)
    else:
        report = ks.verify(form, _name_columns(dataset), dataset.y, **arguments)
    print_result(report, as_json)
    save_plot(report.solution, plot, dataset)
    raise Exit({"equivalent": YES, "not equivalent": NO, "inconclusive": INCONCLUSIVE}[report.verdict])


def _name_columns(dataset: Dataset) -> Any:
    """Dense rows as a DataFrame, so that the report can name a column."""
    import numpy as np
    import pandas as pd

    if not isinstance(dataset.X, np.ndarray):
        return dataset.X
    return pd.DataFrame(dataset.X, columns=list(dataset.schema.feature_names), copy=False)
