// The KKT conditions of the SVM, for the HTML file only. The other hosts show Python's certificate.

import { computeSquaredNorm } from "./classifier.js";
import { computeDot, sumValues } from "./numbers.js";

const GAP_TOLERANCE = 1e-6;
const RESIDUAL_TOLERANCE = Math.sqrt(GAP_TOLERANCE);
const ZERO_MULTIPLIER = 1e-9; // relative; the path's multipliers are at their bounds exactly
const ON_MARGIN_TOLERANCE = 1e-7;

/** Completes a point of the path. Its conditions are checked again, so a bad interpolation is never called optimal. */
export function describeOptimum(frame, interpolated) {
  const answer = centreIntercept(frame, interpolated);
  const { alpha, margins } = answer;
  const dualValue = sumValues(alpha) - computeSquaredNorm(frame, answer) / 2;
  const certificate = checkAnswer(frame, answer, dualValue);
  const getRole = (margin, row) => {
    const isFree = alpha[row] > ZERO_MULTIPLIER * frame.lam && alpha[row] < (1 - ZERO_MULTIPLIER) * frame.lam;
    if (isFree || Math.abs(margin - 1) <= ON_MARGIN_TOLERANCE) return "on the margin";
    return margin > 1 ? "outside the margin" : margin < 0 ? "misclassified" : "inside the margin";
  };
  return { ...answer, certificate, roles: certificate.optimal ? margins.map(getRole) : null };
}

/** Moves β₀ to the middle of its optimal interval, as Python does. The interval is mostly one point. */
function centreIntercept({ y }, answer) {
  // Each point meets its margin at one β₀. The total slack is least between two of these in sorted order.
  const intercepts = y
    .map((label, row) => answer.beta0 + label * (1 - answer.margins[row]))
    .sort((a, b) => a - b);
  const positiveCount = y.filter((label) => label > 0).length;
  const interval = intercepts.slice(positiveCount - 1, positiveCount + 1);
  const beta0 = sumValues(interval) / 2;
  return {
    ...answer,
    beta0,
    interval,
    margins: answer.margins.map((margin, row) => margin + y[row] * (beta0 - answer.beta0)),
  };
}

/** The certificate of a classifier with the path's multipliers, whose dual objective is `lower`. */
export function checkAnswer(frame, answer, lower) {
  const { lam, y } = frame;
  const { alpha, margins } = answer;
  const isHard = frame.loss === "hard margin";
  const largest = Math.max(...alpha);
  const slacks = margins.map((margin) => (isHard ? 0 : Math.max(1 - margin, 0)));
  const surpluses = margins.map((margin, row) => margin - 1 + slacks[row]);
  const conditions = [
    createCondition(
      "stationarity",
      answer.beta ? "β = Σαyx" : "β = Σαyφ(x)",
      computeBetaResidual(frame, answer),
    ),
    createCondition("stationarity", "yᵀα = 0", Math.abs(computeDot(y, alpha)) / sumValues(alpha)),
    createRowCondition(
      "primal feasibility",
      isHard ? "m ≥ 1" : "m ≥ 1 − ξ",
      surpluses.map((surplus) => -surplus),
    ),
    createRowCondition(
      "dual feasibility",
      "α ≥ 0",
      alpha.map((value) => -value / largest),
    ),
    createRowCondition(
      "complementary slackness",
      isHard ? "α·(m − 1) = 0" : "α·(m − 1 + ξ) = 0",
      surpluses.map((surplus, row) => (alpha[row] > ZERO_MULTIPLIER * largest ? Math.abs(surplus) : 0)),
    ),
  ];
  if (!isHard) {
    conditions.push(
      createCondition("stationarity", "α + μ = λ", 0), // this defines μ
      createCondition("primal feasibility", "ξ ≥ 0", 0), // by the definition of `slacks`
      createRowCondition(
        "dual feasibility",
        "μ ≥ 0",
        alpha.map((value) => value / lam - 1),
      ),
      createRowCondition(
        "complementary slackness",
        "μ·ξ = 0",
        slacks.map((slack, row) => (alpha[row] < (1 - ZERO_MULTIPLIER) * lam ? slack : 0)),
      ),
    );
  }
  const penalty = computeSquaredNorm(frame, answer) / 2;
  const leastMargin = Math.min(...margins);
  const hardUpper = leastMargin > 0 ? penalty / leastMargin ** 2 : null;
  const upper = isHard ? hardUpper : penalty + lam * sumValues(slacks);
  const gap = upper === null ? Infinity : Math.abs(upper - lower) / upper;
  return {
    optimal: gap <= GAP_TOLERANCE && conditions.every((condition) => condition.holds),
    lower,
    upper,
    gap,
    conditions,
  };
}

/** With another kernel than the linear one, β cannot be moved by hand and is the path's own. */
function computeBetaResidual({ X, y, box }, { alpha, beta }) {
  if (!beta) return 0;
  const sums = [0, 1].map((axis) =>
    sumValues(X.map((point, row) => alpha[row] * y[row] * (point[axis] - X[0][axis]))),
  );
  const size = Math.max(...box.map(([low, high]) => high - low));
  const floor = 1e-9 * sumValues(alpha) * size; // for β = 0, where only rounding error remains
  return Math.hypot(beta[0] - sums[0], beta[1] - sums[1]) / (Math.hypot(...beta) + floor);
}

function createCondition(group, name, residual, rows = []) {
  return { group, name, residual, rows, holds: residual <= RESIDUAL_TOLERANCE };
}

function createRowCondition(group, name, violations) {
  const rows = [...violations.keys()].filter((row) => violations[row] > RESIDUAL_TOLERANCE);
  return createCondition(
    group,
    name,
    Math.max(0, ...violations),
    rows.sort((a, b) => violations[b] - violations[a]).slice(0, 3),
  );
}
