"""The notation of each CVXPY atom. One without a notation of its own is written as a function."""

from collections.abc import Callable
from fractions import Fraction

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.unary_operators import NegExpression

from karush.display.algebra.terms import (
    MAX_LISTED,
    Node,
    Precedence,
    Term,
    add_summands,
    apply_function,
    divide_terms,
    format_array,
    format_scalar,
    format_subscript,
    join_arguments,
    multiply_terms,
    raise_term,
    transpose_term,
)
from karush.display.blocks import Math
from karush.display.templates import build_math, format_words, join_math

ONE = format_scalar(1)
FUNCTION_NAMES: dict[str, str] = {
    "maximum": "max",
    "minimum": "min",
    "Trace": "tr",
    "diag_vec": "diag",
    "diag_mat": "diag",
    "Prod": "prod",
    "Pnorm": "norm",
    "Concatenate": "concatenate",
    "SuppFuncAtom": "support",
    "HuberPerspectiveAtom": "huber",
    "PartialProblem": "partial_optimize",
    "GeoMean": "geo_mean",
    "log_det": Math("log det", r"\operatorname{log\,det}"),
    "lambda_max": Math("λ_max", r"\lambda_{\max}"),
    "sigma_max": Math("σ_max", r"\sigma_{\max}"),
}
NORM_SUBSCRIPTS = {"norm1": "1", "norm_inf": "∞", "normNuc": "*"}


def format_elementwise(node: Node, arguments: list[Term]) -> tuple[float, Term]:
    """The coefficient and the term of an atom that acts entry by entry."""
    if isinstance(node, cp.entr):
        return -1.0, _multiply_entries(node, arguments[0], apply_function("log", arguments[0]))
    return 1.0, _format_scalar_function(node, arguments)


def _format_scalar_function(node: Node, arguments: list[Term]) -> Term:
    x = arguments[0]
    match name := _get_atom_name(node):
        case "abs":
            return Term(Math(f"|{x.math}|", rf"\lvert {x.math.tex}\rvert"))
        case "Power":
            return _format_power(x, _get_exponent(node))
        case "log1p":
            return apply_function("log", add_summands([(1, ONE), (1, x)]))
        case "logistic":
            return apply_function("log", add_summands([(1, ONE), (1, apply_function("exp", x))]))
        case "xexp":
            return _multiply_entries(node, x, apply_function("exp", x))
        case "rel_entr" | "kl_div":
            y = arguments[1]
            entropy = _multiply_entries(node, x, apply_function("log", divide_terms(x, y)))
            return entropy if name == "rel_entr" else add_summands([(1, entropy), (-1, x), (1, y)])
        case "HuberAtom":
            return apply_function("huber", x, Term(format_array(node.M.value)))
    return apply_function(FUNCTION_NAMES.get(name, name), *arguments)


def format_atom(node: Node, format_argument: Callable[..., Term]) -> tuple[float, Term]:
    """The coefficient and the term of an atom that does not act entry by entry."""
    name = _get_atom_name(node)
    args = node.args
    if name in ("indicator", "PartialProblem"):  # their arguments are constraints or a problem
        variables = map(format_argument, node.variables()[: MAX_LISTED + 1])
        return 1.0, apply_function(FUNCTION_NAMES.get(name, name), *variables)
    if name == "PerspectiveAtom":
        return 1.0, apply_function("perspective", format_argument(node.f), format_argument(args[0]))
    if name == "lambda_max" and isinstance(args[0], NegExpression):
        return -1.0, apply_function(Math("λ_min", r"\lambda_{\min}"), format_argument(args[0].args[0]))
    if name == "QuadForm":
        x = format_argument(args[0])
        return 1.0, multiply_terms(multiply_terms(transpose_term(x), format_argument(args[1], "QPR")), x)
    is_flattened = isinstance(args[0], cp.reshape) and args[0].ndim == 1 and args[0].args[0].ndim == 2
    if name == "Pnorm" and is_flattened and _get_exponent(node) == 2:
        return 1.0, _format_norm(format_argument(args[0].args[0]), "F")

    arguments = [format_argument(arg) for arg in args[: MAX_LISTED + 1]]
    is_total = getattr(node, "axis", None) is None or (args[0].ndim == 1 and node.size == 1)
    if name == "quad_over_lin" and is_total:
        base = (
            arguments[0]
            if args[0].size == 1
            else _format_norm(arguments[0], "2F"[min(args[0].shape[1:] or [1]) > 1])
        )
        if type(args[1]) is cp.Constant and (divisor := np.asarray(args[1].value).item()) > 0:
            return 1 / divisor, raise_term(base, 2)
        return 1.0, divide_terms(raise_term(base, 2), arguments[1])
    if is_total and (term := _format_notation(name, node, arguments)):
        return 1.0, term
    return 1.0, apply_function(FUNCTION_NAMES.get(name, name), *arguments, *_format_settings(name, node))


def _format_notation(name: str, node: Node, arguments: list[Term]) -> Term | None:
    x = arguments[0]
    is_matrix = node.args[0].ndim > 1 and node.args[0].size > max(node.args[0].shape)
    match name:
        case "norm1" | "norm_inf" | "Pnorm":  # of a matrix, these are norms of its entries
            subscript = NORM_SUBSCRIPTS.get(name) or str(_get_exponent(node))
            return _format_norm(apply_function("vec", x) if is_matrix else x, subscript)
        case "normNuc":
            return _format_norm(x, NORM_SUBSCRIPTS[name])
        case "log_sum_exp":
            body = apply_function("exp", x).math
            return apply_function("log", Term(build_math(t"Σ {body}")))
        case "MatrixFrac":
            product = multiply_terms(multiply_terms(transpose_term(x), raise_term(arguments[1], -1)), x)
            return apply_function("tr", product) if is_matrix else product
        case "tr_inv":
            return apply_function("tr", raise_term(x, -1))
        case "kron" | "conv" | "convolve":
            factors = [term.parenthesize_below(Precedence.PRODUCT) for term in arguments]
            return Term(join_math(factors, " ⊗ " if name == "kron" else " ∗ "), Precedence.SERIES)
        case "Hstack" | "Vstack":
            listed = join_arguments([term.math for term in arguments], "; " if name == "Vstack" else ", ")
            return Term(build_math(t"({listed})" if node.ndim == 1 else t"[{listed}]"))
        case "reshape" if node.ndim == 1:
            return apply_function("vec", x if node.order == "F" else transpose_term(x))
    return None


def _format_settings(name: str, node: Node) -> list[Term]:
    """The settings of an atom that are not expressions."""
    settings: list[str] = []
    if name == "Pnorm":
        settings.append(str(_get_exponent(node)))
    if name == "GeoMean" and len(set(weights := node.w)) > 1:
        settings.append(format_array(np.array(weights, dtype=float)))
    if name == "reshape":
        settings.append(" × ".join(map(str, node.shape)))
    if k := getattr(node, "k", 0):
        settings.append(format_array(k))
    if (axis := getattr(node, "axis", None)) is not None and node.args[0].ndim > 1:
        settings.append(join_math([format_words("axis"), f" = {axis}"]))
    return [Term(join_math([setting])) for setting in settings]


def _get_atom_name(node: Node) -> str:
    name = type(node).__name__.removesuffix("Approx")
    return "sum" if name == "Sum" else name


def _get_exponent(node: Node) -> float | Fraction:
    value = float(getattr(node.p, "value", node.p))
    ratio = Fraction(value).limit_denominator(12)
    return ratio if float(ratio) == value else value


def _format_power(base: Term, exponent: float | Fraction) -> Term:
    if exponent == -1:
        return divide_terms(ONE, base)
    if exponent == 0.5:
        text = f"√{base.parenthesize_below(Precedence.INDEXED)}"
        return Term(Math(text, rf"\sqrt{{{base.math.tex}}}"), Precedence.PRODUCT)
    return base if exponent == 1 else raise_term(base, exponent)


def _format_norm(x: Term, subscript: str) -> Term:
    suffix = (
        format_subscript(subscript) if subscript.isdigit() else Math(f"_({subscript})", f"_{{{subscript}}}")
    )
    special = {"∞": Math("∞", r"_{\infty}"), "*": Math("_*", r"_{\ast}"), "F": Math("_F", "_{F}")}
    return Term(build_math(t"‖{x.math}‖{special.get(subscript, suffix)}"), Precedence.INDEXED)


def _multiply_entries(node: Node, left: Term, right: Term) -> Term:
    if node.size == 1 or left.precedence == Precedence.INDEXED:
        return multiply_terms(left, right)
    factors = [left.parenthesize_below(Precedence.PRODUCT), right.math]
    return Term(join_math(factors, "∘"), Precedence.ELEMENTWISE)
