"""One site a generation, batches of trials there, and the children that the best of them give."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import MUL
from torchgp.engine.data import HOST, Data
from torchgp.engine.devices import backend_for
from torchgp.engine.editing import apply, splice, substitute, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.evolution.effort import approximates, breadth
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.contexts import gathered
from torchgp.evolution.guided.enumerated import Enumerated
from torchgp.evolution.guided.sites import PLAIN, REPLACE, ROOT, Move, View, inverse_views, pose
from torchgp.evolution.implicit.atoms import atoms_for
from torchgp.evolution.implicit.monomials import ORDERS, orders
from torchgp.evolution.implicit.solving import formulas
from torchgp.evolution.implicit.trials import Layout, chosen_atoms, columns_of, descended
from torchgp.evolution.offspring import Offspring
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import State
from torchgp.problems.targets import TargetScorer

MOST_INPUTS = 7  # the monomials of more are too many, at any useful degree
FEW_INPUTS = 4  # beyond it they already crowd out the functions, so such a site gets one batch
ROWS, PROBE_ROWS = 384, 24
EFFORT = 8_000  # of a batch at the least breadth, in the units of `Layout.cost`
FUNCTIONS = (0, 1, 2, 1, 1, 2, 1)  # among the atoms, by turns
FUNCTIONS_DRAWN = 200  # for the trials to choose from, at the least breadth
NOISY_EVERY = 4  # generations, where the errors look like noise
GATHERED_SHARE = 0.45  # of sites, which are in a good formula and not the whole of it
DONORS = 3  # the best ranks of each island, which with the archive lend their parts


@np.errstate(all="ignore")
def implicit_children(state: State, env: Environment, rng: Random) -> list[Offspring]:
    """They are born on the first island, which has the whole size limit."""
    samples, grammar, scorer = state.samples, env.grammar, env.scorer
    suited = isinstance(scorer, TargetScorer) and scorer.rows_apart and scorer.refines
    due = approximates(state) or state.generation % NOISY_EVERY == NOISY_EVERY - 1
    if not (env.settings.implicit and suited and due and samples.libraries and grammar.has("div")):
        return []
    enumerated = samples.libraries[int(rng.number() * len(samples.libraries))]
    part = torch.tensor([enumerated.parts[state.generation % len(enumerated.parts)]])
    donors = Population.stack([state.archive.programs, state.population[state.rank < DONORS]])
    gathers = enumerated.factor is None and rng.number() < GATHERED_SHARE
    parent = donors[rng.weighted(donors.sizes.double(), 1)] if gathers else state.best
    data = samples.many.changed(dtype=torch.float64)
    data = data[rng.uniform(len(data)).argsort()[:ROWS].to(data.X.device)]
    if (desired := scorer.desired(parent, part, data)) is None:
        return []
    root = parent.root_of(part)
    context, node, inputs = _site(subtree(parent, root), gathers, enumerated, grammar, rng)
    if len(inputs) == 0:
        return []
    # These few rows are not worth a trip to another device.
    on_host = env.backend.device == HOST and env.backend.name != "triton"
    backend = env.backend if on_host else backend_for("auto", HOST, grammar.vocabulary)
    rows, goal = Data(data.X.cpu().double()), desired.target.double()
    asked = (Move(REPLACE, PLAIN, False, 1),), 0 * node, goal, torch.ones_like(goal)
    wanted = pose(context, node, *asked, rows, grammar, backend).wanted[0]
    if desired.weights is not None and (weighty := desired.weights[0] > 0).any():
        rows, wanted = rows[weighty], wanted[weighty]  # gross errors have no weight
    grafts = _solved(wanted, inputs, donors, rows, state, env, backend, rng)
    same = torch.zeros_like(grafts.sizes)
    grafted = splice(context[same], node[same], grafts)
    return [Offspring(splice(desired.programs[same], root[same], grafted), same)]


def _site(
    parent: Population, gathers: bool, enumerated: Enumerated, grammar: Grammar, rng: Random
) -> tuple[Population, Tensor, Population]:
    """A tree, the node in it whose value is sought, and the inputs on which that depends."""
    context, node = grammar.constant(torch.ones(1)), torch.zeros(1, dtype=torch.long)
    if gathers:
        context, node = gathered(parent, grammar, rng)
    elif enumerated.factor is not None:
        context, node = apply(MUL, enumerated.factor, context), enumerated.factor.sizes
    used = columns_of(subtree(context, node) if gathers else parent)
    inputs = enumerated.inputs[(columns_of(enumerated.inputs) & used).any(1)]
    return context, node, inputs[:MOST_INPUTS]


@lru_cache(maxsize=8)
def _views(grammar: Grammar) -> tuple[list[View], Tensor]:
    """The functions of the target that may be in a relation, and their odds."""
    listed = [(PLAIN, 1.0), (ROOT, 0.25)]
    listed += [(view, 0.3 * np.exp(-op.rarity)) for op, view in inverse_views(grammar)]
    views, odds = zip(*(each for each in listed if grammar.spelling(each[0].form)), strict=True)
    return list(views), torch.tensor(odds)


def _solved(
    wanted: Tensor,
    inputs: Population,
    donors: Population,
    rows: Data,
    state: State,
    env: Environment,
    backend: Backend,
    rng: Random,
) -> Population:
    """Formulas of `inputs` that come close to `wanted` on `rows`."""
    grammar, width, probe = env.grammar, breadth(state), rows[:PROBE_ROWS]
    views, odds = _views(grammar)
    targets = torch.stack([view.invert(wanted) for view in views])
    odds = odds * targets.isfinite().all(1)
    batches = round(width) if len(inputs) <= FEW_INPUTS else 1
    usual_sign, functions = wanted.sign().nansum().sign(), round(FUNCTIONS_DRAWN * width)
    atoms = atoms_for(
        inputs, functions, donors, lambda trees: backend.values(link(trees), probe), grammar, rng
    )
    found, forms = [inputs[:0]], grammar.forms([view.form for view in views])
    for batch in range(batches):
        env.check()
        turn = state.generation - 1 + 3 * batch
        layout = Layout.drawn(len(inputs), FUNCTIONS[turn % len(FUNCTIONS)], len(rows), rng)
        count = max(int(EFFORT * (1 + width) / 2 / layout.cost), 4)
        if (chosen := chosen_atoms(count, layout, atoms, rng)) is None:
            continue
        view, some = rng.weighted(odds, count), rows[: layout.rows]
        exponents = orders(layout.atoms, layout.terms, layout.degree)[
            rng.below(ORDERS, count).numpy()
        ]
        given = targets[view, : len(some)].numpy(), chosen, exponents
        finalists = descended(*given, layout.fitted, some, backend)
        inner, trial = formulas(finalists, len(inputs), grammar)
        sign = grammar.constant(usual_sign.expand(len(inner)))
        found.append(substitute(forms[view[trial]], [inner, inner, sign]))
    return Population.stack(found)
