"""A quick slice of the generated hard problems; `python -m benchmarks.stress` runs many more."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hard_cases import SOLVABLE
from hard_problems import (
    CERTIFIED,
    NO_SOLUTION,
    REFUSED,
    Problem,
    classify_outcome,
    generate_svm,
    is_f_accurate,
    solve_reference,
)
from lemke import compute_polynomial_gram, solve_svm
from variant_problems import FALSE_BOUNDS, POINTS, VARIANT_NAMES, check_variant

import karush as ks
from karush.duality.candidate import Candidate
from karush.solvers.certification import certify
from karush.solvers.table import SOLVERS

CANCELLING_SEEDS = [1207, 1278, 2463, 2496, 2522, 2569, 3153, 3329, 3769, 7202]  # multipliers that cancel


@pytest.mark.parametrize("name", [name for name, case in SOLVABLE.items() if case.kernel == ks.Linear()])
def test_the_exact_solver_knows_the_hard_cases(name):
    case = SOLVABLE[name]
    w = np.array(case.weights or [1] * len(case.y))
    optimum = solve_svm(
        compute_polynomial_gram(np.array(case.X)[w > 0]), np.array(case.y)[w > 0], case.lam, w[w > 0]
    )
    assert float(optimum.objective) == pytest.approx(case.objective, rel=1e-12)
    assert (optimum.lowest + optimum.highest) / 2 == pytest.approx(np.array(case.decision)[w > 0])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(150), *CANCELLING_SEEDS])
def test_auto_agrees_with_the_exact_solver(seed):
    assert classify_outcome(generate_svm(seed), choice=seed) in (CERTIFIED, NO_SOLUTION)


@pytest.mark.parametrize("solver", [row.name for row in SOLVERS])
@pytest.mark.parametrize(
    ("unit", "offset", "lam"), [(1e3, 0, 1), (1e-4, 0, math.inf), (1, 1e5, 1), (1, 0, 1e8)]
)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_named_solver_is_never_wrongly_called_optimal(kernel, unit, offset, lam, solver):
    X = np.array([[0.0, 1], [1, 0], [3, 2], [4, 0], [1, 0]])
    y = np.array([-1, -1, 1, 1, 1])
    kernel = ks.Linear() if kernel == "linear" else ks.RBF(gamma=0.3 / unit**2)
    problem = Problem(X * unit + offset, y, np.array([1, 2, 1, 1, lam < math.inf]), lam, kernel)
    for choice in range(2):
        assert classify_outcome(problem, choice, solver) in (CERTIFIED, REFUSED)


def generate_forgeries(family, optimum, rng):
    """Near misses: the optimum with one part spoilt, and the optimum of a neighbouring problem."""
    beta = optimum.beta
    b = optimum.b
    alpha = optimum.alpha
    for factor in (-1, 0, 0.9, 1.1, 3):
        yield Candidate(factor * beta, alpha=alpha)
        yield Candidate(factor * beta)
        yield Candidate(alpha=factor * alpha)
    for size in (0.1, 1):
        yield Candidate(beta, b + size, alpha)
        perturbation = rng.random(len(alpha)) * size / family.space.radius**2
        yield Candidate(alpha=alpha + perturbation)
        yield Candidate(beta + family.space.rmatvec(family.y * perturbation), alpha=alpha)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(60), *CANCELLING_SEEDS])
def test_no_forgery_passes(seed):
    problem = generate_svm(seed)
    optimum = solve_reference(problem)
    form = ks.Penalized(lam=problem.lam, kernel=problem.kernel)
    data = form.data(problem.X, problem.y, problem.weights)
    family = form.family(form.space(data), data)
    start = (
        np.zeros(len(data.y))
        if optimum is None
        else ks.solve(form, data.X, problem.y, weights=problem.weights).alpha[data.active_indices]
    )
    point = certify(family, Candidate(alpha=start), 1e-6).point
    for forgery in generate_forgeries(family, point, np.random.default_rng(seed)):
        actual = certify(family, forgery, 1e-6)
        assert not actual.certificate.optimal or (
            optimum and is_f_accurate(actual.g + actual.point.b, optimum, False)
        )


@pytest.mark.parametrize("seed", range(20))
def test_larger_problems_do_not_depend_on_row_order_or_on_which_class_is_positive(seed):
    problem = generate_svm(seed, rows=(30, 150))
    problem = replace(problem, lam=min(problem.lam, 1e3))
    form = ks.Penalized(lam=problem.lam, kernel=problem.kernel)
    X = problem.X
    y = problem.y
    w = problem.weights
    a = ks.solve(form, X, y, weights=w)
    b = ks.solve(form, X[::-1], -y[::-1], weights=w[::-1])
    f = a.decision_function(X[w > 0])
    assert a.objective == pytest.approx(b.objective, rel=1e-6)
    assert np.ptp(f + b.decision_function(X[w > 0])) <= 1e-4 * (1 + np.ptp(f))


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANT_NAMES)
def test_variants_agree_with_exact_arithmetic(name):
    seeds = [
        *range(30),
        148,
        309,
        349,
        385,
        435,
        483,
        502,
    ]  # the later ones have multipliers or intercepts that cancel
    counts = sum((check_variant(name, seed)[1] for seed in seeds), Counter())
    assert counts[POINTS] > 400
    assert not counts[FALSE_BOUNDS]
    assert counts[CERTIFIED] + counts[NO_SOLUTION] + counts[REFUSED] == len(seeds)
    assert counts[REFUSED] <= 4
