import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Request, Spot
from instruments.core.sequences import PulseStep, Sequence
from instruments.core.units import format_quantity
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Choice, Flag, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, SIEMENS, STATUS, TIME, VOLTS, Plot

_GENTLE_READ, _GENTLE_CURRENT, _READ_LIMIT = 0.1, 100e-6, 1e-3
_READ_DELAY, _READ = 10e-3, Acquisition(integration=20e-3)
_READS = 9  # of a baseline, and to confirm a change
_CLEAR, _RESOLVED = 6.0, 30.0  # standard deviations
_QUIETEST = 1e-14  # amperes: the readings may all be alike
_JUMP = 5.0  # of the conductance under stress, from one level to the next
_FADING = 5.0  # seconds that a change must last
_WEAR_SHARE = 0.25  # of a change, which each polarity has made, and no single stress
_NONE, _LASTING, _VOLATILE, _WEAR = range(4)


class _State(NamedTuple):
    """Reads at one voltage. Currents count in its direction."""

    voltage: float
    current: float
    noise: float
    status: int


@dataclass
class _Ramp:
    """The stress of one polarity."""

    limit: float
    compliance: float
    level: float
    drawn: float = math.inf  # the conductance under the last stress
    moved: float = 0.0  # the read current, by all its stresses together
    has_ended: bool = False


def _is_wear(ramps: list[_Ramp], last_step: float) -> bool:
    """Wear creeps, and goes the same way at either polarity. Switching does one or neither."""
    whole = sum(each.moved for each in ramps)
    shares = [each.moved / whole for each in ramps] if whole else []
    return len(shares) > 1 and last_step / whole < _WEAR_SHARE < min(shares)


class FindSwitching(Measurement):
    """For an unknown device: raise the stress step by step, and stop at the first change.

    It needs only device.limits, and stays within them. The polarities take turns, and a read
    follows each stress. A stress that reaches its compliance and changes nothing is given again
    with twice the compliance. The analysis proposes a device profile.
    """

    name: ClassVar[str] = "find-switching"
    presentation = Presentation(
        "Find the switching voltage",
        "DC sweeps and reads",
        common=("mode", "reverse", "highest", "lowest", "compliance"),
        applies={"mode=dc": ("compliance",)},
        captions={"reverse": "Also find the way back"},
    )
    default_bench = "sim:b1500:rram"
    roles = ("smu",)
    analyses = ("find-switching",)
    streams: ClassVar = {
        "steps": {
            "time": TIME,
            "step": INDEX,
            "amplitude": VOLTS,
            "stress_compliance": AMPERES,
            "stress_current": AMPERES,
            "read_voltage": VOLTS,
            "conductance_before": SIEMENS,
            "conductance_after": SIEMENS,
            "noise": SIEMENS,
            "changed": INDEX,  # 0 for no, 1 for good, 2 only for a while, and 3 for wear
            "status": STATUS,
        }
    }
    plots = (
        Plot(
            "After each stress", "steps", "amplitude", ("conductance_after",), "points", log_y=True
        ),
    )

    mode = Choice("A bias under compliance, or pulses, which have none", ("dc", "pulsed"), "dc")
    reverse = Flag("After the first change, look for the way back at the other polarity", False)
    highest = Quantity("Highest stress; 0 for none", "V", minimum=0, automatic="the limit")
    lowest = Quantity("Lowest stress; 0 for none", "V", maximum=0, automatic="the limit")
    start = Quantity("Size of the first stress", "V", "100 mV", minimum=1e-3)
    growth = Quantity(
        "Share by which each stress exceeds the last", "", 0.06, minimum=0.005, maximum=0.5
    )
    width = Quantity("Length of each stress", "s", positive=True, automatic="10 ms, or 1 µs pulses")
    compliance = Quantity(
        "Current limit to start with", "A", positive=True, automatic="100 µA, or most_current"
    )
    most_current = Quantity("Highest compliance to try", "A", positive=True, automatic="the limit")
    min_ratio = Quantity(
        "Factor of the read current that counts as a change", "", 1.5, minimum=1.02
    )
    read_voltage = OptionalQuantity(
        "Voltage of each read",
        "V",
        automatic="device.read.voltage, else 100 mV, or more while the current is lost in noise",
    )

    def complete(self) -> None:
        given, profile = self.values(), self.bench.profile
        limits = profile.limits_of(profile.pulse_terminal)
        for name, limit in zip(("lowest", "highest"), limits.voltage, strict=True):
            if given[name] is None:
                setattr(self, name, limit)
        self.width = self.width or (10e-3 if self.mode == "dc" else 1e-6)
        self.most_current = self.most_current or limits.current
        self.compliance = self.compliance or min(_GENTLE_CURRENT, self.most_current)
        if self.read_voltage is None:
            self.read_voltage = profile.read.voltage

    def needs(self) -> tuple[str, ...]:
        return super().needs() + (("pulser",) if self.mode == "pulsed" else ())

    def requests(self) -> Iterable[Request]:
        if self.read_voltage == 0 or not (ramps := self._ramps()):
            raise Refused("read_voltage must not be 0 V, and highest or lowest must exceed start.")
        if self.reverse and len(ramps) < 2:
            raise Refused("reverse needs both polarities. Give highest and lowest beyond start.")
        if self.compliance > self.most_current:
            raise Refused("compliance is over most_current. Lower the one, or raise the other.")
        yield self._read(self._first_read_voltage())
        for ramp in ramps:
            steps = math.log(abs(ramp.limit) / self.start) / math.log1p(self.growth)
            yield self._stress(ramp.limit, self.most_current, (1 + self.reverse) * int(steps + 2))

    def measure_device(self) -> None:
        self._steps = itertools.count(1)
        state = self._state(self._first_read_voltage(), _READS)
        if state.status:
            raise Refused(
                f"The first read at {format_quantity(state.voltage, 'V')} is flagged, as that of a "
                "short would be. Check the probes, or give a lower read_voltage."
            )
        amplitude, state = self._search(self._ramps(), state)
        if amplitude and self.reverse:
            self._search([each for each in self._ramps() if each.limit * amplitude < 0], state)
        self.progress(1)

    def _search(self, ramps: list[_Ramp], before: _State) -> tuple[float, _State]:
        """Gives the stress that made a lasting change, or 0, and the state after it."""
        last = before
        while going := [each for each in ramps if not each.has_ended]:
            ramp = min(going, key=lambda each: abs(each.level))
            self.progress(ramp.level / ramp.limit, format_quantity(ramp.level, "V"))
            drawn, is_limited = self._apply(ramp)
            after = self._state(before.voltage, 1)
            is_volatile = abs(drawn) > _JUMP * ramp.drawn * abs(ramp.level)
            if self._differs(before, after):  # and not just for a moment, as with telegraph noise
                after = self._state(before.voltage, _READS)
            if self._differs(before, after):
                self.bench.clock.sleep(_FADING)
                after, is_volatile = self._state(before.voltage, _READS), True
            changed = _LASTING if self._differs(before, after) else _VOLATILE * is_volatile
            ramp.moved += (step := after.current - last.current)
            if changed == _LASTING and _is_wear(ramps, step):
                changed = _WEAR
            self._keep(ramp, drawn, before, after, changed)
            if changed:
                return ramp.level * (changed == _LASTING), after
            last = after
            if (clearer := self._readable(before, ramp.level)) is not before:
                before = last = clearer
                for each in ramps:
                    each.moved = 0.0
            ramp.drawn = max(abs(drawn), _RESOLVED * before.noise) / abs(ramp.level)
            self._raise(ramp, is_limited)
        return 0.0, before

    def _raise(self, ramp: _Ramp, is_limited: bool) -> None:
        if is_limited:  # a higher voltage would not reach the device
            ramp.has_ended = ramp.compliance >= self.most_current
            ramp.compliance = min(2 * ramp.compliance, self.most_current)
        else:
            ramp.has_ended = ramp.level == ramp.limit
            higher = float(f"{ramp.level * (1 + self.growth):.4g}")
            ramp.level = min(higher, ramp.limit, key=abs)

    def _readable(self, state: _State, passed: float) -> _State:
        """A current that is lost in noise would hide a change. Half a harmless stress is safe."""
        is_free = self.read_voltage is None and self._terminal == self.bench.profile.drive
        is_lost = state.current < _RESOLVED * state.noise
        if is_free and is_lost and abs(passed) / 2 > abs(self._first_read_voltage()):
            other = self._state(round(passed / 2, 3), _READS)
            return max(state, other, key=lambda each: each.current)  # a diode has a better side
        return state

    def _differs(self, before: _State, after: _State) -> bool:
        low, high = sorted((before.current, after.current))
        is_clear = high - low > _CLEAR * before.noise and high > self.min_ratio * low
        return bool(after.status or is_clear)

    def _apply(self, ramp: _Ramp) -> tuple[float, bool]:
        """The current under the stress, if it is measured, and whether the compliance held it."""
        stress = self._stress(ramp.level, ramp.compliance)
        if isinstance(stress, Sequence):
            list(self.bench.play(stress))
            self.bench.clock.sleep(self.bench.profile.settling_time)
            return math.nan, False
        reading = self.bench.smu.spot(stress)
        return float(reading.current[self._terminal][0]), bool(reading.status[0])

    def _state(self, voltage: float, reads: int) -> _State:
        read = self._read(voltage)
        readings = [self.bench.smu.spot(read) for _ in range(reads)]
        currents = np.sign(voltage) * np.concatenate([r.current[read.terminal] for r in readings])
        noise = max(float(currents.std(ddof=reads > 1)), _QUIETEST)
        status = min(int(each.status[0]) for each in readings)
        return _State(voltage, float(np.median(currents)), noise, status)

    def _keep(self, ramp: _Ramp, drawn: float, before: _State, after: _State, changed: int) -> None:
        volts = abs(before.voltage)
        self.record(
            "steps",
            time=self.elapsed(),
            step=next(self._steps),
            amplitude=ramp.level,
            stress_compliance=ramp.compliance if self.mode == "dc" else math.nan,
            stress_current=drawn,
            read_voltage=before.voltage,
            conductance_before=before.current / volts,
            conductance_after=after.current / volts,
            noise=before.noise / volts,
            changed=changed,
            status=after.status,
        )

    def _ramps(self) -> list[_Ramp]:
        limits = (each for each in (self.highest, self.lowest) if abs(each) >= self.start)
        return [_Ramp(each, self.compliance, math.copysign(self.start, each)) for each in limits]

    @property
    def _terminal(self) -> str:
        return self.bench.profile.pulse_terminal

    def _first_read_voltage(self) -> float:
        profile = self.bench.profile
        lowest, highest = profile.limits[profile.drive].voltage
        return self.read_voltage or min(_GENTLE_READ, highest) or max(-_GENTLE_READ, lowest)

    def _read(self, voltage: float) -> Spot:
        profile = self.bench.profile
        usual = min(_READ_LIMIT, profile.limits[profile.drive].current)
        compliance = profile.read.compliance or usual
        if self._terminal == profile.drive:
            compliance = min(compliance, self.most_current)
        return Spot(profile.drive, voltage, compliance, _READ_DELAY, acquisition=_READ)

    def _stress(self, volts: float, compliance: float, count: int = 1) -> Spot | Sequence:
        if self.mode == "pulsed":
            return Sequence((PulseStep(self._terminal, volts, self.width, count),))
        return Spot(self._terminal, volts, compliance, self.width)
