"""Small problems generated from a chosen solution in fractions, so that they depend on no solver."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import numpy as np

from karush.core.arrays import Array
from karush.duality.recovery import compute_intercept_interval, compute_slack

HALF = Fraction(1, 2)
GRID = np.array(list(product(range(-3, 5), repeat=2)))
SLOPES = (-4, -2, -2, -1, -1, 0, 1, 1, 2, 2, 4)  # twice an entry of β
MAX_DENOMINATOR = 8

type RowSpecification = tuple[int, str, Fraction | int]  # label, role and α


class RandomSource:
    """A seeded generator. It uses only `random()`, the one stream that is stable across Python versions."""

    def __init__(self, seed: str) -> None:
        self.uniform = random.Random(seed).random

    def choose_one[T](self, options: Sequence[T]) -> T:
        return options[int(self.uniform() * len(options))]

    def permute_items[T](self, options: Iterable[T]) -> list[T]:
        return sorted(options, key=lambda _: self.uniform())


@dataclass(frozen=True, eq=False)
class ExactPoint:
    """Integer rows, with a primal and dual point in fractions."""

    X: Array
    y: Array
    alpha: Array
    beta: Array
    beta0: Fraction

    @property
    def g(self) -> Array:
        return self.X @ self.beta

    @property
    def m(self) -> Array:
        return self.y * (self.g + self.beta0)

    @property
    def xi(self) -> Array:
        return to_fractions(compute_slack(self.m))

    @property
    def interval(self) -> tuple[Fraction, Fraction]:
        """The values of β₀ that are best for this β."""
        ends = compute_intercept_interval(self.y.astype(float), self.g.astype(float), np.ones(len(self.y)))
        return Fraction(ends[0]).limit_denominator(1000), Fraction(ends[1]).limit_denominator(1000)


def to_fractions(values: Array | Sequence[Fraction | int]) -> Array:
    return np.array([Fraction(v) for v in np.asarray(values).tolist()], dtype=object)


def generate_with_free_rows(
    rng: RandomSource,
    lam: Fraction | float,
    *,
    inside: Fraction | int | None = None,
    outside: Fraction | int = 0,
    tie: bool = False,
    error: Sequence[Fraction | int] = (0, 0, 0),
    negative: bool = False,
) -> ExactPoint:
    """Three rows on the margin, whose α are solved for, and a few others.

    inside, outside  the α of a row inside the margin, if there is to be one, and of a row outside it
    tie              a fourth row on the margin, which makes α not unique
    error            by how much Σαy·(1, x) misses (0, β)
    negative         one α is below 0
    """
    while True:
        twice_beta = np.array([rng.choose_one(SLOPES), rng.choose_one(SLOPES)])
        twice_beta0 = rng.choose_one(range(-6, 7))
        side = rng.choose_one((-1, 1))
        specifications: list[RowSpecification] = [(side, "on", 0)] * 2
        specifications += [(-side, "on", 0)] * (1 + tie)
        specifications += [] if inside is None else [(rng.choose_one((-1, 1)), "inside", inside)]
        specifications += [(side, "outside", outside)] + [(-side, "outside", 0)] * (len(specifications) == 3)
        if (X := _sample_rows(rng, GRID @ twice_beta + twice_beta0, specifications)) is None:
            continue
        y = np.array([label for label, _, _ in specifications])
        alpha = to_fractions([multiplier for _, _, multiplier in specifications])
        beta = to_fractions(twice_beta) / 2
        A = (np.column_stack([np.ones(len(y), dtype=int), X]) * y[:, None]).astype(object)
        alpha[:3] = _solve_cramer(A[:3], np.r_[0, beta] + to_fractions(error) - alpha @ A)
        is_simple = all(a.denominator <= MAX_DENOMINATOR and 0 < abs(a) < min(lam, 6) for a in alpha[:3])
        if is_simple and np.count_nonzero(alpha < 0) == negative:
            order = rng.permute_items(range(len(y)))
            return ExactPoint(X[order], y[order], alpha[order], beta, twice_beta0 * HALF)


def generate_without_free_rows(rng: RandomSource, lam: Fraction) -> ExactPoint:
    """One row of each class at α = lam and one at 0, which leave an interval for β₀."""
    y = np.array([1, -1, 1, -1])
    alpha = to_fractions([lam, lam, 0, 0])
    while True:
        X = GRID[rng.permute_items(range(len(GRID)))[:4]]
        beta = (alpha * y) @ X.astype(object)
        low, high = ExactPoint(X, y, alpha, beta, HALF).interval
        order = rng.permute_items(range(4))
        point = ExactPoint(X[order], y[order], alpha[order], beta, (low + high) / 2)
        if np.all(np.where(point.alpha > 0, point.m < 1, point.m > 1)):
            return point


def _sample_rows(rng: RandomSource, twice_f: Array, specifications: list[RowSpecification]) -> Array | None:
    """Distinct grid points, one for each (label, role, α); None if the grid has too few."""
    margin_ranges = {"on": (2, 2), "inside": (-2, 1), "outside": (3, 8)}
    indices: list[int] = []
    for label, role, _ in specifications:
        low, high = margin_ranges[role]
        in_range = np.flatnonzero((low <= label * twice_f) & (label * twice_f <= high))
        if not (options := [i for i in in_range.tolist() if i not in indices]):
            return None
        indices.append(rng.choose_one(options))
    return GRID[indices]


def _solve_cramer(rows: Array, target: Array) -> list[Fraction]:
    """The weights with which three rows add up to the target, by Cramer's rule; zeros if there are none."""
    normals = [np.cross(rows[i - 2].astype(int), rows[i - 1].astype(int)).astype(object) for i in range(3)]
    determinant = rows[0] @ normals[0]
    return [Fraction(target @ normal) / determinant if determinant else Fraction(0) for normal in normals]
