"""`ks.find_iis`: the searches propose multipliers and points, and `duality.generic` checks them."""

import math

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.core.errors import UnsupportedProblemError
from karush.core.interruptible import run_interruptibly
from karush.core.warning_filters import suppress_warnings
from karush.duality.generic.conic import build_conic_form
from karush.duality.generic.iis_report import IISReport
from karush.duality.generic.reading import read_problem
from karush.duality.generic.records import shape_point, sum_multipliers
from karush.duality.generic.subsystems import ConstraintSystem
from karush.solvers.generic.deletion import Conflict, find_vertex_multipliers, reduce_conflict
from karush.solvers.generic.kkt import SECONDS_PER_NONZERO
from karush.solvers.generic.search import search_feasible_point

UNDECIDED = (
    "neither a feasible point nor Farkas multipliers passed the check. The constraints may be weakly "
    "infeasible, with points arbitrarily close to feasible, or have no strictly feasible point"
)


def find_iis(problem: cp.Problem) -> IISReport:
    """Find constraints that cannot hold together, although they can without any one of them.

    This irreducible infeasible subsystem (IIS) consists of single entries of constraints, bounds on
    variables and domains of atoms, and of whole cones. Its Farkas multipliers λ satisfy
    ``Σ λ·(lhs − rhs) ≥ 1`` at every point, which is checked in extended precision. The problem need not have
    been solved, and is left as it was.

    Parameters
    ----------
    problem : cvxpy.Problem
        A continuous DCP problem. Its objective matters only through the domains of its atoms.

    Returns
    -------
    IISReport
        The `verdict`; for an infeasible problem, the `constraints` with their `rows` and `multipliers`;
        for a feasible one, a feasible point as `solution`.

    Raises
    ------
    ValueError
        If `problem` is not a ``cvxpy.Problem``.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import karush as ks
    >>> x = cp.Variable(3, name="x")
    >>> floor = x >= [1, 2, 3]
    >>> budget = x[0] + x[2] <= 3
    >>> iis = ks.find_iis(cp.Problem(cp.Minimize(0), [floor, x <= 5, budget]))
    >>> iis.constraints == [floor, budget], iis.rows[floor], iis.irreducible
    (True, (0, 2), True)
    >>> iis.multipliers[floor].round(6)
    array([1., 0., 1.])
    """
    if not isinstance(problem, cp.Problem):
        raise ValueError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    with np.errstate(all="ignore"), suppress_warnings():
        try:
            copy = read_problem(problem, {}, {}).drop_objective()
            system = ConstraintSystem(copy, build_conic_form(copy))
        except UnsupportedProblemError as error:
            return IISReport("undecided", str(error))
    seconds = SECONDS_PER_NONZERO * system.form.A.nnz
    outcome = run_interruptibly(_search_conflict, system, estimated_seconds=seconds)
    variable_names = {block.variable.id: block.name for block in copy.variables}
    if outcome is None:
        return IISReport("undecided", UNDECIDED)
    if not isinstance(outcome, Conflict):
        return IISReport("feasible", solution=shape_point(copy, outcome), variable_names=variable_names)
    pairs = []
    for index, entries in system.split_members(outcome.members).items():
        declarations = copy.constraints[index].declarations
        if len(declarations) == 1:
            pairs.append((declarations[0], entries.tolist()))
        else:
            pairs += [(declarations[entry], [0]) for entry in entries]
    names: dict[cp.Constraint, str] = {}
    rows: dict[cp.Constraint, tuple[int, ...]] = {}
    for (name, constraint, _, _), indices in sorted(pairs, key=lambda pair: pair[0].position):
        names.setdefault(constraint, name)
        rows[constraint] = tuple(sorted([*rows.get(constraint, ()), *indices]))
    multipliers = sum_multipliers(copy, copy.split_by_constraint(system.form.multiplier_map @ outcome.z))
    return IISReport(
        "infeasible",
        names=names,
        rows=rows,
        multipliers={constraint: multipliers[constraint] for constraint in rows},
        irreducible=outcome.is_irreducible,
        variable_names=variable_names,
    )


def _search_conflict(system: ConstraintSystem) -> Conflict | Array | None:
    """A conflict, a checked feasible point, or None if neither was found."""
    with np.errstate(all="ignore"), suppress_warnings():
        search = search_feasible_point(system.problem, system.form)
        if search.bounds.upper < math.inf:
            return search.problem.x
        z = search.farkas_multipliers
        members = np.arange(system.offsets[-1]) if z is None else system.get_support(z)
        if (vertex := find_vertex_multipliers(system, members)) is not None:
            z = vertex
        return None if z is None else reduce_conflict(system, z)
