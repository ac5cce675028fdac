"""What was found of the noise, in words."""

from collections.abc import Iterator, Sequence

from torchgp.export.plain import counted
from torchgp.language.front import Result

LISTED_ROWS = 12


def noise_lines(result: Result, targets: Sequence[str], most: int = LISTED_ROWS) -> Iterator[str]:
    """A line for each target whose noise was learnt, and one for any rows that were set aside."""
    for noise, target in zip(result.noise, targets, strict=False):
        yield f"noise{f' of {target}' * (len(targets) > 1)}: {noise}"
    if count := len(result.outliers):
        listed = ", ".join(str(row + 1) for row in result.outliers[:most])
        yield (
            f"set aside as {'gross errors' if count > 1 else 'a gross error'}: "
            f"row{'s' * (count > 1)} {listed}"
            + f", ... ({counted(count, 'row')} in all)" * (count > most)
            + " (the first row of data is 1)"
        )
