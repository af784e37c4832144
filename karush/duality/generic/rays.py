"""Certificates that a conic form has no solution, checked in the same precision as the bounds.

infeasible   if Aᵀz = 0 and bᵀz < 0,                with z in the dual cone (Farkas)
unbounded    if Ad + s = 0, Pd = 0 and cᵀd < 0,     with s in the cone, and some point is feasible
"""

import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.quad_form import QuadForm

from karush.core.arrays import Array
from karush.duality.generic.bounds import DATA_ROUNDING, DUAL_NOISE, PRIMAL_NOISE, ExtendedVector, FeasibleSet
from karush.duality.generic.conic import ConicForm
from karush.duality.generic.expressions import evaluate, iterate_nodes
from karush.duality.generic.problem import FlatProblem

NOISE_TOLERANT_MARGIN = 1e-6  # share of its terms from which bᵀz or cᵀd outweighs noise in the equations


def build_farkas_set(form: ConicForm) -> FeasibleSet:
    return FeasibleSet(sp.csr_array(form.A.T), np.zeros(len(form.c)), form.dual_sections, 0)


def build_ray_set(form: ConicForm) -> FeasibleSet:
    M = sp.block_array([[form.A, sp.eye_array(len(form.b))], [form.P, None]], format="csr")
    return FeasibleSet(M, np.zeros(M.shape[0]), form.sections, len(form.c))


def is_farkas_certificate(form: ConicForm, farkas_set: FeasibleSet, z: ExtendedVector) -> bool:
    return _is_descent_direction(farkas_set, z, form.b * z.high)


def is_improving_ray(problem: FlatProblem, form: ConicForm, ray_set: FeasibleSet, u: ExtendedVector) -> bool:
    """Whether the objective falls without bound along d, from any feasible point. `u` is (d, s)."""
    d = u.high[: len(form.c)]
    return _is_descent_direction(ray_set, u, form.c * d) and not _has_curvature(problem, d[: form.x_size])


def _is_descent_direction(feasible_set: FeasibleSet, u: ExtendedVector, terms: Array) -> bool:
    """Whether `u` is in the set, and the `terms` of its slope have a negative sum beyond their noise."""
    margin = -terms.sum() / np.abs(terms).sum()
    if not margin > 4 * PRIMAL_NOISE:
        return False
    error_bound = (
        DUAL_NOISE * (margin >= NOISE_TOLERANT_MARGIN) * (feasible_set.M_magnitudes @ np.abs(u.high))
    )
    return feasible_set.measure_noise_effect(u, np.zeros_like(error_bound), 0.0, error_bound) == 0


def _has_curvature(problem: FlatProblem, d: Array) -> bool:
    """Whether a quad_form grows along `d`. The conic form may lack its small eigenvalues."""
    roots = [problem.objective, *(block.slack for block in problem.constraints)]
    for node in (node for root in roots for node in iterate_nodes(root)):
        if isinstance(node, QuadForm) and not node.is_constant():
            step = d / np.abs(d).max() * 2.0**200  # so long that the constants of the argument vanish
            change = (evaluate(node.args[0], step) - evaluate(node.args[0], 0 * d)).ravel()
            Q = sp.csr_array(node.args[1].value)
            if not abs(change @ (Q @ change)) <= DATA_ROUNDING * (np.abs(change) @ (abs(Q) @ np.abs(change))):
                return True
    return False
