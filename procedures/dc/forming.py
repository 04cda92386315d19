from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum
from typing import ClassVar, NamedTuple

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Request, Spot, Sweep
from instruments.core.roles import Readings, Status
from instruments.core.units import format_quantity
from procedures.framework.parameters import Count, Quantity
from procedures.framework.reading import ReadingMeasurement
from procedures.framework.streams import AMPERES, STATUS, TIME, VOLTS, Plot, Streams


class FormingOutcome(Enum):
    FORMED = "formed"
    DID_NOT_FORM = "did not form"
    ALREADY_CONDUCTS = "already conducts"


class Attempt(NamedTuple):
    """`voltage` is where the sweep ended, and the conductances are read before and after it."""

    outcome: FormingOutcome
    voltage: float
    before: float
    after: float


def form_cell(
    bench: Bench,
    sweep: Sweep,
    read: Spot,
    pristine_resistance: float,
    on_block: Callable[[Readings], None] = lambda block: None,
) -> Attempt:
    """Sweep the connected cell until the instrument stops at the compliance, and end at 0 V.

    A cell that reads below `pristine_resistance` is not swept.
    """
    read = replace(read, compliance=min(read.compliance, sweep.compliance))

    def conductance() -> tuple[float, bool]:
        reading = bench.smu.spot(read)
        return float(reading.current[read.terminal][0]) / read.voltage, bool(reading.status[0])

    before, flagged = conductance()
    if flagged or abs(before) * pristine_resistance > 1:
        return Attempt(FormingOutcome.ALREADY_CONDUCTS, 0.0, before, before)
    outcome, reached = FormingOutcome.DID_NOT_FORM, sweep.start
    for block in bench.smu.sweep(replace(sweep, double=False, stop_on_compliance=True)):
        on_block(block)
        reached = float(block.voltage[-1])
        if block.status[-1] & Status.COMPLIANCE.value:
            outcome = FormingOutcome.FORMED
    return Attempt(outcome, reached, before, conductance()[0])


class Forming(ReadingMeasurement):
    """Form a pristine cell: a voltage staircase that the instrument ends at the compliance.

    The cell is read first, and one that already conducts is refused. This is the only procedure
    that may go beyond the device's voltage limits, as far as device.forming.voltage.
    """

    name: ClassVar[str] = "forming"
    default_bench = "sim:b1500:rram-pristine"
    roles = ("smu",)
    analyses = ("forming",)
    may_form = True
    plots = (Plot("Forming", "forming", "voltage", ("current",), log_y=True),)

    stop = Quantity("Voltage at which to give up", "V", profile="forming.voltage")
    compliance = Quantity(
        "Current at which the sweep ends", "A", positive=True, profile="forming.compliance"
    )
    points = Count("Points from 0 V to stop", 151, minimum=2)
    delay = Quantity("Wait at each level before its reading", "s", "10 ms", minimum=0)
    pristine_resistance = Quantity(
        "A cell that reads below this already conducts", "ohm", "10 Mohm", positive=True
    )

    def declare_streams(self) -> Streams:
        columns = {"time": TIME, "voltage": VOLTS, "current": AMPERES, "status": STATUS}
        return {"forming": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        if self.stop == 0:
            raise Refused("stop is 0 V, which cannot form a cell. Give the voltage to give up at.")
        return self.read_request(), self._sweep()

    def measure_device(self) -> None:
        attempt = form_cell(
            self.bench, self._sweep(), self.read_request(), self.pristine_resistance, self._keep
        )
        self.summary |= {"outcome": attempt.outcome.value, "conductance_before_S": attempt.before}
        if attempt.outcome is FormingOutcome.ALREADY_CONDUCTS:
            drawn = format_quantity(attempt.before * self.read_voltage, "A", 3)
            raise Refused(
                f"The cell already conducts: it draws {drawn} at "
                f"{format_quantity(self.read_voltage, 'V')}, so it was not swept. Run iv to switch "
                "it, or lower pristine_resistance if this is the leakage of a pristine cell."
            )
        self.summary["conductance_after_S"] = attempt.after
        self.progress(1)

    def _sweep(self) -> Sweep:
        return Sweep(
            self.bench.profile.drive,
            0.0,
            self.stop,
            self.points,
            self.compliance,
            delay=self.delay,
            also=self.biased,
            acquisition=Acquisition(integration=self.integration),
            stop_on_compliance=True,
        )

    def _keep(self, block: Readings) -> None:
        self.record(
            "forming",
            time=block.time - self.start_time,
            voltage=block.voltage,
            current=block.current[self.bench.profile.drive],
            status=block.status,
            **self.bias_currents(block),
        )
        self.progress(abs(block.voltage[-1] / self.stop))
