"""The data sets of a study: given, read from files, or generated for a preset."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from karush.comparison.fingerprint import compute_fingerprint
from karush.comparison.problems import is_problem_source
from karush.core.arrays import Array, is_sparse
from karush.core.data import Data, TargetType
from karush.io import Dataset, load


@dataclass(frozen=True)
class DataFile:
    """A file that is read once the study's formulations have said which targets they need."""

    name: str
    read: Callable[[TargetType], Dataset]


@dataclass(frozen=True)
class StudyDataset:
    name: str
    data: Data
    levels: dict[str, Any] = field(default_factory=dict)  # a preset's series, and what it varied

    @cached_property
    def data_hash(self) -> str:
        data = self.data
        real_targets = [] if len(data.classes) else [data.y]
        return compute_fingerprint([data.X, data.codes, data.active_indices, data.weights, *real_targets])

    @property
    def labels(self) -> dict[str, Any]:
        row_count, column_count = self.data.X.shape
        return {"rows": row_count, "columns": column_count, **self.levels}

    def convert_targets(self, target_type: TargetType) -> StudyDataset:
        """The same rows for a formulation that takes other targets than the study read."""
        if target_type in ("binary", "multiclass"):
            return self
        return replace(self, data=Data.from_arrays(*self.data.to_arrays(), target_type=target_type))

    @cached_property
    def payload(self) -> bytes:
        return pickle.dumps(self.data)


def split_sources(sources: Any) -> list[tuple[str | None, Any]]:
    """Each source with its name, from one source, a list of them, or a mapping from their names."""
    if isinstance(sources, Mapping) and "file" not in sources:
        return [(str(name), entry) for name, entry in sources.items()]
    is_list = isinstance(sources, list) and not _is_matrix(sources)
    is_collection = is_list or (isinstance(sources, tuple) and all(map(_is_source, sources)))
    return [(None, entry) for entry in (sources if is_collection else [sources])]


def _is_source(entry: object) -> bool:
    return isinstance(entry, str | PathLike | Mapping | StudyDataset | DataFile) or is_problem_source(entry)


def _is_matrix(entry: Any) -> bool:
    if isinstance(entry, list) and entry and isinstance(entry[0], list):
        return all(isinstance(value, int | float) for value in entry[0])
    return is_sparse(entry) or getattr(entry, "ndim", 0) == 2


def load_dataset(entry: Any, name: str | None, target_type: TargetType) -> StudyDataset:
    if isinstance(entry, StudyDataset):
        return entry
    if isinstance(entry, DataFile):
        dataset = entry.read(target_type)
        return load_dataset((dataset.X, dataset.y), name or entry.name, target_type)
    if target_type == "none" and _is_matrix(entry):
        entry = (entry, None)
    if isinstance(entry, str | PathLike):
        entry = {"file": entry}
    if isinstance(entry, Mapping) and "file" in entry:
        options = dict(entry)
        source = options.pop("file")
        options.setdefault("target_type", target_type)
        default_name = str(options.pop("name", Path(source).name))
        try:
            X, y = load(source, **options)
        except TypeError as error:
            raise ValueError(f"The data set {default_name!r} has an invalid option: {error}.") from error
        return StudyDataset(name or default_name, Data.from_arrays(X, y, target_type=target_type))
    if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
        raise ValueError(
            "A data set is a file, the name of a built-in set, a pair (X, y), a table with a `file`, "
            f"or a CVXPY problem, but this is {entry!r:.60}."
        )
    return StudyDataset(name or "data", Data.from_arrays(*entry, target_type=target_type))


def generate_data(n: int, p: int, seed: int) -> tuple[Array, Array]:
    """Gaussian rows, labelled by a noisy hyperplane."""
    generator = np.random.RandomState(seed)
    X = generator.standard_normal((n, p))
    score = X @ generator.standard_normal(p) / np.sqrt(p) + 0.5 * generator.standard_normal(n)
    return X, np.where(score > np.median(score), 1, -1)


def _generate_sized(n: int, p: int, seed: int) -> StudyDataset:
    return StudyDataset(f"{n} × {p}", Data.from_arrays(*generate_data(n, p, seed)), {"series": "preset"})


def _generate_scaled(seed: int, axis: str, level: float, scales: Array | float) -> StudyDataset:
    X, y = generate_data(200, 10, seed)
    return StudyDataset(
        f"{axis} {level:g}", Data.from_arrays(X * scales, y), {"series": "preset", axis: level}
    )


def build_preset(name: str, seed: int) -> dict[str, Any]:
    """The settings that a preset stands for."""
    size_study = {"problems": ["Penalized", "DualQP"], "time_limit": 10}
    scale_study = {"time_limit": 2}
    match str(name).lower():
        case "rows":
            return size_study | {"data": [_generate_sized(n, 20, seed) for n in (100, 300, 1000, 3000)]}
        case "columns":
            return size_study | {"data": [_generate_sized(200, p, seed) for p in (10, 40, 160, 640)]}
        case "conditioning":
            ratios = (1.0, 1e2, 1e4, 1e6)
            return scale_study | {
                "data": [_generate_scaled(seed, "condition", k, np.geomspace(1, k, 10)) for k in ratios]
            }
        case "units":
            return scale_study | {
                "data": [_generate_scaled(seed, "unit", k, k) for k in (1e-4, 1e-2, 1.0, 1e2, 1e4)]
            }
        case "lam":
            return scale_study | {
                "data": [_generate_sized(200, 10, seed)],
                "lam": [1e-4, 1e-2, 1.0, 1e2, 1e4, 1e6],
            }
    raise ValueError(f"No preset is named {name!r}. Choose one of rows, columns, conditioning, units, lam.")
