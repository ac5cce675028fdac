"""What a user knows of a formula's shape, over a box of inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

#: The derivative that each of these is about, and the sign that it keeps.
TRENDS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
LISTED_COLUMNS = 12

Ends = tuple[float | None, float | None]


@dataclass(frozen=True)
class Shapes:
    """Wherever the inputs are within `domain`, a formula is finite and has these shapes."""

    domain: Mapping[str, tuple[float, float]] = field(hash=False)  # of every input
    increasing: tuple[str, ...] = ()  # never falling as one of these rises, with the others held
    decreasing: tuple[str, ...] = ()
    convex: tuple[str, ...] = ()
    concave: tuple[str, ...] = ()
    target_range: Ends = (None, None)
    required: tuple[str, ...] = ()
    contradictions: tuple[str, ...] = ()  # a sentence for each shape that the rows speak against

    def claims(self) -> Iterator[str]:
        """Each shape in words."""
        yield "finite"
        for word, end in zip(("at least", "at most"), self.target_range, strict=True):
            yield from [f"{word} {_number(end)}"] if end is not None else []
        for trend in TRENDS:
            yield from [f"{trend} in {_listed(names)}"] if (names := getattr(self, trend)) else []
        yield from [f"uses {_listed(self.required)}"] * bool(self.required)

    def lines(self) -> list[str]:
        """What was proved and where, and then the `contradictions`."""
        named = {name for trend in TRENDS for name in getattr(self, trend)}
        shown = sorted(self.domain, key=lambda name: name not in named)[:LISTED_COLUMNS]
        spans = [
            f"{name} from {_number(low)} to {_number(high)}"
            for name, (low, high) in self.domain.items()
            if name in shown
        ]
        spans += [f"{more:,} more"] if (more := len(self.domain) - len(spans)) else []
        return [
            f"proved of every formula: {'; '.join(self.claims())}",
            f"over the domain: {_listed(spans)}",
            *self.contradictions,
        ]


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")  # every digit, as fewer could claim more than is so


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
