"""SymPy formulas over the columns x0, x1, ...: reading, sizing, evaluating and printing."""

from collections.abc import Callable, Sequence

import numpy as np
import sympy

ALIASES = {"ln": sympy.log, "arcsin": sympy.asin, "arccos": sympy.acos}


def column(index: int) -> sympy.Symbol:
    return sympy.Symbol(f"x{index}")


def column_index(symbol: sympy.Symbol) -> int:
    return int(symbol.name[1:])


def parse(text: str, variables: Sequence[str]) -> sympy.Expr:
    """A benchmark's own formula, with each variable replaced by its column."""
    columns = {name: column(index) for index, name in enumerate(variables)}
    return sympy.parse_expr(text, local_dict=ALIASES | columns)


def size(formula: sympy.Expr) -> int:
    return sum(1 for _ in sympy.preorder_traversal(formula))


def compiled(
    formula: sympy.Expr, parameters: Sequence[sympy.Symbol] = ()
) -> Callable[..., np.ndarray]:
    """A function of (X, *parameters) that gives NaN where the formula has no real value."""
    if formula.has(sympy.zoo, sympy.nan, sympy.AccumBounds):
        return lambda X, *_: np.full(len(X), np.nan)
    used = sorted(formula.free_symbols - set(parameters), key=column_index)
    function = sympy.lambdify([*used, *parameters], formula, ["scipy", "numpy"], docstring_limit=0)

    def values(X: np.ndarray, *constants: float) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*(X[:, column_index(s)] for s in used), *constants))
        if np.iscomplexobj(result):
            result = np.where(result.imag == 0, result.real, np.nan)
        return np.broadcast_to(result.astype(np.float64), len(X))

    return values


def evaluate(formula: sympy.Expr, X: np.ndarray) -> np.ndarray:
    return compiled(formula)(X)


def display(formula: sympy.Expr, variables: Sequence[str]) -> str:
    """The formula with the variables' names and five-digit constants."""
    names = {s: sympy.Symbol(variables[column_index(s)]) for s in formula.free_symbols}
    short = {c: sympy.Float(c, 5) for c in formula.atoms(sympy.Float)}
    return sympy.sstr(formula.xreplace(names | short), full_prec=False)
