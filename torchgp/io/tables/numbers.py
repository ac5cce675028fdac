"""What counts as a number, and the exact conversion of a column's cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchgp.errors import DataError
from torchgp.io.tables.table import Column, Table

MISSING = ("", "?", "#n/a", "<na>", "-nan", "n/a", "na", "nan", "nat", "none", "null")
TRUTH = ("false", "true")
MINUS = "\N{MINUS SIGN}"
SIGN = f"[+{MINUS}-]?"
SPACERS = (
    " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
)
OTHER_MARK = {".": ",", ",": "."}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(MONTHS)})[a-z]*\.?"
#: 10 Mar 2024 or March 10, 2024: the day and the month, the same the other way round, the year.
SPELT_DATE = rf"(?:(\d\d?)\.?[ -]{_MONTH}|{_MONTH} (\d\d?)),?[ -](\d{{4}}),?"
DATE = rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|{SPELT_DATE})([ T].*)?|\d\d?:\d\d.*"
SAMPLE_ROWS = 2000


def _number(mark: str) -> str:
    """The pattern of a number with this decimal mark, its thousands grouped or not."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}{SPACERS}]\d{{3}})+)"
    return rf"{SIGN}(({whole}([{mark}]\d*)?|[{mark}]\d+)([ed]{SIGN}\d+)?|inf|infinity)"


def _two_readings(mark: str) -> str:
    """The pattern of 1,234 or 1.234, where `mark` may be decimal or group thousands."""
    return rf"{SIGN}[1-9]\d{{0,2}}[{mark}]\d{{3}}"


# Meant as a number, whether or not it can be read: 1,5 and 1.5, but also (7), <0.1 and 12%.
NUMBER_LIKE = rf"[(<>~$€£ -]*({_number('.')}|{_number(',')})[)%€ -]*|{'|'.join(TRUTH)}"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True))


def is_missing(cells: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)))


def is_text(column: Column) -> bool:
    return isinstance(column.cells, pa.Array) and pa.types.is_large_string(column.cells.type)


def why_not_numeric(column: Column) -> str | None:
    """The reason to leave a column out. Numbers with typos give none: they must be mended."""
    if not is_text(column):
        return "empty" if np.isnan(_stored(column)).all() else None
    if matches(column.cells[:SAMPLE_ROWS], NUMBER_LIKE).all():
        return None
    cells = column.cells.filter(~is_missing(column.cells))
    if not len(cells):
        return "empty"
    numeric = matches(cells, NUMBER_LIKE)
    words = cells.filter(~numeric).unique()
    if numeric.sum() >= len(words):
        return None
    return f'{"dates" if matches(words, DATE).all() else "text"}, such as "{words[0]}"'


class NumberReader:
    """Converts the columns of one table, which share a decimal mark."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self.given = decimal is not None
        self.mark = decimal or _proven_mark(table)
        # Semicolons are the separator of the decimal comma, so 1.234 needs proof there too.
        self.doubtful = "" if self.mark else ".," if table.separator == ";" else ","

    def read(self, column: Column) -> np.ndarray:
        """Correctly rounded values, NaN where a cell is empty."""
        if not is_text(column):
            return _stored(column)
        cells, mark = column.cells, self.mark or "."
        if self.doubtful:
            _refuse_two_readings(column, self.doubtful)
        if mark == ".":
            try:
                return np.array(cells.cast(pa.float64()))
            except pa.ArrowInvalid:
                pass

        missing = is_missing(cells)
        truth = pc.index_in(pc.ascii_lower(cells), pa.array(TRUTH))
        if (np.asarray(truth.is_valid()) | missing).all():
            return np.array(truth.cast(pa.float64()))
        if (wrong := ~missing & ~matches(cells, _number(mark))).any():
            row = int(wrong.argmax())
            remedy = "correct it, empty it, or leave the column out with --ignore"
            if matches(cells[row : row + 1], _number(OTHER_MARK[mark]))[0]:
                remedy = f'the table\'s decimal mark is "{mark}", and --decimal changes it'
            raise DataError(f"{column.quote(row)} is not a number; {remedy}")
        if not self.given and not _proves_grouping(cells, mark):
            _refuse_two_readings(column, OTHER_MARK[mark])

        cells = pc.if_else(missing, None, cells)
        cells = pc.replace_substring_regex(cells, f"[{OTHER_MARK[mark]}{SPACERS}]", "")
        for old, new in ((mark, "."), (MINUS, "-"), ("d", "e"), ("D", "e")):
            cells = pc.replace_substring(cells, old, new)
        return np.array(cells.cast(pa.float64()))


def _stored(column: Column) -> np.ndarray:
    values = np.asarray(column.cells)
    narrow = values.dtype in (np.float16, np.float32)
    return values.astype(np.float32 if narrow else np.float64, copy=False)


def _proven_mark(table: Table) -> str | None:
    """The decimal mark that most cells with only one reading have, if there are any."""
    texts = [column.cells for column in table.columns if is_text(column)]
    for rows in (SAMPLE_ROWS, table.rows) if texts else ():
        cells = pa.concat_arrays([text[:rows] for text in texts])
        cells = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
        point, comma = matches(cells, _number(".")), matches(cells, _number(","))
        if (point != comma).any():
            return "." if point.sum() >= comma.sum() else ","
    return None


def _proves_grouping(cells: pa.Array, mark: str) -> bool:
    """Whether a cell such as 1,234.5 or 1,234,567 shows that the column groups thousands."""
    return bool(matches(cells, rf".*[{OTHER_MARK[mark]}].*[.,].*").any())


def _refuse_two_readings(column: Column, marks: str) -> None:
    if (found := matches(column.cells, _two_readings(marks))).any():
        row = int(found.argmax())
        cell = column.cells[row].as_py()
        mark = cell[-4]
        raise DataError(
            f'{column.quote(row)} is ambiguous; pass --decimal "{mark}" if "{mark}" is the decimal '
            f'mark, or --decimal "{OTHER_MARK[mark]}" if it means {cell.replace(mark, "")}'
        )
