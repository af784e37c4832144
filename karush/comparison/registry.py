"""From the user's list of solvers to named adapters."""

import os
import runpy
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from karush.comparison.adapters.backends import CvxpyAdapter, NativeAdapter
from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.adapters.estimators import LOSSES, NAMED_ESTIMATORS, EstimatorAdapter, get_loss_name
from karush.comparison.adapters.functions import FunctionAdapter
from karush.formulations import Formulation
from karush.solvers.table import TABLE, find_row, installed_names, list_installed_solvers


def build_adapters(solvers: Mapping[str, object] | Iterable[object]) -> list[tuple[str, SolverAdapter]]:
    """From a list of solvers or a mapping from their names."""
    if isinstance(solvers, Mapping):
        return [(str(name), _parse_entry(entry)[1]) for name, entry in solvers.items()]
    return list(map(_parse_entry, solvers))


def list_default_solvers(formulations: Iterable[Formulation]) -> list[str]:
    """Every installed CVXPY solver. For formulations, also native and scikit-learn's first peer of each."""
    peers = (
        next((name for name in NAMED_ESTIMATORS if get_loss_name(problem) in LOSSES[name]), "SVC")
        for problem in formulations
    )
    names = list(dict.fromkeys(peers))
    return [*(solver.name for solver in list_installed_solvers()), *["native"] * bool(names), *names]


def _parse_entry(entry: object) -> tuple[str, SolverAdapter]:
    table = dict(entry) if isinstance(entry, Mapping) else {"solver": entry}
    options = table.get("options", {})
    if table.keys() - {"name", "options"} != {"solver"} or not isinstance(options, Mapping):
        raise ValueError(
            f"A solver's table has `solver`, and may have `name` and a table `options`: {entry}."
        )
    adapter = _build_adapter(table["solver"], dict(options))
    solver = adapter.solver
    name = solver if isinstance(solver, str) else getattr(solver, "__name__", type(solver).__name__)
    if isinstance(adapter, EstimatorAdapter) and adapter.packages == ("karush",):
        name = f"karush.{name}"
    try:
        cloudpickle.dumps(adapter)
    except Exception as error:
        raise ValueError(
            f"The solver {name!r} cannot be sent to a worker process ({error}). Let the function create "
            "that object itself."
        ) from error
    return str(table.get("name", name)), adapter


def _build_adapter(solver: object, options: dict[str, Any]) -> SolverAdapter:
    directories: tuple[str, ...] = ()
    if isinstance(solver, str) and ".py:" in solver:
        solver, directories = load_definition(*solver.rsplit(":", 1))
    if hasattr(solver, "fit") and hasattr(solver, "get_params"):
        from sklearn.base import clone

        return EstimatorAdapter(solver() if isinstance(solver, type) else clone(solver), options, directories)
    if callable(solver):
        adapter = FunctionAdapter(solver, options, directories)
        adapter.get_parameter_names()  # raises for a signature that cannot be called
        return adapter
    name = str(solver).upper()
    if name == "NATIVE":
        if options:
            raise ValueError(f"native has no options, but it was given {', '.join(map(str, options))}.")
        return NativeAdapter("native")
    estimator_names = {key.upper(): key for key in NAMED_ESTIMATORS} | {"SKLEARN": "SVC", "LIBSVM": "SVC"}
    if name in estimator_names:
        return EstimatorAdapter(estimator_names[name], options)
    if find_row(name) not in TABLE and name not in installed_names():
        choices = ", ".join([*list_default_solvers([]), "native", *NAMED_ESTIMATORS])
        raise ValueError(f"No solver is named {solver!r}. Choose from {choices}, or give FILE.py:FUNCTION.")
    return CvxpyAdapter(find_row(name).name, options)


def load_definition(file: str, name: str) -> tuple[Any, tuple[str, ...]]:
    """What a file defines by `name`, and the directories that a worker needs in `sys.path` to unpickle it."""
    if not Path(file).is_file():
        raise ValueError(f"There is no file {file} to take {name} from.")
    original_path = sys.path.copy()
    sys.path.append(str(Path(file).resolve().parent))  # for the modules beside the file
    try:
        definition = runpy.run_path(file).get(name)
        added_directories = [entry for entry in sys.path if entry not in original_path]
    except Exception as error:
        raise ValueError(f"{file} could not be run: {type(error).__name__}: {error}") from error
    finally:
        sys.path[:] = original_path
    if definition is None:
        raise ValueError(f"{file} defines no function named {name!r}.")
    return definition, tuple(map(os.path.abspath, added_directories))
