"""Building blocks for the tables of a bench file."""

from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from instruments.core.errors import Refused
from instruments.core.units import parse_quantity

Model = TypeVar("Model", bound=BaseModel)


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
Celsius = Annotated[float, Field(gt=-273.15), measured_in("degC")]
Siemens = Annotated[float, Field(ge=0), measured_in("S")]


def validate(model: type[Model], table: dict[str, Any], source: object) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"]))
            if problem["type"] == "missing":
                problems.append(f"{place} is missing")
            elif problem["type"] == "extra_forbidden":
                problems.append(f"{place} is not a known setting")
            else:
                reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
                problems.append(f"{place}: {reason}" if place else reason)
        raise Refused(f"In {source}, {'; '.join(problems)}.") from None
