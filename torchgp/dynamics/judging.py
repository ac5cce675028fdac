"""Fits systems by shooting, and gives each its description length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from torchgp.dynamics.series import Integers
from torchgp.dynamics.shooting import Equations, Segments, Shooting
from torchgp.dynamics.terms import Sums, stacked
from torchgp.engine.codes import CONSTANT, POW
from torchgp.engine.linking import link_outputs
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.language.noise import Floats
from torchgp.model_selection.prior import PRIOR_WIDTH
from torchgp.problems.scorer import Scorer

#: The price in nats of saying that a constant is 1, that two are equal, or that a power is whole.
ONE, EQUAL, WHOLE = 3.0, 2.5, 2.0
ROUNDING = 1e-13  # of the normal equations, which must not leave them singular
LOOSEST = 0.04  # the relative error up to which a match of that kind is no mere accident
#: What work costs, in seconds of a modest core: a vector, a system, and a step of a batch.
VECTOR_SECONDS, SYSTEM_SECONDS, STEP_SECONDS = 4.5e-9, 1e-4, 2e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    """One individual. Constants of equal size are one constant."""

    codes: Sequence[int]
    constants: Sequence[float]
    starts: Floats  # (segments, states)
    price: float  # of its form
    sums: Sums | None = None  # its terms, with the constants that it began with
    squares: float = math.inf
    nats: float = math.inf
    #: The inverse covariance of the constants' logarithms, in the order of their first nodes.
    information: Floats | None = None

    @cached_property
    def parts(self) -> frozenset[object]:
        """Each kind of term that it has, with its equation; or else its one tree."""
        if self.sums is None:
            return frozenset([tuple(self.codes)])
        return frozenset((e, term.kind) for e, terms in enumerate(self.sums) for term in terms)


def inverse(information: Floats, width: float) -> Floats:
    """The covariance, where each parameter was known to within a `width` before."""
    scale = (information.diagonal() + width**-2) ** -0.5
    unit = (information + np.eye(len(scale)) / width**2) * np.outer(scale, scale)
    sizes, axes = np.linalg.eigh(unit)
    return (axes / sizes.clip(min=1e-15)) @ axes.T * np.outer(scale, scale)


class Judge:
    """It counts the `seconds` that its work would take, so that no result depends on the clock."""

    def __init__(self, scorer: Scorer) -> None:
        self.grammar, self.seconds = scorer.grammar, 0.0
        self.tunes = scorer.refines and not scorer.grammar.keeps_whole

    def programs(self, candidates: Sequence[Candidate]) -> Population:
        """Their trees."""
        return stacked([(each.codes, each.constants) for each in candidates], self.grammar)

    def slots(self, programs: Population) -> Integers:
        """(programs, nodes): 1 + the index of each tuned constant among those that differ, or 0."""
        tuned = (programs.codes == CONSTANT).numpy() & self.tunes
        sizes = programs.constants.abs().numpy()
        first = ((sizes[:, :, None] == sizes[:, None]) & tuned[:, None]).argmax(2)
        new = tuned & (first == np.arange(programs.width))
        return np.take_along_axis(new.cumsum(1), first, 1) * tuned

    def shooting(
        self, candidates: Sequence[Candidate], segments: Segments
    ) -> tuple[Shooting, Integers]:
        """Each parameter is a factor of 1 on its constants. With each node's slot."""
        programs = self.programs(candidates)
        slots = self.slots(programs)
        # Each constant is also linked as a parameter whose value is its slot, to see where it goes.
        numbered, marks = (
            programs.with_constants(torch.from_numpy(1.0 * slots)),
            torch.from_numpy(slots > 0),
        )
        own, places = (
            Equations.of(link_outputs(each, self.grammar.architecture, mask))
            for each, mask in ((programs, None), (numbered, marks))
        )
        linked = np.take_along_axis(np.pad(places.parameters, ((0, 0), (1, 0))), places.slots, 1)
        ones = np.ones((len(slots), slots.max()))
        equations = Equations(own.codes, own.constants, linked.astype(np.int64), ones)
        return Shooting(equations, np.stack([each.starts for each in candidates]), segments), slots

    def fitted(
        self, candidates: Sequence[Candidate], segments: Segments, iterations: int
    ) -> list[Candidate]:
        """With better constants and starts. One that fails, or breaks a rule, has infinite nats."""
        if not candidates:
            return []
        (objective, slots), scatter = self.shooting(candidates, segments), segments.scatter
        effort = Effort(iterations, 1e-5, 0.1 / scatter.observations)
        parameters = levenberg_marquardt(objective, effort).parameters
        gram, (factors, starts) = objective.gram(parameters).numpy(), objective.parted(parameters)
        self.seconds += VECTOR_SECONDS * objective.work + SYSTEM_SECONDS * len(candidates)
        self.seconds += STEP_SECONDS * (4 + iterations)

        programs = self.programs(candidates)
        constants = np.take_along_axis(
            np.pad(factors, ((0, 0), (1, 0)), constant_values=1), slots, 1
        )
        constants *= programs.constants.numpy()
        allowed = self.grammar.within_limits(programs.with_constants(torch.from_numpy(constants)))
        squares, count = gram[:, 0, 0], slots.max(1) + starts[0].size
        with np.errstate(all="ignore"):
            level = (squares + scatter.floor) / np.maximum(scatter.observations - count, 0)
            widths = np.hstack(
                [factors, np.tile(segments.sizes, (len(gram), len(segments))) / PRIOR_WIDTH]
            )
            scaled = gram[:, 1:, 1:] * widths[:, None] * widths[..., None] / level[:, None, None]
            sound = allowed.numpy() & np.isfinite(level) & np.isfinite(scaled).all((1, 2))
            scaled[~sound] = 0
            # Laplace's Occam factor: how far the data narrows the range of the parameters.
            identity = np.eye(len(widths[0]))
            precision = (identity + PRIOR_WIDTH**2 * scaled) * (1 + ROUNDING * identity)
            narrowing = np.linalg.slogdet(precision)[1] / 2
            nats = np.where(
                sound, narrowing + scatter.observations / 2 * np.log(level) - count / 2, np.inf
            )
        found = []
        for place, each in enumerate(candidates):
            own = [*range(slots[place].max()), *range(factors.shape[1], len(widths[0]))]
            changes = {
                "constants": constants[place, : len(each.codes)].tolist(),
                "starts": starts[place],
                "squares": float(squares[place]),
                "nats": each.price + float(nats[place]),
                "information": scaled[place][own][:, own],
            }
            found.append(replace(each, **changes))
        return found

    def settled(self, candidate: Candidate) -> Candidate | None:
        """With constants made 1, whole or equal, for as long as that should shorten it."""
        program, information = self.programs([candidate]), candidate.information
        tuned, constants = program.codes[0].numpy() == CONSTANT, np.array(candidate.constants)
        sizes = np.array(list(dict.fromkeys(np.abs(constants[tuned]).tolist())))
        if information is None or not (self.tunes and len(sizes)):
            return None
        member = np.abs(constants)[:, None] == sizes
        powers = member[np.roll(candidate.codes, -1) == POW].any(0)
        covariance = inverse(information, PRIOR_WIDTH)
        # The last of the logarithms stands for each constant's nearest round number.
        count, price = len(sizes), candidate.price
        covariance = np.pad(covariance[:count, :count], (0, 1))
        logs, owner = np.append(np.log(sizes), 0.0), np.arange(count + 1)
        rounds = np.where(powers, np.maximum(np.round(2 * sizes) / 2, 0.5), 1.0)
        prices = np.full((count + 1, count + 1), np.inf)
        prices[:count, :count] = np.where(
            powers | powers[:, None], np.inf, EQUAL + math.log(count) / 2
        )
        prices[:count, count] = np.where(powers, WHOLE, ONE)
        while True:
            gaps, own = logs[:, None] - logs, covariance.diagonal()
            gaps[:count, count] -= np.log(rounds)
            variances = np.maximum(own[:, None] + own - 2 * covariance, 1e-30)
            gains = np.log(PRIOR_WIDTH**2 / variances) / 2 - gaps**2 / variances / 2 - prices
            gains[(owner[:, None] == owner) | (variances > LOOSEST**2)] = -np.inf
            a, b = np.unravel_index(gains.argmax(), gains.shape)
            if not gains[a, b] > 0:
                break
            pull = (covariance[a] - covariance[b]) / variances[a, b]
            logs = logs - pull * gaps[a, b]
            covariance = covariance - np.outer(pull, pull) * variances[a, b]
            price += prices[a, b]
            owner[np.isin(owner, owner[[a, b]])] = owner[[a, b]].max()
        if price == candidate.price:
            return None
        values = np.where(owner[:count] == count, rounds, np.exp(logs[owner[:count]]))
        constants = np.where(tuned, np.copysign(member @ values, constants), constants)
        return replace(candidate, constants=constants.tolist(), price=price)
