"""Unpacking compressed files, up to a limit that a real table does not reach."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from io import BytesIO
from typing import Any

import pyarrow as pa

from torchgp.errors import DataError

#: Measured numbers pack to about a third. A file may unpack to the larger of these.
MAX_RATIO, ANY_FILE_BYTES = 50, 128 << 20
_CHUNK_BYTES = 1 << 24

OPENERS: dict[bytes, Callable[[BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, "zstd"),
}


def limit_unpacked(unpacked: int, stored: int) -> None:
    """Refuses a file of `stored` bytes that would take far more memory than that suggests."""
    if unpacked > (most := max(MAX_RATIO * stored, ANY_FILE_BYTES)):
        raise DataError(
            f"it unpacks to over {most >> 20:,} MB; the limit is {MAX_RATIO} times a file's size, "
            f"or {ANY_FILE_BYTES >> 20} MB if that is more. If the table is really so large, "
            "unpack it first, or save it as CSV or .npy"
        )


def read_limited(stream: Any, stored: int) -> bytes:
    """All that `stream` unpacks from a file of `stored` bytes."""
    whole = BytesIO()
    with stream:
        while chunk := stream.read(_CHUNK_BYTES):
            limit_unpacked(whole.tell() + len(chunk), stored)
            whole.write(chunk)
    return whole.getvalue()
