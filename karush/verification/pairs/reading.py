"""Read a CVXPY problem into a `Model`, with every view that may have a counterpart in another problem."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality, NonNeg, NonPos, Zero

from karush.core.arrays import is_sparse, to_dense
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.expressions import iterate_nodes, split_summands, split_terms
from karush.duality.generic.formatting import format_briefly
from karush.duality.generic.naming import get_variable_names
from karush.duality.generic.problem import VariableBlock, build_basis
from karush.solvers.generic.perturbation import get_sign
from karush.verification.pairs.expressions import (
    compute_affine_maps,
    group_by_structure,
    replace_leaves,
)
from karush.verification.pairs.model import (
    Constraint,
    LinearConstraint,
    Model,
    NonlinearConstraint,
    Term,
    View,
)

MIN_LOOP_CONSTRAINTS = 4  # this many constraints of one structure are treated as one
MIN_LOOP_TERMS = 7
MAX_SUBEXPRESSIONS = 24
MAX_COMBINED_VIEWS = 6  # the largest views, of which differences and parts by label are formed

type NamedExpressions = Sequence[tuple[str, cp.Expression]]


def read_model(problem: cp.Problem, multipliers: NamedExpressions = ()) -> Model:
    """Copy `problem`. `multipliers` are expressions of its variables that become views.

    Raises UnsupportedProblemError unless the problem is real and continuous.
    """
    reader = _Reader(problem, get_variable_names(problem))
    sign = get_sign(problem)
    terms, constant = reader.read_objective()
    variables = reader.read_variables()
    views = reader.read_views(multipliers, "multiplier")
    named = {view.symbol: view for view in reversed(views)}
    variables = {variable: named.get(view.symbol, view) for variable, view in variables.items()}
    views += variables.values()
    views += _stack_scalars(list(variables.values()))
    views += _combine_views(views, _find_label_vectors(problem))
    views += reader.read_views(list(reader.generate_subexpressions())[:MAX_SUBEXPRESSIONS], "expression")
    weights = (sign,) * len(terms)
    constraints = reader.read_constraints()
    return Model(
        reader.z, sign, sign * constant, terms, weights, constraints, variables, _drop_duplicates(views)
    )


class _Reader:
    def __init__(self, problem: cp.Problem, names: dict[int, str]) -> None:
        self.problem = problem
        self.names = names
        self.blocks: list[VariableBlock] = []
        size = 0
        for variable in sorted(problem.variables(), key=lambda variable: variable.id):
            if variable.is_complex() or variable.attributes["boolean"] or variable.attributes["integer"]:
                raise UnsupportedProblemError(f"{names[variable.id]} is not a real, continuous variable")
            basis = build_basis(variable)
            self.blocks.append(
                VariableBlock(
                    variable=variable,
                    name=names[variable.id],
                    basis=basis,
                    columns=slice(size, size + basis.shape[1]),
                    value=np.zeros(0),
                )
            )
            size += basis.shape[1]
        if not size:
            raise UnsupportedProblemError("it has no variables")
        self.z = cp.Variable(size)
        self.substitutes = {block.variable.id: block.build_expression(self.z) for block in self.blocks}

    def copy_tree(self, root: Any) -> Any:
        return replace_leaves(root, self._replace_leaf)

    def _replace_leaf(self, leaf: Any) -> cp.Expression:
        if isinstance(leaf, cp.Variable):
            return self.substitutes[leaf.id]
        if leaf.is_complex():
            raise UnsupportedProblemError("complex numbers are not supported")
        return freeze_parameter(leaf, leaf.value) if isinstance(leaf, cp.Parameter) else leaf

    def format_group(self, roots: Sequence[Any]) -> str:
        text = f"`{format_briefly(roots[0], self.names)}`"
        text = re.sub(r"quad_over_lin\((.*), 1\)", r"sum_squares(\1)", text)
        if label := getattr(roots[0], "label", None):
            text = f"{text} ({label})"
        return text if len(roots) == 1 else f"{text} and the {len(roots) - 1} like it"

    def read_objective(self) -> tuple[tuple[Term, ...], float]:
        pairs = [(s, term) for s in split_summands(self.problem.objective.expr) for term in split_terms(s)]
        constant = sum(
            float(np.sum(to_dense(self.copy_tree(term).value))) for _, term in pairs if not term.variables()
        )
        pairs = [(summand, term) for summand, term in pairs if term.variables()]
        terms = []
        for group in group_by_structure([term for _, term in pairs], MIN_LOOP_TERMS):
            members = [pairs[index][1] for index in group]
            expression = (
                self.copy_tree(members[0]) if len(members) == 1 else sum(map(self.copy_tree, members))
            )
            parent = self.format_group([pairs[group[0]][0]])
            terms.append(Term(self.format_group(members), parent, cp.sum(expression), self.z))
        return tuple(terms), constant

    def read_variables(self) -> dict[cp.Variable, View]:
        identity = sp.eye_array(self.z.size, format="csr")
        return {
            block.variable: View(
                self.names[block.variable.id],
                "variable",
                sp.csr_array(block.basis @ identity[block.columns]),
                np.zeros(block.variable.size),
                block.name,
            )
            for block in self.blocks
        }

    def read_constraints(self) -> tuple[Constraint, ...]:
        sources = [c for c in self.problem.constraints if c.size]
        sources += [bound for block in self.blocks for bound in block.variable.domain]
        copies = [self.copy_tree(source) for source in sources]
        slacks = {i: slack for i, copy in enumerate(copies) if (slack := _get_affine_slack(copy)) is not None}
        maps = dict(zip(slacks, compute_affine_maps(list(slacks.values()), self.z), strict=True))
        constraints: list[Constraint] = []
        for group in group_by_structure(sources, MIN_LOOP_CONSTRAINTS):
            name = self.format_group([sources[index] for index in group])
            if not all(index in maps for index in group):
                constraints.append(NonlinearConstraint(name, [copies[index] for index in group], self.z))
                continue
            matrix = sp.vstack([maps[index][0] for index in group], format="csr")
            offset = np.concatenate([maps[index][1] for index in group])
            is_equality = isinstance(sources[group[0]], Equality | Zero)
            if (is_bounded := ~np.isposinf(offset)).any():
                constraints.append(
                    LinearConstraint(name, matrix[is_bounded], offset[is_bounded], is_equality)
                )
        return tuple(constraints)

    def read_views(self, named: NamedExpressions, kind: Any) -> list[View]:
        known = self.substitutes.keys()
        named = [(n, e) for n, e in named if e.is_affine() and all(v.id in known for v in e.variables())]
        maps = compute_affine_maps([self.copy_tree(expression) for _, expression in named], self.z)
        return [
            View(name, kind, *affine, self.names[e.id] if isinstance(e, cp.Variable) else "")
            for (name, e), affine in zip(named, maps, strict=True)
        ]

    def generate_subexpressions(self) -> Iterator[tuple[str, cp.Expression]]:
        """The affine vectors inside the problem, such as Xw or θ[:-1], and each matrix transposed."""
        for block in self.blocks:
            if block.variable.ndim == 2 and min(block.variable.shape) > 1:
                yield f"{self.names[block.variable.id]}.T", block.variable.T
        roots = [self.problem.objective.expr, *(arg for c in self.problem.constraints for arg in c.args)]
        nodes = {id(node): node for root in roots for node in iterate_nodes(root) if node.size > 1}
        affine = [node for node in nodes.values() if node.args and node.is_affine() and node.variables()]
        for node in affine[:MAX_SUBEXPRESSIONS]:
            yield f"`{format_briefly(node, self.names)}`", node


def freeze_parameter(parameter: cp.Parameter, value: Any) -> cp.Expression:
    """A constant in place of the parameter, which keeps a declared semidefiniteness."""
    if value is None:
        raise UnsupportedProblemError(f"the parameter {parameter.name()} has no value")
    constant = cp.Constant(value)
    return cp.psd_wrap(constant) if parameter.attributes["PSD"] else constant


def _get_affine_slack(constraint: Any) -> cp.Expression | None:
    if isinstance(constraint, Equality | Zero | Inequality | NonPos | NonNeg) and constraint.expr.is_affine():
        return constraint.expr if isinstance(constraint, NonNeg) else -constraint.expr
    return None


def _stack_scalars(variables: list[View]) -> list[View]:
    scalars = [view for view in variables if view.size == 1]
    if len(scalars) < 2:
        return []
    names = [view.name for view in scalars]
    name = f"({', '.join(names if len(names) <= 4 else [names[0], '…', names[-1]])})"
    return [
        View(name, "variable", sp.vstack([v.matrix for v in scalars], format="csr"), np.zeros(len(names)))
    ]


def _find_label_vectors(problem: cp.Problem) -> list[np.ndarray]:
    """The distinct constant vectors of +1 and −1, up to their sign."""
    leaves = [leaf for leaf in problem.constants() + problem.parameters() if leaf.size in leaf.shape]
    vectors = [np.ravel(leaf.value) for leaf in leaves if not is_sparse(leaf.value)]
    labels = [vector for vector in vectors if (np.abs(vector) == 1).all() and np.ptp(vector) > 0]
    return list({tuple(vector * vector[0]): vector for vector in labels}.values())[:2]


def _combine_views(views: list[View], label_vectors: list[np.ndarray]) -> list[View]:
    """The forms y∘α, α by class, and α − α*, in which other duals state the same multipliers."""
    largest = sorted(_drop_duplicates(views), key=lambda view: -view.size)[:MAX_COMBINED_VIEWS]
    combined = [
        View(f"{a.name} − {b.name}", "expression", a.matrix - b.matrix, a.offset - b.offset)
        for a, b in combinations(largest, 2)
        if a.size == b.size
    ]
    for y in label_vectors:
        for view in (view for view in largest if view.size == len(y)):
            matrix = sp.csr_array(sp.diags_array(y, dtype=float) @ view.matrix)
            combined.append(View(f"y∘{view.name}", "expression", matrix, y * view.offset))
            for label in (1, -1):
                name = f"{view.name} where y = {label:+d}"
                combined.append(View(name, "expression", view.matrix[y == label], view.offset[y == label]))
    return combined


def _drop_duplicates(views: list[View]) -> tuple[View, ...]:
    """Keep the first of views that are multiples of each other, and none that is constant."""
    distinct: dict[tuple[float, ...], View] = {}
    for view in views:
        rng = np.random.default_rng(0)
        values = view.evaluate(rng.normal(size=(2, view.matrix.shape[1]))) @ rng.normal(size=view.size)
        if view.matrix.count_nonzero() and np.isfinite(values).all():
            distinct.setdefault((view.size, float(f"{values[0] / values[1]:.9e}")), view)
    return tuple(distinct.values())
