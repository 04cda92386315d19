from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from instruments.core.sequences import PulseStep, Sequence, Step, WaitStep
from procedures.dc.loops import PULSES
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import SequenceMeasurement
from procedures.framework.settling import ReadsAfterPulses
from procedures.framework.short_plans import bounding_amplitudes
from procedures.framework.streams import INDEX, NUMBER, SIEMENS, STATUS, TIME, VOLTS, Plot, Streams
from procedures.framework.switching_gates import SwitchingGates

_HEAD = 0.5  # of the set or reset amplitude; the tail starts at the rest of it
_MOST_TIMED_SLOTS = 128  # a pair of longer spikes would not fit a pulse unit's memory


class Stdp(SwitchingGates, ReadsAfterPulses, SequenceMeasurement):
    """Spike-timing-dependent plasticity: the lasting change that a pair of spikes makes.

    A spike is one pulse in each of several time slots: a head of half the reset amplitude, then
    a tail that falls from half the set amplitude. The device gets the presynaptic spike less the
    postsynaptic one, so it sees the full amplitude only when they are one slot apart. The delay
    is positive when the presynaptic spike is first. With fast reads the pulse unit times the slots.
    Otherwise the computer does, and the delays stored are those that were achieved.
    """

    name: ClassVar[str] = "stdp"
    presentation = Presentation(
        "Spike timing (STDP)",
        "Synapses",
        common=("set_amplitude", "set_width", "reset_amplitude", "reset_width", "slots", "cycles"),
    )
    default_bench = "sim:b1500:transistor"
    roles = ("smu", "pulser")
    analyses = ("stdp",)
    plots = (Plot("STDP window", "stdp", "delay", ("change",), kind="points"),)

    set_amplitude = Quantity("Strongest potentiating pulse", "V", profile="set.amplitude")
    set_width = Quantity("Width of potentiating pulses", "s", positive=True, profile="set.width")
    reset_amplitude = Quantity("Strongest depressing pulse", "V", profile="reset.amplitude")
    reset_width = Quantity("Width of depressing pulses", "s", positive=True, profile="reset.width")
    slots = Count("Slots in a spike's tail, and delays on each side", 8, minimum=2, maximum=1000)
    slot = Quantity(
        "Length of a slot", "s", positive=True, automatic="twice the pulse width, plus 50 ms"
    )
    priming = Count(
        "Set pulses given first, to leave room for depression", 8, minimum=0, maximum=10_000
    )
    cycles = Count("Times to repeat the window", 2, maximum=10_000)

    def complete(self) -> None:
        super().complete()
        given, profile = self.values(), self.bench.profile
        PULSES.check_signs(given, profile, with_limits=False)
        if given["slot"] is None:
            widths = (
                given[f"{s}_width"] or profile.get(f"{s}.width") or 0 for s in ("set", "reset")
            )
            self.slot = 2 * max(widths) + 0.05

    def declare_streams(self) -> Streams:
        window = {
            "cycle": INDEX,
            "delay": TIME,
            "before": SIEMENS,
            "after": SIEMENS,
            "change": NUMBER,
            "status": STATUS,
        }
        pulses = {"time": TIME, "amplitude": VOLTS, "width": TIME}
        return {"stdp": window, "reads": self.read_columns(), "pulses": pulses}

    def sequences(self) -> Iterable[Sequence]:
        if self.slot < 2 * max(self.set_width, self.reset_width):
            raise Refused(
                "slot must hold a pulse and a gap as long. Make it twice the width or more."
            )
        read = WaitStep(self.settle), self.read_step()
        steps: list[Step] = [*read]
        if self.priming:
            steps.append(replace(self._pulse(1.0), count=self.priming))
        in_slots = np.concatenate([np.append(0.0, self._shares(each)) for each in self._offsets()])
        shares, counts = np.unique(in_slots, return_counts=True)
        volts = np.abs(shares) * np.where(shares > 0, self.set_amplitude, self.reset_amplitude)
        listed = bounding_amplitudes(volts)
        for share, count in zip(shares[listed].tolist(), counts[listed].tolist(), strict=True):
            steps.append(replace(self._pulse(share), count=count * self.cycles))
        yield Sequence(tuple(steps))
        if left_out := len(in_slots) - int(counts[listed].sum()):
            yield Sequence((self._pulse(0.0), *read), left_out * self.cycles)

    def measure_device(self) -> None:
        self._prime()
        before, flags = self._settled()
        for cycle, offset in product(range(self.cycles), self._offsets()):
            delay = self._play_pair(offset)
            after, status = self._settled()
            self.record(
                "stdp",
                cycle=cycle,
                delay=delay,
                before=before,
                after=after,
                change=after / before - 1 if before else np.nan,
                status=flags | status,
            )
            before, flags = after, status
            self._advance(self.settle)
        self.progress(1)

    def _prime(self) -> None:
        """The priming pulses are timed, so that the progress is a share of the run's time."""
        slots = sum(self.slots + 1 + abs(offset) for offset in self._offsets())
        self._left = self.cycles * (slots * self.slot + 2 * self.slots * self.settle)
        began = self.elapsed()
        for done in range(1, self.priming + 1):
            self._fire([self._pulse(1.0)])
            each = (self.elapsed() - began) / done
            self.progress(done * each / (self.priming * each + self._left))

    def _advance(self, seconds: float) -> None:
        """Count so much of the pairs' planned time as done."""
        share = seconds / max(self._left, seconds, self.slot)
        self._left -= seconds
        self.progress(self.fraction_done + share * (1 - self.fraction_done))

    def _offsets(self) -> list[int]:
        """Signs alternate, so that the device stays near one state."""
        return [sign * slots for slots in range(self.slots, 0, -1) for sign in (1, -1)]

    def _shares(self, offset: int) -> Floats:
        """The share of the full amplitude in each slot, counted from the earlier spike's head."""
        spike = np.append(-_HEAD, (1 - _HEAD) * (1 - np.arange(self.slots) / self.slots))
        gap = np.zeros(abs(offset))
        return np.asarray(np.sign(offset) * (np.append(spike, gap) - np.append(gap, spike)))

    def _pulse(self, share: float) -> PulseStep:
        if share > 0:
            return self.pulse_step("set", share * self.set_amplitude, self.set_width)
        return self.pulse_step("reset", -share * self.reset_amplitude, self.reset_width)

    def _play_pair(self, offset: int) -> float:
        """The delay from the presynaptic head to the postsynaptic one."""
        clock, starts = self.bench.clock, []
        pulses = [self._pulse(float(share)) for share in self._shares(offset)]
        if self.read_mode == "fast" and self.slots <= _MOST_TIMED_SLOTS:
            self._fire([replace(pulse, period=self.slot) for pulse in pulses])
            self._advance(len(pulses) * self.slot)
            return offset * self.slot
        # The first call also moves relays, so one of 0 V goes ahead of the timed ones.
        self.play_all([self._pulse(0.0)])
        for pulse in pulses:
            starts.append(clock.now())
            self._fire([pulse])
            clock.sleep(starts[-1] + self.slot - clock.now())
            self._advance(self.slot)
        return float(np.sign(offset)) * (starts[abs(offset)] - starts[0])

    def _fire(self, pulses: list[PulseStep]) -> None:
        """One in each slot."""
        times = self.elapsed() + self.slot * np.arange(len(pulses))
        self.play_all(pulses)
        amplitude, width = np.array([(pulse.amplitude, pulse.width) for pulse in pulses]).T
        self.record("pulses", time=times, amplitude=amplitude, width=width)

    def _settled(self) -> tuple[float, int]:
        row = self.play_all([WaitStep(self.settle), self.read_step()])
        self.record("reads", **row)
        return row["conductance"].item(), row["status"].item()
