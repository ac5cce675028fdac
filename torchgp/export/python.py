"""A formula as a Python module, for NumPy, JAX or SymPy."""

import keyword
from collections.abc import Iterable
from typing import ClassVar

from torchgp.export.code import Code
from torchgp.export.printer import Rule, Text
from torchgp.export.subject import quoted
from torchgp.language.operators import Operator
from torchgp.language.printing import AND, ATOM, OR, SIGN, SUM

_LOGIC = {
    "and": Rule("#1 & #2", AND, (SUM, SUM)),
    "or": Rule("#1 | #2", OR, (SUM, SUM)),
    "not": Rule("~#1", SIGN, (ATOM,)),
}


class _Python(Code):
    reserved = frozenset(
        (
            *keyword.kwlist,
            *("np", "jnp", "sympy", "erf", "cbrt", "float", "len", "ValueError"),
            *("formula", "X", "constants", "GROUPS", "rhs", "SPAN", "START"),
        )
    )
    comment = "#"
    imports: str

    def module(self, usage: Iterable[str], main: list[str]) -> str:
        subroutines = [self._definition(op) for op in self.subroutines]
        imports = [self.imports, *(each for each in self.needed if each.startswith("from "))]
        helpers = [each for each in self.needed if each not in imports]
        top = "\n".join([*self.heading(usage), "", *imports])
        groups = [self._groups()] if self.groups else []
        return "\n\n\n".join([top, *groups, *helpers, *subroutines, "\n".join(main)]) + "\n"

    def _groups(self) -> str:
        rows = (
            f"    {quoted(label)}: [{self.row(values.values())}],\n"
            for label, values in self.groups.items()
        )
        names = ", ".join(self.expression.variables[len(self.model.variables) :])
        return f"# {names} for each {quoted(self.model.group)}\nGROUPS = {{\n{''.join(rows)}}}"

    def _definition(self, op: Operator) -> str:
        parameters, steps, result = self.subroutine(op)
        lines = [f"{name} = {value}" for name, value in steps]
        if not parameters:
            return "\n".join([*lines, f"{self.functions[op]} = {result}"])
        head = f"def {self.functions[op]}({', '.join(parameters)}):"
        return "\n    ".join([head, *lines, f"return {result}"])


class NumPy(_Python):
    imports, library, pi = "import numpy as np", "np.", "np.pi"
    rules: ClassVar = _LOGIC | {"if": Rule("np.where(#1, #2, #3)"), "erf": Rule("erf(#1)")}
    preludes: ClassVar = {"erf": "from scipy.special import erf"}
    spellings: ClassVar = {"min": "minimum", "max": "maximum"}
    as_number = Rule("np.where(#1, 1.0, 0.0)")
    as_value = Rule("np.float64(#1)")
    #: A branch that is not taken may be undefined, which is no cause for a warning.
    decorators: tuple[str, ...] = ('@np.errstate(all="ignore")',)
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        width, np = len(self.model.variables), self.library
        steps, results = self.block(self.expression, self.names)
        lines = [
            f"X = {np}asarray(X, dtype=float)",
            f"if X.ndim != 2 or X.shape[1] != {width}:",
            f'    raise ValueError(f"expected the shape (rows, {width}), not {{X.shape}}")',
            *[f"constants = {np}asarray(constants, dtype=float)"] * bool(self.groups),
        ]
        for index in self.expression.used_columns:
            source = f"X[:, {index}]" if index < width else f"constants[..., {index - width}]"
            lines.append(f"{self.names[index]} = {source}")
        lines += [f"{name} = {value}" for name, value in steps]
        columns = [f"{np}full(len(X), {each})" for each in results]
        if len(columns) == 1:
            lines.append(f"return {columns[0]}")
        else:
            lines += [f"return {np}column_stack([", *(f"    {each}," for each in columns), "])"]
        parameters = "X, constants" if self.groups else "X"
        usage = [
            *self.notes,
            *["`constants` is GROUPS[label], or one such list for each row."] * bool(self.groups),
            f"formula({parameters}) takes X of shape (rows, {width}), with the columns:",
        ]
        head = [*self.decorators, f"def formula({parameters}):"]
        return self.module(usage, [*head, *(f"    {line}" for line in lines), *self._system()])

    def _system(self) -> list[str]:
        """For differential equations: the right-hand side, and the fitted start."""
        if (system := self.model.system) is None:
            return []
        driving = [name for name in system.inputs if name != system.time]
        functions = {name: f"u{place}" for place, name in enumerate(driving)}
        inputs = (f"{functions[name]}(t)" if name in functions else "t" for name in system.inputs)
        slopes = (f"f[{each}]" if each >= 0 else f"y[{-1 - each}]" for each in system.sources)
        more = f", args=[{', '.join(functions.values())}]" * bool(functions)
        lines = [
            *(
                "",
                "",
                f"# For scipy.integrate.solve_ivp(rhs, SPAN, START{more}).",
            ),
            f"# y holds {', '.join(map(quoted, system.states))}.",
            *(f"# {u} is a function of t that gives {quoted(n)}." for n, u in functions.items()),
            f"def rhs({', '.join(['t', 'y', *functions.values()])}):",
            f"    f = formula([[{', '.join(['*y', *inputs])}]]).ravel()",
            f"    return {self.library}array([{', '.join(slopes)}])",
        ]
        for start in self.model.result.best.starts[:1]:
            span = f"SPAN = ({start.time!r}, {start.until!r})"
            lines += ["", "", span, f"START = [{self.row(start.state)}]"]
        return lines


class Jax(NumPy):
    imports, library, pi = "import jax.numpy as jnp", "jnp.", "jnp.pi"
    rules: ClassVar = NumPy.rules | {"if": Rule("jnp.where(#1, #2, #3)")}
    preludes: ClassVar = {"erf": "from jax.scipy.special import erf"}
    as_number = Rule("jnp.where(#1, 1.0, 0.0)")
    as_value = Rule("jnp.asarray(#1)")
    decorators = ()
    notes = ('JAX computes in float32 until jax.config.update("jax_enable_x64", True).',)


class SymPy(_Python):
    imports, library, pi = "import sympy", "sympy.", "sympy.pi"
    rules: ClassVar = _LOGIC | {
        "if": Rule("sympy.Piecewise((#2, #1), (#3, True))"),
        "eq": Rule("sympy.Eq(#1, #2)"),
        "cbrt": Rule("cbrt(#1)"),
        # Evaluating these takes minutes where they nest.
        "min": Rule("sympy.Min(#1, #2, evaluate=False)"),
        "max": Rule("sympy.Max(#1, #2, evaluate=False)"),
    }
    preludes: ClassVar = {
        "cbrt": "def cbrt(a):\n    return sympy.sign(a)*sympy.Abs(a)**sympy.Rational(1, 3)"
    }
    spellings: ClassVar = {"abs": "Abs"}
    as_mask = Rule("sympy.Ne(#1, 0)")
    as_number = Rule("sympy.Piecewise((1, #1), (0, True))")
    as_value = Rule("sympy.S(#1)")

    def number(self, digits: str) -> Text:
        return Text(digits.removesuffix(".0"))

    def text(self) -> str:
        steps, results = self.block(self.expression, self.names)
        symbols = [
            (self.names[index], f"sympy.Symbol({quoted(self.expression.variables[index])})")
            for index in self.expression.used_columns
        ]
        formula = results[0] if len(results) == 1 else f"sympy.Tuple({', '.join(results)})"
        lines = [f"{name} = {value}" for name, value in (*symbols, *steps, ("formula", formula))]
        return self.module(["`formula` is an expression in symbols named as the columns:"], lines)
