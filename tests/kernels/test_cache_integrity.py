"""Cached values are read-only, and the checker notices when they differ from X."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import overlapping, uneven_weights
from sklearn.metrics import pairwise

import karush as ks
from karush.duality.kernel_check import check_kernel_values
from karush.kernels.caches import SymmetricGram
from karush.kernels.spaces import FeatureSpace, KernelSpace

KERNELS = {
    "linear": ks.Linear(),
    "polynomial features": ks.Polynomial(3, gamma=0.1),
    "polynomial values": ks.Polynomial(20, gamma=0.01),
    "rbf": ks.RBF(gamma=0.3),
    "callable": pairwise.laplacian_kernel,
    "clipped": ks.Clipped(ks.Sigmoid(0.3)),
}


def build_space(kernel, X, form=ks.Penalized, weights=None):
    problem = form(kernel=kernel)
    return problem.space(problem.data(X, np.arange(X.shape[0]) % 2, weights))


def draw_beta(space, seed=0, shape=()):
    """From coefficients that are zero at every third row."""
    c = np.random.default_rng(seed).normal(size=(space.n, *shape))
    c[::3] = 0
    return space.rmatvec(c)


def find_failures(space, beta):
    conditions = check_kernel_values(space, beta, space.matvec(beta))
    assert not any(condition.holds(0.5) for condition in conditions)
    return conditions


def get_cache(space):
    if isinstance(space, FeatureSpace):
        return space.Phi
    return space.gram.K if hasattr(space.gram, "K") else space.gram.gram.K


def unlock_cache(space):
    cache = get_cache(space)
    cache.setflags(write=True)
    return cache


@pytest.mark.parametrize("n", [60, 720])
@pytest.mark.parametrize("name", ["linear", "polynomial features", "rbf", "callable"])
def test_cached_arrays_are_read_only_and_input_stays_writable(name, n):
    X, _ = overlapping(n)
    space = build_space(KERNELS[name], X)
    arrays = [get_cache(space), space.X, space.diagonal, space.factorize().L]
    if isinstance(space, FeatureSpace):
        arrays += [space.origin, space.sizes, space.units, space.centre]
    assert [array.flags.writeable for array in arrays] == [False] * len(arrays)
    assert X.flags.writeable


@pytest.mark.parametrize("n", [60, 720])
def test_rows_for_smo_are_read_only(n):
    gram = build_space(KERNELS["rbf"], overlapping(n)[0]).gram
    assert not gram.get_lazy_rows(np.arange(n)).K.flags.writeable


def test_sparse_features_are_read_only():
    X = sp.random_array((500, 400), density=0.01, format="csr", rng=0)
    Phi = build_space(ks.Linear(), X).Phi
    assert not any(array.flags.writeable for array in (Phi.data, Phi.indices, Phi.indptr))
    assert X.data.flags.writeable


def test_products_and_blocks_are_copies():
    space = build_space(KERNELS["rbf"], overlapping(720)[0])
    beta = draw_beta(space)
    for _ in range(2):
        space.matvec(beta)[:] = 0
        space.gram.get_block()[:] = 0
    assert space.matvec(beta) == pytest.approx(pairwise.rbf_kernel(space.X, gamma=0.3) @ beta)


CORRUPTIONS = {
    "scaled": lambda cache: np.multiply(cache, 1 + 1e-5, out=cache),
    "shifted": lambda cache: np.add(cache, 1e-3, out=cache),
    "row": lambda cache: cache[7].fill(0),
    "column": lambda cache: cache[:, 1].fill(0),
    "block": lambda cache: cache[40:43, 1:3].fill(0),
    "entry": lambda cache: cache[5:6, 2].fill(0),
    "nan": lambda cache: cache[5:6, 2].fill(np.nan),
}


@pytest.mark.slow
@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", [*KERNELS, "precomputed", "landmarks"])
def test_corrupted_stored_matrix_is_detected(name, corruption):
    X, _ = overlapping(150)
    if name == "precomputed":
        space = build_space(name, X @ X.T)
    else:
        space = build_space(KERNELS.get(name, "rbf"), X, ks.Penalized if name in KERNELS else ks.Landmarks)
    beta = draw_beta(space)
    assert find_failures(space, beta) == []
    CORRUPTIONS[corruption](unlock_cache(space))
    assert len(find_failures(space, beta)) == 1


@pytest.mark.parametrize("corruption", ["scaled", "shifted", "row"])
def test_corrupted_row_cache_is_detected(corruption):
    space = build_space(ks.RBF(gamma=0.01), overlapping(720, p=100)[0])
    assert find_failures(space, draw_beta(space)) == []
    assert space.gram.gram.row_count == 480
    CORRUPTIONS[corruption](unlock_cache(space)[:480])
    assert len(find_failures(space, draw_beta(space, seed=1))) == 1


@pytest.mark.parametrize("p", [3, 300])
def test_matrix_of_another_kernel_is_detected(p):
    X, _ = overlapping(100, p)
    space = KernelSpace(ks.RBF(gamma=1 / p), X, X, SymmetricGram(pairwise.rbf_kernel(X, gamma=1.001 / p)))
    assert len(find_failures(space, draw_beta(space))) == 1


def transform_rows(X, name):
    rng = np.random.default_rng(0)
    return {
        "plain": X,
        "offset": X + 1e8,
        "uneven columns": X * [1e-8, 1, 1e4],
        "distant clusters": X + 1e5 * rng.integers(0, 3, (len(X), 1)),
        "repeated rows": X.round(),
        "constant": 0 * X,
        "binary": sp.csr_array(rng.random((len(X), 300)) < 0.05, dtype=float),
        "sparse with offset": sp.hstack([sp.random_array((len(X), 900), density=0.01, rng=rng), X + 1e5]),
    }[name]


@pytest.mark.parametrize("n", [2, 50, 750])
@pytest.mark.parametrize("form", [ks.Penalized, ks.Landmarks])
@pytest.mark.parametrize(
    "kernel", [ks.Linear(), ks.Polynomial(2), ks.Polynomial(3, 0), ks.RBF(gamma=0.5)], ids=str
)
@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "offset",
        "uneven columns",
        "distant clusters",
        "repeated rows",
        "constant",
        "binary",
        "sparse with offset",
    ],
)
def test_correct_values_pass(name, kernel, form, n):
    space = build_space(kernel, transform_rows(overlapping(n)[0], name), form)
    beta = draw_beta(space)
    updated = beta.copy()
    updated[1:2] = 0
    for candidate in (beta, updated, 0 * beta, 1e-310 * beta, np.nan * beta, draw_beta(space, shape=(3,))):
        assert find_failures(space, candidate) == []


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.Penalized, ks.Landmarks])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_correct_values_of_unproven_kernels_pass(dtype, form):
    X, _ = overlapping(200)
    weights = uneven_weights(200)

    def compute_rounded_kernel(A, B):
        return pairwise.polynomial_kernel(A.astype(dtype), B.astype(dtype))

    spaces = [
        build_space(compute_rounded_kernel, X, form, weights),
        build_space("precomputed", compute_rounded_kernel(X, X), form, weights),
        build_space(ks.Clipped("precomputed"), -compute_rounded_kernel(X, X), form, weights),
        build_space(ks.Clipped(ks.Polynomial(3, coef0=-2)), X, form, weights),
    ]
    assert [find_failures(space, draw_beta(space)) for space in spaces] == [[]] * 4
