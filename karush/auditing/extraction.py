"""Read β and β₀, or α, from a submission's variables, through their matches with a formulation's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.auditing.context import AuditContext
from karush.core.arrays import Array, to_dense
from karush.formulations import Formulation
from karush.verification.pairs.matching import Match, find_seeds_by_shape, find_seeds_by_value
from karush.verification.pairs.model import Model
from karush.verification.pairs.sides import Orientation
from karush.verification.pairs.verdict import Finding
from karush.verification.report import NOT_EQUIVALENT


def get_stored_point(model: Model) -> Array:
    """The z that holds the present values of the user's variables."""
    z = np.zeros(model.z.size)
    for variable, view in model.variables.items():
        rows, columns = view.matrix.nonzero()
        z[columns] = np.ravel(to_dense(variable.value))[rows]
    return z


def extract_answer(
    context: AuditContext, arrays: tuple, forms: dict[Orientation, Formulation], finding: Finding, z: Array
) -> dict[str, Any] | None:
    """The answer at the submission's point `z`, in the keywords of `read_answer`; None if none is found."""
    for orientation, matches in _generate_matchings(forms, finding):
        if orientation.models and not orientation.is_dual:
            values = _solve_for_variables(orientation.models[0], matches, z)
            if answer := _convert_variables(context, arrays, forms[orientation], values):
                return answer
    return None


def _generate_matchings(
    forms: dict[Orientation, Formulation], finding: Finding
) -> Iterator[tuple[Orientation, Sequence[Match]]]:
    """The confirmed matches. Without any, a variable that equals the optimum's, or has its shape."""
    if finding.orientation and finding.trial:
        yield finding.orientation, finding.trial.alignment.matches
        return
    for find_seeds in (find_seeds_by_value, find_seeds_by_shape)[: 1 + (finding.verdict == NOT_EQUIVALENT)]:
        for orientation in forms:
            seeds = find_seeds(*orientation.models) if orientation.models else []
            plain = [seed for seed in seeds if seed.factor == 1 and seed.candidate.kind == "variable"]
            yield from ((orientation, [seed]) for seed in plain)


def _solve_for_variables(reference: Model, matches: Sequence[Match], z: Array) -> dict[str, Array]:
    """The values of those variables of the formulation that the matches determine."""
    matrix = sp.vstack([match.reference.matrix for match in matches]).toarray()
    right = np.concatenate([m.candidate.evaluate(z) / m.factor - m.reference.offset for m in matches])
    test_point = np.random.default_rng(0).normal(size=matrix.shape[1])
    point, recovered = np.linalg.lstsq(matrix, np.c_[right, matrix @ test_point])[0].T
    return {
        view.name: view.evaluate(point).reshape(variable.shape)
        for variable, view in reference.variables.items()
        if np.allclose(view.evaluate(recovered), view.evaluate(test_point), atol=1e-4)
    }


def _convert_variables(
    context: AuditContext, arrays: tuple, form: Formulation, values: dict[str, Array]
) -> dict[str, Any]:
    """From the variables of `form`, which is declared on a factor L of K, to margins at f = ±1."""
    answer = {
        "beta": values.get("beta"),
        "beta0": values.get("beta0"),
        "rho": values.get("rho"),
        "alpha": values.get("alpha", values.get("u")),
    }
    if "s" in values and context.ridge:
        answer["alpha"] = values["s"] * context.weights / context.family.per_alpha
    if answer["beta"] is None and answer["alpha"] is None:
        return {}
    for name, (factor, power) in form.get_unit_conversions().items():
        if (value := answer[name]) is not None:
            if context.optimum is None:
                return {}
            answer[name] = value * factor * context.space.compute_norm(context.optimum.point.beta) ** power
    if answer["alpha"] is not None:
        return {"alpha": context.data.scatter_to_all_rows(answer["alpha"])}
    L = form.ingredients(*arrays)[0]
    if context.is_explicit and L.shape == context.space.Phi.shape:
        return answer
    return {
        "expansion": np.linalg.lstsq(to_dense(L).T, np.asarray(answer["beta"]))[0],
        "beta0": answer["beta0"],
        "rho": answer["rho"],
    }
