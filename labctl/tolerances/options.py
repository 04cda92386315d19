"""What the user can tell `labctl sensitivity`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from instruments.core.settings import Celsius, LongSeconds, Settings, measured_in
from labctl.learning.rules.choosing import DEFAULT_RULE

_OF_TRAINING = {"hidden", "epochs", "train_images"}
_OF_DEPLOYING = {"weights", "compensation", "cells_per_weight", "reads"}


class StudyOptions(Settings):
    task: Literal["train", "deploy"] | None = None
    accuracy: Annotated[float, Field(gt=0, le=1), measured_in("")] | None = None
    after: Annotated[LongSeconds, Field(gt=0, le=1e11)] = 86400.0
    temperature: Celsius | None = None
    seeds: int = Field(3, ge=2, le=100)
    dataset: str = "mnist"
    crop: NonNegativeInt | None = None
    side: NonNegativeInt | None = None
    hidden: int = Field(64, ge=0, le=4096)
    epochs: int | None = Field(None, ge=1, le=1000)
    train_images: PositiveInt = 60000
    rule: str = DEFAULT_RULE
    weights: str | None = None
    compensation: Literal["none", "layer", "column"] = "none"
    cells_per_weight: int = Field(2, ge=2, le=64, multiple_of=2)
    reads: int = Field(1, ge=1, le=256)

    @property
    def trains(self) -> bool:
        """In the cells. Otherwise they are given weights that were trained in software."""
        return self.task == "train" or not (self.task or self.weights)

    @property
    def each_seed(self) -> list[int]:
        return list(range(1, self.seeds + 1))

    @model_validator(mode="after")
    def _all_have_an_effect(self) -> Self:
        unused = _OF_DEPLOYING if self.trains else {"rule"}
        reason = "task=train" if self.trains else "task=deploy"
        if self.weights and not self.trains:
            unused, reason = unused | _OF_TRAINING, "a file of weights"
        if names := sorted(unused & self.model_fields_set):
            raise ValueError(f"{names[0]} has no effect with {reason}. Leave it out")
        return self
