"""`ks.grade`. A submission runs in one worker process, and is judged in another that it has not changed."""

import os
import pickle
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
import cvxpy as cp
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from numpy.typing import ArrayLike

from karush.core.arrays import Matrix
from karush.core.deadline import Deadline
from karush.core.interruptible import reserve_cvxpy_ids, run_in_worker
from karush.core.parameters import check_choice, positive
from karush.formulations import Formulation
from karush.solvers.generic.kkt import solve_with_bounds
from karush.solvers.solving import check_tol, solve
from karush.teaching.exercises import Sheet
from karush.teaching.grading import results
from karush.teaching.grading.assignments import (
    REQUIREMENTS,
    Assignment,
    FormulationAssignment,
    PairAssignment,
    SheetAssignment,
)
from karush.teaching.grading.execution import SubmissionError, describe_exception, isolate_process, run_code
from karush.teaching.grading.results import Grade, Grades
from karush.teaching.grading.submissions import Submission, find_submissions, read_code, read_json

JUDGING_SECONDS = 60.0  # besides the student's own time
GRACE_SECONDS = 30.0

type PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Limits:
    seconds: float
    megabytes: float
    start_up_seconds: float = 0.0  # of a worker process, which is not the student's time


def grade(
    directory: PathLike,
    assignment: Formulation | cp.Problem | Sheet | Callable[[str], Sheet],
    X: Matrix | ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    require: str | None = None,
    students: Iterable[str] = (),
    files: Iterable[PathLike] = (),
    tol: float = 1e-3,
    time_limit: float = 30.0,
    memory_limit: float = 2000.0,
) -> Grades:
    """Grade a directory that has a file or a subdirectory for each student.

    A file is JSON with an answer, or a Python file or notebook that defines CVXPY problems. Code runs in a
    worker process under limits on time and memory. That is no security sandbox: the code can do whatever
    you can, so run code that you do not trust in a container or a virtual machine.

    Parameters
    ----------
    directory : str or path
        The submissions, named after the students. They are not changed.
    assignment : Formulation, cvxpy.Problem, Sheet or callable
        A formulation on `X` and `y`; your own problem, whose dual the students write; a sheet from
        `ks.exercise`; or a function from a student's name to their sheet.
    X, y : array-like, optional
        The formulation's data. The students' code finds them under these names, with labels ±1, and
        its parameters such as ``lam``.
    require : {"any", "primal", "dual", "both"}, optional
        The CVXPY problems that are asked for. The default is "dual" for your own problem, and else "any".
    students : list of str, optional
        The class. A student without a submission gets the row "missing".
    files : list of path, optional
        Files to put in the working directory of each student's code. They are no submissions.
    tol : float, default 1e-3
        The relative duality gap up to which an answer in numbers is correct.
    time_limit : float, default 30
        Seconds for each student's code.
    memory_limit : float, default 2000
        Megabytes that each student's code may allocate.

    Returns
    -------
    Grades
        A row for each student, with `save` for the CSV file and the feedback.

    Raises
    ------
    ValueError
        If an argument is invalid, the assignment has no solution, or there is no submission.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import karush as ks
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = pathlib.Path(directory, "s1.json").write_text('{"beta": [1], "beta0": -2}')
    ...     _ = pathlib.Path(directory, "s2.py").write_text("1 / 0")
    ...     grades = ks.grade(directory, ks.Penalized(lam=1), [[0], [1], [3], [4]], [-1, -1, 1, 1])
    >>> grades["s1"].outcome, grades["s2"].reason
    ('correct', 'ZeroDivisionError in s2.py, line 1: division by zero')
    """
    limits = Limits(positive("time_limit", time_limit), positive("memory_limit", memory_limit))
    root = Path(directory).expanduser()
    if not root.is_dir():
        raise ValueError(f"{directory} is not a directory of submissions.")
    provided = [Path(file).expanduser().resolve(strict=True) for file in files]
    submissions = find_submissions(root, students, provided)
    if not any(submission.entries for submission in submissions):
        raise ValueError(f"{directory} holds no submission.")
    task = _build_assignment(assignment, X, y, require, check_tol(tol))
    # One worker without the caller's threads, which it can then fork in milliseconds for each student.
    arguments = (task, submissions, root, provided, limits, ID_COUNTER.count)
    return Grades(str(task), run_in_worker(_grade_submissions, *arguments, deadline=Deadline()))


def _grade_submissions(
    assignment: Assignment,
    submissions: list[Submission],
    root: Path,
    provided: list[Path],
    limits: Limits,
    id_count: int,
) -> tuple[Grade, ...]:
    reserve_cvxpy_ids(id_count)
    assignment.load_dependencies()
    rows = []
    with Deadline() as progress:
        run_in_worker(_return_immediately, deadline=progress.extend_by(0))
        limits = replace(limits, start_up_seconds=progress.elapsed)
        for index, submission in enumerate(submissions):
            progress.should_continue("grading", "students left", len(submissions) - index)
            rows.append(_grade_submission(assignment, submission, root, provided, limits))
    return tuple(rows)


def _return_immediately() -> None:
    """A worker that calls this costs its start-up alone, which includes importing this module."""


def _build_assignment(
    assignment: object, X: Matrix | ArrayLike | None, y: ArrayLike | None, require: str | None, tol: float
) -> Assignment:
    """Each problem is solved once, so that a fault in the assignment is not blamed on the students."""
    require = None if require is None else check_choice("require", require, REQUIREMENTS)
    if isinstance(assignment, Formulation):
        if X is None:
            raise ValueError("A formulation needs its data: ks.grade(directory, formulation, X, y).")
        solve(assignment, X, y)
        data = assignment.data(X, y)
        targets = None if y is None else data.codes if data.y.ndim == 2 else data.y
        return FormulationAssignment(
            problem=assignment, X=data.X, y=targets, tol=tol, require=require or "any"
        )
    if X is not None or y is not None:
        raise ValueError("X and y are the data of a formulation. Leave them out for this assignment.")
    if isinstance(assignment, cp.Problem):
        if not (report := solve_with_bounds(assignment)).optimal:
            raise ValueError(f"The assignment's own optimum was not established: {report.reason}")
        return PairAssignment(primal=assignment, require=require or "dual")
    if require is not None:
        raise ValueError("require is for an assignment in CVXPY. Leave it out for exercises.")
    if isinstance(assignment, Sheet):
        return SheetAssignment(lambda _: assignment)
    if not callable(assignment) or not isinstance(assignment("student"), Sheet):
        raise ValueError(
            "assignment must be a formulation, a cvxpy.Problem, a Sheet or a function that returns a Sheet, "
            f"but it is {assignment!r:.60}."
        )
    return SheetAssignment(assignment)


def _grade_submission(
    assignment: Assignment, submission: Submission, root: Path, provided: list[Path], limits: Limits
) -> Grade:
    student = submission.student
    if not submission.entries:
        return Grade(results.MISSING, "There is no submission.", student=student)
    location = ""
    try:
        file = submission.select_file()
        location = file.relative_to(root).as_posix()
        if file.suffix.lower() == ".json":
            message = pickle.dumps((read_json(file), 0))
        else:
            message = _run_submission(assignment, file, root, provided, limits)
        result = _judge_in_worker(assignment, student, message, limits)
    except SubmissionError as error:
        result = Grade(results.CRASHED, str(error))
    except ChildProcessError as error:
        result = Grade(results.CRASHED, f"The code ended its process. {error}")
    except TimeoutError:
        result = Grade(results.TIME_LIMIT, f"The code was stopped after the limit of {limits.seconds:g} s.")
    except MemoryError:
        result = Grade(
            results.MEMORY_LIMIT, f"The code took more than the limit of {limits.megabytes:,.0f} MB."
        )
    except (ValueError, SyntaxError, OSError) as error:
        result = Grade(results.UNREADABLE, str(error))
    return replace(result, student=student, file=location)


def _run_submission(
    assignment: Assignment, file: Path, root: Path, provided: list[Path], limits: Limits
) -> bytes:
    """The pickled answer. The code works on copies, so that it cannot overwrite a submission by accident."""
    sources = read_code(file)
    with TemporaryDirectory(prefix="karush-", ignore_cleanup_errors=True) as directory:
        if file.parent != root:
            shutil.copytree(file.parent, directory, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        for path in provided:
            shutil.copyfile(path, Path(directory, path.name))
        arguments = (assignment, sources, Path(directory), ID_COUNTER.count)
        return run_in_worker(
            _collect_answer,
            *arguments,
            deadline=Deadline(limits.seconds + limits.start_up_seconds),
            megabytes=limits.megabytes,
        )


def _collect_answer(assignment: Assignment, sources: dict[str, str], directory: Path, id_count: int) -> bytes:
    reserve_cvxpy_ids(id_count)
    isolate_process(directory)
    names = run_code(sources, pickle.loads(pickle.dumps(assignment.get_predefined_names())))
    try:
        return cloudpickle.dumps((_drop_solver_state(assignment.collect_answer(names)), ID_COUNTER.count))
    except BaseException as error:
        raise SubmissionError(describe_exception(error, sources)) from None


def _drop_solver_state(answer: dict[str, object]) -> dict[str, object]:
    """A solved problem holds its solver, which cannot be pickled. Its variables keep their values."""
    return {
        k: cp.Problem(v.objective, v.constraints) if isinstance(v, cp.Problem) else v
        for k, v in answer.items()
    }


def _judge_in_worker(assignment: Assignment, student: str, message: bytes, limits: Limits) -> Grade:
    """A failure here may be karush's, so it is never held against the student."""
    deadline = Deadline(JUDGING_SECONDS + GRACE_SECONDS)
    try:
        return run_in_worker(
            _judge_answer, assignment, student, message, deadline=deadline, megabytes=2 * limits.megabytes
        )
    except ValueError:
        raise
    except Exception as error:
        return Grade(
            results.UNDECIDED, f"The answer could not be judged: {describe_exception(error, {})}", None
        )


def _judge_answer(assignment: Assignment, student: str, message: bytes) -> Grade:
    answer, id_count = pickle.loads(message)
    reserve_cvxpy_ids(id_count)
    return assignment.judge_answer(student, answer, JUDGING_SECONDS)
