"""Small problems that other tools get wrong, with answers from rational arithmetic or closed forms."""

from dataclasses import dataclass
from math import inf

import karush as ks


@dataclass(frozen=True)
class HardCase:
    X: list
    y: list
    lam: float
    kernel: ks.Kernel = ks.Linear()  # noqa: RUF009  (kernels are frozen)
    weights: list | None = None
    objective: float | None = None
    beta: list | None = None
    beta0_interval: list | None = None
    decision: list | None = None  # with β₀ at the middle of its interval
    support: list | None = None
    error: str | None = None

    @property
    def problem(self):
        return ks.Penalized(lam=self.lam, kernel=self.kernel)


CASES = {
    "plain": HardCase(
        [[0], [1], [3], [4]],
        [-1, -1, 1, 1],
        lam=1,
        objective=0.5,
        beta=[1.0],
        beta0_interval=[-2.0, -2.0],
        decision=[-2.0, -1.0, 1.0, 2.0],
        support=[1, 2],
    ),
    "large-units": HardCase(
        [[0.0], [10000.0], [30000.0], [40000.0]],
        [-1, -1, 1, 1],
        lam=1,
        objective=5e-09,
        beta=[0.0001],
        beta0_interval=[-2.0, -2.0],
        decision=[-2.0, -1.0, 1.0, 2.0],
        support=[1, 2],
    ),
    "large-units-hard": HardCase(
        [[0.0], [1000.0], [3000.0], [4000.0]],
        [-1, -1, 1, 1],
        lam=inf,
        objective=5e-07,
        beta=[0.001],
        beta0_interval=[-2.0, -2.0],
        decision=[-2.0, -1.0, 1.0, 2.0],
        support=[1, 2],
    ),
    "small-units-hard": HardCase(
        [[0.0], [1e-05], [3.0000000000000004e-05], [4e-05]],
        [-1, -1, 1, 1],
        lam=inf,
        objective=4999999999.999998,
        beta=[99999.99999999999],
        beta0_interval=[-2.0, -2.0],
        decision=[-2.0, -1.0, 1.0, 1.9999999999999998],
        support=[1, 2],
    ),
    "offset": HardCase(
        [[10000.0], [10001.0], [10003.0], [10004.0]],
        [-1, -1, 1, 1],
        lam=1,
        objective=0.5,
        beta=[1.0],
        beta0_interval=[-10002.0, -10002.0],
        decision=[-2.0, -1.0, 1.0, 2.0],
        support=[1, 2],
    ),
    "far-offset": HardCase(
        [[1000000.0], [1000001.0], [1000003.0], [1000004.0]],
        [-1, -1, 1, 1],
        lam=1,
        objective=0.5,
        beta=[1.0],
        beta0_interval=[-1000002.0, -1000002.0],
        decision=[-2.0, -1.0, 1.0, 2.0],
        support=[1, 2],
    ),
    "inseparable-hard": HardCase([[0], [1], [2]], [1, -1, 1], lam=inf, error="not separable"),
    "bounded-support-vector": HardCase(
        [[0], [0], [0], [2], [2], [2], [-1]],
        [-1, -1, -1, 1, 1, 1, 1],
        lam=1,
        objective=3.5,
        beta=[1.0],
        beta0_interval=[-1.0, -1.0],
        decision=[-1.0, -1.0, -1.0, 1.0, 1.0, 1.0, -2.0],
    ),
    "no-free-support-vector": HardCase(
        [[0], [1], [2], [10]],
        [-1, -1, 1, 1],
        lam=0.001,
        objective=0.0039395,
        beta=[0.011],
        beta0_interval=[-1.0, 0.89],
        decision=[-0.055, -0.044, -0.033, 0.055],
    ),
    "duplicates": HardCase(
        [[1], [1], [3], [3]],
        [-1, -1, 1, 1],
        lam=1,
        objective=0.5,
        beta=[1.0],
        beta0_interval=[-2.0, -2.0],
        decision=[-1.0, -1.0, 1.0, 1.0],
    ),
    "zero-beta": HardCase(
        [[1], [1], [2], [2]],
        [1, -1, 1, -1],
        lam=1,
        objective=4.0,
        beta=[0.0],
        beta0_interval=[-1.0, 1.0],
        decision=[0.0, 0.0, 0.0, 0.0],
    ),
    "margin-point-with-zero-alpha": HardCase(
        [[0, 0], [0, 1], [2, -1], [2, 0]],
        [-1, -1, 1, 1],
        lam=inf,
        objective=0.5,
        beta=[1.0, 0.0],
        beta0_interval=[-1.0, -1.0],
        decision=[-1.0, -1.0, 1.0, 1.0],
        support=[0, 3],
    ),
    "huge-lam": HardCase(
        [[0], [1], [2], [3]],
        [-1, 1, -1, 1],
        lam=10000000000.0,
        objective=26666666666.88889,
        beta=[0.6666666666666666],
        beta0_interval=[-1.0, -1.0],
        decision=[-1.0, -0.3333333333333333, 0.3333333333333333, 1.0],
    ),
    "cubic-far-from-origin": HardCase(
        [[100], [101], [102]],
        [1, -1, 1],
        lam=1,
        kernel=ks.Polynomial(degree=3),
        objective=0.6667755848903988,
        beta0_interval=[6801.2222512604385, 6801.2222512604385],
        decision=[1.0, -1.0, 1.0],
    ),
    "xor": HardCase(
        [[1, 1], [-1, -1], [1, -1], [-1, 1]],
        [-1, -1, 1, 1],
        lam=inf,
        kernel=ks.Polynomial(degree=2),
        objective=0.25,
        beta0_interval=[0.0, 0.0],
        decision=[-1.0, -1.0, 1.0, 1.0],
        support=[0, 1, 2, 3],
    ),
    "zero-weight-first-row": HardCase(
        [[9], [0], [1], [3], [4]],
        [-1, -1, -1, 1, 1],
        lam=1,
        weights=[0, 1, 1, 1, 1],
        objective=0.5,
        beta=[1.0],
        beta0_interval=[-2.0, -2.0],
        decision=[7.0, -2.0, -1.0, 1.0, 2.0],
        support=[2, 3],
    ),
    "rbf-far-from-origin": HardCase(
        [[100000000.0], [100000001.0]],
        [-1, 1],
        lam=10,
        kernel=ks.RBF(gamma=1),
        objective=1.5819767068693265,
        beta0_interval=[0, 0],
        decision=[-1, 1],
    ),
    "indefinite-sigmoid": HardCase(
        [[1], [2]],
        [-1, 1],
        lam=1,
        kernel=ks.Sigmoid(kappa=1, theta=0),
        error="kernel is not positive semidefinite",
    ),
}
SOLVABLE = {name: case for name, case in CASES.items() if case.error is None}
