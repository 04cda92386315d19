"""What measurements of a single device have in common."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Bias, Request
from instruments.core.roles import Floats, Readings
from procedures.framework.parameters import OptionalText, TerminalVoltages
from procedures.framework.presentation import Presentation
from procedures.framework.settling import AtTemperature
from procedures.framework.streams import AMPERES, Column


class Measurement(AtTemperature):
    """The base class of a procedure that measures one device.

    A subclass writes `requests` and `measure_device`. It gets the parameters `bias`, `temperature`
    and `cell`, which hold other terminals, settle the sample and choose a cell of an array.
    """

    presentation = Presentation(applies={"gate": ("bias",), "array": ("cell",)})

    # Otherwise a select transistor's gate is held at the profile's voltage for the whole run.
    sets_own_gate: ClassVar[bool] = False

    bias = TerminalVoltages(
        "Other terminals to hold and record, such as gate=1.5V", automatic="none"
    )
    cell = OptionalText(
        "Cell of an array behind a matrix: its number, or row,column, from 0", automatic="none"
    )

    def requests(self) -> Iterable[Request]:
        """List requests that cover the worst of the run, apart from the standing biases."""
        raise NotImplementedError

    def measure_device(self) -> None:
        """Do the work, once the temperature and the biases are set."""
        raise NotImplementedError

    def plan(self) -> Iterable[Request]:
        self.cell_number()
        yield from super().plan()
        yield from self.biases()
        for request in self.requests():
            for stress in request.stress() if self.biased else ():
                if stress.terminal in self.biased:
                    raise Refused(
                        f"{self.name} drives '{stress.terminal}', so bias cannot hold it too."
                    )
            yield request

    def perform(self) -> None:
        cell = self.cell_number()
        with nullcontext() if cell is None else self.bench.selecting(cell):
            super().perform()

    def acquire(self) -> None:
        self.reach_temperature()
        with self.bench.holding(*self.biases()):
            self.measure_device()

    @property
    def biased(self) -> tuple[str, ...]:
        return tuple(self.bias or ())

    def biases(self) -> list[Bias]:
        return self._as_biases(self._standing_gate() | dict(self.bias or {}))

    def gate_biases(self, operation: str) -> list[Bias]:
        """`held_for`, as biases for `bench.holding` and for a plan."""
        return self._as_biases(self.held_for(operation))

    def _as_biases(self, levels: dict[str, float]) -> list[Bias]:
        limits = self.bench.limiter.limits
        return [Bias(name, volts, limits(name).current) for name, volts in levels.items()]

    def _standing_gate(self) -> dict[str, float]:
        """A run that could set the cell gets the set gate, which limits its current."""
        profile = self.bench.profile
        if self.sets_own_gate or not profile.select_gate or not profile.held_for("read"):
            return {}
        stresses = [stress for request in self.requests() for stress in request.stress()]
        if any(stress.terminal == profile.gate for stress in stresses):
            return {}
        harmless = max(abs(profile.read.voltage or 0.0), profile.dc_disturb_limit or 0.0)
        levels = (level for stress in stresses for level in (stress.low, stress.high))
        ways = {profile.way_of(level) for level in levels if abs(level) > harmless}
        return self.held_for(max(ways, default="read"))  # "set" sorts after "reset"

    def held_for(self, operation: str) -> dict[str, float]:
        """The gate's voltage during "read", "set", "reset" or "forming", if it has one.

        A parameter such as `set_gate` comes first, then `bias`, and then the device's profile.
        """
        gate, volts = self.bench.profile.gate, getattr(self, f"{operation}_gate", None)
        if volts is None:
            return {} if gate in self.biased else self.bench.profile.held_for(operation)
        if gate is None:
            raise Refused(f"{operation}_gate needs a device with a gate. Leave it out.")
        return {gate: volts}

    def bias_columns(self) -> dict[str, Column]:
        return {f"{terminal}_current": AMPERES for terminal in self.biased}

    def bias_currents(self, block: Readings) -> dict[str, Floats]:
        return {f"{terminal}_current": block.current[terminal] for terminal in self.biased}

    def cell_number(self) -> int | None:
        if self.cell is None:
            if self.bench.layout.array:
                raise Refused(
                    f"{self.name} measures one device, and this bench holds an array. Choose a "
                    "cell, as in cell=0 or cell=2,5."
                )
            return None
        return self.bench.cell_number(self.cell)
