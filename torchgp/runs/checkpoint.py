"""A search between two generations, as plain data, and its file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from torchgp.errors import SettingsError
from torchgp.language.losses import AUTO
from torchgp.runs.history import FIELDS, Entry
from torchgp.runs.storage import Arrays, read_arrays, reading, versioned, write_arrays
from torchgp.settings import Settings

FORMAT, FORMAT_VERSION = "torchgp-checkpoint", 2
WHEN_TO_STOP = (
    *("max_time", "generations", "stop_loss", "stop_relative_loss", "stop_accuracy"),
    *("stall", "extend_to", "extend_above"),
)
WHERE_TO_RUN = ("device", "backend", "n_jobs")


class _Header(BaseModel):
    fingerprint: dict[str, str]
    settings: dict[str, Any]
    defaults: dict[str, int]
    elapsed: float = Field(ge=0, allow_inf_nan=False)
    stop_reason: str | None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that `Run(..., resume=checkpoint)` needs besides the data and the settings."""

    arrays: Arrays = field(repr=False)  # the search's snapshot
    fingerprint: dict[str, str] = field(repr=False)  # of each part of the data
    settings: dict[str, Any] = field(repr=False)  # whose limits count from the first start
    defaults: dict[str, int] = field(repr=False)  # that the first device gave to unset settings
    elapsed: float  # seconds
    stop_reason: str | None
    history: list[Entry] = field(repr=False)

    @property
    def generation(self) -> int:
        """The last that was completed."""
        return int(self.arrays["generation"])

    def continued(self, settings: Settings, more: bool) -> Settings:
        """The settings of the whole run, if `settings` may go on from here."""
        values = {"seed": self.settings.get("seed")} if settings.seed is None else {}
        if settings.loss == AUTO and self.settings.get("loss") == "squared":
            values["loss"] = "squared"  # the default of the releases that wrote format 1
        now = self.pinned(settings.changed(**values)).model_dump(mode="json")
        for name, old in self.settings.items():
            old = self.defaults.get(name) if old is None else old
            if name not in (*WHEN_TO_STOP, *WHERE_TO_RUN) and now.get(name, old) != old:
                raise SettingsError(
                    f"{name} was {old!r} at the checkpoint and is {now[name]!r} now; a resumed "
                    "search may change only when it stops and where it runs"
                )
        spent = {"max_time": self.elapsed} | dict.fromkeys(
            ("generations", "extend_to"), self.generation
        )
        if more:
            values |= {name: now[name] + spent[name] for name in spent if now[name] is not None}
        return settings.changed(**values)

    def pinned(self, settings: Settings) -> Settings:
        """`settings`, with the sizes that the search began with in place of another device's."""
        unset = (name for name in self.defaults if getattr(settings, name, 0) is None)
        return settings.changed(**{name: self.defaults[name] for name in unset})

    def save(self, path: str | Path) -> None:
        """Writes under another name and then renames, so the last one stays whole until then."""
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        header |= {name: getattr(self, name) for name in _Header.model_fields}
        arrays = {f"search_{name}": array for name, array in self.arrays.items()}
        for name, kind in FIELDS.items():
            arrays[f"history_{name}"] = np.array([entry[name] for entry in self.history], kind)
        write_arrays(Path(path), {"header": np.array(json.dumps(header).encode()), **arrays})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads a checkpoint's file."""
        with reading(path := Path(path)):
            stored = read_arrays(path)
            header = _Header(**versioned(stored["header"].item(), FORMAT, FORMAT_VERSION, path))
            columns = (map(kind, stored[f"history_{name}"]) for name, kind in FIELDS.items())
            history = [dict(zip(FIELDS, row, strict=True)) for row in zip(*columns, strict=True)]
            arrays = {
                name.removeprefix("search_"): array
                for name, array in stored.items()
                if name.startswith("search_")
            }
            checkpoint = cls(arrays, **dict(header), history=history)
            if checkpoint.generation < 0:
                raise ValueError(path)
            return checkpoint
