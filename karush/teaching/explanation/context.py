"""The quantities of a solution that every section of an explanation reads."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from karush import formulations as forms
from karush.core.arrays import EPS, Array, to_dense
from karush.display.notation import format_indexed, format_rows
from karush.duality import families
from karush.kernels.spaces import FeatureSpace, Space
from karush.models.solution import Solution
from karush.teaching.explanation.terms import TERMS

# Up to this size the problem is written out in full.
MAX_EXPANDED_ROWS = 8
MAX_EXPANDED_COLUMNS = 3
MAX_LISTED_CLASSES = 6
ZERO_TOLERANCE = 1e-12  # relative size below which a number is displayed as 0
# Applied in this order to remove the weights from a formula: a weight alone becomes 1, and a factor goes.
UNWEIGHTED_NOTATION = {
    r"(?<=[=≤] )wᵢ?(?=[/,$ ]|$)": "1",
    r"·wᵢ?(?=[)$, ]|$)|wᵢ?·|wᵢ|wⱼ": "",
}


class ExplanationContext:
    """Arrays have an entry for every row, including those of weight 0."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.problem: forms.Formulation = solution.problem
        data = solution.data
        self.data = data
        self.rows = data.active_indices
        self.terms = TERMS[data.task]
        self.family = self.problem.family(self.space, data)
        self.is_classifier = data.task == "classification"
        self.y = 2 * data.codes - 1 if self.is_classifier else np.ones(len(data.codes))
        self.w = data.scatter_to_all_rows(data.weights)
        self.alpha = solution.alpha
        self.c = self.alpha * self.y if solution.coefficients is None else solution.coefficients
        # f is compared with `targets` ∓ `epsilon`, and `f_unit` is its order of magnitude.
        self.targets = self.y * self.is_classifier if data.targets is None else data.targets
        self.epsilon = 0.0 if data.targets is None else float(self.family.compute_surplus(np.zeros(1))[0])
        # A median, since one wild target would make every other residual look like a rounding error.
        sizes = np.abs(self.targets[self.rows] - self.family.target_offset)
        self.f_unit = float(np.median(sizes[sizes > 0])) if sizes.any() else abs(solution.beta0) or 1.0
        is_one_class = data.task == "outlier detection"
        # The one-class model's β₀ exceeds −ρ by a rounding allowance, which is not displayed.
        allowance = solution.beta0 + solution.rho if is_one_class else 0.0
        self.m = flush_to_zero(solution.margins - allowance, self.f_unit)
        # An array for three or more classes.
        self.beta0 = cast(float, flush_to_zero(solution.beta0 - allowance, self.f_unit))
        self.intercept = -self.beta0 if is_one_class else self.beta0
        self.surplus = self.family.compute_surplus(self.m)
        # The ν-SVM's own variables are the reported ones times ρ.
        self.is_divided = self.is_classifier and (solution.rho or 0) > 0
        self.rho_scale = cast(float, solution.rho) if self.is_divided else 1.0
        # The logistic loss has neither.
        self.xi = np.empty(0) if solution.xi is None else flush_to_zero(solution.xi, self.f_unit)
        self.mu = np.empty(0) if solution.mu is None else solution.mu

        class_count = len(data.classes)
        # `derived_problem` is the one whose derivation and parameters are displayed.
        self.derived_problem = self.problem
        self.derivation = self.problem.build_derivation(class_count) if self.problem.has_derivation else None
        if self.derivation is None and (standard := self._find_standard_problem()):
            self.derived_problem = standard
            self.derivation = standard.build_derivation(class_count)
        self.parameters = self.derived_problem.get_regularization()
        self.parameters |= {} if data.targets is None else {"ε": self.epsilon}
        self.parameters |= {"n": float(data.weights.sum())} if "nu" in self.parameters else {}

        self.is_optimal = solution.certificate.optimal
        self.is_svm = solution.xi is not None
        self.is_softmax = class_count > 2
        self.is_hard = solution.lam == math.inf
        self.is_l1 = self.derived_problem.has_l1_penalty and self.parameters.get("ridge") != 0
        self.is_linear = self.problem.is_linear
        self.is_weighted = bool(np.any(data.weights != 1))
        self.is_small = len(self.rows) <= MAX_EXPANDED_ROWS and not self.is_softmax
        self.is_expanded = self.is_small and self.is_linear and data.X.shape[1] <= MAX_EXPANDED_COLUMNS

    def _find_standard_problem(self) -> forms.Formulation | None:
        """The built-in formulation of the family that certified the solution, if there is one."""
        family = self.family
        options: dict[str, Any] = {"fit_intercept": family.fit_intercept}
        match family:
            case families.Budget():
                return forms.SlackBudget(budget=family.budget)
            case families.Margin() | families.OriginMargin():
                return forms.Penalized(lam=cast(float, family.lam), **options)
            case families.SquaredMargin():
                return forms.SquaredHinge(lam=cast(float, family.lam), **options)
            case families.Tube():
                return forms.EpsilonRegression(lam=cast(float, family.lam), epsilon=family.epsilon, **options)
            case families.FreeMargin():
                return forms.NuMargin(nu=family.nu)
            case families.Support():
                return forms.OneClass(nu=family.nu)
            case families.LassoHinge():
                return forms.HingeLoss(ridge=family.ridge, penalty="l1", **options)
            case families.LassoLogistic():
                return forms.Logistic(ridge=family.ridge, penalty="l1", **options)
            case families.UnpenalizedLogistic():
                return forms.Logistic(ridge=0, **options)
            case families.RidgeLogistic():
                return forms.KernelLogistic(ridge=family.ridge, **options)
        return None

    def adapt_formula(self, formula: str) -> str:
        """Rewrite a formula of the weighted linear problem for these weights and this kernel."""
        for pattern, replacement in () if self.is_weighted else UNWEIGHTED_NOTATION.items():
            formula = re.sub(pattern, replacement, formula)
        if self.is_linear:
            return formula
        product = "K(xᵢ, xⱼ)" if self.problem.has_kernel_space else "φ(xᵢ)ᵀφ(xⱼ)"
        parts = (p.replace("xᵢ", "φ(xᵢ)").replace("(φ(xᵢ))", "(xᵢ)") for p in formula.split("xᵢᵀxⱼ"))
        return product.join(parts).replace("ᵀx$", "ᵀφ(x)$")

    def format_feature(self, index: int) -> str:
        return format_indexed("x", index) if self.is_linear else f"φ({format_indexed('x', index)})"

    def get_row(self, index: int) -> Array:
        return to_dense(self.data.X[[index]])[0]

    @cached_property
    def space(self) -> Space:
        return self.problem.space(self.data)

    @cached_property
    def beta(self) -> Array:
        """β with its rounding errors set to 0; empty without explicit features."""
        if (beta := self.solution.beta) is None:
            return np.empty(0)
        column_scales = cast(FeatureSpace, self.space).sizes if self.is_linear else 1
        effect = np.abs(beta.T) * column_scales
        return np.where(self.is_constant | (ZERO_TOLERANCE * effect.max() >= effect.T), 0, beta)

    @cached_property
    def g(self) -> Array:
        """f − β₀."""
        margins = self.solution.margins
        f = self.y * margins if self.data.targets is None else self.targets - margins
        return flush_to_zero(f - self.solution.beta0, self.f_unit)

    @cached_property
    def is_constant(self) -> bool:
        """Whether β = 0: f varies by far less than it could if the terms of Σαyx did not cancel."""
        if self.is_softmax or not self.is_optimal:
            return False
        f_bound = self.alpha.sum() * self.space.radius**2
        if not f_bound or (self.solution.beta is not None and not self.solution.beta.any()):
            return True
        g = self.g[self.rows]
        variation = np.ptp(g) if self.problem.is_shift_invariant else np.abs(g).max()
        unit = f_bound if self.terms.intercept == "ρ" else self.f_unit
        return bool(f_bound > 1e-3 * unit and variation <= ZERO_TOLERANCE * min(unit, f_bound))

    @cached_property
    def support_mask(self) -> Array:
        return np.isin(np.arange(len(self.w)), self.solution.support)

    @cached_property
    def free_mask(self) -> Array:
        """The support vectors whose α is below its upper bound."""
        if self.solution.mu is None:
            return self.support_mask
        return self.support_mask & self.solution.on_margin & (self.mu > 64 * EPS * self.alpha)

    @cached_property
    def has_reliable_roles(self) -> bool:
        """False for an inaccurate answer, which has no exact zeros from which to read the rows' roles."""
        if not (self.is_optimal and self.is_svm):
            return self.is_optimal
        errors = np.abs(self.surplus[self.solution.on_margin]) / (
            self.f_unit if not self.is_constant else max(self.f_unit, 1)
        )
        return bool(np.all(errors <= min(math.sqrt(self.solution.certificate.tol), 1e-3)))

    @cached_property
    def s(self) -> Array:
        """The logistic dual's variable, from the reported α."""
        scale = 1 / self.solution.lam if self.solution.lam else 1
        return np.divide(self.alpha * scale, self.w, out=np.zeros(len(self.w)), where=self.w > 0)

    @cached_property
    def column_sums(self) -> Array:
        """Σcᵢxᵢ."""
        return self.data.X.T @ self.c


def format_points(rows: Sequence[int] | Array) -> str:
    """Such as "data points 3 and 5"."""
    return format_rows(rows).replace("row", "data point")


def flush_to_zero(values: ArrayLike, scale: float | Array) -> Array:
    """Set to 0 the values that are negligible relative to `scale`."""
    return np.where(np.abs(values) <= ZERO_TOLERANCE * scale, 0.0, values)[()]
