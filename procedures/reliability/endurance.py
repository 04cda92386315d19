import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.core.errors import LabctlError, Refused
from instruments.core.requests import Acquisition, PulseTrain, Request, Sweep
from procedures.dc.loops import PULSES
from procedures.framework.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.framework.reading import ReadingMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.streams import INDEX, SIEMENS, STATUS, TIME, Column, Plot, Streams
from procedures.idle_values import RefusesIdleValues
from procedures.reliability.cycling import DcCycling, Direction, PulsedCycling

_READ_EVERY_CYCLE_UP_TO = 100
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

    @property
    def spent(self) -> int:
        return self.cycles + self.uncounted


class _Half(NamedTuple):
    reading: dict[str, ArrayLike]
    conductance: float
    tries: int
    passed: bool


class Endurance(ReadsAfterPulses, ReadingMeasurement, RefusesIdleValues):
    """Set and reset a cell until it fails, reading both states.

    A cycle fails if its on/off ratio is below min_ratio, a read is flagged or a verify target is
    missed. After a failed cycle every cycle is read, until one passes or the run stops. Between
    log-spaced reads the pulse generator does the cycling by itself. A resumed run goes on with
    its counts, and the column `gap` gives the time for which it was stopped in the next row.
    Cycles that were under way at a stop are not given again, and not counted as survived.
    """

    name: ClassVar[str] = "endurance"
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
    reads = Choice(
        "Which cycles to read",
        ("every", "log"),
        automatic=f"every up to {_READ_EVERY_CYCLE_UP_TO} cycles or with verify, else log",
    )
    reads_per_decade = Count("Log-spaced reads in each decade of cycles", 3, maximum=1000)
    min_ratio = Quantity("Least on/off ratio of a good cycle", "", 2, minimum=1)
    failures = Count("Stop after this many failed cycles in a row", 5)

    set_amplitude = OptionalQuantity("Set pulse", "V", automatic="device.set.amplitude")
    set_width = OptionalQuantity(
        "Its width", "s", positive=True, automatic=f"device.set.width, {_FULL_WIDTH}"
    )
    reset_amplitude = OptionalQuantity("Reset pulse", "V", automatic="device.reset.amplitude")
    reset_width = OptionalQuantity(
        "Its width", "s", positive=True, automatic=f"device.reset.width, {_FULL_WIDTH}"
    )
    edge = Quantity("Rise and fall time", "s", "20 ns", positive=True)
    gap = Quantity("Time at 0 V after each pulse of a burst", "s", "1 us", positive=True)

    set_voltage = OptionalQuantity("Where the set sweep turns", "V", automatic="device.set.voltage")
    set_compliance = OptionalQuantity(
        "Its current limit", "A", positive=True, automatic="device.set.compliance"
    )
    reset_voltage = OptionalQuantity(
        "Where the reset sweep turns", "V", automatic="device.reset.voltage"
    )
    reset_compliance = OptionalQuantity(
        "Its current limit", "A", positive=True, automatic="device.reset.compliance"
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
        few = self.cycles <= _READ_EVERY_CYCLE_UP_TO
        self.reads = self.reads or ("every" if few or self.verify else "log")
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

    def requests(self) -> Iterable[Request]:
        if not self.verify and (self.set_target or self.reset_target):
            raise Refused("A target has no effect without verify. Give verify=3, for example.")
        if (self.reset_target or 0.0) >= (self.set_target or math.inf):
            raise Refused("reset_target is not below set_target. Lower it, or raise set_target.")
        read = self.cycles if self.reads == "every" else len(self._log_spaced())
        singles = read * (1 + self.verify)
        return [self.read_request(), *self._cycling().requests(self.cycles - read, singles)]

    def measure_device(self) -> None:
        counts, gap = self._starting_counts()
        due, cycling, bench = self._log_spaced(), self._cycling(), self.bench
        saved, pulses = -math.inf, bench.cost.pulses
        try:
            while counts.spent < self.cycles and counts.failed_in_a_row < self.failures:
                pulses = bench.cost.pulses
                self.progress(counts.spent / self.cycles, f"cycle {counts.cycles + 1:,}")
                if not bench.rewinds or bench.clock.now() - saved >= _CHECKPOINT_INTERVAL:
                    self.checkpoint(**asdict(counts))
                    saved = bench.clock.now()
                unread = due[bisect_right(due, counts.spent)] - counts.spent - 1
                if self.reads == "every" or counts.failed_in_a_row or not unread:
                    self._read_cycle(cycling, counts, gap)
                    gap = 0.0
                elif isinstance(cycling, PulsedCycling):
                    most = min(int(_LONGEST_BURST / cycling.period), self.cycles // _FEWEST_BURSTS)
                    cycles = min(unread, max(most, 1))
                    bench.pulser.fire(cycling.burst(cycles))
                    counts.cycles += cycles
                else:
                    cycling.switch(bench, "set")
                    cycling.switch(bench, "reset")
                    counts.cycles += 1
        except LabctlError:
            counts.uncounted += self._cycles_in(bench.cost.pulses - pulses)
            if bench.rewinds:  # otherwise the file's list of bursts tells
                self.checkpoint(**asdict(counts))
            raise
        finally:
            self.summary |= {"cycles": counts.cycles, "failed_cycles": counts.failed}
            if self.resumption:
                self.summary["stopped_for_s"] = counts.stopped_for
            if self.resumption or counts.uncounted:
                self.summary["most_uncounted_cycles"] = counts.uncounted
        self.progress(1)

    def _starting_counts(self) -> tuple[_Counts, float]:
        if not self.resumption:
            return _Counts(), 0.0
        state = self.resumption.state
        counts = _Counts(**{name: state[name].item() for name in asdict(_Counts())})
        counts.stopped_for += self.resumption.gap
        counts.uncounted += self._cycles_in(self.resumption.pulses)
        return counts, self.resumption.gap

    def _cycles_in(self, pulses: int) -> int:
        """No instrument says how far a broken burst got, so all of it may have been sent."""
        return math.ceil(pulses / 2)

    def _log_spaced(self) -> list[int]:
        steps = np.arange(math.ceil(math.log10(self.cycles) * self.reads_per_decade))
        spaced = np.rint(10 ** (steps / self.reads_per_decade)).astype(np.int64)
        return sorted({*spaced.tolist(), self.cycles})

    def _cycling(self) -> DcCycling | PulsedCycling:
        terminal, given = self.bench.profile.pulse_terminal, self.values()
        if self.mode == "pulsed":
            up, down = (
                PulseTrain(
                    terminal, given[f"{way}_amplitude"], given[f"{way}_width"], edge=self.edge
                )
                for way in ("set", "reset")
            )
            return PulsedCycling(up, down, self.gap)
        return DcCycling(
            *(
                Sweep(
                    terminal,
                    0.0,
                    given[f"{way}_voltage"],
                    self.points,
                    given[f"{way}_compliance"],
                    double=True,
                    delay=_DC_DELAY,
                    # These readings are not kept, so no time goes on finding their range.
                    acquisition=Acquisition(given[f"{way}_compliance"]),
                )
                for way in ("set", "reset")
            )
        )

    def _read_cycle(self, cycling: DcCycling | PulsedCycling, counts: _Counts, gap: float) -> None:
        on = self._switch(cycling, "set", self.set_target or -math.inf, math.inf)
        off = self._switch(cycling, "reset", -math.inf, self.reset_target or math.inf)
        open_window = on.conductance >= self.min_ratio * abs(off.conductance)
        failed = not (on.passed and off.passed and open_window)
        counts.cycles += 1
        counts.failed += failed
        counts.failed_in_a_row = counts.failed_in_a_row + 1 if failed else 0
        self.record(
            "endurance",
            cycle=counts.cycles,
            on_conductance=on.conductance,
            off_conductance=off.conductance,
            set_tries=on.tries,
            reset_tries=off.tries,
            failed=failed,
            gap=gap,
            status=np.bitwise_or(on.reading["status"], off.reading["status"]),
            **{name: on.reading[name] for name in ("time", *self.bias_columns())},
        )

    def _switch(
        self, cycling: DcCycling | PulsedCycling, direction: Direction, least: float, most: float
    ) -> _Half:
        """A flagged read is not tried again: it may come from a cell that has shorted."""
        for tries in range(1, self.verify + 2):
            cycling.switch(self.bench, direction)
            self.let_settle()
            reading = self.read(self.start_time)
            conductance, flagged = (
                np.asarray(reading["conductance"]).item(),
                np.any(reading["status"]),
            )
            half = _Half(reading, conductance, tries, least <= conductance <= most and not flagged)
            if half.passed or flagged:
                break
        return half
