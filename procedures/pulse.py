from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from instruments.errors import Refused
from instruments.requests import Acquisition, PulseTrain, Request, Spot
from procedures.measurement import Measurement
from procedures.parameters import Count, Quantity
from procedures.streams import AMPERES, INDEX, SIEMENS, STATUS, TIME, VOLTS, Plot, Streams


class Pulse(Measurement):
    """Potentiation and depression: trains of set and reset pulses, with a read after each.

    The first row is a read before any pulse, with amplitude 0.
    """

    name: ClassVar[str] = "pulse"
    roles = ("smu", "pulser")
    analyses = ("pulse-response",)
    plots = (Plot("Pulse response", "pulse", "pulse", ("conductance",)),)

    set_pulses = Count("Potentiating pulses in a cycle", 32, minimum=0)
    set_amplitude = Quantity("Their amplitude", "V", profile="set.amplitude")
    set_width = Quantity("Their width", "s", positive=True, profile="set.width")
    reset_pulses = Count("Depressing pulses in a cycle", 32, minimum=0)
    reset_amplitude = Quantity("Their amplitude", "V", profile="reset.amplitude")
    reset_width = Quantity("Their width", "s", positive=True, profile="reset.width")
    cycles = Count("Times to repeat both trains", 1)
    edge = Quantity("Rise and fall time", "s", "20 ns", positive=True)
    read_voltage = Quantity("Voltage of each read", "V", profile="read.voltage")
    read_compliance = Quantity(
        "Current limit of each read", "A", positive=True, profile="read.compliance"
    )
    read_delay = Quantity("Wait at the read voltage before the reading", "s", "10 ms", minimum=0)
    integration = Quantity("Integration time of a read", "s", "1 ms", positive=True)

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "pulse": INDEX,
            "cycle": INDEX,
            "amplitude": VOLTS,
            "width": TIME,
            "voltage": VOLTS,
            "current": AMPERES,
            "conductance": SIEMENS,
            "status": STATUS,
        }
        return {"pulse": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        if self.read_voltage == 0:
            raise Refused("read_voltage is 0 V, which gives no conductance. Use a small voltage.")
        yield self._read()
        for pulse, repeats in self._trains():
            yield replace(pulse, count=repeats * self.cycles)

    def measure_device(self) -> None:
        done, total = 0, self.cycles * (self.set_pulses + self.reset_pulses)
        self._record_read(0, 0, 0.0, 0.0)
        for cycle in range(self.cycles):
            for pulse, repeats in self._trains():
                for _ in range(repeats):
                    self.bench.pulser.fire(pulse)
                    done += 1
                    self._record_read(done, cycle, pulse.amplitude, pulse.width)
                    self.progress(done / total, f"cycle {cycle + 1} of {self.cycles}")

    def _trains(self) -> list[tuple[PulseTrain, int]]:
        terminal = self.bench.profile.pulse_terminal
        trains = (
            (self.set_amplitude, self.set_width, self.set_pulses),
            (self.reset_amplitude, self.reset_width, self.reset_pulses),
        )
        return [
            (PulseTrain(terminal, volts, width, edge=self.edge), n)
            for volts, width, n in trains
            if n
        ]

    def _read(self) -> Spot:
        return Spot(
            self.bench.profile.drive,
            self.read_voltage,
            self.read_compliance,
            self.read_delay,
            self.biased,
            Acquisition(integration=self.integration),
        )

    def _record_read(self, pulse: int, cycle: int, amplitude: float, width: float) -> None:
        request = self._read()
        reading = self.bench.smu.spot(request)
        current = reading.current[request.terminal]
        self.record(
            "pulse",
            time=reading.time - self.start_time,
            pulse=pulse,
            cycle=cycle,
            amplitude=amplitude,
            width=width,
            voltage=reading.voltage,
            current=current,
            conductance=current / request.voltage,
            status=reading.status,
            **self.bias_currents(reading),
        )
