"""A BoxQP on many sparse columns: dual coordinate descent, with the intercepts as Lagrange multipliers."""

import numpy as np

from karush.core.arrays import Array
from karush.duality.box_qp import BoxQP
from karush.kernels.gram import get_csr_arrays
from karush.solvers.native.active_set import compute_beta, get_violating_gradients
from karush.solvers.native.linear_problem import LinearProblem
from karush.solvers.native.sweeps import SHRINKING_MARGIN, sweep_coordinates
from karush.solvers.native.working_sets import CostBudget

RELAXATION_FACTOR = 1.7  # over-relaxation saves most of the sweeps
PENALTY = 0.1  # of the augmented Lagrangian, relative to the mean of ‖φ‖²
COARSE_TOLERANCE = 1e-2
MAX_SWEEPS = 30  # between two evaluations of the full gradient
ROUND_COST = 3e6  # the same limit in modelled nanoseconds, unless two passes cost more
ROUND_REDUCTION = 0.005  # of the violation, after which the skipped variables are tested again


def solve_by_coordinates(qp: BoxQP, c: Array, budget: CostBudget) -> tuple[Array, bool]:
    """Move `c` in place until the tolerance of `budget` holds, or another method is the faster way on.

    Returns θ, and whether the violation is within that tolerance or is rounding error.
    """
    space = qp.space
    problem = LinearProblem.from_box_qp(qp, space.Phi)
    n = len(c)
    rows = (np.arange(n) if qp.rows is None else qp.rows).astype(np.uint32)
    groups = (np.zeros(n) if qp.groups is None else qp.groups).astype(np.uint8)
    d = np.zeros(n) if qp.d is None else qp.d.astype(float)
    penalty = PENALTY * space.diagonal.mean() + 1e-300 if qp.totals else 0.0
    curvatures = space.diagonal[rows] + penalty + 1e-300
    step_sizes = RELAXATION_FACTOR / (curvatures + RELAXATION_FACTOR * d)
    variables = (rows, groups, np.column_stack([qp.q, d, step_sizes, qp.lower, qp.upper]))
    random = np.random.default_rng(0)
    row_cost = 3 * space.Phi.nnz / space.n + 20
    beta = compute_beta(qp, c) if c.any() else np.zeros(problem.column_count)
    intercepts = np.zeros(len(qp.totals) or 1)
    if qp.totals and (theta := problem.estimate_theta(c)) is not None:
        intercepts[:] = theta[len(beta) :]
    excesses = np.zeros(len(intercepts))
    tolerance = COARSE_TOLERANCE * budget.unit
    digit_cost = 0.0
    is_projected = False
    while True:
        theta = np.concatenate([beta, intercepts[: len(qp.totals)]])
        gradient = qp.q - problem.multiply(theta) - d * c if theta.any() or c.any() else qp.q
        gradient_up, gradient_low = get_violating_gradients(c, qp.lower, qp.upper, gradient)
        violations = np.maximum(gradient_up, -gradient_low)
        remainders = problem.sum_groups(c) - qp.totals
        excesses[:] = remainders if qp.totals else 0
        largest = violations.max()
        violation = max(largest, penalty * np.abs(excesses).max())
        is_exact = violation <= 2 * space.rounding_error(beta) + 1e-15 * budget.unit
        if is_exact or violation < budget.tolerance:
            if is_projected or not qp.totals:
                return theta, True
            free = qp.find_free(c)  # project onto the equalities, and test that point again
            c -= free * problem.expand_groups(remainders / np.maximum(problem.sum_groups(free), 1))
            c.clip(qp.lower, qp.upper, out=c)
            beta = compute_beta(qp, c)
            is_projected = True
            continue
        is_projected = False
        if not budget.should_continue(violation, c):
            return theta, False
        if violation < tolerance:
            tolerance = violation / 10
            digit_cost = 0.0
        is_near = violation < COARSE_TOLERANCE * budget.unit
        if is_near and digit_cost > np.count_nonzero(qp.find_free(c)) ** 3 / 100 + 3e6:
            return theta, False
        order = np.flatnonzero(violations >= min(-SHRINKING_MARGIN * violation, largest)).astype(np.uint32)
        max_visits = min(max(ROUND_COST, 2 * n * row_cost), budget.limit - budget.cost) / row_cost
        limits = (MAX_SWEEPS, float(max_visits), float(max(ROUND_REDUCTION * violation, budget.tolerance)))
        equalities = (intercepts, excesses, penalty)
        seed = np.uint64(random.bit_generator.random_raw())
        visit_count = sweep_coordinates(
            get_csr_arrays(space.Phi), variables, c, order, beta, equalities, limits, seed
        )
        cost = row_cost * (n + visit_count) + 1e5
        budget.cost += cost
        digit_cost += cost
