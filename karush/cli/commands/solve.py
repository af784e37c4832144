from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from karush.cli.options import AsJson, DataOptions, KernelOptions, Plot, Source, TimeLimit, Tol
from karush.cli.output import NO, YES, check_output_paths, print_result, save_plot
from karush.cli.problems import ProblemOptions


def solve(
    source: Source,
    problem: ProblemOptions,
    kernel: KernelOptions,
    data: DataOptions,
    solver: Annotated[str, Option(help="auto, native, or a CVXPY solver such as OSQP.")] = "auto",
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
    save: Annotated[Path | None, Option(help="Write the model to this file, for `karush predict`.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Derive the KKT conditions with these numbers.")
    ] = False,
    notation: Annotated[
        Literal["beta", "w"], Option(help="For --explain: beta for β, β₀ and λ; w for w, b and C.")
    ] = "beta",
    prove: Annotated[bool, Option("--prove", help="Prove the optimum in exact fractions.")] = False,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Solve an SVM or logistic regression, and certify the answer."""
    import karush as ks

    check_output_paths(source, save, plot, label_file=data.label_file)
    form, dataset = problem.read(data, source, kernel.build())
    solution = ks.solve(form, dataset.X, dataset.y, solver=solver, tol=tol, time_limit=time_limit)
    if save:
        ks.save(solution, save, schema=dataset.schema)
    explanation = {"explanation": ks.explain(solution, notation=notation)} if explain else {}
    print_result(solution, as_json, **explanation, **({"proof": ks.prove(solution)} if prove else {}))
    save_plot(solution, plot, dataset)
    raise Exit(YES if solution.certificate.optimal else NO)
