"""The problem, its Lagrangian, its dual function and its dual, in symbols."""

from collections.abc import Iterator, Sequence

import cvxpy as cp
import scipy.sparse as sp

from karush.core.arrays import is_sparse, to_dense
from karush.core.errors import UnsupportedProblemError
from karush.display.algebra.constraints import (
    format_cone,
    format_cone_point,
    format_constraint,
    format_function,
)
from karush.display.algebra.printer import ONES, format_inner_product
from karush.display.algebra.problem import ProblemNotation
from karush.display.algebra.symbols import Symbol
from karush.display.algebra.terms import (
    ELLIPSIS,
    Summand,
    add_summands,
    format_array,
    format_operator,
    index_term,
    join_arguments,
    multiply_terms,
)
from karush.display.blocks import Block, Formulas, Grid, Heading, InlineText, Math, Verbatim
from karush.display.templates import align_formulas, build_math, build_paragraph, format_words, join_math
from karush.duality.generic.dualization.api import dualize
from karush.duality.generic.dualization.result import Dual
from karush.teaching.explanation.problem.context import MAX_FORMULAS, ProblemContext

LINE_LENGTH = 70
MAX_LEGEND_ROWS = 16
MAX_LEGEND_SIZE = 16  # entries of a constant whose value is listed


def explain_problem(context: ProblemContext) -> Iterator[Block]:
    notation = context.notation
    yield Heading("The problem")
    yield _format_program(
        notation, context.problem, [term.math for term in notation.multipliers[:MAX_FORMULAS]]
    )
    symbols = [*notation.symbols.displayed.values(), *notation.symbols.constants]
    yield build_legend(symbols[:MAX_LEGEND_ROWS])


def _format_program(notation: ProblemNotation, problem: cp.Problem, tags: Sequence[Math]) -> Formulas:
    """`tags` are the multipliers of the first constraints."""
    sense = "maximise" if isinstance(problem.objective, cp.Maximize) else "minimise"
    lines = _wrap_sum(notation.expand_sum(problem.objective.expr))
    rows: list[list[str]] = [[format_words(sense * (i == 0)), line, ""] for i, line in enumerate(lines)]
    constraints = [*problem.constraints, *(bound for v in problem.variables() for bound in v.domain)]
    for index, constraint in enumerate(constraints[:MAX_FORMULAS]):
        tag = build_math(t"({tags[index]})") if index < len(tags) else ""
        rows.append([format_words("subject to" * (index == 0)), format_constraint(notation, constraint), tag])
    if len(constraints) > MAX_FORMULAS:
        rows.append(["", format_words(f"and {len(constraints) - MAX_FORMULAS:,} more constraints"), ""])
    return align_formulas(rows)


def _wrap_sum(summands: Sequence[Summand]) -> list[Math]:
    """A sum in lines, each of which after the first starts with its sign."""
    groups: list[list[Summand]] = [[]]
    for summand in (summand for summand in summands if summand[0] != 0):
        if groups[-1] and len(add_summands([*groups[-1], summand]).math) > LINE_LENGTH:
            groups.append([])
        groups[-1].append(summand)
    return [
        join_math(["+ " * (index > 0 and group[0][0] > 0), add_summands(group).math])
        for index, group in enumerate(groups)
    ]


def build_legend(symbols: Sequence[Symbol]) -> Grid:
    rows: list[list[InlineText]] = []
    for symbol in symbols:
        leaf = symbol.leaf
        kind = "variable" if isinstance(leaf, cp.Variable) else "constant"
        kind = "parameter" if isinstance(leaf, cp.Parameter) else kind
        shape = " × ".join(map(str, leaf.shape))
        description = f"{('scalar', 'vector', 'matrix', 'array')[min(leaf.ndim, 3)]} {kind}"
        value: InlineText = ""
        if kind != "variable" and leaf.value is not None:
            if leaf.size <= MAX_LEGEND_SIZE and max(leaf.shape, default=1) <= 6 and leaf.ndim <= 2:
                value = format_array(to_dense(leaf.value))
            elif is_sparse(leaf.value):
                value = f"{sp.coo_array(leaf.value).nnz:,} non-zeros"
        name = (" ", Verbatim(symbol.name)) if symbol.name else ()
        rows.append([symbol.term.math, (description, *name), f"${shape}$", value])
    column_count = 3 + any(row[3] for row in rows)
    return Grid(["symbol", "meaning", "size", "value"][:column_count], [row[:column_count] for row in rows])


def explain_lagrangian(context: ProblemContext) -> Iterator[Block]:
    notation = context.notation
    constraints = context.problem.constraints
    yield Heading("The Lagrangian")
    if not constraints:
        yield "There are no constraints, so the Lagrangian $L$ is the objective."
        return
    summands = notation.expand_sum(context.problem.objective.expr)
    conditions = []
    for index, constraint in enumerate(constraints[:MAX_FORMULAS]):
        multiplier = notation.multipliers[index]
        shape = constraint.shape
        if relation := notation.relations[index]:
            coefficient, factor = format_function(notation, relation)
            conditions += [build_math(t"{multiplier.math} ≥ 0")] * (relation.operator != "=")
        else:
            coefficient = -1.0
            factor = format_cone_point(notation, constraint)
            shape = (2, 2)  # a cone's parts are paired by an inner product
            is_semidefinite = notation.kinds[index] == "semidefinite"
            cone = "⪰ 0" if is_semidefinite else build_math(t"∈ {format_cone(constraint)}*")
            conditions.append(build_math(t"{multiplier.math} {cone}"))
        if relation and constraint.size == 1:
            product = multiply_terms(multiplier, factor) if factor else multiplier
        else:
            product = format_inner_product(multiplier, factor or ONES, shape)
        summands.append((context.sign * coefficient, product))
    summands += [(1.0, ELLIPSIS)] * (len(constraints) > MAX_FORMULAS)
    verb = "adds to" if context.sign > 0 else "subtracts from"
    yield (
        f"Each constraint is written as $c(x) ≤ 0$ or $c(x) = 0$, and the Lagrangian {verb} the objective "
        "the product of $c(x)$ and a Lagrange multiplier. The signs are those of CVXPY's ",
        Verbatim("dual_value"),
        ".",
    )
    multipliers = join_arguments([term.math for term in notation.multipliers[:MAX_FORMULAS]])
    head = build_math(t"L({context.format_variables()}, {multipliers}) =")
    yield align_formulas([[head if i == 0 else "", line] for i, line in enumerate(_wrap_sum(summands))])
    if "equality" in notation.kinds:
        free = "The multiplier of an equality may have either sign."
        yield build_paragraph(t"Here ${join_arguments(conditions)}$. {free}") if conditions else free
    else:
        yield build_paragraph(t"Here ${join_arguments(conditions)}$.")


def explain_dual(context: ProblemContext) -> Iterator[Block]:
    yield Heading("The dual function")
    try:
        dual = dualize(context.problem)
    except UnsupportedProblemError as error:
        yield ("The dual could not be derived: ", Verbatim(error))
        return
    notation = context.notation
    known_count = len(notation.symbols.constants)
    _name_dual_variables(notation, dual)
    is_minimum = context.sign > 0
    operator = format_operator("inf" if is_minimum else "sup", context.format_variables())
    bound = "a lower" if is_minimum else "an upper"
    yield build_paragraph(
        t"The dual function is $g = {operator} L$. Each of its values is {bound} bound on $p*$."
    )
    if any(variable.domain for variable in context.problem.variables()):
        yield "The bounds in the variables' attributes restrict the points over which $L$ is optimised."
    if dual.auxiliary:
        yield (
            "Each convex term $f(z)$ is the supremum of $vᵀz − f*(v)$, where $f*$ is its conjugate, and a "
            "concave term is the negative of a convex one. "
            "That $v$ is a further dual variable, as is the multiplier of a variable's bound:"
        )
        rows = [
            [
                notation.symbols.get_term(item.variable).math,
                _describe_auxiliary(notation, item.kind, item.source),
            ]
            for item in dual.auxiliary[:MAX_FORMULAS]
        ]
        yield Grid(
            ["dual variable", "belongs to"], rows + [["$…$", ""]] * (len(dual.auxiliary) > MAX_FORMULAS)
        )
    equations = [
        [
            build_math(t"{format_words('in ')}{notation.symbols.get_term(variable).math}:"),
            build_math(t"{notation.format_term(item.expression).math} = 0"),
        ]
        for variable, item in list(dual.stationarity.items())[:MAX_FORMULAS]
        if variable.sparse_idx is None and not variable.attributes["diag"]
    ]
    if equations:
        yield "$L$ is now affine in each variable, so $g$ is finite only if every coefficient is 0:"
        yield align_formulas(equations)
    yield from _format_dual_function(context, dual)
    yield Heading("The dual problem")
    yield "The dual problem seeks the best such bound, over the multipliers at which $g$ is finite."
    yield _format_program(notation, dual.problem, [])
    if derived := notation.symbols.constants[known_count:]:
        yield "These constants are computed from the problem's:"
        yield build_legend(derived[:MAX_LEGEND_ROWS])


def _name_dual_variables(notation: ProblemNotation, dual: Dual) -> None:
    symbols = notation.symbols
    for term, multiplier in zip(notation.multipliers, dual.original_multipliers, strict=True):
        parts = multiplier if isinstance(multiplier, list) else [multiplier]
        for index, part in enumerate(parts):
            if isinstance(part, cp.Variable):
                symbols.symbols[part.id] = Symbol(index_term(term, str(index + 1) * (len(parts) > 1)), part)
    for letters, is_attribute in (("vus", False), ("μηκ", True)):
        variables = [item.variable for item in dual.auxiliary if (item.kind == "attribute") == is_attribute]
        for variable, term in zip(variables, symbols.create_family(letters, len(variables)), strict=True):
            symbols.symbols[variable.id] = Symbol(term, variable)


def _describe_auxiliary(
    notation: ProblemNotation, kind: str, source: cp.Expression | cp.Constraint
) -> InlineText:
    if isinstance(source, cp.Constraint):
        return ("the conic form of ", format_constraint(notation, source))
    if any(variable.id not in notation.symbols.symbols for variable in source.variables()):
        return "a term of a conic form"
    prefix = {"attribute": "a bound on ", "expansion": "the conic form of "}.get(kind, "the term ")
    return (prefix, notation.format_term(source).math)


def _format_dual_function(context: ProblemContext, dual: Dual) -> Iterator[Block]:
    notation = context.notation
    variables = dual.problem.variables()
    arguments = [notation.symbols.get_term(variable).math for variable in variables[:MAX_FORMULAS]]
    definitions = [
        build_math(t"{notation.symbols.get_term(variable).math} = {notation.format_term(expression).math}")
        for variable, expression in list(dual.substitutions.items())[:MAX_FORMULAS]
    ]
    conditions = [format_constraint(notation, c) for c in dual.problem.constraints[:MAX_FORMULAS]]
    conditions += [Math("…", r"\ldots")] * (len(dual.problem.constraints) > MAX_FORMULAS)
    head = build_math(t"g({join_arguments(arguments)}) =") if arguments else "g ="
    lines = _wrap_sum(notation.expand_sum(dual.problem.objective.expr))
    rows: list[list[str]] = [[head if index == 0 else "", line] for index, line in enumerate(lines)]
    rows += [[format_words("and" if index else "if"), line] for index, line in enumerate(conditions)]
    if conditions:
        rows.append([format_words("otherwise"), "−∞" if context.sign > 0 else "+∞"])
    if definitions:
        yield "Solving these equations gives"
        yield Formulas(definitions)
    yield "What remains of $L$ is the dual function:"
    yield align_formulas(rows)
