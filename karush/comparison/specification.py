"""The runs of a study, planned and validated before any of them starts."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle

from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.datasets import build_preset
from karush.comparison.fingerprint import compute_fingerprint
from karush.comparison.grid import GridPoint, as_list, build_grid, make_names_unique
from karush.comparison.problems import is_problem_source
from karush.comparison.registry import build_adapters, list_default_solvers
from karush.comparison.requests import Request
from karush.core.parameters import positive
from karush.formulations import Formulation
from karush.io.built_in import BUILT_IN

Row = dict[str, Any]  # column name -> value, for one run

DEFAULT_TOLERANCES = (1e-3, 1e-6, 1e-9)
MAX_RUN_COUNT = 200_000
MAX_TIME_LIMIT_SECONDS = 1e6
AXES = (
    *("data", "problems", "lam", "kernel", "parameters", "solvers", "tolerances", "repeats", "preset"),
    *("sizes", "seeds", "duals", "warm_start", "curves"),
)
WARM_SUFFIX = " (warm)"


@dataclass(frozen=True)
class Settings:
    """What every run shares. A stored row is used again only under the same settings."""

    gap: float = 1e-6
    time_limit: float = 60.0
    memory_limit: float | None = None  # megabytes
    threads: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if positive("time_limit", self.time_limit) > MAX_TIME_LIMIT_SECONDS:
            raise ValueError(
                f"time_limit must be at most {MAX_TIME_LIMIT_SECONDS:,.0f} s, but it is {self.time_limit}."
            )
        checked = {
            "gap": _check_fraction("gap", self.gap),
            "time_limit": float(self.time_limit),
            "memory_limit": _parse_megabytes(self.memory_limit),
            "threads": check_count("threads", self.threads),
            "seed": check_count("seed", self.seed, zero=True),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class InstanceSource:
    """With its pickled data, which is a data set or a CVXPY problem, all that defines an instance."""

    formulation: bytes | None
    is_dual: bool

    @classmethod
    def from_point(cls, point: GridPoint) -> InstanceSource:
        return cls(None if point.formulation is None else cloudpickle.dumps(point.formulation), point.is_dual)


@dataclass(frozen=True)
class Task:
    """One run, or one convergence curve. Its data is sent to a worker separately, and only once."""

    key: str
    labels: Row  # the row's first columns
    settings: Settings
    source: InstanceSource
    adapter: bytes  # pickled
    import_directories: tuple[str, ...]  # needed to unpickle the adapter
    previous: tuple[InstanceSource, bytes] | None = None  # the instance that a warm start comes from

    @property
    def request_options(self) -> Row:
        return {
            "tol": self.labels["tolerance"],
            "time_limit": self.settings.time_limit,
            "seed": self.labels["seed"],
        }


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    data: dict[str, bytes]  # the pickled data sets, by their hashes
    problems: dict[str, Formulation]
    adapters: dict[str, SolverAdapter]
    settings: Settings


def build_plan(specification: Mapping[str, Any]) -> Plan:
    """The repeats of a run are interleaved with other runs, because a machine's speed drifts."""
    names = [field.name for field in fields(Settings)]
    for name in specification.keys() - {*names, *AXES}:
        raise ValueError(f"A study has no setting {name!r}. It has {', '.join([*AXES, *names])}.")
    if "data" not in specification and any(
        map(is_problem_source, _list_values(specification.get("problems")))
    ):
        specification = {"data" if name == "problems" else name: v for name, v in specification.items()}
    if ("preset" in specification) == ("data" in specification):
        raise ValueError("A study needs either data or a preset, which generates its own.")
    if "preset" in specification:
        seed = check_count("seed", specification.get("seed", 0), zero=True)
        specification = build_preset(specification["preset"], seed) | dict(specification)
    settings = Settings(**{name: specification[name] for name in names if name in specification})
    tolerances = dict.fromkeys(
        None if value in (None, "default") else _check_fraction("A tolerance", value)
        for value in as_list(specification.get("tolerances", DEFAULT_TOLERANCES))
    )
    repeats = check_count("repeats", specification.get("repeats", 3))
    points = build_grid(specification, settings.seed)
    problems = {point.title: point.formulation for point in points if point.formulation is not None}
    solvers = (
        specification["solvers"] if "solvers" in specification else list_default_solvers(problems.values())
    )
    adapters = make_names_unique(build_adapters(_split_solvers(solvers)))
    warm_modes = [False, True] if specification.get("warm_start") else [False]
    if len(warm_modes) > 1 and not any(point.previous for point in points):
        raise ValueError("warm_start needs a sweep: give lam (--lam) at least two finite values.")
    count = len(points) * len(adapters) * len(warm_modes) * len(tolerances) * repeats
    if not 0 < count <= MAX_RUN_COUNT:
        raise ValueError(
            f"A study takes 1 to {MAX_RUN_COUNT:,} runs, and this has {count:,}. Change its lists."
        )
    runs = [Run(*values) for values in product(range(repeats), tolerances, adapters, warm_modes)]
    if specification.get("curves"):
        tightest = min(filter(None, tolerances), default=None)
        runs += [Run(0, tightest, name, is_curve=True) for name in adapters]
    tasks = list(_generate_tasks(points, runs, adapters, settings))
    pickled_data = {point.source.data_hash: point.source.payload for point in points}
    return Plan(tasks, pickled_data, problems, adapters, settings)


@dataclass(frozen=True)
class Run:
    """What is done on every instance."""

    repeat: int
    tolerance: float | None
    solver: str
    is_warm: bool = False
    is_curve: bool = False


def _generate_tasks(
    points: list[GridPoint], runs: list[Run], adapters: dict[str, SolverAdapter], settings: Settings
) -> Iterator[Task]:
    shared_labels = asdict(settings)
    payloads = {name: cloudpickle.dumps(adapter) for name, adapter in adapters.items()}
    solver_hashes = {
        name: compute_fingerprint([name, adapter.solver, adapter.options, adapter.get_solver_versions()])
        for name, adapter in adapters.items()
    }

    def hash_point(point: GridPoint) -> list[object]:
        problem_hash = compute_fingerprint([point.formulation, shared_labels])
        return [point.data_name, point.source.data_hash, problem_hash, *["dual"] * point.is_dual]

    @cache
    def format_options(solver: str, tolerance: float | None) -> str:
        request = Request(tol=tolerance, time_limit=settings.time_limit, seed=settings.seed)
        return str(adapters[solver].get_options(request) or "")

    for point in points:
        point_labels = point.labels
        point_hash = hash_point(point)
        source = InstanceSource.from_point(point)
        previous = point.previous
        start = (InstanceSource.from_point(previous), previous.source.payload) if previous else None
        start_hash = previous and hash_point(previous)
        for run in runs:
            labels = point_labels | {"solver": run.solver, "tolerance": run.tolerance, "repeat": run.repeat}
            labels |= {"options": format_options(run.solver, run.tolerance), **shared_labels}
            labels["seed"] = settings.seed + run.repeat
            parts = [*point_hash, solver_hashes[run.solver], run.tolerance, run.repeat]
            if run.is_warm:
                labels |= {"solver": run.solver + WARM_SUFFIX, "is_warm": True}
                labels["start_lam"] = previous and previous.labels["lam"]
                parts += ["warm", start_hash]
            if run.is_curve:
                labels["is_curve"] = True
                parts.append("curve")
            directories = adapters[run.solver].import_directories
            key = compute_fingerprint(parts)
            yield Task(
                key,
                labels,
                settings,
                source,
                payloads[run.solver],
                directories,
                start if run.is_warm else None,
            )


def _list_values(value: object) -> list[Any]:
    return list(value.values()) if isinstance(value, Mapping) else as_list(value)


def _split_solvers(solvers: Any) -> Mapping[str, object] | list[object]:
    if isinstance(solvers, Mapping) and "solver" not in solvers:
        return solvers
    return [name.strip() for name in solvers.split(",")] if isinstance(solvers, str) else as_list(solvers)


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """The settings in a file. Paths in it start from its own directory."""
    try:
        settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    directory = Path(path).parent

    def resolve_paths(entry: Any, key: str) -> Any:
        if isinstance(entry, list):
            return [resolve_paths(part, key) for part in entry]
        if isinstance(entry, dict):
            return {k: resolve_paths(v, key) if k == key or key not in entry else v for k, v in entry.items()}
        if isinstance(entry, str) and (entry not in BUILT_IN if key == "file" else ".py:" in entry):
            return str(directory / Path(entry).expanduser())
        return entry

    keys = {"data": "file", "out": "file", "baseline": "file", "solvers": "solver"}
    return {
        name: resolve_paths(value, keys[name]) if name in keys else value for name, value in settings.items()
    }


def _check_fraction(name: str, value: float) -> float:
    if positive(name, value) >= 1:
        raise ValueError(f"{name} must be below 1, but it is {value}. Try 1e-6.")
    return float(value)


def check_count(name: str, value: float, *, zero: bool = False) -> int:
    if positive(name, value, zero=zero) % 1 or value > 2**31:
        raise ValueError(f"{name} must be a whole number below 2³¹, but it is {value}.")
    return int(value)


def _parse_megabytes(limit: float | str | None) -> float | None:
    if isinstance(limit, str):
        match = re.fullmatch(r"(\d+\.?\d*) *(?:([MG])(I?)B?)?", limit.strip().upper())
        if not match:
            raise ValueError(f'memory_limit is a size such as "500MB" or "2GB", but it is {limit!r}.')
        limit = float(match[1]) * (1024 if match[3] else 1000) ** (3 if match[2] == "G" else 2) / 1e6
    if limit is not None and positive("memory_limit", limit) > 1e7:
        raise ValueError(f'memory_limit is in megabytes, so {limit:g} is too large. Write it as "2GB".')
    return None if limit is None else float(limit)
