"""The Keysight B1500A."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from instruments.bench import Bench
from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.core.settings import Settings
from instruments.core.wiring import Terminal
from instruments.transport.link import BusSession, Link
from labctl.benches.driver_spec import (
    Channels,
    EmulatedSetup,
    Finding,
    ServingDetails,
    Survey,
    Terminals,
)
from labctl.benches.specs.analysers import AnalyserSpec
from labctl.benches.specs.wgfmu_checks import examine_channels, examine_pulsed_current
from simulated_backends.emulators.base import Emulator

_STARTER_TERMINALS = """\
# smu is the slot number, which `labctl doctor` lists. It need not be EasyEXPERT's SMU number.
top = { smu = 3 }
# With an HV-SPGU in slot 1, and port 0 of a 16440A selector:
# top = { smu = 3, pulser = 101, selector = 0 }
# With a WGFMU in slot 1, and wgfmu = { slots = [1] } in the table above:
# top = { smu = 3, pulser = 101 }
# bottom = { smu = 4, pulser = 102 }
bottom = { smu = 4 }"""


class WgfmuTable(Settings):
    slots: tuple[Annotated[int, Field(ge=1, le=10)], ...] = Field(min_length=1, max_length=5)
    library: str = "wgfmu.dll"
    current_sign: Literal[1, -1] = 1  # 1 if the library counts current out of a channel as positive


class B1500Spec(AnalyserSpec):
    model = "b1500"
    title = "Keysight B1500A"
    identity = r"B1500"
    roles = ("smu", "pulser", "digitiser", "sequencer", "impedance")
    advice = "Close EasyEXPERT, but leave its Start EasyEXPERT window open."
    needs_for: ClassVar = {
        "pulser": "an HV-SPGU or a WGFMU",
        "digitiser": "a WGFMU",
        "sequencer": "a WGFMU",
        "impedance": "an MFCMU",
    }
    smu_numbering = "Each goes by its slot, which need not be EasyEXPERT's SMU number."
    starter_terminals = _STARTER_TERMINALS

    wgfmu: WgfmuTable | None = None

    def has_direct_pulses(self) -> bool:
        return self.wgfmu is not None

    def open_session(self, visa_library: str) -> BusSession:
        from instruments.b1500.wgfmu.binding import SessionWithLibrary

        bus = super().open_session(visa_library)
        return SessionWithLibrary(bus, self.wgfmu.library) if self.wgfmu else bus

    def connect(self, link: Link, clock: Clock, terminals: Terminals, roles: Roles) -> Instrument:
        from instruments.b1500 import B1500, check_wiring, fill_roles

        mainframe = B1500(link, clock, self.line_frequency, self.wgfmu is not None)
        check_wiring(mainframe.modules, terminals, self.wgfmu.slots if self.wgfmu else ())
        if mainframe.wgfmu and self.wgfmu:
            mainframe.wgfmu.current_sign = self.wgfmu.current_sign
        fill_roles(roles, mainframe, terminals, self.binary)
        return mainframe

    def examine(self, driver: Any) -> Iterator[Finding]:
        if self.wgfmu:
            yield examine_channels(driver.wgfmu.library.channels(), self.wgfmu.slots)

    def examine_resistor(self, bench: Bench, ohms: float, voltage: float) -> Iterator[Finding]:
        drive = bench.layout.terminals[bench.profile.drive]
        if self.wgfmu and drive.pulser and bench.has("digitiser"):
            yield from examine_pulsed_current(bench, ohms, voltage, self.wgfmu.current_sign)

    def survey(self, link: Link, identity: str) -> Survey:
        from instruments.b1500.modules import CMU, SMU_MODULES, SPGU, WGFMU, parse_modules

        link.write("UNT?")
        if (slots := parse_modules(reply := link.read())) is None:
            raise link.garbled(reply)
        additions: dict[str, dict[str, Channels]] = {}
        for slot, module in slots.items():
            if module == SPGU:
                channels = {"pulser": 100 * slot + 1, "selector": 0}
                additions.setdefault(
                    "With pulses, on port 0 of a 16440A selector", {"top": channels}
                )
            elif module == CMU:
                sides: dict[str, Channels] = {"top": {"cmu": "high"}, "bottom": {"cmu": "low"}}
                additions["With the capacitance unit too"] = sides
        options = {}
        if fast := [slot for slot, module in slots.items() if module == WGFMU]:
            purpose = "With the WGFMU's RSUs"
            options[purpose] = {"wgfmu": {"slots": fast}}
            first = 100 * fast[0] + 1
            additions[purpose] = {"top": {"pulser": first}, "bottom": {"pulser": first + 1}}
        smus = tuple(slot for slot, module in slots.items() if module in SMU_MODULES)
        modules = {f"slot {slot}": module for slot, module in slots.items()}
        return Survey(modules, smus, additions, options=options)

    def emulate(self, setup: EmulatedSetup) -> Emulator:
        from simulated_backends.emulators.b1500 import B1500Emulator
        from simulated_backends.emulators.wgfmu import B1500WithWgfmu

        terminals, modules = setup.terminals.values(), self._modules(setup.terminals)
        if any(each.cmu for each in terminals):
            modules[self._cmu_slot(setup.terminals)] = "B1520A"
        if self.wgfmu:
            rsus = {each.pulser: each.smu for each in terminals if each.pulser and each.smu}
            return B1500WithWgfmu(setup.circuit, setup.clock, setup.rng, modules, rsus)
        selectors = {
            each.selector: (each.smu, each.pulser)
            for each in terminals
            if each.selector is not None and each.smu and each.pulser
        }
        return B1500Emulator(setup.circuit, setup.clock, setup.rng, modules, selectors)

    def ports(self, terminal: Terminal, terminals: Terminals) -> tuple[str, str, str]:
        cmu = f"b1500.{self._cmu_slot(terminals)}{'.low' if terminal.cmu == 'low' else ''}"
        return f"b1500.{terminal.smu}", f"b1500.{terminal.pulser}", cmu

    def serving(self, terminals: Terminals) -> ServingDetails:
        """It has no socket of its own: it must be told when its client reads. And a client that
        knows nothing of selectors would measure an open circuit."""
        ports = (each.selector for each in terminals.values() if each.selector is not None)
        return ServingDetails(False, first_messages=tuple(f"ERMOD 1;ERSSP {n},1" for n in ports))

    def _modules(self, terminals: Terminals) -> dict[int, str]:
        modules = {each.pulser // 100: "B1525A" for each in terminals.values() if each.pulser}
        modules |= dict.fromkeys(self.wgfmu.slots if self.wgfmu else (), "B1530A")
        return modules | {each.smu: "B1517A" for each in terminals.values() if each.smu}

    def _cmu_slot(self, terminals: Terminals) -> int:
        return max(set(range(1, 11)) - self._modules(terminals).keys(), default=10)
