"""Questions on the hard margin: a linear problem and XOR with a kernel."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from karush.display.blocks import Block, Formulas, Grid
from karush.display.drawings import Drawing
from karush.display.notation import (
    format_combination,
    format_factor,
    format_indexed,
    format_number,
    format_rows,
    format_vector,
)
from karush.formulations import MaxMargin
from karush.kernels.definitions import Polynomial
from karush.teaching.exercises.generation import (
    ExactPoint,
    RandomSource,
    generate_with_free_rows,
    to_fractions,
)
from karush.teaching.exercises.question import (
    Question,
    parse_number,
    parse_numbers,
    parse_signed_square,
    rounds_to,
    snap_to_fraction,
)

# Two points of different classes. Their opposites complete the pattern.
CORNERS = ([(1, 1), (1, -1)], [(2, 1), (2, -1)], [(1, 2), (1, -2)], [(1, 0), (0, 1)], [(2, 0), (0, 2)])
NEW_POINTS = ((3, 1), (1, 3), (-3, 1), (-1, 3), (3, 2), (2, -3), (-3, -2), (4, 1))


class MarginQuestion(Question):
    """Find the hard margin of five points."""

    kind = "margin"
    title = "Find the margin"

    def __init__(self, rng: RandomSource) -> None:
        self.problem = MaxMargin(squared=True)
        self.point = generate_with_free_rows(rng, math.inf, tie=rng.choose_one((True, False, False)))
        p = self.point
        self.square = Fraction(sum(p.beta**2))
        margin = f"sqrt({1 / self.square})" if (root := _get_exact_root(1 / self.square)) is None else root
        self.answer = {"beta": list(p.beta), "beta0": p.beta0, "margin": margin, "alpha": list(p.alpha)}

    def _build_statement(self) -> Iterator[Block]:
        yield "The hard-margin SVM minimises $½‖β‖²$ subject to $yᵢ(β₀ + βᵀxᵢ) ≥ 1$. Draw these points."
        yield self._tabulate_rows()
        yield (
            "Find $β$ and $β₀$; the margin $M$, which is the distance from the boundary to the nearest "
            "point; and multipliers $αᵢ$ that prove your answer optimal."
        )

    def _build_solution(self) -> Iterator[Block]:
        p = self.point
        support = np.flatnonzero(p.alpha)
        boundary, *margins = ((float(p.beta0 - f), float(p.beta[0]), float(p.beta[1])) for f in (0, 1, -1))
        yield Drawing(p.X.tolist(), p.y.tolist(), boundary, margins)
        yield (
            "The points with $yᵢ = +1$ are filled. The drawing suggests that the margins pass through "
            f"{format_rows(support)}. There $f(xᵢ) = yᵢ$:"
        )
        symbols = [format_indexed("β", j) for j in range(3)]
        yield Formulas(
            [
                f"{format_combination(zip([1, *p.X[i]], symbols, strict=True))} = {format_number(p.y[i])}"
                for i in support
            ]
        )
        root = _get_exact_root(1 / self.square)
        margin = (
            f"√({format_number(1 / self.square)}) ≈ {format_number(self.square**-0.5)}"
            if root is None
            else format_number(root)
        )
        yield (
            f"So $β = {format_vector(p.beta)}$ and $β₀ = {format_number(p.beta0)}$. Then "
            f"$‖β‖² = {format_number(self.square)}$ and $M = 1/‖β‖ = {margin}$. Solving $β = Σ αᵢyᵢxᵢ$ and "
            "$Σ αᵢyᵢ = 0$ on the same rows gives $α$:"
        )
        yield self._tabulate_rows(m=p.m, alpha=p.alpha)
        yield Formulas([self._format_beta_sum(), self._format_balance_sum()])
        yield "Every $mᵢ = yᵢf(xᵢ)$ is at least 1, no $αᵢ$ is negative, and $αᵢ > 0$ only where $mᵢ = 1$."
        if np.count_nonzero(p.m == 1) > len(support):
            yield "A fourth row lies on the margin, so other multipliers are right too."

    def _check_margin(self, given: object) -> str:
        square = parse_signed_square("margin", given)

        def matches_square(target: Fraction) -> bool:
            if "sqrt" in str(given) or "√" in str(given):
                return square == target
            value = parse_numbers("margin", given, 1)[0]
            return value > 0 and (
                snap_to_fraction(value) ** 2 == target or rounds_to(math.sqrt(target), value)
            )

        messages = [
            (1 / self.square, ""),
            (4 / self.square, "This is the full width between the margins. $M$ is half of it."),
            (self.square, "This is $‖β‖$. The margin is $M = 1/‖β‖$."),
            (1 / self.square**2, "This is $1/‖β‖²$. Take its square root."),
        ]
        default = "It is not $1/‖β‖$ for the optimal $β$. Give a root such as 1/sqrt(3), or three decimals."
        return next((text for target, text in messages if matches_square(target)), default)


def _get_exact_root(square: Fraction) -> Fraction | None:
    root = Fraction(math.isqrt(square.numerator), math.isqrt(square.denominator))
    return root if root**2 == square else None


class XorQuestion(Question):
    """A quadratic kernel on four points that no line separates."""

    kind = "xor"
    title = "A kernel on XOR"

    def __init__(self, rng: RandomSource) -> None:
        corners = np.array(rng.choose_one(CORNERS))
        order = rng.permute_items(range(4))
        X = np.r_[corners, -corners][order]
        y = np.array([1, -1, 1, -1])[order] * rng.choose_one((-1, 1))
        self.coef0 = rng.choose_one((0, 1, 1, 2))
        self.z = np.array(rng.choose_one(NEW_POINTS))
        kernel = Polynomial(degree=2, coef0=self.coef0)
        self.problem = MaxMargin(squared=True, kernel=kernel)
        self.K = np.rint(kernel(X)).astype(int)
        self.kernel_at_z = to_fractions(np.rint(kernel(X, [self.z])[:, 0]))
        self.row_sum = int(y[0] * self.K[0] @ y)
        alpha = to_fractions([Fraction(1, self.row_sum)] * 4)
        self.point = ExactPoint(X, y, alpha, to_fractions([]), Fraction(0))
        self.answer = {"alpha": list(alpha), "beta0": Fraction(0), "f": (alpha * y) @ self.kernel_at_z}

    @property
    def proved(self) -> bool:
        f = self.proof.beta0 + (to_fractions(self.proof.alpha) * self.y) @ self.kernel_at_z
        return super().proved and f == self.answer["f"]

    def _build_statement(self) -> Iterator[Block]:
        base = format_combination([(self.coef0, ""), (1, "xᵀz")])
        yield (
            f"No line separates these points. With the kernel $K(x, z) = ({base})²$, the hard margin's "
            "dual maximises $Σ αᵢ − ½ ΣᵢΣⱼ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)$ subject to $αᵢ ≥ 0$ and $Σ αᵢyᵢ = 0$."
        )
        yield self._tabulate_rows()
        yield (
            "Write down the matrix $K(xᵢ, xⱼ)$. Find optimal multipliers $αᵢ$ and $β₀$, and evaluate "
            f"$f(z) = β₀ + Σ αᵢyᵢK(xᵢ, z)$ at $z = {format_vector(self.z)}$."
        )

    def _build_solution(self) -> Iterator[Block]:
        a = self.point.alpha[0]
        f = self.answer["f"]
        rows = [
            [str(i), *(f"${format_number(k)}$" for k in (*self.K[i], self.kernel_at_z[i]))] for i in range(4)
        ]
        yield Grid(["row", *(f"$K(xᵢ, x{j})$" for j in "₀₁₂₃"), "$K(xᵢ, z)$"], rows)
        yield (
            "By symmetry, try the same multiplier $a$ for every row, which makes $Σ αᵢyᵢ = 0$. In every "
            f"row $Σⱼ yᵢyⱼK(xᵢ, xⱼ) = {self.row_sum}$, and $a > 0$ puts every row on the margin:"
        )
        yield Formulas([f"{self.row_sum}·a + β₀ = 1", f"{self.row_sum}·a − β₀ = 1"])
        yield (
            f"So $β₀ = 0$ and every $αᵢ = {format_number(a)}$, and all the KKT conditions hold. At "
            "the new point,"
        )
        terms = format_combination((k, "") for k in self.y * self.kernel_at_z)
        yield Formulas([f"f(z) = {format_factor(a)}·({terms}) = {format_number(f)}"])
        if not self.coef0:
            yield (
                "This kernel cannot tell $x$ from $−x$, so any $α ≥ 0$ with the sum "
                f"${format_number(2 * a)}$ "
                "in each class is right."
            )

    def _check_f(self, given: object) -> str:
        value = parse_number("f", given)
        expected = self.answer["f"]
        if value != expected and value == self.point.alpha @ self.kernel_at_z:
            return "This is $Σ αᵢK(xᵢ, z)$. Each term needs its label $yᵢ$."
        if value != expected and value == -expected:
            return "The sign is wrong: $f$ is positive on the side of the class $y = +1$."
        return "" if value == expected else "It is not $β₀ + Σ αᵢyᵢK(xᵢ, z)$ at the optimum."
