"""Talking to KXCI: the two framings, the status byte, errors and getting back in step."""

import re
from collections.abc import Callable
from typing import Literal, TypeVar

from pymeasure.instruments import Instrument

from instruments.core.errors import InstrumentError
from instruments.k4200.replies import parse_error
from instruments.transport.link import Link

T = TypeVar("T")
Framing = Literal["ethernet", "gpib"]

_DATA_READY, _SYNTAX_ERROR, _BUSY = 1, 2, 16
_UNNAMED_ERROR = (-992, "KXCI command error; its window on the instrument names the command")
_MOST_STALE_REPLIES = 100
_NATIVE_MODEL = re.compile(r"KI4200A?\s.*")
_MODEL = re.compile(rf"{_NATIVE_MODEL.pattern}|.*(?<![\d.])4145(?![\dE]).*")
_OPTIONS = re.compile(r"(?:HP)?(?:SMU|PMU|CVU|VS|VM)(?:PA)?\d.*", re.DOTALL)


def number(value: float, digits: int = 6) -> str:
    """KXCI takes at most 12 characters."""
    return f"{value + 0.0:.{digits}G}"


def likely_framings(address: str) -> tuple[Framing, ...]:
    """No source says which HiSLIP has, and a VISA alias may stand for any address."""
    if address.upper().endswith("SOCKET"):
        return ("ethernet",)
    if "HISLIP" in address.upper():
        return "ethernet", "gpib"
    return ("gpib",) if "::" in address else ("gpib", "ethernet")


class CommandRejected(InstrumentError):
    """KXCI heard the command, and its replies are still in step."""


class Kxci(Instrument):
    """Built on pymeasure's Instrument, not its Keithley4200, which has only Ethernet and user
    mode, checks no errors and drops the status of each reading."""

    adapter: Link

    def __init__(self, link: Link) -> None:
        super().__init__(link, "Keithley 4200", includeSCPI=False)
        self.link = link
        self.modern = False  # has the :PMU: and :ERROR: commands of Clarius 1.13
        self.reacted = False  # a poll has shown it busy, done or refusing, since this was cleared
        self._rejected = False

    def use_framing(self, framing: Framing) -> None:
        self.ethernet = framing == "ethernet"
        # On GPIB a reply ends at EOI alone, as KCon may put line ends between its readings.
        self.link.write_termination = "\0" if self.ethernet else "\r\n"
        self.link.read_termination = "\0" if self.ethernet else ""

    def command(self, *commands: str) -> None:
        """Send each as a message of its own. That shows it arrived, not that it was accepted."""
        for command in commands:
            self.write(command)
            if self.ethernet and (reply := self.read().strip()) not in ("ACK", ""):
                raise self.link.garbled(reply)

    def send(self, *commands: str) -> None:
        """Send commands, then check once that all were accepted."""
        self.command(*commands)
        self.confirm("; ".join(commands))

    def confirm(self, doing: str) -> None:
        for code, text in self.errors():
            raise CommandRejected(f"The 4200 reported error {code} ({text}) after '{doing[:120]}'.")

    def fetch(self, query: str, parse: Callable[[str], T]) -> T:
        reply = self.ask(query).strip()
        try:
            return parse(reply)
        except ValueError:
            raise self.link.garbled(reply) from None

    def busy(self) -> bool:
        status = self.fetch("SP", int) if self.ethernet else self.link.status_byte()
        self._rejected |= bool(status & _SYNTAX_ERROR)  # a poll clears the bit
        self.reacted |= bool(status & (_DATA_READY | _SYNTAX_ERROR | _BUSY))
        return bool(status & _BUSY)

    def errors(self) -> list[tuple[int, str]]:
        """Take the last error, which is all that the 4200 keeps. Not while the PMU runs."""
        self.busy()
        rejected, self._rejected = self._rejected, False
        # A bad argument sets no status bit, so only this query shows it.
        found = self.fetch(":ERROR:LAST:GET", parse_error) if self.modern else []
        if found:
            self.command(":ERROR:LAST:CLEAR")
        return found or [_UNNAMED_ERROR] * rejected

    def interrupt(self, *commands: str) -> None:
        """Send commands although replies may be out of step. `resynchronise` must follow."""
        for command in commands:
            self.write(command)
            if self.ethernet:
                self.read()

    def resynchronise(self) -> tuple[str, str]:
        """Discard replies that are owed from before, and give those to ID and *OPT?.

        It takes two questions, because a stale reply may itself be the answer to one of them.
        """
        model = self._skip_to("ID", _MODEL)
        if "4200" not in model:  # KCon is set to imitate an HP 4145, which may know no *OPT?
            self.interrupt("EM 1,0")
            model = self._skip_to("ID", _NATIVE_MODEL)
        return model, self._skip_to("*OPT?", _OPTIONS)

    def _skip_to(self, query: str, answer: re.Pattern[str]) -> str:
        self.write(query)
        for _ in range(_MOST_STALE_REPLIES):
            reply = self.read().strip()
            if match := answer.search(reply):
                return match[0]
        raise self.link.garbled(reply)

    def close(self) -> None:
        self.link.close()
