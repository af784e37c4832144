"""CVXPY problems whose optimal values have closed forms."""

import cvxpy as cp
import numpy as np


def build_lasso(size, lam=1.0):
    """Soft thresholding of 3 at each entry, with the value size·(3·lam − lam²/2)."""
    x = cp.Variable(size, name="x")
    return cp.Problem(cp.Minimize(cp.sum_squares(x - 3) / 2 + lam * cp.norm1(x)))


def build_problems():
    X = cp.Variable((2, 2), PSD=True)
    p = cp.Variable(4)
    z = cp.Variable(2)
    return {
        "lasso": build_lasso(4),
        "sdp": cp.Problem(cp.Minimize(cp.trace(np.array([[2, 1], [1, 2]]) @ X)), [cp.trace(X) == 1]),
        "entropy": cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1]),
        "ball": cp.Problem(cp.Maximize(3 * z[0] + 4 * z[1]), [cp.SOC(cp.Constant(1), z)]),
    }


OPTIMA = {"lasso": 10, "sdp": 1, "entropy": np.log(4), "ball": 5}
