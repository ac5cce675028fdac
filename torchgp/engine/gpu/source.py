"""Triton source for the operators and the losses, generated from their records."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from torchgp.engine.codes import CODE
from torchgp.engine.elementary import Elementary, adjoints, value
from torchgp.engine.primitives import PRIMITIVES
from torchgp.language.losses import LOG_SQUARED, LOGISTIC, LOSSES

FUSED_LOSSES = (*LOSSES.values(), LOGISTIC, LOG_SQUARED)
#: By a loss's function, which records that differ only in their parameter share.
LOSS_CODES = {loss.value: code for code, loss in enumerate(FUSED_LOSSES)}
_INDENT = "    "


def _infix(symbol: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def emit(self: "Block", other: "Block | float") -> "Block":
        names = (self.name, self.like(other).name)[:: -1 if reflected else 1]
        return self.let(f" {symbol} ".join(names))

    return emit


def _native(function: str) -> Callable[..., Any]:
    return lambda self, *others: self.let(
        f"tl.{function}({', '.join(self.like(each).name for each in (self, *others))})"
    )


class Block(Elementary):
    """The name of a Triton tensor. Computing with it appends assignments to `lines`.

    It calls nothing from libdevice that Triton's interpreter lacks, so both run the same code.
    """

    def __init__(self, lines: list[str], name: str, width: int) -> None:
        self.lines, self.name, self.width = lines, name, width

    def let(self, expression: str) -> Self:
        """Assigns `expression` to a new name."""
        # Names are unique within the function, since Triton wants one type for a name in a branch.
        self.lines.append(f"t{len(self.lines)} = {expression}")
        return type(self)(self.lines, f"t{len(self.lines) - 1}", self.width)

    def like(self, other: Any) -> Self:
        """`other`, with a number made into a tensor of this one's shape and type."""
        if isinstance(other, type(self)):
            return other
        return self.let(f'tl.full(a.shape, float("{float(other)!r}"), a.dtype)')

    __add__, __radd__, __sub__, __rsub__ = (
        _infix("+"),
        _infix("+", True),
        _infix("-"),
        _infix("-", True),
    )
    __mul__, __rmul__ = _infix("*"), _infix("*", True)
    __truediv__, __rtruediv__ = _infix("/"), _infix("/", True)
    __lt__, __gt__, __eq__, __ne__ = _infix("<"), _infix(">"), _infix("=="), _infix("!=")
    __le__, __ge__, __and__, __or__ = _infix("<="), _infix(">="), _infix("&"), _infix("|")
    abs, floor, fma, erf = _native("abs"), _native("floor"), _native("fma"), _native("erf")
    exp, log, sin, cos = _native("exp"), _native("log"), _native("sin"), _native("cos")

    def __neg__(self) -> Self:
        return self * -1.0  # Triton subtracts from zero, which loses the sign of a zero

    def sqrt(self) -> Self:
        """Correctly rounded, which Triton's plain root is not in float32."""
        return self.let(f"tl.{'sqrt_rn' if self.width == 32 else 'sqrt'}({self.name})")

    def where(self, mask: Self, other: Any) -> Self:
        """This where `mask` holds, and `other` elsewhere."""
        return self.let(f"tl.where({mask.name}, {self.name}, {self.like(other).name})")

    def where_needed(self, mask: Self, slow: Callable[[], Self]) -> Self:
        """`slow()` where `mask` holds. It is computed regardless."""
        return slow().where(mask, self)

    def copysign(self, other: Self) -> Self:
        """With the sign of `other`, even that of a zero."""
        negative, size = (
            self.let(f"{other.name}.to(tl.int{self.width}, bitcast=True) < 0"),
            self.abs(),
        )
        return (-size).where(negative, size)


def generated_source() -> str:
    """A module of functions that branch on the code of an operator or a loss, for both widths."""
    operators = {CODE[name]: op for name, op in PRIMITIVES.items()}
    losses = dict(enumerate(FUSED_LOSSES))
    functions = (
        _function("value", "a b", 1, operators, lambda op, a, b: [value(op, a, b)]),
        _function("adjoints", "a b v above", 2, operators, adjoints),
        _function("loss_value", "a y k", 1, losses, lambda loss, *row: [loss.value(*row)]),
        _function("loss_square", "a y k", 2, losses, lambda loss, *row: loss.square(*row)),
    )
    return "\n\n\n".join(["import triton\nimport triton.language as tl", *functions]) + "\n"


def _function(
    name: str,
    arguments: str,
    results: int,
    records: Mapping[int, Any],
    compute: Callable[..., Sequence[Block]],
) -> str:
    """The source of `name(code, *arguments)`, which is `compute` of the record with that code."""
    lines: list[str] = []
    inputs, outputs = arguments.split(), ("first", "second")[:results]

    def branches(codes: list[int], width: int) -> list[str]:
        """A binary search for the code, in which the common operators are nearest the top."""
        if len(codes) == 1:
            start = len(lines)
            found = compute(records[codes[0]], *(Block(lines, each, width) for each in inputs))
            return lines[start:] + [f"{n} = {r.name}" for n, r in zip(outputs, found, strict=False)]
        split = CODE["pow"] - CODE["add"] if len(codes) == len(PRIMITIVES) else len(codes) // 2
        low, high = branches(codes[:split], width), branches(codes[split:], width)
        return _either(f"code < {codes[split]}", low, high)

    body = [
        *(f"{each} = tl.zeros(a.shape, a.dtype)" for each in outputs),
        *_either("a.dtype == tl.float32", branches(list(records), 32), branches(list(records), 64)),
        f"return {', '.join(outputs)}",
    ]
    return "\n".join([f"@triton.jit\ndef {name}(code, {', '.join(inputs)}):", *_indented(body)])


def _either(condition: str, then: list[str], otherwise: list[str]) -> list[str]:
    return [f"if {condition}:", *_indented(then), "else:", *_indented(otherwise)]


def _indented(lines: list[str]) -> list[str]:
    return [_INDENT + line for line in lines]
