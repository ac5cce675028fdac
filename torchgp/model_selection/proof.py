"""The last word on shapes: a proof for each formula as it is printed, rounded constants and all."""

import logging
from dataclasses import replace

import torch

from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.prover import BOXES, PROVED, Prover
from torchgp.errors import SettingsError
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Result
from torchgp.language.nodes import Variable

EXACT_DIGITS = 17
THOROUGH = 16 * BOXES


def with_proofs(result: Result, prover: Prover) -> Result:
    """With only the members that are proved, and the digits that each needs to stay so."""

    def proved(members: tuple[Member, ...]) -> dict[int, Member]:
        digits = ((place, each, _digits(each, prover)) for place, each in enumerate(members))
        return {p: replace(each, least_digits=count) for p, each, count in digits if count}

    front, ties, guesses = map(proved, (result.front, result.ties, result.guesses))
    if not front:
        raise SettingsError(
            "no formula is proved to have the shapes yet; ask for fewer, or search for longer"
        )
    if lost := len(result.guesses) - len(guesses):
        logging.getLogger("torchgp").warning(
            "guess: %d left out, as no constants were found that have the shapes", lost
        )
    pick = min(front, key=lambda place: abs(place - result.pick))
    return replace(
        result,
        front=tuple(front.values()),
        pick=list(front).index(pick),
        ties=tuple(ties.values()) * (pick == result.pick),
        guesses=tuple(guesses.values()),
        shapes=prover.shapes,
    )


def _digits(member: Member, prover: Prover) -> int:
    """The fewest from which on every rounding is proved; 0 if not even the exact formula is."""
    variables, formula = tuple(prover.shapes.domain), member.expression
    outputs = [
        _with_group(output, len(variables), own)
        for own in (member.groups or {"": ()}).values()
        for output in formula.members
    ]
    trees = link(Population.of_formulas(outputs, variables, torch.device("cpu"))).trees
    if not torch.isin(trees.codes.new_tensor(prover.required), trees.codes).all():
        return 0
    # One proof covers constants anywhere among their roundings to so many digits or more.
    values, places = trees.constants.unique(return_inverse=True)
    counts = range(EXACT_DIGITS, member.least_digits - 1, -1)
    rounded = values.new_tensor([[float(f"{c:.{n}g}") for c in values.tolist()] for n in counts])
    lows, highs = rounded.cummin(0).values, rounded.cummax(0).values
    for row in reversed(range(len(counts))):
        ends = lows[row][places], highs[row][places]
        if (prover.within(trees, ends, THOROUGH) == PROVED).all():
            return counts[row]
    return 0


def _with_group(formula: Expression, columns: int, constants: tuple[float, ...]) -> Expression:
    own = {Variable(columns + place): value for place, value in enumerate(constants)}
    nodes = (own.get(n, n) if isinstance(n, Variable) else n for n in formula.nodes)
    return Expression(tuple(nodes), formula.variables[:columns])
