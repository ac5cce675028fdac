"""Tries a user's operator when it is declared, and completes its record."""

import keyword
from collections.abc import Iterator
from typing import Any

from torchgp.errors import FormulaError
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable, fold_each
from torchgp.language.operators import ANY, OPERATORS, REAL, Operator
from torchgp.language.tracing import argument_names, traced

MAX_ARITY = 16
#: Functions that call each other can hide exponential work in a short text.
MAX_STEPS = 200_000
_BUILT_IN_ONLY = {
    "derivative": "that follows from its function, by tracing or by autograd",
    "inverse": "only built-in operators are inverted",
    **dict.fromkeys(("symbol", "exponent"), "it is always written as a call"),
}


def completed(op: Operator) -> dict[str, Any]:
    """The fields of `op` that follow from its function."""
    name = op.name
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise FormulaError(f"an operator's name must be a word such as bump_2, not {name!r}")
    if name in OPERATORS or name == "where":
        raise FormulaError(f'"{name}" is the name of a built-in operator')
    if not (isinstance(op.arity, int) and 0 <= op.arity <= MAX_ARITY):
        raise FormulaError(f'the operator "{name}" must have an arity from 0 to {MAX_ARITY}')
    if op.takes and len(op.takes) != op.arity:
        raise FormulaError(
            f'the operator "{name}" has the arity {op.arity}, but takes {len(op.takes)} type(s)'
        )
    for field, reason in _BUILT_IN_ONLY.items():
        if getattr(op, field) is not None:
            raise FormulaError(f'the operator "{name}" takes no {field}: {reason}')
    body = op.body or _body(op)
    takes, gives = _types(body) if body else ((REAL,) * op.arity, REAL)
    return {
        "body": body,
        "opaque": None if body else op.function,
        "takes": tuple(op.takes) or takes,
        "gives": op.gives or gives,
    }


def defined(name: str, body: Expression) -> Operator:
    """The operator that means `body`, a formula of its arguments."""
    return Operator(name, len(body.variables), limited(body).compute, body=body)


def placeholder(name: str, arity: int, kind: str = REAL) -> Operator:
    """Stands for a function that is evolved. On its own it gives its first argument, or 1."""
    body = Expression((Variable(0) if arity else 1.0,), argument_names(arity))
    return Operator(name, arity, body.compute, takes=(kind,) * arity, gives=kind, body=body)


def limited(formula: Expression) -> Expression:
    """`formula`, if it can be evaluated in reasonable time."""
    if formula.steps > MAX_STEPS:
        raise FormulaError(f"the formula takes over {MAX_STEPS:,} operations through its functions")
    return formula


def _body(op: Operator) -> Expression | None:
    if not callable(op.function):
        raise FormulaError(f'the operator "{op.name}" needs a function, not {op.function!r}')
    body = traced(op.function, op.arity)
    if op.arity == 0 and body is None:
        raise FormulaError(f'the constant "{op.name}" must be a finite number')
    if body is None or (op.arity and not body.used_columns):
        _try_on_tensors(op)
    return body


def _try_on_tensors(op: Operator) -> None:
    import torch

    shape = (3, 5)
    arguments = torch.linspace(0.1, 0.9, op.arity * 15, dtype=torch.float64).view(-1, *shape)
    try:
        whole, corner = op.function(*arguments.clone()), op.function(*arguments[:, :2, :2].clone())
    except Exception as error:
        raise FormulaError(
            f'the operator "{op.name}" fails on {op.arity} tensor(s): {error}'
        ) from error
    if not isinstance(whole, torch.Tensor) or whole.shape != shape:
        found = (
            f"the shape {tuple(whole.shape)}" if torch.is_tensor(whole) else type(whole).__name__
        )
        raise FormulaError(
            f'the operator "{op.name}" must return a tensor of its arguments\' shape {shape}, '
            f"not {found}"
        )
    if corner.shape != (2, 2) or not whole[:2, :2].double().allclose(
        corner.double(), equal_nan=True
    ):
        raise FormulaError(
            f'the operator "{op.name}" must work element by element: '
            "its value on one row depends on other rows, or on chance"
        )


def _types(body: Expression) -> tuple[tuple[str, ...], str]:
    """The type that each argument is first used as, and the type of the result."""
    takes: dict[int, str] = {}

    def known(kinds: Iterator[int | str]) -> str:
        return next((takes.get(k, REAL) if isinstance(k, int) else k for k in kinds), REAL)

    def operator(op: Operator, *kinds: int | str) -> str:
        pairs = list(zip(op.takes, kinds, strict=True))
        same = known(kind for wanted, kind in pairs if wanted == ANY)
        for wanted, kind in pairs:
            if isinstance(kind, int):
                takes.setdefault(kind, same if wanted == ANY else wanted)
        return same if op.gives == ANY else op.gives

    roots: list[int | str] = fold_each(body.nodes, lambda _: REAL, lambda index: index, operator)
    gives = known(iter(roots))
    return tuple(takes.get(index, REAL) for index in range(len(body.variables))), gives
