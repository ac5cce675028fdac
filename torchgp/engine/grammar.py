"""Which trees are allowed, and how surprising each one is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import (
    CONSTANT,
    FIRST_OPERATOR,
    FIRST_VARIABLE,
    FIXED,
    PAD,
    POW,
    Vocabulary,
)
from torchgp.engine.dimensions import Dimensions
from torchgp.engine.kernels import kernel
from torchgp.engine.nonterminals import Nonterminals
from torchgp.engine.population import Population
from torchgp.engine.prover import Prover
from torchgp.engine.rules import Rule, whole_constants
from torchgp.engine.trees import Trees
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node
from torchgp.language.operators import REAL, Operator

#: The length of a description, in nats.
NODE_NATS, FIXED_NATS, CONSTANT_NATS = 1.5, 1.5, 4.0
#: In a form, these names stand for trees that are filled in later.
HOLES = ("a", "b", "c", "d")


@dataclass(frozen=True)
class Grammar:
    """What programs may be made of, and the limits that they must keep."""

    vocabulary: Vocabulary
    operators: tuple[Operator, ...]  # named constants and subroutines among them
    max_size: int  # of an individual; each of its outputs has an equal share
    max_depth: int
    device: torch.device
    architecture: Architecture = field(default_factory=Architecture.team)
    column_types: tuple[tuple[str, ...], ...] = ()  # what each may serve as; if empty, as real
    complexity: tuple[tuple[int, float], ...] = ()  # codes that count as other than one node
    local_rules: tuple[Rule, ...] = ()  # those that hold for every subtree too
    rules: tuple[Rule, ...] = ()  # those for whole individuals
    prover: Prover | None = None  # of the user's shapes, which refinement keeps

    @cached_property
    def by_name(self) -> dict[str, Operator]:
        """The allowed operators."""
        return {op.name: op for op in self.operators}

    @cached_property
    def nonterminals(self) -> Nonterminals:
        """What may stand at each place in a tree."""
        columns = self.column_types or ((REAL,),) * len(self.vocabulary.variables)
        return Nonterminals(
            self.vocabulary, self.operators, self.architecture, columns, self.device
        )

    @cached_property
    def is_simple(self) -> bool:
        """Whether one tree of the operators has only its size and depth to keep to."""
        ruled = self.rules or self.local_rules or self.complexity
        return self.architecture.is_plain and self.nonterminals.uniform and not ruled

    @property
    def keeps_whole(self) -> bool:
        """Whether constants must be whole numbers."""
        return whole_constants in self.rules

    @cached_property
    def rules_on_constants(self) -> tuple[Rule, ...]:
        """Those that refinement can break: a user's own."""
        built_in = (whole_constants, self.dimensions)
        return tuple(rule for rule in self.rules if not any(rule is each for each in built_in))

    @property
    def dimensions(self) -> Dimensions | None:
        """The rule for units, if the columns have any."""
        return next((rule for rule in self.rules if isinstance(rule, Dimensions)), None)

    def has(self, *names: str) -> bool:
        """Whether all of these operators are allowed."""
        return all(name in self.by_name for name in names)

    @cached_property
    def allowed(self) -> Tensor:
        """By code, whether the operator may be used."""
        return self.node_nats[:FIRST_VARIABLE].isfinite()

    @cached_property
    def varying(self) -> Tensor:
        """By code, whether the node is other than arithmetic. The last stands for any variable."""
        calls = [part.call for part in self.architecture.parts]
        marks = torch.arange(FIRST_VARIABLE + 1, device=self.device) == FIRST_VARIABLE
        for op in self.operators:
            marks[self.vocabulary.code(op)] = op.arity == 0 or bool(op.opaque) or op in calls
        return marks

    def real_places(self, trees: Trees) -> Tensor:
        """(programs, nodes): those that ask for a real number. It has no rows if all do."""
        if len(self.nonterminals.types) == 1:
            return torch.empty(0, 0, dtype=torch.bool, device=trees.device)
        return self.nonterminals.is_real(self.nonterminals.of(trees))

    def allows(self, nodes: Iterable[Node]) -> bool:
        """Whether every operator among `nodes` is allowed."""
        return all(node in self.operators for node in nodes if isinstance(node, Operator))

    def permits(self, trees: Trees) -> Tensor:
        """(programs,): whether each tree, or subtree, uses its operators as it may."""
        permitted = self.nats(trees).isfinite()
        for rule in self.local_rules:
            permitted &= rule(trees)
        return permitted

    def within_limits(self, individuals: Trees) -> Tensor:
        """(programs,): whether each well-formed individual keeps to every limit and rule."""
        fits = self.permits(individuals) & self.small_enough(individuals)
        if not self.nonterminals.uniform:
            fits &= self.nonterminals.respected(individuals)
        for rule in self.rules:
            fits &= rule(individuals)
        return fits

    def has_shapes(self, individuals: Trees) -> Tensor:
        """(programs,): whether each is proved to have the user's shapes, if there are any."""
        return individuals.sizes > 0 if self.prover is None else self.prover(individuals)

    def small_enough(self, individuals: Trees) -> Tensor:
        """Marks those within the size limit, by the weighted count of their nodes."""
        fits, outputs = individuals.sizes <= self.max_size, len(self.architecture.outputs)
        if self.complexity or outputs > 1:
            counts = self.node_counts[individuals.codes]
            fits &= counts.sum(1) <= self.max_size
            if outputs > 1 and not self.architecture.is_template:
                parts = individuals.parts.clamp(0, len(self.architecture.parts) - 1)
                each = counts.new_zeros(len(counts), len(self.architecture.parts))
                fits &= each.scatter_add_(1, parts, counts).amax(1) <= self.max_size // outputs
        if individuals.width > self.max_depth:
            fits &= individuals.depths.amax(1) <= self.max_depth
        return fits

    def well_formed(self, individuals: Trees) -> Tensor:
        """(programs,): whether rows from outside hold one whole tree for each part."""
        codes, vocabulary = individuals.codes, self.vocabulary
        known = (codes >= 0) & (codes < FIRST_OPERATOR + len(vocabulary.operators))
        known |= (codes >= FIRST_VARIABLE) & (codes < FIRST_VARIABLE + vocabulary.columns)
        trees = individuals.with_nodes(codes * known, individuals.constants)
        used = trees.positions < trees.sizes[:, None]
        sound = known & ((codes != PAD) == used) & (trees.heights > 0)
        roots = ((1 - trees.arities) * used).sum(1)
        return sound.all(1) & (roots == len(self.architecture.parts))

    def spelling(self, *alternatives: str) -> str | None:
        """The first of some forms that uses only allowed operators."""
        defined = self.vocabulary.defined
        return next(
            (text for text in alternatives if self.allows(_form(text, defined).nodes)), None
        )

    def forms(self, texts: Sequence[str]) -> Population:
        """Trees over `HOLES`, for `substitute`. An exponent is fixed; other constants are tuned."""
        return _forms(tuple(texts), self.vocabulary, self.device)

    def constant(self, values: Tensor) -> Population:
        """A tuned constant for each of `values` (programs,)."""
        return self.leaves(torch.full_like(values, CONSTANT, dtype=torch.long), values)

    def variable(self, columns: Tensor) -> Population:
        """A one-node tree for each of `columns`."""
        return self.leaves(FIRST_VARIABLE + columns, torch.zeros_like(columns))

    def leaves(self, codes: Tensor, constants: Tensor) -> Population:
        """A one-node tree for each of `codes`."""
        return Population(codes[:, None], constants.double()[:, None], self.vocabulary)

    @cached_property
    def branches(self) -> tuple[Operator, ...]:
        """The operators that take arguments."""
        return tuple(op for op in self.operators if op.arity)

    @cached_property
    def codes(self) -> Tensor:  # (branches,)
        """The codes of the operators that take arguments."""
        return torch.tensor([self.vocabulary.code(op) for op in self.branches], device=self.device)

    @cached_property
    def odds(self) -> Tensor:  # (branches,): how often each is drawn, relative to the others
        """The weights with which `codes` are drawn."""
        return torch.tensor(
            [math.exp(-op.rarity) for op in self.branches], dtype=torch.float64, device=self.device
        )

    def nats(self, trees: Trees) -> Tensor:
        """(programs,): the length of each tree's description, with constants at a flat rate."""
        return kernel("shapes", "summed")(trees.codes, self.node_nats)

    @cached_property
    def node_counts(self) -> Tensor:  # (codes,)
        """How many nodes each code counts as."""
        counts = [0.0] + [1.0] * (FIRST_VARIABLE - 1 + max(self.vocabulary.columns, len(HOLES)))
        for code, count in self.complexity:
            counts[code] = count
        return torch.tensor(counts, dtype=torch.float64, device=self.device)

    @cached_property
    def node_nats(self) -> Tensor:  # (codes,)
        """The description length of each code; infinite for one that is not allowed."""
        extra = [0.5 * math.log(len(self.vocabulary.variables) or 1)] * len(self.node_counts)
        extra[PAD], extra[FIXED], extra[CONSTANT] = 0, FIXED_NATS, CONSTANT_NATS
        for code, op in enumerate(self.vocabulary.operators, FIRST_OPERATOR):
            extra[code] = op.rarity if op in self.operators else math.inf
        return NODE_NATS * self.node_counts + self.node_counts.new_tensor(extra)


def with_fixed_exponents(trees: Population) -> Population:
    """Exponents that are whole or half numbers are left alone by refinement."""
    exponents = trees.is_constant & (trees.codes.roll(-1, 1) == POW)
    exponents &= (2 * trees.constants).frac() == 0
    return trees.with_nodes(trees.codes.masked_fill(exponents, FIXED), trees.constants)


@lru_cache(maxsize=4096)
def _form(text: str, defined: tuple[Operator, ...]) -> Expression:
    return Expression.parse(text, HOLES, defined)


@lru_cache(maxsize=256)
def _forms(texts: tuple[str, ...], vocabulary: Vocabulary, device: torch.device) -> Population:
    formulas = [_form(text, vocabulary.defined) for text in texts]
    return with_fixed_exponents(Population.of(formulas, vocabulary, device))
