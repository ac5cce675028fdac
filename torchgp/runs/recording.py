"""Settings as plain data and back, with the operators and optimisers that are not plain."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from torchgp.errors import FormulaError, SettingsError, unknown
from torchgp.language.expression import definition
from torchgp.language.operators import OPERATORS, Operator
from torchgp.runs.config import NONE
from torchgp.settings import Settings

TORCH_OPTIM = "torch.optim."
OPERATOR_LISTS = ("operators", "define")
#: What a definition's text does not say of an operator.
DETAILS = ("takes", "gives", "rarity")


def recorded(settings: Settings) -> dict[str, Any]:
    """What `restored` makes the same settings of, with no None in it."""
    defaults = Settings(preset=settings.preset)
    plain = settings.model_dump(mode="json")
    plain |= {key: list(map(_record, getattr(settings, key))) for key in OPERATOR_LISTS}
    if getattr(settings.optimiser, "__module__", "").startswith(TORCH_OPTIM):
        plain["optimiser"] = TORCH_OPTIM + plain["optimiser"]
    return {
        key: NONE if value is None else value
        for key, value in plain.items()
        if value is not None or getattr(defaults, key) is not None
    }


def restored(values: Mapping[str, Any], operators: Iterable[Operator]) -> Settings:
    """The settings of `values`, with `operators` added. One replaces another of its name."""
    values, supplied = dict(values), {op.name: op for op in operators}
    if isinstance(name := values.get("optimiser"), str) and name.startswith(TORCH_OPTIM):
        values["optimiser"] = _torch_optimiser(name.removeprefix(TORCH_OPTIM))
    lists = {
        key: [_operator(key, each, supplied) for each in _listed(values[key])]
        for key in OPERATOR_LISTS
        if key in values
    }
    # `operators` may call one of `define` by its name.
    defined = {op.name: op for op in lists.get("define", ()) if isinstance(op, Operator)}
    if "operators" in lists:
        named = lists["operators"]
        lists["operators"] = [defined.get(op, op) if isinstance(op, str) else op for op in named]
    added = [op for op in supplied.values() if op not in lists.get("define", ())]
    chosen = lists.get("operators", ())
    lists["define"] = [op for op in (*lists.get("define", ()), *added) if op not in chosen]
    return Settings(**values | lists)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _record(op: str | Operator) -> str | dict[str, Any]:
    if isinstance(op, str):
        return op
    if op.body is None:
        return {"python": op.name}
    text = definition(op)
    plain = Operator.parse(text)
    details = {key: getattr(op, key) for key in DETAILS if getattr(op, key) != getattr(plain, key)}
    if "takes" in details:
        details["takes"] = list(op.takes)
    return {"formula": text, **details} if details else text


def _operator(key: str, given: Any, supplied: Mapping[str, Operator]) -> Any:
    """The operator that `given` records. Anything else is left for `Settings` to judge."""
    try:
        if isinstance(given, Mapping):
            given = _from_table(key, given, supplied)
        elif isinstance(given, str) and "=" in given.strip("<>=!") and given not in OPERATORS:
            given = Operator.parse(given)
    except FormulaError as error:
        raise SettingsError(f"{key}: {error}") from None
    name = given.name if isinstance(given, Operator) else given
    return supplied.get(name, given) if isinstance(name, str) else given


def _from_table(key: str, table: Mapping[str, Any], supplied: Mapping[str, Operator]) -> Operator:
    if "python" in table:
        if (name := str(table["python"])) not in supplied:
            raise SettingsError(
                f'the operator "{name}" is Python code; pass --plugin with its file'
            )
        return supplied[name]
    for name in table.keys() - {"formula", *DETAILS}:
        raise SettingsError(f"{key}: {unknown('key', name, ('formula', *DETAILS))}")
    formula, gives, rarity = table.get("formula"), table.get("gives", ""), table.get("rarity", 0)
    takes = tuple(_listed(table.get("takes", ())))
    texts = all(isinstance(each, str) for each in (formula, gives, *takes))
    if not (texts and isinstance(rarity, int | float) and 0 <= rarity < 100):
        raise SettingsError(
            f"{key}: write an operator with types as in "
            '{formula = "speed(d, t) = d/t", takes = ["length", "time"], gives = "real"}'
        )
    return replace(Operator.parse(str(formula)), takes=takes, gives=gives, rarity=rarity)


def _torch_optimiser(name: str) -> type:
    from torch import optim

    known = {
        key: value
        for key, value in vars(optim).items()
        if isinstance(value, type) and optim.Optimizer in value.__mro__[1:]
    }
    if name not in known:
        raise SettingsError(f"optimiser: {unknown('class of torch.optim', name, known)}")
    return known[name]
