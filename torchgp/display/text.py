"""Times, numbers and names as short text."""

import math
from collections.abc import Callable, Sequence
from os.path import commonprefix


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def short_count(count: float) -> str:
    """Three digits and a prefix, as in 12.3k."""
    for prefix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g}{prefix}"
        count /= 1000
    return f"{count:.3g}T"


def short_number(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def memory(count: int) -> str:
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"


def r2_text(r2: float, decimals: int = 5) -> str:
    """With `decimals`, or as many as show two digits of what is left to 1."""
    if not r2 > -10:
        return f"{r2:.3g}"
    if (left := 1 - r2) < 1e-7:
        return f"1-{short_number(left, 2)}" if left > 0 else "1"
    return f"{r2:z.{max(decimals, 1 - math.floor(math.log10(left)))}f}"


def told_apart(
    values: Sequence[float], text: Callable[[float, int], str], digits: int
) -> list[str]:
    """Each value's `text` to so many `digits`, or to up to three more where that parts equals."""
    columns = [[text(value, digits + more) for value in values] for more in range(4)]
    return max(columns, key=lambda cells: len(set(cells)))


def shortened(text: str, length: int, dots: str = "…") -> str:
    """`text`, cut at its end to `length` characters."""
    return text if len(text) <= length else text[: length - len(dots)] + dots


def distinct(names: Sequence[str], length: int, dots: str = "…") -> list[str]:
    """`names`, cut to about `length` characters, but never so that two become one."""
    long = [name for name in names if len(name) > length]
    head, shared = length // 3, len(commonprefix(long))  # noqa: RUF071 (they are no paths)
    rest = max(length - head - len(dots), len(dots) + 1)
    for cut in (
        lambda name: name[: length // 2] + dots + name[len(dots) - (length + 1) // 2 :],
        lambda name: name[:head] + dots + shortened(name[max(shared - 2, head) :], rest, dots),
    ):
        short = [cut(name) if len(name) > length else name for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return distinct(names, length * 3 // 2 + 1, dots)
