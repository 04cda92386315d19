"""Measurements that state their pulses and reads as sequences, which the bench then plays."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.requests import Request
from instruments.core.sequences import FastReads, PulseStep, ReadStep, Sequence, SmuReads, Step
from instruments.sequencing.read_ranges import fast_reads
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import OptionalChoice, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, SIEMENS, STATUS, TIME, VOLTS, Column

Rows = dict[str, NDArray[Any]]

_SMU_ONLY = ("read_compliance", "read_delay", "integration", "bias")
_READ_DELAY, _INTEGRATION = 10e-3, 1e-3
MOST_AT_ONCE = 2048  # pulses with their reads, which are built and checked before the first plays


def in_parts(count: int, repeats: int = 1) -> Iterator[tuple[range, int]]:
    """The places of a series' pulses that go into each sequence, and that sequence's repeats."""
    if count <= MOST_AT_ONCE:
        yield range(count), repeats
        return
    for _ in range(repeats):
        for first in range(0, count, MOST_AT_ONCE):
            yield range(count)[first : first + MOST_AT_ONCE], 1


class SequenceMeasurement(Measurement):
    """The base class of a procedure that pulses a device and reads it.

    A subclass writes `sequences`, which covers the worst of the run, and `measure_device`, which
    loops over `play`. The run stores in `read_mode` whether the pulse unit or an SMU did the reads.
    """

    presentation = Presentation(
        applies={
            "gate": ("read_gate",),
            "read_mode=smu": ("read_compliance", "read_delay", "integration"),
        }
    )
    sets_own_gate = True

    read_voltage = Quantity("Voltage of each read", "V", profile="read.voltage")
    read_mode = OptionalChoice(
        "Whether the pulse unit or an SMU reads",
        ("fast", "smu"),
        automatic="fast if that resolves the device and no SMU setting or bias is given",
    )
    read_compliance = OptionalQuantity(
        "Current limit of an SMU read", "A", positive=True, automatic="device.read.compliance"
    )
    read_delay = OptionalQuantity(
        "Wait at the read voltage before an SMU reads", "s", minimum=0, automatic="10 ms"
    )
    integration = OptionalQuantity(
        "Integration time of an SMU read", "s", positive=True, automatic="1 ms"
    )
    read_gate = OptionalQuantity("Gate voltage during a read", "V", automatic="device.read.gate")

    def sequences(self) -> Iterable[Sequence]:
        """List sequences that cover the worst of the run. Leave out their `reads`."""
        raise NotImplementedError

    def requests(self) -> Iterable[Request]:
        return map(self.with_reads, self.sequences())

    def usual_read_mode(self) -> str:
        """A procedure that gains no time from fast reads gives "smu", which is more accurate."""
        return self.bench.usual_read_mode(self.sequences())

    def perform(self) -> None:
        self.bench.context.read_mode = self.read_mode
        super().perform()

    def finish_values(self) -> None:
        super().finish_values()
        given = [name for name in _SMU_ONLY if getattr(self, name) is not None]
        if self.read_mode == "fast" and given:
            raise Refused(f"{given[0]} needs an SMU. Leave it out, or give read_mode=smu.")
        if self.read_mode is None:
            self.read_mode = "smu" if given else self.usual_read_mode()
        if self.read_mode == "smu":
            self.read_compliance = self.read_compliance or self.bench.profile.need(
                "read.compliance"
            )
            self.read_delay = _READ_DELAY if self.read_delay is None else self.read_delay
            self.integration = self.integration or _INTEGRATION

    def pulse_step(
        self,
        way: str,
        amplitude: float,
        width: float,
        count: int = 1,
        period: float | None = None,
        edge: float = 20e-9,
    ) -> PulseStep:
        """Pulses that "set" or "reset" the device, with the gate voltage that goes with that."""
        terminal = self.bench.profile.pulse_terminal
        return PulseStep(terminal, amplitude, width, count, period, edge, self.held_for(way))

    def read_step(self) -> ReadStep:
        if self.read_voltage == 0:
            raise Refused("read_voltage is 0 V, which gives no conductance. Use a small voltage.")
        profile = self.bench.profile
        return ReadStep(profile.drive, self.read_voltage, profile.read.time, self.held_for("read"))

    def read_columns(self, **own: Column) -> dict[str, Column]:
        read = {"voltage": VOLTS, "current": AMPERES, "conductance": SIEMENS, "status": STATUS}
        return {"time": TIME} | own | read | self.bias_columns()

    def with_reads(self, sequence: Sequence) -> Sequence:
        reads: FastReads | SmuReads = fast_reads(self.bench.profile, sequence)
        if self.read_mode == "smu":
            assert self.read_compliance and self.integration
            delay = self.read_delay or 0.0
            reads = SmuReads(self.read_compliance, delay, self.integration, self.biased)
        return replace(sequence, reads=reads)

    def play(self, steps: Iterable[Step], repeats: int = 1) -> Iterator[Rows]:
        """Yield blocks of `read_columns`, a row for each read. The loop can be left at any."""
        sequence = self.with_reads(Sequence(tuple(steps), repeats))
        voltages = np.array([s.voltage for s in sequence.steps if isinstance(s, ReadStep)])
        done = 0
        for block in self.bench.play(sequence):
            current = block.current[sequence.read_terminal or ""]
            # An SMU that is in compliance reports another voltage than it was given.
            given = voltages[(done + np.arange(len(block))) % len(voltages)]
            done += len(block)
            yield {
                "time": block.time - self.start_time,
                "voltage": block.voltage,
                "current": current,
                "conductance": current / (block.voltage if self.read_mode == "fast" else given),
                "status": block.status,
                **self.bias_currents(block),
            }

    def play_all(self, steps: Iterable[Step], repeats: int = 1) -> Rows:
        """All the rows of a short sequence at once."""
        blocks = list(self.play(steps, repeats))
        names = blocks[0] if blocks else ()
        return {name: np.concatenate([block[name] for block in blocks]) for name in names}
