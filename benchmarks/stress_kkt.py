"""`ks.kkt` on seeded hostile problems whose optimal value is known exactly.

Usage: python -m benchmarks.stress_kkt [COUNT [FIRST_SEED]]. It exits with 1 if a verdict or a bound is false.
"""

import sys
import warnings
from collections import Counter
from contextlib import suppress

import cvxpy as cp
import numpy as np
from flint import fmpq, fmpq_mat

import karush as ks

TOL = 1e-6
REFERENCE_ERROR = 1e-13  # relative, for closed forms that are evaluated in float64
SOLVER_SETTINGS = (
    ("CLARABEL", dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)),
    ("CLARABEL", {"max_iter": 4}),
    ("ECOS", {}),
    ("SCS", {"max_iters": 2000}),
    ("OSQP", {}),
)


def to_rational(array):
    return fmpq_mat([[fmpq(*value.as_integer_ratio()) for value in row] for row in array.tolist()])


def build_least_squares(rng):
    """An ill-conditioned fit: powers of a shifted variable, a Hilbert matrix or two nearly equal columns."""
    n = int(rng.integers(12, 50))
    t = np.linspace(-1, 1, n)
    match rng.integers(3):
        case 0:
            A = np.vander(np.arange(n) + 10.0 ** rng.integers(1, 10), int(rng.integers(2, 8)))
        case 1:
            A = 1 / (1.0 + np.arange(n)[:, None] + np.arange(rng.integers(3, 12)))
        case _:
            column = rng.normal(size=n)
            A = np.column_stack([column, column + 10.0 ** -rng.integers(4, 15) * t, np.ones(n)])
    b = t**3 - t * rng.normal() + 0.02 * rng.normal(size=n)
    exact_A = to_rational(A)
    exact_b = to_rational(b[:, None])
    solution = (exact_A.transpose() * exact_A).solve(exact_A.transpose() * exact_b)
    squares = float(sum(entry**2 for entry in (exact_A * solution - exact_b).entries()))
    x = cp.Variable(A.shape[1])
    if rng.integers(2):
        problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)))
        optimum = squares
    else:
        problem = cp.Problem(cp.Minimize(cp.norm(A @ x - b)))
        optimum = squares**0.5
    return problem, optimum, [np.linalg.lstsq(A, b)[0], np.array([float(v) for v in solution.entries()])]


def build_planted_qp(rng):
    """A degenerate LP or QP in integers around a chosen KKT point, scaled by powers of 2."""
    n = int(rng.integers(2, 25))
    m = int(rng.integers(1, 2 * n))
    A = rng.integers(-4, 5, (m, n)) * (rng.random((m, n)) < 0.5)
    root = rng.integers(-3, 4, (int(rng.integers(0, n)), n))
    x = rng.integers(-3, 4, n) * (rng.random(n) < 0.6)
    role = rng.integers(3, size=m)  # a positive multiplier, a positive slack, or neither
    z = rng.integers(1, 5, m) * (role == 0)
    b = A @ x + rng.integers(1, 5, m) * (role == 1)
    c = -root.T @ (root @ x) - A.T @ z
    max_exponent = int(rng.choice([0, 8, 20]))
    rows, columns, (factor,) = (
        2.0 ** rng.integers(-max_exponent, max_exponent + 1, size) for size in (m, n, 1)
    )
    variable = cp.Variable(n)
    objective = (c * columns) @ variable + (
        cp.sum_squares((root * columns) @ variable) / 2 if root.size else 0
    )
    constraints = [(rows[:, None] * A * columns) @ variable <= rows * b]
    optimum = factor * (c @ x + (root @ x) @ (root @ x) / 2)
    return cp.Problem(cp.Minimize(factor * objective), constraints), optimum, [x / columns]


def build_closed_form(rng):
    """A conic problem with a textbook solution, in random units."""
    n = int(rng.integers(2, 12))
    unit = 10.0 ** rng.integers(-6, 7)
    c = rng.normal(size=n)
    x = cp.Variable(n)
    match rng.integers(5):
        case 0:
            solution = -unit * c / np.linalg.norm(c)
            problem = cp.Problem(cp.Minimize(c @ x), [cp.norm(x) <= unit])
        case 1:
            solution = np.exp(c) / np.exp(c).sum()
            problem = cp.Problem(cp.Maximize(unit * (cp.sum(cp.entr(x)) + c @ x)), [cp.sum(x) == 1])
        case 2:
            solution = unit * np.sign(c) * np.maximum(np.abs(c) - 0.5, 0)
            problem = cp.Problem(cp.Minimize(cp.sum_squares(x - unit * c) + unit * cp.norm1(x)))
        case 3:
            solution = unit / (n * np.exp(c))
            problem = cp.Problem(cp.Maximize(cp.geo_mean(x)), [np.exp(c) @ x <= unit])
        case _:
            solution = unit * (np.arange(n) == c.argmin())
            x = cp.Variable(n, nonneg=True)
            problem = cp.Problem(cp.Minimize(c @ x), [cp.sum(x) == unit])
    x.value = solution
    return problem, problem.objective.value, [solution]


BUILDERS = (build_least_squares, build_planted_qp, build_closed_form)


def generate_answers(problem, points, rng):
    """Give the variable one value after another, and yield after each."""
    (variable,) = problem.variables()
    for point in [*points, points[-1] * (1 + 10.0 ** -rng.integers(1, 9) * rng.normal(size=variable.size))]:
        variable.save_value(point)
        yield
    solver, options = SOLVER_SETTINGS[rng.integers(len(SOLVER_SETTINGS))]
    # ECOS raises RuntimeError for a constraint matrix of zeros.
    with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError, RuntimeError):
        problem.solve(solver, **options)
    if variable.value is not None:
        yield


def check_seed(seed):
    """For each answer of one problem: its kind, the verdict, and a description of any false statement."""
    rng = np.random.default_rng(seed)
    build = BUILDERS[seed % len(BUILDERS)]
    problem, optimum, points = build(rng)
    for _ in generate_answers(problem, points, rng):
        report = ks.kkt(problem, tol=TOL)
        with np.errstate(all="ignore"):
            error = abs(problem.objective.value - optimum) / (abs(optimum) or 1.0)
            is_feasible = all(
                np.max(c.violation()) <= 1e-12 * np.abs(c.args[1].value).min() for c in problem.constraints
            )
        kind = (
            "accurate" if error <= TOL / 100 and is_feasible else "rough" if error <= 1.01 * TOL else "wrong"
        )
        margin = REFERENCE_ERROR * abs(optimum)
        is_false = (kind, report.verdict) in {("wrong", "optimal"), ("accurate", "not optimal")}
        is_false |= not report.lower - margin <= optimum <= report.upper + margin
        fault = f"seed {seed}, {kind}: p* = {optimum} in [{report.lower}, {report.upper}], {report.verdict}"
        yield build.__name__.removeprefix("build_"), kind, report.verdict, fault * is_false


def main():
    count, first_seed = (*map(int, sys.argv[1:]), 0)[:2] if sys.argv[1:] else (1500, 0)
    results = [result for seed in range(first_seed, first_seed + count) for result in check_seed(seed)]
    counts = Counter(result[:3] for result in results)
    print("| problems | answers | optimal | not optimal | undecided |\n|---|---|---|---|---|")
    for group in sorted({key[:2] for key in counts}):
        cells = [str(counts[*group, verdict]) for verdict in ("optimal", "not optimal", "undecided")]
        print("| " + " | ".join([*group, *cells]) + " |")
    faults = [result[3] for result in results if result[3]]
    print(*faults, f"False verdicts or bounds: {len(faults)} in {len(results):,} answers", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
