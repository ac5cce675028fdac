"""Physical dimensions: of units, through Pint, and of the results of operators."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import SettingsError
from torchgp.language.arrays import Values, computed
from torchgp.language.operators import Operator

Floats = NDArray[np.float64]

MAX_CHARACTERS = 200
#: A power of a power, or of a number, which Pint would compute however long that takes.
_TOWER = re.compile(r"[\d⁰¹²³⁴⁵⁶⁷⁸⁹.][\s)]*(\*\*|\^)\W*\d+[\s)]*(\*\*|\^)|\d{4}")
#: Symbols that people use for two things, and what they may mean besides what Pint reads.
_AMBIGUOUS = {
    "[kmcµμuM]?Nm": "newton metres, write N*m",
    "[mµμu]?Pas": "pascal seconds, write Pa*s",
    "AU": "astronomical units, write astronomical_unit; for arbitrary units, 1",
    "au|a\\.u\\.": "arbitrary or absorbance units, write 1",
    "p[Hh]": "acidity, write 1",
    "[Cc]": "degrees Celsius, write degC",
    "F": "degrees Fahrenheit, write degF",
    "[kR]": "a temperature, write K or degR",
    "pa|PA|mb": "a pressure, write Pa or mbar",
    "m?D": "darcies, write darcy",
    "kt": "kilotonnes, write kilotonne",
    "mil": "a thousandth of an inch, write thou",
    "cp": "centipoise, write cP",
    "ppt|pct|cts?|[ERP]U|pu|RH|Re|Ra|Pe|Ma|Fr|Bi|bp|nt|[kM]b": "a count or a ratio, write 1",
}
_SYMBOL = re.compile(r"a\.u\.|°?[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹]+")


def spelt_out(text: str) -> str:
    """A unit as Pint reads it, in full words."""
    return str(_unit(text))


def exponents(units: Mapping[str, str], unitless_constants: bool) -> dict[str, Floats]:
    """The power of each base dimension in each of `units`."""
    found = {name: _dimensions(name, text, unitless_constants) for name, text in units.items()}
    bases = sorted({base for each in found.values() for base in each})
    return {name: np.array([each.get(b, 0) for b in bases], float) for name, each in found.items()}


@cache
def _registry() -> Any:
    import pint  # slow to import

    return pint.UnitRegistry()


def _dimensions(name: str, text: str, unitless_constants: bool) -> dict[str, float]:
    try:
        if len(text) > MAX_CHARACTERS or _TOWER.search(text):
            raise ValueError("it is too long, or its powers too high")
        unit = _unit(text)
    except Exception as error:  # Pint lets the errors of its tokeniser through
        reason = str(error) or "it cannot be read"
        raise SettingsError(f'units: unknown unit "{text[:60]}" for "{name}": {reason}') from None
    for symbol in _SYMBOL.findall(text):
        if other := _other_meaning(symbol):
            raise SettingsError(f'units: "{symbol}" for "{name}" has two meanings. {other}')
    if unitless_constants and _has_arbitrary_zero(unit):
        raise SettingsError(
            f'units: "{name}" is in {text}, whose zero is arbitrary, so a formula needs a constant '
            "with units; convert the column, or leave unitless_constants off"
        )
    return dict(unit.dimensionality)


def _unit(text: str) -> Any:
    return _registry().parse_units("" if text.strip() == "-" else text)


def _other_meaning(symbol: str) -> str | None:
    """How to write each of a symbol's meanings, if it has two."""
    for pattern, other in _AMBIGUOUS.items():
        if re.fullmatch(pattern, symbol):
            return f"For Pint's, write {_unit(symbol)}; for {other}"
    if symbol in _registry() and any(power % 1 for power in _unit(symbol).dimensionality.values()):
        gaussian = _registry().Quantity(1, symbol).to_base_units().units
        return (
            f"For the Gaussian {_unit(symbol)}, write {gaussian}; for the SI quantity, write its "
            "SI unit, such as T for gauss, as only dimensions count"
        )
    return None


def _has_arbitrary_zero(unit: Any) -> bool:
    """As degrees Celsius and decibels have: none of the unit is some of the quantity."""
    return bool(_registry().Quantity(0.0, unit).to_base_units().magnitude != 0)


class Scaling(NamedTuple):
    """How an operator's result changes with the units of its arguments."""

    powers: tuple[float, ...]  # the result's dimension, as multiples of the arguments'
    alike: bool = False  # they must have one dimension, of which the first power is the result's
    unitless: bool = False  # they must have none


def scaling(op: Operator) -> Scaling:
    """Found by trial, so that no operator needs to declare it."""
    grid = np.random.default_rng(0).choice([0.125, 0.25, 0.5, 1.0], (op.arity, 200))

    def power(factors: Floats) -> float | None:
        with np.errstate(all="ignore"):
            old, new = (
                computed(op, *each.view(Values)) for each in (grid, grid * factors[:, None])
            )
            found = np.log2(np.median(np.asarray(new / old)[old != 0])) if old.any() else 0.0
            return round(found, 9) if np.allclose(new, old * 2**found, 1e-9, 0) else None

    powers = [power(1 + each) for each in np.eye(op.arity)]
    if None not in powers:
        return Scaling(tuple(each or 0.0 for each in powers))
    if (together := power(np.full(op.arity, 2.0))) is not None:
        return Scaling((together,) * op.arity, alike=True)
    return Scaling((0.0,) * op.arity, unitless=True)


@lru_cache(maxsize=16)
def unitless_products(dimensions: tuple[tuple[float, ...], ...]) -> Floats:
    """(products, quantities): the exponents of each product that has no unit and no such factor.

    Each has a 1 or a larger whole number where its last quantity is.
    """
    matrix, found = np.array(dimensions), list[Floats]()
    for size in range(1, np.linalg.matrix_rank(matrix) + 2 if matrix.size else 2):
        for chosen in map(list, combinations(range(len(matrix)), size)):
            vectors, values, _ = np.linalg.svd(np.pad(matrix[chosen], ((0, 0), (0, 1))))
            null = vectors[:, np.count_nonzero(values > 1e-9) :]
            if null.shape[1] == 1 and abs(null).min() > 1e-9:
                found.append(np.zeros(len(matrix)))
                found[-1][chosen] = null[:, 0] / abs(null).min() * np.sign(null[-1, 0])
    return np.array(found).reshape(-1, len(matrix)).round(9)
