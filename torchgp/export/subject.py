"""What an export reads of a model, and how it puts that into words."""

from collections.abc import Mapping
from typing import Any, Protocol

from torchgp.export.plain import printable
from torchgp.language.front import Member, Result
from torchgp.language.printing import quote
from torchgp.language.system import System


class Subject(Protocol):
    """A `Model`."""

    @property
    def result(self) -> Result: ...
    @property
    def variables(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    @property
    def target(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def classes(self) -> tuple[Any, ...]: ...
    @property
    def group(self) -> str | None: ...
    @property
    def system(self) -> System | None: ...
    @property
    def encoded(self) -> tuple[str, ...]: ...
    @property
    def other_values(self) -> tuple[str, ...]: ...


def quoted(name: object) -> str:
    """A Python string literal on one line, with no control characters."""
    escaped = str(name).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{printable(escaped)}"'


def group_constants(model: Subject, member: Member) -> Mapping[str, Mapping[str, float]]:
    """Each group's constants by name; nothing if the formula has none."""
    names = member.expression.variables[len(model.variables) :]
    groups = member.groups if names and member.groups else {}
    return {label: dict(zip(names, values, strict=True)) for label, values in groups.items()}


def meanings(model: Subject) -> list[str]:
    """What each member of the formula gives."""
    members = len(model.result.best.expression.members)
    if model.task == "classification":
        kind = "log odds" if members == 1 else "score"
        return [f"{kind} of {quoted(label)}" for label in model.classes[-members:]]
    named = len(model.outputs) == members
    return [quote(model.outputs[i]) if named else f"output {i}" for i in range(members)]


def explanation(model: Subject) -> list[str]:
    """Sentences that say what the formula gives."""
    given = meanings(model)
    if len(given) == 1:
        lines = [f"It gives {'the ' * (model.task == 'classification')}{given[0]}."]
    else:
        lines = ["It gives, in this order:", *(f"  {each}" for each in given)]
    if model.task != "classification":
        return lines
    if len(given) > 1:
        return [*lines, "The class with the highest score wins. A softmax gives probabilities."]
    other, chosen = map(quoted, model.classes)
    return [
        *lines,
        f"The class is {chosen} where that is above 0, and {other} elsewhere.",
        f"The probability of {chosen} is 1/(1 + exp(-value)).",
    ]
