"""A formula's tree as it stands: in prefix notation, and for Graphviz."""

from collections.abc import Iterable

from torchgp.export.printer import Printer, Text
from torchgp.export.subject import Subject, group_constants, meanings, quoted
from torchgp.language.expression import Expression
from torchgp.language.operators import Operator


class Prefix(Printer):
    """`add(mul(2.5, x), sin(y))`, which `Expression.parse` reads."""

    def __init__(self, model: Subject, digits: int | None = None) -> None:
        super().__init__(model.result.best.expression, digits)
        self.model = model

    def apply(self, op: Operator, *arguments: Text) -> Text:
        if not arguments and op.name in self.expression.variables:
            return Text(f"{op.name}()")  # the bare name is the column
        return self.call(op.name, *arguments)

    def head(self, op: Operator, body: Expression) -> str:
        return self.call(op.name, *(Text(self.name(name)) for name in body.variables)).text

    def groups(self) -> list[str]:
        return [
            f"{quoted(label)}: "
            + ", ".join(f"{name} = {self.constant(value).text}" for name, value in values.items())
            for label, values in group_constants(self.model, self.model.result.best).items()
        ]

    def text(self) -> str:
        formula = "; ".join(each.text for each in self.members(self.expression))
        definitions = "; ".join(
            f"{self.head(op, body)} = {self.members(body)[0].text}"
            for op, body in self.definitions().items()
        )
        lines = [f"{formula} where {definitions}" if definitions else formula, *self.groups()]
        return "\n".join(lines) + "\n"


_OPERATOR = 'shape=ellipse, fillcolor="#e8eaed"'
_VARIABLE = 'fillcolor="#cfe2ff"'
_CONSTANT = 'fillcolor="#ffe9b3"'
_TITLE = 'shape=plaintext, style=""'


def _label(lines: Iterable[str]) -> str:
    # Graphviz reads both backslash escapes and HTML entities in a label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


class Graphviz(Prefix):
    """One tree for each member of a team and each definition, under its name."""

    def text(self) -> str:
        self.statements: list[str] = []
        trees = [*zip(meanings(self.model), self.expression.members, strict=True)]
        trees += [(self.head(op, body), body) for op, body in self.definitions().items()]
        for title, formula in trees:
            self._node([title], _TITLE, self._root(formula))
        if groups := self.groups():
            self._node(groups, f"shape=note, {_CONSTANT}")
        defaults = [
            "ordering=out",
            'node [shape=box, style="filled,rounded", fontname="Helvetica"]',
            "edge [arrowhead=none]",
        ]
        return "\n  ".join(["digraph formula {", *defaults, *self.statements]) + "\n}\n"

    def _root(self, formula: Expression) -> str:
        def variable(index: int) -> str:
            name = formula.variables[index]
            return self._node([name if name.isprintable() else quoted(name)], _VARIABLE)

        def operator(op: Operator, *children: str) -> str:
            return self._node(
                [op.symbol or op.name], _OPERATOR if children else _CONSTANT, *children
            )

        return formula.fold(
            lambda value: self._node([self.constant(value).text], _CONSTANT), variable, operator
        )

    def _node(self, lines: Iterable[str], style: str, *children: str) -> str:
        name = f"n{len(self.statements)}"
        edges = "".join(f"; {name} -> {child}" for child in children)
        self.statements.append(f"{name} [label={_label(lines)}, {style}]{edges}")
        return name
