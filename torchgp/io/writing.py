"""Writing a file so that no reader, and no crash, meets half of it."""

import os
from pathlib import Path


def write_then_rename(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    # Not `tempfile`, whose files only their owner may read.
    draft = path.parent / f".{os.urandom(8).hex()}.tmp"
    file = draft.open("xb")
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
