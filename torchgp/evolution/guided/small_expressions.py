"""The small expressions of a few variables, cheapest first. None of this depends on the data."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, product

import torch

from torchgp.engine.codes import FIXED
from torchgp.engine.editing import substitute
from torchgp.engine.grammar import HOLES, Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.library import irreducible
from torchgp.evolution.guided.products import power_product
from torchgp.language.operators import Operator
from torchgp.rewriting.simplify import merge_constants

_HIGHEST_POWER = 4


def functions(grammar: Grammar) -> list[Operator]:
    """The unary operators that are more than a change of sign."""
    subroutines = [part.call for part in grammar.architecture.parts]
    return [
        op
        for op in grammar.operators
        if op.arity == 1 and op.is_real and op.name != "neg" and op not in subroutines
    ]


def joins(grammar: Grammar) -> list[Operator]:
    """The real operators of several arguments, but for arithmetic."""
    known = (
        *map(grammar.by_name.get, ("add", "sub", "mul", "div")),
        *(p.call for p in grammar.architecture.parts),
    )
    return [
        op
        for op in grammar.operators
        if 2 <= op.arity <= len(HOLES) and op.is_real and op not in known
    ]


@lru_cache(maxsize=32)
def small_expressions(
    grammar: Grammar, variables: int, count: int
) -> tuple[Population, Population]:
    """Terms to add and factors to multiply by, of the first `variables`, from `count` monomials."""
    monomials = _monomials(grammar, variables, count)
    unary = [f"{op.name}(a)" for op in functions(grammar)]
    inverse = [grammar.spelling("1/a", "a**-1") or "a"]
    pairs = _cheapest(grammar, ["a + b", "a - b"], count // 5, monomials, monomials)
    shapes = _cheapest(
        grammar, [*unary, "exp(-a)"], count // 2, Population.stack([monomials, pairs])
    )
    shifted = _cheapest(grammar, ["1 + a", "1 - a"], count, Population.stack([monomials, shapes]))
    binomials = Population.stack([shifted, pairs])
    squares = _cheapest(
        grammar,
        [grammar.spelling("a**2", "a**2.0") or "a"],
        count // 8,
        shapes[irreducible(shapes)],
    )
    atoms = Population.stack([shapes, squares, _cheapest(grammar, inverse, count // 8, binomials)])
    mixed = _cheapest(grammar, ["a*b"], count // 2, monomials, atoms[atoms.sizes <= 5])
    others = [
        f"{op.name}({', '.join(HOLES[: op.arity])})"
        for op in joins(grammar)
        if op.body or op.opaque
    ]
    for text in others:  # a user's operators, on every choice of variables
        atoms = Population.stack([atoms, _on_variables(grammar, text, variables, count // 4)])
    return Population.stack([monomials, atoms, mixed]), Population.stack([shapes, binomials])


def _on_variables(grammar: Grammar, text: str, variables: int, count: int) -> Population:
    form = grammar.forms([text])
    choices = list(islice(product(range(variables), repeat=int(form.is_variable.sum())), count))
    columns = torch.tensor(choices, device=grammar.device).T
    return substitute(form[0 * columns[0]], [grammar.variable(each) for each in columns])


def _cheapest(grammar: Grammar, texts: Sequence[str], count: int, *parts: Population) -> Population:
    """The `count` cheapest trees that fill an allowed form with one of each of `parts`."""
    forms = grammar.forms([text for text in texts if grammar.spelling(text)] or ["a"])
    lists = [each[grammar.nats(each).argsort(stable=True)[:count]] for each in (forms, *parts)]
    if len(parts) == 2:  # a dear part pairs only with the cheapest of the other kind
        lists[1] = lists[1][: max(count // 8, 1)]
    axes = torch.meshgrid([grammar.nats(each) for each in lists], indexing="ij")
    costs = torch.stack(axes).sum(0)
    if len(parts) == 2 and parts[0] is parts[1]:
        costs += torch.full_like(costs, torch.inf).tril()
    chosen = costs.flatten().argsort(stable=True)[: min(count, int(costs.isfinite().sum()))]
    places = torch.cartesian_prod(
        *(torch.arange(len(each), device=grammar.device) for each in lists)
    )
    form, *filling = (each[i] for each, i in zip(lists, places[chosen].T, strict=True))
    return substitute(form, filling)


def _monomials(grammar: Grammar, variables: int, count: int) -> Population:
    """Products of whole powers of the variables."""
    lowest = -_HIGHEST_POWER if grammar.has("div") or grammar.has("pow") else 0
    powers = torch.arange(lowest, _HIGHEST_POWER + 1, device=grammar.device)
    price = powers.abs() + 0.7 * (powers != 0) + 0.1 * (powers < 0)
    exponents, costs = powers.new_zeros(1, 0), price.new_zeros(1)
    for _ in range(variables):
        costs, kept = (costs[:, None] + price).flatten().sort(stable=True)
        costs, kept = costs[: count + 1], kept[: count + 1]
        exponents = torch.column_stack([exponents[kept // len(powers)], powers[kept % len(powers)]])
    # Numerators come first, so that the leading 1 can go.
    exponents, index = exponents[1:].double().sort(dim=1, descending=True, stable=True)
    one = grammar.leaves(torch.full_like(index[:, 0], FIXED), torch.ones_like(index[:, 0]))
    columns = grammar.variable(torch.arange(variables, device=grammar.device))
    return merge_constants(power_product(one, columns, index, exponents, grammar), grammar)
