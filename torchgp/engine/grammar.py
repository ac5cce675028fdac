"""Which trees are allowed, and how surprising each one is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from torchgp.engine.codes import CODE, CONSTANT, FIRST_VARIABLE, FIXED, PAD, Vocabulary
from torchgp.engine.population import Population
from torchgp.engine.shapes import look_up
from torchgp.engine.trees import Trees
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node
from torchgp.language.operators import OPERATORS, Operator

#: The length of a description, in nats.
NODE_NATS, FIXED_NATS, CONSTANT_NATS = 1.5, 1.5, 4.0
#: In a form, these names stand for trees that are filled in later.
HOLES = ("a", "b", "c", "d")


@dataclass(frozen=True)
class Grammar:
    vocabulary: Vocabulary
    operators: tuple[Operator, ...]
    max_size: int
    max_depth: int
    device: torch.device

    def has(self, *names: str) -> bool:
        return all(OPERATORS[name] in self.operators for name in names)

    def allows(self, nodes: Iterable[Node]) -> bool:
        return all(node in self.operators for node in nodes if isinstance(node, Operator))

    def permits(self, trees: Trees) -> Tensor:
        """(programs,): whether each tree uses allowed operators only."""
        return self.nats(trees).isfinite()

    def within_limits(self, trees: Trees) -> Tensor:
        """(programs,)."""
        fits = (trees.sizes <= self.max_size) & self.permits(trees)
        return (
            fits
            if trees.width <= self.max_depth
            else fits & (trees.depths.amax(1) <= self.max_depth)
        )

    def spelling(self, *alternatives: str) -> str | None:
        """The first of some forms that uses only allowed operators."""
        return next((text for text in alternatives if self.allows(_form(text).nodes)), None)

    def forms(self, texts: Sequence[str]) -> Population:
        """Trees over `HOLES`, for `substitute`. An exponent is fixed; other constants are tuned."""
        return _forms(tuple(texts), self.vocabulary, self.device)

    def constant(self, values: Tensor) -> Population:
        """A tuned constant for each of `values` (programs,)."""
        return self.leaves(torch.full_like(values, CONSTANT, dtype=torch.long), values)

    def variable(self, columns: Tensor) -> Population:
        return self.leaves(FIRST_VARIABLE + columns, torch.zeros_like(columns))

    def leaves(self, codes: Tensor, constants: Tensor) -> Population:
        return Population(codes[:, None], constants.double()[:, None], self.vocabulary)

    @cached_property
    def codes(self) -> Tensor:  # (operators,)
        return torch.tensor([CODE[op.name] for op in self.operators], device=self.device)

    @cached_property
    def odds(self) -> Tensor:  # (operators,): how often each is drawn, relative to the others
        return torch.tensor([math.exp(-op.rarity) for op in self.operators], device=self.device)

    def nats(self, trees: Trees) -> Tensor:
        """(programs,): the length of each tree's description, with constants at a flat rate."""
        return look_up(self.node_nats, trees.codes).sum(1)

    @cached_property
    def node_nats(self) -> Tensor:  # (codes,)
        count = len(self.vocabulary.variables)
        variable = NODE_NATS + 0.5 * math.log(count)
        table = [NODE_NATS] * FIRST_VARIABLE + [variable] * max(count, len(HOLES))
        table[PAD], table[FIXED], table[CONSTANT] = (
            0,
            NODE_NATS + FIXED_NATS,
            NODE_NATS + CONSTANT_NATS,
        )
        for op in OPERATORS.values():
            table[CODE[op.name]] += op.rarity if op in self.operators else math.inf
        return torch.tensor(table, dtype=torch.float64, device=self.device)


@lru_cache(maxsize=4096)
def _form(text: str) -> Expression:
    return Expression.parse(text, HOLES)


@lru_cache(maxsize=256)
def _forms(texts: tuple[str, ...], vocabulary: Vocabulary, device: torch.device) -> Population:
    forms = Population.of([_form(text) for text in texts], vocabulary, device)
    exponents = forms.is_constant & (forms.codes.roll(-1, 1) == CODE["pow"])
    return forms.with_nodes(forms.codes.masked_fill(exponents, FIXED), forms.constants)
