"""Reading a file that may be far larger than one of its kind should be, or from a later release."""

from pathlib import Path

from torchgp.errors import TorchGPError


def read_bounded(path: Path, limit: int, kind: str, error: type[TorchGPError]) -> bytes:
    """The file's bytes. Raises `error` if it is unreadable, or too large to be a `kind`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as failure:
        raise error(f"cannot read {path}: {failure.strerror}") from None
    if len(data) > limit:
        raise error(f"{path} is over {limit >> 20} MB: too large to be a {kind}")
    return data


def refuse_newer(source: str | Path, version: int, own: int, error: type[TorchGPError]) -> None:
    if version > own:
        raise error(
            f"{source} has format version {version}, which is newer than this release's {own}; "
            "upgrade torchgp to open it"
        )
