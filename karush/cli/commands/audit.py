import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from karush.cli.course import read_text
from karush.cli.options import AsJson, DataOptions, KernelOptions, Source, Tol
from karush.cli.output import INCONCLUSIVE, NO, YES, print_result
from karush.cli.problems import ProblemOptions

NUMBERS_HELP = "as comma-separated numbers or a text file of numbers"


def audit(
    source: Source,
    problem: ProblemOptions,
    kernel: KernelOptions,
    data: DataOptions,
    file: Annotated[
        Path | None,
        Argument(
            metavar="[ANSWER]", help="A LIBSVM or LIBLINEAR model, or JSON with alpha or beta, and beta0."
        ),
    ] = None,
    model: Annotated[Path | None, Option("--model", "--answer", help="The same as ANSWER.")] = None,
    alpha: Annotated[str | None, Option(help=f"The Lagrange multipliers, {NUMBERS_HELP}.")] = None,
    beta: Annotated[str | None, Option(help=f"The weight vector, {NUMBERS_HELP}.")] = None,
    beta0: Annotated[str | None, Option(help="The intercept.")] = None,
    rho: Annotated[str | None, Option(help="The rho of NuMargin or OneClass.")] = None,
    coefficients: Annotated[str | None, Option(help="The c of f = beta0 + Kc, in place of --alpha.")] = None,
    support: Annotated[str | None, Option(help="The rows that --alpha belongs to, from 0.")] = None,
    tol: Tol = 1e-6,
    time_limit: Annotated[float, Option(help="Seconds for finding the optimum and the diagnosis.")] = 60.0,
    as_json: AsJson = False,
) -> None:
    """Check an answer from another solver, and diagnose its error."""
    import karush as ks
    from karush.auditing.model_files import get_target_type
    from karush.io.libsvm_model import read_model_file

    if file and model:
        raise ValueError("Give the answer's file once: as ANSWER or with --model.")
    file = file or model
    options = {
        "alpha": alpha,
        "beta": beta,
        "beta0": beta0,
        "rho": rho,
        "coefficients": coefficients,
        "support": support,
    }
    answer: dict[str, Any] = {
        name: _parse_numbers(name, value) for name, value in options.items() if value is not None
    }
    if not (file or answer):
        raise ValueError(
            "There is no answer to audit. Name its file, or give --alpha or --beta with --beta0."
        )
    subject: Any = file
    if file and not read_text(file).lstrip().startswith("{"):
        parameters: dict[str, Any] = {"lam": problem.lam, "nu": problem.nu, "epsilon": problem.epsilon}
        if kernel != KernelOptions() or problem != ProblemOptions(**parameters):
            raise ValueError(
                "A model file states its own problem. Give only --lam, --nu and --epsilon: the -c, -n and -p "
                "that it was trained with."
            )
        dataset = data.read(source, get_target_type(read_model_file(file)))
        answer |= parameters
    else:
        subject, dataset = problem.read(data, source, kernel.build())
        answer = (_read_answer(file, dataset.X.shape[0]) if file else {}) | answer
    result = ks.audit(subject, dataset.X, dataset.y, tol=tol, time_limit=time_limit, **answer)
    print_result(result, as_json)
    raise Exit(YES if result.optimal else NO if result.is_decided else INCONCLUSIVE)


def _read_answer(path: Path, row_count: int) -> dict[str, Any]:
    """Read the answer in a JSON file, such as the output of `karush solve --json`."""
    from karush.auditing.json_answers import select_answer

    try:
        saved = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(
            f'{path.name} is not JSON ({error}). Write it like {{"beta": [1, 2], "beta0": 0}}.'
        ) from None
    return select_answer(saved, row_count)


def _parse_numbers(name: str, value: str) -> list[float]:
    text = read_text(Path(value)) if os.path.isfile(os.path.expanduser(value)) else value
    if ";" in text and "," in text:
        raise ValueError(f"--{name} has both commas and semicolons. Write the numbers with decimal points.")
    try:
        return [float(token) for token in text.translate(str.maketrans(',;[]"−', "     -")).split()]
    except ValueError as error:
        raise ValueError(
            f"--{name} takes numbers, or a file that holds numbers only, with no header: {error}."
        ) from None
