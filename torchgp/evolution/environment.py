"""What stays the same throughout a search."""

from copy import copy
from functools import cached_property

import torch
from torch import Tensor

from torchgp.engine.data import HOST, Data
from torchgp.engine.devices import backend_for, device_for_search
from torchgp.engine.kernels import load_all
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.trees import Trees
from torchgp.errors import SettingsError, unknown
from torchgp.evolution.priors import build_grammar, guesses
from torchgp.evolution.randomness import Random
from torchgp.evolution.selection import selection_of
from torchgp.evolution.variation import MUTATIONS
from torchgp.fitting.objective import Effort
from torchgp.fitting.optimisers import resolve_optimiser
from torchgp.model_selection.description import NOISY
from torchgp.problems.problem import Problem
from torchgp.problems.scorer import Refined, Scorer
from torchgp.settings.search import DEVICE_DEFAULTS, Settings

SMALLEST_ISLAND = 16
SIMPLIFIER_SLACK = 6  # nodes by which a child may pass its limit before it is simplified


class Environment:
    """What a search works with and never changes: problem, settings, grammar and back end."""

    noisy = NOISY

    def __init__(self, problem: Problem, settings: Settings, seed: int, rank: int = 0) -> None:
        self.problem, self.settings, self.seed, self.rank = problem, settings, seed, rank
        #: Trees live on the host. The back end does all that grows with rows, on `compute_device`.
        self.compute_device = device_for_search(settings.device, *problem.X.shape)
        grammar = self.grammar = build_grammar(problem, settings, HOST)
        self.backend = backend_for(settings.backend, self.compute_device, grammar.vocabulary)
        # glibc hands freed memory back, to fault it in again, unless a block this large was freed.
        torch.empty(30 << 20, dtype=torch.uint8)
        self.scorer = problem.scorer(grammar, self.backend, settings)
        self.table, self.guesses = (
            self.scorer.table,
            guesses(settings.guess, grammar, self.scorer.scales),
        )
        # Kernels compile on first use, which is not the search's time to spend.
        load_all()
        self.scorer.loss(self.scorer.simplest(), self.table[:1])

        self.optimiser = resolve_optimiser(settings.optimiser)
        refines = settings.optimiser != "none" and settings.refine_share > 0
        self.iterations = settings.refine_iterations * refines
        self.scorer.refines = self.iterations > 0
        self.selection = selection_of(settings)
        for name in settings.mutations:
            if not callable(name) and name not in MUTATIONS:
                raise SettingsError(f"mutations: {unknown('mutation', name, MUTATIONS)}")

        sizes = DEVICE_DEFAULTS[self.compute_device.type] | {
            k: v for k, v in settings if v is not None
        }
        population = self.population_size = sizes["population_size"]
        self.sample_rows, self.guided_sites = sizes["sample_rows"], sizes["guided_sites"]
        wanted = min(settings.islands, max(population // SMALLEST_ISLAND, 1))
        self.islands = max(wanted, -(population // -self.selection.largest_island))

        self.n_jobs = settings.n_jobs
        # A user's function may not be safe to call from two threads.
        self.stage_threads = None if self.scorer.sampled and not settings.has_functions else 1

    @cached_property
    def island_of(self) -> Tensor:
        """(programs,): the island of each place in the population."""
        count = self.population_size
        return torch.arange(count) * self.islands // count

    def under(self, scorer: Scorer) -> "Environment":
        """The same with a state's `scorer`, which may have learnt the noise since the start."""
        env = copy(self)
        env.scorer, env.island_of = scorer, self.island_of
        return env

    def rng(self, *key: int) -> Random:
        """The stream of random numbers for `key`, in this search."""
        return Random(HOST, self.seed, self.rank, *key)

    def check(self) -> None:
        """Call it between the stages of a generation; it raises when the search must stop."""
        self.scorer.check()

    def loss(self, programs: Population, data: Data) -> Tensor:
        """(programs,): infinite for one that is not finite on some row."""
        return self.scorer.loss(programs, data)

    def level(self, loss: Tensor) -> Tensor:
        """With the losses that count as equal made so."""
        return loss.clamp(min=self.scorer.least_loss)

    def values(self, trees: Trees, data: Data) -> Tensor:
        """(trees, rows), of single trees or subtrees on a few rows."""
        return self.backend.values(link(trees), data)

    def refine(
        self,
        programs: Population,
        data: Data,
        iterations: int,
        damping: float = 1e-3,
        keeps_shapes: bool = True,
    ) -> Refined:
        """`programs` with their constants fitted to `data`, and their losses."""
        effort = Effort(
            iterations, damping, 1e-4, self.settings.learning_rate, self.check, keeps_shapes
        )
        return self.scorer.refine(programs, data, self.optimiser, effort)

    def iterations_after(self, generation: int) -> int:
        """The most steps for a child of that generation."""
        return self.iterations * (generation % self.settings.refine_every == 0)
