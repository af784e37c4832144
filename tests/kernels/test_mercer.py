"""The check of symmetry and positive semidefiniteness, and the user's assertion of them."""

import numpy as np
import pytest
from samples import overlapping
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import karush as ks
from karush.core.deadline import Deadline
from karush.kernels import cholesky, mercer, spaces

X, y = overlapping(p=2)


@pytest.fixture
def small_limits(monkeypatch):
    """The limits and block sizes, scaled down so that 300 rows take the routes of 10,000."""
    limits = {"MAX_CHECKED_ROWS": 400, "MAX_EIGENVALUE_ROWS": 200}
    for name, value in (limits | {"SAMPLE_ROWS": 20, "BLOCK_SIZE": 32}).items():
        monkeypatch.setattr(mercer, name, value)
    monkeypatch.setattr(cholesky, "BLOCK_SIZE", 32)
    monkeypatch.setattr(spaces, "SAMPLE_ROWS", 20)


def make_linear_gram(n):
    rows, labels = overlapping(n)
    return rows @ rows.T, labels


def solve_precomputed(K, labels, kernel="precomputed"):
    return ks.solve(ks.DualQP(kernel=kernel), K, labels)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_mercer_check_does_not_depend_on_units(scale):
    assert ks.mercer("precomputed", scale * X @ X.T).positive_semidefinite
    assert ks.mercer("precomputed", np.float32(scale * X @ X.T)).positive_semidefinite
    check = ks.mercer("precomputed", scale * np.array([[1, 1.001], [1.001, 1]]))
    assert not check.positive_semidefinite
    assert check.eigenvalues / scale == pytest.approx([-0.001, 2.001])


@pytest.mark.parametrize("kernel", [ks.Sigmoid(), ks.Polynomial(2, coef0=-1), pairwise.euclidean_distances])
@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
def test_indefinite_kernel_is_refused_unless_clipped(kernel, solver):
    with pytest.raises(ValueError, match=r"not positive semidefinite.*Clipped"):
        ks.solve(ks.Penalized(kernel=kernel), X, y, solver=solver)
    values, vectors = np.linalg.eigh(kernel(X, X))
    K = vectors * np.maximum(values, 0) @ vectors.T
    solution = ks.solve(ks.Penalized(kernel=ks.Clipped(kernel)), X, y, solver=solver)
    svc = SVC(kernel="precomputed", tol=1e-8).fit(K, y)
    assert solution.decision_function(X) == pytest.approx(svc.decision_function(K), abs=1e-3)
    assert "negative eigenvalues" in str(solution)


def test_asymmetric_kernel_is_refused():
    with pytest.raises(ValueError, match=r"not symmetric: K\[0, 1\]"):
        ks.solve(ks.Penalized(kernel="precomputed"), [[2, 1], [0, 2]], [0, 1])


@pytest.mark.slow
def test_large_indefinite_kernel_is_refused():
    rows = np.random.default_rng(0).normal(size=(5001, 2))
    rows[1:3] = [[1.5, 0], [-1.5, 0]]
    K = rows @ rows.T
    K[[1, 2], [2, 1]] = 999
    with pytest.raises(ValueError, match=r"an eigenvalue of about -1e\+03 or less"):
        solve_precomputed(K, rows[:, 0] > 0)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("n", [60, 150, 300])
@pytest.mark.parametrize(("i", "j"), [(1, 2), (3, -2), (-3, -2)])
def test_one_wrong_entry_is_found_anywhere(n, i, j):
    K, labels = make_linear_gram(n)
    K[i, j] += 1e-6
    with pytest.raises(ValueError, match="not symmetric"):
        solve_precomputed(K, labels)
    with pytest.raises(ValueError, match="not symmetric"):
        solve_precomputed(K, labels, ks.AssumePSD("precomputed"))
    K[j, i] = K[i, j]
    with pytest.raises(ValueError, match="not positive semidefinite"):
        solve_precomputed(K, labels)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [150, 300])
def test_blocked_check_accepts_singular_matrix_and_leaves_it_unchanged(n, dtype):
    K, labels = make_linear_gram(n)
    given = K.astype(dtype)
    solution = solve_precomputed(given, labels)
    expected = SVC(kernel="precomputed", tol=1e-9).fit(K, labels).decision_function(K)
    assert solution.decision_function(K) == pytest.approx(expected, abs=2e-3)
    assert np.array_equal(given, K.astype(dtype))
    assert ["added to its diagonal" in note for note in solution.certificate.notes] == [True] * (
        dtype is np.float32
    )


ROUNDINGS = {
    "float32": lambda K: K.astype(np.float32).astype(float),
    "six decimals": lambda K: K.round(6),
    "six digits": np.vectorize(lambda value: float(f"{value:g}")),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("repeats", [1, 20])
def test_matrix_indefinite_by_stored_rounding_is_solved(rounding, repeats):
    rows, labels = overlapping(300 // repeats, p=2)
    rows = np.repeat(rows, repeats, axis=0)
    labels = np.repeat(labels, repeats)
    exact = pairwise.rbf_kernel(rows, gamma=0.01)
    K = ROUNDINGS[rounding](exact)
    assert np.linalg.eigvalsh(K)[0] < -1e-9
    solution = solve_precomputed(K, labels)
    reference = SVC(kernel="precomputed", tol=1e-9).fit(exact, labels)
    assert solution.decision_function(K) == pytest.approx(reference.decision_function(exact), abs=1e-3)
    assert len(solution.support) < len(labels)
    assert "rounding of its entries" in str(solution.certificate)
    assert ks.mercer("precomputed", K).positive_semidefinite


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_stored_rounding_does_not_excuse_a_larger_error(rounding):
    rows, labels = overlapping(300, p=2)
    K = pairwise.rbf_kernel(rows, gamma=0.01)
    K[[1, 2], [2, 1]] += 2e-3
    with pytest.raises(ValueError, match="not positive semidefinite"):
        solve_precomputed(ROUNDINGS[rounding](K), labels)


def compute_negative_distances(A, B):
    return -pairwise.euclidean_distances(A, B)


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
@pytest.mark.parametrize("rounding", [np.asarray, ROUNDINGS["six decimals"]])
def test_negative_squared_distance_is_the_linear_kernel(solver, rounding):
    """−‖x − z‖²/2 = xᵀz − ‖x‖²/2 − ‖z‖²/2, and Σc = 0 leaves only xᵀz and a constant."""
    rows = np.vstack([X, X[:5]]) + 3
    labels = np.append(y, -y[:5])
    K = rounding(-pairwise.euclidean_distances(rows, squared=True) / 2)
    solution = ks.solve(ks.Penalized(kernel="precomputed"), K, labels, solver=solver)
    expected = SVC(kernel="linear", tol=1e-9).fit(rows, labels).decision_function(rows)
    assert solution.decision_function(K) == pytest.approx(expected, abs=2e-3)
    assert solution.certificate.optimal
    assert "only on Σc = 0" in str(solution.certificate)


def test_conditionally_semidefinite_kernel_has_the_intercept_and_support_of_libsvm():
    solution = ks.solve(ks.Penalized(kernel=compute_negative_distances), X, y)
    reference = SVC(kernel=compute_negative_distances, tol=1e-9).fit(X, y)
    assert solution.beta0 == pytest.approx(reference.intercept_[0], abs=1e-5)
    assert solution.support.tolist() == sorted(reference.support_)
    logistic = ks.solve(ks.KernelLogistic(kernel=compute_negative_distances), X, y)
    assert logistic.margins == pytest.approx(y * logistic.decision_function(X), abs=1e-7)


def test_conditionally_semidefinite_kernel_needs_a_zero_sum():
    data = ks.Penalized().data(X, y)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        spaces.build_space(
            ks.Penalized(kernel=compute_negative_distances).kernel, data, shift_invariant=False
        )


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1, 1e9])
def test_low_rank_proof_covers_every_entry(scale):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 20)) * rng.lognormal(size=(900, 1))
    K = scale * (rows @ rows.T)
    shift = 1e-12 * K.diagonal()
    assert cholesky.is_nearly_low_rank(K, shift) == (scale > 1e-100)
    for i, j in rng.integers(900, size=(5, 2)):
        changed = K.copy()
        changed[[i, j], [j, i]] -= 1e-9 * np.sqrt(K[i, i]) * np.sqrt(K[j, j])
        assert not cholesky.is_nearly_low_rank(changed, shift)
    assert not cholesky.is_nearly_low_rank(-K, shift)


@pytest.mark.slow
def test_float32_tolerance_does_not_grow_with_frobenius_norm():
    rows, labels = overlapping(2000)
    K = pairwise.rbf_kernel(rows, gamma=0.01)
    K[[1, 2], [2, 1]] += 4e-4  # an eigenvalue of about −4e-4, below 4·eps·‖K‖ = 9e-4 in size
    assert not ks.mercer("precomputed", np.float32(K)).positive_semidefinite
    with pytest.raises(ValueError, match="not positive semidefinite"):
        solve_precomputed(np.float32(K), labels)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_row_does_not_excuse_small_ones(dtype):
    K = np.array([[1e16, 0, 0], [0, 1, 2], [0, 2, 1]], dtype)
    assert not ks.mercer("precomputed", K).positive_semidefinite
    with pytest.raises(ValueError, match="the eigenvalue -1,"):
        solve_precomputed(K, [0, 0, 1])
    K[1, 2] = 0
    with pytest.raises(ValueError, match="not symmetric"):
        solve_precomputed(K, [0, 0, 1])


def test_indefinite_kernel_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        ks.solve(ks.Penalized(kernel=ks.Polynomial(200, coef0=-1)), X, y)


def test_mercer_reports_clipping():
    check = ks.mercer(ks.Clipped("precomputed"), [[1, 2], [2, 1]])
    assert check.eigenvalues == pytest.approx([0, 3])
    assert "negative eigenvalues set to zero" in check.to_dict()["summary"]


def test_too_many_rows_are_refused_before_any_value_is_computed():
    def raise_if_called(A, B):
        raise AssertionError

    with pytest.raises(ValueError, match=r"up to 20,000 rows.*AssumePSD"):
        ks.solve(ks.Penalized(kernel=raise_if_called), *overlapping(20_001))


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("is_precomputed", [True, False])
def test_assertion_lifts_row_limit_and_is_noted(is_precomputed):
    rows, labels = overlapping(450)
    K = pairwise.laplacian_kernel(rows)
    kernel = ks.AssumePSD("precomputed" if is_precomputed else pairwise.laplacian_kernel)
    given = K if is_precomputed else rows
    expected = SVC(kernel="precomputed", tol=1e-9).fit(K, labels).decision_function(K)
    solution = ks.solve(ks.Penalized(kernel=kernel), given, labels)
    estimator = ks.SVC(kernel=kernel).fit(given, labels)
    assert solution.decision_function(given) == pytest.approx(expected, abs=1e-5)
    assert estimator.decision_function(given) == pytest.approx(expected, abs=1e-5)
    assert "user's assertion" in str(solution.certificate)
    assert "user's assertion" in str(estimator.certificate_)


def test_solution_with_assertion_is_saved_as_wrapped_kernel(tmp_path):
    K, labels = make_linear_gram(30)
    solution = solve_precomputed(K, labels, ks.AssumePSD("precomputed"))
    ks.save(solution, tmp_path / "model")
    model = ks.load_model(tmp_path / "model")
    assert model.function.kernel == ks.Precomputed()
    assert np.array_equal(model.decision_function(K), solution.decision_function(K))


@pytest.mark.usefixtures("small_limits")
def test_false_assertion_is_refuted_by_sample_or_diagonal():
    K, labels = make_linear_gram(450)
    K[7, 7] = -1
    with pytest.raises(ValueError, match="refutes AssumePSD"):
        solve_precomputed(K, labels, ks.AssumePSD("precomputed"))
    with pytest.raises(ValueError, match="refutes AssumePSD"):
        ks.solve(ks.Penalized(kernel=ks.AssumePSD(ks.Sigmoid())), *overlapping(450))


@pytest.mark.usefixtures("small_limits")
def test_check_stops_at_deadline():
    K, _ = make_linear_gram(150)
    with Deadline(0), pytest.raises(TimeoutError):
        mercer.make_semidefinite(K, np.finfo(float).eps, clip=False)
