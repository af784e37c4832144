"""The data of the benchmarks: public sets from the directory KARUSH_DATA, or else generated ones."""

import os
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import karush as ks

GENERATED_ROW_COUNT = 3000


def load_dataset(name, standardize=True):
    """X and y. Dense sets are standardised by default; sparse sets stay as stored."""
    if not os.environ.get("KARUSH_DATA"):
        return generate_dataset(GENERATED_ROW_COUNT, 2 + 3 * len(name), seed=sum(name.encode()))
    data_directory = Path(os.environ["KARUSH_DATA"])
    path = next(
        p for suffix in ("", ".npz", ".svm.gz", ".csv") if (p := data_directory / (name + suffix)).exists()
    )
    X, y = ks.load(path)
    if path.name.endswith(".svm.gz"):
        return sp.csr_array(X), y
    X = X.toarray() if sp.issparse(X) else X
    if standardize:
        deviation = X.std(axis=0)
        X = (X - X.mean(axis=0)) / np.where(deviation > 0, deviation, 1)
    return np.ascontiguousarray(X), y


def binarize_labels(y):
    """The first half of the classes against the second."""
    classes, codes = np.unique(y, return_inverse=True)
    return np.where(codes < len(classes) // 2, -1, 1)


def generate_dataset(n, p, seed=0):
    """Gaussian rows, labelled by a noisy hyperplane."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, np.where(X @ rng.standard_normal(p) / np.sqrt(p) + 0.5 * rng.standard_normal(n) > 0, 1, -1)
