"""What may stand where. A place's *nonterminal* is its part and the type that it asks for.

Types, a function's arguments and the functions that a part may call are all rules of a grammar, so
initialisation and variation respect them all by drawing, and exchanging, within a nonterminal.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import CONSTANT, FIRST_OPERATOR, FIRST_VARIABLE, FIXED, PAD, Vocabulary
from torchgp.engine.kernels import kernel
from torchgp.engine.trees import Trees
from torchgp.errors import SettingsError
from torchgp.language.operators import ANY, REAL, Operator

SAME, ABSENT = -1, -2  # in place of an argument's type


class Nonterminals:
    """Nonterminals are numbered part * len(types) + type; the real type is the first."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        operators: Sequence[Operator],
        architecture: Architecture,
        columns: Sequence[tuple[str, ...]],  # the types that each column may serve as
        device: torch.device,
    ) -> None:
        parts = architecture.parts
        named = [
            kind for op in (*operators, *(p.call for p in parts)) for kind in (op.gives, *op.takes)
        ]
        self.types = [kind for kind in dict.fromkeys([REAL, *named]) if kind != ANY]
        self.uniform = len(self.types) == len(parts) == 1
        shape = (len(parts), len(self.types), FIRST_VARIABLE + vocabulary.columns)
        allowed, takes = np.zeros(shape, bool), np.full((shape[2], vocabulary.widest), ABSENT)
        allowed[:, 0, [CONSTANT, FIXED]] = True
        for op in operators:
            takes[vocabulary.code(op), : op.arity] = [self._number(kind) for kind in op.takes]
        subroutines = [part.call for part in parts[: architecture.subroutines]]
        for place, part in enumerate(parts):
            for op in operators if part.arguments != () else ():
                if op not in subroutines[place:]:
                    gives = slice(None) if op.gives == ANY else self._number(op.gives)
                    allowed[place, gives, vocabulary.code(op)] = True
            own = range(len(columns)) if part.arguments is None else part.arguments
            for position, column in enumerate(own):
                kinds = columns[column] if part.on_columns else (part.call.takes[position],)
                allowed[place, :, FIRST_VARIABLE + column] = [t in kinds for t in self.types]

        depths = _least_depths(allowed, takes)
        roots = [self._number(part.call.gives) for part in parts]
        self._require_supply(depths.min(2), roots, operators)
        #: (nonterminals, codes): the depth of the shallowest tree with that root, or infinity.
        self.depths = torch.tensor(depths, device=device).flatten(0, 1)
        self.least_depths = self.depths.amin(1)  # (nonterminals,)
        self.deepest = int(depths[np.isfinite(depths)].max())
        self.takes = torch.tensor(takes, device=device)  # (codes, arguments)
        self.roots = torch.tensor(roots, device=device)
        self.roots += len(self.types) * torch.arange(len(parts), device=device)

    def _number(self, kind: str) -> int:
        return SAME if kind == ANY else self.types.index(kind)

    def _require_supply(
        self, least: np.ndarray, roots: list[int], operators: Sequence[Operator]
    ) -> None:
        """`least` (parts, types) is finite where some tree gives the type."""
        supplied = {
            kind for kind, depth in zip(self.types, least.min(0), strict=True) if depth < np.inf
        }
        asked = {self.types[root]: "the result" for root in roots}
        for _ in self.types:
            for op in operators:
                if op.gives in (*asked, ANY):
                    asked = dict.fromkeys(op.takes, f'the operator "{op.name}"') | asked
        lacking = [
            self.types[root] for place, root in enumerate(roots) if least[place, root] == np.inf
        ]
        for kind in (*(kind for kind in asked if kind not in (*supplied, ANY)), *lacking):
            raise SettingsError(
                f'{asked[kind]} needs the type "{kind}", which no column or constant supplies, '
                "directly or through operators; give a column that type, or add such an operator"
            )
        for op in operators:
            if op.gives not in (*asked, ANY):
                raise SettingsError(
                    f'the operator "{op.name}" gives the type "{op.gives}", which nothing takes; '
                    'add an operator that does, such as "if", or set output_type'
                )

    def of(self, trees: Trees, roots_are_real: bool = False) -> Tensor:
        """(programs, nodes): the nonterminal of each node's place."""
        if self.uniform:
            return torch.zeros_like(trees.codes)
        shape, roots = (trees.parents, trees.heights, trees.parts), self.roots
        if roots_are_real:
            roots = roots - roots % len(self.types)
        return kernel("shapes", "nonterminals")(
            trees.codes, *shape, self.takes, roots, len(self.types)
        )

    def arguments(self, codes: Tensor, nonterminals: Tensor) -> Tensor:
        """(..., arguments): what operators in `nonterminals` ask for; negative if absent."""
        kind, own = self.takes[codes], nonterminals[..., None]
        below = (own - own % len(self.types) + kind).where(kind >= 0, own)
        return below.masked_fill(kind == ABSENT, -1)

    def is_real(self, nonterminals: Tensor) -> Tensor:
        """Marks the nonterminals that ask for a real number."""
        return nonterminals % len(self.types) == 0

    def respected(self, trees: Trees) -> Tensor:
        """(programs,): whether every node may stand where it does."""
        fits = self.depths[self.of(trees), trees.codes].isfinite()
        return (fits | (trees.codes == PAD)).all(1)


def _least_depths(allowed: np.ndarray, takes: np.ndarray) -> np.ndarray:
    depths = np.where(allowed & (takes[:, 0] == ABSENT), 1.0, np.inf)
    own = np.arange(allowed.shape[1])[:, None, None]
    operators = slice(FIRST_OPERATOR, FIRST_VARIABLE)
    kinds = np.where(takes[operators] == SAME, own, takes[operators].clip(0))
    for _ in range(allowed.shape[1] + 1):
        below = np.where(takes[operators] == ABSENT, 0, depths.min(2)[:, kinds]).max(3)
        depths[..., operators] = np.where(allowed[..., operators], 1 + below, np.inf)
    return depths
