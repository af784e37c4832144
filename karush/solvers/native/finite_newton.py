"""Newton's method on a LinearProblem whose loss is piecewise quadratic: the finite Newton method.

The loss's slope is c = clip(u, lower, upper), where u is an affine function of the residual. A diagonal
term d gives u = ρ/d, and a smoothed hinge gives u = the box's centre + ρ·range/width.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from karush.core.arrays import Array, Matrix, is_sparse
from karush.core.deadline import Deadline, get_active_deadline
from karush.solvers.native.linear_problem import Iterate, LinearProblem

DENSE_SPEEDUP = 30  # operations of a matrix product in the time that a matrix-vector product reads an entry
CALL_COST = 3e4  # the interpreter's share of one iteration of conjugate gradients, in entries read
MIN_CG_ITERATIONS = 12  # a factorisation that costs fewer is made at once
MAX_CG_ITERATIONS = 500
MAX_FACTORED_COLUMNS = 5000
MAX_CANCELLATION = 1e6  # by which removing rows may shrink a diagonal entry of the Hessian
DIAGONAL_WEIGHT = 0.01  # Jacobi's preconditioner alone would scatter the many eigenvalues that equal 1
MAX_UPDATED_FRACTION = 0.2
MIN_UPDATED_ENTRIES = 2**18
MAX_STEPS = 100
SLOPE_TOLERANCE = 0.2  # of the line search, relative to the initial slope
SMOOTH_TOLERANCE = 1e-13  # on the gradient, relative to ‖β‖; the relative gap is about its square
STALL_TOLERANCE = 1e-10  # the same, once a step no longer halves the gradient
ROUNDING_TOLERANCE = 1e-13  # the same where β is small, relative to the first gradient
SAMPLE_TOLERANCE = 1e-2
MAX_CG_TOLERANCE = 0.1
MIN_CG_TOLERANCE = 1e-4
CG_TOLERANCE_FACTOR = 10  # on the fraction of the variables that moved to another piece

type Operator = Callable[[Array], Array]


def solve_by_finite_newton(
    problem: LinearProblem,
    deadline: Deadline,
    start: Array | None = None,
    tolerance: float = SMOOTH_TOLERANCE,
) -> tuple[Iterate, bool]:
    """The optimum of a problem with d > 0, and whether it was reached. `start` is a θ."""
    p = problem.column_count
    if start is None and (sample := problem.draw_sample()) is not None:
        start = solve_by_finite_newton(sample, deadline, None, SAMPLE_TOLERANCE)[0].theta
    curvature = 1 / np.asarray(problem.d)
    residual = problem.q if start is None else problem.q - problem.multiply(start)
    theta = np.zeros(len(problem.fixed)) if start is None else start
    newton = NewtonIteration(problem, theta, curvature * residual, curvature)
    norm = blas.dnrm2(newton.descent)
    initial_norm = norm
    is_converged = not norm
    target = 0.0
    cg_tolerance = MAX_CG_TOLERANCE
    for _ in range(MAX_STEPS if norm else 0):
        curved = newton.curved
        previous_norm = norm
        try:
            newton.take_step(max(cg_tolerance, target / norm / 2))
        except TimeoutError:
            break
        norm = blas.dnrm2(newton.descent)
        beta_norm = blas.dnrm2(newton.theta[:p])
        target = tolerance * beta_norm
        # A step is worth solving for accurately only if it stays on one quadratic piece.
        changed_count = np.count_nonzero(curved != newton.curved)
        cg_tolerance = min(
            MAX_CG_TOLERANCE, CG_TOLERANCE_FACTOR * changed_count / len(curved) + MIN_CG_TOLERANCE
        )
        # On one piece a step is exact, so a gradient that then stays is rounding error.
        has_stalled = norm > previous_norm / 2
        is_rounding = has_stalled and not changed_count
        is_converged = norm <= target or (has_stalled and norm <= STALL_TOLERANCE * beta_norm)
        if is_converged or is_rounding or not deadline.should_continue("Newton", "gradient", norm):
            is_converged = is_converged or (is_rounding and norm <= ROUNDING_TOLERANCE * initial_norm)
            break
    return Iterate(newton.theta, newton.c), is_converged


class NewtonIteration:
    """The iterate θ, with its u, c and descent direction. `curvature` is du/dρ."""

    def __init__(self, problem: LinearProblem, theta: Array, u: Array, curvature: Array) -> None:
        self.problem = problem
        self.theta = theta
        self.u = u
        self.curvature = curvature
        self.c = self._clip(u)
        self.descent = problem.compute_descent(self.c, theta)
        self.curved = self._find_curved()
        self.hessian = Hessian(problem, curvature)

    def take_step(self, tolerance: float) -> tuple[Array, float]:
        """Move θ. Returns the full step's Δu and decrement. `tolerance` is for conjugate gradients."""
        problem = self.problem
        step = self.hessian.solve(self.curved, self.descent, tolerance)
        decrement = float(self.descent @ step)
        df = problem.multiply(step)
        du = self.curvature * df
        dbeta = step[: problem.column_count]
        t, dc = self._search_line(dbeta, df, du, -decrement)
        self.theta = self.theta + t * step
        self.curved = self._find_curved()
        is_large = problem.Phi.size >= MIN_UPDATED_ENTRIES
        if is_large and np.count_nonzero(is_changed := dc != 0) < MAX_UPDATED_FRACTION * len(dc):
            changed = is_changed.nonzero()[0]
            self.descent = self.descent + problem.select_variables(changed).multiply_transposed(dc[changed])
            self.descent[: problem.column_count] -= t * dbeta
        else:
            self.descent = problem.compute_descent(self.c, self.theta)
        return du, decrement

    def _clip(self, u: Array) -> Array:
        c = np.maximum(u, self.problem.lower)
        return np.minimum(c, self.problem.upper, out=c)

    def _find_curved(self) -> Array:
        """The variables on a quadratic piece. An intercept that has none is given the nearest."""
        problem = self.problem
        curved = self.c == self.u
        for index in range(len(problem.fixed) - problem.column_count):
            members = True if problem.groups is None else problem.groups == index
            if not (curved if members is True else curved & members).any():
                curved[np.where(members, np.abs(self.u - self.c) / self.curvature, np.inf).argmin()] = True
        return curved

    def _search_line(self, dbeta: Array, df: Array, du: Array, initial_slope: float) -> tuple[float, Array]:
        """Move u and c to a t at which the objective's slope is nearly zero. Returns t and Δc."""
        square = float(dbeta.dot(dbeta))
        t = 1.0
        low = (0.0, initial_slope)
        high = None
        for remaining in reversed(range(30)):
            u = self.u - (du if t == 1 else t * du)
            c = self._clip(u)
            dc = c - self.c
            slope = initial_slope + t * square - df.dot(dc)
            if not abs(slope) > -SLOPE_TOLERANCE * initial_slope or not remaining:
                break
            low, high = ((t, slope), high) if slope < 0 else (low, (t, slope))
            if high is None:
                t *= 2
            else:
                t = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
        self.u = u
        self.c = c
        return t, dc


class Hessian:
    """Solves with the Hessian of ½‖β‖² plus Σ curvatureᵢ·aᵢaᵢᵀ, summed over a set that changes.

    Conjugate gradients run for as long as they cost less than a new Cholesky factor would.
    """

    def __init__(self, problem: LinearProblem, curvature: Array) -> None:
        self.problem = problem
        self.curvature = curvature
        self.members = np.zeros(len(curvature), dtype=bool)  # the set that `normal_matrix` is summed over
        self.normal_matrix: Array | None = None
        self.peak_diagonal: Array | float = 0.0
        self.L: Array | None = None
        self.scales = np.ones(0)  # the diagonal preconditioner, for use while there is no factor
        self.scaled_count = 0  # the size of the set that it was computed for
        self.cg_cost = 0.0  # since the last factorisation

    def solve(self, curved: Array, right: Array, tolerance: float) -> Array:
        changed = (curved != self.members).nonzero()[0]
        if self.L is None or len(changed):
            count = int(np.count_nonzero(curved))
            if (step := self._solve_iteratively(curved, count, len(changed), right, tolerance)) is not None:
                return step
            self._update_factor(curved, changed if len(changed) < count else None)
        return self._solve_factored(right)

    def _solve_factored(self, right: Array) -> Array:
        """For one right-hand side, two triangular solves are faster than LAPACK's dpotrs."""
        return blas.dtrsv(self.L, blas.dtrsv(self.L, right, lower=1), lower=1, trans=1, overwrite_x=1)

    def _update_factor(self, curved: Array, changed: Array | None) -> None:
        H = self.normal_matrix
        if H is not None and changed is not None:
            weights = self.curvature[changed]
            H += self.problem.compute_normal_matrix(np.where(curved[changed], weights, -weights), changed)
        if H is None or changed is None or (self.peak_diagonal > MAX_CANCELLATION * (H.diagonal() + 1)).any():
            indices = curved.nonzero()[0]
            is_whole = len(indices) == len(curved)
            H = self.problem.compute_normal_matrix(self.curvature[indices], None if is_whole else indices)
            self.peak_diagonal = 0.0
        self.peak_diagonal = np.maximum(self.peak_diagonal, H.diagonal())
        self.normal_matrix = H
        self.members = curved
        self.L = self.problem.factor_normal_matrix(H.copy())
        self.cg_cost = 0.0

    def _solve_iteratively(
        self, curved: Array, count: int, changed_count: int, right: Array, tolerance: float
    ) -> Array | None:
        """The step by conjugate gradients, or None if a factorisation is the cheaper way to it."""
        Phi = self.problem.Phi
        p = self.problem.column_count
        row_length = Phi.size / Phi.shape[0]
        row_cost = row_length**2 / (1 if is_sparse(Phi) else DENSE_SPEEDUP)
        factor_cost = min(count, changed_count) * row_cost + p**3 / 3 / DENSE_SPEEDUP + 5 * p**2
        iteration_cost = 2 * count * row_length + 10 * p + CALL_COST + (0 if self.L is None else p**2 / 3)
        can_factor = p <= MAX_FACTORED_COLUMNS
        limit = (factor_cost - self.cg_cost) / iteration_cost if can_factor else MAX_CG_ITERATIONS
        # With a factor, each changed variable adds one distinct eigenvalue, and so at most one iteration.
        if limit < min(MIN_CG_ITERATIONS, math.inf if self.L is None else changed_count + 2):
            return None
        subset = self.problem if count == len(curved) else self.problem.select_variables(curved.nonzero()[0])
        weights = self.curvature[curved]

        def multiply(vector: Array) -> Array:
            get_active_deadline().raise_if_expired()
            self.cg_cost += iteration_cost
            product = subset.multiply_transposed(weights * subset.multiply(vector))
            return blas.daxpy(vector, product, n=p)

        if self.L is None and not self.scaled_count / 2 < count < 2 * self.scaled_count:
            squares = _sum_column_squares(subset.Phi) * (weights.mean() if count else 0)
            diagonal = [1 + DIAGONAL_WEIGHT * squares, DIAGONAL_WEIGHT * subset.sum_groups(weights)]
            self.scales = 1 / np.concatenate(diagonal)
            self.scaled_count = count
        precondition = self.scales.__mul__ if self.L is None else self._solve_factored
        step, is_converged = _run_cg(multiply, precondition, right, tolerance, min(limit, MAX_CG_ITERATIONS))
        return step if is_converged or not can_factor or limit >= MAX_CG_ITERATIONS else None


def _run_cg(
    multiply: Operator, precondition: Operator, right: Array, tolerance: float, max_iterations: float
) -> tuple[Array, bool]:
    """Preconditioned conjugate gradients, and whether they converged. SciPy's has twice the overhead."""
    step = np.zeros(len(right))
    direction = np.zeros(len(right))
    residual = right.copy()
    target = tolerance**2 * right.dot(right)
    previous_product = math.inf
    for _ in range(int(max_iterations)):
        if not residual.dot(residual) > target:
            return step, True
        preconditioned = precondition(residual)
        product = residual.dot(preconditioned)
        direction = blas.daxpy(direction, preconditioned, a=product / previous_product)
        previous_product = product
        image = multiply(direction)
        length = product / direction.dot(image)
        blas.daxpy(direction, step, a=length)
        blas.daxpy(image, residual, a=-length)
    return step, False


def _sum_column_squares(Phi: Matrix) -> Array:
    if is_sparse(Phi):
        return np.bincount(Phi.indices, Phi.data**2, Phi.shape[1])
    return np.einsum("ij,ij->j", Phi, Phi)
