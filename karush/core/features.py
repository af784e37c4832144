"""Explicit feature maps φ, with which the kernel trick K(x, z) = φ(x)ᵀφ(z) can be checked and drawn."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, to_dense
from karush.core.data import as_matrix


def cubic(X: ArrayLike) -> Array:
    """Map x to (1, x, x², x³), in which a cubic in x is linear.

    Parameters
    ----------
    X : array-like of shape (n,) or (n, 1)
        The data points.

    Returns
    -------
    ndarray of shape (n, 4)
        Their features.

    Raises
    ------
    ValueError
        If X has another number of columns.

    Examples
    --------
    >>> import karush as ks
    >>> ks.features.cubic([2]).tolist()
    [[1.0, 2.0, 4.0, 8.0]]
    """
    (x,) = _split_columns(X, 1)
    return np.column_stack([x**0, x, x**2, x**3])


def interaction(X: ArrayLike) -> Array:
    """Map (x₁, x₂) to (x₁, x₂, x₁x₂), in which XOR is separable.

    Parameters
    ----------
    X : array-like of shape (n, 2)
        The data points.

    Returns
    -------
    ndarray of shape (n, 3)
        Their features.

    Raises
    ------
    ValueError
        If X has another number of columns.

    Examples
    --------
    >>> import karush as ks
    >>> ks.features.interaction([[2, 3]]).tolist()
    [[2.0, 3.0, 6.0]]
    """
    x1, x2 = _split_columns(X, 2)
    return np.column_stack([x1, x2, x1 * x2])


def quadratic(X: ArrayLike) -> Array:
    """Map (x₁, x₂) to (1, √2x₁, √2x₂, x₁², x₂², √2x₁x₂), the features of (1 + xᵀz)².

    Parameters
    ----------
    X : array-like of shape (n, 2)
        The data points.

    Returns
    -------
    ndarray of shape (n, 6)
        Their features.

    Raises
    ------
    ValueError
        If X has another number of columns.

    Examples
    --------
    >>> import karush as ks
    >>> ks.features.quadratic([[1, 0]]).round(3).tolist()
    [[1.0, 1.414, 0.0, 1.0, 0.0, 0.0]]
    """
    x1, x2 = _split_columns(X, 2)
    root2 = math.sqrt(2)
    return np.column_stack([x1**0, root2 * x1, root2 * x2, x1**2, x2**2, root2 * x1 * x2])


def homogeneous_quadratic(X: ArrayLike) -> Array:
    """Map (x₁, x₂) to (x₁², √2x₁x₂, x₂²), the features of (xᵀz)².

    Parameters
    ----------
    X : array-like of shape (n, 2)
        The data points.

    Returns
    -------
    ndarray of shape (n, 3)
        Their features.

    Raises
    ------
    ValueError
        If X has another number of columns.

    Examples
    --------
    >>> import karush as ks
    >>> ks.features.homogeneous_quadratic([[1, 2]]).round(3).tolist()
    [[1.0, 2.828, 4.0]]
    """
    return quadratic(X)[:, [3, 5, 4]]


def monomials(X: Array, degree: int, origin: Array) -> dict[tuple[int, ...], Array]:
    """Each monomial up to the degree, less its value at the origin, keyed by the columns in it.

    They are built up from x − origin, so that no digits cancel. X may hold fractions.
    """
    step = X - origin
    at_origin: dict[tuple[int, ...], Any] = {(): 1}
    change: dict[tuple[int, ...], Array] = {(): 0 * X[:, 0]}
    for order in range(1, degree + 1):
        for term in combinations_with_replacement(range(X.shape[1]), order):
            head = term[:-1]
            last = term[-1]
            at_origin[term] = at_origin[head] * origin[last]
            change[term] = change[head] * X[:, last] + at_origin[head] * step[:, last]
    return change


def polynomial_weights(p: int, degree: int, coef0: float, gamma: float) -> dict[tuple[int, ...], float]:
    """The factor on each monomial in the map of (coef0 + gamma·xᵀz)^degree, by rising degree."""
    weights = {}
    for order in range(0 if coef0 else degree, degree + 1):
        for term in combinations_with_replacement(range(p), order):
            count = math.perm(degree, order) // math.prod(map(math.factorial, Counter(term).values()))
            weights[term] = math.sqrt(count * coef0 ** (degree - order) * gamma**order)
    return weights


def _split_columns(X: ArrayLike, count: int) -> Array:
    matrix = to_dense(as_matrix(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 and count == 1 else X))
    if matrix.shape[1] != count:
        raise ValueError(f"This feature map takes {count} column(s), but X has {matrix.shape[1]}.")
    return matrix.T
