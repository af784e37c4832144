// The classifiers { beta, beta0 } that result from moving a boundary by hand.

import { evaluatePoints } from "./classifier.js";
import { computeDot } from "./numbers.js";

/** Changes β₀ so that the boundary passes through `point`. This applies to every kernel. */
export function shiftBoundary(frame, point) {
  const { answer } = frame;
  return { beta: answer.beta, beta0: answer.beta0 - evaluatePoints(frame, answer, [point])[0] };
}

export function scaleBoundary({ beta, beta0 }, factor) {
  return { beta: beta.map((value) => factor * value), beta0: factor * beta0 };
}

/** Rotates about `pivot` by an angle on the screen. `box` converts it where the axes have different units. */
export function rotateBoundary({ beta, beta0 }, pivot, angle, box) {
  const [width, height] = box.map(([low, high]) => high - low);
  const [x, y] = [beta[0] * width, beta[1] * height];
  const rotated = [
    (x * Math.cos(angle) - y * Math.sin(angle)) / width,
    (x * Math.sin(angle) + y * Math.cos(angle)) / height,
  ];
  return { beta: rotated, beta0: beta0 + computeDot(beta, pivot) - computeDot(rotated, pivot) };
}
