"""Other ways to write a sum in normal form, each one change away."""

import math
from collections.abc import Iterator
from itertools import combinations

from torchgp.language.algebra.normal import (
    BRACKET,
    CALL,
    POSITIVE,
    Atom,
    Monomial,
    Sum,
    add,
    call,
    distribute,
    multiply,
    number,
    power,
    remembered,
    scale,
    single,
)

_MOST_EXPANDED_TERMS = 12
_QUARTER_TURNS = (("sin", 1), ("cos", 1), ("sin", -1), ("cos", -1))


def rewrites(s: Sum) -> Iterator[Sum]:
    yield from _completed_squares(s)
    yield from _factorings(s)
    yield from _merged_logarithms(s)
    for place, (monomial, coefficient) in enumerate(s):
        others = s[:place] + s[place + 1 :]
        for index, (atom, exponent) in enumerate(monomial):
            rest = ((monomial[:index] + monomial[index + 1 :], coefficient),)
            for term in _of_factor(atom, exponent, rest):
                yield add(others, term)


@remembered
def expanded(s: Sum) -> Sum:
    """With products of sums multiplied out, as far as that stays short."""
    total: Sum = ()
    for monomial, coefficient in s:
        product = number(coefficient)
        for atom, exponent in monomial:
            if atom[0] == BRACKET and exponent in (1, 2):
                for _ in range(int(exponent)):
                    product = distribute(product, expanded(atom[1]))
            else:
                inner = power(expanded(atom[1]), exponent) if atom[0] == BRACKET else None
                product = distribute(product, inner or single(atom, exponent))
            if len(product) > _MOST_EXPANDED_TERMS:
                return s
        total = add(total, product)
    return total


def _of_factor(atom: Atom, exponent: float, rest: Sum) -> Iterator[Sum]:
    """Other ways to write rest * atom**exponent."""
    if atom[0] == BRACKET:
        inner = atom[1]
        if exponent == 1:
            yield distribute(rest, inner)
        if exponent == -1:
            yield from long_divisions(multiply(rest), inner)
        for divisor in _divisors(inner):
            quotient = distribute(inner, power(divisor, -1))
            yield multiply(rest, power(divisor, exponent), power(quotient, exponent))
        for other in rewrites(inner):
            yield multiply(rest, power(other, exponent))
    elif atom[0] == CALL:
        for other in _of_call(*atom[1:]):
            yield multiply(rest, power(other, exponent))


def long_divisions(above: Sum, below: Sum) -> Iterator[Sum]:
    """(a + b*x)/(c + d*x) as b/d + (a - b*c/d)/(c + d*x), where both have the same terms."""
    terms, divisor = dict(above), dict(below)
    for leading in terms if len(terms) > 1 and terms.keys() == divisor.keys() else ():
        quotient = terms[leading] / divisor[leading]
        left = tuple((m, c - quotient * divisor[m]) for m, c in above if m != leading)
        yield add(number(quotient), multiply(add(left), power(below, -1)))


def _of_call(name: str, *arguments: Sum) -> Iterator[Sum]:
    for place, argument in enumerate(arguments):
        for other in rewrites(argument):
            yield call(name, *arguments[:place], other, *arguments[place + 1 :])
    s = arguments[0] if arguments else ()
    if name in ("sin", "cos") and (turns := round(dict(s).get((), 0.0) / (math.pi / 2))):
        shifted, sign = _QUARTER_TURNS[(turns + (name == "cos")) % 4]
        yield scale(call(shifted, add(s, number(-turns * math.pi / 2))), sign)
    for place, (monomial, c) in enumerate(s if name == "exp" else ()):
        for factor in monomial:
            if factor[0][:2] == (CALL, "log") and factor[1] == 1:
                exponent = ((tuple(each for each in monomial if each != factor), c),)
                rest = call(name, s[:place] + s[place + 1 :])
                yield multiply(rest, call("pow", factor[0][2], exponent))
    if name in ("log", "abs"):
        for size in {abs(c) for _, c in s} - {1.0}:
            bare = call(name, tuple((monomial, c / size) for monomial, c in s))
            yield add(bare, number(math.log(size))) if name == "log" else scale(bare, size)
    if name == "log" and len(s) == 1 and len(s[0][0]) == 1 and s[0][1] == 1:
        yield scale(call(name, single(s[0][0][0][0])), s[0][0][0][1])


def _divisors(s: Sum) -> list[Sum]:
    """What might be taken out of a bracket: a term, its coefficient, or what all terms share."""
    shared = _shared(s, lowest=True)
    found = [number(-1.0), ((shared, 1.0),)]
    for monomial, c in s:
        found += [number(abs(c)), ((monomial, 1.0),), ((monomial, abs(c)),), ((shared, abs(c)),)]
    return [each for each in dict.fromkeys(found) if each != number(1.0)]


def _shared(s: Sum, lowest: bool) -> Monomial:
    """Each atom at its lowest power, which clears fractions, or at the power that all share."""
    powers = [dict(monomial) for monomial, _ in s]
    shared = []
    for atom in sorted({atom for each in powers for atom in each}):
        low, high = (extreme(each.get(atom, 0.0) for each in powers) for extreme in (min, max))
        if exponent := low if lowest or low > 0 else min(high, 0.0):
            shared.append((atom, exponent))
    return tuple(shared)


def _factorings(s: Sum) -> Iterator[Sum]:
    """Terms that share an atom or a coefficient, with that taken out."""
    groups = [s]
    for place, (monomial, coefficient) in enumerate(s[:-1]):
        groups.append(tuple(term for term in s[place:] if abs(term[1]) == abs(coefficient)))
        for atom, exponent in monomial:
            groups.append(tuple(t for t in s if dict(t[0]).get(atom, 0) * exponent > 0))
    for group in dict.fromkeys(groups):
        if len(group) < 2:
            continue
        others = tuple(term for term in s if term not in group)
        for shared in dict.fromkeys(_shared(group, lowest) for lowest in (False, True)):
            for size in dict.fromkeys([1.0, *(abs(c) for _, c in group[:3])]):
                inner = distribute(
                    tuple((m, c / size) for m, c in group), power(((shared, 1.0),), -1)
                )
                if shared:
                    yield add(others, multiply(((shared, size),), inner))


def _completed_squares(s: Sum) -> Iterator[Sum]:
    """a**2 + 2*a*b + b**2 as (a + b)**2."""
    for first, second in combinations(s if len(s) > 2 else (), 2):
        sign = math.copysign(1, first[1])
        a, b = (
            multiply(((tuple((atom, e / 2) for atom, e in monomial), math.sqrt(abs(c))),))
            for monomial, c in (first, second)
        )
        if first[1] * second[1] < 0 or len(product := multiply(a, b)) != 1:
            continue
        cross = dict(s).get(product[0][0], 0.0)
        if math.isclose(abs(cross), 2 * product[0][1], rel_tol=1e-10):
            rest = tuple(t for t in s if t[0] not in (first[0], second[0], product[0][0]))
            root = add(a, scale(b, sign * math.copysign(1, cross)))
            shared = ((_shared(root, lowest=True), 1.0),)
            root = distribute(root, power(shared, -1))
            if all(e % 1 == 0 or atom[0] == POSITIVE for m, _ in root for atom, e in m):
                yield add(rest, multiply(number(sign), power(shared, 2), power(root, 2)))


def _merged_logarithms(s: Sum) -> Iterator[Sum]:
    """k*log(a) + n*k*log(b) as k*log(a*b**n), where n is small."""
    logarithms = [
        (term, atom[2], tuple(factor for factor in term[0] if factor[0] != atom))
        for term in s
        for atom, exponent in term[0]
        if atom[:2] == (CALL, "log") and exponent == 1
    ]
    for first, a, cofactor in logarithms:
        for second, b, other in logarithms:
            ratio = second[1] / first[1]
            if first != second and cofactor == other and abs(ratio) in (0.5, 1, 2, 3):
                merged = multiply(
                    ((cofactor, first[1]),), call("log", multiply(a, power(b, ratio)))
                )
                yield add(tuple(term for term in s if term not in (first, second)), merged)
