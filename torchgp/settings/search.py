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
    max_time: float | None = Field(
        None,
        gt=0,
        description="Stop after this many seconds. With neither this nor generations, after "
        f"{FALLBACK_SECONDS:g} at most.",
    )
    generations: int | None = Field(
        None, ge=1, description="Stop after this many rounds of the search."
    )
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
        None,
        ge=1,
        description="Run on to this many generations while the loss is above extend_above.",
    )
    extend_above: float = Field(0.0, ge=0, description="The loss above which extend_to applies.")

    # What a formula may be
    operators: Operators = Field(
        DEFAULT_OPERATORS, min_length=1, description="The operators that formulas may use."
    )
    define: Operators = Field(
        (), description="Operators to add to those: built-in ones, or such as bump(a) = exp(-a*a)."
    )
    max_size: int = Field(
        56, ge=1, le=1000, description="The most variables, constants and operators in a formula."
    )
    max_depth: int = Field(
        20, ge=1, le=100, description="The most levels of nesting in a formula; x + 1 has two."
    )
    functions: tuple[Annotated[int, Field(ge=1, le=8)], ...] = Field(
        (), description="Let formulas invent helper functions, with this many arguments each."
    )
    types: dict[str, str] = Field(
        {}, description="The type, such as boolean, of each column that is not real."
    )
    output_type: str = Field(REAL, description="The type of a formula's result.")

    # Constants
    constants: dict[str, float] = Field(
        {}, description="Constants that you know, such as g=9.81. They are never fitted."
    )
    constant_range: Range | None = Field(
        None, description="Start new constants in this range. Fitting may move them out of it."
    )
    integer_constants: bool = Field(False, description="Use only whole numbers as constants.")
    constant_sampler: Function | None = Field(
        None, description="A function that draws new constants, given a count and a generator."
    )

    # Prior knowledge
    guess: Formulas = Field((), description="Formulas to start from.")
    template: str | None = Field(
        None, description="A formula with blanks to fill, such as f(x, y)*exp(-k*t) + g(z)."
    )
    units: dict[str, str] = Field({}, description="The unit of each column, and of the target.")
    unitless_constants: bool = Field(
        False, description="With units, require constants to be pure numbers."
    )
    complexity: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="The size that an operator, a variable or a constant counts as: sin=3."
    )
    nesting: dict[str, dict[str, Count]] = Field(
        {}, description="How deep one operator may nest within another: sin.sin=0."
    )
    argument_size: dict[str, dict[Count, Count | Literal["constant"]]] = Field(
        {}, description="The largest size of an operator's argument: exp.1=5, or pow.2=constant."
    )
    validator: Function | None = Field(
        None, description="A function that marks which formulas of a population are allowed."
    )

    # Shapes
    increasing: kinds.Inputs = Field(
        (), description="As these inputs grow, the formula never falls."
    )
    decreasing: kinds.Inputs = Field((), description="As these inputs grow, it never rises.")
    convex: kinds.Inputs = Field((), description="Along these inputs, it never bends downwards.")
    concave: kinds.Inputs = Field((), description="Along these inputs, it never bends upwards.")
    target_range: kinds.Ends | None = Field(
        None, description="Bounds on the formula's value, such as 0:100. Either may be left out."
    )
    required: kinds.Inputs = Field((), description="Inputs that must appear in the formula.")
    domain: dict[str, kinds.Ends] = Field(
        {},
        description="The range of an input over which shapes must hold. Without it, the range in "
        "the data.",
    )

    # The loss
    loss: kinds.LossChoice = Field(
        "auto", description="How errors are scored; auto learns the noise from the data."
    )
    huber_delta: float | None = Field(
        None,
        gt=0,
        description="The error at which the huber loss turns from squared to linear. Without it, "
        "2% of the target's spread.",
    )
    quantile: float = Field(
        0.5, gt=0, lt=1, description="What the quantile loss fits; 0.5 is the median."
    )

    # Where it runs
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="The random seed. Without one, a new one is drawn."
    )
    device: str = Field(
        "auto", description="cpu, or cuda or cuda:N for a GPU; auto uses a GPU for a large table."
    )
    backend: Literal["auto", "torch", "numba", "triton"] = Field(
        "auto", description="The code that computes formulas on the rows."
    )
    n_jobs: int | None = Field(
        None, description="CPU threads; -1 is every core. Without it, as many as torch uses."
    )

    # Held-out rows
    validation: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="The share of rows to keep from the search, and test formulas on.",
    )

    # Evolution
    preset: Literal["textbook"] | None = Field(
        None,
        description="Other defaults: textbook is plain genetic programming, with every extra off.",
    )
    population_size: int | None = Field(
        None,
        ge=2,
        le=1_000_000,
        description=_by_device("How many formulas are alive at a time", "population_size"),
    )
    islands: int = Field(
        4,
        ge=1,
        description="Parts of the population that evolve apart. Large ones are divided further.",
    )
    initialisation: Literal["ramped", "full", "grow"] = Field(
        "ramped",
        description="How the first random formulas are drawn; ramped mixes the other two ways.",
    )
    selection: kinds.SelectionChoice = Field("pareto", description="How parents are chosen.")
    tournament_size: int = Field(
        3, ge=1, le=1000, description="How many formulas compete to be each parent."
    )
    truncation: float = Field(
        0.25,
        gt=0,
        le=1,
        description="The share of formulas that can be parents under truncation selection.",
    )
    size_penalty: float = Field(
        0.0, ge=0, description="Added to the loss for each unit of size, when formulas are ranked."
    )
    survival: Literal["best", "generational"] | None = Field(
        None,
        description="Who lives on: the best of all, or the children and the best parent. "
        "Without it, best, unless selection is lexicase or a function.",
    )
    crossover_rate: Share = Field(
        0.3, description="The share of children made by swapping parts between two parents."
    )
    crossover: Function | None = Field(
        None, description="Your own crossover: a function of two populations and a generator."
    )
    mutation_rate: Share | None = Field(
        None,
        description="The share of children that get a random change. Without it, all that are not "
        "from crossover.",
    )
    mutations: kinds.Mutations = Field(
        DEFAULT_MUTATIONS,
        min_length=1,
        description="The kinds of random change. There is also blend.",
    )
    adaptive: bool = Field(
        False, description="Mutate more, and hold smaller tournaments, while the loss is high."
    )
    rescale: bool = Field(
        True, description="Scale a formula's new part to the values of the part that it replaces."
    )
    simplify: bool = Field(True, description="Simplify each child.")
    restart_after: int | None = Field(
        9, ge=1, description="An island starts afresh after this many generations without gain."
    )
    polish: bool = Field(
        True,
        description="At the end, prune, round and tidy the formulas, and pick the most probable.",
    )

    # Refinement
    optimiser: kinds.OptimiserChoice = Field(
        "lm", description="The method that fits each child's constants."
    )
    refine_iterations: int = Field(40, ge=0, le=1000, description="The most steps of that fit.")
    refine_share: Share = Field(
        1.0, description="The share of children whose constants are fitted."
    )
    refine_every: int = Field(
        1, ge=1, description="Fit constants in one generation out of this many."
    )
    inheritance: Literal["lamarckian", "baldwinian"] = Field(
        "lamarckian",
        description="With lamarckian, fitted constants are passed on; else they are only scored.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        description="The step of adam or a torch optimiser. Without it, adam steps by 0.1 of each "
        "constant's size.",
    )
    linear_scaling: bool = Field(
        True, description="Give each term of a sum a factor, and solve for those by least squares."
    )
    sample_rows: int | None = Field(
        None,
        ge=1,
        description=_by_device(
            "The rows on which each child is first fitted; noisy data gets more", "sample_rows"
        ),
    )

    # Guided mutation
    guided_sites: int | None = Field(
        None,
        ge=0,
        le=10_000,
        description=_by_device(
            "Places tried in each generation; 0 turns guided mutation off", "guided_sites"
        ),
    )
    library_size: int = Field(
        1000,
        ge=8,
        le=100_000,
        description="How many products of powers of the inputs the library is built from.",
    )
    invented_terms: int = Field(
        500, ge=0, le=100_000, description="How many new terms are made for the library at a time."
    )
    reuse: bool = Field(
        True, description="Reuse parts of good formulas, in the library and as new formulas."
    )
    symmetries: bool = Field(
        True, description="Combine inputs as the best formula suggests, such as x - y or x/y."
    )
    implicit: bool = Field(
        True, description="Look for ratios of polynomials, and their roots, by linear algebra."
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
