"""Building blocks for the tables of a bench file."""

from functools import partial
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from instruments.units import parse_quantity


class Settings(BaseModel):
    """A table in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def measured_in(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(parse_quantity, unit=unit))


Volts = Annotated[float, measured_in("V")]
PositiveVolts = Annotated[float, Field(gt=0), measured_in("V")]
Amperes = Annotated[float, Field(gt=0), measured_in("A")]
Seconds = Annotated[float, Field(gt=0), measured_in("s")]
Ohms = Annotated[float, Field(gt=0), measured_in("ohm")]
Hertz = Annotated[float, Field(gt=0), measured_in("Hz")]
Siemens = Annotated[float, Field(ge=0), measured_in("S")]
