"""Typed parameters. Unlike pymeasure's own, they read SI prefixes and check every assignment."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, Generic, Self, TypeVar, cast, overload

import numpy as np
from pymeasure.experiment import Parameter as PymeasureParameter

from instruments.core.catalogue import Catalogue
from instruments.core.errors import Refused, unknown
from instruments.core.units import format_quantity, parse_quantity

T = TypeVar("T")

_LONGEST_LIST = 100_000

BARE_M = re.compile(r"(?<=[\d.])\s*[mM](?=\s*(?:$|[,:)\]]))")
"""The end of a time such as `10m`, which could be milliseconds or minutes."""


class Parameter(PymeasureParameter, Generic[T]):
    """Declared on a procedure's class; on an instance it reads as its value.

    With no `default`, the value comes from the device profile's entry `profile`, or from the
    procedure's `complete`. `automatic` says in words what happens then.
    """

    units = ""
    optional = False

    def __init__(
        self,
        description: str,
        default: object = None,
        *,
        profile: str | None = None,
        automatic: str | None = None,
    ) -> None:
        PymeasureParameter.__init__(self, "parameter", default=default, description=description)
        self.default = self.convert(default)
        self.profile = profile
        self.automatic = automatic or (f"device.{profile}" if profile else None)

    @property
    def is_required(self) -> bool:
        return self.default is None and not (self.optional or self.automatic)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, procedure: None, owner: type) -> Self: ...
    @overload
    def __get__(self, procedure: object, owner: type) -> T: ...
    def __get__(self, procedure: object, owner: type) -> Self | T:
        return self if procedure is None else cast(T, vars(procedure).get(self.name))

    def __set__(self, procedure: object, value: object) -> None:
        vars(procedure)[self.name] = self.convert(value)

    def convert(self, value: object) -> T | None:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("", "auto")):
            return None
        try:
            return self.parse(value)
        except Refused as error:
            raise Refused(f"{self.name}: {error}") from None

    def parse(self, value: object) -> T:
        raise NotImplementedError

    def text(self, value: Any) -> str:
        """The value as a user would type it."""
        return str(value)

    def allowed(self) -> str:
        return ""

    def __str__(self) -> str:
        return self.text(self.value) if PymeasureParameter.is_set(self) else ""


class Numeric(Parameter[T]):
    """A parameter of one or more numbers, each within limits."""

    def __init__(
        self,
        description: str,
        units: str = "",
        default: object = None,
        *,
        minimum: float = -math.inf,
        maximum: float = math.inf,
        positive: bool = False,
        profile: str | None = None,
        automatic: str | None = None,
    ) -> None:
        self.units = units
        self.minimum = minimum
        self.maximum = maximum
        self.positive = positive
        super().__init__(description, default, profile=profile, automatic=automatic)

    def number(self, value: object) -> float:
        number = parse_quantity(value, self.units)
        if self.units == "s" and isinstance(value, str) and BARE_M.search(value):
            digits = BARE_M.sub("", value).strip()
            raise Refused(f"'{value.strip()}' is ambiguous. Write {digits}ms or {digits}min.")
        if not self.minimum <= number <= self.maximum or (self.positive and number <= 0):
            raise Refused(
                f"{self.number_text(number)} is out of range. It must be {self.allowed()}."
            )
        return number

    def text(self, value: Any) -> str:
        return self.number_text(value)

    def allowed(self) -> str:
        bounds = ["above 0"] if self.positive else []
        if math.isfinite(self.minimum):
            bounds.append(f"at least {self.number_text(self.minimum)}")
        if math.isfinite(self.maximum):
            bounds.append(f"at most {self.number_text(self.maximum)}")
        return " and ".join(bounds)

    def number_text(self, number: float) -> str:
        if self.units == "s" and number >= 1000:
            return f"{number:.12g} s"
        return format_quantity(number, self.units, 12)


class Quantity(Numeric[float]):
    """A procedure's parameter that is a number with a unit, such as `200 mV`. It reads in SI units.

    With no `default`, the value comes from the device profile's entry `profile`, or from the
    procedure's `complete`. `automatic` says in words what happens then.
    """

    def parse(self, value: object) -> float:
        return self.number(value)


class OptionalQuantity(Numeric[float | None]):
    """A `Quantity` that may be left out. It then reads as None."""

    optional = True

    def parse(self, value: object) -> float:
        return self.number(value)


class Count(Numeric[int]):
    """A procedure's parameter that is a whole number."""

    def __init__(
        self,
        description: str,
        default: int | None = None,
        *,
        minimum: int = 1,
        maximum: int = 10**12,
        automatic: str | None = None,
    ) -> None:
        super().__init__(
            description, "", default, minimum=minimum, maximum=maximum, automatic=automatic
        )

    def parse(self, value: object) -> int:
        number = self.number(value)
        if not number.is_integer():
            raise Refused(f"{value} is not a whole number.")
        return int(number)


class OptionalCount(Count):
    optional = True


class Quantities(Numeric[tuple[float, ...]]):
    """A procedure's parameter that is a list of numbers with a unit.

    Users write `1V,2V,3V`, or `FIRST:LAST:COUNT` with an optional `:log`.
    """

    def parse(self, value: object) -> tuple[float, ...]:
        if isinstance(value, str) and ":" in value:
            return self._span(value)
        if isinstance(value, str):
            items = value.strip("[]() ").split(",")
            # Only some with a unit, as in `1,5 V`, may be a decimal comma and not a list.
            if len({item.strip()[-1:].isdigit() for item in items}) > 1:
                raise Refused(
                    f"'{value}' is ambiguous. Write decimals with a point, "
                    "and give every value its unit."
                )
            return tuple(map(self.number, items))
        values = tuple(map(self.number, value if isinstance(value, Iterable) else [value]))
        if not values:
            raise Refused("The list is empty. Give at least one value.")
        return values

    def text(self, value: Any) -> str:
        return ", ".join(map(self.number_text, np.ravel(value).tolist()))

    def _span(self, text: str) -> tuple[float, ...]:
        parts = [part.strip() for part in text.split(":")]
        if parts[3:] not in ([], ["log"]) or len(parts) < 3 or not parts[2].isdecimal():
            raise Refused(f"'{text}' is not FIRST:LAST:COUNT or FIRST:LAST:COUNT:log.")
        first, last, count = self.number(parts[0]), self.number(parts[1]), int(parts[2])
        if not 1 <= count <= _LONGEST_LIST:
            raise Refused(f"A list holds 1 to {_LONGEST_LIST:,} values.")
        if parts[3:] and first * last <= 0:
            raise Refused("A log-spaced list cannot reach or cross zero.")
        spaced = np.geomspace(first, last, count) if parts[3:] else np.linspace(first, last, count)
        return tuple(float(f"{value:.12g}") for value in spaced)


class OptionalQuantities(Quantities):
    optional = True


class Choice(Parameter[str]):
    """A procedure's parameter that is one of a few words. Users may type it in any case."""

    def __init__(
        self,
        description: str,
        choices: Iterable[str],
        default: str | None = None,
        *,
        automatic: str | None = None,
    ) -> None:
        # Plug-ins add to a catalogue after the parameter is declared.
        self._choices = choices if isinstance(choices, Catalogue) else tuple(map(str, choices))
        super().__init__(description, default, automatic=automatic)

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(self._choices)

    def convert(self, value: object) -> str | None:
        # `auto` means no value, unless it is one of the choices.
        if str(value).strip().lower() == "auto" and "auto" in map(str.lower, self.choices):
            return self.parse(value)
        return super().convert(value)

    def parse(self, value: object) -> str:
        word = str(value).strip()
        alike = [choice for choice in self.choices if choice.lower() == word.lower()]
        if word not in alike and len(alike) != 1:  # mV and MV differ only in their capitals
            raise unknown("choice", str(value), self.choices)
        return word if word in alike else alike[0]

    def allowed(self) -> str:
        return ", ".join(self.choices)


class OptionalChoice(Choice):
    optional = True


class Flag(Parameter[bool]):
    """A procedure's parameter that is true or false."""

    def parse(self, value: object) -> bool:
        word = str(value).strip().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise Refused(f"'{value}' is neither true nor false.")
        return word in ("true", "yes", "on", "1")

    def text(self, value: Any) -> str:
        return str(value).lower()

    def allowed(self) -> str:
        return "true, false"


class Text(Parameter[str]):
    def parse(self, value: object) -> str:
        return str(value)


class OptionalText(Parameter[str | None]):
    optional = True

    def parse(self, value: object) -> str:
        return str(value)


class TerminalVoltages(Parameter[dict[str, float] | None]):
    """Text such as `gate=1.5V`, or a mapping from terminal to voltage."""

    optional = True

    def parse(self, value: object) -> dict[str, float]:
        if not isinstance(value, Mapping):
            pairs = [item.partition("=") for item in str(value).split(",")]
            if not all(sign for _, sign, _ in pairs):
                raise Refused(f"'{value}' is not a list of TERMINAL=VOLTAGE, such as gate=1.5V.")
            value = {terminal.strip(): voltage for terminal, _, voltage in pairs}
            if len(value) < len(pairs):
                raise Refused("A terminal is named twice. Give each one voltage.")
        return {str(terminal): parse_quantity(voltage, "V") for terminal, voltage in value.items()}

    def text(self, value: Any) -> str:
        return ", ".join(f"{name}={format_quantity(v, 'V', 12)}" for name, v in value.items())
