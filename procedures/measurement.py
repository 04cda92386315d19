"""What measurements of a single device have in common."""

from collections.abc import Iterable

from instruments.errors import Refused
from instruments.requests import Bias, Request
from instruments.roles import Floats, Readings
from procedures.base import Procedure
from procedures.parameters import OptionalQuantity, TerminalVoltages
from procedures.streams import AMPERES, Column


class Measurement(Procedure):
    """Holds other terminals at a bias, and the sample at a temperature, around `measure_device`."""

    bias = TerminalVoltages(
        "Other terminals to hold and record, such as gate=1.5V", automatic="none"
    )
    temperature = OptionalQuantity(
        "Temperature to settle at first", "degC", minimum=-273.15, automatic="left as it is"
    )

    def requests(self) -> Iterable[Request]:
        """The plan, apart from the standing biases."""
        raise NotImplementedError

    def measure_device(self) -> None:
        raise NotImplementedError

    def needs(self) -> tuple[str, ...]:
        return self.roles + (("thermal",) if self.temperature is not None else ())

    def plan(self) -> Iterable[Request]:
        if self.temperature is not None:
            self.bench.thermal.check(self.temperature)
        yield from self.biases()
        for request in self.requests():
            for stress in request.stress():
                if stress.terminal in self.biased:
                    raise Refused(
                        f"{self.name} drives '{stress.terminal}', so bias cannot hold it too."
                    )
            yield request

    def acquire(self) -> None:
        if self.temperature is not None:
            self.progress(0, "settling the temperature")
            self.bench.thermal.settle(self.temperature)
            self.summary["temperature_degC"] = self.bench.thermal.temperature()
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

    def bias_columns(self) -> dict[str, Column]:
        return {f"{terminal}_current": AMPERES for terminal in self.biased}

    def bias_currents(self, block: Readings) -> dict[str, Floats]:
        return {f"{terminal}_current": block.current[terminal] for terminal in self.biased}
