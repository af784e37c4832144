"""Expressions as short text in CVXPY's syntax, with a symbol for each large constant."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.constraints import Equality, Inequality

from karush.core.arrays import is_sparse, to_dense
from karush.duality.generic.expressions import is_numeric, is_positive_part
from karush.duality.generic.naming import get_variable_names

MAX_INLINE_ENTRIES = 4
MAX_LINE_LENGTH = 48
MAX_ITEM_COUNT = 12  # of the terms of a sum, the arguments of an atom, and the constraints


class ExpressionFormatter:
    """`names` is by variable id. With `show_shapes`, a large constant is written as its shape."""

    def __init__(self, names: dict[int, str], show_shapes: bool = False) -> None:
        self.names = names
        self.show_shapes = show_shapes
        self.symbols: dict[int, tuple[str, Any]] = {}  # by the id() of the constant

    def format_constraint(self, constraint: Any) -> str:
        texts = [self.format_expression(arg) for arg in constraint.args]
        if isinstance(constraint, Inequality):
            return " >= ".join(texts[::-1]) if constraint.args[0].is_constant() else " <= ".join(texts)
        if isinstance(constraint, Equality):
            return " == ".join(texts)
        if isinstance(constraint, cp.SOC):
            axis = f", axis={constraint.axis}" if constraint.args[1].ndim > 1 else ""
            return f"norm({texts[1]}{axis}) <= {texts[0]}"
        return f"{texts[0]} >> 0" if isinstance(constraint, cp.PSD) else self._format_call(constraint, texts)

    def format_expression(self, node: Any) -> str:
        node = _strip_wrappers(node)
        args = node.args
        match node:
            case cp.Variable():
                return self.names.get(node.id, node.name())
            case cp.Parameter() if node.name() != f"{cp.settings.PARAM_PREFIX}{node.id}":
                return node.name()
            case cp.Parameter():
                return self._get_symbol(node, "p")
            case cp.Constant():
                return self._format_constant(node)
            case AddExpression():
                terms = [self.format_expression(arg) for arg in args[:MAX_ITEM_COUNT]]
                return " + ".join(terms + ["..."] * (len(args) > len(terms))).replace("+ -", "- ")
            case NegExpression():
                return "-" + self._format_operand(args[0], AddExpression | NegExpression)
            case cp.multiply() if all(_strip_wrappers(arg).size > 1 for arg in args):
                return f"multiply({self.format_expression(args[0])}, {self.format_expression(args[1])})"
            case MulExpression() | DivExpression():
                left = self._format_operand(args[0], AddExpression)
                right = self._format_operand(args[1], AddExpression | DivExpression | MulExpression)
                return f"{left} {node.OP_NAME} {right}"
            case cp.transpose() if node.axes is None:
                return self._format_operand(args[0]) + ".T"
            case index():
                return f"{self._format_operand(args[0])}[{self._format_key(node.get_data()[1])}]"
            case special_index():
                return f"{self._format_operand(args[0])}[{self._format_key(node.key)}]"
            case cp.Constraint():
                return self.format_constraint(node)
            case cp.Problem():
                return self.format_expression(node.objective.expr)
        return self._format_call(node, [self.format_expression(arg) for arg in args[:MAX_ITEM_COUNT]])

    def _format_operand(self, node: Any, enclosed: Any = None) -> str:
        """The node, in parentheses if it has one of the `enclosed` types: by default, any operator."""
        enclosed = enclosed or AddExpression | NegExpression | MulExpression | DivExpression
        text = self.format_expression(node)
        is_call = isinstance(_strip_wrappers(node), cp.multiply) and text.startswith("multiply(")
        return f"({text})" if isinstance(_strip_wrappers(node), enclosed) and not is_call else text

    def _format_call(self, node: Any, texts: list[str]) -> str:
        name = type(node).__name__ if isinstance(node, cp.Constraint) else get_atom_name(node)
        texts = (
            texts[:1] if name in ("pos", "sum_squares") else texts + ["..."] * (len(node.args) > len(texts))
        )
        if name in ("power", "pnorm"):
            texts.append(
                self.format_expression(cp.Expression.cast(node.p if name == "power" else float(node.p)))
            )
        if name == "reshape":
            texts += [str(node.shape), repr(node.order)]
        if getattr(node, "axis", None) is not None and any(arg.ndim > 1 for arg in node.args):
            texts.append(f"axis={node.axis}")
        return f"{name}({', '.join(texts)})"

    def _format_key(self, key: Any) -> str:
        if isinstance(key, tuple):
            return ", ".join(map(self._format_key, key))
        if isinstance(key, slice):
            bounds = ["" if bound is None else str(bound) for bound in (key.start, key.stop, key.step)]
            return ":".join(bounds).removesuffix(":")
        return (
            str(np.asarray(key).tolist())
            if np.size(key) <= MAX_INLINE_ENTRIES
            else f"<{np.size(key)} indices>"
        )

    def _format_constant(self, constant: Any) -> str:
        if constant._name:
            return constant._name
        if constant.size <= MAX_INLINE_ENTRIES:
            style: Any = {"all": "{:.6g}".format}
            value = np.asarray(to_dense(constant.value))
            return np.array2string(value, separator=", ", formatter=style).replace("\n", "")
        return self._get_symbol(constant, "A" if constant.ndim > 1 else "c")

    def _get_symbol(self, leaf: Any, letter: str) -> str:
        if self.show_shapes:
            return f"<{'×'.join(map(str, leaf.shape))}>" if leaf.shape else letter
        number = 1 + sum(symbol[0] == letter for symbol, _ in self.symbols.values())
        return self.symbols.setdefault(id(leaf), (f"{letter}{number}", leaf))[0]


def get_atom_name(atom: Any) -> str:
    """The name of the function by which a user would write the atom."""
    if is_positive_part(atom):
        return "pos"
    if isinstance(atom, Power):
        return {2: "square", 0.5: "sqrt", -1: "inv_pos"}.get(atom.p_used, "power")
    if isinstance(atom, cp.quad_over_lin) and is_numeric(atom.args[1]) and atom.args[1].value == 1:
        return "sum_squares"
    if isinstance(atom, Pnorm):
        return "norm" if atom.p == 2 else "pnorm"
    name = type(atom).__name__.removesuffix("Approx").removesuffix("Atom")
    return {"QuadForm": "quad_form", "GeoMean": "geo_mean", "MatrixFrac": "matrix_frac"}.get(
        name, name.lower()
    )


def format_briefly(node: cp.Constraint | cp.Expression, names: dict[int, str]) -> str:
    """A constraint or an expression in one short line that needs no legend."""
    text = ExpressionFormatter(names, show_shapes=True).format_expression(node)
    return text if len(text) <= MAX_LINE_LENGTH else text[: MAX_LINE_LENGTH - 3] + "..."


def format_problem(problem: cp.Problem) -> str:
    formatter = ExpressionFormatter(get_variable_names(problem))
    lines = [f"{problem.objective.NAME:<12}{formatter.format_expression(problem.objective.expr)}"]
    constraints = problem.constraints[:MAX_ITEM_COUNT]
    texts = [formatter.format_constraint(constraint) for constraint in constraints]
    width = min(max(map(len, texts), default=0), MAX_LINE_LENGTH)
    rows = [f"{text:<{width}}  ({c.label})" for text, c in zip(texts, constraints, strict=True)]
    if omitted_count := len(problem.constraints) - len(rows):
        rows.append(f"and {omitted_count} more constraints")
    lines += _indent_rows("subject to", rows)
    variables = [f"{v.name()} {_format_shape(v)}".strip() for v in problem.variables()]
    variables[MAX_ITEM_COUNT:] = ["..."] * (len(variables) > MAX_ITEM_COUNT)
    symbols = [
        f"{symbol} {_format_shape(constant)}".strip() for symbol, constant in formatter.symbols.values()
    ]
    for heading, items in (("variables", variables), ("constants", symbols)):
        lines += _indent_rows(heading, [", ".join(items)] if items else [])
    return "\n".join(lines)


def _indent_rows(heading: str, rows: list[str]) -> list[str]:
    return [f"{'' if position else heading:<12}{row}" for position, row in enumerate(rows)]


def _format_shape(leaf: Any) -> str:
    storage = ", sparse" if isinstance(leaf, cp.Constant) and is_sparse(leaf.value) else ""
    return f"({'×'.join(map(str, leaf.shape))}{storage})" if leaf.shape else ""


def _strip_wrappers(node: Any) -> Any:
    while isinstance(node, Promote | Wrap) or (isinstance(node, cp.reshape) and node.size == 1):
        node = node.args[0]
    return node
