"""A table that is ready for a search, and the account of how it was read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from torchgp.export.plain import counted

LISTED_COLUMNS = 12


@dataclass(frozen=True)
class TrainingTable:
    X: np.ndarray  # (rows, variables)
    y: np.ndarray  # (rows,), or (rows, targets) where `target` is several names
    variables: tuple[str, ...]
    target: str | tuple[str, ...]
    labels: dict[str, np.ndarray]  # (rows,) each, of any type, and never inputs
    left_out: dict[str, str]  # column -> reason
    dropped_rows: int  # for an empty cell in a used column
    weights: np.ndarray | None = None  # (rows,)
    sigma: np.ndarray | None = None  # (rows,)
    encoded: dict[str, tuple[str, ...]] = field(default_factory=dict)  # column -> its inputs
    notes: tuple[str, ...] = ()
    places: np.ndarray | None = None  # (rows,): of each in the file, from 0, if any were dropped

    def numbered(self, rows: Sequence[int]) -> tuple[int, ...]:
        """The places of some `rows` among all of the file's."""
        return tuple(rows if self.places is None else self.places[list(rows)].tolist())

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target

    def columns(self) -> dict[str, np.ndarray]:
        """Each input and target, by its name."""
        values = (*self.X.T, *self.y.reshape(len(self.y), -1).T)
        return dict(zip((*self.variables, *self.targets), values, strict=True))

    def describe(self) -> Iterator[str]:
        """What was read and what was not, a line at a time."""
        yield (
            f"Read {counted(len(self.y), 'row')}: "
            f"target{'s' * (len(self.targets) > 1)} {listed(self.targets)}; "
            f"{counted(len(self.variables), 'input')}: {listed(self.variables)}"
        )
        yield from self.notes
        for name, inputs in self.encoded.items():
            yield f"Encoded {name} as {listed(inputs)}"
        for name, labels in self.labels.items():
            yield f"Column {name} labels {counted(len(np.unique(labels)), 'group')}"
        by_reason: dict[str, list[str]] = {}
        for column, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(column)
        for reason, columns in by_reason.items():
            remedy = "; --encode would use it" * reason.startswith(("text", "dates"))
            yield f"Left out {listed(tuple(columns))}: {reason}{remedy}"
        if self.dropped_rows:
            yield f"Dropped {counted(self.dropped_rows, 'row')} with empty cells"
        if self.weights is not None and (count := int((self.weights == 0).sum())):
            yield f"Dropped {counted(count, 'row')} with a weight of zero"


def listed(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:LISTED_COLUMNS]) + ", ..." * (len(names) > LISTED_COLUMNS)
