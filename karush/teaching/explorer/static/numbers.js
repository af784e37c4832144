// Arithmetic on short arrays, and number formats.

export const sumValues = (values) => values.reduce((total, value) => total + value, 0);
export const computeDot = (a, b) => sumValues(a.map((value, index) => value * b[index]));
export const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const clampValue = (value, low, high) => Math.min(Math.max(value, low), high);
export const interpolateValue = (start, end, fraction) => start + fraction * (end - start);

export function createRange(low, high, count) {
  return Array.from({ length: count }, (_, index) => interpolateValue(low, high, index / (count - 1)));
}

/** Python sends null for a number that is not finite. */
export function formatNumber(value, digitCount = 3) {
  if (!Number.isFinite(value)) return "∞";
  const rounded = Number(value.toPrecision(digitCount));
  const isPlain =
    rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 10 ** Math.max(digitCount, 6));
  return (isPlain ? String(rounded) : rounded.toExponential()).replace("e+", "e").replaceAll("-", "−");
}

/** Shows as 0 what is only rounding error beside `scale`. */
export function formatRelative(value, scale, digitCount = 3) {
  return formatNumber(Math.abs(value) < 1e-11 * scale ? 0 : value, digitCount);
}

export function formatList(items) {
  return new Intl.ListFormat("en-GB").format(items.map(String));
}
