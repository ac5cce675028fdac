"""Users' text in a CSV file."""

#: A spreadsheet runs a cell that starts with one of these, even after white space.
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" * text.lstrip().startswith(_FORMULA_STARTS) + text
