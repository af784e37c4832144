// What the two plots share: axes, the map from data to pixels, and the markers of the data points.

import { createSvgElement, setAttributes } from "./dom.js";
import { clampValue, computeDistance, formatNumber, interpolateValue } from "./numbers.js";

const PADDING = { left: 3.5, right: 0.4, top: 0.5, bottom: 2.9 }; // in font sizes

export class Chart {
  /** `layerNames` are the classes of the paths below the markers, from back to front. */
  constructor({ className, aspectRatio, layerNames }) {
    this.aspectRatio = aspectRatio;
    const markerNames = ["negative ks-hollow", "positive ks-hollow", "negative", "positive"].map(
      (name) => `marker ks-${name}`,
    );
    const names = [...layerNames, ...markerNames, "violation", "smo-pair", "highlight"];
    this.layers = new Map(names.map((name) => [name, createSvgElement("path", { class: `ks-${name}` })]));
    this.background = createSvgElement("rect", { class: "ks-area", width: "100%", height: "100%" });
    this.labels = createSvgElement("g", { class: "ks-point-labels" });
    this.area = createSvgElement("svg", {}, this.background, ...this.layers.values(), this.labels);
    this.axes = createSvgElement("g", { class: "ks-axes" });
    this.element = createSvgElement("svg", { class: `ks-chart ${className}` }, this.area, this.axes);
    this.positions = []; // of the markers, in pixels
    this.radii = [];
  }

  /** Reads the layout, so it is called on a resize and not for each frame. */
  measureSize() {
    this.outerWidth = this.element.clientWidth;
    this.unit = Number.parseFloat(getComputedStyle(this.element).fontSize);
    this.width = Math.max(this.outerWidth - (PADDING.left + PADDING.right) * this.unit, 1);
    this.height = this.width / this.aspectRatio;
  }

  /** `box` is [[left, right], [bottom, top]]. `yTicks` are [value, text] pairs, by default round numbers. */
  setAxes(box, [xLabel, yLabel], yTicks = computeTicks(...box[1])) {
    const { unit, width, height } = this;
    const key = JSON.stringify([box, xLabel, yLabel, yTicks, width, unit]);
    if (key === this.axesKey) return;
    this.axesKey = key;
    this.box = box;
    const left = PADDING.left * unit;
    const top = PADDING.top * unit;
    setAttributes(this.element, {
      height: top + height + PADDING.bottom * unit,
      "data-box": JSON.stringify(box),
    });
    setAttributes(this.area, { x: left, y: top, width, height });
    setAttributes(this.axes, { transform: `translate(${left} ${top})` });
    const createText = (text, x, y, attributes) => createSvgElement("text", { x, y, ...attributes }, text);
    this.axes.replaceChildren(
      createSvgElement("rect", { width, height }),
      ...computeTicks(...box[0]).map(([value, text]) =>
        createText(text, this.toPixel([value, 0])[0], height + 0.8 * unit),
      ),
      ...yTicks.map(([value, text]) =>
        createText(text, -0.35 * unit, this.toPixel([0, value])[1], { class: "ks-y-tick" }),
      ),
      createText(xLabel, width / 2, height + 2.1 * unit, { class: "ks-axis-label" }),
      createText(yLabel, -height / 2, -2.85 * unit, { class: "ks-axis-label", transform: "rotate(-90)" }),
    );
  }

  toPixel([x, y]) {
    const [[left, right], [bottom, top]] = this.box;
    return [((x - left) / (right - left)) * this.width, ((top - y) / (top - bottom)) * this.height];
  }

  toData([x, y]) {
    const [[left, right], [bottom, top]] = this.box;
    return [interpolateValue(left, right, x / this.width), interpolateValue(top, bottom, y / this.height)];
  }

  clampPixel([x, y]) {
    return [clampValue(x, 0, this.width), clampValue(y, 0, this.height)];
  }

  containsPixel(pixel) {
    return computeDistance(pixel, this.clampPixel(pixel)) === 0;
  }

  getPointerPixel({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.background.getScreenCTM().inverse());
    return [x, y];
  }

  /** The index of the marker nearest to the pointer, or null if none is within reach. */
  findRow(event) {
    const pixel = this.getPointerPixel(event);
    const distances = this.positions.map((position) => computeDistance(position, pixel));
    const row = distances.indexOf(Math.min(...distances));
    const reach = Math.max(this.radii[row] + 2, this.unit * (event.pointerType === "mouse" ? 0.7 : 1.4));
    return distances[row] <= reach ? row : null;
  }

  setPath(layerName, description) {
    setAttributes(this.layers.get(layerName), { d: description });
  }

  /** `curves` are lists of points in data coordinates. */
  drawCurves(layerName, curves, { isClosed = false } = {}) {
    const describeCurve = (curve) =>
      `M${curve.map((point) => formatPixel(this.toPixel(point))).join("L")}${isClosed ? "Z" : ""}`;
    this.setPath(layerName, curves.map(describeCurve).join(""));
  }

  /** One path for each style is much faster to update than one element for each point. */
  drawMarkers(points, y, radii, isFilled) {
    this.positions = points.map((point) => this.toPixel(point));
    this.radii = radii;
    for (const [label, name] of [
      [-1, "negative"],
      [1, "positive"],
    ]) {
      // Of the markers that would cover each other, as many do on the staircase, one is drawn.
      const getCell = (row, axis) => Math.round(this.positions[row][axis] / 3);
      const getKey = (row) =>
        `${getCell(row, 0)} ${getCell(row, 1)} ${Math.round(radii[row])} ${isFilled(row)}`;
      const classRows = [...points.keys()].filter((row) => y[row] === label);
      const rows = [...new Map(classRows.map((row) => [getKey(row), row])).values()];
      const describeRows = (subset) =>
        subset.map((row) => describeMarker(label, this.positions[row], radii[row])).join("");
      this.setPath(`marker ks-${name}`, describeRows(rows.filter(isFilled)));
      this.setPath(`marker ks-${name} ks-hollow`, describeRows(rows.filter((row) => !isFilled(row))));
    }
  }

  /** Circles the rows of `marks`, and writes the index beside each of `numberedRows`. */
  drawMarks({ activeRow, smoRows, violatingRows }, numberedRows) {
    const isDrawn = (row) => this.positions[row] !== undefined;
    const getRingRadius = (row) => 1.25 * this.radii[row] + 0.3 * this.unit;
    const drawRings = (layerName, rows) =>
      this.setPath(
        layerName,
        rows
          .filter(isDrawn)
          .map((row) => describeCircle(this.positions[row], getRingRadius(row)))
          .join(""),
      );
    drawRings("violation", violatingRows);
    drawRings("smo-pair", smoRows);
    drawRings("highlight", [activeRow]);
    setAttributes(this.element, { "data-active-row": isDrawn(activeRow) ? activeRow : "" });
    const createLabel = (row) => {
      const offset = 0.75 * getRingRadius(row);
      const [x, y] = this.positions[row];
      return createSvgElement("text", { x: x + offset, y: y - offset }, String(row));
    };
    this.labels.replaceChildren(...[...new Set(numberedRows)].filter(isDrawn).map(createLabel));
  }
}

const roundPixel = (value) => Math.round(10 * value) / 10;
const formatPixel = ([x, y]) => `${roundPixel(x)} ${roundPixel(y)}`;

export function describeCircle([x, y], radius) {
  const r = roundPixel(radius);
  return `M${formatPixel([x - r, y])}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0Z`;
}

/** A regular polygon with a vertex at the top. Its vertices are at the given distances from the centre. */
export function describePolygon([x, y], radii) {
  const vertices = radii.map((radius, index) => {
    const angle = (2 * Math.PI * index) / radii.length;
    return formatPixel([x + radius * Math.sin(angle), y - radius * Math.cos(angle)]);
  });
  return `M${vertices.join("L")}Z`;
}

/** The shape repeats what the colour says. */
export function describeMarker(label, pixel, radius) {
  return label < 0 ? describeCircle(pixel, radius) : describePolygon(pixel, Array(3).fill(1.35 * radius));
}

export function computeTicks(low, high) {
  const minimumStep = (high - low) / 7;
  const power = 10 ** Math.floor(Math.log10(minimumStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minimumStep);
  const first = Math.ceil(low / step);
  const values = Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, index) => (first + index) * step,
  );
  return values.map((value) => [value, formatNumber(value, 12)]);
}
