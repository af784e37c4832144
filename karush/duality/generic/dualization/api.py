"""`dualize`: build the Lagrangian, eliminate dual variables, and assemble the dual problem."""

from typing import Any

import cvxpy as cp

from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.conjugates import Conjugate
from karush.duality.generic.dualization.elimination import Equation, solve_equations
from karush.duality.generic.dualization.forms import Form, Term
from karush.duality.generic.dualization.lagrangian import DualBlock, Lagrangian, Role
from karush.duality.generic.dualization.multipliers import (
    add_attributes,
    add_constraint,
    add_declared_constraints,
)
from karush.duality.generic.dualization.recovery import PrimalRecovery, Remainder
from karush.duality.generic.dualization.result import AuxiliaryVariable, Dual, Stationarity
from karush.duality.generic.dualization.validation import check_problem
from karush.duality.generic.naming import get_variable_names


def dualize(problem: cp.Problem) -> Dual:
    """Derive the Lagrange dual of a convex CVXPY problem, in the form that a textbook would print.

    The dual function is g(λ, ν) = inf over x of f(x) + λᵀg(x) + νᵀh(x). Its maximum equals the primal's
    optimal value if the constraints are affine, or if Slater's condition holds.

    Parameters
    ----------
    problem : cvxpy.Problem
        A continuous, real DCP problem, solved or not. It is not changed.

    Returns
    -------
    Dual
        The dual as a `cvxpy.Problem`, the multiplier of each constraint, and `recover_primal`.

    Raises
    ------
    UnsupportedProblemError
        If the problem is integer, complex or not convex. The message names the term.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import karush as ks
    >>> x = cp.Variable(name="x")
    >>> dual = ks.dualize(cp.Problem(cp.Minimize(cp.square(x)), [(x >= 1).set_label("lam")]))
    >>> dual
    maximize    lam - 0.25 * square(lam)
    subject to  lam >= 0  (dual feasibility: lam)
    variables   lam
    >>> print(round(dual.problem.solve(cp.CLARABEL), 6), dual.multipliers[0].value.round(6))
    1.0 2.0
    >>> print(dual.recover_primal()[x].round(6))
    1.0
    """
    check_problem(problem)
    names = get_variable_names(problem)
    sign = 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0
    lagrangian = Lagrangian()
    lagrangian.add_term(Form(problem.objective.expr.shape, (Term(sign, ops.ONE),)), problem.objective.expr)
    multipliers = add_declared_constraints(lagrangian, problem.constraints)
    _complete_lagrangian(lagrangian, problem, names)

    equations = {equation.variable.id: equation for equation in solve_equations(lagrangian, set(names))}
    pivots = [pivot for equation in equations.values() for pivot in equation.pivots]
    substitutions = {pivot.block.variable: pivot.replacement.build_expression() for pivot in pivots}
    conjugates = {block: block.conjugate for block in lagrangian.blocks}
    for pivot in pivots:
        conjugates[pivot.block] = pivot.block.build_conjugate(pivot.replacement)
    replacements = {id(variable): expression for variable, expression in substitutions.items()}

    def substitute_variables(expression: Any) -> Any:
        if isinstance(expression, list) or not pivots:
            return expression
        return ops.substitute_variables(expression, replacements)

    linear_terms = _build_linear_terms(lagrangian)
    substituted = Form(
        (), tuple(Term(term.scale, substitute_variables(term.expression)) for term in linear_terms.terms)
    )
    objective = _build_objective(substituted, list(conjugates.values()), sign)
    original_conjugates = [block.conjugate for block in lagrangian.blocks]
    constraints = [c for block, conjugate in conjugates.items() for c in _label_constraints(block, conjugate)]
    remainders = {key: _build_equality(equation, names) for key, equation in equations.items()}
    constraints += [constraint for constraint, _ in remainders.values() if constraint is not None]
    variables = [variable for variable in problem.variables() if variable.size]
    return Dual(
        problem=cp.Problem(cp.Maximize(objective) if sign > 0 else cp.Minimize(objective), constraints),
        primal=problem,
        multipliers=[substitute_variables(multiplier) for multiplier in multipliers],
        auxiliary=[
            _describe_auxiliary(block, substitutions.get(block.variable, block.variable))
            for block in lagrangian.blocks
            if block.origin.role != Role.CONSTRAINT
        ],
        stationarity={
            variable: Stationarity(
                [pivot.block.variable for pivot in equations[variable.id].pivots],
                remainders[variable.id].constraint,
                equations[variable.id].coefficient,
            )
            for variable in variables
        },
        substitutions=substitutions,
        original_multipliers=multipliers,
        original_objective=_build_objective(linear_terms, original_conjugates, sign) if pivots else objective,
        _recovery=PrimalRecovery([equations[variable.id] for variable in variables], remainders, conjugates),
    )


def _complete_lagrangian(lagrangian: Lagrangian, problem: cp.Problem, names: dict[int, str]) -> None:
    """Propagate every form, and add the constraints of the attributes and conic forms that this finds."""
    for variable in problem.variables():
        lagrangian.add_term(Form(variable.shape), variable)
    visited_count = 0
    while True:
        while lagrangian.pending_constraints or lagrangian.process_next_node():
            for constraint, origin in lagrangian.take_pending_constraints():
                add_constraint(lagrangian, constraint, origin)
        if visited_count == len(lagrangian.variables):
            return
        for variable in list(lagrangian.variables.values())[visited_count:]:
            add_attributes(lagrangian, variable, names.get(variable.id, "t"))
            visited_count += 1


def _build_linear_terms(lagrangian: Lagrangian) -> Form:
    """Σ⟨u, constant⟩."""
    products = (
        u.multiply_entries(constant).sum_to(())
        for u, constant in lagrangian.constant_terms
        if u.terms and not constant.is_zero()
    )
    return Form((), tuple(Form.from_sum((), products).merged_terms))


def _build_objective(linear_terms: Form, conjugates: list[Conjugate], sign: float) -> cp.Expression:
    terms = (linear_terms - Form.from_sum((), (conjugate.cost for conjugate in conjugates))).merged_terms
    return (Form((), tuple(term for term in terms if term.scale != 0)) * sign).build_expression()


def _label_constraints(block: DualBlock, conjugate: Conjugate) -> list[cp.Constraint]:
    prefix = "domain of the" if block.origin.role == Role.CONJUGATE else "dual feasibility:"
    return [
        constraint.set_label(f"{prefix} {block.origin.description}") for constraint in conjugate.constraints
    ]


def _build_equality(equation: Equation, names: dict[int, str]) -> Remainder:
    if equation.remainder is None:
        return Remainder(None, 0.0)
    left, right = equation.remainder.build_sides()
    is_swapped = left.is_constant() and not right.is_constant()
    constraint = right == left if is_swapped else left == right
    name = names.get(equation.variable.id, "an epigraph variable")
    return Remainder(constraint.set_label(f"stationarity in {name}"), 1.0 if is_swapped else -1.0)


def _describe_auxiliary(block: DualBlock, expression: cp.Expression) -> AuxiliaryVariable:
    origin = block.origin
    partner = ops.scale_expression(block.orientation, block.partner)
    cost = block.conjugate.cost.build_expression()
    kind = origin.role.name.lower()
    return AuxiliaryVariable(
        block.variable, expression, origin.source, kind, origin.description, partner, cost
    )
