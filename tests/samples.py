"""Small seeded data sets for the tests of the formulations."""

import numpy as np


def overlapping(n=30, p=3, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    codes = np.arange(n) % classes
    X = rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((classes, p))[codes] + 0.5
    return X, (2 * codes - 1 if classes == 2 else codes)


def separable(n=30, p=3, seed=0):
    X, y = overlapping(n, p, seed)
    X[:, 0] = y * (0.5 + np.abs(X[:, 0])) + 1
    return X, y


def uneven_weights(n, seed=0):
    """Not whole numbers, and zero at the first row and every seventh after it."""
    return np.random.default_rng(seed).uniform(0.2, 3, n) * (np.arange(n) % 7 > 0)
