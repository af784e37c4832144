"""Small data sets that need no file. The generated ones are the same on every call."""

import numpy as np

from karush.core.arrays import Array
from karush.io.table import Table

BUILT_IN = {
    "separable": "40 points in the plane; a line separates the two classes",
    "overlapping": "100 points in two Gaussian clouds; no line separates them",
    "xor": "80 points in four clusters; opposite corners share a class",
    "circles": "100 points on two rings, one inside the other",
    "moons": "100 points on two interlocking half circles",
    "iris": "150 flowers, 4 measurements, 3 species",
    "wine": "178 wines, 13 chemical measurements, 3 cultivars",
    "breast_cancer": "569 tumours, 30 measurements, benign or malignant",
    "digits": "1,797 images of 8×8 pixels, 10 digits",
}


def read_built_in(name: str) -> Table:
    if name in GENERATORS:
        row_count, generate = GENERATORS[name]
        y = np.resize([-1, 1], row_count)
        # Unlike default_rng, RandomState guarantees the same numbers in every version of NumPy.
        X = generate(y, np.random.RandomState(0))
        names = ["x1", "x2"]
    else:
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{name}")()
        X = bunch.data
        y = bunch.target_names[bunch.target] if name in ("iris", "breast_cancer") else bunch.target
        names = [str(column) for column in bunch.feature_names]
    return Table(name, [*names, "y"], [*X.T, y], lambda row: f"{name}, row {row}", label_position=len(names))


def _generate_separable(y: Array, rng: np.random.RandomState) -> Array:
    # The noise is bounded, so y·(x1 + x2) ≥ 0.5 in every row.
    return 1.25 * y[:, None] + rng.uniform(-1, 1, (len(y), 2))


def _generate_overlapping(y: Array, rng: np.random.RandomState) -> Array:
    return 0.8 * y[:, None] + rng.normal(size=(len(y), 2))


def _generate_xor(y: Array, rng: np.random.RandomState) -> Array:
    side = np.resize([-1, -1, 1, 1], len(y))
    return np.column_stack([side, -side * y]) + rng.normal(scale=0.3, size=(len(y), 2))


def _generate_circles(y: Array, rng: np.random.RandomState) -> Array:
    radius = np.where(y > 0, 1.0, 2.0)
    return radius[:, None] * _sample_arc(len(y), 2 * np.pi) + rng.normal(scale=0.15, size=(len(y), 2))


def _generate_moons(y: Array, rng: np.random.RandomState) -> Array:
    upper = _sample_arc(len(y), np.pi)
    return np.where(y[:, None] > 0, [1.0, 0.5] - upper, upper) + rng.normal(scale=0.12, size=(len(y), 2))


def _sample_arc(point_count: int, end_angle: float) -> Array:
    angles = np.linspace(0, end_angle, point_count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


GENERATORS = {
    "separable": (40, _generate_separable),
    "overlapping": (100, _generate_overlapping),
    "xor": (80, _generate_xor),
    "circles": (100, _generate_circles),
    "moons": (100, _generate_moons),
}
