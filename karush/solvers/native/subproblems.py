"""Some variables of a BoxQP with their gradient, and the budget of work for improving them."""

from dataclasses import dataclass

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.kernels.gram import Gram
from karush.kernels.spaces import Space
from karush.solvers.native.active_set import get_violating_gradients
from karush.solvers.native.loops import run_smo
from karush.solvers.time_limits import estimate_product_seconds, reserve_time

RELAXATION_FACTOR = 1.25  # over-relaxing each pair's step saves steps


@dataclass
class CostBudget:
    """Cost in modelled nanoseconds. Counting it instead of timing it keeps every answer reproducible."""

    space: Space
    deadline: Deadline
    limit: float
    tolerance: float = 0.0  # the violation at which the caller is satisfied
    cost: float = 0.0
    unit: float = 1.0  # of the gradient, and so of every tolerance
    support_count: int = 0  # the most nonzero variables so far, which sets the cost of the certificate

    def should_continue(self, violation: float, c: Array) -> bool:
        if self.deadline.limit < np.inf:
            self.support_count = max(self.support_count, int(np.count_nonzero(c)))
            reserve_time(self.deadline, estimate_product_seconds(self.space, self.support_count, count=2))
        is_needed = self.cost < self.limit and not violation < self.tolerance
        return is_needed and self.deadline.should_continue("SMO", "violation", violation)


@dataclass
class Subproblem:
    """Some variables of the dual, with the others fixed."""

    gram: Gram
    rows: Array  # in the Gram matrix
    diagonal: Array  # of K + diag d
    d: Array
    c: Array
    lower: Array
    upper: Array
    members: Array  # a mask of variables for each equality
    gradient: Array  # q − Kc − d∘c − b
    intercepts: Array  # what `center_gradient` has subtracted
    K: Array | None = None  # K[rows, rows], once SMO needs it
    lazy: tuple | None = None  # the `fill_state` of a K whose rows are computed on first use

    @property
    def free(self) -> Array:
        return (self.c > self.lower) & (self.c < self.upper)

    @property
    def states(self) -> Array:
        """−1 for a variable at its lower bound, 1 at its upper bound, and 0 otherwise."""
        return (self.c > self.lower).astype(np.int8) - (self.c < self.upper)

    @property
    def step_cost(self) -> float:
        """The modelled nanoseconds of one step of SMO."""
        return len(self.c) * (8 if self.K is None else self.K.itemsize) / 10 + 60

    def center_gradient(self) -> tuple[Array, Array, float]:
        """Subtract the intercepts from the gradient, which then keeps more digits.

        Returns the gradient where c can increase, where it can decrease, and the violation.
        """
        gradient_up, gradient_low = get_violating_gradients(self.c, self.lower, self.upper, self.gradient)
        for index, mask in enumerate(self.members):
            group = mask if len(self.members) > 1 else slice(None)
            largest = gradient_up[group].max(initial=-np.inf)
            least = gradient_low[group].min(initial=np.inf)
            # An equality whose variables can move in only one direction has no violating pair.
            intercept = (largest + least) / 2 if least - largest < np.inf else _get_finite(largest, least)
            self.intercepts[index] += intercept
            for values in (self.gradient, gradient_up, gradient_low):
                values[group] -= intercept
        return gradient_up, gradient_low, 2 * float(max(gradient_up.max(), -gradient_low.min()))

    def select_subset(self, indices: Array) -> Subproblem:
        return Subproblem(
            self.gram,
            self.rows[indices],
            self.diagonal[indices],
            self.d[indices],
            self.c[indices],
            self.lower[indices],
            self.upper[indices],
            self.members.take(indices, axis=1),
            self.gradient[indices],
            np.zeros(len(self.members)),
        )

    def merge_subset(self, indices: Array, subset: Subproblem, budget: CostBudget) -> None:
        """Take over a subset's new c, and update the gradient of the other rows."""
        change = subset.c - self.c[indices]
        self.c[indices] = subset.c
        if budget.deadline.expired:
            return
        shift = self.members.T @ subset.intercepts
        self.gradient[indices] = subset.gradient + shift[indices]
        others = np.ones(len(self.c), dtype=bool)
        others[indices] = False
        self.gradient[others] -= self.gram.dot(change, self.rows[others], self.rows[indices])
        budget.cost += self.gram.cost * np.count_nonzero(change) * (len(self.c) - len(indices)) + 1e5

    def enable_lazy_rows(self) -> bool:
        """Let SMO compute the rows of K that it reads, if the kernel allows."""
        if lazy := self.gram.get_lazy_rows(self.rows):
            self.K, self.lazy = lazy
        return lazy is not None

    def load_gram(self, budget: CostBudget) -> Array:
        if self.K is None:
            self.enable_lazy_rows()
        if self.K is None:
            self.K = self.gram.get_block(self.rows, self.rows)
            budget.cost += self.gram.cost * self.K.size
        return self.K

    def run_smo(self, tolerance: float, max_steps: int, budget: CostBudget) -> int:
        K = self.load_gram(budget)
        box = (self.c, self.lower, self.upper)
        tolerance *= 0.99 if len(self.members) else 0.49  # the slack variable's gradient is not in the middle
        problem = (K, self.diagonal, self.d, box, self.members, self.gradient)
        steps = run_smo(*problem, tolerance, max_steps, self.lazy, RELAXATION_FACTOR)
        budget.cost += steps * self.step_cost + 3e4
        return steps


def _get_finite(*values: float) -> float:
    return next((value for value in values if np.isfinite(value)), 0.0)
