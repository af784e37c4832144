"""The time of `ks.dualize` beside that of one Clarabel solve of the primal, and the accuracy of the duals.

Usage: python -m benchmarks.dualize [--sizes N ...] [--problems NAME ...] [--cpu]. Sizes are those of
benchmarks.kkt. With --maros-meszaros (which needs KARUSH_DATA) or --random FIRST_SEED COUNT, it instead
compares each dual with its primal, and exits with 1 if two accurate solves disagree.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import cvxpy as cp
import numpy as np

import karush as ks
from benchmarks import kkt
from benchmarks.maros_meszaros import load_program
from tests.dualize_generator import generate_problem

TOLERANCE = 1e-6
# All but the first come from CVXPY's back ends, which cannot compile some combinations of atoms.
SOLVE_ERRORS = (cp.SolverError, AssertionError, NotImplementedError, ValueError)
CLARABEL_OPTIONS = {"chordal_decomposition_enable": False}  # it panics on some small matrix inequalities
SETTINGS = [
    ("CLARABEL", CLARABEL_OPTIONS | dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)),
    ("PIQP", {"eps_abs": 1e-9, "eps_rel": 1e-11}),
    ("CLARABEL", CLARABEL_OPTIONS),
    ("SCS", {"eps": 1e-9, "max_iters": 20_000}),
]


def build_soft_margin_loop(rng, n):
    count = n // 50
    X = rng.normal(size=(count, kkt.FEATURE_COUNT))
    y = np.sign(X[:, 0] + rng.normal(size=count))
    beta = cp.Variable(kkt.FEATURE_COUNT)
    beta0 = cp.Variable()
    xi = cp.Variable(count)
    constraints = [y[i] * (X[i] @ beta + beta0) >= 1 - xi[i] for i in range(count)]
    constraints += [xi[i] >= 0 for i in range(count)]
    return cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(xi)), constraints)


def build_scalar_variables(rng, n):
    x = [cp.Variable() for _ in range(n // 50 + 1)]
    constraints = [x[i] + rng.uniform(1, 2) * x[i + 1] >= rng.normal() for i in range(n // 50)]
    return cp.Problem(cp.Minimize(cp.sum_squares(cp.hstack(x))), constraints)


def build_norm_constraints(rng, n):
    x = cp.Variable((n // 50 + 1, 2))
    constraints = [cp.norm(x[i] - x[i + 1]) <= 1 for i in range(n // 50)]
    return cp.Problem(cp.Minimize(cp.sum_squares(x - rng.normal(size=x.shape))), constraints)


BUILDERS = kkt.BUILDERS | {
    "soft_margin_loop": build_soft_margin_loop,
    "scalar_variables": build_scalar_variables,
    "norm_constraints": build_norm_constraints,
}


def measure_call(function, name, size, get_time):
    problem = BUILDERS[name](np.random.default_rng(0), size)  # a new one, because CVXPY caches its analysis
    start = get_time()
    function(problem)
    return get_time() - start


def print_times(names, sizes, get_time):
    print("| problem | size | solve (s) | dualize (s) | ratio |\n|---|---|---|---|---|")
    for name in names:
        for size in [200, *sizes]:  # the first run pays for imports
            solve = measure_call(lambda problem: problem.solve(cp.CLARABEL), name, size, get_time)
            dualize = measure_call(ks.dualize, name, size, get_time)
            if size in sizes:
                title = name.replace("_", " ")
                print(
                    f"| {title} | {size:,} | {solve:.3f} | {dualize:.3f} | {dualize / solve:.2f} |",
                    flush=True,
                )


def generate_values(problem):
    """The optimal value by each setting that returns one. The problem holds that solution meanwhile."""
    for solver, options in SETTINGS:
        try:
            problem.solve(solver, warm_start=False, **options)
        except SOLVE_ERRORS:
            continue
        if problem.status in cp.settings.SOLUTION_PRESENT:
            yield problem.value


def classify_dual(problem, optimum):
    """The best outcome over the solver settings. SCS is too inaccurate to refute a dual."""
    try:
        dual = ks.dualize(problem)
    except ks.UnsupportedProblemError:
        return "refused"
    verdicts = []
    is_refuted = False
    for value in generate_values(dual.problem):
        if abs(value - optimum) > TOLERANCE * max(1.0, abs(optimum)):
            is_refuted |= (
                dual.problem.status == cp.OPTIMAL and dual.problem.solver_stats.solver_name != cp.SCS
            )
            continue
        verdicts.append(ks.kkt(problem, values=dual.recover_primal()).verdict)
        if verdicts[-1] == "optimal":
            break
    if verdicts:
        return f"equal value, recovered point {'optimal' if 'optimal' in verdicts else verdicts[0]}"
    return "different value" if is_refuted else "dual not solved accurately"


def generate_maros_meszaros():
    directory = Path(os.environ["KARUSH_DATA"], "maros_meszaros")
    for name, optimum in json.loads((directory / "optimal_values.json").read_text()).items():
        yield name, load_program(directory / f"{name}.mat", "stored", 0)[0].declare(), optimum


def generate_random(first_seed, count):
    for seed in range(first_seed, first_seed + count):
        problem = generate_problem(seed)
        values = (value for value in generate_values(problem) if ks.kkt(problem).verdict != "not optimal")
        yield f"seed {seed}", problem, next(values, None)


def print_outcomes(cases):
    counts = Counter()
    for name, problem, optimum in cases:
        outcome = "primal not solved accurately" if optimum is None else classify_dual(problem, optimum)
        counts[outcome] += 1
        if not outcome.endswith("point optimal"):
            print(f"{name}: {outcome}", flush=True)
    print("| outcome | problems |\n|---|---|")
    for outcome, count in counts.most_common():
        print(f"| {outcome} | {count} |")
    sys.exit(counts["different value"] > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--problems", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    parser.add_argument("--cpu", action="store_true", help="measure CPU time")
    parser.add_argument("--maros-meszaros", action="store_true")
    parser.add_argument("--random", type=int, nargs=2, metavar=("FIRST_SEED", "COUNT"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.maros_meszaros or arguments.random:
        print_outcomes(generate_random(*arguments.random) if arguments.random else generate_maros_meszaros())
    print_times(
        arguments.problems, arguments.sizes, time.process_time if arguments.cpu else time.perf_counter
    )


if __name__ == "__main__":
    main()
