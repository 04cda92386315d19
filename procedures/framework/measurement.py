"""What measurements of a single device have in common."""

from collections.abc import Iterable
from contextlib import nullcontext

from instruments.core.errors import Refused
from instruments.core.requests import Bias, Request
from instruments.core.roles import Floats, Readings
from procedures.framework.parameters import OptionalText, TerminalVoltages
from procedures.framework.settling import AtTemperature
from procedures.framework.streams import AMPERES, Column


class Measurement(AtTemperature):
    """The base class of a procedure that measures one device.

    A subclass writes `requests` and `measure_device`. It gets the parameters `bias`, `temperature`
    and `cell`, which hold other terminals, settle the sample and choose a cell of an array.
    """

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
            for stress in request.stress():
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
        limits = self.bench.limiter.limits
        return [
            Bias(name, volts, limits(name).current) for name, volts in (self.bias or {}).items()
        ]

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
