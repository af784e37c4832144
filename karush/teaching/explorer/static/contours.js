// Level lines by marching squares.

import { interpolateValue } from "./numbers.js";

/**
 * The closed curves around {values > level}, as lists of points. The grid's outermost nodes count as
 * below the level, which closes every curve, so they must lie outside the visible area.
 */
export function findContours(xs, ys, values, level) {
  const width = xs.length;
  const isAbove = new Uint8Array(values.length);
  for (let row = 1; row < ys.length - 1; row++) {
    for (let node = row * width + 1; node < (row + 1) * width - 1; node++)
      isAbove[node] = values[node] > level;
  }

  // A crossing is a grid edge, keyed by its node above the level and its node below.
  const getKey = (above, below) => above * values.length + below;
  const nextCrossing = new Map();
  for (let node = 0; node < values.length - width - 1; node++) {
    const aboveCount = isAbove[node] + isAbove[node + 1] + isAbove[node + width + 1] + isAbove[node + width];
    if (aboveCount % 4 === 0) continue;
    const corners = [node, node + 1, node + width + 1, node + width];
    for (let exit = 0; exit < 4; exit++) {
      if (!isAbove[corners[exit]] || isAbove[corners[(exit + 1) % 4]]) continue;
      let entry = exit + 2;
      while (!isAbove[corners[entry % 4]]) entry++;
      nextCrossing.set(
        getKey(corners[exit], corners[(exit + 1) % 4]),
        getKey(corners[entry % 4], corners[(entry - 1) % 4]),
      );
    }
  }

  function locateCrossing(key) {
    const above = Math.floor(key / values.length);
    const below = key % values.length;
    const fraction = values[below] > level ? 1 : (values[above] - level) / (values[above] - values[below]);
    return [
      interpolateValue(xs[above % width], xs[below % width], fraction),
      interpolateValue(ys[Math.floor(above / width)], ys[Math.floor(below / width)], fraction),
    ];
  }

  const curves = [];
  for (let key of nextCrossing.keys()) {
    const curve = [];
    while (nextCrossing.has(key)) {
      curve.push(locateCrossing(key));
      const next = nextCrossing.get(key);
      nextCrossing.delete(key);
      key = next;
    }
    curves.push(curve);
  }
  return curves;
}
