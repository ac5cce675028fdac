"""Writes a formula so that it reads well, and survives being copied to a few digits."""

import math
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.language.algebra.normal import normal_form
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable, fold_each
from torchgp.language.operators import OPERATORS, Operator
from torchgp.model_selection.polish import REWRITES, Polisher
from torchgp.problems.scorer import Scorer

#: A formula may grow by this many nodes to read better, if it is short enough to be read at all.
PRESENTATION_NODES, READABLE = 8, 32
FAITHFUL = 1.001  # times a loss, which a rewritten formula may have: groups are fitted anew
USUAL_DIGITS, MOST_DIGITS = 4, 12
#: Rounding spoils a fit if it doubles the loss, and adds this share of the best constant's too.
SPOILT_SHARE = 0.01
SAVED_DECADES = 6  # of the most extreme constant, which an origin is worth too
_ROWS = 256


def presented(formula: Expression, polisher: Polisher) -> Expression:
    """With fractions and pi written out, and with a round origin for a column that needs one."""
    plain = _faithful(_spelt(formula, polisher), formula, polisher)
    origins = _origins(plain, polisher)
    if not origins or not polisher.scorer.rows_apart:
        return plain
    tidier = replace(polisher.tidier, positive=set(polisher.tidier.positive) - set(origins))
    moved = tidier.tidy(_with_sizes_outside(_shifted(plain, origins, "add")), REWRITES)
    shifted = _with_one_origin(_shifted(moved, origins, "sub"))
    programs = polisher.programs([plain, shifted])
    before, after = least_digits(programs, polisher.scorer, polisher.data).tolist()
    decades = programs.constants.abs().log10().abs().nan_to_num(posinf=0).amax(1)
    helps = after < before > USUAL_DIGITS or decades[1] < decades[0] - SAVED_DECADES
    allowed = polisher.grammar.within_limits(programs)[1]
    return _faithful(shifted, plain, polisher) if helps and allowed else plain


def _with_sizes_outside(formula: Expression) -> Expression:
    """With exp(u + c) as exp(u)*exp(c), even for a large c, which another factor then cancels."""

    def call(op: Operator, *arguments: tuple[Node, ...]) -> tuple[Node, ...]:
        nodes = tuple(node for each in arguments for node in each)
        if op.name == "exp":
            with suppress(ArithmeticError, ValueError):
                offset = dict(normal_form(Expression(nodes, formula.variables), ())).get((), 0.0)
                return (*nodes, offset, OPERATORS["sub"], op, math.exp(offset), OPERATORS["mul"])
        return (*nodes, op)

    members = fold_each(formula.nodes, lambda c: (c,), lambda i: (Variable(i),), call)
    return replace(formula, nodes=tuple(node for each in members for node in each))


def _spelt(formula: Expression, polisher: Polisher) -> Expression:
    rewrites = REWRITES * (formula.size <= READABLE * len(formula.members))
    plain = polisher.tidy(formula, rewrites, spell_numbers=True)
    return plain if plain.size <= formula.size + PRESENTATION_NODES else formula


def _faithful(new: Expression, old: Expression, polisher: Polisher) -> Expression:
    own, before = polisher.scorer.loss(polisher.programs([new, old]), polisher.data).tolist()
    return new if own <= max(before * FAITHFUL, polisher.description.floor) else old


def _origins(formula: Expression, polisher: Polisher) -> dict[int, float]:
    """A round value near the start of each used column that is far from zero, as years are."""
    grammar, found = polisher.grammar, {}
    if grammar.has("sub") and grammar.anatomy.on_columns:
        for column in formula.used_columns:
            low, high = map(float, polisher.data.X[:, column].aminmax())
            if 0 < high - low < low / 2:
                found[column] = float(round(low, -math.floor(math.log10(high - low))))
    return found


def _shifted(formula: Expression, origins: dict[int, float], operator: str) -> Expression:
    nodes = list[Node]()
    for node in formula.nodes:
        nodes.append(node)
        if isinstance(node, Variable) and node.index in origins:
            nodes += (origins[node.index], OPERATORS[operator])
    return replace(formula, nodes=tuple(nodes))


def _with_one_origin(formula: Expression) -> Expression:
    """With x - 1900 + 40 as x - 1860, and x - 1900 + 1900 as x."""
    nodes, signs = list[Node](), {OPERATORS["add"]: -1, OPERATORS["sub"]: 1}
    for node in formula.nodes:
        nodes.append(node)
        match nodes[-5:]:
            case [Variable(), float(origin), Operator(name="sub"), float(more), Operator() as op]:
                if op in signs:
                    origin += signs[op] * more
                    join = OPERATORS["sub" if origin > 0 else "add"]
                    nodes[-4:] = (abs(origin), join) if origin else ()
    return replace(formula, nodes=tuple(nodes))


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
