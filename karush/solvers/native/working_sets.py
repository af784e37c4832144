"""The kernel SVM by decomposition: SMO on working sets, inside nested shrunken sets of the rows."""

from dataclasses import replace

import numpy as np

from karush.core.arrays import EPS, Array
from karush.duality.box_qp import BoxQP
from karush.kernels.caches import RepeatedRows
from karush.kernels.gram import MIN_EAGER_COST, READ_COST
from karush.solvers.native.active_set import MIN_GREEDY_ORDER, get_members
from karush.solvers.native.subproblems import CostBudget, Subproblem

WORKING_SET_SIZE = 1024
INITIAL_WORKING_SET_SIZE = 64
MAX_DIRECT_ROWS = 4096  # up to here SMO needs no working set, if K is lazy or all of it is worth computing
MIN_SHRINKING_ROWS = 384
SHRINKING_FRACTION = 0.7  # shrink once at most this fraction of the rows is in a violating pair
SHRUNKEN_REDUCTION = 30  # the factor by which a shrunken set lowers the violation before the rest is updated
WORKING_SET_REDUCTION = 10
COARSE_TOLERANCE = 1e-2  # the violation down to which all rows take part
CANDIDATE_FACTOR = 12
SAMPLE_STRIDE = 8  # of the variables whose problem gives a starting point
MIN_SAMPLE_SIZE = 64
FACE_NANOSECONDS = 2e5  # an iteration of the active-set method, besides its factorisation


def estimate_gradient_unit(qp: BoxQP, c: Array) -> float:
    """The scale of the margins: that of q, or if q is 0, what one variable adds to its own gradient."""
    return float(np.ptp(qp.q) / 2 or np.abs(qp.q).max() or np.abs(c).max() * qp.space.radius**2 or 1.0)


def _build_subproblem(qp: BoxQP, c: Array) -> Subproblem:
    """All variables, with the gradient of c = 0."""
    rows = np.arange(len(c))
    gram = qp.space.gram if qp.rows is None else RepeatedRows(qp.space.gram, qp.rows)
    d = np.zeros(len(c)) if qp.d is None else qp.d
    diagonal = d + (qp.space.diagonal if qp.rows is None else qp.space.diagonal[qp.rows])
    state = (get_members(qp), qp.q.astype(float), np.zeros(len(qp.totals)))
    return Subproblem(gram, rows, diagonal, d, c, qp.lower, qp.upper, *state)


def estimate_start(qp: BoxQP, c: Array, budget: CostBudget) -> Array:
    """A better feasible point than `c`, for q = 0 and equalities that force many variables to their caps.

    The problem on a sample, with larger caps, estimates g. The variables that g favours get their caps.
    """
    caps = qp.lower + qp.upper
    is_suitable = (
        qp.rows is None and not qp.q.any() and np.isfinite(caps).all() and not (qp.lower * qp.upper).any()
    )
    if not is_suitable or np.count_nonzero(c) < SAMPLE_STRIDE * MIN_SAMPLE_SIZE // 2:
        return c
    sample_caps = np.zeros(len(c))
    for group in get_members(qp):
        indices = np.flatnonzero(group & (caps != 0))[::SAMPLE_STRIDE]
        sample_caps[indices] = caps[indices] * np.abs(caps[group]).sum() / np.abs(caps[indices]).sum()
    sampled = replace(qp, lower=np.minimum(sample_caps, 0), upper=np.maximum(sample_caps, 0))
    zeros = np.zeros(len(c))
    sample = _build_subproblem(sampled, sampled.repair_multipliers(zeros, zeros))
    sample = sample.select_subset(np.flatnonzero(sample_caps))
    sample.gradient -= sample.gram.dot(sample.c, sample.rows, sample.rows)
    reduce_violation(sample, COARSE_TOLERANCE * budget.unit, budget, is_last=True)
    start = qp.repair_multipliers(zeros, qp.space.gram.dot(sample.c, None, sample.rows))
    return start if np.isfinite(start).all() else c


def solve_by_decomposition(qp: BoxQP, c: Array, budget: CostBudget) -> Array | None:
    """Move `c` in place so near the optimum that the active-set method is the faster way on.

    Returns the mask of the variables that may still change, or None if none is expected to.
    """
    movable = np.flatnonzero(qp.lower < qp.upper)
    if not len(movable):
        return None
    whole = _build_subproblem(qp, c)
    gram = whole.gram
    # Seven digits of K are enough at first, unless large multipliers magnify their error.
    is_tolerable = 1e-7 * np.linalg.norm(qp.upper - qp.lower) < COARSE_TOLERANCE * budget.unit
    is_tolerable &= 1e-15 < budget.unit < 1e15
    float32_gram = gram.to_float32() if is_tolerable and len(movable) > MAX_DIRECT_ROWS else None
    min_unit = 1e-6 * budget.unit
    while not budget.deadline.expired:
        whole.gradient = qp.q - (gram.dot(c) + whole.d * c if c.any() else 0.0)
        subproblem = whole.select_subset(movable)
        violation = subproblem.center_gradient()[2]
        if not qp.q.any():  # then the margin is not fixed at 1, and it can be far less than the first guess
            budget.unit = float(np.clip(np.abs(subproblem.gradient).mean(), min_unit, budget.unit))
        tolerance = COARSE_TOLERANCE * budget.unit
        if violation <= 10 * tolerance or not budget.should_continue(violation, c):
            break
        subproblem.gram = float32_gram or gram
        is_current = reduce_violation(subproblem, tolerance, budget, is_last=True)
        c[movable] = subproblem.c
        if is_current and not float32_gram and qp.q.any():
            break
        free = np.flatnonzero(qp.find_free(c))
        if float32_gram and 2 * len(free) > np.count_nonzero(c) and not budget.deadline.expired:
            gram.cache_columns(free)  # the refinement changes all of these, again and again
        float32_gram = None
    if budget.deadline.expired:
        return None
    gradient_up, gradient_low, violation = subproblem.center_gradient()
    if violation <= 0:
        return None
    violators = _find_violators(gradient_up, gradient_low, violation / 2 + 2 * tolerance)
    if subproblem.K is None or len(movable) > MIN_SHRINKING_ROWS:
        subproblem = subproblem.select_subset(violators)
        movable = movable[violators]
    rounding_error = EPS * (np.abs(c).sum() * qp.space.radius**2 + 4 * np.abs(qp.q).max())
    is_converged = _refine_solution(subproblem, violation, rounding_error, budget)
    c[movable] = subproblem.c
    if is_converged:
        return None
    gradient_up, gradient_low, violation = subproblem.center_gradient()
    candidates = np.zeros(len(c), dtype=bool)
    candidates[movable[_find_violators(gradient_up, gradient_low, 4 * violation)]] = True
    return candidates


def _refine_solution(
    subproblem: Subproblem, violation: float, min_tolerance: float, budget: CostBudget
) -> bool:
    """Gain one digit after another, for as long as that saves the active-set method more than it costs.

    Returns whether that went on to `min_tolerance`.
    """
    states = subproblem.states
    if len(states) <= min(MAX_DIRECT_ROWS, max(1.5 * np.count_nonzero(subproblem.free), WORKING_SET_SIZE)):
        subproblem.load_gram(budget)
    if subproblem.K is not None:  # on a well-conditioned problem SMO finishes before one face is factored
        subproblem.run_smo(min_tolerance, int(FACE_NANOSECONDS / subproblem.step_cost / 2), budget)
        states = subproblem.states
        violation = subproblem.center_gradient()[2]
    if violation <= min_tolerance:
        return True
    tolerance = min(COARSE_TOLERANCE * budget.unit, violation) / 10
    total_limit = budget.limit
    while tolerance > min_tolerance / 10 and budget.should_continue(10 * tolerance, subproblem.c):
        initial_cost = budget.cost
        reduce_violation(subproblem, max(tolerance, min_tolerance), budget)
        digit_cost = budget.cost - initial_cost
        change_count = np.count_nonzero(states != (states := subproblem.states))
        free_count = np.count_nonzero(subproblem.free)
        face_cost = free_count**3 / 100 + 6 * free_count**2 + FACE_NANOSECONDS
        update_cost = (10 + change_count / 10) * free_count**2 + FACE_NANOSECONDS  # of a later face
        saving = 0.1 * np.log2(1 + change_count) * min(update_cost, face_cost)
        if free_count < MIN_GREEDY_ORDER:  # then each change takes a step of its own
            saving += change_count * FACE_NANOSECONDS
        remaining_cost = digit_cost * np.log10(tolerance / min_tolerance)
        if digit_cost > saving and remaining_cost > face_cost:
            break
        # The next digit may cost far more than this one.
        budget.limit = min(total_limit, budget.cost + face_cost + saving)
        tolerance = (
            min_tolerance if remaining_cost < face_cost / 2 and tolerance > min_tolerance else tolerance / 10
        )
    budget.limit = total_limit
    return tolerance <= min_tolerance


def reduce_violation(
    problem: Subproblem, tolerance: float, budget: CostBudget, is_last: bool = False
) -> bool:
    """Lower the violation to `tolerance`, and return whether the whole gradient is current.

    It need not be if this `is_last` step before the caller recomputes it.
    """
    n = len(problem.c)
    initial_cost = budget.cost
    working_set = WorkingSet()
    is_direct = problem.K is not None or n <= WORKING_SET_SIZE
    is_direct = is_direct or (n <= MAX_DIRECT_ROWS and problem.enable_lazy_rows())
    while True:
        gradient_up, gradient_low, violation = problem.center_gradient()
        if violation <= tolerance or not budget.should_continue(violation, problem.c):
            return True
        # Compute the full Gram block once working sets converge slowly and have cost half as much.
        spent = budget.cost - initial_cost
        is_worthwhile = working_set.is_slow and spent > problem.gram.cost * n * n / 2
        is_direct |= n <= MAX_DIRECT_ROWS and (problem.gram.cost <= READ_COST or is_worthwhile)
        may_shrink = (
            n > MIN_SHRINKING_ROWS and violation < 1.99 * budget.unit and not (is_direct and not spent)
        )
        if (
            may_shrink
            and len(indices := _find_violators(gradient_up, gradient_low, violation / 2))
            <= SHRINKING_FRACTION * n
        ):
            subset = problem.select_subset(indices)
            inner_tolerance = max(tolerance, violation / SHRUNKEN_REDUCTION)
            is_final = is_last and inner_tolerance == tolerance
            reduce_violation(subset, inner_tolerance, budget, is_final)
            if is_final:
                problem.c[indices] = subset.c
                return False
            problem.merge_subset(indices, subset, budget)
        elif is_direct:
            problem.run_smo(tolerance, 300 + 1_500_000 // n, budget)
        else:
            inner_tolerance = max(tolerance / 2, violation / WORKING_SET_REDUCTION)
            working_set.improve(problem, gradient_up, gradient_low, inner_tolerance, budget)


class WorkingSet:
    """What one round of decomposition passes on to the next."""

    def __init__(self) -> None:
        self.carried = np.arange(0)  # the variables that have just become free
        self.max_size = WORKING_SET_SIZE
        self.is_slow = False  # whether a set has needed many steps, or has held most variables

    def improve(
        self,
        problem: Subproblem,
        gradient_up: Array,
        gradient_low: Array,
        tolerance: float,
        budget: CostBudget,
    ) -> None:
        """Select violating variables, run SMO on them, and update the gradient of the others."""
        n = len(problem.c)
        is_cheap = problem.gram.cost < MIN_EAGER_COST
        active_count = int(np.count_nonzero(problem.c))
        if not is_cheap:  # SMO changes few of the variables at a cap, and their block would be wasted
            active_count = active_count // 16 + int(np.count_nonzero(problem.free))
        size = min(self.max_size, INITIAL_WORKING_SET_SIZE + 2 * active_count)
        factor = CANDIDATE_FACTOR if is_cheap else 1
        indices = _select_working_set(gradient_up, gradient_low, self.carried, size, factor)
        subset = problem.select_subset(indices)
        steps = subset.run_smo(tolerance, 20 * WORKING_SET_SIZE, budget)
        problem.merge_subset(indices, subset, budget)
        self.is_slow |= steps > len(indices) or 2 * len(indices) > n
        # A whole block costs the square of its size, which pays off only where SMO needs many steps.
        is_small = subset.lazy is None and not self.is_slow and n < 8 * WORKING_SET_SIZE
        self.max_size = WORKING_SET_SIZE // 2 if is_small else WORKING_SET_SIZE
        newly_free = subset.free
        newly_free[np.searchsorted(indices, self.carried)] = False
        self.carried = indices[newly_free][: self.max_size // 2]


def _find_violators(gradient_up: Array, gradient_low: Array, width: float) -> Array:
    """The variables that would violate if their intercept moved by `width`, for a centred gradient."""
    return np.flatnonzero((gradient_up >= -width) | (gradient_low <= width))


def _select_working_set(
    gradient_up: Array, gradient_low: Array, carried: Array, size: int, factor: int
) -> Array:
    """The rows carried over, and on each side some of the worst violators.

    The very worst tend to be neighbours, of which one step corrects many. So they are sampled from `factor`
    times as many candidates. That reads more rows in all, which is faster if their kernel values are cheap.
    """
    count = max((size - len(carried)) // 2, 1)
    candidate_count = min(factor * count, len(gradient_up) - 1)
    selected = np.zeros(len(gradient_up), dtype=bool)
    for keys, opposite in ((-gradient_up, gradient_low), (gradient_low, -gradient_up)):
        worst = np.argpartition(keys, candidate_count)[:candidate_count]
        worst = worst[np.argsort(keys[worst])]
        surplus = max(int((keys[worst] < -min(opposite.min(), 0)).sum()) - count, 0)
        selected[worst[np.arange(count) + (surplus * np.linspace(0, 1, count) ** 4).astype(int)]] = True
    selected[carried] = True
    return np.flatnonzero(selected)
