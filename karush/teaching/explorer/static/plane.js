// The plot of the data: points, boundary, margins and slacks, or the infeasibility certificate.

import { Chart, describePolygon } from "./chart.js";
import { evaluateGrid } from "./classifier.js";
import { findContours } from "./contours.js";
import { setAttributes } from "./dom.js";
import { clampValue, computeDistance, computeDot, createRange, interpolateValue } from "./numbers.js";

const GRID_SIZE = 110;
const DRAG_GRID_SIZE = 56; // coarser, for the frame rate
const MAX_NUMBERED_POINTS = 20;

export class Plane extends Chart {
  constructor() {
    const curveNames = ["region", "hull ks-negative", "hull ks-positive", "slack", "margin", "boundary"];
    super({
      className: "ks-plane",
      aspectRatio: 1,
      layerNames: [...curveNames, "margin-target", "boundary-target", "handle", "star"],
    });
    this.viewBox = null; // stays fixed while points move
    this.handles = []; // two points on a straight boundary, each of which rotates it about the other
  }

  zoomView(factor, centre = this.toData([this.width / 2, this.height / 2])) {
    this.viewBox = this.viewBox.map((limits, axis) =>
      limits.map((limit) => interpolateValue(centre[axis], limit, 1 / factor)),
    );
  }

  /** `drag` is null, or the drag in progress, with the positions of the handles if it moves one. */
  drawFrame(frame, drag) {
    const { answer, infeasibility, X, y } = frame;
    this.viewBox ??= frame.box;
    this.setAxes(this.viewBox, frame.columnNames);
    setAttributes(this.element, {
      "data-has-answer": Boolean(answer),
      "data-can-move-boundary": canMoveBoundary(frame),
    });
    this.#drawFunction(frame, drag ? DRAG_GRID_SIZE : GRID_SIZE);
    this.handles = canMoveBoundary(frame) && answer.beta ? (drag?.handles ?? this.#findHandles(answer)) : [];
    this.setPath(
      "handle",
      this.handles
        .map((point) => describePolygon(this.toPixel(point), Array(4).fill(0.55 * this.unit)))
        .join(""),
    );

    const [negativeHull, positiveHull] = infeasibility?.hulls ?? [];
    this.drawCurves("hull ks-negative", negativeHull ? [negativeHull] : [], { isClosed: true });
    this.drawCurves("hull ks-positive", positiveHull ? [positiveHull] : [], { isClosed: true });
    const starRadii = Array.from({ length: 10 }, (_, index) => (index % 2 ? 0.45 : 1.1) * this.unit);
    this.setPath(
      "star",
      infeasibility?.point ? describePolygon(this.toPixel(infeasibility.point), starRadii) : "",
    );

    const weights = answer?.alpha ?? infeasibility?.weights ?? y.map(() => 0);
    const largest = Math.max(...weights) || 1;
    const scale = (this.width / 60) * clampValue(Math.sqrt(30 / y.length), 0.4, 1);
    const radii = weights.map((weight) => scale * Math.sqrt(0.65 + (1.3 * weight) / largest));
    this.drawMarkers(X, y, radii, (row) => weights[row] > 0);
  }

  drawHighlights(frame, marks) {
    const rows =
      frame.y.length <= MAX_NUMBERED_POINTS
        ? frame.y.keys()
        : [marks.activeRow, ...marks.smoRows, ...marks.violatingRows];
    this.drawMarks(marks, rows);
  }

  #drawFunction(frame, gridSize) {
    const { answer } = frame;
    let findLevel = () => [];
    if (answer) {
      const [xs, ys] = this.box.map((limits) => createGridLine(limits, answer.beta ? 2 : gridSize));
      const values = evaluateGrid(frame, answer, xs, ys);
      findLevel = (level) => findContours(xs, ys, values, level);
    }
    const boundary = findLevel(0);
    const margins = frame.loss === "logistic" ? [[], []] : [findLevel(-1), findLevel(1)];
    for (const name of ["region", "boundary", "boundary-target"])
      this.drawCurves(name, boundary, { isClosed: true });
    this.drawCurves("margin", margins.flat(), { isClosed: true });
    this.drawCurves("margin-target", answer?.beta ? margins.flat() : [], { isClosed: true });
    this.drawCurves("slack", answer && frame.loss === "hinge" ? this.#findSlackSegments(frame, margins) : []);
  }

  /** From each point with ξ > 0 to its own margin: along β, or else to the nearest visible point of the curve. */
  #findSlackSegments({ X, y, answer: { beta, margins } }, marginCurves) {
    const vertices = marginCurves.map((curves) =>
      curves.flat().filter((point) => this.containsPixel(this.toPixel(point))),
    );
    return X.flatMap((point, row) => {
      const slack = 1 - margins[row];
      if (slack < 1e-6) return [];
      if (beta) {
        const step = (y[row] * slack) / computeDot(beta, beta);
        const end = point.map((value, axis) => value + step * beta[axis]);
        return computeDistance(this.toPixel(end), [0, 0]) < 100 * this.width ? [[point, end]] : []; // β may be 0
      }
      const end = findNearest(vertices[y[row] > 0 ? 1 : 0], point);
      return end ? [[point, end]] : [];
    });
  }

  /** Where the line f = 0 crosses a rectangle slightly inside the plot. */
  #findHandles({ beta, beta0 }) {
    const limits = this.box.map(([low, high]) =>
      [0.05, 0.95].map((fraction) => interpolateValue(low, high, fraction)),
    );
    const crossings = [0, 1].flatMap((axis) =>
      limits[axis].flatMap((fixed) => {
        const other = -(beta0 + beta[axis] * fixed) / beta[1 - axis];
        const isInside = other >= limits[1 - axis][0] && other <= limits[1 - axis][1];
        return isInside ? [axis ? [other, fixed] : [fixed, other]] : [];
      }),
    );
    crossings.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    return crossings.length < 2 ? [] : [crossings[0], crossings.at(-1)];
  }
}

/** A boundary is checked against the optimal multipliers, so those must be on display. */
export function canMoveBoundary({ mode, answer }) {
  return mode === "manual" || (mode === "solved" && Boolean(answer?.certificate.optimal));
}

/** `count` coordinates that cover the limits, and one more beyond each end for `findContours`. */
function createGridLine([low, high], count) {
  const padding = (high - low) / 50;
  return [low - 2 * padding, ...createRange(low - padding, high + padding, count), high + 2 * padding];
}

function findNearest(candidates, [x, y]) {
  let nearest = null;
  let leastSquare = Infinity;
  for (const candidate of candidates) {
    const square = (candidate[0] - x) ** 2 + (candidate[1] - y) ** 2;
    if (square < leastSquare) {
      leastSquare = square;
      nearest = candidate;
    }
  }
  return nearest;
}
