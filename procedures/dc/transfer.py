from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Request, Sweep
from procedures.dc.sweep_rate import paced, step_time
from procedures.framework.gated import GatedMeasurement
from procedures.framework.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Plot, Streams

_RATE_TOLERANCE = 0.1
_LOWEST_RANGE = 10e-9  # the gate's current falls below it in mid-sweep, where no trial can time it


class Transfer(GatedMeasurement):
    """Drain and gate current against gate voltage.

    A few readings at `start` first show how long one takes, and the wait at each level is chosen
    to give `rate`. The summary has the rate that was achieved.
    """

    name: ClassVar[str] = "transfer"
    presentation = Presentation(
        "Transfer curve",
        "Transistors and impedance",
        common=("start", "stop", "points", "shape", "drain_voltage"),
    )
    analyses = ("transfer",)
    plots = (
        Plot("Transfer curve", "transfer", "gate_voltage", ("drain_current",), split="cycle"),
        Plot("Current", "transfer", "gate_voltage", ("drain_current", "gate_current"), log_y=True),
    )

    start = Quantity("Gate voltage at the start", "V", profile="reset.voltage")
    stop = Quantity("Gate voltage where the sweep turns or ends", "V", profile="set.voltage")
    # An even count steps over 0 V, where autoranging on the gate current would stall the sweep.
    points = Count("Points from start to stop", 40, minimum=2)
    shape = Choice("Path of one cycle", ("single", "double"), "double")
    rate = Quantity("Speed of the sweep", "V/s", 0.4, positive=True)
    drain_voltage = Quantity("Drain bias", "V", profile="read.voltage")
    cycles = Count("Times to repeat", 1)
    hold = Quantity("Wait at start before each cycle", "s", "1 s", minimum=0)
    integration = Quantity("Integration time of a reading", "s", "1 ms", positive=True)
    current_range = OptionalQuantity(
        "Fixed current range, which keeps the rate even", "A", positive=True, automatic="autorange"
    )

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "gate_voltage": VOLTS,
            "drain_voltage": VOLTS,
            "drain_current": AMPERES,
            "gate_current": AMPERES,
            "status": STATUS,
            "cycle": INDEX,
        }
        return {"transfer": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        if self.start == self.stop:
            raise Refused("start and stop are the same voltage. Give a range to sweep.")
        return self.drain_bias(self.drain_voltage), self._sweep()

    def measure_device(self) -> None:
        with self.bench.holding(self.drain_bias(self.drain_voltage)):
            sweep = paced(
                self.bench.smu,
                self._sweep(),
                self.rate,
                level=self.start,
                tolerance=_RATE_TOLERANCE,
            )
            done = 0
            for cycle in range(self.cycles):
                for block in self.bench.smu.sweep(sweep):
                    self.record(
                        "transfer",
                        time=block.time - self.start_time,
                        gate_voltage=block.voltage,
                        drain_voltage=self.drain_voltage,
                        drain_current=block.current[self.drain],
                        gate_current=block.current[self.gate],
                        status=block.status,
                        cycle=cycle,
                        **self.bias_currents(block),
                    )
                    done += len(block)
                    self.progress(
                        done / (self.cycles * sweep.readings), f"cycle {cycle + 1} of {self.cycles}"
                    )

    def _sweep(self) -> Sweep:
        sweep = Sweep(
            self.gate,
            self.start,
            self.stop,
            self.points,
            self.gate_compliance,
            double=self.shape == "double",
            hold=self.hold,
            also=(self.drain, *self.biased),
            acquisition=Acquisition(self.current_range, self.integration, _LOWEST_RANGE),
        )
        return replace(sweep, delay=step_time(sweep, self.rate))
