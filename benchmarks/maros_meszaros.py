"""`ks.kkt` on the quadratic programs of Maros and Mészáros, as stored, permuted and rescaled.

Usage: python -m benchmarks.maros_meszaros [SEED [NAME ...]]. It needs KARUSH_DATA, and exits with 1 if a
verdict or a bound is false. The optimal values are those on which two other solvers agree.
"""

import json
import os
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.io
import scipy.sparse as sp

import karush as ks

VARIANTS = ("stored", "permuted", "rescaled")
SETTINGS = {
    "Clarabel 1e-10": ("CLARABEL", dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)),
    "PIQP 1e-10": ("PIQP", {"eps_abs": 1e-10, "eps_rel": 1e-11}),
    "OSQP default": ("OSQP", {"max_iter": 4000}),
    "Clarabel, 12 iterations": ("CLARABEL", {"max_iter": 12}),
}
INFINITY = 1e20
REFERENCE_ERROR = 2e-8


@dataclass(frozen=True)
class Program:
    """min ½xᵀPx + qᵀx + r subject to lower ≤ Ax ≤ upper."""

    P: sp.csr_array
    q: np.ndarray
    r: float
    A: sp.csr_array
    lower: np.ndarray
    upper: np.ndarray

    def declare(self):
        x = cp.Variable(len(self.q), name="x")
        is_equality = self.lower == self.upper
        has_lower = np.isfinite(self.lower) & ~is_equality
        has_upper = np.isfinite(self.upper) & ~is_equality
        constraints = [self.A[is_equality] @ x == self.lower[is_equality]] if is_equality.any() else []
        constraints += [self.A[has_lower] @ x >= self.lower[has_lower]] if has_lower.any() else []
        constraints += [self.A[has_upper] @ x <= self.upper[has_upper]] if has_upper.any() else []
        objective = cp.quad_form(x, cp.psd_wrap(self.P)) / 2 + self.q @ x + self.r
        return cp.Problem(cp.Minimize(objective), constraints)


def load_program(path, variant, seed):
    """The program, and the factor by which the variant multiplies its optimal value."""
    arrays = scipy.io.loadmat(path, spmatrix=False)
    P, A = (sp.csr_array(arrays[key], dtype=float) for key in "PA")
    q, lower, upper = (arrays[key].ravel().astype(float) for key in "qlu")
    lower[lower <= -INFINITY / 10] = -np.inf
    upper[upper >= INFINITY / 10] = np.inf
    rng = np.random.default_rng(seed)
    rows, columns = (sp.eye_array(size, format="csr") for size in A.shape)
    factor = 1.0
    if variant != "stored":
        rows, columns = (matrix[rng.permutation(matrix.shape[0])] for matrix in (rows, columns))
    if variant == "rescaled":
        rows, columns = (sp.diags_array(10 ** rng.uniform(-2, 2, m.shape[0])) @ m for m in (rows, columns))
        factor = 10 ** rng.uniform(-3, 3)
    P = factor * (columns @ P @ columns.T)
    r = factor * float(arrays["r"].item())
    return Program(
        (P + P.T) / 2, factor * (columns @ q), r, rows @ A @ columns.T, rows @ lower, rows @ upper
    ), factor


def judge_answer(problem, optimum, unit):
    """The kind of answer by the reference, `kkt`'s report, and whether that makes a false statement."""
    size = abs(optimum) if abs(optimum) > 1e-9 * unit else unit
    error = abs(problem.objective.value - optimum) / size
    violation = max((np.max(constraint.violation()) for constraint in problem.constraints), default=0.0)
    kind = "wrong" if error >= 1e-4 else "accurate" if error <= 1e-8 and violation <= 1e-9 else "rough"
    report = ks.kkt(problem)
    is_false = (kind, report.verdict) in {("wrong", "optimal"), ("accurate", "not optimal")}
    is_bounded = report.lower - REFERENCE_ERROR * size <= optimum <= report.upper + REFERENCE_ERROR * size
    return kind, report, is_false or not is_bounded


def generate_answers(directory, name, variant, seed):
    """Each solver's setting with the solved problem, its optimal value and the objective's unit."""
    optimum = json.loads((directory / "optimal_values.json").read_text())[name]
    program, factor = load_program(directory / f"{name}.mat", variant, seed)
    for setting, (solver, options) in SETTINGS.items():
        problem = program.declare()
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver, **options)
        except cp.SolverError:
            continue
        if problem.variables()[0].value is not None:
            yield setting, problem, factor * optimum, factor


def main():
    directory = Path(os.environ["KARUSH_DATA"], "maros_meszaros")
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    names = sys.argv[2:] or sorted(path.stem for path in directory.glob("*.mat"))
    counts = Counter()
    false_count = 0
    for variant in VARIANTS:
        for name in names:
            for setting, problem, optimum, unit in generate_answers(directory, name, variant, seed):
                start = time.process_time()
                kind, report, is_false = judge_answer(problem, optimum, unit)
                seconds = time.process_time() - start
                counts[variant, kind, report.verdict] += 1
                false_count += is_false
                if is_false or (kind == "accurate" and not report.optimal):
                    print(
                        "FALSE" * is_false,
                        variant,
                        name,
                        setting,
                        f"{seconds:.1f} s",
                        report.format_summary(),
                    )
    print("| variant | answers | optimal | not optimal | undecided |\n|---|---|---|---|---|")
    for variant in VARIANTS:
        for kind in ("accurate", "rough", "wrong"):
            cells = [counts[variant, kind, verdict] for verdict in ("optimal", "not optimal", "undecided")]
            print(f"| {variant} | {kind} | " + " | ".join(map(str, cells)) + " |")
    print(f"False verdicts or bounds: {false_count}")
    sys.exit(false_count > 0)


if __name__ == "__main__":
    main()
