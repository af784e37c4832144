"""The compiled RBF loops against SciPy's distances, at sizes that end within a vector."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from karush.kernels import fused, tiles
from karush.kernels.compiled import apply_gaussian


@pytest.mark.parametrize(("dtype", "least"), [(np.float64, -300), (np.float32, -38)])
def test_exp2_is_accurate_to_three_epsilons(dtype, least):
    x = np.linspace(least, 1, 10_001).astype(dtype)
    tile = x[None, :].copy()
    apply_gaussian(tile, dtype(1), np.zeros(1, dtype), np.zeros_like(tile))
    np.testing.assert_allclose(tile[0], np.exp2(x.astype(np.longdouble)), rtol=3 * np.finfo(dtype).eps)


def test_exp2_is_exact_at_zero_and_flushes_tiny_powers():
    tile = np.array([[0.0, -400.0, -1e300, -np.inf]])
    apply_gaussian(tile, 1.0, np.zeros(1), np.zeros_like(tile))
    assert tile.tolist() == [[1, 0, 0, 0]]


def generate_rows(kind, rng):
    if kind == "binary":
        return (rng.random((150, 70)) < 0.3) * 1.0
    if kind == "sparse":
        return sp.random_array((150, 3000), density=0.002, format="csr", rng=rng)
    if kind == "wide":
        return rng.normal(size=(150, 200)) * (rng.random((150, 200)) < 0.2)
    X = rng.normal(size=(150, 5))
    X[:7] += 1e7 * (kind == "outliers")
    return X


@pytest.mark.parametrize("column_count", [1, 15, 16, 17, 33, 150])
@pytest.mark.parametrize("kind", ["dense", "outliers", "binary", "sparse", "wide"])
def test_fused_loops_match_the_definition(kind, column_count, monkeypatch):
    monkeypatch.setattr(tiles, "MIN_SPECIALIZED_PRODUCTS", 0)
    rng = np.random.default_rng(0)
    X = generate_rows(kind, rng)
    dense = X.toarray() if sp.issparse(X) else X
    expected = np.exp(-0.05 * cdist(dense, dense, "sqeuclidean"))
    gram = tiles.GaussianGram(X, X, 0.05)
    assert isinstance(gram._products, fused.HammingProducts if kind == "binary" else fused.CompressedProducts)
    rows = rng.permutation(150)[:41]
    columns = rng.permutation(150)[:column_count]
    c = rng.normal(size=column_count)
    block = expected[np.ix_(rows, columns)]
    guarded = np.full((42, column_count), -1.0)
    gram.get_block(rows, columns, guarded[:41])
    np.testing.assert_allclose(guarded[:41], block, rtol=1e-13)
    assert np.all(guarded[41] == -1)
    np.testing.assert_allclose(gram.dot(c, rows, columns), block @ c, atol=1e-13)


@pytest.mark.parametrize("kind", ["dense", "binary"])
def test_a_long_sum_of_one_sign_stays_within_the_expected_rounding_error(kind):
    rng = np.random.default_rng(0)
    B = rng.normal(size=(9000, 3)) if kind == "dense" else (rng.random((9000, 60)) < 0.4) * 1.0
    gram = tiles.GaussianGram(B[:64], B, 1e-3)
    c = np.full(9000, 0.1)
    expected = gram.get_block().astype(np.longdouble) @ c
    tolerance = 2 * np.finfo(float).eps * c.sum()
    assert np.abs(gram.dot(c) - expected).max() <= tolerance
    np.testing.assert_allclose(gram.dot(np.column_stack([c, -c]))[:, 1], -expected, rtol=1e-14)
