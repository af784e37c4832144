import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from karush.display.algebra.constraints import format_constraint
from karush.display.algebra.printer import Printer
from karush.display.algebra.symbols import SymbolTable

x = cp.Variable(3, name="x")
X = cp.Variable((3, 3), name="X")
xi = cp.Variable(6, name="xi")
A = np.random.default_rng(0).normal(size=(6, 3))
b = np.arange(6.0)
Q = A.T @ A
y = np.array([1, -1, 1, 1, -1, -1])
FORMULAS = {
    "½‖Ax − b‖₂² + 2‖x‖₁": cp.sum_squares(A @ x - b) / 2 + 2 * cp.norm1(x),
    "xᵀQx − xᵀQ⁻¹x": cp.quad_form(x, Q) - cp.quad_form(x, np.linalg.inv(Q)),
    "Σᵢ max(1 − yᵢ(Ax)ᵢ, 0)": cp.sum(cp.pos(1 - cp.multiply(y, A @ x))),
    "x₁ − 2x₃": np.array([1, 0, -2]) @ x,
    "‖Ax‖∞ + ‖Aᵀξ‖₂": cp.norm_inf(A @ x) + cp.norm(sp.csr_array(A.T) @ xi),
    "−Σᵢ xᵢ log(xᵢ)": cp.sum(cp.entr(x)),
    "λ_min(X) + log det(X)": cp.lambda_min(X) + cp.log_det(X),
    "‖x₂:₃ − x₁:₂‖₁": cp.tv(x),
    "(1, 3)x₁ + (2, 4)x₃": np.array([[1, 2], [3, 4]]) @ cp.hstack([x[0], x[2]]),
    "3(x₁ − 1)²": 3 * (x[0] - 1) ** 2,
    "1/(x₁ + x₂)": cp.inv_pos(x[0] + x[1]),
    "sum_largest(x, 2)": cp.sum_largest(x, 2),
}


def create_printer():
    return Printer(SymbolTable([x, X, xi], {}))


@pytest.mark.parametrize("expected", FORMULAS)
def test_expression_has_its_textbook_notation(expected):
    assert create_printer().format_term(FORMULAS[expected]).math == expected


def test_constraint_has_its_variables_on_the_left():
    assert format_constraint(create_printer(), cp.multiply(y, A @ x) >= 1) == "y∘(Ax) ≥ 1"
    assert format_constraint(create_printer(), X >> 0) == "X ⪰ 0"


def test_entry_of_a_small_system_is_written_out():
    constraint = np.array([[1, 2, 0], [3, 0, -1]]) @ x <= [4, 5]
    assert format_constraint(create_printer(), constraint, (1,)) == "3x₁ − x₃ ≤ 5"
