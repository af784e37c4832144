"""The Lagrangian as a linear function of the primal variables.

It starts as Σ⟨u, e(x)⟩ over the objective and the constraints. Each form u is passed down its expression
as in reverse-mode differentiation, until it reaches a constant or a variable.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import cvxpy as cp
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.quad_form import QuadForm

from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization import conjugates, rewrites
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.adjoints import apply_adjoint, restore_axes
from karush.duality.generic.dualization.conjugates import Conjugate
from karush.duality.generic.dualization.forms import Form
from karush.duality.generic.dualization.loops import stack_sum
from karush.duality.generic.dualization.operations import Shape
from karush.duality.generic.dualization.validation import is_finite
from karush.duality.generic.expressions import is_positive_part
from karush.duality.generic.formatting import get_atom_name


class Role(IntEnum):
    """What a dual variable belongs to. The first is the first to be eliminated."""

    CONJUGATE = 0
    EXPANSION = 1  # a constraint of an atom's conic form
    ATTRIBUTE = 2
    CONSTRAINT = 3


@dataclass(frozen=True)
class Origin:
    role: Role
    source: Any  # the primal atom, variable or constraint
    name: str  # for the dual variable
    description: str


@dataclass(frozen=True, eq=False)
class DualBlock:
    """A dual variable v, which adds ⟨v, partner⟩ − cost(v) to the Lagrangian."""

    variable: cp.Variable
    partner: cp.Expression
    orientation: float  # −1 if v multiplies the partner's negative
    origin: Origin
    conjugate: Conjugate
    build_conjugate: Any = None  # gives the Conjugate for a Form that replaces v


class Lagrangian:
    """Σ⟨coefficient, x⟩ + Σ⟨u, constant⟩ − Σ cost(v), once all forms have been propagated."""

    def __init__(self) -> None:
        self.blocks: list[DualBlock] = []
        self.variables: dict[int, cp.Variable] = {}  # the primal's and those of conic forms, by id
        self.coefficients: dict[int, list[Form]] = defaultdict(list)
        self.constant_terms: list[tuple[Form, cp.Expression]] = []
        self.weights: list[Form] = []  # of the atoms with a conjugate
        self.pending_constraints: list[tuple[cp.Constraint, Origin]] = []  # of conic forms
        self.nonnegative_ids: set[int] = set()  # the id() of each argument of log or entr
        self._pending_forms: dict[int, list[Form]] = {}
        self._queue: list[tuple[int, int, cp.Expression]] = []
        self._heights: dict[int, tuple[int, int, Any]] = {}  # holding the node keeps its id() unique
        self._sources: dict[int, Any] = {}  # the user's atom for one that was rewritten
        self._name_counts: Counter[str] = Counter()

    def create_variable(self, shape: Shape, name: str, is_symmetric: bool = False) -> cp.Variable:
        while self._name_counts[name]:
            self._name_counts[name] += 1
            name = f"{name}_{self._name_counts[name]}"
        self._name_counts[name] = 1
        return cp.Variable(shape, name=name, symmetric=is_symmetric)

    def add_block(self, block: DualBlock) -> None:
        self.blocks.append(block)
        self.add_term(Form.from_expression(block.variable, block.orientation), block.partner)

    def add_term(self, u: Form, node: cp.Expression) -> None:
        """Add ⟨u, node⟩."""
        if not node.size:
            return
        height, sequence_number, _ = self._measure_height(node)
        if isinstance(node, cp.Variable):
            self.variables[node.id] = node
            self.coefficients[node.id].append(u)
        elif node.is_constant():
            self.constant_terms.append((u, node))
        elif id(node) in self._pending_forms:
            self._pending_forms[id(node)].append(u)
        else:
            self._pending_forms[id(node)] = [u]
            heapq.heappush(self._queue, (-height, sequence_number, node))

    def take_pending_constraints(self) -> list[tuple[cp.Constraint, Origin]]:
        constraints = self.pending_constraints
        self.pending_constraints = []
        return constraints

    def process_next_node(self) -> bool:
        """Process the highest node, which has all of its forms by then. Return False if none is left."""
        if not self._queue:
            return False
        *_, node = heapq.heappop(self._queue)
        self._process_node(node, Form.from_sum(node.shape, self._pending_forms.pop(id(node))))
        return True

    def _measure_height(self, node: Any) -> tuple[int, int, Any]:
        if id(node) not in self._heights:
            if isinstance(node, cp.Constant) and not is_finite(node):
                raise UnsupportedProblemError(
                    "a constant is NaN, or is infinite and not an inequality's bound"
                )
            height = 0
            for arg in ops.get_children(node):
                height = max(height, 1 + self._measure_height(arg)[0])
            self._heights[id(node)] = (height, len(self._heights), node)
        return self._heights[id(node)]

    def _process_node(self, node: Any, u: Form) -> None:
        if (stacked := stack_sum(node)) is not None:
            self.add_term(u, stacked)
        elif (adjoints := apply_adjoint(node, u)) is not None:
            for arg, form in adjoints:
                self.add_term(form, arg)
        elif (rewritten := rewrites.rewrite_atom(node)) is not None:
            self._replace_node(node, u, rewritten)
        elif isinstance(node, QuadForm):
            self._add_quad_form(node, u)
        elif not self._add_conjugate(node, u):
            expression, constraints = rewrites.expand_atom(node)
            origin = self._describe_atom(node, Role.EXPANSION)
            self.pending_constraints += [(constraint, origin) for constraint in constraints]
            self.add_term(u, expression)

    def _replace_node(self, node: Any, u: Form, replacement: cp.Expression) -> None:
        stack: list[Any] = [replacement]
        while stack:
            new = stack.pop()
            if id(new) not in self._heights:
                self._sources[id(new)] = self._sources.get(id(node), node)
                stack += new.args
        self.add_term(u, ops.reshape_to(replacement, node.shape))

    def _describe_atom(self, atom: Any, role: Role = Role.CONJUGATE) -> Origin:
        source = self._sources.get(id(atom), atom)
        name = getattr(source, "label", None) or get_atom_name(source)
        description = f"conjugate of {name}" if role == Role.CONJUGATE else f"conic form of {name}"
        return Origin(role, source, f"v_{name}", description)

    def _add_conjugate(self, atom: Any, u: Form) -> bool:
        """Add a variable v for the atom, and return whether its conjugate is known."""
        z = atom.args[0]
        is_square = get_atom_name(atom) in ("square", "sum_squares")
        if is_square and is_positive_part(z) and conjugates.is_positive_constant(u):
            weights = u if isinstance(atom, Power) else restore_axes(atom, u)
            return self._add_atom_block(atom, z.args[0], weights, conjugates.conjugate_squared_positive_part)
        if build := conjugates.CONJUGATES.get(type(atom)):
            return self._add_atom_block(atom, z, u if atom.is_atom_convex() else -u, partial(build, atom))
        return False

    def _add_quad_form(self, atom: Any, u: Form) -> None:
        z, matrix = atom.args
        if not conjugates.is_positive_constant(u):
            self._replace_node(atom, u, rewrites.factorize_quad_form(atom))
        elif (inverse := conjugates.invert_matrix(matrix)) is not None:
            self._add_atom_block(atom, z, u, partial(conjugates.conjugate_definite_quad_form, inverse))
        else:
            partner = 2 * u.build_expression() * (matrix @ z)
            self._add_atom_block(atom, partner, u, partial(conjugates.conjugate_quad_form, matrix))

    def _add_atom_block(
        self, atom: Any, partner: cp.Expression, u: Form, build: Callable[[Form, Form], Conjugate | None]
    ) -> bool:
        origin = self._describe_atom(atom)
        v = self.create_variable(partner.shape, origin.name, isinstance(atom, cp.log_det | cp.lambda_max))
        conjugate = build(Form.from_expression(v), u)
        if conjugate is None:
            del self._name_counts[v.name()]
            return False
        self.weights.append(u)
        if isinstance(atom, cp.log | cp.entr):
            self.nonnegative_ids.add(id(partner))
        orientation = conjugates.get_orientation(atom)
        self.add_block(DualBlock(v, partner, orientation, origin, conjugate, lambda form: build(form, u)))
        return True
