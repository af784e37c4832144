// The plot of α against the functional margin, with the curve that the KKT conditions allow.

import { Chart } from "./chart.js";
import { clampValue, createRange, formatNumber } from "./numbers.js";

const [LEAST_MARGIN, GREATEST_MARGIN] = [-2, 4];
const KKT_CURVES = {
  hinge: [
    [-3, 1],
    [1, 1],
    [1, 0],
    [5, 0],
  ],
  "hard margin": [
    [1, 2],
    [1, 0],
    [5, 0],
  ],
  logistic: createRange(-3, 5, 60).map((margin) => [margin, 1 / (1 + Math.exp(margin))]),
};

export class Staircase extends Chart {
  constructor() {
    super({ className: "ks-staircase", aspectRatio: 1.7, layerNames: ["zero", "kkt-curve"] });
  }

  drawFrame({ answer, lam, loss, y }) {
    const isHard = loss === "hard margin";
    const alpha = answer?.alpha ?? [];
    const margins = answer?.margins ?? [];
    const top = isHard ? Math.max(0, ...alpha) || 1 : lam;
    const isClipped = margins.some((margin) => margin < LEAST_MARGIN || margin > GREATEST_MARGIN);
    this.setAxes(
      [
        [LEAST_MARGIN - 0.3, GREATEST_MARGIN + 0.3],
        [-0.14, 1.22],
      ],
      [isClipped ? "functional margin m, clipped" : "functional margin m = y·f(x)", "multiplier α"],
      [
        [0, "0"],
        [1, isHard ? formatNumber(top, 2) : "λ"],
      ],
    );
    this.drawCurves("zero", [
      [
        [0, -1],
        [0, 2],
      ],
    ]);
    this.drawCurves("kkt-curve", [KKT_CURVES[loss]]);
    const points = margins.map((margin, row) => [
      clampValue(margin, LEAST_MARGIN, GREATEST_MARGIN),
      alpha[row] / top,
    ]);
    const radius = this.unit * (y.length > 40 ? 0.27 : 0.38);
    this.drawMarkers(
      points,
      y,
      points.map(() => radius),
      (row) => alpha[row] > 0,
    );
  }

  drawHighlights(marks) {
    this.drawMarks(marks, [marks.activeRow, ...marks.smoRows, ...marks.violatingRows]);
  }
}
