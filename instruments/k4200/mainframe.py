"""The 4200's mainframe: identity, standing biases, the RPMs and shutting down."""

from collections.abc import Iterable
from contextlib import suppress

from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError
from instruments.core.requests import Bias
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import Framing, Kxci, likely_framings, number
from instruments.k4200.loaded_test import LoadedTest, SentSettings
from instruments.k4200.modules import parse_options, rpm_name
from instruments.k4200.replies import parse_version
from instruments.transport.link import Link

TO_PULSER, TO_CVU, TO_SMU = 0, 1, 2

_FIRST_WITH_PMU_COMMANDS = (1, 13)
_RELAY_SETTLING = 0.02
_ABORT_TIME = 3.0
_ABORT_POLL = 0.02


class K4200(Kxci):
    """No setting can be read back, so this object is the record of what is on and routed."""

    def __init__(
        self,
        link: Link,
        clock: Clock,
        line_frequency: float = 50.0,
        *,
        framing: Framing | None = None,
        most_readings: int = 4096,
        long_captures: bool = False,
    ) -> None:
        super().__init__(link)
        self.clock = clock
        self.line_frequency = line_frequency
        self.most_readings = most_readings  # in one test of the SMUs
        self.long_captures = long_captures
        self.biases: dict[int, Bias] = {}  # by SMU, in the order that they came on
        self.pulsers_on: set[int] = set()
        self.pulse_test = LoadedTest(())
        self.testing = True  # a dead process may have left anything running
        self._routes: dict[int, int] = {}
        self.smu_settings = SentSettings()
        model, options = self._first_contact(
            [framing] if framing else likely_framings(link.address)
        )
        self.cards = parse_options(options)
        self.modules = self.cards.names
        self.identity, self.software, self.modern = self._identify(model)
        self.make_safe()
        self.send("*RST")

    def _first_contact(self, framings: Iterable[Framing]) -> tuple[str, str]:
        for framing in framings:
            self.use_framing(framing)
            with suppress(InstrumentError):
                return self._introduce()
            try:
                self.link.device_clear()
                return self._introduce()
            except InstrumentError as error:
                failure = error
        raise InstrumentError(
            f"{self.link.address} is not a Keithley 4200, or KXCI is not running on it. "
            f"Close Clarius and start KXCI, or correct the bench file. ({failure})"
        ) from failure

    def _introduce(self) -> tuple[str, str]:
        self.interrupt(":PMU:ABORT")  # while the PMU runs, even ID gets no answer
        return self.resynchronise()

    def _identify(self, model: str) -> tuple[str, str, bool]:
        """The 4200-SCS's KTEI is past version 5, and may not know *IDN?."""
        major, minor = self.fetch("ID", parse_version)
        if "4200A" not in model and major > 5:
            return model, f"KTEI {major}.{minor}", False
        identity, version = self.fetch("*IDN?", lambda reply: (reply, parse_version(reply)))
        return identity, f"Clarius {version[0]}.{version[1]}", version >= _FIRST_WITH_PMU_COMMANDS

    def forcing(self, smu: int, bias: Bias) -> str:
        """The user-mode command for a bias, which from now on counts as standing."""
        self.biases[smu] = bias
        return f"DV{smu},0,{number(bias.voltage)},{number(bias.compliance)}"

    def biased(self, terminal: Terminal) -> bool:
        return terminal.smu in self.biases and self.biases[terminal.smu].voltage != 0

    def route(self, terminals: Iterable[Terminal], target: int) -> None:
        """Switch the RPMs of these terminals, at 0 V. An SMU that is switched out stays at 0 V."""
        moves = {
            each.pulser: each
            for each in terminals
            if each.pulser in self.cards.rpms and self._routes.get(each.pulser) != target
        }
        if not moves:
            return
        live = [each.smu for each in moves.values() if each.smu and self.biased(each)]
        pulsers = sorted(self.pulsers_on & moves.keys())
        if quieting := [*self._zeroing(live), *map(self._pulser_off, pulsers)]:
            self.send(*quieting)
        self.pulsers_on -= moves.keys()
        self.pulse_test = LoadedTest(())
        self._routes |= dict.fromkeys(moves, target)
        self.send(*self._routing(moves))
        self.clock.sleep(_RELAY_SETTLING)

    def restating_routes(self) -> list[str]:
        return self._routing(self._routes)

    def _routing(self, channels: Iterable[int]) -> list[str]:
        routes = [f"{rpm_name(channel)}, {self._routes[channel]}" for channel in channels]
        if self.modern:
            return [f":PMU:RPM:CONFIGURE {route}" for route in routes]
        return ["SS", *(f"RP {route}" for route in routes)]

    def _zeroing(self, smus: list[int]) -> list[str]:
        zeros = {n: Bias(self.biases[n].terminal, 0.0, self.biases[n].compliance) for n in smus}
        return ["US", *(self.forcing(smu, bias) for smu, bias in zeros.items())] if smus else []

    def _pulser_off(self, channel: int) -> str:
        return f":PMU:OUTPUT:STATE {channel}, 0" if self.modern else f"PO {channel}, 0, 0"

    def pulses_running(self) -> bool:
        return self.fetch(":PMU:TEST:STATUS?", ("0", "1").index) == 1

    def make_safe(self) -> None:
        stopping, turning_off = self._stopping(), self._turning_off()
        self._routes, self.smu_settings, self.pulse_test = {}, SentSettings(), LoadedTest(())

        def turn_off(cleared: bool) -> None:
            self._stop(stopping if self.testing or cleared else [])
            if not (self.modern and self.cards.pulse_channels):
                self.send(*turning_off)
                return
            self.command(*turning_off)
            # The PMU may want INIT first. That may move the RPMs, so it waits until SMUs are off.
            if self.errors():
                self.send(":PMU:INIT 1", *turning_off)

        try:
            self.link.insist(turn_off)
        except InstrumentError:
            with suppress(InstrumentError):  # it may still hear, though it cannot answer
                for command in (*stopping, *turning_off):
                    self.write(command)
            raise
        self.biases, self.pulsers_on = {}, set()
        self.testing = False

    def _stopping(self) -> list[str]:
        channels = self.cards.pulse_channels
        pulses = [":PMU:ABORT"] * bool(channels) if self.modern else [f"PH {n}" for n in channels]
        return [*pulses, "MD", "ME4", *[":CVU:TEST:ABORT"] * self.cards.cvu]

    def _turning_off(self) -> list[str]:
        # SMUs go to 0 V in the reverse of the order that they came on, so the gate is last.
        on = list(reversed(self.biases))
        smus = dict.fromkeys([*on, *self.cards.smus])
        return [
            *map(self._pulser_off, self.cards.pulse_channels),
            *[":CVU:DCV 0", ":CVU:RESET"] * self.cards.cvu,
            *(self._zeroing(on) or ["US"]),
            *(f"DV{smu}" for smu in smus),
            "BC",
        ]

    def _stop(self, commands: list[str]) -> None:
        self.interrupt(*commands)
        self.resynchronise()
        deadline = self.clock.now() + _ABORT_TIME
        has_status = self.modern and self.cards.pulse_channels
        while (has_status and self.pulses_running()) or self.busy():
            if self.clock.now() > deadline:
                raise InstrumentError("The 4200 is still running a test that it was told to stop.")
            self.clock.wait(_ABORT_POLL)
        self.errors()  # left by the failure, by an earlier program or by stopping an idle card
