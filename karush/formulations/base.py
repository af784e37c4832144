"""What every formulation provides. CVXPY is imported inside `declare`, since the import takes a second."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data, TargetType
from karush.core.memory import require_memory
from karush.core.parameters import lam_from_ridge
from karush.duality.candidate import Candidate
from karush.duality.families import Family
from karush.formulations.derivation import Derivation
from karush.formulations.keywords import KeywordChecker
from karush.kernels.definitions import Kernel, Linear, as_kernel
from karush.kernels.spaces import Space, build_space

if TYPE_CHECKING:
    import cvxpy as cp

# Approximate memory use of CVXPY and a solver together.
BYTES_PER_ENTRY = 150
BYTES_PER_VARIABLE = 1000
# A subclass that overrides one of these may state another problem than its parent.
DEFINING_MEMBERS = frozenset({"declare", "family", "ingredients", "objective"})


@dataclass(frozen=True)
class Declaration:
    """A CVXPY problem, with its variables and constraints by name.

    Parameters
    ----------
    problem : cvxpy.Problem
        The problem, to read, change or solve.
    constraints : dict of str to cvxpy.Constraint
        The constraints of `problem` by name.

    Examples
    --------
    >>> import karush as ks
    >>> declared = ks.MaxMargin(squared=True).declare([[0], [2]], [-1, 1])
    >>> print(f"{declared.problem.solve():.3f}")
    0.500
    >>> declared.value("beta").round(3), declared.multiplier("margin").round(3)
    (array([1.]), array([0.5, 0.5]))
    """

    problem: cp.Problem
    constraints: dict[str, cp.Constraint]

    @classmethod
    def of(
        cls, objective: cp.Minimize | cp.Maximize, constraints: dict[str, cp.Constraint] | None = None
    ) -> Declaration:
        """Build a declaration from an objective and named constraints.

        Parameters
        ----------
        objective : cvxpy.Minimize or cvxpy.Maximize
            The objective, in named variables.
        constraints : dict of str to cvxpy.Constraint, optional
            The constraints. Each is labelled with its key.

        Returns
        -------
        Declaration
            The unsolved problem.
        """
        import cvxpy as cp

        named = {name: constraint.set_label(name) for name, constraint in (constraints or {}).items()}
        return cls(cp.Problem(objective, list(named.values())), named)

    @property
    def variables(self) -> dict[str, cp.Variable]:
        """The problem's variables by name."""
        return self.problem.var_dict

    def value(self, variable: str) -> Array:
        """Return a copy of a variable's value.

        Parameters
        ----------
        variable : str
            A key of `variables`.

        Returns
        -------
        ndarray or float
            In the variable's shape; NaN before the problem is solved.
        """
        return np.array(self.variables[variable].value, dtype=float)[()]

    def multiplier(self, constraint: str) -> Array:
        """Return a copy of a constraint's Lagrange multiplier.

        Parameters
        ----------
        constraint : str
            A key of `constraints`.

        Returns
        -------
        ndarray or float
            In the constraint's shape; NaN before the problem is solved.
        """
        return np.array(self.constraints[constraint].dual_value, dtype=float)[()]


@dataclass(frozen=True, kw_only=True)
class Formulation(KeywordChecker, ABC):
    """The base class of problems: frozen parameters, independent of any data.

    A subclass is a frozen dataclass that implements `declare`, `read` and `family`. Throughout,
    f(x) = β₀ + βᵀφ(x), the labels are yᵢ = ±1, mᵢ = yᵢf(xᵢ) is a row's margin and wᵢ its weight.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).

    Attributes
    ----------
    is_dual : bool
        Whether the declared variables are the multipliers.
    is_homogeneous : bool
        Whether dividing the rows by a unit divides f by its square, with the same parameters.
    many_classes : bool
        Whether the problem takes more than two classes.
    loss_name : str
        "hinge", which includes the hard margin, "squared hinge", "epsilon-insensitive" or "logistic".

    Raises
    ------
    ValueError
        If `kernel` is not a kernel, or `validate` rejects a parameter.

    Examples
    --------
    >>> import karush as ks
    >>> problem = ks.HingeLoss(ridge=0.25)
    >>> isinstance(problem, ks.Formulation), problem.target_type, problem.get_lam()
    (True, 'binary', 2.0)
    """

    kernel: Kernel = Linear()  # noqa: RUF009  (kernels are frozen)

    is_dual: ClassVar[bool] = False
    is_homogeneous: ClassVar[bool] = False
    many_classes: ClassVar[bool] = False
    loss_name: ClassVar[str] = "hinge"
    _has_exact_checker: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        if not isinstance(fit_intercept := getattr(self, "fit_intercept", True), bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, but it is {fit_intercept!r}.")
        self.validate()
        for name, value in vars(self).items():
            if isinstance(value, Real) and not isinstance(value, bool):
                object.__setattr__(self, name, float(value))  # the bounds need float64 precision

    def validate(self) -> None:
        """Check the parameters, once, at construction.

        Raises
        ------
        ValueError
            If a parameter is out of range.
        """

    @abstractmethod
    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        """State the problem in CVXPY.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, p)
            The rows, or the Gram matrix for a precomputed kernel.
        y : array-like of shape (n,)
            The labels. Of two sorted labels, the later is +1.
        weights : array-like of shape (n,), optional
            Non-negative row weights. Rows of weight 0 are left out.

        Returns
        -------
        Declaration
            The unsolved problem, with named variables and constraints.
        """

    @abstractmethod
    def read(self, solved: Declaration) -> Candidate:
        """Extract the answer from a solved declaration.

        Parameters
        ----------
        solved : Declaration
            A result of `declare` whose problem has been solved.

        Returns
        -------
        Candidate
            The values, scaled so that the margins lie at f = ±1. Omitted ones are recovered.
        """

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        """Return the declaration's values at a certified point: the inverse of `read`.

        With it, `ks.verify` checks a declaration on large data without solving it.

        Parameters
        ----------
        point : Candidate
            The optimum, with all of its fields.
        data : Data
            The validated data.

        Returns
        -------
        dict of str to ndarray
            By name, each variable's value and each constraint's multiplier; that of a sparse linear
            constraint may be left out. Under "slope", the subgradient of ``cp.pos``. Empty by default.
        """
        return {}

    @abstractmethod
    def family(self, space: Space, data: Data) -> Family:
        """Return the standard form whose optimality conditions certify an answer.

        Parameters
        ----------
        space : Space
            The feature space, from `space`.
        data : Data
            The validated data, from `data`.

        Returns
        -------
        Family
            This problem on that data.
        """

    def objective(self, value: float) -> float:
        """Convert the family's objective to this formulation's.

        Parameters
        ----------
        value : float
            An objective value of the family.

        Returns
        -------
        float
            The declared problem's objective at the same point.
        """
        return value

    def rescaled(self, unit: float) -> Self:
        """Return the parameters that leave f unchanged when the rows are divided by `unit`.

        Parameters
        ----------
        unit : float
            The positive divisor of the rows.

        Returns
        -------
        Formulation
            Of the same class.
        """
        return self

    def on_rows(self, unit: float) -> Formulation:
        """Return the same problem for the linear kernel on the rows L / unit, where K = LLᵀ.

        Parameters
        ----------
        unit : float
            The positive divisor of the rows.

        Returns
        -------
        Formulation
            With the linear kernel and rescaled parameters.
        """
        return replace(self, kernel=Linear()).rescaled(unit)

    def build_derivation(self, class_count: int) -> Derivation | None:
        """Return the steps from this problem to its dual, for `ks.explain`.

        It is not inherited by a subclass that overrides `declare`, `family`, `ingredients` or `objective`.

        Parameters
        ----------
        class_count : int
            The number of classes in the data.

        Returns
        -------
        Derivation or None
            With None, the default, `ks.explain` derives the problem of `family` and says so.
        """
        return None

    def data(self, X: Matrix, y: ArrayLike | None = None, weights: ArrayLike | None = None) -> Data:
        """Validate data for this problem's `target_type`.

        Parameters
        ----------
        X, y, weights : array-like
            As for `declare`.

        Returns
        -------
        Data
            The rows, encoded targets and weights.

        Raises
        ------
        ValueError
            If the shapes, values or number of classes do not suit the problem.
        """
        return Data.from_arrays(X, y, weights, target_type=self.target_type)

    def space(self, data: Data) -> Space:
        """Build the feature space of the rows.

        Parameters
        ----------
        data : Data
            The validated data.

        Returns
        -------
        Space
            By default that of `kernel`.
        """
        return build_space(self.kernel, data, shift_invariant=self.is_shift_invariant)

    def ingredients(
        self, X: Matrix, y: ArrayLike | None, weights: ArrayLike | None
    ) -> tuple[Matrix, Array, Array]:
        """Return the arrays in which `declare` states the problem.

        Parameters
        ----------
        X, y, weights : array-like
            As for `declare`.

        Returns
        -------
        L : ndarray or sparse matrix
            Rows with K = LLᵀ; X itself for the linear kernel.
        y : ndarray
            Labels ±1, one-hot rows for more than two classes, real targets, or ones without targets.
        w : ndarray
            The positive weights.

        Raises
        ------
        ValueError
            If the data is invalid, or too large for CVXPY in the available memory.
        """
        data = self.data(X, y, weights)
        L = self.space(data).factorize(centred=False).L
        n, p = L.shape
        require_memory(
            data.y[0].size * (BYTES_PER_ENTRY * L.size + BYTES_PER_VARIABLE * (n + p)),
            f"Solving {n:,} rows and {p:,} columns in CVXPY",
            'Use a sample of the rows, or solver="native".',
        )
        return L, data.y, data.weights

    @property
    def target_type(self) -> TargetType:
        """What y holds: "binary", "multiclass" (two classes or more), "real" or "none"."""
        return "multiclass" if self.many_classes else "binary"

    @property
    def has_intercept(self) -> bool:
        """Whether f has a free constant term, which is so unless `fit_intercept` is False."""
        return bool(getattr(self, "fit_intercept", True))

    @property
    def is_shift_invariant(self) -> bool:
        """Whether β = Σcᵢφ(xᵢ) has Σc = 0, so that a shift of all φ(xᵢ) changes only the intercept."""
        return self.has_intercept

    @property
    def has_l1_penalty(self) -> bool:
        """Whether the penalty is ‖β‖₁."""
        return getattr(self, "penalty", None) == "l1"

    @property
    def has_kernel_space(self) -> bool:
        """Whether the features' inner product is `kernel` itself, which is so unless `space` is replaced."""
        return type(self).space is Formulation.space

    @property
    def is_linear(self) -> bool:
        """Whether f is linear in the columns of X, with the coefficients β."""
        return self.has_kernel_space and self.kernel == Linear()

    @property
    def has_derivation(self) -> bool:
        """Whether `build_derivation` was written for the problem that this class declares."""
        return self._describes_own_problem("build_derivation")

    @property
    def supports_exact_proof(self) -> bool:
        """Whether this is an SVM with the L2 penalty that `ks.prove` can state in rational arithmetic."""
        is_supported = self._has_exact_checker and self._describes_own_problem("_has_exact_checker")
        return is_supported and self.has_kernel_space and self.has_intercept and not self.has_l1_penalty

    def get_regularization(self) -> dict[str, float]:
        """Return those of the parameters `lam`, `ridge`, `budget` and `nu` that this problem has.

        Returns
        -------
        dict of str to float
            Such as ``{"ridge": 0.5}``; empty for the hard-margin forms, which have none.
        """
        values = {name: getattr(self, name, None) for name in ("lam", "ridge", "budget", "nu")}
        return {name: value for name, value in values.items() if value is not None}

    def get_lam(self) -> float | None:
        """Return the coefficient of the loss, from `lam` or as 1/(2·ridge).

        Returns
        -------
        float or None
            None if the problem has neither parameter.
        """
        parameters = self.get_regularization()
        return lam_from_ridge(parameters["ridge"]) if "ridge" in parameters else parameters.get("lam")

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        """Return the factors from the declared problem's own values to the reported ones.

        Returns
        -------
        dict of str to (float, int)
            For "alpha", "beta" or "beta0", a pair (c, k) that stands for the factor c·‖β‖ᵏ at the
            optimum. Values that need no conversion are omitted.
        """
        return {}

    def compute_squared_objective(self, norm_squared: Fraction) -> Fraction | None:
        """Return the exact square of an objective that is a length, and so may be irrational.

        Parameters
        ----------
        norm_squared : Fraction
            ‖β‖², with the margins at f = ±1.

        Returns
        -------
        Fraction or None
            None if the objective is not a length.
        """
        return None

    def _declare_intercept(self, shape: tuple[int, ...] = ()) -> cp.Expression:
        """The variable beta0, or the constant 0 without an intercept."""
        import cvxpy as cp

        return cp.Variable(shape, name="beta0") if self.has_intercept else cp.Constant(np.zeros(shape))

    def _read_intercept(self, solved: Declaration) -> Array | float:
        return solved.value("beta0") if self.has_intercept else 0.0

    def _adapt_derivation(self, derivation: Derivation) -> Derivation:
        return derivation if self.has_intercept else derivation.remove_intercept()

    def _describes_own_problem(self, member: str) -> bool:
        """Whether `member` is defined no further up the class hierarchy than the problem is."""
        namespaces = map(vars, type(self).__mro__)
        return member in next(names for names in namespaces if names.keys() & {member, *DEFINING_MEMBERS})

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in reversed(fields(self))}
        values.pop("fit_intercept", None)
        arguments = [
            f"{name}={v:g}" for name, v in values.items() if isinstance(v, Real) and not isinstance(v, bool)
        ]
        arguments += [
            f"{name}={v!r}" for name, v in values.items() if v is True or (isinstance(v, str) and v != "l2")
        ]
        arguments += [] if self.has_intercept else ["fit_intercept=False"]
        arguments += [] if self.kernel == Linear() else [f"kernel={self.kernel}"]
        return f"{type(self).__name__}({', '.join(arguments)})"
