"""Reading and writing a run folder's files: plain data, of a bounded size, with no pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import RunError, TorchGPError
from torchgp.io.reading import read_bounded, refuse_newer
from torchgp.io.writing import write_then_rename

Arrays = dict[str, NDArray[Any]]

SETTINGS, LOG, HISTORY = "settings.toml", "log.txt", "history.jsonl"
MANIFEST, STATUS, SAMPLE, CHECKPOINT = "run.json", "status.json", "sample.npz", "checkpoint.npz"
MAX_TEXT_BYTES, MAX_ARRAY_BYTES, MAX_ARRAYS = 1 << 26, 1 << 34, 200

_DAMAGE = (
    *(ValueError, KeyError, IndexError, TypeError, EOFError, RuntimeError, MemoryError),
    *(OverflowError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a missing, truncated or foreign file causes into a refusal."""
    try:
        yield
    except TorchGPError:
        raise
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    except _DAMAGE:
        raise RunError(f"{path} is cut short or damaged, or is not torchgp's") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into an error for the user."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write to {path}: {error.strerror}; make room, or use another folder"
        ) from None


def read_bytes(path: Path) -> bytes:
    """The contents of one of a run's files."""
    return read_bounded(path, MAX_TEXT_BYTES, "run's file", RunError)


def versioned(text: str | bytes, kind: str, version: int, path: Path) -> dict[str, Any]:
    """The JSON object in `text`, once it is known to be in a format that this release reads."""
    document = json.loads(text)
    if document["format"] != kind:
        raise ValueError(kind)
    refuse_newer(path, document["format_version"], version, RunError)
    return document


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Saves what `read_arrays` reads."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_then_rename(path, buffer.getvalue())


def read_arrays(path: Path) -> Arrays:
    """Nothing is compressed, so the arrays take no more memory than the file is long."""
    if (size := path.stat().st_size) > MAX_ARRAY_BYTES:
        raise RunError(f"{path} is over {MAX_ARRAY_BYTES >> 30} GB: too large to be a run's file")
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARRAYS or sum(each.file_size for each in members) > size:
            raise ValueError(path)
        return {
            each.filename.removesuffix(".npy"): np.lib.format.read_array(
                io.BytesIO(archive.read(each)), allow_pickle=False
            )
            for each in members
        }
