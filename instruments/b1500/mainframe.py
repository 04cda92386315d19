"""The B1500A's mainframe: batched commands, the error queue, the selector and shutting down."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress

from pymeasure.instruments import Instrument

from instruments.b1500.modules import SMU_MODULES, SPGU, WGFMU, parse_modules
from instruments.b1500.wgfmu.library import WgfmuLibrary
from instruments.b1500.wgfmu.module import Wgfmu
from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.wiring import Terminal
from instruments.transport.link import Link

TO_SMU, TO_PULSER = 1, 2
SWEEP_ABORTED = 227
_SLOWEST_RESET = 20.0  # seconds; no source gives it
TEXT_FORMAT, BINARY_FORMAT = "FMT 21,1", "FMT 13,1"

_LINE_LENGTH = 254  # 256 with CR LF
_ERROR_QUEUE_DEPTH = 30
_RELAY_SETTLING = 0.03
_ERROR = re.compile(r'([+-]?\d+),\s*"(.*)"')
_INTERLOCK_ERRORS = (202, 310)


def number(value: float) -> str:
    """The B1500A cuts surplus digits off, so 0.39999999999999997 would land a step low."""
    return f"{value:.8g}"


class B1500(Instrument):
    """Built on pymeasure's Instrument, not its AgilentB1500, whose pulse timing loses digits
    and whose parser drops the status of each reading."""

    adapter: Link

    def __init__(
        self,
        link: Link,
        clock: Clock,
        line_frequency: float = 50.0,
        uses_wgfmu: bool = False,
    ) -> None:
        super().__init__(link, "Keysight B1500A", includeSCPI=False)
        link.write_termination = "\r\n"
        self.link = link
        self.clock = clock
        self.line_frequency = line_frequency
        self.enabled: list[int] = []  # in the order that they came on
        self._routes: dict[int, int] = {}
        self._forced: dict[int, tuple[float, float]] = {}  # each SMU's voltage and compliance
        self._prepared = False
        self.identity = self._identify()
        self.modules = self._discover_modules()
        self.wgfmu: Wgfmu | None = None
        if uses_wgfmu and WGFMU in self.modules.values():
            self.wgfmu = Wgfmu(WgfmuLibrary(link, self.errors), clock)
        self.make_safe()
        self.write("*RST")
        with link.allowing(_SLOWEST_RESET):
            self.errors()
        if self.wgfmu:
            self.wgfmu.initialise()  # nothing says what *RST does to it

    def _identify(self) -> str:
        self.write("AB")  # a dead process may have left a sweep running, and its replies waiting
        self.write("BC")
        try:
            identity = self.ask("*IDN?")
        except InstrumentError:
            self.link.device_clear()
            identity = self.ask("*IDN?")
        if "B1500" not in identity:
            raise InstrumentError(
                f"{self.link.address} is '{identity}', not a B1500A. Correct the bench file."
            )
        return str(identity)

    def _discover_modules(self) -> dict[int, str]:
        if (modules := parse_modules(reply := self.ask("UNT?"))) is None:
            raise self.link.garbled(reply)
        return modules

    def send(self, *commands: str, tolerated: Container[int] = ()) -> None:
        """Send commands in as few lines as they fit, then check the error queue once."""
        if not self._prepared:
            self.write(TEXT_FORMAT)  # must stand alone
            commands = ("CM 0", *commands)  # self-calibration puts spikes on the terminals
            self._prepared = True
        for line in _lines(commands):
            self.write(line)
        if unexpected := [error for error in self.errors() if error[0] not in tolerated]:
            raise InstrumentError(
                f"{_explain(unexpected)} It had been sent '{';'.join(commands)[:120]}'."
            )

    def abort_and_explain(self) -> str:
        """What the error queue says about data that did not come, if it can be reached."""
        with suppress(InstrumentError):
            self.write("AB")
            self.write("BC")
            return _explain([error for error in self.errors() if error[0] != SWEEP_ABORTED])
        return ""

    def errors(self) -> list[tuple[int, str]]:
        """Empty the error queue."""
        found = []
        for _ in range(_ERROR_QUEUE_DEPTH + 1):
            reply = self.ask("ERRX?")
            if (match := _ERROR.fullmatch(reply.strip())) is None:
                raise self.link.garbled(reply)
            if int(match[1]) == 0:
                break
            found.append((int(match[1]), match[2]))
        return found

    def enabling(self, channel: int) -> list[str]:
        """The command, if one is needed, that closes a channel's output switch at 0 V."""
        if channel in self.enabled:
            return []
        self.enabled.append(channel)
        return [f"CN {channel}"]

    def disabling(self, channel: int) -> list[str]:
        if channel not in self.enabled:
            return []
        self.enabled.remove(channel)
        return [f"CL {channel}"]

    def forcing(self, channel: int, voltage: float, compliance: float) -> list[str]:
        self._forced[channel] = voltage, compliance
        return [*self.enabling(channel), f"DV {channel},0,{number(voltage)},{number(compliance)}"]

    def resuming(self, channel: int) -> list[str]:
        """On at 0 V, with the compliance that it had."""
        return self.forcing(channel, 0.0, self._forced[channel][1])

    def biased(self, terminal: Terminal) -> bool:
        return terminal.smu in self.enabled and self._forced[terminal.smu][0] != 0

    def route(self, terminals: list[Terminal], state: int) -> None:
        """Move the selector ports of these terminals, whose sources must be at 0 V.

        RSUs all go back to their SMUs together. The WGFMU takes them again when it plays.
        """
        if self.wgfmu:
            self.wgfmu.release()
        ports = [each.selector for each in terminals if each.selector is not None]
        moves = [port for port in ports if self._routes.get(port) != state]
        if moves:
            self.send("ERMOD 1", *(f"ERSSP {port},{state}" for port in moves))
            self._routes |= dict.fromkeys(moves, state)
            self.clock.sleep(_RELAY_SETTLING)

    def pulses_running(self) -> bool:
        reply = self.ask("SPST?")
        if reply.strip().lstrip("+") not in ("0", "1"):
            raise self.link.garbled(reply)
        return bool(int(reply))

    def make_safe(self) -> None:
        # Channels go to 0 V in the reverse of the order that they came on, so the gate is last.
        smus = [str(ch) for ch in reversed(self.enabled) if self.modules.get(ch) in SMU_MODULES]
        self.enabled, self._routes, self._prepared = [], {}, False

        def turn_off(cleared: bool) -> None:
            try:
                if self.wgfmu:
                    self.wgfmu.turn_off(new_session=cleared)
            finally:
                self._turn_off([] if cleared else smus)

        self.link.insist(turn_off)

    def _turn_off(self, smus: list[str]) -> None:
        has_spgu = SPGU in self.modules.values()
        self.write("AB")
        # AB leaves DC bias on, and DZ does not stop the pulse generator.
        for command in ["SPP"] * has_spgu + [f"DZ {','.join(smus)}".strip(), "CL", "BC"]:
            self.write(command)
        state = self.ask("LOP?")
        if not re.fullmatch(r"LOP\s*00(,00){9}", state) or (has_spgu and self.pulses_running()):
            raise InstrumentError(f"The B1500A still reports an output on ({state}).")
        with suppress(InstrumentError):
            self.errors()  # an aborted sweep leaves one behind

    def close(self) -> None:
        self.link.close()


def _explain(errors: list[tuple[int, str]]) -> str:
    sentences = [f"The B1500A reported error {code} ({text})." for code, text in errors]
    if any(code in _INTERLOCK_ERRORS for code, _ in errors):
        sentences.append("Close the interlock.")
    return " ".join(sentences)


def _lines(commands: tuple[str, ...]) -> Iterator[str]:
    line = ""
    for command in commands:
        if line and len(line) + 1 + len(command) > _LINE_LENGTH:
            yield line
            line = ""
        line = f"{line};{command}" if line else command
    if line:
        yield line
