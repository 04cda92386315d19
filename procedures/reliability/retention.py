import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Request
from instruments.core.roles import Floats
from instruments.core.sequences import PulseStep, Sequence
from instruments.core.units import format_quantity
from procedures.arrays.write_verify import NominalPulses, WriteOutcome, WriteVerify
from procedures.dc.switching_sweep import switching_sweep
from procedures.framework.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.procedure import Resumption
from procedures.framework.sequenced import SequenceMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import TIME, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates

_CHECKPOINTS = 100  # in a run, at most
_VERIFY_ROUNDS = 40
_ROOM = (18.0, 30.0)  # °C
_LONGEST_PAUSE = 0.05  # of the time so far, for which a hot or cold sample may have been at rest


class Retention(SwitchingGates, ReadsAfterPulses, SequenceMeasurement):
    """How a state lasts: reads at set times, with the device at 0 V between them.

    Time counts from the end of programming, and `settle` applies to the verifying reads of a
    target. A resumed run starts with the earlier reads, does not program again, and counts the
    time for which it was stopped. `gap` gives that time in the row that follows it. Reads that
    fell due meanwhile are replaced by one.
    """

    name: ClassVar[str] = "retention"
    presentation = Presentation(
        "Retention",
        "Reliability",
        common=("state", "pulses", "target", "duration", "points", "read_voltage"),
        applies={"state=set|reset": ("pulses",), "state=target": ("target", "tolerance")},
        captions={"first": "First read"},
    )
    roles = ("smu",)
    analyses = ("retention",)
    follows_one_state = True

    state = Choice(
        "State to program first",
        ("keep", "set", "reset", "target"),
        automatic="target if that is given, else keep",
    )
    pulses = Count(
        "Set or reset by this many of the device's pulses; 0 uses its DC sweep", 0, minimum=0
    )
    target = OptionalQuantity(
        "Conductance to program by write-verify", "S", positive=True, automatic="none"
    )
    tolerance = Quantity(
        "Allowed error of target, as a share of the range", "", 0.02, positive=True, maximum=1
    )
    duration = Quantity("Time of the last read", "s", "1 h", positive=True)
    first = Quantity(
        "Time of the first read", "s", positive=True, automatic="1 s, or less in a short run"
    )
    points = Count("Number of reads", 41, minimum=2, maximum=1_000_000)
    spacing = Choice("How the reads are spread in time", ("log", "linear"), "log")

    def complete(self) -> None:
        super().complete()
        self.state = self.state or ("keep" if self.target is None else "target")
        self.first = self.first or min(1.0, self.duration / self.points)

    def needs(self) -> tuple[str, ...]:
        array = ("array",) if self.target is not None else ()
        return super().needs() + array + (("pulser",) if self.pulses else ())

    def declare_streams(self) -> Streams:
        return {"retention": self.read_columns(gap=TIME)}

    def declare_plots(self) -> tuple[Plot, ...]:
        log = self.spacing == "log"
        return (Plot("Retention", "retention", "time", ("conductance",), log_x=log),)

    def usual_read_mode(self) -> str:
        return "smu"

    def sequences(self) -> Iterable[Sequence]:
        return [Sequence((*self._switching_pulses(), self.read_step()))]

    def requests(self) -> Iterable[Request]:
        if self.first >= self.duration:
            raise Refused("first is not before duration. Read earlier, or run for longer.")
        if (self.state == "target") != (self.target is not None):
            raise Refused("state=target and target go together. Give target alone, or state alone.")
        if self.pulses and self.state not in ("set", "reset"):
            raise Refused("pulses needs a direction. Give state=set or state=reset with it.")
        if self.resumption:
            self._check_pause(self.resumption)
        yield from super().requests()
        profile = self.bench.profile
        if self.target is not None:
            lowest, highest = profile.need("conductance")
            if not lowest <= self.target <= highest:
                span = " to ".join(format_quantity(each, "S") for each in (lowest, highest))
                raise Refused(f"target is outside the device's range. Choose one from {span}.")
            yield from NominalPulses.of(profile).requests(profile)
        elif self.state != "keep" and not self.pulses:
            yield from self.gate_biases(self.state)
            yield switching_sweep(self.bench.profile, self.state)

    def _check_pause(self, earlier: Resumption) -> None:
        if math.isnan(earlier.gap):
            raise Refused(
                "The computer's clock has been set back since this run stopped, so the time since "
                "programming is not known. Say how long ago its last read was, as in "
                f"`labctl resume {earlier.parent} --stopped-for 2.5h`."
            )
        celsius = self.temperature
        if celsius is None:
            celsius = float(earlier.state.get("celsius", math.nan))
        paused = earlier.gap + earlier.state["gaps"].sum()
        is_brief = paused <= _LONGEST_PAUSE * earlier.state["elapsed"]
        if (celsius < _ROOM[0] or celsius > _ROOM[1]) and not (
            is_brief and self.temperature is not None
        ):
            raise Refused(
                f"This run was at {celsius:.0f} °C, and its sample has since been at rest for "
                f"{format_quantity(earlier.gap, 's', 2)}. One curve cannot hold both. Its reads so "
                "far are kept: analyse those, or start a new run."
            )

    def measure_device(self) -> None:
        clock, times = self.bench.clock, self._times()
        # The reads so far travel in the checkpoint, so that a resumed file holds the whole curve.
        self._rows: dict[str, list[ArrayLike]] = {
            name: [] for name in self.declare_streams()["retention"]
        }
        if self.resumption:
            saved, gap = self.resumption.state, self.resumption.gap
            origin = self.start_time - float(saved["elapsed"]) - gap
            overdue = int(np.searchsorted(times, clock.now() - origin)) - 1
            done, gaps = max(int(saved["done"]), overdue), [*saved["gaps"], gap]
            self._keep({name: saved[f"rows.{name}"] for name in self._rows})
        else:
            self._program()
            origin, done, gap, gaps = clock.now(), 0, 0.0, []
        self.summary["stopped_for_s"] = sum(gaps)
        celsius = self.summary.get("temperature_degC", math.nan)
        every = math.ceil(self.points / _CHECKPOINTS)
        for count, point in enumerate(range(done, self.points)):
            if count % every == 0:
                rows = {f"rows.{name}": self._joined(name) for name in self._rows}
                self.checkpoint(
                    done=point, elapsed=clock.now() - origin, gaps=gaps, celsius=celsius, **rows
                )
            self._wait_until(times[point], origin, point / self.points)
            row = self.play_all([self.read_step()])
            since = row["time"] + (self.start_time - origin)
            self._keep({**row, "time": since, "gap": [0.0 if count else gap]})
        self.progress(1)

    def _times(self) -> Floats:
        if self.spacing == "log":
            return np.geomspace(self.first, self.duration, self.points)
        return np.linspace(self.first, self.duration, self.points)

    def _wait_until(self, due: float, origin: float, share_read: float) -> None:
        """In pieces, so that progress moves during the long waits at the end."""
        clock, activity = self.bench.clock, f"next read at {format_quantity(due, 's', 3)}"
        while True:
            left = due - (clock.now() - origin)
            self.progress(min((due - left) / self.duration, share_read), activity)
            if left <= 1e-6:
                return
            clock.sleep(min(left, self.duration / 200))

    def _keep(self, block: dict[str, ArrayLike]) -> None:
        if np.size(block["time"]):
            self.record("retention", **block)
            for name, values in block.items():
                self._rows[name].append(values)

    def _joined(self, name: str) -> ArrayLike:
        """It stays joined, since an array for each read would take many times the memory."""
        if not self._rows[name]:
            return []
        self._rows[name] = [np.concatenate(self._rows[name])]
        return self._rows[name][0]

    def _switching_pulses(self) -> list[PulseStep]:
        profile, state = self.bench.profile, self.state
        if not self.pulses:
            return []
        amplitude, width = profile.need(f"{state}.amplitude"), profile.need(f"{state}.width")
        return [self.pulse_step(state, amplitude, width, self.pulses)]

    def _program(self) -> None:
        if self.target is not None:
            self._write_verify(self.target)
        elif self.pulses:
            self.play_all(self._switching_pulses())
        elif self.state != "keep":
            with self.bench.holding(*self.gate_biases(self.state)):
                list(self.bench.smu.sweep(switching_sweep(self.bench.profile, self.state)))

    def _write_verify(self, target: float) -> None:
        profile, cell = self.bench.profile, np.array([self.cell_number() or 0])
        low, high = profile.need("conductance")
        pulses = NominalPulses.of(profile)
        writer = WriteVerify(self.bench.array, pulses, low, high, self.settle)
        result = writer.program(cell, np.array([target]), self.tolerance, _VERIFY_ROUNDS)
        if result.outcome[0] != WriteOutcome.ON_TARGET:
            raise InstrumentError(
                f"The cell reads {format_quantity(result.conductance[0], 'S')} and did not reach "
                "the target. Choose a target nearer to that, or a wider tolerance."
            )
