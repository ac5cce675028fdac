"""The records of a model file, and how a model turns into them and back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from torchgp.errors import FormulaError, ModelFileError, unknown
from torchgp.io.contents import Contents, Label, Task
from torchgp.language.expression import Expression, definition
from torchgp.language.front import Member, Result, Uncertainty
from torchgp.language.noise import Noise
from torchgp.language.operators import Operator
from torchgp.language.shapes import Shapes
from torchgp.language.system import Start, System
from torchgp.language.transform import Transform

FORMAT = "torchgp-model"
FORMAT_VERSION = 3
MAX_MEMBERS = 1000
MAX_OPERATORS = 1000
MAX_FORMULA_CHARACTERS = 2_000_000  # of all formulas and definitions together
MAX_MEMBERS_TIMES_VARIABLES = 10_000_000  # each formula is read against all the variables

T = TypeVar("T")
# Without fail_fast, a long list of wrong values would fill the memory with errors.
_Row = Annotated[tuple[T, ...], Field(fail_fast=True)]
_ByName = Annotated[dict[str, T], Field(fail_fast=True)]
_Count = Annotated[int, Field(ge=0, lt=2**64)]


class _Record(BaseModel):
    # JSON has no infinity, and a loss on held-out rows may be infinite.
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)


class _StoredOperator(_Record):
    definition: str | None  # None for one that must be supplied
    takes: _Row[str]
    gives: str
    rarity: float = 0.0


class _StoredUncertainty(_Record):
    covariance: _Row[_Row[float]]
    noise: float
    freedom: _Count
    groups: _ByName[_Row[_Row[float]]] | None = None
    noises: _Row[float] = ()


class _StoredMember(_Record):
    formula: str
    loss: float
    r2: float
    validation_loss: float | None = None
    accuracy: float | None = None
    reduced_chi2: float | None = None
    operators: _Row[str] = ()
    group_constants: _Row[str] = ()  # their names in the formula
    groups: _ByName[_Row[float]] | None = None
    uncertainty: _StoredUncertainty | None = None
    least_digits: int = Field(1, ge=1, le=17)
    r2_by_target: _Row[float] = ()
    weighted: bool = False
    names: _Row[str | None] = ()
    transform: tuple[str, str] | None = None  # the left side and its inverse
    starts: _Row[Start] = ()


class _StoredNoise(_Record):
    scale: float = Field(ge=0)
    power: float = Field(0.0, ge=0, le=1)
    floor: float = Field(0.0, ge=0)
    logarithmic: bool = False
    offset: float = 0.0
    has_floor: bool = False


class StoredModel(_Record):
    format: str
    format_version: int = Field(ge=1, le=FORMAT_VERSION)
    variables: _Row[str]
    target: str
    outputs: _Row[str] = ()  # in version 1, the target
    task: Task = "regression"
    classes: _Row[Label] = ()
    group: str | None = None
    other_values: _Row[str] = ()
    encoded: _Row[str] = ()
    system: System | None = None
    operators: _ByName[_StoredOperator] = {}
    front: _Row[_StoredMember] = Field(min_length=1)
    pick: _Count
    ties: _Row[_StoredMember] = ()
    guesses: _Row[_StoredMember] = ()
    noise: _Row[_StoredNoise] = ()
    outliers: _Row[_Count] = ()
    approximate: bool = False
    shapes: Shapes | None = None
    generations: _Count
    evaluations: _Count
    seed: _Count
    stop_reason: str
    polished: bool = True
    settings: dict[str, Any]

    def excess(self) -> str | None:
        """The limit that it is past, if any."""
        members = (*self.front, *self.ties, *self.guesses)
        texts = [each.formula for each in members]
        texts += [text or "" for each in members for text in (*each.names, *(each.transform or ()))]
        texts += [each.definition or "" for each in self.operators.values()]
        counts = {
            "formulas": (len(members), MAX_MEMBERS),
            "operators": (len(self.operators), MAX_OPERATORS),
            "characters of formulas": (sum(map(len, texts)), MAX_FORMULA_CHARACTERS),
            "formulas times variables": (
                len(members) * len(self.variables),
                MAX_MEMBERS_TIMES_VARIABLES,
            ),
        }
        return next((f"{most:,} {what}" for what, (n, most) in counts.items() if n > most), None)


_SCORES = (
    *("loss", "r2", "validation_loss", "accuracy", "reduced_chi2", "groups", "least_digits"),
    *("r2_by_target", "weighted", "names", "starts"),
)
_LISTS = ("front", "ties", "guesses")
_SEARCH = (
    "pick",
    "generations",
    "evaluations",
    "seed",
    "stop_reason",
    "polished",
    "outliers",
    "approximate",
    "shapes",
)
_TABLE = ("target", "settings", "variables", "task", "group", "other_values", "encoded", "system")


def _fields(record: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _as(kind: type[T], record: Any) -> T | None:
    return None if record is None else kind(**vars(record))


def stored(contents: Contents) -> StoredModel:
    result = contents.result
    operators = {op.name: op for member in result.members for op in member.expression.operators}

    def record(member: Member) -> _StoredMember:
        transform = member.transform
        return _StoredMember(
            formula=str(member.expression),
            operators=tuple(op.name for op in member.expression.operators),
            group_constants=member.expression.variables[len(contents.variables) :],
            uncertainty=_as(_StoredUncertainty, member.uncertainty),
            transform=(str(transform.left), str(transform.inverse)) if transform else None,
            **_fields(member, _SCORES),
        )

    lists: dict[str, Any] = {name: tuple(map(record, getattr(result, name))) for name in _LISTS}
    return StoredModel(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        outputs=contents.outputs,
        classes=tuple(each if isinstance(each, Label) else str(each) for each in contents.classes),
        operators={
            name: _StoredOperator(
                definition=definition(op) if op.body else None,
                **_fields(op, ("takes", "gives", "rarity")),
            )
            for name, op in operators.items()
        },
        noise=tuple(_StoredNoise(**vars(each)) for each in result.noise),
        **lists,
        **_fields(result, _SEARCH),
        **_fields(contents, _TABLE),
    )


def restored(model: StoredModel, supplied: Iterable[Operator], source: str) -> Contents:
    """Raises `FormulaError` for a damaged formula."""
    given = {op.name: op for op in supplied}
    operators = {
        name: _operator(name, each, given.get(name), source)
        for name, each in model.operators.items()
    }
    found: dict[str, Any] = {
        name: tuple(_member(each, model, operators) for each in getattr(model, name))
        for name in _LISTS
    }
    found["noise"] = tuple(Noise(**vars(each)) for each in model.noise)
    return Contents(
        Result(**found, **_fields(model, _SEARCH)),
        outputs=model.outputs or (model.target,),
        classes=model.classes,
        **_fields(model, _TABLE),
    )


def _member(member: _StoredMember, model: StoredModel, operators: dict[str, Operator]) -> Member:
    for name in member.operators:
        if name not in operators:
            raise FormulaError(unknown("operator", name, operators))
    own = [operators[name] for name in member.operators]
    transform = None
    if member.transform is not None:
        names = dict.fromkeys((model.target, *Expression.parse(member.transform[0]).variables))
        transform = Transform(*(Expression.parse(text, [*names]) for text in member.transform))
    return Member(
        Expression.parse(member.formula, model.variables + member.group_constants, own),
        transform=transform,
        uncertainty=_as(Uncertainty, member.uncertainty),
        **_fields(member, _SCORES),
    )


def _operator(name: str, record: _StoredOperator, given: Operator | None, source: str) -> Operator:
    if record.definition is not None:
        op = Operator.parse(record.definition)
        if op.name != name:
            raise FormulaError(f'the definition of "{name}" defines "{op.name}"')
        return replace(op, **_fields(record, ("takes", "gives", "rarity")))
    if given is None or given.arity != len(record.takes):
        raise ModelFileError(
            f'{source} uses the operator "{name}" of {len(record.takes)} argument(s), which a file '
            "cannot hold; supply it with load(..., operators=[...]) or with --plugin"
        )
    return given
