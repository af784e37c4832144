"""Random DCP problems that are bounded and have a strictly feasible point."""

import math
from contextlib import suppress

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

SHAPES = [(), (1,), (3,), (4,), (2, 3), (3, 3), (3, 1), (2, 2, 2)]


class ProblemGenerator:
    """The variables hold an interior point while the problem is built, so that domains can be met."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.variables = [self.draw_variable() for _ in range(self.rng.integers(1, 4))]
        self.shared = []

    def choose_item(self, items):
        return items[self.rng.integers(len(items))]

    def call_one(self, *functions):
        return self.choose_item(functions)()

    def draw_variable(self):
        shape = self.choose_item(SHAPES)
        value = self.rng.uniform(0.2, 1, shape)
        options = [{}, {}, {"nonneg": True}, {"nonpos": True}, {"bounds": [-1, 2]}]
        if shape:
            options.append({"bounds": [np.where(self.rng.random(shape) < 0.5, -np.inf, 0.1), np.inf]})
        if shape == (3, 3):
            options += [{"symmetric": True}, {"PSD": True}, {"NSD": True}] * 2
            value = value @ value.T / 4 + np.eye(3) / 2
        attributes = self.choose_item(options)
        sign = -1 if {"nonpos", "NSD"} & set(attributes) else 1
        return cp.Variable(shape, value=sign * value, **attributes)

    def draw_constant(self, shape, is_positive=False):
        value = self.rng.uniform(0.3, 1.5, shape) if is_positive else self.rng.normal(size=shape)
        if self.rng.random() < 0.15:
            return cp.Parameter(shape, value=value, nonneg=is_positive)
        if self.rng.random() < 0.15 and len(shape) == 2 and not is_positive:
            return cp.Constant(sp.csr_array(value * (value > -0.3)))
        return cp.Constant(value)

    def fit_shape(self, expression, shape):
        """An increasing linear function of the expression, with the given shape."""
        size = math.prod(shape)
        if expression.shape == shape:
            return expression
        if expression.size == size:
            return cp.reshape(expression, shape, order=self.choose_item("CF"))
        if expression.size == 1:
            return cp.sum(expression) + np.zeros(shape)
        vector = cp.vec(expression, order=self.choose_item("CF"))
        return self.fit_shape(
            self.call_one(
                lambda: vector[self.rng.integers(vector.size, size=size)],
                lambda: self.draw_constant((size, vector.size), True) / vector.size @ vector,
                lambda: vector[:size] if size < vector.size else cp.hstack([vector, vector[::-1]]),
            ),
            shape,
        )

    def rearrange_entries(self, e):
        """An increasing affine atom."""
        axis = int(self.rng.integers(e.ndim)) if e.ndim else None
        options = [lambda: e, lambda: cp.sum(e), lambda: e / self.draw_constant(e.shape, True)]
        if e.ndim:
            options += [
                lambda: cp.sum(e, axis=axis, keepdims=self.choose_item([True, False])),
                lambda: cp.cumsum(e, axis),
                lambda: e[::-1],
                lambda: e[0],
                lambda: e.T,
                lambda: cp.concatenate([e, 2 * e], axis),
                lambda: cp.multiply(e, self.draw_constant(e.shape[-1:], True)),
                lambda: e @ self.draw_constant((e.shape[-1], 2), True),
                lambda: e @ self.draw_constant(e.shape[-1:], True),
            ]
        if e.ndim == 1:
            options += [lambda: cp.diag(e), lambda: cp.vstack([e, e[::-1]]), lambda: cp.convolve([1, 0.5], e)]
            options += [lambda: e + np.ones((2, 1))]
        if e.ndim >= 2:
            options += [lambda: self.draw_constant((2, e.shape[-2]), True) @ e]
        if e.ndim == 2:
            options += [lambda: cp.kron(np.array([[1, 0.5]]), e), lambda: cp.kron(e, np.array([[1], [0.5]]))]
        if e.ndim == 2 and e.shape[0] == e.shape[1] > 1:
            options += [lambda: cp.trace(e), lambda: cp.diag(e, 1), lambda: cp.upper_tri(e)]
        return self.call_one(*options)

    def draw_affine(self, depth=2):
        if depth == 0 or self.rng.random() < 0.25:
            return self.choose_item(self.variables)
        e = self.draw_affine(depth - 1)
        return self.call_one(
            lambda: self.rearrange_entries(e),
            lambda: self.rearrange_entries(e),
            lambda: e - self.draw_constant(e.shape),
            lambda: cp.multiply(self.draw_constant(e.shape), e),
            lambda: self.draw_constant((3, e.size)) @ cp.vec(e, order="F") + self.draw_constant(()),
            lambda: e - self.fit_shape(self.draw_affine(depth - 1), e.shape),
            lambda: -2 * e,
        )

    def shift_positive(self, e):
        return e + np.maximum(0.5 - np.reshape(cp.Constant(e.value).value + np.zeros(e.shape), e.shape), 0)

    def draw_atom(self):
        """A convex atom of an affine expression."""
        e = self.draw_affine() + 0.0
        e = e if e.size <= 9 else self.fit_shape(e, (4,))
        vector = cp.vec(e, order="C")
        positive = self.shift_positive(vector)
        matrix = self.fit_shape(e, (2, 2))
        symmetric = (matrix + matrix.T) / 2
        definite = symmetric + (np.abs(symmetric.value).sum() + 1) * np.eye(2)
        axis = int(self.rng.integers(2)) if e.ndim == 2 else None
        factor = self.rng.normal(size=(self.choose_item([2, 12]), e.size))
        return self.call_one(
            lambda: cp.square(e),
            lambda: cp.sum_squares(e, axis=axis),
            lambda: cp.abs(e),
            lambda: cp.pos(e),
            lambda: cp.neg(e),
            lambda: cp.norm1(e, axis=axis),
            lambda: cp.norm_inf(e, axis=axis),
            lambda: cp.pnorm(e, 2, axis=axis),
            lambda: cp.norm(vector) ** 2,
            lambda: cp.pnorm(vector, self.choose_item([1.5, 3]), approx=self.choose_item([True, False])),
            lambda: cp.huber(e, 0.4),
            lambda: cp.max(e, axis=axis),
            lambda: -cp.min(e, axis=axis, keepdims=True),
            lambda: cp.maximum(e, self.fit_shape(self.draw_affine(), e.shape)),
            lambda: cp.maximum(0.3, e, -e),
            lambda: cp.exp(e / 3),
            lambda: cp.logistic(e),
            lambda: cp.log_sum_exp(e, axis=axis),
            lambda: cp.sum_largest(vector, min(1.5, e.size)),
            lambda: cp.quad_form(vector, factor.T @ factor / len(factor), assume_PSD=True),
            lambda: cp.quad_over_lin(e, self.shift_positive(cp.sum(self.draw_affine()))),
            lambda: -cp.log(positive),
            lambda: -cp.entr(positive),
            lambda: -cp.sqrt(positive),
            lambda: cp.inv_pos(positive),
            lambda: cp.power(positive, self.choose_item([1.5, 3, 2.5, -0.5])),
            lambda: cp.power(e / 2, 4),
            lambda: cp.kl_div(positive, self.draw_constant(positive.shape, True)),
            lambda: cp.rel_entr(positive, positive[::-1] + 1),
            lambda: -cp.geo_mean(cp.hstack([positive[:2], 1])),
            lambda: -cp.harmonic_mean(positive),
            lambda: cp.lambda_max(symmetric),
            lambda: cp.normNuc(matrix),
            lambda: cp.sigma_max(matrix),
            lambda: -cp.log_det(definite),
            lambda: cp.matrix_frac(matrix[0], definite),
        )

    def draw_convex(self, depth=2):
        if self.shared and self.rng.random() < 0.1:
            return self.choose_item(self.shared)
        if depth == 0 or self.rng.random() < 0.35:
            self.shared.append(self.draw_atom())
            return self.shared[-1]
        e = self.draw_convex(depth - 1)
        e = e if e.size <= 9 else self.fit_shape(e, (4,))
        small = e / (1 + np.abs(e.value).max())
        nonnegative = small if e.is_nonneg() else cp.pos(small)
        return self.call_one(
            lambda: self.rearrange_entries(e),
            lambda: self.rearrange_entries(e),
            lambda: e + self.fit_shape(self.draw_convex(depth - 1), e.shape),
            lambda: e + self.fit_shape(self.draw_affine(), e.shape),
            lambda: cp.multiply(self.draw_constant(e.shape, True), e),
            lambda: cp.multiply(e, self.rng.integers(2, size=e.shape)),
            lambda: cp.maximum(e, self.fit_shape(self.draw_convex(depth - 1), e.shape)),
            lambda: self.choose_item([cp.exp, cp.logistic, cp.log_sum_exp, cp.max, cp.pos])(small),
            lambda: self.choose_item([cp.square, cp.sum_squares, cp.pnorm, cp.huber, cp.norm1])(nonnegative),
            lambda: -self.choose_item([cp.log, cp.sqrt, cp.log1p])(self.shift_positive(-e)),
            lambda: cp.inv_pos(self.shift_positive(-e)),
        )

    def draw_constraint(self):
        convex = self.draw_convex(1)
        affine = self.draw_affine()
        vector = self.fit_shape(affine, (3,))
        matrix = self.fit_shape(affine, (2, 2))
        row = self.rng.normal(size=3) @ vector
        return self.call_one(
            lambda: convex <= convex.value + 0.3,
            lambda: -convex >= -np.max(convex.value) - 0.3,
            lambda: self.shift_positive(affine) >= 0,
            lambda: vector <= vector.value + np.array([0.2, np.inf, 0.1]),
            lambda: row == row.value,
            lambda: cp.SOC(self.shift_positive(row) + np.linalg.norm(vector.value), vector),
            lambda: cp.ExpCone(
                row - row.value,
                self.shift_positive(vector[0]),
                vector[1] + 5 + 2 * np.abs(vector.value).sum(),
            ),
            lambda: matrix + (np.abs(matrix.value).sum() + 0.1) * np.eye(2) >> 0,
        )

    def draw_problem(self):
        objective = sum(cp.sum(self.draw_convex()) for _ in range(self.rng.integers(1, 3)))
        constraints = [self.draw_constraint() for _ in range(self.rng.integers(3))]
        for variable in self.variables:
            objective += cp.sum(cp.multiply(self.rng.normal(size=variable.shape), variable))
            constraints += self.call_one(
                lambda x=variable: [x <= 3, x >= -3],
                lambda x=variable: [cp.sum_squares(x) <= 4 * x.size],
                lambda x=variable: [cp.abs(x) <= 3],
            )
        sense = self.call_one(lambda: cp.Minimize(objective), lambda: cp.Maximize(-objective))
        return cp.Problem(sense, constraints)


def generate_problem(seed):
    generator = ProblemGenerator(seed)
    while True:
        with suppress(ValueError):  # CVXPY cannot evaluate some atoms of sparse values
            return generator.draw_problem()
