import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import LabctlError, Refused
from instruments.core.requests import Acquisition, Request, Sweep
from instruments.core.sequences import PulseStep, Sequence, Step, WaitStep
from procedures.dc.loops import PULSES, WAYS
from procedures.framework.log_counts import log_counts, share_of_time
from procedures.framework.parameters import (
    Choice,
    Count,
    OptionalChoice,
    OptionalQuantity,
    Quantity,
)
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import Rows, SequenceMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import INDEX, SIEMENS, STATUS, TIME, Column, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates
from procedures.idle_values import RefusesIdleValues

_MOST_READ_BY_SMU, _MOST_READ_FAST = 100, 10**7  # cycles: about half a minute, and three hours
_PULSES_ACROSS_RANGE = 32  # of an analogue cell's nominal width
_CHECKPOINT_INTERVAL = 2.0  # seconds on the bench's clock
_LONGEST_BURST, _FEWEST_BURSTS = 10.0, 10  # so that a stop leaves few cycles in doubt
_DC_DELAY = 10e-3
_DC = ("set_voltage", "reset_voltage", "set_compliance", "reset_compliance")
_PULSED = ("set_amplitude", "reset_amplitude", "set_width", "reset_width")
_FULL_WIDTH = f"times {_PULSES_ACROSS_RANGE} if the device is analogue (has a conductance range)"


@dataclass
class _Counts:
    cycles: int = 0
    failed: int = 0
    failed_in_a_row: int = 0
    stopped_for: float = 0.0
    uncounted: int = 0  # cycles that were under way at a stop, which the cell may have had
    failed_at: int = 0  # the cycle that ended the test

    @property
    def has_failed(self) -> bool:
        return self.failed_at > 0

    def add(self, failed: list[bool], failures: int) -> None:
        for fails in failed:
            self.cycles += 1
            self.failed += fails
            self.failed_in_a_row = self.failed_in_a_row + 1 if fails else 0
            if self.failed_in_a_row >= failures:
                self.failed_at = self.failed_at or self.cycles

    @property
    def spent(self) -> int:
        return self.cycles + self.uncounted


class _Half(NamedTuple):
    rows: Rows
    tries: int = 1
    on_target: bool = True


class Endurance(SwitchingGates, ReadsAfterPulses, SequenceMeasurement, RefusesIdleValues):
    """Set and reset a cell until it fails, reading both states.

    A cycle fails if its on/off ratio is below min_ratio, a read is flagged or a verify target is
    missed. After a failed cycle every cycle is read, until one passes or the run stops. With fast
    reads the instrument goes on for up to 0.2 s after the failure. Those cycles are stored too,
    and counted as `overrun_cycles`.

    Between log-spaced reads the pulse generator does the cycling by itself. A resumed run goes on
    with its counts, and the column `gap` gives the time for which it was stopped in the next
    row. Cycles that were under way at a stop are not given again, and not counted as survived.
    """

    name: ClassVar[str] = "endurance"
    presentation = Presentation(
        "Endurance",
        "Reliability",
        common=(
            "cycles",
            "mode",
            "set_amplitude",
            "set_width",
            "reset_amplitude",
            "reset_width",
            "set_voltage",
            "set_compliance",
            "reset_voltage",
            "reset_compliance",
            "read_voltage",
        ),
        applies={
            "mode=pulsed": ("set_amplitude", "set_width", "reset_amplitude", "reset_width"),
            "mode=dc": ("set_voltage", "set_compliance", "reset_voltage", "reset_compliance"),
            "reads=log": ("reads_per_decade",),
        },
        captions={"min_ratio": "Least on/off ratio"},
    )
    default_bench = "sim:b1500:rram"
    roles = ("smu",)
    analyses = ("endurance",)
    resumes_after_pulses = True

    cycles = Count("Set and reset cycles", 100)
    mode = Choice(
        "How to switch",
        ("pulsed", "dc"),
        automatic="pulsed if the bench can pulse and the device has a set amplitude, else dc",
    )
    reads = OptionalChoice(
        "Which cycles to read",
        ("every", "log"),
        automatic=f"every with verify, or up to {_MOST_READ_FAST:,} cycles with fast reads and "
        f"{_MOST_READ_BY_SMU} with an SMU's; else log",
    )
    reads_per_decade = Count("Log-spaced reads in each decade of cycles", 3, maximum=1000)
    min_ratio = Quantity("Least on/off ratio of a good cycle", "", 2, minimum=1)
    failures = Count("Stop after this many failed cycles in a row", 5)

    set_amplitude = OptionalQuantity("Set pulse", "V", automatic="device.set.amplitude")
    set_width = OptionalQuantity(
        "Width of the set pulse", "s", positive=True, automatic=f"device.set.width, {_FULL_WIDTH}"
    )
    reset_amplitude = OptionalQuantity("Reset pulse", "V", automatic="device.reset.amplitude")
    reset_width = OptionalQuantity(
        "Width of the reset pulse",
        "s",
        positive=True,
        automatic=f"device.reset.width, {_FULL_WIDTH}",
    )
    edge = Quantity("Rise and fall time", "s", "20 ns", positive=True)
    gap = Quantity("Time at 0 V after each pulse of a burst", "s", "1 us", positive=True)

    set_voltage = OptionalQuantity("Where the set sweep turns", "V", automatic="device.set.voltage")
    set_compliance = OptionalQuantity(
        "Current limit of the set sweep", "A", positive=True, automatic="device.set.compliance"
    )
    reset_voltage = OptionalQuantity(
        "Where the reset sweep turns", "V", automatic="device.reset.voltage"
    )
    reset_compliance = OptionalQuantity(
        "Current limit of the reset sweep", "A", positive=True, automatic="device.reset.compliance"
    )
    points = Count("Points from 0 V to the turn of a sweep", 21, minimum=2)

    verify = Count(
        "Times to repeat a set or reset that misses its target", 0, minimum=0, maximum=1000
    )
    set_target = OptionalQuantity(
        "With verify, the least conductance after a set",
        "S",
        positive=True,
        automatic="50 % of the way up device.conductance",
    )
    reset_target = OptionalQuantity(
        "With verify, the most conductance after a reset",
        "S",
        positive=True,
        automatic="20 % of the way up device.conductance",
    )

    @staticmethod
    def usual_mode(bench: Bench) -> str:
        can_pulse = bench.has("pulser") and bench.layout.protection is not None
        return "pulsed" if can_pulse and bench.profile.set.amplitude else "dc"

    @classmethod
    def idle(cls, values: Mapping[str, Any]) -> dict[str, str]:
        names = {"pulsed": ("points",), "dc": ("edge", "gap")}.get(values["mode"], ())
        return dict.fromkeys(names, f"with mode={values['mode']}")

    def complete(self) -> None:
        super().complete()
        profile, given = self.bench.profile, self.values()
        self.mode = self.mode or self.usual_mode(self.bench)
        self.refuse_idle_values()
        used, unused = (_DC, _PULSED) if self.mode == "dc" else (_PULSED, _DC)
        for name in unused:
            if given[name] is not None:
                other = "pulsed" if self.mode == "dc" else "dc"
                raise Refused(
                    f"{name} has no effect with mode={self.mode}. Give mode={other}, or leave "
                    f"{name} out."
                )
        PULSES.check_signs(given, profile, with_limits=False)
        for way in ("set", "reset") if self.mode == "dc" else ():
            turn, own = given[f"{way}_voltage"], profile.get(f"{way}.voltage")
            if (turn or 0.0) * (own or 0.0) < 0 and given[f"{way}_compliance"] is None:
                raise Refused(
                    f"{way}_voltage has the opposite sign to device.{way}.voltage, whose "
                    f"compliance could harm the cell. Change the sign, or give {way}_compliance."
                )
        for name in used:
            if given[name] is None:
                value = profile.need(name.replace("_", "."))
                stepped = name.endswith("width") and profile.conductance
                setattr(self, name, value * _PULSES_ACROSS_RANGE if stepped else value)
        if self.verify and not (self.set_target and self.reset_target):
            lowest, highest = profile.need("conductance")
            self.set_target = self.set_target or lowest + 0.5 * (highest - lowest)
            self.reset_target = self.reset_target or lowest + 0.2 * (highest - lowest)

    def needs(self) -> tuple[str, ...]:
        return super().needs() + (("pulser",) if self.mode == "pulsed" else ())

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "cycle": INDEX,
            "on_conductance": SIEMENS,
            "off_conductance": SIEMENS,
            "set_tries": Column(dtype="u2"),
            "reset_tries": Column(dtype="u2"),
            "failed": Column(dtype="u1"),
            "gap": TIME,
            "status": STATUS,
        }
        return {"endurance": columns | self.bias_columns()}

    def declare_plots(self) -> tuple[Plot, ...]:
        states, log = ("on_conductance", "off_conductance"), self.reads == "log"
        return (Plot("Conductance", "endurance", "cycle", states, "points", log, log_y=True),)

    def usual_read_mode(self) -> str:
        return "smu" if self.mode == "dc" else super().usual_read_mode()

    def finish_values(self) -> None:
        super().finish_values()
        most = _MOST_READ_FAST if self.read_mode == "fast" else _MOST_READ_BY_SMU
        self.reads = self.reads or ("every" if self.cycles <= most or self.verify else "log")

    def sequences(self) -> Iterable[Sequence]:
        read = self.cycles if self.reads != "log" else len(self._log_spaced())
        yield Sequence((*self._half("set"), *self._half("reset")), read * (1 + self.verify))
        if self.mode == "pulsed" and read < self.cycles:
            yield Sequence(self._unread_cycle(), self.cycles - read)

    def requests(self) -> Iterable[Request]:
        if not self.verify and (self.set_target or self.reset_target):
            raise Refused("A target has no effect without verify. Give verify=3, for example.")
        if (self.reset_target or 0.0) >= (self.set_target or math.inf):
            raise Refused("reset_target is not below set_target. Lower it, or raise set_target.")
        yield from super().requests()
        for way in WAYS if self.mode == "dc" else ():
            yield from self.gate_biases(way)
            yield self._sweep(way)

    def measure_device(self) -> None:
        counts, self._stopped_for = self._starting_counts()
        bench, saved = self.bench, -math.inf
        counted, rounds = bench.cost.pulses, self._rounds(counts)
        try:
            while counts.spent < self.cycles and not counts.has_failed:
                self.progress(self._share_done(counts.spent), f"cycle {counts.cycles + 1:,}")
                if not bench.rewinds or bench.clock.now() - saved >= _CHECKPOINT_INTERVAL:
                    self.checkpoint(**asdict(counts))
                    saved = bench.clock.now()
                next(rounds)
                counted = bench.cost.pulses
        except LabctlError:
            counts.uncounted += self._cycles_in(bench.cost.pulses - counted)
            if bench.rewinds:  # otherwise the file's list of bursts tells
                self.checkpoint(**asdict(counts))
            raise
        finally:
            self.summary |= {"cycles": counts.cycles, "failed_cycles": counts.failed}
            if counts.has_failed:
                self.summary["overrun_cycles"] = counts.cycles - counts.failed_at
            if self.resumption:
                self.summary["stopped_for_s"] = counts.stopped_for
            if self.resumption or counts.uncounted:
                self.summary["most_uncounted_cycles"] = counts.uncounted
        self.progress(1)

    def _rounds(self, counts: _Counts) -> Iterator[None]:
        """Cycle the cell, and pause wherever every pulse sent so far has been counted."""
        due = self._log_spaced()
        while True:
            unread = due[bisect_right(due, counts.spent)] - counts.spent - 1
            if self.reads == "log" and unread and not counts.failed_in_a_row:
                counts.cycles += self._cycle_unread(unread)
            elif self.mode == "dc" or self.verify:
                on = self._switch("set", self.set_target or -math.inf, math.inf)
                off = self._switch("reset", -math.inf, self.reset_target or math.inf)
                self._keep(counts, on, off)
            else:
                left = self.cycles - counts.spent if self.reads == "every" else 1
                for up, down in _pairs(self.play((*self._half("set"), *self._half("reset")), left)):
                    self._keep(counts, _Half(up), _Half(down))
                    yield
                continue
            yield

    def _starting_counts(self) -> tuple[_Counts, float]:
        if not self.resumption:
            return _Counts(), 0.0
        state = self.resumption.state
        counts = _Counts(
            **{name: state[name].item() for name in asdict(_Counts()) if name in state}
        )
        counts.stopped_for += self.resumption.gap
        counts.uncounted += self._cycles_in(self.resumption.pulses)
        return counts, self.resumption.gap

    def _cycles_in(self, pulses: int) -> int:
        """No instrument says how far a broken burst got, so all of it may have been sent."""
        return math.ceil(pulses / 2)

    def _log_spaced(self) -> list[int]:
        return log_counts(self.cycles, self.reads_per_decade)

    def _share_done(self, cycles: int) -> float:
        if self.reads != "log" or self.mode == "dc":
            return cycles / self.cycles
        each = sum(pulse.period or 2 * pulse.width for pulse in self._unread_cycle())
        return share_of_time(self._log_spaced(), cycles, each, self.elapsed())

    def _pulse(self, way: str) -> PulseStep:
        width = getattr(self, f"{way}_width")
        period = width + self.edge + self.gap
        return self.pulse_step(way, getattr(self, f"{way}_amplitude"), width, 1, period, self.edge)

    def _half(self, way: str) -> tuple[Step, ...]:
        """What follows a sweep, or else the whole half of a cycle."""
        read = WaitStep(self.settle), self.read_step()
        return read if self.mode == "dc" else (self._pulse(way), *read)

    def _unread_cycle(self) -> tuple[PulseStep, ...]:
        return tuple(map(self._pulse, WAYS))

    def _sweep(self, way: str) -> Sweep:
        turn, compliance = getattr(self, f"{way}_voltage"), getattr(self, f"{way}_compliance")
        return Sweep(
            self.bench.profile.pulse_terminal,
            0.0,
            turn,
            self.points,
            compliance,
            double=True,
            delay=_DC_DELAY,
            # These readings are not kept, so no time goes on finding their range.
            acquisition=Acquisition(compliance),
        )

    def _apply_sweep(self, way: str) -> None:
        with self.bench.holding(*self.gate_biases(way)):
            list(self.bench.smu.sweep(self._sweep(way)))

    def _cycle_unread(self, most: int) -> int:
        """Returns how many cycles were given."""
        if self.mode == "dc":
            for way in WAYS:
                self._apply_sweep(way)
            return 1
        steps = self._unread_cycle()
        period = sum(step.period or 0.0 for step in steps)
        cycles = min(most, max(min(int(_LONGEST_BURST / period), self.cycles // _FEWEST_BURSTS), 1))
        self.play_all(steps, cycles)
        return cycles

    def _switch(self, way: str, least: float, most: float) -> _Half:
        """A flagged read is not tried again: it may come from a cell that has shorted."""
        for tries in range(1, self.verify + 2):
            if self.mode == "dc":
                self._apply_sweep(way)
            row = self.play_all(self._half(way))
            half = _Half(row, tries, least <= row["conductance"].item() <= most)
            if half.on_target or row["status"].any():
                break
        return half

    def _keep(self, counts: _Counts, on: _Half, off: _Half) -> None:
        """Count and store cycles, with any that the instrument had played on past a failure."""
        high, low = on.rows["conductance"], off.rows["conductance"]
        status = on.rows["status"] | off.rows["status"]
        good = (high >= self.min_ratio * np.abs(low)) & (status == 0)
        failed = ~(good & on.on_target & off.on_target)
        cycle = counts.cycles + 1 + np.arange(len(failed))
        counts.add(failed.tolist(), self.failures)
        self.record(
            "endurance",
            cycle=cycle,
            on_conductance=high,
            off_conductance=low,
            set_tries=on.tries,
            reset_tries=off.tries,
            failed=failed,
            gap=np.where(cycle == cycle[0], self._stopped_for, 0.0),
            status=status,
            **{name: on.rows[name] for name in ("time", *self.bias_columns())},
        )
        self._stopped_for = 0.0


def _pairs(blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Rows]]:
    """The reads after the sets and after the resets, whenever a block ends on a whole cycle."""
    waiting: list[Rows] = []
    for block in blocks:
        waiting.append(block)
        if sum(len(each["time"]) for each in waiting) % 2 == 0:
            rows = {name: np.concatenate([each[name] for each in waiting]) for name in block}
            on, off = ({name: values[n::2] for name, values in rows.items()} for n in (0, 1))
            yield on, off
            waiting = []
