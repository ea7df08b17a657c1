"""Vector instructions for the inner loops of EM and of planning.

Those loops are a few dozen elements long, too short for LLVM's own vectoriser. These
primitives each handle one block of LANES floats, at an offset into a contiguous array, so
callers pad their rows to a multiple of LANES. A sum across lanes is rounded in an order that
depends on LANES; every other result is the same at any width.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pomdp_learn.kernels.options import LANES

_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The least multiple of LANES that holds `length` elements."""
    return -(-length // LANES) * LANES


def aligned_zeros(size: int) -> Any:
    """Single-precision zeros whose blocks do not straddle cache lines."""
    spare = np.zeros(size + LANES, np.float32)
    return spare[-spare.ctypes.data % (4 * LANES) // 4 :][:size]


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int = 1) -> Any:
    """The address of `count` elements, from `offset` in the flattened array."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        valid_offsets = builder.sub(fields.nitems, fields.nitems.type(count - 1))
        cgutils.do_boundscheck(context, builder, offset, valid_offsets)
    return builder.gep(fields.data, [offset])


def _block(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
    first = _pointer(context, builder, kind, array, offset, LANES)
    return builder.bitcast(first, vector.as_pointer())


def _splat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _total(builder: Any, vector: Any) -> Any:
    width = LANES
    while width > 1:
        width //= 2
        order = ir.Constant(ir.VectorType(_INDEX, LANES), [i ^ width for i in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, order))
    return builder.extract_element(vector, _INDEX(0))


@intrinsic
def add_scaled(_: Any, target: Any, at: Any, source: Any, start: Any, scale: Any) -> Any:
    """target[at:][:LANES] += scale * source[start:][:LANES]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into = _block(context, builder, target, values[0], values[1])
        terms = builder.load(_block(context, builder, source, values[2], values[3]), align=4)
        scaled = builder.fmul(terms, _splat(builder, values[4]))
        builder.store(builder.fadd(builder.load(into, align=4), scaled), into, align=4)

    return types.void(target, types.intp, source, types.intp, target.dtype), emit


@intrinsic
def multiply(_: Any, target: Any, at: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """target[at:][:LANES] = left[i:][:LANES] * right[j:][:LANES]; returns their sum."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(
            builder.load(_block(context, builder, left, values[2], values[3]), align=4),
            builder.load(_block(context, builder, right, values[4], values[5]), align=4),
        )
        builder.store(product, _block(context, builder, target, values[0], values[1]), align=4)
        return _total(builder, product)

    return target.dtype(target, types.intp, left, types.intp, right, types.intp), emit


@intrinsic
def mix_rows(
    _: Any,
    target: Any,
    at: Any,
    matrix: Any,
    start: Any,
    rows: Any,
    weights: Any,
    low: Any,
    high: Any,
) -> Any:
    """target[at:][:LANES] = sum, for i from low to high, of weights[i] * matrix[rows[i]].

    Each row is read from `start` elements further on.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        table = context.make_array(matrix)(context, builder, values[2])
        stride = builder.extract_value(table.shape, 1)
        kind = ir.VectorType(context.get_value_type(target.dtype), LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(kind, None))
        with cgutils.for_range(builder, values[7], start=values[6]) as loop:
            row = builder.load(_pointer(context, builder, rows, values[4], loop.index))
            offset = builder.add(builder.mul(builder.sext(row, stride.type), stride), values[3])
            terms = builder.load(_block(context, builder, matrix, values[2], offset), align=4)
            weight = builder.load(_pointer(context, builder, weights, values[5], loop.index))
            scaled = builder.fmul(terms, _splat(builder, weight))
            builder.store(builder.fadd(builder.load(total), scaled), total)
        builder.store(
            builder.load(total), _block(context, builder, target, values[0], values[1]), align=4
        )

    index = types.intp
    return types.void(target, index, matrix, index, rows, weights, index, index), emit


@intrinsic
def keep_larger(_: Any, best: Any, tags: Any, at: Any, scores: Any, tag: Any) -> Any:
    """Where scores[:LANES] >= best[at:][:LANES], put them there, and `tag` into `tags`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        top = _block(context, builder, best, values[0], values[2])
        marks = _block(context, builder, tags, values[1], values[2])
        new = builder.load(_block(context, builder, scores, values[3], values[2].type(0)), align=4)
        old = builder.load(top, align=4)
        larger = builder.fcmp_ordered(">=", new, old)
        builder.store(builder.select(larger, new, old), top, align=4)
        marked = builder.select(larger, _splat(builder, values[4]), builder.load(marks, align=4))
        builder.store(marked, marks, align=4)

    return types.void(best, tags, types.intp, scores, tags.dtype), emit


@intrinsic
def dot_and_add(_: Any, totals: Any, table: Any, at: Any, vector: Any, scale: Any) -> Any:
    """With p = table[at:][:len(vector)] * vector: totals[at:] += scale * p; returns sum(p)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        length = context.make_array(vector)(context, builder, values[3]).nitems
        kind = ir.VectorType(context.get_value_type(totals.dtype), LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(kind, None))
        factor = _splat(builder, values[4])
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(LANES)) as loop:
            offset = builder.add(values[2], loop[0])
            product = builder.fmul(
                builder.load(_block(context, builder, table, values[1], offset), align=4),
                builder.load(_block(context, builder, vector, values[3], loop[0]), align=4),
            )
            into = _block(context, builder, totals, values[0], offset)
            added = builder.fadd(builder.load(into, align=4), builder.fmul(product, factor))
            builder.store(added, into, align=4)
            builder.store(builder.fadd(builder.load(total), product), total)
        return _total(builder, builder.load(total))

    return totals.dtype(totals, table, types.intp, vector, totals.dtype), emit
