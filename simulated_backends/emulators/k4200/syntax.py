"""KXCI commands: the table of handlers, the arguments they take, and numbers in replies."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NewType, TypeVar

from simulated_backends.emulators.k4200.errors import KxciError, require

Name = NewType("Name", str)
"""An argument in single quotes. A plain `str` argument has none."""

Handler = Callable[..., str | None]
"""Takes the mainframe and the arguments. Gives a query's reply."""

_H = TypeVar("_H", bound=Handler)
_K = TypeVar("_K")
_V = TypeVar("_V")
_CHAINED = re.compile(r"(?:\([^()]*\)|[^;])+")  # a semicolon in brackets separates nothing
_COMMAND = re.compile(r"([:*][A-Z:]+\??|[A-Z]{2}|)(.*)", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([Ee][+-]?\d+)?")
_NAME = re.compile(r"'\w{1,6}'")
_LONGEST_NUMBER = 12


class KxciCommand(NamedTuple):
    handler: Handler
    fixed: tuple[object, ...]
    page: str | None
    signature: inspect.Signature

    @property
    def query(self) -> bool:
        return self.signature.return_annotation is str

    def call(self, mainframe: Any, arguments: str) -> str | None:
        fields = [field.strip() for field in arguments.split(",")] if arguments else []
        try:
            self.signature.bind(mainframe, *self.fixed, *fields)
        except TypeError:
            raise KxciError from None
        kinds = [p.annotation for p in self.signature.parameters.values()][1 + len(self.fixed) :]
        values = [_convert(field, kinds[min(n, len(kinds) - 1)]) for n, field in enumerate(fields)]
        return self.handler(mainframe, *self.fixed, *values)


TABLE: dict[str, KxciCommand] = {}


def command(header: str, *fixed: object, page: str | None = None) -> Callable[[_H], _H]:
    """Register a handler, whose signature gives the arguments. `fixed` go before them."""

    def register(handler: _H) -> _H:
        TABLE[header] = KxciCommand(handler, fixed, page, inspect.signature(handler))
        return handler

    return register


def split(message: str) -> list[tuple[str, str]]:
    """The header and the arguments of each command in a chain."""
    matches = (_COMMAND.fullmatch(text.strip()) for text in _CHAINED.findall(message))
    return [(match[1], match[2].strip()) for match in matches if match and match[0]]


def _convert(field: str, kind: object) -> str | float:
    if kind is str:
        return field
    if kind is Name:
        require(_NAME.fullmatch(field))
        return field[1:-1]
    require(len(field) <= _LONGEST_NUMBER and _NUMBER.fullmatch(field))
    require(math.isfinite(value := float(field)))
    if kind is int:
        require(value.is_integer())
        return int(value)
    return value


def within(value: float, low: float, high: float) -> float:
    require(low <= value <= high)
    return value


def one_of(value: _K, choices: Iterable[_K]) -> _K:
    require(value in choices)
    return value


def look_up(table: Mapping[_K, _V], key: _K) -> _V:
    return table[one_of(key, table)]


def covering(ranges: Iterable[float], value: float, reach: float = 1.0) -> float:
    """The first of some rising ranges that holds `value`."""
    for full_scale in ranges:
        if abs(value) <= full_scale * reach * (1 + 1e-9):
            return full_scale
    raise KxciError


def engineering(value: float, digits: int) -> str:
    """The exponent is a multiple of 3, and a blank stands for a plus sign."""
    mantissa, power = f"{value + 0.0:.{digits - 1}e}".split("e")
    shift = int(power) % 3
    return f"{float(mantissa) * 10**shift: .{digits - 1 - shift}f}E{int(power) - shift:+03d}"


def staircase(start: float, stop: float, step: float, most: int) -> list[float]:
    """Whole steps towards `stop`, ending on the one nearest to it."""
    if start == stop:
        return [start]
    require(step and (steps := abs((stop - start) / step)) + 0.5 < most)
    return [start + math.copysign(n * step, stop - start) for n in range(int(steps + 1.5))]
