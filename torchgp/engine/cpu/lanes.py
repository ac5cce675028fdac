"""Vectors that write LLVM instructions as one computes with them.

Numba's own loops vectorise only when its optimiser can prove it safe, and never through a call
to libm. These are vectors by construction, and LLVM fits them to whatever the processor has.
"""

import platform
from collections.abc import Callable
from typing import Any, Self

from llvmlite import ir
from numba.core.cgutils import get_or_insert_function

from torchgp.engine.elementary import Elementary
from torchgp.engine.generated import processor

VECTOR_BYTES = 64
#: Where an x86 processor has no fused multiply-add, LLVM would call a slow exact one for each lane.
HAS_FMA = platform.machine().lower() not in ("x86_64", "amd64") or "fma" in processor()[1]


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def emit(self: "Lanes", other: "Lanes | float") -> "Lanes":
        operands = self.value, self.like(other).value
        return self.wrap(getattr(self.builder, instruction)(*operands[:: -1 if reflected else 1]))

    return emit


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def emit(self: "Lanes", other: "Lanes | float") -> "Integers":
        compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return Integers(self.builder, compare(symbol, self.value, self.like(other).value))

    return emit


class _Vector:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def wrap(self, value: ir.Value) -> Self:
        return type(self)(self.builder, value)

    def like(self, other: Any) -> Self:
        """`other` itself, or the number `other` in every lane."""
        if isinstance(other, type(self)):
            return other
        kind = self.value.type
        return self.wrap(ir.Constant(kind, [ir.Constant(kind.element, other)] * kind.count))

    def of(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.value.type.count)


class Integers(_Vector):
    """Bit patterns, and the masks that comparisons give."""

    __add__, __sub__ = _arithmetic("add"), _arithmetic("sub")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")

    def is_odd(self) -> "Integers":
        """A mask of the odd lanes."""
        return self.wrap(self.builder.trunc(self.value, self.of(ir.IntType(1))))

    def any(self) -> ir.Value:
        """One bit: whether this mask holds in any lane."""
        packed = self.builder.bitcast(self.value, ir.IntType(self.value.type.count))
        return self.builder.icmp_unsigned("!=", packed, packed.type(0))


class Lanes(_Vector, Elementary):
    """Floats, with the operations that processors have instructions for."""

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)
    __lt__, __gt__ = _comparison("<"), _comparison(">")
    __le__, __ge__ = _comparison("<="), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    @property
    def width(self) -> int:
        """The bits in one lane."""
        return 32 if self.value.type.element == ir.FloatType() else 64

    def intrinsic(self, name: str, *others: "Lanes | float") -> Self:
        """A call of LLVM's function `name` on this vector and `others`."""
        kind = self.value.type
        signature = ir.FunctionType(kind, [kind] * (1 + len(others)))
        full_name = f"llvm.{name}.v{kind.count}f{self.width}"
        function = get_or_insert_function(self.builder.module, signature, full_name)
        return self.wrap(self.builder.call(function, [self.like(x).value for x in (self, *others)]))

    def libm(self, name: str) -> Self:
        """The C library's function, one lane at a time."""
        element, builder, result = self.value.type.element, self.builder, self.value
        signature = ir.FunctionType(element, [element])
        function = get_or_insert_function(
            builder.module, signature, name + "f" * (self.width == 32)
        )
        for lane in map(ir.IntType(32), range(self.value.type.count)):
            value = builder.call(function, [builder.extract_element(self.value, lane)])
            result = builder.insert_element(result, value, lane)
        return self.wrap(result)

    def __neg__(self) -> Self:
        return self.wrap(self.builder.fneg(self.value))

    def abs(self) -> Self:
        """Without the sign."""
        return self.intrinsic("fabs")

    def sqrt(self) -> Self:
        """NaN below zero."""
        return self.intrinsic("sqrt")

    def floor(self) -> Self:
        """Rounded down, and still floats."""
        return self.intrinsic("floor")

    def copysign(self, other: Self) -> Self:
        """With the sign of `other`."""
        return self.intrinsic("copysign", other)

    def fma(self, factor: "Lanes | float", term: "Lanes | float") -> Self:
        """self * factor + term, rounded once where the processor can."""
        return self.intrinsic("fma", factor, term) if HAS_FMA else self * factor + term

    def where(self, mask: Integers, other: "Lanes | float") -> Self:
        """These lanes where `mask` holds, and those of `other` elsewhere."""
        return self.wrap(self.builder.select(mask.value, self.value, self.like(other).value))

    def where_needed(self, mask: Integers, slow: Callable[[], Self]) -> Self:
        """As `replace`, but `slow` runs only for a vector in which some lane needs it."""
        before = self.builder.block
        with self.builder.if_then(mask.any(), likely=False):
            mended, after = self.replace(mask, slow()), self.builder.block
        merged = self.builder.phi(self.value.type)
        merged.add_incoming(self.value, before)
        merged.add_incoming(mended.value, after)
        return self.wrap(merged)

    def bits(self) -> Integers:
        """The same bits, as integers."""
        integers = self.of(ir.IntType(self.width))
        return Integers(self.builder, self.builder.bitcast(self.value, integers))

    def from_bits(self, bits: Integers) -> Self:
        """`bits` as floats of this vector's kind."""
        return self.wrap(self.builder.bitcast(bits.value, self.value.type))

    def widened(self) -> Self:
        """As float64."""
        return self.wrap(self.builder.fpext(self.value, self.of(ir.DoubleType())))

    def narrowed(self) -> Self:
        """As float32."""
        return self.wrap(self.builder.fptrunc(self.value, self.of(ir.FloatType())))

    def sum(self) -> ir.Value:
        """The lanes' total as a double, added in halves."""
        total, builder = self.value, self.builder
        while (half := total.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, p) for p in (low, high)))
        scalar = builder.extract_element(total, ir.IntType(32)(0))
        return builder.fpext(scalar, ir.DoubleType()) if self.width == 32 else scalar
