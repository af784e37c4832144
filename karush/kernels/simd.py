"""A SIMD vector type for numba, for the loops that LLVM does not vectorise well by itself.

A vector has 128 bytes on every processor, and LLVM splits it into the registers that there are. So several
independent instructions are always in flight, and the order of a sum does not depend on the register width.
The operators +, − and * take two vectors, or a vector and a scalar.

numba's cache does not see changes to this file: delete the `__pycache__` directories after editing it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

VECTOR_BYTES = 128
INDEX_MASK = 2**12 - 1  # the bits of a value that `embed_indices` overwrites
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lane_count = 8 * VECTOR_BYTES // dtype.bitwidth
        self.integer_type = ir.VectorType(ir.IntType(dtype.bitwidth), self.lane_count)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def _fill_lanes(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(scalar.type, lane_count)(None), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, lane_count)(None))


def _convert_to_vector(context: Any, builder: ir.IRBuilder, value: Any, source: Any, vector: Vector) -> Any:
    if source == vector:
        return value
    return _fill_lanes(builder, context.cast(builder, value, source, vector.dtype), vector.lane_count)


def _select_larger(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """`second` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _define_operator(function: Callable, instruction: Callable) -> None:
    @type_callable(function)
    def infer_type(_context: Any) -> Any:
        return lambda first, second: next((t for t in (first, second) if isinstance(t, Vector)), None)

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_convert_to_vector(context, builder, *pair, signature.return_type) for pair in pairs]
        return instruction(builder, *operands)

    for operand_types in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operand_types)(generate_code)


def maximum(first: Any, second: Any) -> Any:
    """The larger value in each lane, or `second` where `first` is NaN."""
    return np.maximum(first, second)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(maximum, _select_larger)


@intrinsic
def broadcast(_context: Any, scalar: Any) -> Any:
    """A vector with `scalar` in every lane."""
    vector = Vector(scalar)
    return vector(scalar), lambda _, builder, __, values: _fill_lanes(builder, values[0], vector.lane_count)


@intrinsic
def get_lane_count(_context: Any, array: Any) -> Any:
    """How many entries of `array` a vector holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(Vector(array.dtype).lane_count)


def _get_address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """A pointer to the vector at the arguments (matrix, row, column), and the entries left in that row."""
    matrix_type, *index_types = signature.args[:3]
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    pairs = zip(arguments[1:3], index_types, strict=True)
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, indices)
    pointer = builder.bitcast(pointer, context.get_value_type(Vector(matrix_type.dtype)).as_pointer())
    return pointer, builder.sub(builder.extract_value(matrix.shape, 1), indices[1])


@intrinsic
def load(_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector that starts at matrix[row, column], in a contiguous row that must hold all of it."""

    def generate_code(context: Any, builder: ir.IRBuilder, *call: Any) -> Any:
        return builder.load(_get_address(context, builder, *call)[0], align=1)

    return Vector(matrix.dtype)(matrix, row, column), generate_code


@intrinsic
def store(_context: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """The inverse of `load`."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _get_address(context, builder, signature, arguments)[0], align=1)

    return types.none(matrix, row, column, vector), generate_code


def _access_partial(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
    """A store of the fourth argument, or else a load. It is masked, and slower, only at the end of a row."""
    pointer, remaining = _get_address(context, builder, signature, arguments)
    vector = Vector(signature.args[0].dtype)
    value_type = context.get_value_type(vector)
    result = cgutils.alloca_once(builder, value_type)
    is_whole = builder.icmp_signed(">=", remaining, remaining.type(vector.lane_count))
    is_store = len(arguments) > 3
    with builder.if_else(is_whole, likely=True) as (whole, partial):
        with whole:
            if is_store:
                builder.store(arguments[3], pointer, align=1)
            else:
                builder.store(builder.load(pointer, align=1), result)
        with partial:
            counts = _fill_lanes(builder, builder.trunc(remaining, INT32), vector.lane_count)
            mask = builder.icmp_signed("<", counts.type(list(range(vector.lane_count))), counts)
            operands = [pointer, INT32(1), mask]
            operands = [arguments[3], *operands] if is_store else [*operands, value_type(None)]
            operation = "store" if is_store else "load"
            name = f"llvm.masked.{operation}.v{vector.lane_count}f{vector.dtype.bitwidth}.p0"
            function_type = ir.FunctionType(
                ir.VoidType() if is_store else value_type, [o.type for o in operands]
            )
            value = builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, name), operands
            )
            if not is_store:
                builder.store(value, result)
    return None if is_store else builder.load(result)


@intrinsic
def load_partial(_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Like `load`, with 0 in the lanes beyond the end of the row."""
    return Vector(matrix.dtype)(matrix, row, column), _access_partial


@intrinsic
def store_partial(_context: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Like `store`, without the lanes beyond the end of the row."""
    return types.none(matrix, row, column, vector), _access_partial


def _define_reduction(instruction: Callable) -> Any:
    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            selections = (ir.VectorType(INT32, half)(list(range(i, i + half))) for i in (0, half))
            value = instruction(builder, *[builder.shuffle_vector(value, value, s) for s in selections])
        return builder.extract_element(value, INT32(0))

    return intrinsic(lambda _context, vector: (vector.dtype(vector), generate_code))


reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_max = _define_reduction(_select_larger)


@intrinsic
def embed_indices(_context: Any, vector: Any, indices: Any) -> Any:
    """The values with the bits of `indices` as their last bits, so that a maximum carries its index.

    An infinite value becomes NaN unless its index is 0.
    """

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        bits, index_bits = (builder.bitcast(value, vector.integer_type) for value in arguments)
        bits = builder.or_(builder.and_(bits, vector.integer_type(~INDEX_MASK)), index_bits)
        return builder.bitcast(bits, arguments[0].type)

    return vector(vector, indices), generate_code


@intrinsic
def extract_index(_context: Any, value: Any) -> Any:
    """The index that `embed_indices` put into a value."""

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(value.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(INDEX_MASK)), ir.IntType(64))

    return types.int64(value), generate_code


@intrinsic
def estimate_inverse_root(_context: Any, vector: Any) -> Any:
    """1/√x to within 9% for a positive x, from the bits of a float, which approximate its logarithm."""

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        integers = vector.integer_type
        one, bits = (builder.bitcast(value, integers) for value in (arguments[0].type(1.0), arguments[0]))
        offset = builder.add(one, builder.lshr(one, integers(1)))
        return builder.bitcast(builder.sub(offset, builder.lshr(bits, integers(1))), arguments[0].type)

    return vector(vector), generate_code


def _compute_exp2_coefficients(degree: int) -> list[float]:
    """A polynomial for 2ʳ on |r| ≤ ½: Taylor's, without its Chebyshev terms above `degree`."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(degree + 4)])
    tail = taylor.convert(kind=Chebyshev, domain=[-0.5, 0.5])
    tail.coef[: degree + 1] = 0
    return [1.0, *(taylor - tail.convert(kind=Polynomial)).coef[1 : degree + 1].tolist()]


@intrinsic
def exp2(_context: Any, vector: Any) -> Any:
    """2ˣ = 2ᵏ·2ʳ to the precision of x. Tiny powers count as 0: they would soon be subnormal, and slow."""
    info = np.finfo(vector.dtype.name)

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        integers = vector.integer_type
        rounder = x.type(1.5 * 2.0**info.nmant)  # adding it rounds x to k, in the last bits of the sum
        rounded = builder.fadd(x, rounder)
        r = builder.fsub(x, builder.fsub(rounded, rounder))
        *coefficients, value = map(x.type, _compute_exp2_coefficients(11 if info.bits == 64 else 5))
        for coefficient in reversed(coefficients):
            value = builder.fadd(builder.fmul(value, r), coefficient)
        exponent = builder.shl(builder.bitcast(rounded, integers), integers(info.nmant))
        value = builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), x.type)
        return builder.select(builder.fcmp_ordered(">", x, x.type(-0.3 * info.maxexp)), value, x.type(0.0))

    return vector(vector), generate_code
