"""The budget form: find the lam whose solution spends the budget, and a point that is safely within it."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from karush.core.arrays import EPS, Array
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Budget, Margin
from karush.duality.families.margin import PrimalValues
from karush.duality.recovery import compute_slack, guess_bounds
from karush.duality.rounding import BUDGET_RESOLUTION, compute_stretch_factor
from karush.solvers.infeasibility import check_budget_feasible, find_least_slack_weights
from karush.solvers.native.budget_estimate import (
    MAX_STIFFNESS,
    MarginSolver,
    estimate_solution,
    predict_solution,
    solve_at,
    solve_nearby,
)
from karush.solvers.native.svm import (
    polish_margin,
    solve_from_active_set,
    solve_soft_margin,
)
from karush.solvers.time_limits import cache_per_family

MAX_SEARCH_STEPS = 100
ANCHOR_GROWTH = (8, 16, 64, *[256] * 8)  # successive factors on lam, until some budget is unused
NEARBY_ROWS = 20  # before those, the factor 1 + NEARBY_ROWS / n passes only a few breakpoints
STRETCH_TOL = 1e-12
NEGLIGIBLE_GAP = 1e-13  # relative: the gain from spending the rest of the budget
FIRST_LOG_STEP = 1e-5  # in log(lam): a step this short measures the slope on one segment
MAX_GROWTH = 300.0  # from one such step to the next, while the root is not bracketed
OVERSHOOT = 1.02  # the slack is convex on the whole, so a plain secant step would not bracket the root


def solve_budget(family: Budget, start: Candidate | None, deadline: Deadline) -> Candidate:
    if constant := _find_constant_solution(family, deadline):
        return constant
    if start and start.lam and start.lam < np.inf and start.alpha is not None:
        return _search_lam(family, solve_at(family, start, solve_soft_margin, deadline), deadline)
    return _search_lam(family, estimate_solution(family, deadline), deadline)


def polish_budget(family: Budget, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    if constant := _find_constant_solution(family, deadline):
        return constant
    lam = certified.point.lam
    start = polish_margin(Margin(family.space, family.data, lam), certified, deadline)
    return _search_lam(family, replace(start, lam=lam), deadline, solve_from_active_set)


def certify_budget(family: Budget, candidate: Candidate, tol: float, deadline: Deadline) -> CertifiedPoint:
    """Supply multipliers if there are none, and a feasible point if the candidate overspends."""
    if constant := _find_constant_solution(family, deadline):
        candidate = replace(candidate, least_slack_weights=constant.least_slack_weights)
        return family.compute_certificate(candidate, tol)
    if candidate.alpha is None:
        optimum = _find_optimum(family, deadline, None)
        candidate = replace(optimum, beta=candidate.beta, b=candidate.b, xi=candidate.xi, mu=candidate.mu)
    certified = family.compute_certificate(candidate, tol)
    certificate = certified.certificate
    if certificate.optimal or certificate.upper <= certified.primal * (1 + tol / 10) or deadline.expired:
        return certified

    def certify_with(evidence: Candidate) -> CertifiedPoint:
        point = replace(
            candidate,
            feasible_point=evidence.feasible_point or replace(evidence, alpha=None),
            least_slack_weights=evidence.least_slack_weights,
        )
        return family.compute_certificate(point, tol)

    if not certificate.failures:  # one more solve is usually enough for an accurate candidate
        certified = certify_with(_add_feasible_point(family, certified.point, None, deadline))
        if certified.certificate.optimal:
            return certified
    start = certified.point if certificate.worst_residual < 0.1 else None
    return certify_with(_find_optimum(family, deadline, start))


@cache_per_family
def _find_optimum(family: Budget, deadline: Deadline, start: Candidate | None) -> Candidate:
    with suppress(NoSolutionError):
        return solve_budget(family, start, deadline)
    zeros = np.zeros(family.space.n)
    return Candidate(family.space.rmatvec(zeros), alpha=zeros, lam=0.0)


def _find_constant_solution(family: Budget, deadline: Deadline) -> Candidate | None:
    """The solution β = 0, if it is within the budget."""
    if family.admits_constant:
        return Candidate()
    with suppress(TimeoutError):
        if family.is_near_constant and family.is_least_budget(
            a := find_least_slack_weights(family, deadline)
        ):
            return Candidate(least_slack_weights=a)
    return None


def _search_lam(
    family: Budget, point: Candidate, deadline: Deadline, solve: MarginSolver = solve_soft_margin
) -> Candidate:
    """From one lam's solution. The slack is piecewise linear in lam, so the secant method ends exactly."""
    w = family.w
    trials: list[tuple[float, float]] = []  # lam, and Σξ − budget there
    points: list[Candidate] = []
    anchor = family.evaluate_primal(point.feasible_point, w) if point.feasible_point else None
    point = replace(point, feasible_point=None)
    for _ in range(MAX_SEARCH_STEPS):
        if deadline.expired:
            return point
        if 0 < (least_lam := float((point.alpha / w).max())) < point.lam * (1 - 4 * EPS):
            point = replace(point, lam=least_lam)  # the hard margin solves every lam from there on
        lam = point.lam
        primal = family.evaluate_primal(point, w)
        capped = point.alpha >= lam * w  # only these rows have slack
        excess = float((w * capped) @ compute_slack(primal.m)) - family.budget
        tolerance = 4 * primal.margin_error * float(w @ capped)
        if abs(excess) <= tolerance or 0 <= -excess * lam <= NEGLIGIBLE_GAP * primal.square:
            break
        if len(trials) > 1 and 0 < trials[-1][1] / 2 < excess <= BUDGET_RESOLUTION * family.budget:
            break  # the slack is constant here, and equals the budget to rounding
        if excess < -100 * tolerance:
            anchor = primal
        trials.append((lam, excess))
        points.append(point)
        if all(excess > 0 for _, excess in trials) and _may_be_infeasible(family, trials):
            with suppress(TimeoutError):
                check_budget_feasible(family, deadline)
        ratio = _choose_next_lam(trials) / lam
        if not abs(ratio - 1) > 2 * EPS or (ratio > 1 and point.alpha.max() < lam * w.min()):
            break
        is_nearby = abs(ratio - 1) < NEARBY_ROWS / len(w)
        start = predict_solution(points, lam * ratio, w)
        point = solve_at(family, start, solve_nearby if is_nearby else solve, deadline)
    return _add_feasible_point(family, point, anchor, deadline)


def _may_be_infeasible(family: Budget, trials: list[tuple[float, float]]) -> bool:
    """Whether the budget may be infeasible: lam is large, and has had to grow further."""
    lam = trials[-1][0]
    return lam * family.space.radius**2 * family.w.mean() > MAX_STIFFNESS and lam > 2 * trials[0][0]


def _choose_next_lam(trials: list[tuple[float, float]]) -> float:
    """Expand until the root is bracketed. Then take a secant step inside, and bisect every fifth time."""
    over = sorted(trial for trial in trials if trial[1] > 0)
    under = sorted(trial for trial in trials if trial[1] < 0)
    if not (over and under):
        lam, excess = trials[-1]
        log_step = FIRST_LOG_STEP
        if len(trials) > 1:
            previous_lam, previous_excess = trials[-2]
            decrease = previous_excess / excess - 1
            growth = OVERSHOOT / decrease if decrease > OVERSHOOT / MAX_GROWTH else MAX_GROWTH
            log_step = min(growth * abs(math.log(lam / previous_lam)), math.log(4))
        return lam * math.exp(math.copysign(log_step, excess))
    low = over[-1][0]
    high = under[0][0]
    # Where the slack is constant on one side, only the other side's slope points to the root.
    for pair in (trials[-2:], over[-2:], under[:2]) if len(trials) % 5 else ():
        a, excess_a = pair[0]
        b, excess_b = pair[-1]
        if excess_a != excess_b and low < (root := a + (b - a) * excess_a / (excess_a - excess_b)) < high:
            return root
    return (low + high) / 2


def _add_feasible_point(
    family: Budget, point: Candidate, anchor: PrimalValues | None, deadline: Deadline
) -> Candidate:
    """For the upper bound, add a convex combination of `point` and an anchor with unused budget."""
    w = family.w
    primal = family.evaluate_primal(point, w)
    if family.compute_feasible_norm(primal, STRETCH_TOL) < np.inf:
        return point
    slack_error = family.estimate_slack_error(primal)
    primal = _stretch_point(family, primal)
    anchor = anchor and _stretch_point(family, anchor)
    caps = point.lam * w
    at_zero, at_cap = guess_bounds(point.alpha, caps, primal.m)  # another solver's α has no exact bounds
    trial = replace(point, alpha=np.where(at_zero, 0, np.where(at_cap, caps, point.alpha)))
    previous = trial
    nearby = 1 + NEARBY_ROWS / len(w)
    for step, growth in enumerate((nearby, nearby, *ANCHOR_GROWTH)):
        if (anchor and family.compute_excess(anchor) <= 0) or deadline.expired:
            break
        if step in (2, 3):  # the slack has stopped decreasing, perhaps for good
            with suppress(TimeoutError):
                # Where β is constant, dα/dlam balances the classes; on the last segment it is within [0, w].
                slope = np.clip((trial.alpha - previous.alpha) / (trial.lam - previous.lam), 0, w)
                a = slope if step == 2 else find_least_slack_weights(family, deadline)
                if family.is_least_budget(a, slack_error):
                    return replace(point, feasible_point=point, least_slack_weights=a)
        lam = (_find_segment_end(previous, trial, w) if step == 1 else trial.lam) * growth
        start = predict_solution([previous, trial] if step == 1 else [trial], lam, w)
        previous = trial
        solve = solve_nearby if step < 2 else solve_soft_margin
        trial = solve_at(family, start, solve, deadline)
        anchor = _stretch_point(family, family.evaluate_primal(trial, w))
        if step >= 3 and np.all(trial.alpha < lam * w):
            break
    if not (anchor and (unused := -family.compute_excess(anchor)) >= 0):
        return point
    excess = max(family.compute_excess(primal), 0.0)
    slack_error = family.estimate_slack_error(primal)
    for safety in (0.25, 2, 16, np.inf):  # the combination has rounding error of its own
        weight = np.fmin((excess + safety * slack_error) / np.float64(excess + unused), 1)
        beta = (1 - weight) * primal.beta + weight * anchor.beta
        combination = Candidate(beta, (1 - weight) * primal.b + weight * anchor.b)
        if family.compute_excess(family.evaluate_primal(combination, w)) <= 0:
            break
    return replace(point, feasible_point=combination)


def _find_segment_end(first: Candidate, second: Candidate, w: Array) -> float:
    """The lam at which α, continued along the line through two solutions, first reaches a bound."""
    free = (second.alpha > 0) & (second.alpha < second.lam * w)
    slope = ((second.alpha - first.alpha) / (second.lam - first.lam))[free]
    rooms = np.concatenate([second.alpha[free], (second.lam * w - second.alpha)[free]])
    rates = np.concatenate([-slope, slope - w[free]])
    return second.lam + (rooms[rates > 0] / rates[rates > 0]).min(initial=MAX_GROWTH * second.lam)


def _stretch_point(family: Budget, primal: PrimalValues) -> PrimalValues:
    """Lift the rows on the margin safely above it, if their weights make rounding there the larger slack."""
    t = compute_stretch_factor(primal.m - 4 * primal.margin_error, 16 * primal.margin_error)
    stretched = replace(primal, beta=t * primal.beta, b=t * primal.b, m=t * primal.m)
    return min(primal, stretched, key=lambda p: family.compute_excess(p) + family.estimate_slack_error(p))
