"""The dual that `ks.dualize` derives from a formulation's declaration, as a form that `verify` can check."""

from dataclasses import dataclass
from typing import Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data, TargetType
from karush.duality.candidate import Candidate
from karush.duality.families import Family
from karush.duality.generic.dualization.api import dualize
from karush.duality.generic.dualization.result import Dual
from karush.formulations import Declaration, Formulation
from karush.kernels.spaces import Space


@dataclass(frozen=True)
class DerivedDeclaration(Declaration):
    source: Declaration
    dual: Dual


@dataclass(frozen=True, kw_only=True)
class DerivedDual(Formulation):
    """It has the family of `primal`, so its answer must pass the same certificate."""

    primal: Formulation

    is_dual = True

    @classmethod
    def of(cls, primal: Formulation) -> Self:
        return cls(primal=primal, kernel=primal.kernel)

    def declare(self, X: Matrix, y: ArrayLike | None = None, weights: ArrayLike | None = None) -> Declaration:
        source = self.primal.declare(X, y, weights)  # type: ignore[arg-type]
        dual = dualize(source.problem)
        constraints = {f"constraint {index}": c for index, c in enumerate(dual.problem.constraints)}
        return DerivedDeclaration(dual.problem, constraints, source, dual)

    def read(self, solved: Declaration) -> Candidate:
        """The multipliers alone, if the primal has any: the rest is then recovered from them."""
        assert isinstance(solved, DerivedDeclaration)
        for variable, value in solved.dual.compute_primal_values().items():
            variable.save_value(value)
        for constraint, multiplier in zip(
            solved.dual.primal.constraints, solved.dual.multipliers, strict=True
        ):
            constraint.dual_variables[0].save_value(multiplier.value)
        point = self.primal.read(solved.source)
        return point if point.alpha is None else Candidate(alpha=point.alpha, lam=point.lam)

    def name_values(self, declared: DerivedDeclaration, primal_values: dict[str, Array]) -> dict[str, Array]:
        """The dual's variables by name, from what the primal's `write` gives."""
        names = {id(constraint): name for name, constraint in declared.source.constraints.items()}
        pairs = zip(declared.dual.primal.constraints, declared.dual.multipliers, strict=True)
        return {
            multiplier.name(): np.asarray(primal_values[names[id(constraint)]])
            for constraint, multiplier in pairs
            if isinstance(multiplier, cp.Variable)
        }

    def family(self, space: Space, data: Data) -> Family:
        return self.primal.family(space, data)

    def space(self, data: Data) -> Space:
        return self.primal.space(data)

    def objective(self, value: float) -> float:
        return self.primal.objective(value)

    def on_rows(self, unit: float) -> Formulation:
        return self.of(self.primal.on_rows(unit))

    def get_regularization(self) -> dict[str, float]:
        return self.primal.get_regularization()

    @property
    def is_homogeneous(self) -> bool:  # type: ignore[override]
        return self.primal.is_homogeneous

    @property
    def target_type(self) -> TargetType:
        return self.primal.target_type

    @property
    def is_shift_invariant(self) -> bool:
        return self.primal.is_shift_invariant

    @property
    def has_intercept(self) -> bool:
        return self.primal.has_intercept

    @property
    def has_l1_penalty(self) -> bool:
        return self.primal.has_l1_penalty

    @property
    def has_kernel_space(self) -> bool:
        return self.primal.has_kernel_space

    def __str__(self) -> str:
        return f"dualize({self.primal})"
