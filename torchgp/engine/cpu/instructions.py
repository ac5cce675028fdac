"""The interpreter's instructions, generated from the operator records.

An instruction runs over one tile of rows. Its operands are registers: an address, and a step in
bytes from one vector to the next, which is zero for a constant.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from torchgp.engine.codes import CODE, CONSTANT, FIRST_DEFINED, FIXED, PAD
from torchgp.engine.cpu.lanes import VECTOR_BYTES
from torchgp.engine.cpu.maths import Maths
from torchgp.engine.elementary import adjoints, value
from torchgp.engine.primitives import PRIMITIVES
from torchgp.language.losses import LOG_SQUARED, LOGISTIC, LOSSES, SQUARED, Loss
from torchgp.language.operators import Operator

# An operator's value has its code, and the adjoint of its argument i has code + (1 + i) * ADJOINT.
# Leaves need no instructions, so their codes are free for these.
COPY, RESIDUAL, ZERO = PAD, CONSTANT, FIXED
ADJOINT = FIRST_DEFINED
#: The first of three instructions for each loss but the squared one, which needs only RESIDUAL.
LOSS_CODES = {SQUARED.value: 0}
TERM, ROOT_WEIGHT, WEIGHTED_RESIDUAL = range(3)


def _adjoint(op: Operator, argument: int) -> Callable[..., Maths]:
    return lambda *operands: adjoints(op, *operands)[argument]


def _value(op: Operator) -> Callable[..., Maths]:
    return lambda a, b, *_: value(op, a, b)


def _of_loss(loss: Loss) -> dict[int, Callable[..., Maths]]:
    """The operands are the target, the prediction, the root of the weight and the parameter."""
    return {
        TERM: lambda y, p, root, k: loss.value(p, y, k) * root,
        ROOT_WEIGHT: lambda y, p, root, k: loss.square(p, y, k)[1].sqrt() * root,
        WEIGHTED_RESIDUAL: lambda y, p, root, k: loss.square(p, y, k)[0] * root,
    }


_INSTRUCTIONS: dict[int, Callable[..., Maths]] = {
    COPY: lambda a, *_: a,
    RESIDUAL: lambda target, value, weight, _: (target - value) * weight,
    ZERO: lambda a, *_: a.like(0.0),
}
ARITY = np.zeros(FIRST_DEFINED, np.int64)
for _name, _op in PRIMITIVES.items():
    ARITY[CODE[_name]] = _op.arity
    _INSTRUCTIONS[CODE[_name]] = _value(_op)
    for _argument in range(_op.arity):
        _INSTRUCTIONS[CODE[_name] + (1 + _argument) * ADJOINT] = _adjoint(_op, _argument)
for _loss in (*LOSSES.values(), LOGISTIC, LOG_SQUARED):
    if _loss is not SQUARED:
        LOSS_CODES[_loss.value] = _first = 3 * (ADJOINT + len(LOSS_CODES))
        _INSTRUCTIONS |= {_first + step: compute for step, compute in _of_loss(_loss).items()}


def _vector_type(context: Any, array: types.Array) -> ir.VectorType:
    return ir.VectorType(
        context.get_value_type(array.dtype), VECTOR_BYTES * 8 // array.dtype.bitwidth
    )


def _pointer(builder: ir.IRBuilder, kind: ir.Type, address: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.inttoptr(builder.add(address, offset), kind.as_pointer())


def _load(builder: ir.IRBuilder, kind: ir.Type, address: ir.Value, offset: ir.Value) -> Maths:
    return Maths(builder, builder.load(_pointer(builder, kind, address, offset), align=4))


def _each_vector(builder: ir.IRBuilder, count: ir.Value, body: Callable[[ir.Value], None]) -> None:
    """Emits `body` for each index below `count`, which is at least one."""
    before, loop = builder.block, builder.append_basic_block("vector")
    builder.branch(loop)
    builder.position_at_end(loop)
    index = builder.phi(count.type)
    index.add_incoming(count.type(0), before)
    body(index)
    following, after = builder.add(index, count.type(1)), builder.append_basic_block("done")
    index.add_incoming(following, builder.block)
    branch = builder.cbranch(builder.icmp_signed("<", following, count), loop, after)
    # Tiles are short, so unrolling would add only branches and compilation time.
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    identity = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = (identity, hint)
    branch.set_metadata("llvm.loop", identity)
    builder.position_at_end(after)


@intrinsic
def execute(typing: Any, like: Any, code: Any, vectors: Any, out: Any, at: Any, steps: Any) -> Any:
    """Runs one instruction on four operands at the addresses `at`, in the precision of `like`."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[ir.Value]) -> Any:
        kind, (_, code, vectors, out, at, steps) = _vector_type(context, like), values
        operands = list(zip(*(cgutils.unpack_tuple(builder, t) for t in (at, steps)), strict=True))
        end = builder.append_basic_block("end")
        switch = builder.switch(code, end)
        for number, compute in _INSTRUCTIONS.items():

            def body(index: ir.Value, compute: Callable[..., Maths] = compute) -> None:
                loaded = [_load(builder, kind, a, builder.mul(index, s)) for a, s in operands]
                offset = builder.mul(index, index.type(VECTOR_BYTES))
                builder.store(compute(*loaded).value, _pointer(builder, kind, out, offset), align=4)

            case = builder.append_basic_block("instruction")
            switch.add_case(number, case)
            builder.position_at_end(case)
            _each_vector(builder, vectors, body)
            builder.branch(end)
        builder.position_at_end(end)
        return context.get_dummy_value()

    operand_tuple = types.UniTuple(types.int64, 4)
    return types.void(like, *[types.int64] * 3, operand_tuple, operand_tuple), generate


@intrinsic
def dots(typing: Any, like: Any, vectors: Any, left: Any, rights: Any) -> Any:
    """The inner product of the tile at `left` with each tile in the tuple `rights`."""
    result = types.UniTuple(types.float64, len(rights))

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[ir.Value]) -> Any:
        kind, (_, vectors, left, rights) = _vector_type(context, like), values
        others = cgutils.unpack_tuple(builder, rights)
        totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in others]

        def body(index: ir.Value) -> None:
            offset = builder.mul(index, index.type(VECTOR_BYTES))
            shared = _load(builder, kind, left, offset)
            for other, total in zip(others, totals, strict=True):
                so_far = Maths(builder, builder.load(total))
                builder.store(shared.fma(_load(builder, kind, other, offset), so_far).value, total)

        _each_vector(builder, vectors, body)
        sums = [Maths(builder, builder.load(total)).sum() for total in totals]
        return context.make_tuple(builder, result, sums)

    return result(like, types.int64, types.int64, rights), generate
