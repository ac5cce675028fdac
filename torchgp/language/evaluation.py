"""A formula as a list of NumPy calls, which run on a chunk of rows at a time in reused arrays.

The operators' own functions write the list, when they are called on slots in place of arrays.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from torchgp.language.arrays import Values, computed, ufunc_named
from torchgp.language.operators import Operator

if TYPE_CHECKING:
    from torchgp.language.expression import Expression

CHUNK_ROWS = 65_536  # the working arrays stay in cache, and a call is worth its overhead
MOST_WORKING_VALUES = 1 << 23
_CACHE_LINE = 64  # bytes

_TESTS: set[np.ufunc] = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal}
_TESTS |= {np.not_equal, np.bitwise_and, np.bitwise_or}  # the last two are of masks


class _Step(NamedTuple):
    function: Callable[..., Any]  # of the arguments, and `out`
    arguments: tuple[int, ...]


class _Column(NamedTuple):
    position: int


_Source = _Step | _Column | str  # a constant is its hex text, which tells -0.0 from 0.0


def _copy(values: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = values


def _choose(mask: NDArray[np.bool_], a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> None:
    """`np.where`, by bits: its branches are slow on a mask that cannot be foreseen."""
    a, b = a.view(np.int64), b.view(np.int64)
    np.bitwise_xor(mask * (a ^ b), b, out=out.view(np.int64))


def _aligned(count: int, dtype: type) -> NDArray[Any]:
    """An empty array that starts on a cache line, as NumPy's own need not: stores cost less."""
    spare: NDArray[Any] = np.empty(count + _CACHE_LINE, dtype)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[first : first + count]


def _opaque(op: Operator, *arguments: Values, out: NDArray[Any]) -> None:
    out[...] = computed(op, *arguments)


class _Slot(NDArrayOperatorsMixin):
    """Stands for an array. Equal computations share a slot."""

    def __init__(self, tape: dict[_Source, "_Slot"], source: _Source) -> None:
        self.tape, self.source, self.number = tape, source, len(tape)
        self.mask: _Slot | None = None  # of which this is the ones and zeros

    def then(self, function: Callable[..., Any], *arguments: "_Slot | float") -> "_Slot":
        return _slot(
            self.tape, _Step(function, tuple(_slot(self.tape, a).number for a in arguments))
        )

    def __array_ufunc__(self, ufunc: Any, _: Any, *arguments: Any, **__: Any) -> "_Slot":
        if self.mask and ufunc is np.not_equal and not arguments[1]:
            return self.mask
        return self.then(ufunc, *arguments)

    def __getattr__(self, name: str) -> Callable[..., "_Slot"]:
        return partial(self.then, ufunc_named(name), self)

    def where(self, mask: "_Slot", other: "_Slot") -> "_Slot":
        return self.then(_choose, mask, self, other)


def _slot(tape: dict[_Source, _Slot], source: _Source | _Slot | float) -> _Slot:
    if isinstance(source, _Slot):
        return source
    key = source if isinstance(source, tuple | str) else float(source).hex()
    if key not in tape:
        tape[key] = _Slot(tape, key)
    return tape[key]


def _is_mask(source: _Source) -> bool:
    return isinstance(source, _Step) and source.function in _TESTS


def _recorded(members: Sequence["Expression"]) -> tuple[list[_Source], list[int]]:
    """What fills each slot, and the slot of each member's values."""
    tape: dict[_Source, _Slot] = {}

    def operator(op: Operator, *arguments: _Slot | float) -> _Slot | float:
        if not any(isinstance(each, _Slot) for each in arguments):
            return float(computed(op, *(np.array([a]).view(Values) for a in arguments))[0])
        slots = [_slot(tape, each) for each in arguments]
        if op.opaque:
            return slots[0].then(partial(_opaque, op), *slots)
        result = op.function(*slots)
        if _is_mask(result.source):
            mask, result = result, result.then(_copy, result)
            result.mask = mask
        return result

    roots = [each.unfold(float, lambda i: _slot(tape, _Column(i)), operator) for each in members]
    numbers = [_slot(tape, root).number for root in roots]
    return list(tape), numbers


class Evaluator:
    """Evaluates a team's members, or one formula, in float64."""

    def __init__(self, members: Sequence["Expression"]) -> None:
        with np.errstate(all="ignore"):
            sources, roots = _recorded(members)
        # Each slot gets a place in a frame. Going backwards, a place is taken at its last reader
        # and is free again at its writer, and a step that nothing reads is dropped.
        self.members = len(roots)
        self.dtypes: dict[int, type] = {}  # of the working arrays, by place
        self.constants: dict[int, NDArray[np.float64]] = {}
        self.columns: dict[int, int] = {}
        free: dict[type, list[int]] = {np.bool_: [], np.float64: []}
        places: dict[int, int] = {}  # by slot

        def place(slot: int) -> int:
            if slot not in places:
                source, new = sources[slot], self.members + slot
                if isinstance(source, str):
                    self.constants[new] = np.array(float.fromhex(source))
                elif isinstance(source, _Column):
                    self.columns[new] = source.position
                elif spare := free[dtype := np.bool_ if _is_mask(source) else np.float64]:
                    new = spare.pop()
                else:
                    self.dtypes[new] = dtype
                places[slot] = new
            return places[slot]

        self.steps: list[tuple[Callable[..., Any], list[int], int]] = []
        for member, root in enumerate(roots):  # the frame's first places are the results
            if root in places or not isinstance(sources[root], _Step):
                self.steps.append((_copy, [place(root)], member))
            else:
                places[root] = member
        for slot, source in reversed(list(enumerate(sources))):
            if isinstance(source, _Step) and slot in places:
                if (out := places[slot]) in self.dtypes:
                    free[self.dtypes[out]].append(out)
                self.steps.append((source.function, list(map(place, source.arguments)), out))
        self.steps.reverse()
        reads = Counter(place for _, arguments, _ in self.steps for place in arguments)
        self.reread = {place for place in self.columns if reads[place] > 1}

    def __call__(self, table: NDArray[Any]) -> NDArray[np.float64]:
        """(members, rows)"""
        result = _aligned(self.members * len(table), np.float64).reshape(self.members, -1)
        copied = self.columns.keys() if table.dtype != np.float64 else set[int]()
        if table.strides[0] != table.itemsize:  # a scattered column is slow to read
            copied |= self.reread
        dtypes = self.dtypes | dict.fromkeys(copied, np.float64)
        chunk = max(min(len(table), CHUNK_ROWS, MOST_WORKING_VALUES // (len(dtypes) + 1)), 1)
        frame: dict[int, Any] = {place: _aligned(chunk, dtype) for place, dtype in dtypes.items()}
        frame |= self.constants
        with np.errstate(all="ignore"):
            for start in range(0, len(table), chunk):
                rows = table[start : start + chunk]
                if len(rows) < chunk:
                    frame |= {place: frame[place][: len(rows)] for place in dtypes}
                frame.update(enumerate(result[:, start : start + chunk]))
                for place, column in self.columns.items():
                    if place in copied:
                        frame[place][...] = rows[:, column]
                    else:
                        frame[place] = rows[:, column]
                for function, arguments, out in self.steps:
                    function(*map(frame.__getitem__, arguments), out=frame[out])
        return result
