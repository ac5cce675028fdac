"""A batch of trials: which atoms and monomials each takes, and the descent of their constants."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.editing import trimmed
from torchgp.engine.linking import link, write_back
from torchgp.engine.population import Population
from torchgp.evolution.implicit.atoms import Atoms
from torchgp.evolution.implicit.relations import Floats, Ints, Relations
from torchgp.evolution.randomness import Random

#: The fewest and the most monomials, for one input, two, and more. A few more would fit any curve
#: of one input to the last digit. Only trials with no constants to fit can afford very many.
TERMS = {"fitted": ((4, 10), (5, 32), (6, 40)), "fixed": ((6, 14), (20, 90), (30, 250))}
ATTEMPTS = 6  # at atoms that between them use every input
VARIED_SHARE = 0.25  # of inputs, which enter as their squares or roots
ALIKE_SHARE = 0.4  # of pairs of functions, which have one form
STEPS = 8
SURVIVING = 0.6  # of trials, after each step
FINALISTS = 4
LEAST_TERMS = 4


class Layout(NamedTuple):
    """What the trials of a batch have in common."""

    inputs: int  # that are atoms themselves
    arguments: int  # inner expressions that are
    functions: int
    terms: int
    degree: int  # in the target
    fitted: bool  # whether the atoms' constants are

    @classmethod
    def drawn(cls, inputs: int, functions: int, rows: int, rng: Random) -> "Layout":
        """For a target that depends on so many `inputs`, and is known on so many `rows`."""
        fitted = functions > 1 or (functions == 1 and rng.number() < 0.7)
        arguments = int(functions > 0 and inputs > 1 and rng.number() < 0.35)
        hidden = int(rng.number() ** 1.5 * (min(inputs, 2 * functions + 2 * arguments) + 1))
        hidden = max(hidden, arguments)
        low, high = TERMS["fitted" if fitted else "fixed"][min(inputs, 3) - 1]
        terms = min(round(low * (high / low) ** (int(5 * rng.number()) / 4)), rows // 2)
        degree = 1 + (rng.number() < (0.05 if fitted else 0.35))
        return cls(inputs - hidden, arguments, functions, terms, degree, fitted)

    @property
    def atoms(self) -> int:
        """Beside the target."""
        return self.inputs + self.arguments + self.functions

    @property
    def rows(self) -> int:
        """Enough to tell a relation from a coincidence."""
        return 4 * self.terms // 3 + 24

    @property
    def cost(self) -> float:
        """Of one trial, in about microseconds."""
        return self.rows * (self.terms + 6) * (1 + self.terms / 40) / (15 if self.fitted else 60)


def columns_of(trees: Population) -> Tensor:
    """(trees, columns): which each uses."""
    marks = torch.zeros(len(trees), trees.vocabulary.columns + 1, dtype=torch.bool)
    return marks.scatter_(1, (trees.codes - FIRST_VARIABLE + 1).clamp(min=0), True)[:, 1:]


def chosen_atoms(count: int, layout: Layout, atoms: Atoms, rng: Random) -> Population | None:
    """Those of `count` trials, trial after trial. None if the layout cannot be filled."""
    inputs, functions = len(atoms.inputs), len(atoms.functions)
    odds = torch.ones(functions)
    if not layout.fitted:  # a constant drawn at random is never exact
        odds = (atoms.functions.codes != CONSTANT).all(1) / atoms.functions.sizes**2
    if layout.terms < LEAST_TERMS or (layout.functions and not odds.any()):
        return None
    pool = Population.stack([atoms.inputs, atoms.varied, atoms.functions, atoms.arguments])
    tries, first = count * ATTEMPTS, inputs + len(atoms.varied)
    own = rng.uniform(tries, inputs).argsort(1)[:, : layout.inputs]
    variants = len(atoms.varied) // inputs
    variant = (1 + variants * rng.uniform(*own.shape) ** 2).long() * (variants > 0)
    places = [own + inputs * variant * rng.happens(VARIED_SHARE, *own.shape)]
    if layout.functions:
        drawn = rng.weighted(odds, tries, layout.functions)
        if layout.functions > 1:
            order = atoms.functions.shape_hashes().argsort(stable=True)
            alike = order.roll(1)[order.argsort()][drawn[:, 0]]
            drawn[:, 1] = alike.where(rng.happens(ALIKE_SHARE, tries), drawn[:, 1])
        places += [first + drawn, first + functions + drawn[:, : layout.arguments]]
    chosen = torch.cat(places, 1)
    missed = (columns_of(atoms.inputs).any(0) & ~columns_of(pool)[chosen].any(1)).sum(1)
    return trimmed(pool[chosen[missed.argsort(stable=True)[:count]].flatten()])


@dataclass(frozen=True)
class Finalists:
    """The trials that came closest."""

    trials: Ints
    atoms: Population  # trial after trial, with their constants fitted
    relations: Relations


def descended(
    targets: Floats, atoms: Population, exponents: Ints, fitted: bool, data: Data, backend: Backend
) -> Finalists:
    """By successive halving: after each step, only the closer trials take another."""
    trials, each = np.arange(len(targets)), len(atoms) // len(targets)
    tuned = (atoms.codes == CONSTANT) & fitted
    linked = link(atoms, tuned)
    parameters = linked.parameters.numpy().reshape(len(trials), each, -1).copy()

    def places() -> Tensor:
        return torch.from_numpy((trials[:, None] * each + np.arange(each)).ravel())

    for left in reversed(range(1 + STEPS * bool(parameters.size))):
        at = torch.from_numpy(parameters[trials]).flatten(0, 1)
        found = backend.jacobian(linked[places()].at(at), data).numpy()
        found = found.reshape(len(trials), each, -1, len(data))
        values = np.concatenate([targets[trials, None], found[:, :, 0]], 1)
        relations = Relations.of(values, exponents[trials])
        survivors = max(int(SURVIVING * len(trials)), 2 * FINALISTS) if left else FINALISTS
        kept = relations.error.argsort(stable=True)[:survivors]
        trials, relations = trials[kept], relations[kept]
        if left:
            parameters[trials] += relations.step(found[kept, :, 1:])
    constants = write_back(atoms, tuned, torch.from_numpy(parameters).flatten(0, 1))
    return Finalists(trials, atoms.with_constants(constants)[places()], relations)
