"""Convert the user's arguments to an Answer: shapes, support indices, and a formulation's own units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from karush.auditing.context import MAX_ERROR, Answer, AuditContext, compute_accuracy
from karush.core.arrays import Array, to_dense


def read_answer(context: AuditContext, given: Mapping[str, Any]) -> tuple[Answer, Array, list[str]]:
    """Return the answer, its α at the rows of weight 0, and notes on how it was read."""
    alpha, beta, beta0, c, support = map(given.get, ("alpha", "beta", "beta0", "coefficients", "support"))
    active_indices = context.data.active_indices
    class_shape = context.y.shape[1:]
    inactive_alpha = np.zeros(0)
    notes: list[str] = []
    beta0, rho = _read_intercepts(context, beta0, given.get("rho"))
    if (expansion := given.get("expansion")) is not None:  # a submission's c, which need not be y∘α
        return Answer(None, _expand_coefficients(context, expansion), beta0, rho), inactive_alpha, notes
    if alpha is None and beta is None and c is None:
        raise ValueError("There is no answer to audit. Pass alpha= or beta=, with beta0=.")
    if alpha is not None and (c is not None or class_shape):
        raise ValueError(
            "Give alpha for two classes only, and not with coefficients. Use beta= or coefficients=."
        )
    if beta is not None:
        if not context.is_explicit:
            raise ValueError(
                f"With {context.space.kernel} there is no β to give. Pass alpha= or coefficients=."
            )
        shape = (context.space.Phi.shape[1], *class_shape)
        beta = _to_shape("beta", beta, shape, "a value for each feature, without β₀")
    if alpha is not None or c is not None:
        name = "coefficients" if alpha is None else "alpha"
        values = _to_array(name, given[name])
        if support is None and (support := _infer_support(context, values)) is not None:
            notes.append(f"{name} was taken to belong to the optimum's {len(support)} support vectors.")
        has_pairs = context.data.task == "regression" and alpha is not None
        if has_pairs:
            full = _read_multiplier_pairs(context, values, support, notes)
        else:
            full = _scatter_to_all_rows(context, name, values, support)
        values = full[active_indices]
        inactive_alpha = np.delete(full, active_indices, axis=0) / (np.abs(full).max() or 1)
        if c is None:
            alpha = values.T.ravel()
        elif not context.is_logistic:
            alpha = context.to_multipliers(values)
        elif beta is None:
            beta = _expand_coefficients(context, values)
    if beta is None and (context.is_l1 or context.ridge == 0):
        raise ValueError(f"For {context.problem}, alpha does not determine β. Pass beta= too.")
    if beta0 is None and context.problem.has_intercept:
        notes.append("No beta0 was given, so the best one for this β was used.")
    answer = Answer(alpha, beta, beta0, rho)
    if context.has_free_margin:
        answer = _select_margin_scale(context, answer)
        if answer.unit != 1:
            notes.append("The answer was read as divided by ρ, with its margins at f = ±1.")
    if converted := _convert_units(context, answer):
        error, converted_error = (
            compute_accuracy(context.certify_answer(each).certificate) for each in (answer, converted)
        )
        if converted_error < error / 2:
            notes.append(f"The answer was read in the units of {context.problem} itself.")
            answer = converted
    return answer, inactive_alpha, notes


def _read_intercepts(context: AuditContext, beta0: Any, rho: Any) -> tuple[Any, float | None]:
    """Return β₀, and ρ where it is a variable of its own."""
    class_shape = context.y.shape[1:]
    if beta0 is not None:
        expected = "a value for each class" if class_shape else "one number"
        beta0 = _to_shape("beta0", beta0, class_shape, expected)[()]
    if rho is None:
        return beta0, None
    rho = float(_to_shape("rho", rho, (), "one number"))
    if context.has_free_margin:
        return beta0, rho
    if context.data.task != "outlier detection":
        raise ValueError(f"{context.problem} has no rho. For LIBSVM's rho, pass beta0 = −rho.")
    if beta0 is not None and not np.isclose(beta0, -rho, rtol=1e-9, atol=0):
        raise ValueError(f"beta0 is −rho in this problem, but beta0 = {beta0:g} and rho = {rho:g}. Give one.")
    return -rho, None


def _read_multiplier_pairs(context: AuditContext, values: Array, support: Any, notes: list[str]) -> Array:
    """Return the columns α and α* at every row, from both, from α − α*, or from its magnitude."""
    count = len(context.data.codes) if support is None else len(_read_support(context, support))
    if values.size == 2 * count:
        halves = values.T if values.shape == (count, 2) != (2, 2) else values.reshape(2, count)
        return np.column_stack([_scatter_to_all_rows(context, "alpha", half, support) for half in halves])
    c = _scatter_to_all_rows(context, "alpha", values, support)
    if c.min() < -MAX_ERROR * c.max():
        notes.append("alpha has negative entries, so it was read as α − α*.")
        return np.maximum(np.column_stack([c, -c]), 0)
    is_above = context.data.scatter_to_all_rows(_find_rows_above(context, c[context.data.active_indices]))
    notes.append("alpha was read as |α − α*|, with the signs of the optimum's residuals.")
    return np.column_stack([c * is_above, c * (1 - is_above)])


def _find_rows_above(context: AuditContext, magnitudes: Array) -> Array:
    """Return the mask of the rows whose multiplier is α, and not α*."""
    if best := context.optimum:
        c = context.get_coefficients(best.point.alpha)
        above, below = context.family.evaluate_primal(best.point).surplus.reshape(2, -1)
        is_wide = (above + below).min() > 1e-6 * best.f_unit  # or a row can lie on both edges of the tube
        if is_wide or np.abs(np.abs(c) - magnitudes).max() <= MAX_ERROR * np.abs(c).max():
            return np.where(c == 0, above < below, c > 0)
    raise ValueError("alpha alone does not determine the signs of α − α* here. Pass that as coefficients=.")


def _select_margin_scale(context: AuditContext, answer: Answer) -> Answer:
    """Multiply the answer by ρ, if it is nearer to optimal as one that was divided by ρ."""
    if answer.rho is not None:
        rho = answer.rho
    elif answer.alpha is not None:
        rho = np.divide(context.family.nu, np.abs(answer.alpha).sum())
    elif context.optimum is not None:
        rho = np.divide(*map(context.space.compute_norm, (context.optimum.point.beta, answer.beta)))
    else:
        return answer
    if not 0 < rho < np.inf:
        return answer
    converted = replace(answer.multiply_parts(alpha=rho, beta=rho, beta0=rho), rho=rho, unit=rho)

    def compute_total_error(reading: Answer) -> float:
        """A wrong sign of α or a wrong β₀ says nothing about the scale."""
        reading = replace(reading, alpha=None if reading.alpha is None else np.abs(reading.alpha))
        parts = (reading, replace(reading, beta0=None))
        return min(compute_accuracy(context.certify_answer(part).certificate) for part in parts)

    return converted if compute_total_error(converted) < compute_total_error(answer) / 2 else answer


def _expand_coefficients(context: AuditContext, c: Array) -> Array:
    """Return β = Σcᵢφ(xᵢ), about the user's origin."""
    shift = np.multiply.outer(context.space.centre, c.sum(axis=0)) if context.is_explicit else 0
    return context.space.rmatvec(c) + shift


def _to_array(name: str, values: Any) -> Array:
    """Copy finite floats from an array, a list, a sparse matrix or a solved CVXPY variable."""
    try:
        array = np.array(to_dense(getattr(values, "value", values)), dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numbers, but it is {values!r:.60}.") from None
    if not np.all(np.abs(array) <= 1e100):
        raise ValueError(
            f"{name} has a missing, infinite or huge value. Check that the solver gave an answer: "
            "an unbounded problem has none, as when ξ ≥ 0 or α ≤ lam is left out."
        )
    return array


def _to_shape(name: str, values: Any, shape: tuple[int, ...], expected: str) -> Array:
    array = _to_array(name, values)
    for oriented in (array, array.T):
        if [size for size in oriented.shape if size != 1] == [size for size in shape if size != 1]:
            return oriented.reshape(shape)
    hint = " A column y of shape (n, 1) broadcasts to that shape." if array.shape == 2 * shape != () else ""
    raise ValueError(f"{name} has the shape {array.shape}, but it needs {expected}: the shape {shape}.{hint}")


def _scatter_to_all_rows(context: AuditContext, name: str, values: Array, support: Any) -> Array:
    """Return a value for every row, from those of all rows or of the rows in `support`."""
    n = len(context.data.codes)
    full = np.zeros((n, *context.y.shape[1:]))
    if support is None:
        return _to_shape(name, values, full.shape, "a value for each row (or support= to say which rows)")
    rows = _read_support(context, support)
    shape = (len(rows), *full.shape[1:])
    full[rows] = _to_shape(name, values, shape, "a value for each row in support")
    return full


def _read_support(context: AuditContext, support: Any) -> Array:
    n = len(context.data.codes)
    rows = np.asarray(support).ravel()
    rows = np.flatnonzero(rows) if rows.dtype == bool and len(rows) == n else _to_array("support", rows)
    if not np.isin(rows, np.arange(n)).all() or len(np.unique(rows)) < len(rows):
        raise ValueError(f"support must hold distinct row indices from 0 to {n - 1}, or be a boolean mask.")
    return rows.astype(int)


def _infer_support(context: AuditContext, alpha: Array) -> Array | None:
    """Return the optimum's support vectors, in row order or by class, if α has one value for each."""
    if context.y.ndim > 1 or alpha.size == len(context.data.codes) or context.optimum is None:
        return None
    best = np.abs(context.get_coefficients(context.optimum.point.alpha))
    rows = np.flatnonzero(best > 0)
    if len(rows) != alpha.size:
        return None
    codes = context.data.codes[context.data.active_indices[rows]]
    orders = [rows[np.argsort(sign * codes, kind="stable")] for sign in (0, 1, -1)]
    nearest = min(orders, key=lambda order: np.abs(best[order] - np.abs(alpha.ravel())).sum())
    return context.data.active_indices[nearest]


def _convert_units(context: AuditContext, answer: Answer) -> Answer | None:
    """Rescale an answer from the variables that the formulation declares to margins at f = ±1."""
    conversions = context.problem.get_unit_conversions()
    if not conversions or context.optimum is None:
        return None
    length = context.space.compute_norm(context.optimum.point.beta)
    return answer.multiply_parts(**{name: c * length**power for name, (c, power) in conversions.items()})
