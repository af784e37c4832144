// Mouse, pen and touch input on the plot of the data.

import { rotateBoundary, scaleBoundary, shiftBoundary } from "./boundary.js";
import { evaluatePoints } from "./classifier.js";
import { createId } from "./connection.js";
import { setAttributes } from "./dom.js";
import { computeDistance } from "./numbers.js";
import { canMoveBoundary } from "./plane.js";

const DRAG_THRESHOLD_PIXELS = 4;

export function attachPointerInput(view) {
  const { plane } = view;
  const { element } = plane;
  let press = null;

  /** What is under the pointer: a point, a handle, the boundary, a margin, the background or nothing. */
  function findTarget(event) {
    if (!view.frame || !plane.box) return { kind: "none" };
    const pixel = plane.getPointerPixel(event);
    if (!plane.containsPixel(pixel)) return { kind: "none" };
    const row = plane.findRow(event);
    const rowDistance = row === null ? Infinity : computeDistance(plane.positions[row], pixel);
    const reach = Math.min(rowDistance, 1.3 * plane.unit);
    const index = plane.handles.findIndex((handle) => computeDistance(plane.toPixel(handle), pixel) < reach);
    if (index >= 0) return { kind: "handle", pivot: plane.handles[1 - index], handle: plane.handles[index] };
    if (row !== null) return { kind: "point", row };
    const kind = ["boundary", "margin"].find((name) => event.target === plane.layers.get(`${name}-target`));
    return { kind: kind && canMoveBoundary(view.frame) ? kind : "background" };
  }

  function dragTo(pointerPixel) {
    const { target, frame, start, gesture, viewBox } = press;
    view.drag ??= {};
    const pixel = plane.clampPixel(pointerPixel);
    const point = plane.toData(pixel);
    const sendBoundary = (classifier) => view.sendCommand({ type: "boundary", gesture, ...classifier });
    if (target.kind === "point") {
      const moved = plane
        .toPixel(frame.X[target.row])
        .map((value, axis) => value + pointerPixel[axis] - start[axis]);
      view.sendCommand({
        type: "move",
        gesture,
        row: target.row,
        point: plane.toData(plane.clampPixel(moved)),
      });
    } else if (target.kind === "boundary") {
      sendBoundary(shiftBoundary(frame, point));
    } else if (target.kind === "margin") {
      const [value] = evaluatePoints(frame, frame.answer, [point]);
      if (Math.abs(value) > 0.02) sendBoundary(scaleBoundary(frame.answer, 1 / Math.abs(value)));
    } else if (target.kind === "handle") {
      const [pivotX, pivotY] = plane.toPixel(target.pivot);
      const getAngle = ([x, y]) => Math.atan2(pivotY - y, x - pivotX);
      const angle = getAngle(pixel) - getAngle(plane.toPixel(target.handle));
      view.drag.handles = [target.pivot, point];
      sendBoundary(rotateBoundary(frame.answer, target.pivot, angle, viewBox));
    } else if (target.kind === "background" && press.canPan) {
      const [from, to] = [plane.toData(start), plane.toData(pointerPixel)];
      plane.viewBox = viewBox.map((limits, axis) => limits.map((limit) => limit + from[axis] - to[axis]));
      view.requestDraw();
    }
  }

  function applyTool({ target, start }) {
    if (view.frame.recording) return;
    const label = { "add-negative": -1, "add-positive": 1 }[view.tool];
    if (target.kind !== "point" && label)
      view.sendCommand({ type: "add", point: plane.toData(start), label });
    else if (target.kind === "point" && !label) view.editPoint(view.tool, target.row);
  }

  function endPress() {
    press = null;
    view.drag = null;
    view.requestDraw();
  }

  element.addEventListener("pointerdown", (event) => {
    const target = findTarget(event);
    if (target.kind === "none" || !event.isPrimary) return;
    if (event.button === 2 && target.kind === "point") view.editPoint("delete", target.row);
    if (event.button !== 0) return;
    const start = plane.getPointerPixel(event);
    const canPan = event.pointerType === "mouse";
    press = {
      target,
      start,
      canPan,
      frame: view.frame,
      viewBox: plane.viewBox,
      gesture: createId(),
      isDragging: false,
    };
    element.setPointerCapture(event.pointerId);
    view.select(target.row ?? (target.kind === "background" ? null : "boundary"));
  });
  element.addEventListener("pointermove", (event) => {
    if (!event.isPrimary) return;
    if (press) {
      const pixel = plane.getPointerPixel(event);
      press.isDragging ||= computeDistance(pixel, press.start) >= DRAG_THRESHOLD_PIXELS;
      if (press.isDragging) dragTo(pixel);
    } else {
      const target = findTarget(event);
      setAttributes(element, { "data-pointer-target": target.kind });
      view.hover(target.row ?? null);
    }
  });
  element.addEventListener("pointerup", (event) => {
    if (!press || !event.isPrimary) return;
    if (!press.isDragging) applyTool(press);
    endPress();
  });
  element.addEventListener("pointercancel", endPress);
  element.addEventListener("pointerleave", () => view.hover(null));

  // A double click relabels only a point that was there at its first click.
  let firstClickRow = null;
  element.addEventListener("mousedown", (event) => {
    event.stopPropagation(); // JupyterLab would start to select cells
    if (event.detail === 1) firstClickRow = press?.target.row ?? null;
  });
  element.addEventListener("dblclick", () => {
    if (Number.isInteger(firstClickRow) && view.tool.startsWith("add"))
      view.editPoint("relabel", firstClickRow);
  });
  element.addEventListener("contextmenu", (event) => {
    event.preventDefault();
    event.stopPropagation();
  });
  // A finger on the background scrolls the page; on anything else it drags.
  element.addEventListener(
    "touchstart",
    (event) => {
      if (press && press.target.kind !== "background") event.preventDefault();
    },
    { passive: false },
  );
}
