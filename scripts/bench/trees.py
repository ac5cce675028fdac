"""The random trees and data that throughput is measured on."""

from typing import NamedTuple

import numpy as np

VARIABLES = [f"x{index}" for index in range(6)]
BINARY = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
UNARY = {"sin": np.sin, "cos": np.cos, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}
UNARY_SHARES = {"+ - * /": 0.0, "mixed": 0.25}  # of the inner nodes
CONSTANT_SHARE = 0.3  # of the leaves
MIN_NODES, MAX_NODES = 10, 49
DISTINCT_ROWS = 20_000


class Tree(NamedTuple):
    formula: str
    nodes: int
    loss: float  # by NumPy, on the rows it was drawn for


def data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """X and y in float32. Long tables repeat their rows, so one check shows a tree is finite."""
    X = np.random.default_rng(0).uniform(1, 3, (DISTINCT_ROWS, len(VARIABLES))).astype(np.float32)
    X = X[np.arange(rows) % DISTINCT_ROWS]
    return X, X[:, 0] * X[:, 1] + np.sin(X[:, 2])


def random_trees(count: int, unary_share: float, X: np.ndarray, y: np.ndarray) -> list[Tree]:
    rng = np.random.default_rng(1)
    columns = np.ascontiguousarray(X.T)
    trees: list[Tree] = []
    while len(trees) < count:
        # The operator counts outlast rejections, which would otherwise favour small, plain trees.
        unary, binary = _operator_counts(unary_share, rng)
        while True:
            try:
                with np.errstate(all="raise", under="ignore"):
                    formula, values = _grow(unary, binary, columns, rng)
                    loss = float(np.mean((values - y) ** 2))
                break
            except FloatingPointError:
                continue
        trees.append(Tree(formula, unary + 2 * binary + 1, loss))
    return trees


def _operator_counts(unary_share: float, rng: np.random.Generator) -> tuple[int, int]:
    while True:
        inner = int(rng.integers(1, MAX_NODES))
        unary = int(rng.binomial(inner, unary_share))
        if MIN_NODES <= 2 * inner - unary + 1 <= MAX_NODES:
            return unary, inner - unary


def _grow(
    unary: int, binary: int, columns: np.ndarray, rng: np.random.Generator
) -> tuple[str, np.ndarray | np.float32]:
    """The text and values of a random tree with exactly these numbers of operators."""
    if unary + binary == 0:
        if rng.random() < CONSTANT_SHARE:
            constant = round(rng.uniform(0.5, 3), 3)
            return str(constant), np.float32(constant)
        index = rng.integers(len(VARIABLES))
        return VARIABLES[index], columns[index]
    if rng.integers(unary + binary) < unary:
        name = list(UNARY)[rng.integers(len(UNARY))]
        text, values = _grow(unary - 1, binary, columns, rng)
        return f"{name}({text})", UNARY[name](values)
    name = list(BINARY)[rng.integers(len(BINARY))]
    left_binary = int(rng.integers(binary))
    left_unary = int(rng.binomial(unary, (2 * left_binary + 1) / (2 * binary)))
    left, a = _grow(left_unary, left_binary, columns, rng)
    right, b = _grow(unary - left_unary, binary - 1 - left_binary, columns, rng)
    return f"({left} {name} {right})", BINARY[name](a, b)
