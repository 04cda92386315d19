import math
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import Request, Waveform
from instruments.core.sequences import PulseStep, Sequence, Step, WaitStep
from instruments.core.units import format_quantity
from procedures.framework.parameters import Choice, Count, OptionalQuantity, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import SequenceMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.short_plans import repeated
from procedures.framework.streams import INDEX, NUMBER, STATUS, TIME, VOLTS, Column, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates
from procedures.pulsed.captures import capture, sensed_at_return
from procedures.pulsed.triangles import Triangles, range_for

_OTHER_WAY = {"set": "reset", "reset": "set"}
_SHARES = {"conductance": (1.0, 0.86), "charge": (0.7, 0.4)}  # of the nominal amplitude
_REMEDIES = {"conductance": "Check them with read.", "charge": "Give a larger current_range."}
_AMPLITUDES, _WIDTHS_PER_DECADE = 5, 2
_SHORTEST, _LONGEST = 100e-9, 1000  # seconds, and nominal widths
_TRIANGLES, _SAMPLES = Triangles(250e-6, 250e-6), 250
_REFERENCES = 3
_LEAST_WINDOW = 0.1  # of the larger of its two ends
_PRESET_WITHIN, _PRESET_TRIES = 0.25, 4  # of the window


class _Look(NamedTuple):
    value: float  # a conductance, or the charge that switches back
    status: int


class Kinetics(SwitchingGates, ReadsAfterPulses, SequenceMeasurement):
    """Switching against the amplitude and the width of a single pulse.

    The device's nominal pulses first switch it fully both ways, which defines 0 and 1. Each test
    pulse then starts from a preset device. Widths rise, and an amplitude ends once the share
    `enough` has switched, so that no pulse is far stronger than it needs to be.
    """

    name: ClassVar[str] = "kinetics"
    presentation = Presentation(
        "Switching kinetics",
        "Pulses",
        common=("way", "amplitudes", "widths", "repeats"),
        applies={"sense=charge": ("current_range",)},
    )
    default_bench = "sim:k4200:fe-capacitor"
    roles = ("smu", "pulser")
    analyses = ("kinetics",)
    plots = (
        Plot(
            "Kinetics", "kinetics", "width", ("switched",), "points", log_x=True, split="amplitude"
        ),
    )

    way = Choice("Which transition to time", ("set", "reset"), "set")
    amplitudes = Quantities(
        "Heights of the test pulses", "V", automatic="five, up to the device's own for that way"
    )
    widths = Quantities(
        "Widths of the test pulses",
        "s",
        positive=True,
        automatic="two in a decade, from 100 ns or what the bench can to 1000 nominal widths",
    )
    repeats = Count(
        "Test pulses of each height and width", maximum=10_000, automatic="3, or 1 for a film"
    )
    sense = Choice(
        "What shows the switching: a read, or the charge that a film switches back",
        ("conductance", "charge"),
        automatic="charge if the profile has an area and no conductance",
    )
    preset_pulses = Count(
        "Nominal pulses that switch the device fully", automatic="64 steps, or 1 pulse for a film"
    )
    current_range = OptionalQuantity(
        "Largest current to expect while a film switches back",
        "A",
        positive=True,
        automatic="from the area",
    )
    enough = Quantity("Switched share that ends an amplitude", "", 0.95, positive=True)

    def complete(self) -> None:
        super().complete()
        given, profile = self.values(), self.bench.profile
        is_film = profile.area and not profile.conductance
        self.sense = self.sense or ("charge" if is_film else "conductance")
        self.repeats = self.repeats or (1 if self.sense == "charge" else 3)
        burst = max(profile.set.burst or 1, profile.reset.burst or 1)
        self.preset_pulses = self.preset_pulses or (1 if self.sense == "charge" else 64 * burst)
        nominal = self._nominal(self.way)
        if given["amplitudes"] is None:
            shares = np.linspace(*_SHARES[self.sense], _AMPLITUDES)
            self.amplitudes = tuple((shares * nominal.amplitude).round(3).tolist())
        if given["widths"] is None:
            first = _SHORTEST if self.sense == "charge" else max(_SHORTEST, nominal.width / 10)
            count = round(_WIDTHS_PER_DECADE * math.log10(_LONGEST * nominal.width / first)) + 1
            spaced = np.geomspace(first, _LONGEST * nominal.width, max(count, 2))
            widths = [round(float(f"{each:.2g}"), 8) for each in spaced]
            self.widths = tuple(filter(self._can_make, widths)) or (nominal.width,)

    def needs(self) -> tuple[str, ...]:
        return super().needs() + (("digitiser",) if self.sense == "charge" else ())

    def declare_streams(self) -> Streams:
        sensed = Column("C" if self.sense == "charge" else "S")
        which = {"time": TIME, "amplitude": VOLTS, "width": TIME, "repeat": INDEX}
        found = {"before": sensed, "after": sensed, "switched": NUMBER, "status": STATUS}
        return {"kinetics": which | found, "window": {"preset": sensed, "full": sensed}}

    def sequences(self) -> Iterable[Sequence]:
        if any(each * self._nominal(self.way).amplitude <= 0 for each in self.amplitudes):
            raise Refused(
                f"amplitudes need the sign of device.{self.way}.amplitude. For the other sign, "
                f"give way={_OTHER_WAY[self.way]}."
            )
        tests = len(self.amplitudes) * len(self.widths) * self.repeats
        presets = _PRESET_TRIES * tests + _REFERENCES
        yield Sequence((self._nominal(_OTHER_WAY[self.way]), *self._reading()), presets)
        yield Sequence((self._nominal(self.way), *self._reading()), _REFERENCES)
        # Every height at the longest width and every width at the largest height bound the others.
        largest, longest = max(self.amplitudes, key=abs), max(self.widths)
        bounds = [(each, longest) for each in self.amplitudes]
        bounds += [(largest, each) for each in self.widths if each != longest]
        for amplitude, width in bounds:
            yield Sequence((self._test(amplitude, width), *self._reading()), self.repeats)
        if left_out := tests - len(bounds) * self.repeats:
            weakest = self._test(min(self.amplitudes, key=abs), min(self.widths))
            yield Sequence((weakest, *self._reading()), left_out)

    def requests(self) -> Iterable[Request]:
        yield from super().requests()
        if self.sense != "charge":
            self.refuse_unused("the device is read", "current_range")
        else:
            looks = len(self.amplitudes) * len(self.widths) * self.repeats + 2 * _REFERENCES
            yield from repeated(self._switching_back(), looks)

    def measure_device(self) -> None:
        preset, full = self._window()
        for number, amplitude in enumerate(self.amplitudes):
            for place, width in enumerate(sorted(self.widths)):
                activity = f"{format_quantity(amplitude, 'V')} for {format_quantity(width, 's')}"
                shares = []
                for repeat in range(self.repeats):
                    done = number + (place + repeat / self.repeats) / len(self.widths)
                    self.progress(done / len(self.amplitudes), activity)
                    shares.append(self._try(amplitude, width, repeat, preset, full))
                if np.median(shares) >= self.enough:
                    break
        self.play_all([self._nominal(_OTHER_WAY[self.way])])
        self.progress(1)

    def _window(self) -> tuple[float, float]:
        """What a preset device shows, and a fully switched one."""
        ways = _OTHER_WAY[self.way], self.way
        looks = [[self._after(self._nominal(way)) for way in ways] for _ in range(_REFERENCES)]
        values = np.array(looks)[..., 0]
        self.record("window", preset=values[:, 0], full=values[:, 1])
        preset, full = np.median(values, axis=0).tolist()
        if any(look.status for pair in looks for look in pair):
            raise Refused("The readings of the two states are flagged. " + _REMEDIES[self.sense])
        is_apart = (
            values[:, 0].max() < values[:, 1].min() or values[:, 0].min() > values[:, 1].max()
        )
        if not is_apart or abs(full - preset) < _LEAST_WINDOW * max(abs(full), abs(preset)):
            raise Refused(
                f"{self.preset_pulses} of the device's own pulses do not switch it back and forth. "
                "Give more preset_pulses, or correct the amplitudes under device.set and "
                "device.reset."
            )
        return preset, full

    def _try(
        self, amplitude: float, width: float, repeat: int, preset: float, full: float
    ) -> float:
        before = self._preset(preset, full)
        after = self._after(self._test(amplitude, width))
        status = before.status | after.status
        switched = (after.value - before.value) / (full - before.value)
        which = {"time": self.elapsed(), "amplitude": amplitude, "width": width, "repeat": repeat}
        found = {"before": before.value, "after": after.value, "switched": switched}
        self.record("kinetics", **which, **found, status=status)
        return math.inf if after.status else switched  # it has gone beyond both states

    def _preset(self, preset: float, full: float) -> _Look:
        back = self._nominal(_OTHER_WAY[self.way])
        if self.sense == "charge":  # a look would itself preset the film
            self.play_all([back])
            return _Look(preset, 0)
        for _ in range(_PRESET_TRIES):
            look = self._after(back)
            if (look.value - preset) / (full - preset) < _PRESET_WITHIN:
                return look
        raise Refused(
            "The device no longer returns to its preset state, so the run ends here. Give more "
            "preset_pulses, or weaker test pulses."
        )

    def _after(self, pulse: PulseStep) -> _Look:
        rows = self.play_all([pulse, *self._reading()])
        if self.sense == "conductance":
            return _Look(rows["conductance"].item(), int(rows["status"].item()))
        back = _TRIANGLES.switched(capture(self.bench, self._switching_back()), 0)
        return _Look(back.charge, back.status)

    def _reading(self) -> list[Step]:
        return [WaitStep(self.settle), self.read_step()] if self.sense == "conductance" else []

    def _switching_back(self) -> Waveform:
        """Two triangles, of which only the first switches."""
        profile, height = self.bench.profile, self._nominal(_OTHER_WAY[self.way]).amplitude
        expected = self.current_range or range_for(profile, profile.area, _TRIANGLES.width)
        played = _TRIANGLES.waveform(profile.pulse_terminal, (height, height), expected, _SAMPLES)
        return sensed_at_return(self.bench, played, self.biased)

    def _nominal(self, way: str) -> PulseStep:
        amplitude, width = (self.bench.profile.need(f"{way}.{n}") for n in ("amplitude", "width"))
        return self.pulse_step(way, amplitude, width, self.preset_pulses)

    def _test(self, amplitude: float, width: float) -> PulseStep:
        return self.pulse_step(self.way, amplitude, width)

    def _can_make(self, width: float) -> bool:
        try:
            self.bench.check([Sequence((self._test(self._nominal(self.way).amplitude, width),))])
        except Refused:
            return False
        return True
