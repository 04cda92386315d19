from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Request, Spot
from instruments.core.roles import Floats
from instruments.core.sequences import PulseStep, Sequence, Step, WaitStep
from instruments.core.units import format_quantity
from procedures.dc.switching_sweep import switching_sweep
from procedures.framework.log_counts import log_counts, share_of_time
from procedures.framework.parameters import Choice, Count, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import SequenceMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import INDEX, TIME, VOLTS, Plot, Streams

_READS_BEFORE, _READS_AFTER = 8, 3
_LONGEST_HOLD = 10.0  # seconds of one DC stress, which every SMU can time
_CLEAR = 5.0  # standard deviations


class ReadDisturb(ReadsAfterPulses, SequenceMeasurement):
    """How many reads a state survives, at the read voltage or at higher ones.

    The stress is a train of pulses that are as long as a read, or a DC bias for their total time.
    At log-spaced counts it stops for three ordinary reads. Each voltage ends early once the
    conductance has changed by the factor `stop_ratio`.
    """

    name: ClassVar[str] = "read-disturb"
    presentation = Presentation(
        "Read disturb",
        "Reliability",
        common=("voltages", "reads", "state", "mode"),
        applies={"state=set|reset": ("pulses",)},
    )
    default_bench = "sim:b1500:rram"
    roles = ("smu",)
    analyses = ("read-disturb",)
    plots = (
        Plot(
            "Read disturb",
            "disturb",
            "reads",
            ("conductance",),
            "points",
            log_x=True,
            split="stress",
        ),
    )

    voltages = Quantities("Voltage of each stress", "V", automatic="the read voltage")
    reads = Count("Reads that each stress stands for", 100_000)
    width = Quantity("Length of one such read", "s", positive=True, profile="read.time")
    mode = Choice(
        "Pulses, which have no compliance, or an SMU's bias, which has",
        ("dc", "pulsed"),
        "dc",
    )
    state = Choice("State to program before each stress", ("keep", "set", "reset"), "keep")
    pulses = Count(
        "Set or reset by this many of the device's pulses; 0 uses its DC sweep", 0, minimum=0
    )
    points_per_decade = Count("Stops in each decade of reads", 3, maximum=100)
    stop_ratio = Quantity("Factor of change that ends a stress", "", 2, minimum=1.01)

    def complete(self) -> None:
        super().complete()
        if self.values()["voltages"] is None:
            self.voltages = (self.read_voltage or self.bench.profile.need("read.voltage"),)

    def needs(self) -> tuple[str, ...]:
        return super().needs() + (("pulser",) if self.pulses or self.mode == "pulsed" else ())

    def usual_read_mode(self) -> str:
        """Fast reads are shorter, and so add less to a pulsed stress."""
        return "smu" if self.mode == "dc" else super().usual_read_mode()

    def declare_streams(self) -> Streams:
        own = {"stress": VOLTS, "reads": INDEX, "stress_time": TIME}
        stresses = {"time": TIME, "amplitude": VOLTS, "duration": TIME}
        return {"disturb": self.read_columns(**own), "stresses": stresses}

    def sequences(self) -> Iterable[Sequence]:
        for volts in self.voltages:
            stress = self._pulses(volts, self.reads) if self.mode == "pulsed" else []
            yield Sequence((*self._programming(), *stress, self.read_step()))

    def requests(self) -> Iterable[Request]:
        if not all(self.voltages) or len(set(self.voltages)) < len(self.voltages):
            raise Refused("voltages must differ from each other and from 0 V.")
        if self.state == "keep" and (self.pulses or len(self.voltages) > 1):
            raise Refused(
                "pulses and several voltages each need a state to start from. Give state=set or "
                "state=reset."
            )
        yield from super().requests()
        if self.state != "keep" and not self.pulses:
            yield from self.gate_biases(self.state)
            yield switching_sweep(self.bench.profile, self.state)
        if self.mode == "dc":
            yield from self.gate_biases("read")
            yield from (self._hold(volts, _LONGEST_HOLD) for volts in self.voltages)

    def measure_device(self) -> None:
        for number, volts in enumerate(self.voltages):
            self._program()
            before = self._look(volts, 0, 0.0, _READS_BEFORE)
            start, noise = abs(before.mean()), _CLEAR * before.std()
            lowest, highest = start / self.stop_ratio - noise, start * self.stop_ratio + noise
            seconds, first = 0.0, self.elapsed()
            for count in (counts := log_counts(self.reads, self.points_per_decade)):
                # An SMU holds a bias for longer than asked, so it may be ahead already.
                if (due := count * self.width - seconds) < self.width / 2:
                    continue
                done, spent = round(seconds / self.width), self.elapsed() - first
                share = number + share_of_time(counts, done, self.width, spent)
                share /= len(self.voltages)
                self.progress(share, f"{format_quantity(volts, 'V')}, to {count:,} reads")
                began, held = self.elapsed(), self._stress(volts, due)
                self.record("stresses", time=began, amplitude=volts, duration=held)
                seconds += held
                after = self._look(volts, round(seconds / self.width), seconds, _READS_AFTER)
                if not lowest <= np.median(after) <= highest:
                    break
        self.progress(1)

    def _program(self) -> None:
        if self.pulses:
            self.play_all(self._programming())
        elif self.state != "keep":
            with self.bench.holding(*self.gate_biases(self.state)):
                list(self.bench.smu.sweep(switching_sweep(self.bench.profile, self.state)))

    def _stress(self, volts: float, seconds: float) -> float:
        """Gives the time under bias."""
        if self.mode == "pulsed":
            count = round(seconds / self.width)
            self.play_all(self._pulses(volts, count))
            return count * self.width
        held = 0.0
        with self.bench.holding(*self.gate_biases("read")):
            while held < seconds - 1e-9:
                began = self.bench.clock.now()
                hold = self._hold(volts, min(seconds - held, _LONGEST_HOLD))
                reading = self.bench.smu.spot(hold)
                held += max(float(reading.time[0]) - began, hold.delay)
        return held

    def _look(self, volts: float, reads: int, seconds: float, count: int) -> Floats:
        rows = self.play_all([WaitStep(self.settle), *[self.read_step()] * count])
        self.record("disturb", stress=volts, reads=reads, stress_time=seconds, **rows)
        return rows["conductance"]

    def _programming(self) -> list[Step]:
        profile, state = self.bench.profile, self.state
        if not self.pulses or state == "keep":
            return []
        amplitude, width = profile.need(f"{state}.amplitude"), profile.need(f"{state}.width")
        return [self.pulse_step(state, amplitude, width, self.pulses)]

    def _pulses(self, volts: float, count: int) -> list[Step]:
        drive = self.bench.profile.drive
        return [PulseStep(drive, volts, self.width, count, held=self.held_for("read"))]

    def _hold(self, volts: float, seconds: float) -> Spot:
        profile = self.bench.profile
        compliance = self.read_compliance or profile.need("read.compliance")
        # If the stress does switch the device, it must go no further than its own sweep would.
        own = profile.get(f"{profile.way_of(volts)}.compliance") or compliance
        return Spot(profile.drive, volts, min(compliance, own), seconds)
