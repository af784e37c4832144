"""A frame is a scene as JSON: all that the page needs to draw it."""

import json
import math
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.duality.certificate import Certificate
from karush.kernels.definitions import RBF, Kernel, Linear, Polynomial
from karush.models.solution import Solution
from karush.plots.geometry import compute_hull_vertices
from karush.plots.style import get_support_alpha
from karush.plots.views import compute_limits
from karush.teaching.explorer.scene import MANUAL_RUN, Scene

type Json = dict[str, Any]

KERNEL_NAMES: dict[type[Kernel], str] = {Linear: "linear", Polynomial: "polynomial", RBF: "RBF"}
MAX_ASPECT_RATIO = 6  # beyond it, the columns' units are too far apart to keep right angles


def encode_json(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def describe_scene(scene: Scene) -> Json:
    solution = scene.solution
    box = compute_box(scene.X)
    is_manual = solution is not None and solution.run is MANUAL_RUN
    return {
        "X": scene.X.tolist(),
        "y": scene.y.astype(int).tolist(),
        "box": box.tolist(),
        "lam": scene.lam,
        "loss": scene.loss,
        "kernel": {"name": KERNEL_NAMES[type(scene.kernel)], **vars(scene.kernel)},
        **describe_progress(scene),
        "mode": "smo" if scene.smo else "manual" if is_manual else "solved",
        "answer": None if solution is None else describe_answer(solution, box),
        "infeasibility": None if scene.witness is None else _describe_infeasibility(scene, scene.witness),
    }


def describe_progress(scene: Scene) -> Json:
    return {"message": scene.message, "smoRows": scene.smo.history[-1].rows if scene.smo else ()}


def compute_box(X: Array) -> Array:
    """The plot's limits, a row (low, high) for each column."""
    box = compute_limits(X if len(X) else np.zeros((1, 2)), pad=0.12)
    sides = box[:, 1] - box[:, 0]
    if sides.max() <= MAX_ASPECT_RATIO * sides.min():
        box += np.outer(sides.max() - sides, [-0.5, 0.5])
    return box


def describe_answer(solution: Solution, box: Array) -> Json:
    certificate = solution.certificate
    roles = solution.roles if certificate.optimal else None
    return {
        **describe_classifier(solution, box),
        "margins": _to_json_numbers(solution.margins),
        "interval": _to_json_numbers(np.array(solution.beta0_interval)),
        "roles": None if roles is None else roles.tolist(),
        "certificate": _describe_certificate(certificate, solution.problem.is_linear),
    }


def describe_classifier(solution: Solution, box: Array) -> Json:
    """α and f. The page evaluates f from β, from a polynomial's values at nodes, or for RBF from α."""
    kernel = solution.problem.kernel
    classifier: Json = {
        "alpha": _to_json_numbers(get_support_alpha(solution)),
        "beta0": _to_json_number(solution.beta0),
    }
    if isinstance(kernel, Linear) and solution.beta is not None:
        classifier["beta"] = _to_json_numbers(solution.beta)
    elif isinstance(kernel, Polynomial):
        # Values at Chebyshev nodes keep the digits that the terms of Σαᵢyᵢ·K(xᵢ, x) would cancel.
        fractions = (1 + np.polynomial.chebyshev.chebpts2(kernel.degree + 1)) / 2
        nodes = box[:, :1] + np.outer(box[:, 1] - box[:, 0], fractions)
        grid = np.stack(np.meshgrid(*nodes), axis=-1).reshape(-1, 2)
        classifier["nodes"] = nodes.tolist()
        classifier["nodeValues"] = _to_json_numbers(solution.decision_function(grid) - solution.beta0)
    return classifier


def _describe_certificate(certificate: Certificate, is_linear: bool) -> Json:
    conditions = [
        {
            "group": condition.group,
            "name": condition.name.replace("lam", "λ").replace("yx", "yx" if is_linear else "yφ(x)"),
            "residual": _to_json_number(condition.residual),
            "holds": condition.holds(certificate.tol),
            "rows": condition.rows,
        }
        for condition in certificate.conditions
    ]
    return {
        "optimal": certificate.optimal,
        "lower": _to_json_number(certificate.lower),
        "upper": _to_json_number(certificate.upper),
        "gap": _to_json_number(certificate.relative_gap),
        "conditions": conditions,
    }


def _describe_infeasibility(scene: Scene, weights: Array) -> Json:
    description: Json = {"weights": weights.tolist()}
    if isinstance(scene.kernel, Linear):  # only then is feature space the plane itself
        classes = [scene.X[scene.y == label] for label in (-1, 1)]
        hulls = [compute_hull_vertices(points, np.ones(len(points))).tolist() for points in classes]
        description["hulls"] = [list(dict.fromkeys(map(tuple, vertices))) for vertices in hulls]
        description["point"] = (weights @ scene.X / weights.sum()).tolist()
    return description


def _to_json_number(value: float) -> float | None:
    """JSON has no infinity and no NaN."""
    return float(value) if math.isfinite(value) else None


def _to_json_numbers(values: Array) -> list[float | None]:
    return [_to_json_number(value) for value in values.tolist()]
