"""Is a formula the true one? SRBench's rule, with a numeric check in place of `simplify`."""

import numpy as np
import sympy
from scipy.optimize import least_squares

from bench import formulas

MIN_R2 = 0.5
TOLERANCE = 1e-9
ROW_TOLERANCE, AGREEING_SHARE = 1e-7, 0.95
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
    if _is_too_long(found, truth):
        return False
    y = formulas.evaluate(truth, X_test)
    if r_squared(y, formulas.evaluate(found, X_test)) <= MIN_R2:
        return False
    if _matches(found, X_test, y):
        return True
    if X_refit is None:
        return False
    X_refit = X_refit[:REFIT_ROWS]
    clean = formulas.evaluate(truth, X_refit)
    refitted = _refit(found, X_refit, clean, clean.std(), free_offset=True)
    return refitted is not None and _matches(refitted, X_test, y)


def is_exact_by_row(
    found: sympy.Expr, truth: sympy.Expr, X_test: np.ndarray, X_refit: np.ndarray | None = None
) -> bool:
    """As `is_exact`, for a target over decades: nearly every row must agree, however small."""
    if _is_too_long(found, truth):
        return False
    if X_refit is not None:
        clean = formulas.evaluate(truth, X_refit)
        scaled = sympy.Mul(sympy.Float(1), found, evaluate=False)
        X_refit, clean = X_refit[clean != 0], clean[clean != 0]
        if (found := _refit(scaled, X_refit, clean, np.abs(clean), free_offset=False)) is None:
            return False
    y = formulas.evaluate(truth, X_test)
    agrees = np.abs(formulas.evaluate(found, X_test) - y) <= ROW_TOLERANCE * np.abs(y)
    return bool(agrees.mean() >= AGREEING_SHARE)


def has_wave(formula: sympy.Expr) -> bool:
    return formula.has(sympy.sin, sympy.cos)


def _is_too_long(found: sympy.Expr, truth: sympy.Expr) -> bool:
    return formulas.size(found) > 2 * formulas.size(truth) + 10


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


def _refit(
    found: sympy.Expr, X: np.ndarray, y: np.ndarray, scale: np.ndarray | float, free_offset: bool
) -> sympy.Expr | None:
    """`found` with its constants fitted to y, in errors over `scale`; None if one moves far."""
    constants: dict[sympy.Symbol, float] = {}
    template = _lift_constants(found, constants)
    if not constants:
        return None
    function = formulas.compiled(template, list(constants))
    start = np.array(list(constants.values()))
    offsets = sympy.Add.make_args(template) if free_offset else ()
    is_offset = np.array([symbol in offsets for symbol in constants])
    # The unknowns are relative moves, so that constants of any magnitude are conditioned alike.
    unit = np.where(is_offset, y.std(), np.abs(start))

    def residuals(moves: np.ndarray) -> np.ndarray:
        return np.append((function(X, *(start + moves * unit)) - y) / scale, ANCHOR * moves)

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
