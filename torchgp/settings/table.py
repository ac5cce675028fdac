"""What a fit takes besides the search's settings: its table, and where its results go."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from torchgp.errors import SettingsError

STDIN = "-"

Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def taken_from(cls, values: dict[str, Any]) -> Self:
        """Removes its own keys from `values`, and checks them."""
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        try:
            return cls(**{key: values.pop(key) for key in keys if key in values})
        except ValidationError as error:
            first = error.errors()[-1]
            complaint = first["msg"].removeprefix("Input ")
            raise SettingsError(f"{first['loc'][0]}: {complaint}, not {first['input']!r}") from None


class TableOptions(_Options):
    """Which table to read, and the part that each of its columns plays."""

    data: str = Field(description="The table to read; - is stdin.")
    target: Columns = Field(
        (),
        description="The column to explain. Without it, the last numeric one. Repeat it for "
        "several.",
    )
    features: Columns | None = Field(
        None, description="The input columns. Without it, every other numeric column."
    )
    ignore: Columns = Field((), description="Columns that are not inputs.")
    encode: Columns = Field(
        (), description="Text or date columns to use as inputs: 0/1 for each value, or days."
    )
    decimal: str | None = Field(None, description="The table's decimal mark: a point or a comma.")
    dates: Literal["dmy", "mdy"] | None = Field(
        None, description="Whether the day or the month comes first in dates such as 03/04/2024."
    )
    time: str | None = Field(
        None, description="Find differential equations, with this column as time."
    )
    order: int | None = Field(
        None, ge=1, le=2, description="With --time, 2 finds second derivatives from positions."
    )
    weights: str | None = Field(None, description="The column of row weights; zero drops a row.")
    sigma: str | None = Field(None, description="The column of the target's standard errors.")
    group: str | None = Field(
        None, description="Fit one formula, with its own constants for each value in this column."
    )
    task: Literal["regression", "classification"] = Field(
        "regression", description="Whether the target holds numbers or labels."
    )
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None, description="balanced, or a weight for each label: sick=5,well=1."
    )
    validation_group: str | None = Field(
        None, description="Hold out whole groups: the rows that share a value in this column."
    )
    validation_extrapolate: str | None = Field(
        None, description="Hold out the rows that are highest in this input or target column."
    )

    @field_validator("data", mode="before")
    @classmethod
    def _path_as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, Path) else given

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    def refuse_conflicts(self) -> None:
        several = len(self.target) > 1
        conflicts = {
            "give --weights or --sigma, not both: a sigma is a weight of 1/sigma**2": (
                self.weights and self.sigma
            ),
            "--order needs --time, the column of times": self.order and self.time is None,
            "--time finds differential equations, which no classification has": (
                self.time is not None and self.classifies
            ),
            "with --time, --validation holds out the end of each trajectory, and nothing else": (
                self.time is not None
                and (self.validation_group or self.validation_extrapolate not in (None, self.time))
            ),
            "--class-weight needs --task classification": self.class_weight and not self.classifies,
            "a classification takes one --target": self.classifies and several,
            "a classification takes no --sigma, as a label has no standard error; use --weights": (
                self.classifies and self.sigma
            ),
            "--target names one column twice": len(set(self.target)) < len(self.target),
            "--validation-group cannot be the --group column: a held-out group has no constants": (
                self.group and self.group == self.validation_group
            ),
        }
        for message, holds in conflicts.items():
            if holds:
                raise SettingsError(message)


class OutputOptions(_Options):
    """Where the command line puts a run, and what it prints."""

    out: Path | None = Field(
        None, description="The folder to save the run in. Without it, a new one in ./runs."
    )
    as_json: bool = Field(False, alias="json", description="Print the result as one JSON object.")
    quiet: bool = Field(False, description="Print nothing but the result.")
