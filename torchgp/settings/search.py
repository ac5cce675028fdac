"""The settings of a search."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from torchgp.errors import SettingsError, unknown
from torchgp.language.operators import OPERATORS, REAL, Operator
from torchgp.settings import kinds
from torchgp.settings.kinds import Count, Formulas, Function, Operators, Range, Share

DEFAULT_OPERATORS = (
    *("add", "sub", "mul", "div", "pow", "neg", "abs", "square", "cube", "sqrt", "exp", "log"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
DEFAULT_MUTATIONS = ("point", "subtree", "hoist", "insert", "delete", "constant", "round", "loosen")
#: A search that is given neither `max_time` nor `generations` ends by these at the latest.
FALLBACK_SECONDS = 60.0
FALLBACK_STALL = 150
DEVICE_DEFAULTS = {
    "cpu": {"population_size": 320, "guided_sites": 64, "sample_rows": 96},
    "cuda": {"population_size": 4096, "guided_sites": 256, "sample_rows": 512},
}
#: What each preset makes of the settings that are not given.
PRESETS: dict[str, dict[str, Any]] = {
    "textbook": {
        **{"operators": ("add", "sub", "mul", "div"), "max_size": 100, "max_depth": 17},
        **{"population_size": 300, "islands": 1, "restart_after": None, "sample_rows": 1 << 14},
        **{"selection": "tournament", "survival": "generational", "tournament_size": 7},
        **{"crossover_rate": 0.8, "mutation_rate": 0.2, "mutations": ("subtree", "point")},
        **{"rescale": False, "simplify": False, "polish": False, "guided_sites": 0},
        **{"optimiser": "none", "linear_scaling": False, "loss": "squared"},
    }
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
    stop_loss: float | None = Field(None, description="Stop at this loss or lower.")
    stop_relative_loss: float | None = Field(
        None, ge=0, description="Stop when the loss is this share of the target's variance."
    )
    stop_accuracy: float | None = Field(
        None, gt=0, le=1, description="Stop when a classifier gets this share of the rows right."
    )
    stall: int | None = Field(
        None, ge=1, description="Stop after this many generations without a better formula."
    )
    extend_to: int | None = Field(
        None, ge=1, description="Go on past generations, up to this many, while the loss is high."
    )
    extend_above: float = Field(0.0, ge=0, description="The loss above which a search extends.")

    # What a formula may be
    operators: Operators = Field(
        DEFAULT_OPERATORS, min_length=1, description="The operators that formulas may use."
    )
    define: Operators = Field((), description="More operators, such as bump(a) = exp(-a*a).")
    max_size: int = Field(56, ge=1, le=1000, description="The most nodes in a formula.")
    max_depth: int = Field(
        20, ge=1, le=100, description="The most nodes from a formula's root to a leaf."
    )
    functions: tuple[Annotated[int, Field(ge=1, le=8)], ...] = Field(
        (), description="The number of arguments of each evolved function that formulas may call."
    )
    types: dict[str, str] = Field({}, description="The type of each column that is not real.")
    output_type: str = Field(REAL, description="The type of a formula's result.")

    # Constants
    constants: dict[str, float] = Field({}, description="Named constants, which are never tuned.")
    constant_range: Range | None = Field(
        None, description="Draw new constants uniformly between these two ends."
    )
    integer_constants: bool = Field(False, description="Draw whole constants, and keep them whole.")
    constant_sampler: Function | None = Field(
        None, description="A function of a count and a generator that draws new constants."
    )

    # Prior knowledge
    guess: Formulas = Field((), description="Formulas to start from.")
    template: str | None = Field(
        None, description="A formula with blanks to fill, such as f(x, y)*exp(-k*t) + g(z)."
    )
    units: dict[str, str] = Field({}, description="The unit of each column, and of the target.")
    unitless_constants: bool = Field(False, description="Forbid constants to carry units.")
    complexity: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="The nodes that an operator, a variable or a constant counts as."
    )
    nesting: dict[str, dict[str, Count]] = Field(
        {}, description="How deep one operator may nest within another: sin.sin=0."
    )
    argument_size: dict[str, dict[Count, Count | Literal["constant"]]] = Field(
        {}, description="The most nodes in an operator's argument: exp.1=5, or pow.2=constant."
    )
    validator: Function | None = Field(
        None, description="A function of a population that marks the programs that are allowed."
    )

    # Shapes
    increasing: kinds.Inputs = Field((), description="Inputs that the formula never falls with.")
    decreasing: kinds.Inputs = Field((), description="Inputs that it never rises with.")
    convex: kinds.Inputs = Field((), description="Inputs along which it never bends downwards.")
    concave: kinds.Inputs = Field((), description="Inputs along which it never bends upwards.")
    target_range: kinds.Ends | None = Field(
        None, description="Bounds on the formula's value; either may be left out, as in 0:."
    )
    required: kinds.Inputs = Field((), description="Inputs that must appear in the formula.")
    domain: dict[str, kinds.Ends] = Field(
        {}, description="An input's range, over which shapes are proved. Without it, the rows'."
    )

    # The loss
    loss: kinds.LossChoice = Field(
        "auto", description="The loss that is minimised; auto learns the noise from the data."
    )
    huber_delta: float | None = Field(
        None,
        gt=0,
        description="Where Huber's loss turns linear. Without it, 2% of the target's spread.",
    )
    quantile: float = Field(0.5, gt=0, lt=1, description="The level of the quantile loss.")

    # Where it runs
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="The random seed. Without one, a new one is drawn."
    )
    device: str = Field(
        "auto", description="cpu, cuda or cuda:N; auto takes CUDA for a large table."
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
    preset: Literal["textbook"] | None = Field(
        None, description="Other defaults: textbook is plain GP, with every extra off."
    )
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
    selection: kinds.SelectionChoice = Field("pareto", description="How parents are chosen.")
    tournament_size: int = Field(3, ge=1, le=1000, description="The entrants to a tournament.")
    truncation: float = Field(0.25, gt=0, le=1, description="The share that truncation keeps.")
    size_penalty: float = Field(
        0.0, ge=0, description="What a node adds to the loss by which programs are selected."
    )
    survival: Literal["best", "generational"] | None = Field(
        None,
        description="Who lives on: the best of all, or the children and the best parent. "
        "Without it, the second for lexicase and for a function, and else the first.",
    )
    crossover_rate: Share = Field(0.3, description="The share of children made by crossover.")
    crossover: Function | None = Field(
        None, description="A function of two populations and a generator, for subtree crossover."
    )
    mutation_rate: Share | None = Field(
        None, description="The share of all children that mutate. Without it, all but the crossed."
    )
    mutations: kinds.Mutations = Field(
        DEFAULT_MUTATIONS, min_length=1, description="The random mutations; there is also blend."
    )
    adaptive: bool = Field(
        False, description="Mutate more, and hold smaller tournaments, while the loss is high."
    )
    rescale: bool = Field(True, description="Scale new subtrees to the values that they replace.")
    simplify: bool = Field(True, description="Simplify each child.")
    restart_after: int | None = Field(
        9, ge=1, description="An island starts afresh after this many generations without gain."
    )
    polish: bool = Field(
        True, description="Prune, round and tidy the front, and pick by description length."
    )

    # Refinement
    optimiser: kinds.OptimiserChoice = Field("lm", description="What refines the constants.")
    refine_iterations: int = Field(40, ge=0, le=1000, description="The most steps for a child.")
    refine_share: Share = Field(1.0, description="The share of children that are refined.")
    refine_every: int = Field(1, ge=1, description="Refine in one generation out of this many.")
    inheritance: Literal["lamarckian", "baldwinian"] = Field(
        "lamarckian", description="Whether refined constants are written back, or only scored."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Of Adam (0.1 of each constant's size) or a torch optimiser."
    )
    linear_scaling: bool = Field(
        True, description="Give each term of a sum a weight, and solve those in closed form."
    )
    sample_rows: int | None = Field(
        None,
        ge=1,
        description=_by_device("Rows that refine every child; noise adds more", "sample_rows"),
    )

    # Guided mutation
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
    reuse: bool = Field(
        True, description="Reuse the parts of good formulas: in the library, and as starts."
    )
    symmetries: bool = Field(
        True, description="Build a library on the symmetries that the best formula shows."
    )
    implicit: bool = Field(
        True, description="Seek polynomial relations with the target in them, and solve those."
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**PRESETS.get(str(values.get("preset")), {}) | values)
        except ValidationError as error:
            raise SettingsError(_explain(error)) from None
        if self.extend_to is not None and self.extend_to < (self.generations or self.extend_to + 1):
            raise SettingsError("extend_to: needs generations too, and must be at least as many")

    def changed(self, **values: Any) -> Self:
        """These settings with other `values`, which are checked."""
        return type(self)(**self.given() | values)

    def given(self) -> dict[str, Any]:
        """The values that were chosen, and not left to the defaults or to the preset."""
        preset = PRESETS.get(str(self.preset), {})
        chosen = ((name, value) for name, value in self if name in self.model_fields_set)
        return {name: v for name, v in chosen if name not in preset or v != preset[name]}

    def without_effect(self) -> list[str]:
        """A sentence for each setting that was changed, but that the others leave unused.

        That is no error, as a sweep may vary `loss` and keep one `huber_delta`.
        """
        refines = self.optimiser != "none"
        needs = {
            "huber_delta": ('loss="huber"', self.loss == "huber"),
            "quantile": ('loss="quantile"', self.loss == "quantile"),
            "truncation": ('selection="truncation"', self.selection == "truncation"),
            "extend_above": ("extend_to", self.extend_to is not None),
            "learning_rate": (
                'optimiser="adam" or a torch optimiser',
                self.optimiser == "adam" or callable(self.optimiser),
            ),
            "constant_range": ("constant_sampler left unset", self.constant_sampler is None),
            "crossover": ("a crossover_rate above 0", self.crossover_rate > 0),
            "mutations": ("a mutation_rate above 0", self.mutation_rate != 0),
            **dict.fromkeys(
                ("refine_iterations", "refine_share", "refine_every", "inheritance"),
                ('an optimiser other than "none"', refines),
            ),
            **dict.fromkeys(
                ("library_size", "invented_terms", "reuse", "symmetries", "implicit"),
                ("guided_sites above 0", self.guided_sites != 0),
            ),
        }
        defaults = Settings(preset=self.preset)
        return [
            f"{name} has no effect here: it needs {need}"
            for name, (need, met) in needs.items()
            if not met and getattr(self, name) != getattr(defaults, name)
        ]

    @property
    def has_functions(self) -> bool:
        """Whether the search calls a function of the user's."""
        given = (*(value for _, value in self), *self.mutations)
        return any(map(callable, given)) or any(op.opaque for op in self.records())

    def records(self) -> tuple[Operator, ...]:
        """Every operator and named constant that formulas may use, built-in ones first."""
        given = (*self.operators, *self.define)
        named = (Operator.constant(name, value) for name, value in self.constants.items())
        own = (op for op in given if isinstance(op, Operator))
        return (*(op for name, op in OPERATORS.items() if name in given), *own, *named)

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
    name = ".".join(each for each in first["loc"][:3] if isinstance(each, str) and "[" not in each)
    if first["type"] == "value_error":
        return f"{name}: {first['ctx']['error']}"
    return f"{name}: {first['msg'].removeprefix('Input ')}, not {first['input']!r}"
