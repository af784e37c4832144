"""Six points whose hard margin is β = (1, 0), β₀ = 0, with α = ½ at rows 0 and 3."""

import numpy as np

X = np.array([[-1.0, 0], [-2, 2], [-2, -2], [1, 0], [2, 2], [2, -2]])
Y = np.repeat([-1, 1], 3)
