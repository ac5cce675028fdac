"""Writes a formula so that it reads well, and survives being copied to a few digits."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.language.algebra.normal import normal_form
from torchgp.language.algebra.writing import Nodes
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable, fold_each
from torchgp.language.operators import OPERATORS, Operator
from torchgp.model_selection.polish import REWRITES, Polisher
from torchgp.problems.scorer import Scorer

#: A formula may grow by this many nodes to read better, if it is short enough to be read at all.
PRESENTATION_NODES, READABLE = 8, 32
FAITHFUL = 1.001  # times a loss, which a rewritten formula may have: groups are fitted anew
USUAL_DIGITS, MOST_DIGITS = 4, 12
#: Rounding spoils a fit if it doubles the loss, and adds this share of the best constant's too.
SPOILT_SHARE = 0.01
#: A formula may grow by so many nodes to need a digit fewer, and by one for each decade by which
#: its most extreme constant comes nearer to the usual.
DIGIT_NODES, USUAL_DECADES = 12, 6
_ROWS = 256


def presented(formula: Expression, polisher: Polisher) -> Expression:
    """With fractions and pi written out, and with a round origin for a column that needs one."""
    plain = _faithful(_spelt(formula, polisher), formula, polisher)
    origins = _origins(plain, polisher)
    if not origins or not polisher.scorer.rows_apart:
        return plain
    options = [plain, *(_from_origins(plain, origins, polisher, each) for each in (False, True))]
    programs = polisher.programs(options)
    digits = least_digits(programs, polisher.scorer, polisher.data).clamp(min=USUAL_DIGITS)
    decades = programs.constants.abs().log10().abs().nan_to_num(posinf=0).amax(1)
    costs = DIGIT_NODES * digits + (decades - USUAL_DECADES).clamp(min=0) + programs.sizes
    costs[1:] = costs[1:].where(polisher.grammar.within_limits(programs)[1:], torch.inf)
    return _faithful(options[int(costs.argmin())], plain, polisher)


def _from_origins(
    formula: Expression, origins: dict[int, float], polisher: Polisher, everywhere: bool
) -> Expression:
    """With each column less its origin: `everywhere`, or within exponentials and waves alone."""
    count, ops = len(formula.variables), OPERATORS
    names = (*formula.variables, *(f"{name} less its origin" for name in formula.variables))
    there = {Variable(c): (Variable(count + c), o, ops["add"]) for c, o in origins.items()}
    back = {Variable(count + c): (Variable(c), o, ops["sub"]) for c, o in origins.items()}

    def call(op: Operator, *arguments: Nodes) -> Nodes:
        nodes = tuple(node for each in arguments for node in each)
        if everywhere or op.name in ("exp", "sin", "cos", "tanh"):
            nodes = _replaced(nodes, there)
        if op.name == "exp":  # its size goes outside, where another factor cancels it
            with suppress(ArithmeticError, ValueError):
                offset = dict(normal_form(Expression(nodes, names), ())).get((), 0.0)
                return (*nodes, offset, ops["sub"], op, math.exp(offset), ops["mul"])
        return (*nodes, op)

    members: list[Nodes] = fold_each(formula.nodes, lambda c: (c,), lambda i: (Variable(i),), call)
    moved = Expression(tuple(node for each in members for node in each), names)
    return replace(formula, nodes=_replaced(polisher.tidier.tidy(moved, REWRITES).nodes, back))


def _replaced(nodes: Nodes, meanings: Mapping[Any, Nodes]) -> Nodes:
    return tuple(each for node in nodes for each in meanings.get(node, (node,)))


def _spelt(formula: Expression, polisher: Polisher) -> Expression:
    rewrites = REWRITES * (formula.size <= READABLE * len(formula.members))
    plain = polisher.tidy(formula, rewrites, spell_numbers=True)
    return plain if plain.size <= formula.size + PRESENTATION_NODES else formula


def _faithful(new: Expression, old: Expression, polisher: Polisher) -> Expression:
    programs = polisher.programs([new, old])
    own, before = polisher.scorer.loss(programs, polisher.data).tolist()
    fits = own <= max(before * FAITHFUL, polisher.description.floor)
    return new if fits and polisher.grammar.has_shapes(programs[0]) else old


def _origins(formula: Expression, polisher: Polisher) -> dict[int, float]:
    """A round value near the start of each used column that is far from zero, as years are."""
    grammar, found = polisher.grammar, {}
    if grammar.has("sub") and grammar.architecture.on_columns:
        for column in formula.used_columns:
            low, high = map(float, polisher.data.X[:, column].aminmax())
            if 0 < high - low < low / 2:
                found[column] = float(round(low, -math.floor(math.log10(high - low))))
    return found


def least_digits(programs: Population, scorer: Scorer, data: Data) -> Tensor:
    """(programs,): the significant digits from which on rounding does not spoil each one's fit."""
    constants, data = programs.constants, data.thinned(_ROWS)
    digits = torch.arange(MOST_DIGITS, device=programs.device)[:, None, None]
    unit = 10 ** (constants.abs().log10().floor() - digits)
    rounded = ((constants / unit).round() * unit).where(unit > 0, constants)
    copies = programs[torch.arange(len(programs), device=programs.device).repeat(MOST_DIGITS + 1)]
    copies = copies.with_constants(torch.cat([rounded.flatten(0, 1), constants]))
    loss = scorer.loss(copies, data).view(MOST_DIGITS + 1, -1)
    spoilt = loss[:-1] > 2 * loss[-1] + SPOILT_SHARE * scorer.baseline
    return 1 + ((1 + digits[..., 0]) * spoilt).amax(0)
