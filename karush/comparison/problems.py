"""The CVXPY problems of a study: given, read from files, or built by a function of a size or a seed."""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from karush.comparison.fingerprint import Fingerprinter
from karush.comparison.registry import load_definition
from karush.core.errors import UnsupportedProblemError
from karush.core.interruptible import reserve_cvxpy_ids
from karush.formulations import Declaration
from karush.io.problem_files import is_problem_file, load_problem

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class StudyProblem:
    name: str
    data_hash: str
    payload: bytes  # from `pickle_problem`
    labels: dict[str, Any] = field(default_factory=dict)  # its sizes, and what was varied to build it
    previous: StudyProblem | None = None  # in a sweep over lam

    @classmethod
    def from_problem(cls, name: str, problem: cp.Problem) -> StudyProblem:
        try:
            data_hash = ProblemFingerprinter().compute_hash([problem.objective, problem.constraints])
            payload = pickle_problem(problem)
        except Exception as error:
            raise ValueError(f"The problem {name!r} cannot be sent to a worker process ({error}).") from error
        sizes = {"rows": sum(constraint.size for constraint in problem.constraints)}
        sizes["columns"] = sum(variable.size for variable in problem.variables())
        return cls(name, data_hash, payload, sizes)


class ProblemFingerprinter(Fingerprinter):
    """Hashes a problem's structure and data, but neither CVXPY's ids nor the values of a past solve."""

    def __init__(self) -> None:
        super().__init__()
        self._variable_indices: dict[int, int] = {}

    def get_parts(self, value: Any) -> object:
        import cvxpy as cp
        from cvxpy.utilities.canonical import Canonical

        match value:
            case cp.Variable():
                index = self._variable_indices.setdefault(value.id, len(self._variable_indices))
                return [index, value.shape, value.attributes]
            case cp.Constant() | cp.Parameter():
                return [type(value).__name__, value.value if value.sparse_idx is None else value.value_sparse]
            case cp.Constraint():
                return [type(value).__name__, value.args, value.get_data()[:-1]]  # the last is its id
            case slice():
                return repr(value)
        is_node = isinstance(value, Canonical)
        return [type(value), value.args, value.get_data()] if is_node else super().get_parts(value)


def pickle_problem(problem: cp.Problem) -> bytes:
    from cvxpy.lin_ops.lin_utils import get_id

    return cloudpickle.dumps((problem.objective, problem.constraints, get_id()))


def unpickle_problem(payload: bytes) -> cp.Problem:
    """A new copy without the values of any past solve. Raise UnsupportedProblemError for a refused file."""
    import cvxpy as cp

    contents = pickle.loads(payload)
    if isinstance(contents, str):
        raise UnsupportedProblemError(contents)
    objective, constraints, last_id = contents
    reserve_cvxpy_ids(last_id)
    problem = cp.Problem(objective, constraints)
    for variable in (*problem.variables(), *(v for c in constraints for v in c.dual_variables)):
        variable.save_value(None)
    return problem


def is_problem_source(entry: object) -> bool:
    if isinstance(entry, Mapping):
        entry = entry.get("file")
    if isinstance(entry, str | PathLike):
        return ".py:" in str(entry) or is_problem_file(entry)
    return callable(entry) or _get_problem(entry) is not None


def _get_problem(entry: object) -> cp.Problem | None:
    entry = entry.problem if isinstance(entry, Declaration) else entry
    cvxpy = sys.modules.get("cvxpy")  # the import takes a second, and no problem exists without it
    return entry if cvxpy and isinstance(entry, cvxpy.Problem) else None


def load_problems(
    entry: Any, name: str | None, grid: Mapping[str, list[Any]], seed: int, used_names: set[str]
) -> Iterator[StudyProblem]:
    """The problems of one source. The names in `grid` that a function takes are added to `used_names`."""
    if isinstance(entry, Mapping):
        name = name or entry.get("name")
        entry = entry["file"]
    if isinstance(entry, str | PathLike) and ".py:" not in str(entry):
        yield _read_file(Path(entry), name)
        return
    if isinstance(entry, str | PathLike):
        file, definition_name = str(entry).rsplit(":", 1)
        name = name or definition_name
        entry = load_definition(file, definition_name)[0]
    if callable(entry):
        name = name or getattr(entry, "__name__", "problem").strip("<>")
        yield from _call_builder(entry, name, grid, seed, used_names)
    else:
        yield from _convert_result(entry, name or "problem").values()


def _read_file(path: Path, name: str | None) -> StudyProblem:
    name = name or Path(path.name.removesuffix(".gz")).stem
    try:
        return StudyProblem.from_problem(name, load_problem(path))
    except UnsupportedProblemError as error:  # a well-formed file gets rows that say why
        return StudyProblem(name, Fingerprinter().compute_hash(str(error)), pickle.dumps(str(error)))


def _convert_result(result: object, name: str, suffix: str = "") -> dict[str, StudyProblem]:
    """From a problem or a dict of them, by the name of each without `suffix`."""
    problems = {}
    for key, entry in result.items() if isinstance(result, Mapping) else [(name, result)]:
        if (problem := _get_problem(entry)) is None:
            raise ValueError(
                f"{name} must give a cvxpy.Problem or a dict of them, but it gave {entry!r:.60}."
            )
        problems[str(key)] = StudyProblem.from_problem(f"{key}{suffix}", problem)
    return problems


def _call_builder(
    function: Callable[..., object], name: str, grid: Mapping[str, list[Any]], seed: int, used_names: set[str]
) -> Iterator[StudyProblem]:
    """Call `function` at every combination. `sizes` go to its first parameter that has no other values."""
    parameters = {
        key: parameter
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    size_name = next((key for key in parameters if key not in ("seed", "lam", *grid)), None)
    grid_names = {key: {"seed": "seeds", size_name: "sizes"}.get(key, key) for key in parameters}
    used_names.update(grid_names.values())
    axes = {key: grid[source] for key, source in grid_names.items() if source in grid}
    for key, parameter in parameters.items():
        if key not in axes and parameter.default is parameter.empty:
            if key != "seed":
                setting = grid_names[key] if key in (size_name, "lam") else "parameters"
                raise ValueError(f"{name} needs a value for its parameter {key}. Give it in {setting}.")
            axes[key] = [seed]
    sweeps: dict[str, StudyProblem] = {}
    for values in product(*axes.values()):
        arguments = dict(zip(axes, values, strict=True))
        suffix = f"({', '.join(f'{key}={value}' for key, value in arguments.items())})" * bool(arguments)
        try:
            result = function(**arguments)
        except Exception as error:
            raise ValueError(f"{name}{suffix} raised {type(error).__name__}: {error}") from error
        size = arguments.get(size_name or "")
        levels = {"lam": arguments.get("lam")} | ({"size": size} if isinstance(size, int | float) else {})
        for series, problem in _convert_result(result, name, suffix).items():
            sweep = repr([series, arguments | {"lam": None}])
            labels = problem.labels | levels | {"series": series}
            yield replace(problem, labels=labels, previous=sweeps.get(sweep))
            sweeps[sweep] = replace(problem, labels=labels)
