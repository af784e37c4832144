"""The answers that an HTML file holds in place of Python: the exact path and SMO's steps, for each kernel."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from karush.core.errors import NotCertifiedError
from karush.homotopy import path as compute_path
from karush.teaching.explorer.frames import (
    Json,
    compute_box,
    describe_answer,
    describe_classifier,
    describe_progress,
    describe_scene,
)
from karush.teaching.explorer.scene import HARD, HINGE, LOGISTIC, Scene
from karush.teaching.explorer.session import Session

MAX_SMO_STEPS = 500
PATH_TIMEOUT_SECONDS = 60.0
LAM_PADDING = 4.0  # the slider extends by this factor beyond the first and the last breakpoint


def record_session(session: Session) -> Json:
    """The first frame, and a record for each kernel that has a certified path on this data."""
    scene = session.scene
    if scene.loss == LOGISTIC:
        raise ValueError("An HTML file needs the hinge loss: the logistic loss has no exact path.")
    frame = session.build_frame()
    current_name = frame["kernel"]["name"]
    records = {current_name: _record_kernel(scene)}
    for name, kernel in session.kernels.items():
        if name != current_name:
            with suppress(ValueError, NotCertifiedError):  # the page disables that kernel's button
                records[name] = _record_kernel(replace(scene, kernel=kernel))
    return {"frame": frame, "records": records}


def _record_kernel(scene: Scene) -> Json:
    record = {"path": _record_path(scene)}
    for loss in (HINGE, HARD):
        copy = replace(scene, loss=loss)
        copy._update_solution()
        record[loss] = {"frame": describe_scene(copy), "smoSteps": _record_smo(copy)}
    return record


def _record_path(scene: Scene) -> Json:
    """The certified solution at each breakpoint and at both ends. Between them it is linear in lam."""
    path = compute_path(scene.X, scene.y, kernel=scene.kernel, time_limit=PATH_TIMEOUT_SECONDS)
    breakpoints = path.breakpoints
    high = min(max(scene.lam, LAM_PADDING * breakpoints.max(initial=0)), path.lam_end)
    low = min(scene.lam, breakpoints.min(initial=high) / LAM_PADDING)
    box = compute_box(scene.X)
    vertices = []
    with suppress(NotCertifiedError):  # the record ends at the last vertex that is certified
        for lam in np.unique([low, *breakpoints, high]).tolist() if low > 0 else ():
            vertices.append({"lam": lam, **_compact_answer(describe_classifier(path.at(lam=lam), box), lam)})
    if len(vertices) < 2 or (scene.lam > vertices[-1]["lam"] and scene.loss == HINGE):
        end = vertices[-1]["lam"] if vertices else 0
        raise NotCertifiedError(
            f"The path of {scene.kernel} is certified only up to lam = {end:.4g}, and lam is {scene.lam:g}. "
            "Lower lam, or standardise the columns."
        )
    return {
        "vertices": vertices,
        "events": [event._asdict() for event in path.events if event.lam <= vertices[-1]["lam"]],
        "isComplete": bool(path.lam_end == np.inf and vertices[-1]["lam"] == high),
    }


def _record_smo(scene: Scene) -> list[Json]:
    steps: list[Json] = []
    box = compute_box(scene.X)
    if scene._optimum is None:  # without a solution, α may grow for ever
        return steps
    for _ in range(MAX_SMO_STEPS + 1):
        scene._step_smo()
        assert scene.smo is not None
        assert scene.solution is not None
        answer = _compact_answer(describe_answer(scene.solution, box), scene.lam)
        steps.append({"answer": answer, **describe_progress(scene)})
        if scene.smo.done:
            return steps
    steps[-1]["message"] += " This file holds no further steps."
    return steps


def _compact_answer(answer: Json, lam: float) -> Json:
    """Replace α by α/lam, which is 0 or 1 at most points, and omit the margins, which follow from f."""
    compact = {name: value for name, value in answer.items() if name not in ("alpha", "margins")}
    return compact | {"fractions": [alpha / lam for alpha in answer["alpha"]]}
