"""`ks.save` and `ks.load_model`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from karush.core.arrays import Array
from karush.io import Schema
from karush.kernels.decision_functions import FeatureFunction, KernelFunction
from karush.kernels.definitions import Precomputed
from karush.models.archive import FORMAT, VERSIONS, Header, decode_function, decode_labels, read_archive
from karush.models.model import Model, build_summary


def save(fitted: object, path: str | os.PathLike[str], *, schema: Schema | None = None) -> None:
    """Write a solution, a model or a fitted estimator to a file that `ks.load_model` reads.

    The write is atomic: an existing file is replaced only by a complete one.

    Parameters
    ----------
    fitted : Solution, Model or fitted karush estimator
        What to save. A search such as `GridSearchCV` stands for its best estimator.
    path : str or path-like
        The file to write.
    schema : Schema, optional
        The schema of the training data, from `ks.read`. With it the saved model takes raw columns, and
        encodes and standardises them itself.

    Raises
    ------
    ValueError
        If `fitted` is not fitted or contains code, such as a kernel function or a pipeline, or if `schema`
        gives another number of features.
    OSError
        If the file cannot be written.

    Warns
    -----
    NotOptimalWarning
        If the model is not certified optimal.

    Examples
    --------
    >>> import tempfile
    >>> import karush as ks
    >>> iris = ks.read("iris", standardize=True)
    >>> solution = ks.solve(ks.KernelLogistic(), iris.X, iris.y)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     ks.save(solution, f"{directory}/iris.karush", schema=iris.schema)
    ...     ks.load_model(f"{directory}/iris.karush").predict([[5.1, 3.5, 1.4, 0.2]]).tolist()
    ['setosa']
    """
    match getattr(fitted, "best_estimator_", fitted):
        case object(model=Model() as model, problem=problem, certificate=certificate):
            replace(model, summary=build_summary(problem, certificate)).save(path, schema=schema)
        case object(model_=Model() as model) | (Model() as model):
            model.save(path, schema=schema)
        case other:
            advice = (
                "Its other steps are code, not data: preprocess with ks.read and pass schema=, or pickle it."
                if hasattr(other, "steps")
                else "Fit or solve first, and give the path second."
            )
            raise ValueError(
                "save takes a Solution, a Model or a fitted karush estimator, "
                f"not this {type(other).__name__}. {advice}"
            )


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read the model in a file that `ks.save` or `karush solve --save` wrote.

    The file holds only data, so loading it runs no code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    Model
        A model with the same decision values as the one that was saved.

    Raises
    ------
    ValueError
        If the file is unreadable, damaged, not a karush model, or of a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> import karush as ks
    >>> solution = ks.solve(ks.Penalized(lam=10), [[0], [2]], ["cat", "dog"])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     solution.save(f"{directory}/pets.karush")
    ...     model = ks.load_model(f"{directory}/pets.karush")
    >>> model.predict([[3]]).tolist(), model.summary["optimal"]
    (['dog'], True)
    """
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise ValueError(f"Cannot read the model {path}: {error.strerror}.") from None
    try:
        with file:
            header, arrays = read_archive(file)
        if header.get("format") == FORMAT and header.get("version") in VERSIONS:
            return _decode_model(header, arrays)
    except Exception as error:  # zipfile, json and NumPy have many exception types for a damaged file
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged or truncated ({cause}). Copy it or save it again.") from None
    if header.get("format") != FORMAT:
        raise ValueError(f"{path} is not a karush model. Make one with ks.save or karush solve --save.")
    raise ValueError(
        f"{path} has format version {header.get('version')!r}, and this karush reads up to version "
        f"{VERSIONS[-1]}. Upgrade karush."
    )


def _decode_model(header: Header, arrays: dict[str, Array]) -> Model:
    schema = Schema.from_dict(header["schema"])
    classes = decode_labels(header["classes"]) if "classes" in header else arrays.pop("classes")
    for name, array in arrays.items():
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise ValueError(f"{name} holds something other than finite numbers")
    model = Model(
        decode_function(header, arrays, schema.n_features),
        classes,
        schema,
        logistic=bool(header["logistic"]),
        slopes=arrays.get("slopes"),
        break_ties=bool(header["break_ties"]),
        per_pair=bool(header["per_pair"]),
        summary=dict(header["summary"]),
        task=header.get("task", "classification"),
        one_against_rest=bool(header.get("one_against_rest")),
    )
    if not _has_consistent_shapes(model, len(classes), schema.n_features):
        raise ValueError("the shapes of its arrays do not fit together")
    return model


def _has_consistent_shapes(model: Model, k: int, p: int) -> bool:
    """For k classes and p features."""
    f = model.function
    pair_count = k * (k - 1) // 2
    output_shape = () if k <= 2 else (pair_count,) if model.voting else (k,)
    has_valid_class_count = {"classification": k >= 2, "regression": k == 0, "outlier detection": k == 2}[
        model.task
    ]
    if not has_valid_class_count or model.classes.ndim != 1 or np.shape(f.b) != output_shape:
        return False
    if model.slopes is not None and not (model.slopes.shape == (pair_count,) and model.slopes.min() > 0):
        return False
    if isinstance(f, FeatureFunction):
        return f.origin.shape == (p,) and f.beta.shape == (f.kernel.count_features(p), *output_shape)
    n = len(f.c)
    has_indices = isinstance(f.kernel, Precomputed)  # its centres are indices of training rows
    if f.centres.shape != ((n,) if has_indices else (n, p)):
        return False
    if has_indices and (f.centres.dtype.kind not in "iu" or np.any((f.centres < 0) | (f.centres >= p))):
        return False
    if isinstance(f, KernelFunction):
        return f.c.shape == (n, *output_shape)
    has_valid_counts = f.counts.shape == (k,) and f.counts.dtype.kind == "i" and f.counts.min() >= 0
    return has_valid_counts and model.voting and f.counts.sum() == n and f.c.shape == (n, k - 1)
