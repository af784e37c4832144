// Keyboard input on the plot of the data.

import { rotateBoundary, scaleBoundary } from "./boundary.js";
import { createId } from "./connection.js";
import { canMoveBoundary } from "./plane.js";

export const KEYBOARD_HELP =
  "N and P select a point, arrows move it, R relabels it, Delete removes it and A adds one. " +
  "B selects the boundary: ↑ ↓ shift it, ← → rotate it, [ ] scale β and Enter solves again. Z undoes.";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const POINT_STEP = 0.02; // of the plot's size
const INTERCEPT_STEP = 0.1;
const ANGLE_STEP = Math.PI / 60;
const SCALE_STEP = 1.1;

export function attachKeyboardInput(view) {
  const { plane, connection } = view;
  let gesture = createId(); // consecutive arrow keys are one undo step

  // Each step starts from the last command sent, since its frame may not have arrived yet.
  function movePoint(row, direction) {
    const pending = connection.findPending("move");
    const start = pending?.row === row ? pending.point : view.frame.X[row];
    const point = start.map(
      (value, axis) => value + direction[axis] * POINT_STEP * (plane.box[axis][1] - plane.box[axis][0]),
    );
    view.sendCommand({ type: "move", gesture, row, point });
  }

  function moveBoundary([turn, shift], factor = 1) {
    if (!canMoveBoundary(view.frame)) return;
    const { beta, beta0 } = connection.findPending("boundary") ?? view.frame.answer;
    let classifier = { beta, beta0: beta0 + shift * INTERCEPT_STEP };
    if (beta)
      classifier = scaleBoundary(
        rotateBoundary(classifier, getCentre(), -turn * ANGLE_STEP, plane.box),
        factor,
      );
    view.sendCommand({ type: "boundary", gesture, ...classifier });
  }

  const getCentre = () => plane.toData([plane.width / 2, plane.height / 2]);

  /** Returns whether the key has a meaning here. */
  function handleKey(key) {
    const { selection, frame } = view;
    const row = Number.isInteger(selection) ? selection : null;
    const count = frame.y.length;
    const direction = ARROW_DIRECTIONS[key];
    if (!direction) gesture = createId();
    if (direction && selection === "boundary") moveBoundary(direction);
    else if (direction && row !== null) movePoint(row, direction);
    else if ((key === "[" || key === "]") && selection === "boundary")
      moveBoundary([0, 0], key === "]" ? SCALE_STEP : 1 / SCALE_STEP);
    else if (key === "n" && count) view.select(((row ?? -1) + 1) % count);
    else if (key === "p" && count) view.select(((row ?? 0) + count - 1) % count);
    else if (key === "b") view.select("boundary");
    else if (key === "Escape") view.select(null);
    else if (key === "r" && row !== null) view.editPoint("relabel", row);
    else if ((key === "Delete" || key === "Backspace") && row !== null) view.editPoint("delete", row);
    else if (key === "a")
      view.sendCommand({ type: "add", point: getCentre(), label: view.tool === "add-positive" ? 1 : -1 });
    else if (key === "Enter") view.sendCommand({ type: "solve" });
    else if (key === "z") view.sendCommand({ type: "undo" });
    else return false;
    return true;
  }

  for (const type of ["pointerdown", "focus"])
    plane.element.addEventListener(type, () => (gesture = createId()));
  plane.element.addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const isBrowserShortcut =
      (event.ctrlKey || event.metaKey || event.altKey) && !["z", "[", "]"].includes(key);
    if (view.frame && !isBrowserShortcut && handleKey(key)) {
      event.preventDefault();
      event.stopPropagation();
    }
  });
}
