"""The settings of a search."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from torchgp.errors import SettingsError, unknown
from torchgp.language.operators import OPERATORS, Operator

Share = Annotated[float, Field(ge=0, le=1)]
Mutation = Literal["point", "subtree", "hoist", "insert", "delete", "constant", "round", "loosen"]

DEFAULT_OPERATORS = (
    *("add", "sub", "mul", "div", "pow", "neg", "abs", "square", "cube", "sqrt", "exp", "log"),
    *("sin", "cos", "asin", "acos", "atan", "tanh"),
)
#: A search that is given neither `max_time` nor `generations` ends by these at the latest.
FALLBACK_SECONDS = 60.0
FALLBACK_STALL = 150
DEVICE_DEFAULTS = {
    "cpu": {"population_size": 320, "guided_sites": 64, "sample_rows": 96},
    "cuda": {"population_size": 16_384, "guided_sites": 1024, "sample_rows": 256},
}


def _by_device(text: str, name: str) -> str:
    cpu, cuda = (DEVICE_DEFAULTS[device][name] for device in ("cpu", "cuda"))
    return f"{text}. Without it, {cpu:,} on a CPU and {cuda:,} on a GPU."


class Settings(BaseModel):
    """Everything that steers a search. Immutable; a bad value raises `SettingsError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # When to stop
    max_time: float | None = Field(None, gt=0, description="Stop after this many seconds.")
    generations: int | None = Field(None, ge=1, description="Stop after this many generations.")
    stop_loss: float | None = Field(None, ge=0, description="Stop at this loss or lower.")
    stop_relative_loss: float | None = Field(
        None, ge=0, description="Stop when the loss is this share of the target's variance."
    )
    stall: int | None = Field(
        None, ge=1, description="Stop after this many generations without a better formula."
    )

    # What a formula may be
    operators: tuple[str, ...] = Field(
        DEFAULT_OPERATORS, min_length=1, description="The operators that formulas may use."
    )
    max_size: int = Field(56, ge=1, le=1000, description="The most nodes in a formula.")
    max_depth: int = Field(
        20, ge=1, le=100, description="The most nodes from a formula's root to a leaf."
    )
    loss: Literal["squared"] = Field("squared", description="The loss that is minimised.")

    # Where it runs
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="The random seed. Without one, a new one is drawn."
    )
    device: str = Field(
        "auto", description="cpu, cuda or cuda:N; auto takes CUDA where there is one."
    )
    backend: Literal["auto", "torch", "numba", "triton"] = Field(
        "auto", description="The interpreter that runs the programs."
    )
    n_jobs: int | None = Field(
        None, description="CPU threads; -1 is every core. Without it, as many as torch uses."
    )

    # Held-out rows
    validation: float = Field(
        0.0, ge=0, le=0.9, description="The share of rows held out, to show a held-out loss."
    )

    # Evolution
    population_size: int | None = Field(
        None,
        ge=2,
        le=1_000_000,
        description=_by_device("Programs on all islands together", "population_size"),
    )
    islands: int = Field(
        4, ge=1, description="Subpopulations that evolve apart; large ones are divided."
    )
    initialisation: Literal["ramped", "full", "grow"] = Field(
        "ramped", description="How random trees are drawn; ramped is half-and-half."
    )
    tournament_size: int = Field(3, ge=1, le=1000, description="The entrants to a tournament.")
    crossover_rate: Share = Field(0.3, description="The share of children made by crossover.")
    mutations: tuple[Mutation, ...] = Field(
        ("point", "subtree", "hoist", "insert", "delete", "constant", "round", "loosen"),
        min_length=1,
        description="The random mutations that make the other children.",
    )
    refine_iterations: int = Field(
        40, ge=0, le=1000, description="The most Levenberg-Marquardt steps for a child."
    )
    guided_sites: int | None = Field(
        None,
        ge=0,
        le=10_000,
        description=_by_device(
            "Nodes a generation where the library picks mutations", "guided_sites"
        ),
    )
    library_size: int = Field(
        1000, ge=8, le=100_000, description="Monomials that the library is enumerated from."
    )
    invented_terms: int = Field(
        500, ge=0, le=100_000, description="Subtrees and terms extended for the library at a time."
    )
    reuse: bool = Field(True, description="Enter parents' subtrees in the library, times others.")
    symmetries: bool = Field(
        True, description="Build a library on the symmetries that the best formula shows."
    )
    sample_rows: int | None = Field(
        None,
        ge=1,
        description=_by_device("Rows that refine every child; noise adds more", "sample_rows"),
    )
    restart_after: int = Field(
        9, ge=1, description="An island starts afresh after this many generations without gain."
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise SettingsError(_explain(error)) from None

    @field_validator("operators", mode="before")
    @classmethod
    def _built_in_names(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = given.replace(",", " ").split()
        if not isinstance(given, list | tuple):
            raise ValueError("must be a list of operators' names")
        symbols = {op.symbol: op.name for op in OPERATORS.values() if op.symbol and op.arity == 2}
        names = [
            op.name if isinstance(op, Operator) else symbols.get(str(op), str(op)) for op in given
        ]
        for op, name in zip(given, names, strict=True):
            if name not in OPERATORS:
                raise ValueError(unknown("operator", name, OPERATORS))
            if isinstance(op, Operator) and op is not OPERATORS[name]:
                raise ValueError(f'"{name}" is not the built-in operator of that name')
        return tuple(dict.fromkeys(names))

    @field_validator("n_jobs")
    @classmethod
    def _some_threads(cls, count: int | None) -> int | None:
        if count == 0:
            raise ValueError("must be a number of threads, or -1 for every core")
        return count


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    name = str(first["loc"][0])
    if first["type"] == "extra_forbidden":
        return unknown("setting", name, Settings.model_fields)
    if first["type"] == "value_error":
        return f"{name}: {first['ctx']['error']}"
    return f"{name}: {first['msg'].removeprefix('Input ')}, not {first['input']!r}"
