import warnings

import numpy as np
import pytest
from hard_cases import CASES, SOLVABLE

import karush as ks
from karush.solvers.table import SOLVERS

ILL_CONDITIONED = {
    *("large-units", "large-units-hard", "small-units-hard", "huge-lam"),
    *("offset", "far-offset", "cubic-far-from-origin"),
}


def is_close(actual, expected, tol=1e-6):
    """Relative, and absolute where the answer is 0."""
    expected = np.asarray(expected, dtype=float)
    return np.all(np.abs(np.asarray(actual) - expected) <= tol * np.where(expected == 0, 1, np.abs(expected)))


@pytest.mark.parametrize("solver", ["auto", "native"])
@pytest.mark.parametrize("name", SOLVABLE)
def test_the_answer_is_right_and_certified(name, solver):
    case = CASES[name]
    sol = ks.solve(case.problem, case.X, case.y, weights=case.weights, solver=solver)
    assert sol.certificate.optimal
    assert sol.certificate.lower <= case.objective * (1 + 1e-14)
    assert sol.certificate.upper >= case.objective * (1 - 1e-14)
    assert is_close(sol.objective, case.objective)
    assert is_close(sol.beta0_interval, case.beta0_interval)
    assert is_close(sol.decision_function(case.X), case.decision)
    assert case.beta is None or is_close(sol.beta, case.beta)
    assert case.support is None or sol.support.tolist() == case.support


@pytest.mark.parametrize("solver", ["auto", "native", *(row.name for row in SOLVERS)])
@pytest.mark.parametrize("name", sorted(CASES.keys() - SOLVABLE.keys()))
def test_a_problem_without_a_solution_is_refused(name, solver):
    case = CASES[name]
    with pytest.raises(ValueError, match=case.error):
        ks.solve(case.problem, case.X, case.y, solver=solver)


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.Penalized, ks.DualQP])
@pytest.mark.parametrize("solver", [row.name for row in SOLVERS])
@pytest.mark.parametrize("name", SOLVABLE)
def test_a_named_solver_is_called_optimal_only_if_it_is_right(name, solver, form):
    case = CASES[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            sol = ks.solve(
                form(lam=case.lam, kernel=case.kernel), case.X, case.y, weights=case.weights, solver=solver
            )
        except ks.NotCertifiedError as error:
            refusal = error
        else:
            refusal = None
    if refusal:  # only extreme units excuse a refusal, and it must not claim that there is no solution
        assert name in ILL_CONDITIONED
        assert refusal.solution is None
        assert "gave no answer" in str(refusal)
        return
    assert sol.certificate.lower <= case.objective * (1 + 1e-14)
    assert sol.certificate.upper >= case.objective * (1 - 1e-14)
    warned = any(issubclass(warning.category, ks.NotOptimalWarning) for warning in caught)
    assert warned != sol.certificate.optimal
    f = sol.decision_function(case.X)
    expected = np.array(case.decision)
    error = np.ptp(f - expected) / (np.ptp(expected) or 1)  # β₀ may lie anywhere in its interval
    if sol.certificate.optimal:
        assert is_close(sol.objective, case.objective)
        assert error <= 2e-3
        assert case.support is None or sol.support.tolist() == case.support
    else:
        assert not (is_close(sol.objective, case.objective, 1e-8) and is_close(f, expected, 1e-8))
