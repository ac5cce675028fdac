"""Recognising error bars by their names, so that they are not taken for data."""

import re

LONG = (
    "errors?|errs?|sigma|\N{GREEK SMALL LETTER SIGMA}|std|std_?dev|stdev|std_?err|unc|uncertainty"
)
SHORT = "sd|se|sem"  # these end ordinary words too, so they need a gap
PATTERNS = [
    re.compile(rf"(.+?)_?(?:{LONG})(?:_(?:low?|lower|hi|high|upper|plus|minus))?"),
    re.compile(rf"(?:{LONG})_?(?:(?:of|in)_)?(.+)"),
    re.compile(rf"(.+)_(?:{SHORT})"),
    re.compile(rf"(?:{SHORT}|e)_(.+)"),
]


def error_bars(names: list[str]) -> dict[str, str]:
    """Each column that is named like another's uncertainty, with that other."""
    stems = {_stem(name): name for name in names}
    return {
        name: stems[match[1]]
        for name in names
        for pattern in PATTERNS
        # A capital E is an energy or a field, as in E_x.
        if (match := pattern.fullmatch(_stem(name))) and match[1] in stems and name[:2] != "E_"
    }


def _stem(name: str) -> str:
    """A name without its unit, case and style of gaps: "Flow err [l/s]" gives flow_err."""
    name = re.sub(r"\s*\[.*\]$|\s+\(.*\)$", "", name)
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")
