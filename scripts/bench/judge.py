"""Is a formula the true one? SRBench's rule, with a numeric check in place of `simplify`."""

import numpy as np
import sympy
from scipy.optimize import least_squares

from bench import formulas

MIN_R2 = 0.5
TOLERANCE = 1e-9
MAX_MOVE = 0.2
REFIT_ROWS = 500
ANCHOR = 1e-6  # keeps redundant constants from drifting, and is too weak to bias the fit


def r_squared(y: np.ndarray, predicted: np.ndarray) -> float:
    """R², or minus infinity if a prediction is not finite."""
    with np.errstate(all="ignore"):
        score = 1 - np.mean((y - np.asarray(predicted, dtype=np.float64)) ** 2) / np.var(y)
    return float(score) if np.isfinite(score) else -np.inf


def is_exact(
    found: sympy.Expr, truth: sympy.Expr, X_test: np.ndarray, X_refit: np.ndarray | None = None
) -> bool:
    """Whether `found` is `truth`. Give `X_refit` if the training rows were noisy."""
    if formulas.size(found) > 2 * formulas.size(truth) + 10:
        return False
    y = formulas.evaluate(truth, X_test)
    if r_squared(y, formulas.evaluate(found, X_test)) <= MIN_R2:
        return False
    if _matches(found, X_test, y):
        return True
    if X_refit is None:
        return False
    X_refit = X_refit[:REFIT_ROWS]
    refitted = _refit(found, X_refit, formulas.evaluate(truth, X_refit))
    return refitted is not None and _matches(refitted, X_test, y)


def _matches(found: sympy.Expr, X: np.ndarray, y: np.ndarray) -> bool:
    if _differs_by_constant(formulas.evaluate(found, X), y):
        return True
    rounded = found.xreplace({c: sympy.Float(round(float(c), 3)) for c in found.atoms(sympy.Float)})
    return _differs_by_constant(formulas.evaluate(rounded, X), y)


def _differs_by_constant(values: np.ndarray, y: np.ndarray) -> bool:
    # In units of the target's spread, so that the tolerance means the same at every magnitude.
    with np.errstate(all="ignore"):
        values, y = values / y.std(), y / y.std()
        factor = (values @ y) / (y @ y)
        by_term = np.std(values - y)
        by_factor = np.sqrt(np.mean((values / factor - y) ** 2))
    return bool(by_term <= TOLERANCE or by_factor <= TOLERANCE)


def _refit(found: sympy.Expr, X: np.ndarray, y: np.ndarray) -> sympy.Expr | None:
    """`found` with its constants fitted to y, or None if any but the offset has to move far."""
    constants: dict[sympy.Symbol, float] = {}
    template = _lift_constants(found, constants)
    if not constants:
        return None
    function = formulas.compiled(template, list(constants))
    start = np.array(list(constants.values()))
    is_offset = np.array([symbol in sympy.Add.make_args(template) for symbol in constants])
    # The unknowns are relative moves, so that constants of any magnitude are conditioned alike.
    unit = np.where(is_offset, y.std(), np.abs(start))

    def residuals(moves: np.ndarray) -> np.ndarray:
        return np.append((function(X, *(start + moves * unit)) - y) / y.std(), ANCHOR * moves)

    try:
        with np.errstate(all="ignore"):
            moves = least_squares(
                residuals,
                np.zeros(len(start)),
                "3-point",
                xtol=1e-15,
                ftol=1e-12,
                gtol=None,
                max_nfev=100,
            ).x
    except (ValueError, np.linalg.LinAlgError):  # not finite at or beside the start
        return None
    if np.any(np.abs(moves[~is_offset]) > MAX_MOVE):
        return None
    fitted = map(sympy.Float, start + moves * unit)
    return template.xreplace(dict(zip(constants, fitted, strict=True)))


def _lift_constants(node: sympy.Basic, constants: dict[sympy.Symbol, float]) -> sympy.Basic:
    """`node` with a new symbol for each occurrence of a Float, recorded in `constants`."""
    if node.is_Float:
        symbol = sympy.Symbol(f"c{len(constants)}")
        constants[symbol] = float(node)
        return symbol
    if node.is_Pow and node.exp.is_Float and float(node.exp).is_integer():
        # A whole power is structure: moving it would leave negative bases without a value.
        return _lift_constants(node.base, constants) ** int(node.exp)
    if not node.args:
        return node
    return node.func(*(_lift_constants(child, constants) for child in node.args))
