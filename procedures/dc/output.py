from collections.abc import Iterable
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Bias, Request, Sweep
from procedures.framework.gated import GatedMeasurement
from procedures.framework.parameters import Count, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, STATUS, TIME, VOLTS, Plot, Streams


class OutputCurves(GatedMeasurement):
    """Drain current against drain voltage, at each of several gate voltages."""

    name: ClassVar[str] = "output"
    presentation = Presentation(
        "Output curves",
        "Transistors and impedance",
        common=("gate_voltages", "start", "stop", "points"),
    )
    analyses = ("output",)
    plots = (
        Plot("Output curves", "output", "drain_voltage", ("drain_current",), split="gate_voltage"),
    )

    gate_voltages = Quantities(
        "Gate voltage of each curve", "V", automatic="five, from 0 V to device.set.voltage"
    )
    start = Quantity("Drain voltage at the start", "V", 0)
    stop = Quantity("Drain voltage at the end", "V", automatic="the highest gate voltage")
    points = Count("Points from start to stop", 41, minimum=2)
    hold = Quantity("Wait at each gate voltage before its sweep", "s", "5 s", minimum=0)
    delay = Quantity("Wait at each level before its reading", "s", "0.5 s", minimum=0)
    integration = Quantity("Integration time of a reading", "s", "1 ms", positive=True)

    def complete(self) -> None:
        super().complete()
        given = self.values()
        if given["gate_voltages"] is None:
            self.gate_voltages = f"0:{self.bench.profile.need('set.voltage')}:5"
        if given["stop"] is None:
            self.stop = max(self.gate_voltages, key=abs)

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "drain_voltage": VOLTS,
            "gate_voltage": VOLTS,
            "drain_current": AMPERES,
            "gate_current": AMPERES,
            "status": STATUS,
        }
        return {"output": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        if self.start == self.stop:
            raise Refused("start and stop are the same voltage. Give a range to sweep.")
        for bias in self._gate_biases():
            yield bias
            yield self._sweep()

    def measure_device(self) -> None:
        done, total = 0, self.points * len(self.gate_voltages)
        for bias in self._gate_biases():
            with self.bench.holding(bias):
                for block in self.bench.smu.sweep(self._sweep()):
                    self.record(
                        "output",
                        time=block.time - self.start_time,
                        drain_voltage=block.voltage,
                        gate_voltage=bias.voltage,
                        drain_current=block.current[self.drain],
                        gate_current=block.current[self.gate],
                        status=block.status,
                        **self.bias_currents(block),
                    )
                    done += len(block)
                    self.progress(done / total, f"gate at {bias.voltage:g} V")

    def _gate_biases(self) -> list[Bias]:
        return [Bias(self.gate, voltage, self.gate_compliance) for voltage in self.gate_voltages]

    def _sweep(self) -> Sweep:
        return Sweep(
            self.drain,
            self.start,
            self.stop,
            self.points,
            self.compliance,
            hold=self.hold,
            delay=self.delay,
            also=(self.gate, *self.biased),
            acquisition=Acquisition(integration=self.integration),
        )
