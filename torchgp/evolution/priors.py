"""From what the user knows, as settings, to a grammar and the guesses. Mistakes surface here."""

from collections.abc import Iterator, Sequence

import torch

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, FIXED, Vocabulary
from torchgp.engine.dimensions import Dimensions
from torchgp.engine.grammar import Grammar, with_fixed_exponents
from torchgp.engine.population import Population
from torchgp.engine.prover import Prover
from torchgp.engine.rules import ArgumentSize, Nesting, Rule, whole_constants
from torchgp.engine.torch_backend import TorchBackend
from torchgp.errors import FormulaError, SettingsError, unknown
from torchgp.evolution.supplied import Validator
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable
from torchgp.language.operators import BOOLEAN, OPERATORS, REAL, Operator
from torchgp.language.parsing import parse_template
from torchgp.language.units import exponents
from torchgp.problems.problem import Problem
from torchgp.problems.rescaling import times
from torchgp.problems.shapes import shapes_of
from torchgp.rewriting.simplify import simplify
from torchgp.settings import Settings

LINKED_SHARE = 12  # times the size limit, to which calls may expand a program
LEAST_LINKED = 1000


def build_grammar(problem: Problem, settings: Settings, device: torch.device) -> Grammar:
    """The operators, parts and rules that the settings allow for the problem."""
    records, variables = settings.records(), problem.variables
    architecture = _architecture(problem, settings, records)
    operators = (*records, *(part.call for part in architecture.parts[: architecture.subroutines]))
    if not any(op.arity for op in operators):
        raise SettingsError("operators: at least one must take an argument")
    for op in operators:
        if op.arity == 0 and op.name in variables:
            raise SettingsError(f'constants: "{op.name}" is the name of a column too')
    blanks = [part.call for part in architecture.parts]
    framing = [node for output in architecture.outputs for node in output if node not in blanks]
    max_size = settings.max_size * len(architecture.outputs) - architecture.frame_size
    if max_size < len(architecture.parts):
        raise SettingsError(f"max_size: {settings.max_size} leaves no room to fill in the formula")
    linked = max(LINKED_SHARE * max_size, LEAST_LINKED)
    vocabulary = Vocabulary.of(
        variables, (*operators, *framing), linked, max(op.arity for op in blanks)
    )

    rules: list[Rule] = [whole_constants] * settings.integer_constants
    if settings.units:
        inputs, targets = _units(problem, settings)
        unitless = settings.unitless_constants
        rules.append(Dimensions(inputs, targets, unitless, vocabulary, architecture, device))
    elif settings.unitless_constants:
        raise SettingsError("unitless_constants: give the units of the columns too")
    if settings.validator is not None:
        rules.append(Validator(settings.validator))
    shapes = shapes_of(problem, settings)
    prover = Prover(shapes, variables, architecture) if shapes else None
    if prover and prover.required:
        rules.append(prover.uses_required)
    codes = {op.name: vocabulary.code(op) for op in vocabulary.operators if op.name[0] != "_"}
    grammar = Grammar(
        vocabulary,
        operators,
        max_size,
        settings.max_depth,
        device,
        architecture,
        _column_types(problem, settings, operators),
        tuple(_complexity(settings, codes, variables)),
        tuple(_local_rules(settings, codes, vocabulary)),
        tuple(rules),
        prover,
    )
    grammar.nonterminals  # noqa: B018 (it refuses a type that nothing supplies)
    return grammar


def _architecture(
    problem: Problem, settings: Settings, records: Sequence[Operator]
) -> Architecture:
    outputs = len(problem.outputs)
    if settings.template is None:
        return Architecture.team(outputs, settings.output_type, settings.functions)
    try:
        formula, blanks = parse_template(settings.template, problem.variables, records)
    except FormulaError as error:
        raise SettingsError(f"template: {error}") from None
    if not blanks:
        raise SettingsError("template: it has no function or constant to find")
    if len(formula.members) != outputs:
        raise SettingsError(f"template: it must be {outputs} formula(s), parted by semicolons")
    return Architecture.template(formula, blanks, settings.functions)


def _column_types(
    problem: Problem, settings: Settings, operators: Sequence[Operator]
) -> tuple[tuple[str, ...], ...]:
    """A column of ones and zeros serves as a boolean too."""
    kinds = {REAL, settings.output_type, *(t for op in operators for t in (op.gives, *op.takes))}
    for name, kind in settings.types.items():
        if name not in problem.variables:
            raise SettingsError(f"types: {unknown('column', name, problem.variables)}")
        if kind not in kinds:
            raise SettingsError(f"types: no operator takes that; {unknown('type', kind, kinds)}")
    if kinds == {REAL}:
        return ()
    types = []
    for name, column in zip(problem.variables, problem.X.T, strict=True):
        binary = BOOLEAN in kinds and bool(((column == 0) | (column == 1)).all())
        types.append(
            (settings.types[name],) if name in settings.types else (REAL, BOOLEAN)[: 1 + binary]
        )
    return tuple(types)


def _units(problem: Problem, settings: Settings) -> tuple[list, list]:
    names = (*problem.variables, *problem.outputs)
    for name in settings.units:
        if name not in names:
            raise SettingsError(f"units: {unknown('column', name, names)}")
    found = exponents(settings.units, settings.unitless_constants)
    return [*map(found.get, problem.variables)], [*map(found.get, problem.outputs)]


def _code(setting: str, name: str, codes: dict[str, int]) -> int:
    symbols = {op.symbol: op.name for op in OPERATORS.values() if op.arity == 2}
    if (name := symbols.get(name, name)) not in codes:
        raise SettingsError(f"{setting}: {unknown('operator', name, codes)}")
    return codes[name]


def _complexity(
    settings: Settings, codes: dict[str, int], variables: Sequence[str]
) -> Iterator[tuple[int, float]]:
    columns = {name: FIRST_VARIABLE + index for index, name in enumerate(variables)}
    for name, count in settings.complexity.items():
        if name == "constant" and name not in columns:
            yield from ((CONSTANT, count), (FIXED, count))
        else:
            yield _code("complexity", name, columns | codes), count


def _local_rules(
    settings: Settings, codes: dict[str, int], vocabulary: Vocabulary
) -> Iterator[Rule]:
    for outer, limits in settings.nesting.items():
        for inner, most in limits.items():
            yield Nesting(_code("nesting", outer, codes), _code("nesting", inner, codes), most)
    for name, sizes in settings.argument_size.items():
        arity = vocabulary.arities[code := _code("argument_size", name, codes)]
        for position, size in sizes.items():
            if not 1 <= position <= arity:
                raise SettingsError(f'argument_size: "{name}" has the arguments 1 to {arity}')
            yield ArgumentSize(code, position - 1, None if size == "constant" else size)


def guesses(texts: Sequence[str], grammar: Grammar, scales: Sequence[float]) -> Population:
    """A guess is a formula for each member of a team, or each blank of a template."""
    architecture, vocabulary, programs = grammar.architecture, grammar.vocabulary, []
    blank = (Variable(0),) * architecture.subroutines
    for text in texts:
        try:
            formula = Expression.parse(text, vocabulary.variables, grammar.operators)
        except FormulaError as error:
            raise SettingsError(f'guess: "{text[:60]}": {error}') from None
        wanted = [part.call.name for part in architecture.parts[architecture.subroutines :]]
        if len(formula.members) != len(wanted):
            listed = f" (for {', '.join(wanted)})" if architecture.is_template else ""
            raise SettingsError(
                f'guess: "{text[:60]}" must be {len(wanted)} formula(s), parted by ";"{listed}'
            )
        for node in formula.nodes:
            if isinstance(node, Operator) and node not in grammar.operators:
                raise SettingsError(f'guess: "{node.name}" is not among the operators')
        formula = times(formula, [1 / scale for scale in scales])
        individual = Expression((*blank, *formula.nodes), formula.variables)
        program = Population.of([individual], vocabulary, grammar.device)
        folded = simplify(program, grammar, TorchBackend())  # an exponent may be written 3/2
        programs.append(with_fixed_exponents(folded.where(grammar.permits(folded), program)))
        if not grammar.within_limits(programs[-1]):
            fault = "rules (types, units, nesting, argument sizes, required or the validator)"
            fault = fault if grammar.small_enough(programs[-1]) else "max_size or max_depth"
            raise SettingsError(f'guess: "{text[:60]}" breaks the {fault}')
    return Population.stack([Population.of([], vocabulary, grammar.device), *programs])
