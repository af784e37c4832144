"""The instances of a study: each data set with each formulation, and each CVXPY problem."""

import inspect
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from karush.comparison.datasets import StudyDataset, load_dataset, split_sources
from karush.comparison.fingerprint import compute_fingerprint
from karush.comparison.problems import StudyProblem, is_problem_source, load_problems
from karush.core.data import TargetType
from karush.core.parameters import lam_from_ridge, ridge_from_lam
from karush.formulations import Formulation, get_formulation
from karush.kernels.definitions import RBF, as_kernel

SWEPT_FIELDS = ("lam", "ridge")


@dataclass(frozen=True)
class GridPoint:
    """One instance. A CVXPY problem is all in `source`, and has no formulation."""

    data_name: str
    title: str
    source: StudyDataset | StudyProblem
    formulation: Formulation | None = None
    is_dual: bool = False
    previous: GridPoint | None = None  # in a sweep over lam

    @property
    def labels(self) -> dict[str, Any]:
        labels: dict[str, Any] = {
            "data": self.data_name,
            "problem": self.title,
            "form": self.title,
            "lam": None,
        }
        if self.formulation is not None:
            form = "dual of " * self.is_dual + type(self.formulation).__name__
            labels |= {"form": form, "lam": self.formulation.get_lam()}
        return labels | self.source.labels | {"data_hash": self.source.data_hash}

    def derive_dual(self) -> GridPoint:
        title = "dual" if self.formulation is None else f"dual of {self.title}"
        return replace(
            self, title=title, is_dual=True, previous=self.previous and self.previous.derive_dual()
        )


def build_grid(specification: Mapping[str, Any], seed: int) -> list[GridPoint]:
    parameters = specification.get("parameters", {})
    if not isinstance(parameters, Mapping):
        raise ValueError(f'parameters must be a mapping such as {{"gamma": [0.1, 1]}}, not {parameters!r}.')
    shortcuts = {
        name: specification[name] for name in ("lam", "kernel", "sizes", "seeds") if name in specification
    }
    axes = {name: as_list(values) for name, values in (shortcuts | dict(parameters)).items()}
    sources = [
        (name, entry, is_problem_source(entry)) for name, entry in split_sources(specification["data"])
    ]
    used_names: set[str] = set()
    formulations = {}
    if not all(is_problem for _, _, is_problem in sources):
        formulations = _build_formulations(
            as_list(specification.get("problems", "Penalized")), axes, used_names
        )
    elif sources and "problems" in specification:
        raise ValueError(
            "problems (--forms) chooses formulations for data sets, and this study has no data set."
        )
    loaded: list[StudyDataset | StudyProblem] = []
    for name, entry, is_problem in sources:
        if is_problem:
            loaded += load_problems(entry, name, axes, seed, used_names)
        else:
            loaded.append(load_dataset(entry, name, _choose_target_type(formulations.values())))
    if loaded and (unused := sorted(axes.keys() - used_names)):
        raise ValueError(
            f"No formulation, kernel or function of this study has {unused[0]}. Leave it out, or add one."
        )
    points = []
    for name, source in make_names_unique((source.name, source) for source in loaded).items():
        if isinstance(source, StudyProblem):
            previous = GridPoint(source.previous.name, "primal", source.previous) if source.previous else None
            points.append(GridPoint(name, "primal", source, previous=previous))
        else:
            points += _generate_points(name, source, formulations)
    if specification.get("duals"):
        return [each for point in points for each in (point, point.derive_dual())]
    return points


def _choose_target_type(formulations: Iterable[Formulation]) -> TargetType:
    """What to read. Each later type can be converted from an earlier one."""
    types = {problem.target_type for problem in formulations}
    return "none" if types == {"none"} else "real" if types and types <= {"real", "none"} else "multiclass"


def _generate_points(
    name: str, dataset: StudyDataset, formulations: dict[str, Formulation]
) -> Iterator[GridPoint]:
    data = dataset.data
    problems = formulations.values()
    if len(data.classes) > 2 and problems and all(problem.target_type == "binary" for problem in problems):
        next(iter(problems)).data(data.X, data.classes[data.codes])  # raises, with advice
    datasets = {kind: dataset.convert_targets(kind) for kind in {problem.target_type for problem in problems}}
    sweeps: dict[str, GridPoint] = {}
    for title, problem in formulations.items():
        point = GridPoint(name, title, datasets[problem.target_type], problem)
        if math.isfinite(problem.get_lam() or math.inf):  # an infinite lam declares other variables
            others = {f.name: getattr(problem, f.name) for f in fields(problem) if f.name not in SWEPT_FIELDS}
            sweep = compute_fingerprint([type(problem).__name__, others])
            point = replace(point, previous=sweeps.get(sweep))
            sweeps[sweep] = replace(point, previous=None)
        yield point


def _build_formulations(
    forms: list[object], axes: Mapping[str, list[Any]], used_names: set[str]
) -> dict[str, Formulation]:
    """By title, each formulation at every combination of the parameters that it or its kernel has."""
    if "lam" in axes and "ridge" in axes:
        raise ValueError("Give lam or ridge, not both: ridge = 1/(2·lam).")
    problems = {}
    for form, values in product(forms, product(*axes.values())):
        problem = _build_problem(form, dict(zip(axes, values, strict=True)), used_names)
        problems[compute_fingerprint(problem)] = problem
    return make_names_unique(
        (re.sub(r" at 0x\w+", "", str(problem)), problem) for problem in problems.values()
    )


def _build_problem(form: object, values: dict[str, Any], used_names: set[str]) -> Formulation:
    """`form` with those of `values` that apply to it. Their names are added to `used_names`."""
    cls = get_formulation(form) if isinstance(form, str) else form if inspect.isclass(form) else type(form)
    if not issubclass(cls, Formulation):
        raise ValueError(f'A problem is a formulation or its name, such as "DualQP", but this is {form!r}.')
    names = {field.name for field in fields(cls)}
    arguments = {name: getattr(form, name) for name in names} if isinstance(form, Formulation) else {}
    for name, other, convert in (("lam", "ridge", ridge_from_lam), ("ridge", "lam", lam_from_ridge)):
        if name in values and other in names:
            arguments[other] = convert(values[name])
            used_names.add(name)
    arguments |= {name: values[name] for name in names & values.keys()}
    kernel: Any = as_kernel(arguments.get("kernel", "linear"))
    kernel_names = {field.name for field in fields(kernel)} - {"kernel"} if is_dataclass(kernel) else set()
    if changes := {name: values[name] for name in kernel_names & values.keys()}:
        kernel = RBF(**changes) if isinstance(kernel, RBF) else replace(kernel, **changes)
    used_names |= names | kernel_names
    for field in fields(cls):
        if field.default is MISSING and field.default_factory is MISSING and field.name not in arguments:
            raise ValueError(f"{cls.__name__} needs a value for {field.name}. Give one as a parameter.")
    return cls(**arguments | {"kernel": kernel})


def as_list(value: object) -> list[Any]:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def make_names_unique[T](named_values: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A repeated name gets a number as a suffix."""
    values: dict[str, T] = {}
    for name, value in named_values:
        candidates = (name if k == 1 else f"{name} ({k})" for k in range(1, len(values) + 2))
        values[next(candidate for candidate in candidates if candidate not in values)] = value
    return values
