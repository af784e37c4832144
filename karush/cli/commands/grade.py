import runpy
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from karush.cli.course import Kinds, SecretFile, StudentsFile, read_students, read_text
from karush.cli.options import AsJson, DataOptions, KernelOptions
from karush.cli.output import INCONCLUSIVE, YES, print_result
from karush.cli.problems import ProblemOptions


def grade(
    directory: Annotated[
        Path, Argument(help="A .json, .py or .ipynb file, or a directory, for each student.")
    ],
    *,
    source: Annotated[
        str | None, Option("--data", help="The assignment is a formulation on this data.")
    ] = None,
    problem: ProblemOptions,
    kernel: KernelOptions,
    data: DataOptions,
    primal: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="The assignment is the dual of your CVXPY problem.")
    ] = None,
    seed: Annotated[int | None, Option(help="The assignment is the exercise sheet of this seed.")] = None,
    secret_file: SecretFile = None,
    kind: Kinds = None,
    require: Annotated[str | None, Option(help="The required problems: any, primal, dual or both.")] = None,
    students: StudentsFile = None,
    file: Annotated[
        list[Path] | None, Option(help="A file that the students' code reads; may be repeated.")
    ] = None,
    tol: Annotated[float, Option(help="The largest relative gap of a correct answer in numbers.")] = 1e-3,
    time_limit: Annotated[float, Option(help="Seconds for each student's code.")] = 30.0,
    memory_limit: Annotated[float, Option(help="Megabytes for each student's code.")] = 2000.0,
    out: Annotated[Path, Option("--out", "-o", help="The directory for grades.csv and feedback/.")] = Path(
        "grades"
    ),
    as_json: AsJson = False,
) -> None:
    """Grade a directory of submissions. It runs the students' code, and is not a security sandbox."""
    import karush as ks

    is_sheet = seed is not None or secret_file is not None
    if [source is not None, primal is not None, is_sheet].count(True) != 1:
        raise ValueError("Name one assignment: --data, --primal, or --seed or --secret-file for exercises.")
    if source is None and (problem, kernel, data) != (ProblemOptions(), KernelOptions(), DataOptions()):
        raise ValueError("The options of the problem, the kernel and the data need --data.")
    if kind and not is_sheet:
        raise ValueError("--kind is for exercises, and needs --seed or --secret-file.")
    if out.expanduser().resolve().is_relative_to(directory.expanduser().resolve()):
        raise ValueError(f"--out {out} is inside the submissions. Choose a directory beside them.")
    files = list(file or [])
    arguments: tuple[Any, ...]
    if source is not None:
        formulation, dataset = problem.read(data, source, kernel.build())
        arguments = (formulation, dataset.X, dataset.y)
        files += [Path(source)] * Path(source).expanduser().is_file()
    elif primal is not None:
        arguments = (_load_primal(primal),)
    elif secret_file is not None:
        build_sheet = partial(ks.exercise, seed or 0, kind or None, secret=read_text(secret_file))
        arguments = (lambda student: build_sheet(student=student),)
    else:
        arguments = (ks.exercise(seed or 0, kind or None),)
    limits: dict[str, Any] = {"tol": tol, "time_limit": time_limit, "memory_limit": memory_limit}
    grades = ks.grade(
        directory, *arguments, require=require, students=read_students(students), files=files, **limits
    )
    grades.save(out)
    print_result(grades, as_json)
    raise Exit(INCONCLUSIVE if any(row.outcome == "undecided" for row in grades.rows) else YES)


def _load_primal(location: str) -> object:
    """The problem of that name in the file, or the one that a function of that name returns."""
    from karush.verification.pairs.instances import extract_problem

    path, _, name = location.rpartition(":")
    if not path.endswith(".py"):
        raise ValueError(f"--primal takes FILE.py:NAME, such as lasso.py:problem, but it is {location!r}.")
    if (value := runpy.run_path(path).get(name)) is None:
        raise ValueError(f"{path} defines no {name}.")
    return extract_problem(value() if callable(value) else value, f"{name} in {path}")
