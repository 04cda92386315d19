"""Building blocks for the tables of a bench file."""

import re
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
    """Let a setting be written with its unit, as in `Annotated[float, measured_in("V")]`."""
    return BeforeValidator(partial(parse_quantity, unit=unit))


def has_bare_m(value: object) -> bool:
    return isinstance(value, str) and re.search(r"[\d.]\s*m\s*$", value) is not None


def _long_time(value: object) -> float:
    if has_bare_m(value):
        raise Refused(f"'{value}' could mean milliseconds or minutes. Write ms or min.")
    return parse_quantity(value, "s")


Volts = Annotated[float, measured_in("V")]
PositiveVolts = Annotated[float, Field(gt=0), measured_in("V")]
Amperes = Annotated[float, Field(gt=0), measured_in("A")]
Seconds = Annotated[float, Field(gt=0), measured_in("s")]
LongSeconds = Annotated[float, Field(ge=0), BeforeValidator(_long_time)]  # often minutes
Ohms = Annotated[float, Field(gt=0), measured_in("ohm")]
Hertz = Annotated[float, Field(gt=0), measured_in("Hz")]
Celsius = Annotated[float, Field(gt=-273.15), measured_in("degC")]
Siemens = Annotated[float, Field(ge=0), measured_in("S")]


def validate(model: type[Model], table: dict[str, Any], source: object) -> Model:
    try:
        return validated(model, table)
    except Refused as error:
        raise Refused(f"In {source}, {error}.") from None


def validated(model: type[Model], table: dict[str, Any], *within: str) -> Model:
    """For a table inside another, at the keys `within`. Its refusal is part of a sentence."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = ".".join(map(str, (*within, *problem["loc"])))
            if problem["type"] == "missing":
                problems.append(f"{place} is missing")
            elif problem["type"] == "extra_forbidden":
                problems.append(f"{place} is not a known setting")
            else:
                reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
                problems.append(f"{place}: {reason}" if place else reason)
        raise Refused("; ".join(problems)) from None
