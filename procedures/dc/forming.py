from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Request, Sweep
from instruments.core.roles import Readings, Status
from instruments.core.sequences import PulseStep, Sequence, SmuReads
from instruments.core.units import format_quantity
from procedures.framework.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import Rows, SequenceMeasurement
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Plot, Streams
from procedures.idle_values import RefusesIdleValues


class FormingOutcome(Enum):
    FORMED = "formed"
    DID_NOT_FORM = "did not form"
    ALREADY_CONDUCTS = "already conducts"


class Forming(SequenceMeasurement, RefusesIdleValues):
    """Form a pristine cell, with a voltage staircase or with pulses of growing amplitude.

    The instrument ends a staircase at the compliance. Pulses end with the first read below
    pristine_resistance, and need a series resistor or transistor to limit their current.

    The cell is read first, and one that already conducts is refused. This is the only procedure
    that may go beyond the device's voltage limits, as far as device.forming.voltage.
    """

    name: ClassVar[str] = "forming"
    presentation = Presentation(
        "Forming",
        "DC sweeps and reads",
        common=("mode", "stop", "compliance", "width", "points"),
        applies={"gate": ("forming_gate",)},
        captions={"stop": "Give up at"},
    )
    default_bench = "sim:b1500:rram-pristine"
    roles = ("smu",)
    may_form = True
    read_mode = "smu"  # a pristine cell is below a fast read's noise

    mode = Choice("How to raise the voltage", ("dc", "pulsed"), "dc")
    stop = Quantity("Voltage at which to give up", "V", profile="forming.voltage")
    compliance = Quantity(
        "Current at which the sweep ends; with pulses it limits only the reads",
        "A",
        positive=True,
        profile="forming.compliance",
    )
    points = Count("Points from 0 V to stop", 151, minimum=2)
    delay = Quantity("Wait at each level before its reading", "s", "10 ms", minimum=0)
    width = Quantity("Width of each pulse", "s", "10 us", positive=True)
    forming_gate = OptionalQuantity(
        "Gate voltage of a select transistor", "V", automatic="device.forming.gate"
    )
    pristine_resistance = Quantity(
        "A cell that reads below this already conducts", "ohm", "10 Mohm", positive=True
    )

    @classmethod
    def idle(cls, values: Mapping[str, Any]) -> dict[str, str]:
        return {"width" if values["mode"] == "dc" else "delay": f"with mode={values['mode']}"}

    def complete(self) -> None:
        self.refuse_idle_values()

    def declare_analyses(self) -> tuple[str, ...]:
        return ("forming",) if self.mode == "dc" else ()

    def declare_plots(self) -> tuple[Plot, ...]:
        if self.mode == "dc":
            return (Plot("Forming", "forming", "voltage", ("current",), log_y=True),)
        return (Plot("Forming", "reads", "amplitude", ("conductance",), "points", log_y=True),)

    def declare_streams(self) -> Streams:
        if self.mode == "pulsed":
            return {"reads": self.read_columns(pulse=INDEX, amplitude=VOLTS, width=TIME)}
        columns = {"time": TIME, "voltage": VOLTS, "current": AMPERES, "status": STATUS}
        return {"forming": columns | self.bias_columns()}

    def sequences(self) -> Iterable[Sequence]:
        return [Sequence((*self._pulses(), self.read_step()))]

    def with_reads(self, sequence: Sequence) -> Sequence:
        reads = super().with_reads(sequence).reads
        assert isinstance(reads, SmuReads)
        gentler = replace(reads, compliance=min(reads.compliance, self.compliance))
        return replace(sequence, reads=gentler)

    def requests(self) -> Iterable[Request]:
        if self.stop == 0:
            raise Refused("stop is 0 V, which cannot form a cell. Give the voltage to give up at.")
        yield from super().requests()
        if self.mode == "dc":
            yield from self.gate_biases("forming")
            yield self._sweep()
        elif not self._pulses_are_limited():
            raise Refused(
                "Nothing would limit the current of a forming pulse, which then destroys the cell. "
                "Fit pulses.series_resistor, give a select transistor its forming_gate, or use "
                "mode=dc."
            )

    def measure_device(self) -> None:
        row = self.play_all([self.read_step()])
        before = row["conductance"].item()
        self.summary |= {"conductance_before_S": before}
        if self._conducts(row):
            self.summary["outcome"] = FormingOutcome.ALREADY_CONDUCTS.value
            drawn = format_quantity(before * self.read_voltage, "A", 3)
            raise Refused(
                f"The cell already conducts: it draws {drawn} at "
                f"{format_quantity(self.read_voltage, 'V')}, so it was not swept. Run iv to switch "
                "it, or lower pristine_resistance if this is the leakage of a pristine cell."
            )
        formed = self._by_sweep() if self.mode == "dc" else self._by_pulses()
        outcome = FormingOutcome.FORMED if formed else FormingOutcome.DID_NOT_FORM
        after = self.play_all([self.read_step()])["conductance"].item()
        self.summary |= {"outcome": outcome.value, "conductance_after_S": after}
        self.progress(1)

    def _conducts(self, row: Rows) -> bool:
        return bool(row["status"][0] or abs(row["conductance"][0]) * self.pristine_resistance > 1)

    def _by_sweep(self) -> bool:
        formed = False
        with self.bench.holding(*self.gate_biases("forming")):
            for block in self.bench.smu.sweep(self._sweep()):
                self._keep(block)
                formed |= bool(block.status[-1] & Status.COMPLIANCE.value)
        # A select transistor can hold the current below the compliance.
        gated = bool(self.held_for("forming"))
        return formed or (gated and self._conducts(self.play_all([self.read_step()])))

    def _by_pulses(self) -> bool:
        """One pulse at a time, so that none follows the one that forms the cell."""
        pulses = self._pulses()
        for number, pulse in enumerate(pulses, 1):
            row = self.play_all([pulse, self.read_step()])
            self.record("reads", pulse=number, amplitude=pulse.amplitude, width=self.width, **row)
            self.progress(number / len(pulses))
            if self._conducts(row):
                self.summary["forming_voltage_V"] = pulse.amplitude
                self.summary["forming_voltage_error_V"] = abs(self.stop) / len(pulses)
                return True
        return False

    def _pulses(self) -> list[PulseStep]:
        if self.mode == "dc":
            return []
        levels = np.linspace(0.0, self.stop, self.points)[1:].round(6).tolist()
        return [self.pulse_step("forming", volts, self.width) for volts in levels]

    def _pulses_are_limited(self) -> bool:
        protection = self.bench.layout.protection
        in_series = protection and (protection.series_resistor or protection.series_transistor)
        return bool(in_series or self.held_for("forming"))

    def _sweep(self) -> Sweep:
        return Sweep(
            self.bench.profile.drive,
            0.0,
            self.stop,
            self.points,
            self.compliance,
            delay=self.delay,
            also=self.biased,
            acquisition=Acquisition(integration=self.integration or Acquisition().integration),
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
