"""A formula as a reader of a paper or a workbook meets it: with a name for each fitted number."""

import math
from dataclasses import replace
from itertools import count

from torchgp.language.bands import standard_errors
from torchgp.language.front import Member
from torchgp.language.named_constants import label

ROUND_DIGITS = 4  # a number that needs no more, and has no standard error, belongs to the form


def with_names(member: Member) -> Member:
    """With c1, c2 and so on for the fitted numbers that have no name. Equal ones share a name."""
    formula = member.expression
    own = sum(isinstance(node, float) for node in formula.nodes)  # the rest are in its functions
    given = member.names or (None,) * len(formula.constants)
    taken = {*formula.variables, *(name.lstrip("-") for name in given if name)}
    fresh = (name for place in count(1) if (name := f"c{place}") not in taken)
    names, by_size = list(given), dict[float, str]()
    for place, error in enumerate(standard_errors(member)[:own]):
        value = formula.constants[place]
        is_round = abs(value) in (math.pi, float(f"{abs(value):.{ROUND_DIGITS}g}"))
        if given[place] is None and (error or not (is_round or member.uncertainty or any(given))):
            by_size[abs(value)] = by_size.get(abs(value)) or next(fresh)
            names[place] = label(by_size[abs(value)], negated=value < 0)
    return replace(member, names=tuple(names))
