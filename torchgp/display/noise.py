"""What was found of the noise, in words."""

from collections.abc import Iterator, Sequence

from torchgp.export.plain import counted
from torchgp.language.front import Result

LISTED_ROWS = 12


def noise_lines(result: Result, targets: Sequence[str], most: int = LISTED_ROWS) -> Iterator[str]:
    """Whether the errors are misfit, the noise of each target, and any rows that were set aside."""
    if result.approximate and result.stop_reason == "exact":
        yield (
            "perhaps an approximation: it matches every digit, but the data has too few digits "
            "to single out a formula this long"
        )
    elif result.approximate:
        yield (
            "an approximation, not the law: neighbouring rows share its errors, so they are "
            "misfit and not noise"
        )
    for noise, target in zip(result.noise, targets, strict=False):
        word = "errors" if result.approximate else "noise"
        left = result.best.transform.left if result.best.transform else None
        yield f"{word}{f' of {left or target}' * bool(left or len(targets) > 1)}: {noise}"
    if count := len(result.outliers):
        listed = ", ".join(str(row + 1) for row in result.outliers[:most])
        yield (
            f"set aside as {'gross errors' if count > 1 else 'a gross error'}: "
            f"row{'s' * (count > 1)} {listed}"
            + f", ... ({counted(count, 'row')} in all)" * (count > most)
            + " (the first row of data is 1)"
        )
