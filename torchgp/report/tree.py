"""A formula as a tree, laid out in pixels at a zoom of 1. The page scales its text as it zooms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from torchgp.display.text import distinct
from torchgp.language.expression import Expression
from torchgp.language.nodes import fold_each
from torchgp.language.operators import Operator
from torchgp.report import panels
from torchgp.report.panels import GREY, INK, Panel, Trace, label, number, tooltip

MAX_NODES = 2000
_FONT, _CHARACTER, _RADIUS, _GAP, _LEVEL = 14, 8.8, 15, 14, 54
_LONGEST_NAME = 24
_SYMBOLS = {"*": "×", "-": "−", "/": "÷", "**": "^", "<=": "≤", ">=": "≥", "==": "="}  # noqa: RUF001
_FILLS = {"operator": "#e8ecf1", "variable": "#d3e4f8", "constant": "#fde6d3", "name": "#ffffff"}
_HALF_TURN = np.linspace(-np.pi / 2, np.pi / 2, 9)


@dataclass
class _Node:
    kind: str
    text: str
    tip: str
    children: tuple["_Node", ...] = ()
    x: float = 0
    y: float = 0

    @property
    def width(self) -> float:
        return max(2 * _RADIUS, len(self.text) * _CHARACTER + 18)


def tree_panel(expression: Expression, outputs: tuple[str, ...]) -> Panel:
    """A team's members and the functions that it defines stand side by side, each by its name."""
    trees = _trees(expression)
    if len(trees) > 1:
        trees = list(map(_named, distinct(outputs, _LONGEST_NAME), trees))
    for op in expression.functions:
        assert op.body is not None
        trees.append(_named(f"{op.name}({', '.join(op.body.variables)})", *_trees(op.body)))
    nodes = _placed(trees)
    ends = [(n.x, n.y, c.x, c.y, np.nan, np.nan) for n in nodes for c in n.children]
    edges = np.array(ends, np.float64).reshape(-1, 2)
    words = {
        "type": "scatter",
        "mode": "text",
        "x": np.array([node.x for node in nodes], np.float64),
        "y": np.array([node.y for node in nodes], np.float64),
        "text": [label(node.text, 10 * len(node.text) + 1) for node in nodes],
        "textfont": {"size": _FONT, "color": INK},
        "hovertext": [label(node.tip, 200) for node in nodes],
        "hovertemplate": tooltip("%{hovertext}"),
    }
    boxes = [_boxes([node for node in nodes if node.kind == kind], kind) for kind in _FILLS]
    right = max(node.x + node.width / 2 for node in nodes)
    bottom = min(node.y for node in nodes)
    layout = {
        "xaxis": {"visible": False, "range": [-_GAP, right + _GAP]},
        "yaxis": {"visible": False, "range": [bottom - 25, 25], "scaleanchor": "x"},
        "dragmode": "pan",
        "showlegend": False,
    }
    return Panel("The tree", [panels.line(edges[:, 0], edges[:, 1], GREY), *boxes, words], layout)


def _trees(expression: Expression) -> list[_Node]:
    def operator(op: Operator, *children: _Node) -> _Node:
        text = _SYMBOLS.get(op.symbol or "", op.symbol or op.name)
        text = text if op.exponent is None else f"^{op.exponent}"
        return _Node("operator" if children else "constant", text, op.name, children)

    used = expression.used_columns
    short = distinct([expression.variables[index] for index in used], _LONGEST_NAME)
    names = dict(zip(used, short, strict=True))
    return fold_each(
        expression.nodes,
        lambda value: _Node("constant", number(value), repr(value)),
        lambda index: _Node("variable", names[index], expression.variables[index]),
        operator,
    )


def _named(name: str, tree: _Node) -> _Node:
    return _Node("name", name, name, (tree,))


def _placed(trees: list[_Node]) -> list[_Node]:
    """Every node, each above the middle of its children and as far left as its level allows."""
    nodes: list[_Node] = []
    free: dict[float, float] = {}  # by level, the first x that is not taken
    pending: list[tuple[_Node, int | None]] = [(tree, None) for tree in reversed(trees)]
    while pending:  # not recursive: a chain may be deeper than Python's stack
        node, start = pending.pop()
        if start is None:
            pending.append((node, len(nodes)))
            for child in reversed(node.children):
                child.y = node.y - _LEVEL
                pending.append((child, None))
            continue
        nodes.append(node)
        least = free.get(node.y, 0) + node.width / 2
        node.x = (node.children[0].x + node.children[-1].x) / 2 if node.children else least
        shift = max(0, least - node.x)
        for each in nodes[start:] if shift else [node]:
            each.x += shift
            free[each.y] = max(free.get(each.y, 0), each.x + each.width / 2 + _GAP)
    return nodes


def _boxes(nodes: list[_Node], kind: str) -> Trace:
    def outline(node: _Node) -> Any:
        x = node.width / 2 - _RADIUS + _RADIUS * np.cos(_HALF_TURN)
        y = _RADIUS * np.sin(_HALF_TURN)
        return np.c_[node.x + np.r_[x, -x, x[0], np.nan], node.y + np.r_[y, -y, y[0], np.nan]]

    points = np.concatenate([np.empty((0, 2)), *map(outline, nodes)])
    border = panels.line(points[:, 0], points[:, 1], GREY, width=1)
    return border | {"fill": "toself", "fillcolor": _FILLS[kind]}
