"""All that the dashboard shows of a search, as plain data that can be stored as JSON."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from torchgp.language.front import Member

DIGITS = 5  # of the constants on a screen


class _Plain(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings", defer_build=True)


class Row(_Plain):
    """A member of the front."""

    formula: str
    size: int
    loss: float
    r2: float
    validation_loss: float | None = None
    accuracy: float | None = None
    reduced_chi2: float | None = None
    r2_by_target: tuple[float, ...] = ()
    weighted: bool = False
    picked: bool = False

    @classmethod
    def of(cls, member: Member, picked: bool, formula: str | None = None) -> Self:
        digits = max(DIGITS, member.least_digits)
        return cls(
            formula=formula or member.expression.format(digits, abbreviate=True),
            size=member.size,
            loss=member.loss,
            r2=member.r2,
            validation_loss=member.validation_loss,
            accuracy=member.accuracy,
            reduced_chi2=member.reduced_chi2,
            r2_by_target=member.r2_by_target,
            weighted=member.weighted or member.reduced_chi2 is not None,
            picked=picked,
        )


class Snapshot(_Plain):
    """Plots are pairs of lists: the values along, and the values up."""

    target: str
    outputs: tuple[str, ...] = ()
    device: str | None = None  # None where the readings from `rate` on were not recorded
    generation: int
    evaluations: int
    elapsed: float = Field(ge=0, allow_inf_nan=False)  # seconds, across resumes
    best_loss: float
    completed: float = Field(ge=0, le=1)
    seconds_left: float | None = Field(None, ge=0, allow_inf_nan=False)
    front: list[Row] = []
    sampled: bool = False  # whether the front's losses may be from some of the rows
    losses: list[tuple[float, float]] = []  # the best, by seconds
    fit: list[tuple[float, float]] = []  # the pick's predictions, by the actual values
    recall: list[tuple[str, float]] = []  # of each class, the share that the pick gets right
    rate: float = 0.0  # formulas scored a second, of late
    diversity: float = 0.0
    mean_size: float = 0.0
    refinement_gain: float = 0.0  # factors of ten in a refined child's loss, of late
    refinement_share: float = 0.0  # of the time
    memory: int = 0  # bytes
    device_memory: int | None = None
    stop_reason: str | None = None
