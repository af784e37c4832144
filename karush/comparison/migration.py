"""Rows of format version 1: which were measured unfairly, and which planned runs the others match.

The earliest have no fingerprint, but a key of the first scheme. Such a key hashes the row's labels, its
software versions, the problem and the solver, and is recomputed to confirm a match. For some users' code it
also hashed what cannot be recomputed: line numbers, karush's internals, or another Python's bytecode. Those
rows are matched by name, and marked so for the report.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.fingerprint import Fingerprinter, has_default_value, is_karush_code, is_user_code
from karush.comparison.specification import Plan, Row, Settings, Task
from karush.formulations import Formulation
from karush.kernels.definitions import Kernel

RUN_LABELS = ("data", "data_hash", "form", "lam", "solver", "tolerance", "repeat")
SHARED_LABELS = (*RUN_LABELS, *asdict(Settings()))
HASHED_FIELDS = (
    "kernel lam ridge penalty budget squared landmarks degree coef0 gamma sigma kappa theta function"
)
PYTHON_PREFIX = f"Python {sys.version_info.major}.{sys.version_info.minor}."
LEAST_ITERATION_LIMIT = 200  # in version 1: Clarabel's and ECOS's


def find_unfair_setting(row: Row) -> str:
    """Which setting of version 1 may have changed this row; empty if it would be measured alike today."""
    packages = {entry.partition(" ")[0] for entry in row.get("software", "").split(", ")}
    options = row.get("options", "")
    is_default = row["tolerance"] is None
    if "cvxpy" in packages:
        has_finished = (
            row.get("claim") in ("optimal", "infeasible", "unbounded") or row["outcome"] == "time limit"
        )
        is_at_limit = (row.get("iterations") or LEAST_ITERATION_LIMIT) >= LEAST_ITERATION_LIMIT
        if is_at_limit and not has_finished and not re.search(r"'(\w*iter\w*_limit|max_?iters?)'", options):
            return "an iteration limit may have stopped it before the time limit"
        if is_default and packages & {"osqp", "scs", "highspy"}:
            return "its default settings were CVXPY's or karush's, not its own"
        if not is_default and packages & {"cvxopt", "daqp"}:
            return "it was not given the tolerance"
    has_own_tolerance = is_default or re.search("eps|tol", options)
    if has_own_tolerance and row.get("verified") is False and row.get("claimed") and "numba" not in packages:
        return "its claim was not judged at its own tolerance"
    return ""


class FirstSchemeFingerprinter(Fingerprinter):
    """Hashes as the first scheme did, and records what would make the hash differ for unchanged code."""

    has_bytecode = False
    is_reproducible = True

    def get_code_parts(self, code: CodeType) -> object:
        self.has_bytecode = True
        self.is_reproducible &= "__firstlineno__" not in code.co_names
        return [code.co_code, code.co_consts, code.co_names, code.co_varnames]

    def get_function_parts(self, function: FunctionType) -> object:
        self.is_reproducible &= not is_karush_code(function)
        return super().get_function_parts(function)

    def get_class_parts(self, cls: type) -> object:
        members = [item for base in cls.__mro__ if is_user_code(base) for item in vars(base).items()]
        self.is_reproducible &= not dict(members).keys() & {"__annotate_func__", "__dataclass_fields__"}
        kinds = FunctionType | staticmethod | classmethod | str | int | float
        return [cls.__name__, [(k, v) for k, v in members if isinstance(v, kinds) and k != "__firstlineno__"]]

    def get_dataclass_parts(self, value: Any) -> object:
        hashed = fields(value)
        if is_karush_code(type(value)):
            self.is_reproducible &= isinstance(value, Formulation | Kernel)
            hashed = tuple(
                f for f in hashed if f.name in HASHED_FIELDS.split() or not has_default_value(value, f)
            )
        values = {field.name: getattr(value, field.name) for field in hashed}
        is_wrapper = is_karush_code(type(value)) and "function" in values
        return [["Custom", []] if is_wrapper else type(value), values]


def match_first_scheme_rows(plan: Plan, tasks: list[Task], rows: list[Row]) -> Iterator[tuple[Task, Row]]:
    """Each of `tasks` that has such a row, with that row. Earlier entries of `rows` are preferred."""
    candidates = defaultdict(list)
    recorded_software: dict[str, set[str]] = defaultdict(set)
    migrated_pairs = {(row["problem"], row["solver"]) for row in rows if "fingerprint" in row}
    for row in rows:
        if "fingerprint" not in row:
            candidates[tuple(row[name] for name in SHARED_LABELS)].append(row)
            recorded_software[row["solver"]] |= {row["software"]} if "software" in row else set()

    @cache
    def hash_pair(title: str, solver: str, software: str) -> tuple[str, str, bool]:
        """The problem's hash, the solver's, and whether a mismatch proves a change."""
        first = FirstSchemeFingerprinter()
        second = FirstSchemeFingerprinter()
        problem_hash = first.compute_hash([plan.problems[title], asdict(plan.settings)])
        solver_hash = second.compute_hash([_describe_adapter(plan.adapters[solver]), software])
        is_same_python = software.startswith(PYTHON_PREFIX)
        is_exact = all(f.is_reproducible and (is_same_python or not f.has_bytecode) for f in (first, second))
        return problem_hash, solver_hash, is_exact

    def find_row(task: Task) -> Row | None:
        title = task.labels["problem"]
        solver = task.labels["solver"]
        if title not in plan.problems or task.source.is_dual or task.labels.keys() & {"is_warm", "is_curve"}:
            return None
        adapter = plan.adapters[solver]
        named_rows = []
        for row in candidates[tuple(task.labels[name] for name in SHARED_LABELS)]:
            # A run that failed has no record of its software.
            alternatives = recorded_software[solver] or {adapter.format_software()}
            for software in [row["software"]] if "software" in row else alternatives:
                if not set(adapter.get_solver_versions()) <= set(software.split(", ")):
                    continue
                problem_hash, solver_hash, is_exact = hash_pair(title, solver, software)
                parts = [row["data"], row["data_hash"], row["problem"], problem_hash, solver, solver_hash]
                if Fingerprinter().compute_hash([*parts, row["tolerance"], row["repeat"]]) == row["key"]:
                    return row
                if not is_exact and (row["problem"], row["options"]) == (title, str(adapter.options or "")):
                    named_rows.append(row | {"matched_by_name": True})
        return named_rows[0] if named_rows and (title, solver) not in migrated_pairs else None

    return ((task, match) for task in tasks if (match := find_row(task)))


def _describe_adapter(adapter: SolverAdapter) -> list[object]:
    match adapter.solver:
        case "native":
            return [["Native", []], {}]
        case "SVC":
            return [["Svc", []], {"options": adapter.options}]
        case str():
            return [["Cvxpy", []], {"solver": adapter.solver, "options": adapter.options}]
    return [["Function", []], {"function": adapter.solver, "options": adapter.options}]
