"""Writing a file so that no reader, and no crash, meets half of it."""

import os
from pathlib import Path


def write_then_rename(path: Path, text: str) -> None:
    # Not `tempfile`, whose files only their owner may read.
    draft = path.parent / f".{os.urandom(8).hex()}.tmp"
    file = draft.open("x", encoding="utf-8", errors="surrogateescape")
    try:
        with file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
