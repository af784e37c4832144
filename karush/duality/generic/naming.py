"""Names of variables and constraints as the user knows them."""

import inspect
import sys
from itertools import count

import cvxpy as cp


def get_variable_names(problem: cp.Problem) -> dict[int, str]:
    """A distinct name for each variable, by id: its label or name, its Python name, or x, x2, ..."""
    variables = problem.variables()
    names: dict[int, str] = {}
    used = {parameter.name() for parameter in problem.parameters()}
    suffixes = count(1)

    def assign_name(variable: cp.Variable, name: str | None) -> None:
        if name and name not in used and variable.id not in names:
            names[variable.id] = name
            used.add(name)

    for variable in variables:
        assign_name(variable, _get_given_name(variable))
    for variable in variables:  # these share a given name with an earlier one
        while variable.id not in names and (name := _get_given_name(variable)):
            assign_name(variable, f"{name}_{next(suffixes) + 1}")
    unnamed = {id(variable): variable for variable in variables if variable.id not in names}
    for name, value in _get_caller_bindings() if unnamed else ():
        if id(value) in unnamed and not name.startswith(("_", "@")):
            assign_name(unnamed[id(value)], name)
    defaults = (f"x{index}" if index > 1 else "x" for index in count(1))
    for variable in variables:
        while variable.id not in names:
            assign_name(variable, next(defaults))
    return {variable.id: names[variable.id] for variable in variables}


def get_constraint_names(problem: cp.Problem) -> list[str]:
    """The label of each constraint, or "constraint i" with its index in `problem.constraints`."""
    return [constraint.label or f"constraint {i}" for i, constraint in enumerate(problem.constraints)]


def _get_given_name(variable: cp.Variable) -> str | None:
    is_generated = variable.name() == f"{cp.settings.VAR_PREFIX}{variable.id}"
    return variable.label or (None if is_generated else variable.name())


def _get_caller_bindings() -> list[tuple[str, object]]:
    """The local and then the global names of the innermost frame outside karush and the standard library."""
    frame = inspect.currentframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "karush" and package not in sys.stdlib_module_names:
            return [*frame.f_locals.items(), *frame.f_globals.items()]
        frame = frame.f_back
    return []
