"""Lists and mappings written as text, as on a command line: add,mul and x=m,t=s."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any

from torchgp.errors import SettingsError

#: The lists whose items hold formulas, and so commas of their own.
FORMULA_LISTS = ("operators", "define", "guess")
#: An example of each mapping. A dot in its key makes it a mapping of mappings.
MAPPINGS = {
    "types": "open=boolean",
    "constants": "g=9.81",
    "units": "t=s",
    "complexity": "sin=3",
    "nesting": "sin.sin=0",
    "argument_size": "pow.2=constant",
    "class_weight": "sick=5",
    "domain": "x=0:100",
}
_QUOTED = r'"(?:[^"\\]|\\.)*"'


def spelt(key: str, texts: Sequence[str]) -> Any:
    """The list or mapping that `texts`, one for each use of an option, spell together."""
    if key == "target":
        return list(texts)
    if key == "class_weight" and list(texts) == ["balanced"]:
        return "balanced"
    if key in MAPPINGS:
        return _mapping(key, texts)
    if key in FORMULA_LISTS:
        items = [item for text in texts for item in _outside_brackets(text)]
        if key == "operators":  # names may be set apart by spaces too
            return [name for item in items for name in _names_or_definition(item)]
        return items
    lines = (line for text in texts for line in text.splitlines())
    try:
        return [item for row in csv.reader(lines, skipinitialspace=True) for item in row if item]
    except csv.Error as error:
        raise SettingsError(f"{key}: {error}") from None


def _names_or_definition(item: str) -> list[str]:
    return [item] if re.search(r"[\w)]\s*=", item) else item.split()


def _outside_brackets(text: str) -> Iterator[str]:
    """The parts between those commas that are neither in brackets nor in quotes."""
    depth = start = 0
    for mark in re.finditer(rf"{_QUOTED}?|\bwhere\b|[,()\[\]]", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] == "where":  # the definitions after it belong to this formula
            break
        if mark[0] == "," and depth <= 0:
            yield from filter(None, [text[start : mark.start()].strip()])
            start = mark.end()
    yield from filter(None, [text[start:].strip()])


def _mapping(key: str, texts: Sequence[str]) -> dict[str, Any]:
    """No value holds "=" or a comma, so a name may hold commas, and in quotes anything."""
    example, mapping = MAPPINGS[key], dict[str, Any]()
    entry = re.compile(rf"\s*+({_QUOTED}\s*|[^=]++(?:=[^=,]*+)*?)=([^=,]*+)(?:,|$)")
    for text in map(str.rstrip, texts):
        position = 0
        while position < len(text):
            if not (found := entry.match(text, position)):
                rest = text[position:][:60]
                raise SettingsError(f'{key}: write each entry as in {example}, not "{rest}"')
            name, value, position = found[1].strip(), found[2].strip(), found.end()
            if re.fullmatch(_QUOTED, name):
                name = re.sub(r'\\(["\\])', r"\1", name[1:-1])
            if "." not in example.partition("=")[0]:
                mapping[name] = value
            elif len(parts := name.split(".")) == 2:
                mapping.setdefault(parts[0], {})[parts[1]] = value
            else:
                raise SettingsError(
                    f'{key}: write each entry as in {example}, not "{name}={value}"'
                )
    return mapping
