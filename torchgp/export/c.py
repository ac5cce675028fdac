"""A formula as a C99 function of one row."""

from collections.abc import Iterable
from typing import ClassVar

from torchgp.export.code import Code
from torchgp.export.printer import Rule, Text
from torchgp.export.subject import quoted
from torchgp.language.operators import Operator
from torchgp.language.printing import AND, ATOM, COMPARISON, OR, POWER


def _function(head: str, lines: Iterable[str]) -> str:
    return "\n    ".join([f"{head} {{", *lines]) + "\n}"


def _assigned(steps: Iterable[tuple[str, str]]) -> list[str]:
    return [f"const double {name} = {value};" for name, value in steps]


def _choice(name: str, symbol: str) -> str:
    return f"// Unlike f{name}, it passes a NaN on.\n" + _function(
        f"static inline double nan_{name}(double a, double b)",
        [f"return a {symbol} b || isnan(a) ? a : b;"],
    )


class C(Code):
    rules: ClassVar = {
        "pow": Rule("pow(#1, #2)"),
        "if": Rule("(#1 ? #2 : #3)"),
        "and": Rule("#1 && #2", AND, (COMPARISON, COMPARISON)),
        "or": Rule("#1 || #2", OR, (COMPARISON, COMPARISON)),
        "not": Rule("!#1", POWER, (ATOM,)),
    }
    preludes: ClassVar = {"min": _choice("min", "<"), "max": _choice("max", ">")}
    spellings: ClassVar = {"abs": "fabs", "min": "nan_min", "max": "nan_max"}
    as_number = Rule("(#1 ? 1.0 : 0.0)")
    prefix = "gp_"  # no list of reserved words could hold every platform's macros
    comment = "//"

    def call(self, function: str, *arguments: Text) -> Text:
        return Text(f"{function}({', '.join(each.text for each in arguments)})")

    def text(self) -> str:
        width, used = len(self.model.variables), self.expression.used_columns
        subroutines = [self._definition(op) for op in self.subroutines]
        steps, results = self.block(self.expression, self.names)
        inputs = [(self.names[i], f"x[{i}]" if i < width else f"c[{i - width}]") for i in used]
        lines = ["(void)x;"] * all(i >= width for i in used) + _assigned([*inputs, *steps])
        parameters = "const double x[]" + ", const double c[]" * bool(self.groups)
        usage = ["c is a row of formula_groups."] * bool(self.groups)
        if len(results) == 1:
            main = _function(f"double formula({parameters})", [*lines, f"return {results[0]};"])
        else:
            lines += [f"y[{place}] = {each};" for place, each in enumerate(results)]
            main = _function(f"void formula({parameters}, double y[])", lines)
            usage.append(f"y receives {len(results)} values.")
        top = [*self.heading([*usage, "x is one row, with the columns:"]), "", "#include <math.h>"]
        groups = [self._groups()] if self.groups else []
        return "\n\n".join(["\n".join(top), *groups, *self.needed, *subroutines, main]) + "\n"

    def _groups(self) -> str:
        names = self.expression.variables[len(self.model.variables) :]
        rows = (
            f"{{{self.row(values.values())}}},  // {quoted(label)}"
            for label, values in self.groups.items()
        )
        table = _function(f"const double formula_groups[{len(self.groups)}][{len(names)}] =", rows)
        return f"// {', '.join(names)} for each {quoted(self.model.group)}\n{table};"

    def _definition(self, op: Operator) -> str:
        parameters, steps, result = self.subroutine(op)
        used = self.subroutines[op].used_columns
        unused = [f"(void){name};" for index, name in enumerate(parameters) if index not in used]
        listed = ", ".join(f"double {name}" for name in parameters) or "void"
        head = f"static inline double {self.functions[op]}({listed})"
        return _function(head, [*unused, *_assigned(steps), f"return {result};"])
