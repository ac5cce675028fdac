"""What stays the same throughout a search."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, Vocabulary
from torchgp.engine.data import Data
from torchgp.engine.devices import resolve_backend, resolve_device
from torchgp.engine.grammar import CONSTANT_NATS, Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.trees import Trees
from torchgp.evolution.chance import Chance
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.language.operators import OPERATORS
from torchgp.problems.regression import Regression
from torchgp.settings.search import DEVICE_DEFAULTS, Settings

#: Islands are no larger than this, since ranking compares every two islanders.
LARGEST_ISLAND = 96
SMALLEST_ISLAND = 16
SIMPLIFIER_SLACK = 6  # nodes by which a child may pass its limit before it is simplified
#: The devices on which a generation keeps to fixed shapes.
QUEUED_DEVICES = ("cuda",)


class Environment:
    #: Where more than this share of the variance stays unexplained, the data counts as noisy.
    noisy = 3e-3

    def __init__(self, problem: Regression, settings: Settings, seed: int, rank: int = 0) -> None:
        self.problem, self.settings, self.seed, self.rank = problem, settings, seed, rank
        self.device = resolve_device(settings.device)
        self.backend = resolve_backend(settings.backend, self.device)
        operators = tuple(op for name, op in OPERATORS.items() if name in settings.operators)
        vocabulary = Vocabulary(problem.variables)
        self.grammar = Grammar(
            vocabulary, operators, settings.max_size, settings.max_depth, self.device
        )
        # glibc hands freed memory back, to fault it in again, unless a block this large was freed.
        torch.empty(30 << 20, dtype=torch.uint8)
        self.table = problem.data(self.device)
        sizes = DEVICE_DEFAULTS[self.device.type] | settings.model_dump(exclude_none=True)
        population = self.population_size = sizes["population_size"]
        self.sample_rows, self.guided_sites = sizes["sample_rows"], sizes["guided_sites"]
        queued = self.device.type in QUEUED_DEVICES
        self.room = settings.max_size + SIMPLIFIER_SLACK if queued else None
        self.n_jobs = 1 if queued else settings.n_jobs
        wanted = min(settings.islands, max(population // SMALLEST_ISLAND, 1))
        self.islands = max(wanted, -(population // -LARGEST_ISLAND))
        #: Called between the stages of a generation; it raises when the search must stop.
        self.check: Callable[[], None] = lambda: None

    @cached_property
    def homes(self) -> Tensor:
        """(programs,): the island of each place in the population."""
        count = self.population_size
        return torch.arange(count, device=self.device) * self.islands // count

    def chance(self, *key: int) -> Chance:
        return Chance(self.device, self.seed, self.rank, *key)

    def loss(self, programs: Trees, data: Data) -> Tensor:
        return self.backend.loss(link(programs), data)

    def values(self, programs: Trees, data: Data) -> Tensor:
        return self.backend.values(link(programs), data)

    def refine(
        self, programs: Population, data: Data, iterations: int, damping: float = 1e-3
    ) -> tuple[Population, Tensor]:
        return levenberg_marquardt(
            programs,
            data,
            self.backend,
            iterations,
            damping=damping,
            tolerance=1e-4,
            check=self.check,
        )

    def constant_nats(self, loss: float, rows: int) -> float:
        """The nats that state a constant as finely as data with this `loss` can tell it."""
        problem = self.problem
        clarity = max(problem.variance, loss, problem.least_loss) / max(loss, problem.least_loss)
        return 1.5 + 0.5 * math.log(rows * clarity)

    def description(self, programs: Trees, loss: Tensor, rows: int, constant_nats: float) -> Tensor:
        """(programs,): the nats that it takes to describe each program and its residuals."""
        constants = (programs.codes == CONSTANT).sum(1)
        noise = loss * rows / (rows - constants).clamp(min=0.5)
        length = self.grammar.nats(programs) + constants * (constant_nats - CONSTANT_NATS)
        return 0.5 * rows * noise.clamp(min=1e-300).log() + length
