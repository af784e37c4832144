"""The page's commands, applied to a scene, with undo. Each command is answered with a frame."""

import json
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karush.core.errors import NotCertifiedError
from karush.core.parameters import check_choice, check_number, positive
from karush.kernels.definitions import RBF, Kernel, Linear, Polynomial, compute_scale_gamma
from karush.teaching.explorer.frames import KERNEL_NAMES, Json, describe_scene, encode_json
from karush.teaching.explorer.scene import LOSSES, Inputs, Scene

MAX_UNDO_COUNT = 200
MAX_DEGREE = 20  # the page interpolates f from (degree + 1)² values


class Session:
    """One scene and the views that show it. `listeners` receive every frame as JSON text."""

    def __init__(self, scene: Scene, column_names: Sequence[str], class_names: Sequence[str]) -> None:
        self.scene = scene
        self.listeners: list[Callable[[str], object]] = []
        rbf = RBF(gamma=compute_scale_gamma(scene.X, np.ones(len(scene.y))))
        # The parameters that each kernel had when it was last chosen.
        self.kernels: dict[str, Any] = {"linear": Linear(), "polynomial": Polynomial(), "RBF": rbf}
        self._remember_kernel()
        gamma = self.kernels["RBF"].gamma
        self.layout: Json = {
            "columnNames": column_names,
            "classNames": class_names,
            "ranges": {
                "lam": (min(scene.lam, 1e-3), max(scene.lam, 1e3)),
                "gamma": (gamma / 100, gamma * 100),
                "degree": (1, max(self.kernels["polynomial"].degree, 6)),
            },
        }
        self._initial_inputs = scene._copy_inputs()
        self._undo_stack: deque[Inputs] = deque(maxlen=MAX_UNDO_COUNT)
        self._last_gesture: object = None
        self._lock = threading.RLock()  # Jupyter handles a widget's messages in a thread of their own

    def build_frame(self) -> Json:
        with self._lock:
            self.scene._solve_if_changed()
            return self.layout | describe_scene(self.scene) | {"canUndo": bool(self._undo_stack)}

    def publish_frame(self, **fields: object) -> None:
        with self._lock:
            text = encode_json(self.build_frame() | fields)
            for listener in list(self.listeners):
                listener(text)

    def handle_message(self, message: str | bytes) -> None:
        """Apply a JSON command, and publish a frame with its "id". An invalid command changes nothing."""
        reply: Json = {}
        with self._lock:
            try:
                command = json.loads(message)
                reply["acknowledged"] = str(command["id"])
                self.scene._solve_if_changed()
                self._apply_command(command)
            except (ValueError, NotCertifiedError) as error:
                reply["message"] = str(error)
            except KeyError, TypeError, OverflowError:
                reply["message"] = "The page sent a malformed command."
            self.publish_frame(**reply)

    def _apply_command(self, command: Json) -> None:
        scene = self.scene
        if command["type"] == "sync":
            return
        if command["type"] == "undo":
            self._last_gesture = None
            if self._undo_stack:
                scene._restore_inputs(self._undo_stack.pop())
            return
        previous = scene._copy_inputs()
        was_solved = scene.solution is scene._optimum
        self._edit_scene(command)
        # One drag is one undo step, and so is leaving the optimum for SMO or a boundary moved by hand.
        is_changed = scene._solved_inputs != previous or (was_solved and scene.solution is not scene._optimum)
        gesture = command.get("gesture", command["id"])
        if is_changed and gesture != self._last_gesture:
            self._undo_stack.append(previous)
            self._last_gesture = gesture

    def _edit_scene(self, command: Json) -> None:
        scene = self.scene
        match command:
            case {"type": "move", "row": row, "point": point}:
                scene.move(self._check_row(row), point)
            case {"type": "add", "point": point, "label": -1 | 1 as label}:
                scene._add_point(point, label)
            case {"type": "delete", "row": row}:
                scene._delete_point(self._check_row(row))
            case {"type": "relabel", "row": row}:
                scene._flip_label(self._check_row(row))
            case {"type": "set", "name": name, "value": value}:
                self._change_setting(name, value)
            case {"type": "boundary", "beta0": beta0}:
                beta = command.get("beta") if isinstance(scene.kernel, Linear) else None
                scene._set_boundary(beta, check_number("beta0", beta0))
            case {"type": "smo", "count": 1 | 10 as count}:
                scene._step_smo(count)
            case {"type": "solve"}:
                scene._update_solution()
            case {"type": "reset"}:
                scene._restore_inputs(self._initial_inputs)
            case _:
                raise TypeError(f"Unknown command: {command!r}")

    def _change_setting(self, name: str, value: Any) -> None:
        scene = self.scene
        self._remember_kernel()
        match check_choice("name", name, ("lam", "loss", "kernel", "gamma", "degree")):
            case "lam":
                scene.lam = positive("lam", value)
            case "loss":
                scene.loss = check_choice("loss", value, LOSSES)
            case "kernel":
                scene.kernel = self.kernels[value]
            case "gamma":
                scene.kernel = RBF(gamma=positive("gamma", value))
            case "degree":
                scene.kernel = check_kernel(replace(self.kernels["polynomial"], degree=value))
        scene._update_solution()

    def _remember_kernel(self) -> None:
        self.kernels[KERNEL_NAMES[type(self.scene.kernel)]] = self.scene.kernel

    def _check_row(self, row: object) -> int:
        if type(row) is not int or not 0 <= row < len(self.scene.y):
            raise ValueError(f"There is no data point {row!r}.")
        return row


def check_kernel(kernel: Kernel) -> Kernel:
    if type(kernel) not in KERNEL_NAMES:
        raise ValueError(f"The explorer has the linear, polynomial and RBF kernels; choose one for {kernel}.")
    if isinstance(kernel, Polynomial) and kernel.degree > MAX_DEGREE:
        raise ValueError(f"The explorer draws degrees up to {MAX_DEGREE}, but degree is {kernel.degree}.")
    return kernel
