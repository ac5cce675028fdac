"""The kinds of value that settings take, beyond plain numbers and text."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from torchgp.errors import unknown
from torchgp.language.losses import AUTO, LOSSES
from torchgp.language.operators import OPERATORS, BuiltIn, Operator

_SYMBOLS = {op.symbol: op.name for op in OPERATORS.values() if op.symbol and op.arity == 2}


def _plain(value: Any) -> Any:
    """An operator as its definition and a function as its name, for a record of the settings."""
    if isinstance(value, Operator):
        from torchgp.language.expression import definition  # NumPy would slow --help

        return value.name if value.body is None else definition(value)
    named = getattr(value, "func", value)
    return getattr(named, "__name__", type(named).__name__) if callable(value) else value


def _operator(given: Any) -> str | Operator:
    """A built-in operator's name, or the record of any other."""
    if isinstance(given, Operator):
        return given.name if isinstance(given, BuiltIn) else given
    if not isinstance(given, str):
        raise ValueError(f'{given!r} is no name; declare a function as Operator("name", arity, f)')
    if (name := _SYMBOLS.get(given, given)) in OPERATORS:
        return name
    if "=" in name:
        return Operator.parse(name)
    raise ValueError(unknown("operator", name, OPERATORS))


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str | Operator) or callable(given) else given


def _names(given: Any) -> Any:
    if isinstance(given, str) and "(" not in given:
        return given.replace(",", " ").split()
    return _one_or_many(given)


def _name_or_function(kind: str, *names: str) -> Any:
    def checked(given: Any) -> Any:
        if callable(given) or given in names:
            return given
        raise ValueError(unknown(kind, str(given), names))

    choices: Any = Literal[names]
    return Annotated[choices | Callable[..., Any], PlainValidator(checked), _SERIALISED]


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] <= ends[1] or not math.isfinite(ends[1] - ends[0]):
        raise ValueError("must be the lowest value, then the highest")
    return ends


def _two_ends(given: Any) -> Any:
    """From LOW:HIGH, or a pair. An end that is empty, "none" or infinite is left open."""
    ends = given.split(":") if isinstance(given, str) else given
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise ValueError(f"must be two ends, as in 0:100 or 0: with one left open, not {given!r}")
    opened = zip(ends, ("-inf", "inf"), strict=True)
    return [None if str(end).strip().lower() in ("", "none", far) else end for end, far in opened]


def _in_order(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    if ends[0] is not None and ends[1] is not None:
        _ascending((ends[0], ends[1]))
    return ends


def _as_text(ends: tuple[float | None, float | None]) -> str:
    """TOML has no null."""
    return ":".join("" if end is None else repr(end) for end in ends)


_SERIALISED = PlainSerializer(_plain, when_used="json")

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Ends = Annotated[
    tuple[float | None, float | None],
    BeforeValidator(_two_ends),
    AfterValidator(_in_order),
    PlainSerializer(_as_text, when_used="json"),
]
Inputs = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Function = Annotated[Callable[..., Any], _SERIALISED]
Formulas = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Operators = Annotated[
    tuple[Annotated[Any, PlainValidator(_operator), _SERIALISED], ...],
    BeforeValidator(_names),
    AfterValidator(lambda operators: tuple(dict.fromkeys(operators))),
]
LossChoice: Any = _name_or_function("loss", AUTO, *LOSSES)
OptimiserChoice: Any = _name_or_function("optimiser", "lm", "adam", "lbfgs", "none")
SelectionChoice: Any = _name_or_function(
    "selection", "pareto", "tournament", "truncation", "lexicase", "nsga2"
)
#: A search checks the names, so that a new mutation needs no entry here.
Mutations = Annotated[tuple[Annotated[str | Function, _SERIALISED], ...], BeforeValidator(_names)]
