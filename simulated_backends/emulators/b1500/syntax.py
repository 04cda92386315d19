"""FLEX commands: the table of handlers, and the numbers they take."""

import inspect
import math
import re
from collections.abc import Callable, Generator
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from simulated_backends.emulators.b1500.errors import require

Job = Generator[float, float, None]
"""Work that takes time. It yields the seconds it needs next, and is sent how many have passed."""

Handler = Callable[..., str | Job | None]
"""Takes the mainframe and the parameters. Gives a query's reply, or work to do, or nothing."""

_H = TypeVar("_H", bound=Handler)
_COMMAND = re.compile(r"\s*(\*?[A-Z]*\??)(.*)", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d+)?\s*")


class _Entry(NamedTuple):
    handler: Handler
    fixed: tuple[object, ...]
    whole: list[bool]  # which parameters are integers
    least: int
    most: float


_TABLE: dict[str, _Entry] = {}


def command(header: str, *fixed: object) -> Callable[[_H], _H]:
    """Register a handler, whose signature gives the parameters. `fixed` go before them."""

    def register(handler: _H) -> _H:
        given = list(inspect.signature(handler).parameters.values())[1 + len(fixed) :]
        named = [p for p in given if p.kind is not p.VAR_POSITIONAL]
        _TABLE[header] = _Entry(
            handler,
            fixed,
            whole=[p.annotation in (int, int | None) for p in given],
            least=sum(p.default is p.empty for p in named),
            most=len(given) if named == given else math.inf,
        )
        return handler

    return register


class Command(NamedTuple):
    header: str
    parameters: str

    @classmethod
    def parse(cls, text: str) -> "Command":
        match = _COMMAND.fullmatch(text.upper())
        assert match
        return cls(match[1], match[2].strip())

    def execute(self, mainframe: Any) -> str | Job | None:
        require(self.header in _TABLE, 100)
        entry = _TABLE[self.header]
        fields = self.parameters.split(",") if self.parameters else []
        require(all(_NUMBER.fullmatch(f) and math.isfinite(float(f)) for f in fields), 102)
        require(entry.least <= len(fields) <= entry.most, 103)
        values: list[float] = []
        for position, value in enumerate(map(float, fields)):
            whole = entry.whole[min(position, len(entry.whole) - 1)]
            require(not whole or value.is_integer())
            values.append(int(value) if whole else value)
        return entry.handler(mainframe, *entry.fixed, *values)


def truncate(value: float, step: float) -> float:
    """Excess digits are cut off, so 0.39999999999999997 lands one step below 0.4."""
    grid = Decimal(f"{step:g}")
    return float(Decimal(repr(value)) // grid * grid)


def on_grid(value: float, low: float, high: float, step: float, code: int = 120) -> float:
    require(low <= value <= high, code)
    return truncate(value, step)


def one_of(value: int, *choices: int) -> int:
    require(value in choices)
    return value
