"""The inner loop of dual coordinate descent on CSR features, compiled by numba."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from karush.core.arrays import Array
from karush.kernels.compiled import compile_cached

SHRINKING_MARGIN = 0.1  # of the largest violation: a variable held at its bound by more is skipped
PREFETCH_DISTANCE = 3  # in variables


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Request the three cache lines from array[index] on. A prefetch past the array's end is ignored."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for offset in (0, 64, 128):  # the flags mean: for reading, into every cache level, as data
            builder.call(function, [builder.gep(address, [int32(offset)]), int32(0), int32(3), int32(1)])

    return types.none(array, index), generate_code


@compile_cached
def sweep_coordinates(
    Phi: tuple[Array, Array, Array],
    variables: tuple[Array, Array, Array],
    c: Array,
    order: Array,
    beta: Array,
    equalities: tuple[Array, Array, float],
    limits: tuple[int, float, float],
    state: np.uint64,
) -> int:
    """Shuffle `order` and move each of its variables to its best value, repeatedly and with shrinking.

    `variables` are the row, the equality, and (q, d, step size, lower, upper) of each.
    `limits` are the number of sweeps, the number of visits to variables and the violation at which to stop.
    Returns the number of visits. `state` seeds the shuffles.

    An intercept acts as one more weight, on a constant feature whose square is `penalty`, and the method
    of multipliers moves it before each sweep. c, β, the intercepts and each Σc − total change in place.
    """
    starts, columns, values = Phi
    rows, groups, parameters = variables
    intercepts, excesses, penalty = equalities
    max_sweeps, max_visits, tolerance = limits
    active_count = len(order)
    sweep_count = 0
    visit_count = 0
    violation = np.inf
    while sweep_count < max_sweeps and visit_count < max_visits and violation > tolerance:
        sweep_count += 1
        visit_count += active_count
        threshold = SHRINKING_MARGIN * violation
        violation = 0.0
        for group in range(len(intercepts)):
            intercepts[group] += penalty * excesses[group]
            violation = max(violation, penalty * abs(excesses[group]))
        for position in range(active_count - 1, 0, -1):  # Fisher and Yates, with Knuth's linear generator
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((state >> np.uint64(32)) * np.uint64(position + 1)) >> np.uint64(32)
            order[position], order[other] = order[other], order[position]
        kept_count = 0
        for position in range(active_count):
            # The processor cannot predict a random order.
            upcoming = starts[rows[order[np.uint64(min(position + PREFETCH_DISTANCE, active_count - 1))]]]
            _prefetch(values, upcoming)
            _prefetch(columns, upcoming)
            i = np.uint64(order[position])
            first = np.uint64(starts[rows[i]])
            last = np.uint64(starts[rows[i] + np.uint32(1)])
            q = parameters[i, 0]
            d = parameters[i, 1]
            step_size = parameters[i, 2]
            lower = parameters[i, 3]
            upper = parameters[i, 4]
            gradient = q - intercepts[groups[i]] - d * c[i]
            for k in range(first, last):
                gradient -= values[k] * beta[np.uint64(columns[k])]
            new = min(max(c[i] + gradient * step_size, lower), upper)
            delta = new - c[i]
            order[kept_count] = i
            kept_count += (delta != 0) | (abs(gradient) <= threshold)
            if delta != 0:
                violation = max(violation, abs(gradient))
                c[i] = new
                if penalty:
                    intercepts[groups[i]] += penalty * delta
                    excesses[groups[i]] += delta
                for k in range(first, last):
                    beta[np.uint64(columns[k])] += delta * values[k]
        active_count = kept_count
    return visit_count
