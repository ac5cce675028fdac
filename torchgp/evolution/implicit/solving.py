"""From a relation that is linear or quadratic in the target to a formula for the target."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import FIXED
from torchgp.engine.editing import substitute
from torchgp.engine.grammar import Grammar, with_fixed_exponents
from torchgp.engine.population import Population
from torchgp.evolution.implicit.trials import Finalists
from torchgp.language.algebra.normal import SIGNED, Sum, add, multiply, number, power, scale, single
from torchgp.language.algebra.rewrites import long_divisions
from torchgp.language.algebra.writing import Writer
from torchgp.language.expression import Expression

#: Coefficients by the exponents of the atoms.
Polynomial = dict[tuple[int, ...], float]

#: A residual below the first is taken for rounding, and one below the second for zero.
EXACT, FLOOR = 1e-11, 1e-13
TERM_NATS = 2.5  # by which a term must lower the logarithm of a residual that is not exact
MOST_TERMS, MOST_EXACT_TERMS = 9, 40
SAME = 1e-8  # coefficients whose ratio is this near to 1 are equal
LEAST_FACTORED = 5  # terms
LARGEST_DENOMINATOR = 1000


def formulas(found: Finalists, inputs: int, grammar: Grammar) -> tuple[Population, Tensor]:
    """Those of each finalist's best sparse relation, and the trial that gave each."""
    relations, (_, width, atoms) = found.relations, found.relations.exponents.shape
    # So many terms are too many to prune, unless all but a few are zero.
    hopeful = (relations.error < (100 * EXACT if width > MOST_EXACT_TERMS else 1)).sum()
    written, owners, writer = [], [], Writer(grammar.by_name)
    if hopeful:
        price = TERM_NATS / inputs / max(1.25, width / 8)
        errors, coefficients = relations[np.arange(hopeful)].pruned(price, FLOOR)
        terms, exact = (coefficients != 0).sum(2), errors < EXACT
        nats = np.log(errors) + TERM_NATS * terms * np.where(exact, 0.1, 1)
        nats[np.isnan(nats) | (terms > np.where(exact, MOST_EXACT_TERMS, MOST_TERMS))] = np.inf
        sizes = found.atoms.sizes.view(-1, atoms - 1).tolist()
        for trial in np.isfinite(nats.min(1)).nonzero()[0].tolist():
            w = coefficients[trial, step := nats[trial].argmin()]
            exponents = map(tuple, relations.exponents[trial, w.nonzero()[0]].tolist())
            relation = dict(zip(exponents, w[w != 0].tolist(), strict=True))
            with suppress(ArithmeticError, ValueError):
                for each in solutions(relation, sizes[trial], exact[trial, step]):
                    written.append(Expression(writer.sum(each), ()))
                    owners.append(trial)
    owner = torch.tensor(owners, dtype=torch.long)
    forms = with_fixed_exponents(Population.of(written, grammar.vocabulary, grammar.device))
    ones = forms.is_constant & (forms.constants == 1)
    forms = forms.with_nodes(forms.codes.masked_fill(ones, FIXED), forms.constants)
    filling = [found.atoms[owner * (atoms - 1) + place] for place in range(atoms - 1)]
    return substitute(forms, filling), torch.from_numpy(found.trials)[owner]


def solutions(relation: Polynomial, sizes: Sequence[int], exact: bool) -> list[Sum]:
    """The first atom in terms of the others, which have so many nodes each.

    The polynomials of an `exact` relation are factored, which can make them far shorter.
    """
    top = max(exponents[0] for exponents in relation)
    unit = relation[max(relation)]
    by_power: list[Polynomial] = [{} for _ in range(top + 1)]
    for (own, *others), coefficient in relation.items():
        by_power[own][tuple(others)] = _snapped(coefficient / unit)
    write = _factored if exact else _nested
    c, b, a = (*(write(each, sizes) for each in by_power), (), ())[:3]
    if not (top and (c or (a and b))):
        return []
    if not (a and c):
        above, below = scale(c or b, -1), a or b
        return [multiply(above, power(below, -1)), *list(long_divisions(above, below))[-1:]]
    if not b:
        root = power(scale(multiply(c, power(a, -1)), -1), 0.5)
        return [root, scale(root, -1)]
    root = power(add(power(b, 2), scale(multiply(a, c), -4)), 0.5)
    return [multiply(add(scale(b, -1), scale(root, s)), power(scale(a, 2), -1)) for s in (1, -1)]


def _snapped(value: float) -> float:
    return float(round(value)) if abs(value - round(value)) < SAME * abs(value) else value


def _factored(polynomial: Polynomial, sizes: Sequence[int]) -> Sum:
    """As a product, if the coefficients' ratios are fractions that allow one."""
    if len(polynomial) >= LEAST_FACTORED:
        unit = polynomial[min(polynomial)]
        ratios = {e: _fraction(c / unit) for e, c in polynomial.items()}
        if all(ratios.values()):
            import sympy  # which is slow to import

            whole = sympy.Poly.from_dict(ratios, sympy.symbols(f"a:{len(sizes)}"), domain="QQ")
            factor, parts = whole.factor_list()
            found = []
            for part, times in parts:
                first = part.terms()[-1][1]
                factor *= first**times
                terms = {e: float(c / first) for e, c in part.terms()}
                found.append(power(_nested(terms, sizes), float(times)))
            return multiply(number(_snapped(unit * float(factor))), *found)
    return _nested(polynomial, sizes)


def _fraction(value: float) -> Fraction | None:
    """The short decimal or simple fraction that `value` is."""
    if not math.isfinite(value):
        return None
    exact = Fraction(value)
    near = Fraction(f"{value:.5e}"), exact.limit_denominator(LARGEST_DENOMINATOR)
    return next((each for each in near if abs(each - exact) < SAME * abs(value)), None)


def _nested(polynomial: Polynomial, sizes: Sequence[int]) -> Sum:
    """By Horner's rule, taking out first the atom that would otherwise be written most."""
    saved = [(sum(e[i] > 0 for e in polynomial) - 0.9) * (1 + n) for i, n in enumerate(sizes)]
    if max(saved) < 0:
        return number(sum(polynomial.values()))
    atom = saved.index(max(saved))
    least = min(e[atom] for e in polynomial if e[atom])
    inner = {
        (*e[:atom], e[atom] - least, *e[atom + 1 :]): c for e, c in polynomial.items() if e[atom]
    }
    rest = _nested({e: c for e, c in polynomial.items() if not e[atom]}, sizes)
    return add(rest, multiply(single((SIGNED, atom), float(least)), _nested(inner, sizes)))
