"""Degenerate problems for the SVM variants, and their optima by Lemke's method in exact arithmetic."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from hard_problems import (
    CERTIFIED,
    FALSE_INFEASIBLE,
    NO_SOLUTION,
    REFUSED,
    TIMEOUT_SECONDS,
    WRONG,
    generate_svm,
)
from lemke import compute_polynomial_gram, compute_rbf_gram, solve_lcp, to_fractions

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.duality.families.crammer_singer import CrammerSinger
from karush.estimators.solving import IterationLimit
from karush.solvers import native
from karush.solvers.certification import certify
from karush.solvers.native.crammer_singer import find_optimum

VARIANT_NAMES = ("SquaredHinge", "NuMargin", "EpsilonRegression", "OneClass", "Penalized, no intercept")
L1_NAMES = ("HingeLoss L1", "SquaredHinge L1")
MAX_NEWTON_STEPS = 200  # for Crammer and Singer's SVM
POINTS = "points"
FALSE_BOUNDS = "false bounds"


@dataclass(frozen=True)
class Variant:
    form: ks.Formulation
    X: np.ndarray
    y: np.ndarray | None
    weights: np.ndarray


@dataclass(frozen=True)
class Optimum:
    value: Fraction
    square: Fraction | None = None  # ‖β‖²
    g: np.ndarray | None = None  # βᵀφ(x) at the rows of positive weight
    radius: float | None = None  # the largest ‖φ(x)‖


def generate_variant(name, seed):
    base = generate_svm(seed, rows=(2, 7))
    rng = np.random.default_rng([seed, 1])
    y = base.y
    w = base.weights
    lam = min(base.lam, 1e10)
    fit_intercept = bool(rng.random() < 0.7)
    if name == "HingeLoss L1":
        return Variant(ks.HingeLoss(ridge=1 / lam, penalty="l1", fit_intercept=fit_intercept), base.X, y, w)
    if name == "SquaredHinge L1":
        return Variant(ks.SquaredHinge(lam=lam, penalty="l1", fit_intercept=fit_intercept), base.X, y, w)
    if name == "SquaredHinge":
        form = ks.SquaredHinge(lam=lam, fit_intercept=fit_intercept)
    elif name == "NuMargin":
        limit = 2 * min(w[y > 0].sum(), w[y < 0].sum()) / w.sum()
        form = ks.NuMargin(nu=min(limit * rng.choice([1e-6, 0.1, 0.5, 0.9, 1 - 1e-9, 1, 1.01]), 1))
    elif name == "OneClass":
        form = ks.OneClass(nu=rng.choice([1e-6, 0.1, 0.5, 2 / 3, 1 - 1e-9, 1]))
        y = None
    elif name == "EpsilonRegression":
        unit = 10.0 ** rng.choice([0, 0, -6, 3, 6])
        shapes = [rng.integers(-2, 3, len(y)), rng.standard_normal(len(y)), np.zeros(len(y))]
        y = unit * (shapes[rng.choice(3, p=[0.45, 0.45, 0.1])] + rng.choice([0, 0, 1, 1e8]))
        epsilon = unit * rng.choice([0, 0.1, 0.5, 1, 10])
        form = ks.EpsilonRegression(lam=lam * unit, epsilon=epsilon, fit_intercept=fit_intercept)
    else:
        form = ks.Penalized(lam=base.lam, fit_intercept=False)
    return Variant(replace(form, kernel=base.kernel), base.X, y, w)


def solve_qp(Q, p, A, limits):
    """The α ≥ 0 with Aα ≤ limits that maximises pᵀα − ½αᵀQα, or None if there is none."""
    right = np.array([*-p, *limits], dtype=object)
    M = np.block([[Q, A.T], [-A, np.zeros((len(A), len(A)), dtype=object)]])
    z = 0 * right if right.min() >= 0 else solve_lcp(M, right)
    return None if z is None else z[: len(p)]


def solve_l1_reference(variant):
    """The dual max Σα − ½αᵀQα, ‖Xᵀ(y∘α)‖∞ ≤ ridge. Its β need not be unique, so only the value is given."""
    form = variant.form
    active = variant.weights > 0
    w = to_fractions(variant.weights[active])
    y = to_fractions(variant.y[active])
    is_hinge = isinstance(form, ks.HingeLoss)
    Q = np.diag(0 * w if is_hinge else 1 / (2 * Fraction(form.lam) * w))
    columns = to_fractions(variant.X[active]).T * y
    rows = [*columns, *-columns]
    limits = [Fraction(form.ridge) if is_hinge else 1] * len(rows)
    if form.fit_intercept:
        rows += [y, -y]
        limits += [0, 0]
    if is_hinge:
        rows += list(np.eye(len(w), dtype=object))
        limits += list(w)
    alpha = solve_qp(Q, w / w, np.array(rows), limits)
    return Optimum(alpha.sum() - alpha @ Q @ alpha / 2)


def solve_reference(variant):
    """The dual max pᵀα − ½αᵀQα, 0 ≤ α ≤ caps, Eα = totals; None if it is infeasible or unbounded."""
    form = variant.form
    active = variant.weights > 0
    X = variant.X[active]
    kernel = form.kernel
    is_rbf = isinstance(kernel, ks.RBF)
    K = compute_rbf_gram(X, kernel.gamma) if is_rbf else compute_polynomial_gram(X, **vars(kernel))
    w = to_fractions(variant.weights[active])
    ones = w / w
    y = ones if variant.y is None else to_fractions(variant.y[active])
    S = np.diag(y)  # c = Sα
    p = ones
    ridge = 0
    equalities = [(y, 0)] if form.has_intercept else []
    if isinstance(form, ks.SquaredHinge):
        caps = []
        ridge = np.diag(1 / (2 * Fraction(form.lam) * w))
    elif isinstance(form, ks.NuMargin):
        p = 0 * ones
        caps = w / w.sum()
        limit = 2 * min(caps[y > 0].sum(), caps[y < 0].sum())
        nu = Fraction(form.nu)
        equalities.append((ones, limit if limit < nu <= limit * (1 + Fraction(1, 2**49)) else nu))
    elif isinstance(form, ks.OneClass):
        p = 0 * ones
        caps = w / (Fraction(form.nu) * w.sum())
        equalities = [(ones, 1)]
    elif isinstance(form, ks.EpsilonRegression):
        S = np.hstack([np.diag(ones), -np.diag(ones)])
        p = y @ S - Fraction(form.epsilon)
        caps = np.tile(Fraction(form.lam) * w, 2)
        equalities = [(ones @ S, 0)] if form.has_intercept else []
    else:
        caps = [] if form.lam == math.inf else Fraction(form.lam) * w
    Q = S.T @ K @ S + ridge
    rows = [sign * row for row, _ in equalities for sign in (1, -1)]
    A = np.vstack([*rows, np.eye(len(p), dtype=object)[: len(caps)]])
    limits = [*(sign * total for _, total in equalities for sign in (1, -1)), *caps]
    alpha = solve_qp(Q, p, A, limits)
    if alpha is None:
        return None
    g = K @ (S @ alpha)
    return Optimum(p @ alpha - alpha @ Q @ alpha / 2, S @ alpha @ g, g, float(K.diagonal().max()) ** 0.5)


def is_enclosed(certificate, optimum):
    return certificate.lower <= optimum.value <= certificate.upper


def is_solution_accurate(solution, variant, optimum):
    certificate = solution.certificate
    objective_scale = max(abs(float(optimum.value)), certificate.gap_scale)
    return (
        is_enclosed(certificate, optimum)
        and abs(solution.objective - float(optimum.value)) <= 1.01e-6 * objective_scale
        and (optimum.g is None or is_f_accurate(solution, variant, optimum))
    )


def is_f_accurate(solution, variant, optimum):
    f = solution.decision_function(variant.X[variant.weights > 0])
    factor = solution.rho if isinstance(variant.form, ks.NuMargin) else 1
    expected = (optimum.g - optimum.g[0]).astype(float) / factor
    f_unit = 1 if len(solution.data.classes) else np.ptp(variant.y) if variant.y is not None else 0
    # Residuals of √tol = 1e-3 pass, or √tol/100 where β is near 0. A polished answer must be 10 times closer.
    allowed = 1e-4 * np.ptp(expected) + 1e-6 * f_unit + 1e-13 * np.abs(f).max()
    if variant.y is None:
        allowed += 1e-13 * optimum.radius**2
    return np.abs(f - f[0] - expected).max() <= allowed


def classify_outcome(variant, optimum):
    try:
        solution = ks.solve(
            variant.form, variant.X, variant.y, weights=variant.weights, time_limit=TIMEOUT_SECONDS
        )
    except ks.NotCertifiedError:
        return REFUSED
    except ks.NoSolutionError as error:
        if optimum is None:
            return NO_SOLUTION
        # An infeasibility certificate holds to rounding: it shows that no margin exceeds 1e-12 of the radius.
        if isinstance(variant.form, ks.NuMargin):
            is_true = "too small" in str(error) and optimum.square <= (1e-12 * optimum.radius) ** 2
        else:
            is_true = optimum.square * optimum.radius**2 >= 1e24
        return NO_SOLUTION if is_true else FALSE_INFEASIBLE
    return CERTIFIED if optimum and is_solution_accurate(solution, variant, optimum) else WRONG


def perturb_value(value, rng):
    """The value as it is, or perturbed, rescaled, non-finite or missing."""
    noise = 10.0 ** rng.integers(-16, 2) * rng.standard_normal(np.shape(value))
    options = [
        value,
        value * (1 + noise),
        value + noise,
        0 * value,
        -value,
        value * 1e9,
        value * np.nan,
        None,
    ]
    return options[rng.choice(8, p=[0.3, 0.3, 0.1, 0.08, 0.05, 0.05, 0.02, 0.1])]


def generate_certificates(variant, seed, count=20):
    """Certificates of the optimum with perturbed, rescaled, missing or non-finite entries."""
    rng = np.random.default_rng([seed, 2])
    form = variant.form
    data = form.data(variant.X, variant.y, variant.weights)
    family = form.family(form.space(data), data)
    try:
        point = certify(family, native.solve(family, None, Deadline(TIMEOUT_SECONDS))[0], 1e-6).point
    except ks.NoSolutionError:
        return

    for _ in range(count):
        values = {name: getattr(point, name) for name in ("beta", "b", "alpha", "rho")}
        changed = replace(
            point, xi=None, mu=None, **{k: perturb_value(v, rng) for k, v in values.items() if v is not None}
        )
        if changed.beta is not None or (changed.alpha is not None and not getattr(form, "has_l1_penalty", 0)):
            yield certify(family, changed, 1e-6).certificate


def check_variant(name, seed):
    """The counts of the outcome of `auto`, of the arbitrary points, and of their false bounds."""
    variant = generate_variant(name, seed)
    optimum = (solve_l1_reference if name in L1_NAMES else solve_reference)(variant)
    with warnings.catch_warnings(action="error"):
        counts = Counter([classify_outcome(variant, optimum)])
        if optimum:
            for certificate in generate_certificates(variant, seed):
                counts.update({POINTS: 1, FALSE_BOUNDS: not is_enclosed(certificate, optimum)})
    return name, counts


def check_crammer_singer(seed, count=20):
    """The same counts for the joint SVM of three classes, with an α for each row and other class."""
    base = generate_svm(seed, rows=(3, 6))
    rng = np.random.default_rng([seed, 3])
    codes = np.r_[0, 1, 2, rng.integers(3, size=len(base.y) - 3)]
    weights = np.where(base.weights > 0, base.weights, 1)
    lam = min(base.lam, 1e10)
    rows, others = np.nonzero(codes[:, None] != np.arange(3))
    signs = np.eye(3, dtype=object)[codes[rows]] - np.eye(3, dtype=object)[others]
    Q = compute_polynomial_gram(base.X[rows]) * (signs @ signs.T)
    A = np.eye(len(codes), dtype=object)[:, rows]
    alpha = solve_qp(Q, np.ones(len(rows), dtype=object), A, Fraction(lam) * to_fractions(weights))
    optimum = Optimum(alpha.sum() - alpha @ Q @ alpha / 2)
    form = ks.KernelLogistic(kernel="linear", fit_intercept=False)  # for its data and its space
    data = form.data(base.X, codes, weights)
    family = CrammerSinger(form.space(data), data, lam)
    with np.errstate(all="ignore"):
        certified = find_optimum(family, 1e-6, IterationLimit(Deadline(TIMEOUT_SECONDS), MAX_NEWTON_STEPS))
    is_accurate = abs(certified.primal - optimum.value) <= 1.01e-6 * optimum.value
    counts = Counter([(CERTIFIED if is_accurate else WRONG) if certified.certificate.optimal else REFUSED])
    for _ in range(count):
        point = Candidate(
            perturb_value(certified.point.beta, rng), 0.0, perturb_value(certified.point.alpha, rng)
        )
        if point.alpha is not None:
            certificate = family.compute_certificate(point, 1e-6).certificate
            counts.update({POINTS: 1, FALSE_BOUNDS: not is_enclosed(certificate, optimum)})
    return "Crammer–Singer", counts
