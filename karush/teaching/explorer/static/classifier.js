// Evaluation of the decision function f that Python has solved for.

import { computeDot, sumValues } from "./numbers.js";

/**
 * f as β₀ + Σₖ weights[k]·u(x₁)[k]·v(x₂)[k]. All three kernels have this separable form, so a grid
 * needs u once for each column and v once for each row.
 */
function getSeparableTerms({ X, y, kernel }, answer) {
  if (answer.beta) return { weights: answer.beta, u: (x) => [x, 1], v: (x) => [1, x] };
  if (answer.nodes) {
    const size = answer.nodes[0].length;
    const expandBasis = (axis, getIndex) => (x) => {
      const basis = computeLagrangeBasis(answer.nodes[axis], x);
      return answer.nodeValues.map((_, term) => basis[getIndex(term)]);
    };
    return {
      weights: answer.nodeValues,
      u: expandBasis(0, (term) => term % size),
      v: expandBasis(1, (term) => Math.floor(term / size)),
    };
  }
  const support = [...y.keys()].filter((row) => answer.alpha[row] > 0);
  const createGaussians = (axis) => (x) =>
    support.map((row) => Math.exp(-kernel.gamma * (x - X[row][axis]) ** 2));
  return {
    weights: support.map((row) => y[row] * answer.alpha[row]),
    u: createGaussians(0),
    v: createGaussians(1),
  };
}

function computeLagrangeBasis(nodes, x) {
  return nodes.map((node, index) =>
    nodes.reduce(
      (product, other, k) => (k === index ? product : (product * (x - other)) / (node - other)),
      1,
    ),
  );
}

/** f at each (xs[column], ys[row]), in row-major order. */
export function evaluateGrid(frame, answer, xs, ys) {
  const { weights, u, v } = getSeparableTerms(frame, answer);
  const columns = xs.map((x) => Float64Array.from(u(x)));
  const values = new Float64Array(xs.length * ys.length);
  ys.forEach((y, row) => {
    const factors = Float64Array.from(v(y).map((value, term) => value * weights[term]));
    for (let column = 0; column < xs.length; column++) {
      const basis = columns[column];
      let total = answer.beta0;
      for (let term = 0; term < factors.length; term++) total += factors[term] * basis[term];
      values[row * xs.length + column] = total;
    }
  });
  return values;
}

export function evaluatePoints(frame, answer, points) {
  const { weights, u, v } = getSeparableTerms(frame, answer);
  return points.map(([x1, x2]) => {
    const factors = v(x2);
    return (
      answer.beta0 +
      computeDot(
        weights,
        u(x1).map((value, term) => value * factors[term]),
      )
    );
  });
}

/** ‖β‖², which for β = Σαᵢyᵢφ(xᵢ) is Σαᵢyᵢ(f(xᵢ) − β₀). */
export function computeSquaredNorm({ y }, { alpha, beta, beta0, margins }) {
  if (beta) return computeDot(beta, beta);
  return Math.max(sumValues(alpha.map((value, row) => value * (margins[row] - y[row] * beta0))), 0);
}
