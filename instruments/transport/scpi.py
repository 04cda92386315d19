"""What the drivers of line-based instruments share: identity, checked replies and errors."""

import math
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import ClassVar, TypeVar

from pymeasure.instruments import Instrument

from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, Refused
from instruments.transport.link import Link

T = TypeVar("T")

_DEEPEST_ERROR_QUEUE = 128
_MOST_STALE_REPLIES = 4
_INFINITY = 9.9e37  # as SCPI writes it; 9.91e37 is its NaN


def finite(reply: str) -> float:
    if not abs(value := float(reply)) < _INFINITY:
        raise ValueError(reply)
    return value


def whole(reply: str) -> int:
    """Instruments write whole numbers as `+1000` and as `1.00000e+03`."""
    if not (value := float(reply)).is_integer():
        raise ValueError(reply)
    return int(value)


def _code_and_text(reply: str) -> tuple[int, str]:
    code, text = reply.split(",", 1)
    if not text.endswith('"'):
        raise ValueError(reply)
    return whole(code), text.strip(' "')


def tsp_error(reply: str) -> tuple[int, str]:
    """An entry of the error queue of a Keithley that speaks Lua."""
    code, text, *_ = reply.split("\t")
    return whole(code), text


class ScpiInstrument(Instrument):
    """The base class of a driver for an instrument that answers line by line.

    Set `title` and `identity_pattern`, and talk with `send`, `query` and `configure`. After an
    exchange that fails, the next one first discards whatever is still on its way.
    Instruments that do not speak SCPI share its `*IDN?`, and have their own `errors`.
    """

    title: ClassVar[str]
    identity_pattern: ClassVar[str]
    adapter: Link

    def __init__(self, link: Link, clock: Clock) -> None:
        if missing := [each for each in ("title", "identity_pattern") if not hasattr(self, each)]:
            raise Refused(f"The driver {type(self).__name__} must set {' and '.join(missing)}.")
        super().__init__(link, self.title, includeSCPI=False)
        self.link = link
        self.clock = clock
        self._in_step = True
        self.identity = self._identify()

    def send(self, *messages: str) -> None:
        with self.exchange():
            for message in messages:
                self.write(message)

    def query(self, message: str, parse: Callable[[str], T]) -> T:
        """`parse` raises ValueError for a reply that does not fit the question."""
        with self.exchange():
            reply = self.ask(message)
            try:
                return parse(reply.strip())
            except ValueError:
                raise self.link.garbled(reply) from None

    def configure(self, settings: Mapping[str, str | float]) -> None:
        """Send settings in order, and read each back. Words are written as `NORMal`."""
        self.send(*(f"{header} {value}" for header, value in settings.items()))
        self.confirm(settings)

    def confirm(self, settings: Mapping[str, str | float]) -> None:
        for header, wanted in settings.items():
            if isinstance(wanted, str):
                found: str | float = self.query(f"{header}?", str.upper)
                agrees = found in (wanted.upper(), re.sub("[a-z]", "", wanted))
            else:
                found = self.query(f"{header}?", finite)
                agrees = math.isclose(found, wanted, rel_tol=1e-6)
            if not agrees:
                self.raise_errors(f"setting {header} to {wanted}")
                raise InstrumentError(
                    f"The {self.title} has {header} at {found}, though it was set to {wanted}. "
                    "Check that nobody else is using it, at its panel or over the bus."
                )

    def errors(self) -> list[tuple[int, str]]:
        """Empty the error queue."""
        found = []
        for _ in range(_DEEPEST_ERROR_QUEUE):
            code, text = self._next_error()
            if code == 0:
                break
            found.append((code, text))
        return found

    def raise_errors(self, doing: str, tolerated: Container[int] = ()) -> None:
        if found := [error for error in self.errors() if error[0] not in tolerated]:
            listed = ", ".join(f"{code} ({text})" for code, text in found[:3])
            raise InstrumentError(
                f"The {self.title} reported error {listed} while {doing}. "
                "Look the number up in its manual."
            )

    def close(self) -> None:
        self.link.close()

    @contextmanager
    def exchange(self) -> Iterator[None]:
        if not self._in_step:
            self._resynchronise()
        self._in_step = False
        yield
        self._in_step = True

    def _next_error(self) -> tuple[int, str]:
        return self.query(":SYST:ERR?", _code_and_text)

    def _identify(self) -> str:
        with suppress(InstrumentError):
            if re.search(self.identity_pattern, identity := self.ask("*IDN?"), re.IGNORECASE):
                return str(identity).strip()
        self.link.device_clear()  # a dead process may have left it busy, or a reply waiting
        identity = self.ask("*IDN?")
        if not re.search(self.identity_pattern, identity, re.IGNORECASE):
            raise InstrumentError(
                f"{self.link.address} is '{identity[:80]}', not a {self.title}. "
                "Correct the bench file."
            )
        return str(identity).strip()

    def _resynchronise(self) -> None:
        self.link.reopen()  # a raw socket has no device clear
        self.link.device_clear()
        self.write("*IDN?")
        for _ in range(_MOST_STALE_REPLIES):
            if (reply := self.read()).strip() == self.identity:
                break
        else:
            raise self.link.garbled(reply)
        self._in_step = True
        self._forget_errors()

    def _forget_errors(self) -> None:
        """Those of an earlier program or a broken exchange say nothing about the next one."""
        self.send("*CLS")
