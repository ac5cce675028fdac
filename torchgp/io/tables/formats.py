"""From a path or standard input to a table. The content decides the format, not the name."""

import lzma
import sys
import zipfile
import zlib
from io import BytesIO
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from torchgp.errors import DataError
from torchgp.io.tables.arrays import read_numpy, read_parquet
from torchgp.io.tables.grid import split_text, split_workbook
from torchgp.io.tables.header import find_table
from torchgp.io.tables.packed import OPENERS, limit_unpacked, read_limited
from torchgp.io.tables.table import Table
from torchgp.settings.table import STDIN

ZIP, XLS, NPY, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY", b"PAR1\x15"
DAMAGE = (
    CalamineError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)


def source_name(source: str | Path) -> str:
    return "standard input" if str(source) == STDIN else str(source)


def read_table(source: str | Path, decimal: str | None, width: int | None = None) -> Table:
    path = Path(source)
    start = _read_bytes(source, len(NPY)) if str(source) != STDIN and path.is_file() else b""
    try:
        # These two can be large, and are read with no copy of the file in memory.
        for signature, read in ((NPY, read_numpy), (PARQUET, read_parquet)):
            if start.startswith(signature):
                return read(path)
        data = _read_bytes(source)
        return _parse(data, len(data), decimal, width)
    except DataError:
        raise
    except MemoryError:
        raise DataError("the table does not fit in memory") from None
    except DAMAGE as error:
        raise DataError(f"the file is damaged or holds no plain table ({error})") from error


def _read_bytes(source: str | Path, most: int = -1) -> bytes:
    if str(source) == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("nothing is piped in; pipe a table, or name a file")
        return sys.stdin.buffer.read()
    if Path(source).is_dir():
        raise DataError("this is a folder; name a file in it")
    try:
        with Path(source).open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise DataError(str(error.strerror).lower()) from error


def _parse(data: bytes, stored: int, decimal: str | None, width: int | None) -> Table:
    """`stored` is the size of the file that `data` is, or was packed in."""
    for signature, opened in OPENERS.items():
        if data.startswith(signature):
            data = read_limited(opened(BytesIO(data)), stored)
    if data.startswith(ZIP):
        archive = zipfile.ZipFile(BytesIO(data))
        limit_unpacked(sum(each.file_size for each in archive.infolist()), stored)
        members = [name for name in archive.namelist() if not name.endswith("/")]
        members = [name for name in members if not name.startswith("__MACOSX/")]
        if all(name.endswith(".npy") for name in members):
            return read_numpy(data, width)
        if "[Content_Types].xml" in members or "mimetype" in members:
            return find_table(split_workbook(data, decimal))
        if len(members) > 1:
            raise DataError(f"the archive holds {len(members)} files; unpack it and name one")
        return _parse(read_limited(archive.open(members[0]), stored), stored, decimal, width)
    if data.startswith(XLS):
        return find_table(split_workbook(data, decimal))
    if data.startswith(NPY):
        return read_numpy(data)
    if data.startswith(PARQUET):
        return read_parquet(data)
    return find_table(split_text(data, decimal))
