"""Every small form of one or two inputs, fitted from several starts.

A small table rewards thoroughness more than speed. Each form has all the constants that a change
of units needs, and its starts follow the data's sizes, so the units do not matter.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement, product

import torch
from torch import Generator, Tensor

from torchgp.engine.codes import CONSTANT, FIXED, MUL, POW
from torchgp.engine.data import Data
from torchgp.engine.editing import substitute, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.problems.targets import TargetScorer

#: The steps from one function to the next, by kind. In a form, 7 is a constant to be fitted.
_STEPS = {
    "shift": ("({} + 7)",),
    "power": ("(1/{})", "({}**2)", "sqrt({})", "({}**7.1)"),
    "exp": ("exp({}*7)",),
    "log": ("log({})",),
    "bounded": ("(1 - exp({}*7))", "tanh({}*7)"),
}
#: What may follow each kind. The others would give a shorter form again.
_NEXT = {
    "": ("shift", "power", "exp", "log", "bounded"),
    "shift": ("power", "log", "bounded"),
    "power": ("shift", "exp", "bounded"),
    "exp": ("shift", "exp", "bounded"),
    "log": ("shift",),
    "bounded": ("power",),
}
_JOINS = ("{}*{}*7", "{}*7 + {}*7", "{}*{}*7 + 7", "{}*7 + {}*7 + 7", "1/({}*7 + {}*7)")
DEEPEST = 3
STARTS = 6
ROWS = 96
#: The iterations of each heat, between which each form keeps only its best start.
HEATS = (Effort(10, 1e-3, 1e-4), Effort(40, 1e-5, 1e-6))


def _chains(text: str, kind: str, depth: int) -> Iterator[str]:
    """Those of exactly `depth` more steps. A last shift is left to the joins."""
    if depth == 0:
        yield from [text] * (kind != "shift")
        return
    for following in _NEXT[kind]:
        for step in _STEPS[following]:
            yield from _chains(step.format(text), following, depth - 1)


@cache
def _texts(inputs: int) -> tuple[str, ...]:
    """The forms, simplest first."""

    def simple(name: str) -> list[str]:
        return [name, *_chains(name, "", 1), f"(1/({name} + 7))"]

    pairs = combinations_with_replacement(simple("a"), 2)
    bases, depths = ["a"], range(DEEPEST + 1)
    if inputs == 2:
        pairs = product(simple("a"), simple("b"))  # type: ignore[assignment]
        bases, depths = ["a", "b", "(a*b)", "(a/b)"], range(DEEPEST)
    chains = [each for depth in depths for base in bases for each in _chains(base, "", depth)]
    forms = [join.format(each) for each in chains for join in ("{}*7", "{}*7 + 7")]
    forms += [
        join.format(first, second)
        for first, second in pairs
        for join in _JOINS
        if first != second or ("7" in first and "{}*{}" not in join)
    ]
    return tuple(sorted(forms, key=lambda text: text.count("7")))


@lru_cache(maxsize=8)
def _forms(grammar: Grammar, inputs: int) -> Population | None:
    texts = [text for text in _texts(inputs) if grammar.spelling(text)]
    if not texts:
        return None
    forms = grammar.forms(texts)
    return forms.with_nodes(forms.codes.masked_fill(forms.constants == 1, FIXED), forms.constants)


def small_forms(
    scorer: TargetScorer, data: Data, columns: Sequence[int], most: int
) -> Population | None:
    """The `most` simplest forms of `columns` that the grammar allows, fitted to some of `data`."""
    grammar = scorer.grammar
    if (forms := _forms(grammar, len(columns))) is None:
        return None
    forms, rng = forms[:most], Generator(grammar.device).manual_seed(0)
    same = torch.zeros_like(forms.sizes)
    forms = substitute(forms, [grammar.variable(same + column) for column in columns])
    count = len(forms := forms[grammar.within_limits(forms)])
    if count == 0:
        return None
    some = scorer.spread(data, ROWS, rng).of(data)
    programs = forms[torch.arange(count, device=grammar.device).repeat(STARTS)]
    programs = _with_starts(programs, scorer, Data(some.X[:: len(some) // 24 + 1]), rng)
    programs = scorer.weigh(programs, some)
    programs, loss, _ = scorer.refine(programs, some, levenberg_marquardt, HEATS[0])
    best = loss.view(STARTS, count).argmin(0) * count + torch.arange(count, device=loss.device)
    programs, loss, _ = scorer.refine(programs[best], some, levenberg_marquardt, HEATS[1])
    return programs[loss.isfinite()]


def _with_starts(
    programs: Population, scorer: TargetScorer, probe: Data, rng: Generator
) -> Population:
    """With random constants, from the innermost out, that suit the values which each meets."""
    tuned = programs.codes == CONSTANT
    order, constants = tuned.cumsum(1) * tuned, programs.constants.clone()

    def normal(like: Tensor) -> Tensor:
        return torch.randn(len(like), generator=rng, device=like.device, dtype=torch.float64)

    for turn in range(1, int(order.max()) + 1):
        owner, node = (order == turn).nonzero().T
        trees = programs.with_constants(constants)[owner]
        values = scorer.backend.values(link(subtree(trees, node - 1)), probe)
        join = trees.codes.gather(1, node[:, None] + 1)[:, 0]
        row = torch.randint(len(probe), (len(node), 1), generator=rng, device=node.device)
        met, spread = values.gather(1, row)[:, 0], values.std(1, correction=0)
        factor = normal(node).exp() * normal(node).sign()
        shift = (met * factor).where(normal(node) < 0.5, factor.abs() * spread - values.amin(1))
        shift = (-met * (1 + 1e-6 * factor)).where(normal(node) > 1, shift)
        drawn = (factor / spread).where(join == MUL, factor.where(join == POW, shift))
        constants[owner, node] = drawn
    return programs.with_constants(constants)
