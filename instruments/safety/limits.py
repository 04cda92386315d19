"""Works out the worst that a request can do to the device, from all sources together, and refuses
what is beyond the device's limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations

from instruments.core.errors import Refused, unknown
from instruments.core.profile import Limits, Profile
from instruments.core.requests import Bias, ImpedanceSweep, Request, Stress, Waveform
from instruments.core.sequences import FastReads, ReadStep, Sequence
from instruments.core.units import format_quantity
from instruments.core.wiring import (
    PulseProtection,
    SelfPulsingTerminal,
    Terminal,
)
from instruments.safety.exposure import Exposure

_SLACK = 1 + 1e-9  # so that a limit can be met exactly


class TerminalLevels:
    """Where each terminal can be during a request. Any of them can also be at 0 V, since outputs
    go off one by one."""

    def __init__(self, request: Request, stresses: list[Stress], held: Mapping[str, Bias]) -> None:
        self.stresses = stresses
        self.sources = {name: bias.stress()[0] for name, bias in held.items()}
        self.sources |= {stress.terminal: stress for stress in stresses}
        self._corners = request.levels if isinstance(request, Waveform) else {}

    def of(self, terminal: str) -> tuple[float, float]:
        source = self.sources.get(terminal)
        return (min(source.low, 0.0), max(source.high, 0.0)) if source else (0.0, 0.0)

    def between(self, first: str, second: str) -> tuple[float, float]:
        """The lowest and the highest voltage of `first`, counted from `second`."""
        if first in self._corners and second in self._corners:  # these two move in step
            pairs = zip(self._corners[first], self._corners[second], strict=True)
            differences = [one - other for one, other in pairs]
            return min(differences), max(differences)
        (low, high), (floor, ceiling) = self.of(first), self.of(second)
        return low - ceiling, high - floor

    def peak(self, first: str, second: str) -> float:
        return max(map(abs, self.between(first, second)))


class Limiter:
    def __init__(
        self,
        profile: Profile,
        terminals: Mapping[str, Terminal],
        protection: PulseProtection | None,
        unlimited_bias: bool,
        may_form: Callable[[], bool],
    ) -> None:
        """`unlimited_bias` accepts that a capacitance unit has no compliance."""
        self.profile = profile
        self._wiring = terminals
        self._terminals = dict.fromkeys(
            (profile.drive, profile.reference, *profile.limits, *terminals)
        )
        self._connected = [name for name in self._terminals if terminals.get(name) != Terminal()]
        self._protection = protection
        self._unlimited_bias = unlimited_bias
        self._may_form = may_form
        self._limits = {name: profile.limits_of(name) for name in self._terminals}

    def limits(self, terminal: str) -> Limits:
        """What a terminal may be given in this run."""
        if terminal not in self._terminals:
            raise unknown("terminal", terminal, self._terminals)
        limits = self._limits[terminal]
        if terminal == self.profile.drive and self.profile.forming and self._may_form():
            reach = (*limits.voltage, self.profile.forming.voltage)
            return Limits(voltage=(min(reach), max(reach)), current=limits.current)
        return limits

    def admit(self, request: Request, held: Mapping[str, Bias]) -> Exposure:
        """The worst that a request can do beside the biases that are `held`, or a refusal."""
        if isinstance(request, Sequence):
            return self._admit_sequence(request, held)
        return self._admit(request, request.stress(), held)

    def _admit_sequence(self, sequence: Sequence, held: Mapping[str, Bias]) -> Exposure:
        """Steps come one at a time, so each is judged by itself."""
        worst, pulses = Exposure(), sum(stress.pulses for stress in sequence.stress())
        reads = sequence.reads
        for step in sequence.distinct:
            if not (stresses := step.stress()):
                continue
            own, *others = stresses
            beside = dict(held)
            if not isinstance(reads, FastReads):  # SMUs read, and hold the other terminals
                beside |= {
                    name: Bias(name, low + high, self.limits(name).current)
                    for name, low, high, *_ in others
                }
                limit = reads.compliance if reads and isinstance(step, ReadStep) else None
                stresses = [own._replace(compliance=limit)]
            worst += self._admit(sequence, stresses, beside)
        return replace(worst, pulses=pulses)

    def _admit(
        self, request: Request, stresses: list[Stress], held: Mapping[str, Bias]
    ) -> Exposure:
        limited = [self._under_own_compliance(stress) for stress in stresses]
        levels = TerminalLevels(request, limited, held)
        voltages = self._worst_voltages(levels)
        for stress in set(limited) - set(stresses):
            if self._protection:
                self._check_pulse_height(stress.terminal, levels, self._protection.voltage_limit)
        current = self._worst_smu_current(levels)
        for stress in levels.stresses:
            if isinstance(request, ImpedanceSweep):
                current = max(current, self._worst_meter_current(request, levels))
            elif stress.compliance is None and (stress.pulses or stress.low or stress.high):
                current = max(current, self._worst_pulse_current(stress.terminal, levels))
        counts = {stress.terminal: stress.pulses for stress in levels.stresses}
        if self.profile.select_gate and counts.get(self.profile.pulse_terminal):
            counts.pop(self.profile.select_gate, None)  # it only lets the others through
        pulses = sum(counts.values())
        return replace(voltages, current=current, pulses=pulses)

    def _under_own_compliance(self, stress: Stress) -> Stress:
        """A source meter's pulses have a compliance, which depends on their polarity."""
        wired = self._wiring.get(stress.terminal)
        if stress.compliance is not None or not isinstance(wired, SelfPulsingTerminal):
            return stress
        peaks = [each for each in (stress.low, stress.high) if each] or [0.0]
        return stress._replace(compliance=max(map(wired.pulse_compliance, peaks)))

    def check_budget(self, pulses: int) -> None:
        budget = self.profile.pulse_budget
        if budget is not None and pulses > budget:
            raise Refused(
                f"This would bring one cell to {pulses:,} pulses, over the device's budget of "
                f"{budget:,}. Ask for fewer, or raise device.pulse_budget in the bench file."
            )

    def leak_limit(self, request: ImpedanceSweep) -> float | None:
        """The current under which an SMU must try the bias first, or None if it has no SMU."""
        if not self._wiring.get(request.terminal, Terminal()).smu:
            return None
        return request.compliance or self.limits(request.terminal).current

    def _worst_voltages(self, levels: TerminalLevels) -> Exposure:
        reference, spans = self.profile.reference, []
        for terminal in levels.sources:
            spans.append(levels.of(terminal))
            self._check_voltage(terminal, spans[-1], "")
        across, between = 0.0, ("", "")
        for pair in combinations(self._connected, 2):
            first, second = self._judged_by_first(*pair, levels)
            span = levels.between(first, second)
            if first in self.profile.limits:
                self._check_voltage(first, span, "" if second == reference else second)
            if second == reference:
                spans.append(span)
            elif abs(peak := max(span, key=abs)) > abs(across):
                across, between = peak, (first, second)
        lows, highs = zip(*spans, strict=True)
        return Exposure(min(lows), max(highs), across=across, between=between)

    def _judged_by_first(self, one: str, other: str, levels: TerminalLevels) -> tuple[str, str]:
        """Whose limits a pair must keep: never the reference's, else the gate's, whose insulator
        faces every terminal, else those of either."""
        profile = self.profile

        def claim(name: str, rival: str) -> tuple[bool, ...]:
            fits = self._outside(name, levels.between(name, rival)) is None
            return name != profile.reference, name in profile.limits, name == profile.gate, fits

        return (one, other) if claim(one, other) >= claim(other, one) else (other, one)

    def _outside(self, terminal: str, span: tuple[float, float]) -> float | None:
        low, high = self.limits(terminal).voltage
        return next((each for each in span if not low * _SLACK <= each <= high * _SLACK), None)

    def _check_voltage(self, terminal: str, span: tuple[float, float], counted_from: str) -> None:
        if (voltage := self._outside(terminal, span)) is None:
            return
        low, high = (format_quantity(each, "V") for each in self.limits(terminal).voltage)
        where = f"between '{terminal}' and '{counted_from}'" if counted_from else f"on '{terminal}'"
        is_forming = terminal == self.profile.drive and self._may_form()
        entry = "forming.voltage" if is_forming else f"limits.{terminal}"
        raise Refused(
            f"{format_quantity(voltage, 'V')} {where} is outside the device's limits of {low} to "
            f"{high}. Use a smaller voltage, or change device.{entry} in the bench file."
        )

    def _worst_smu_current(self, levels: TerminalLevels) -> float:
        """A terminal at 0 V can take what all the biased ones give, up to its own compliance."""
        pushed: dict[str, float] = {}
        for name, source in levels.sources.items():
            if source.compliance is not None:
                self._check_compliance(name, source.compliance)
                if source.low or source.high:
                    pushed[name] = source.compliance
        worst, together = max(pushed.values(), default=0.0), sum(pushed.values())
        for name in self._connected:
            if name in pushed or name == self.profile.gate:
                continue
            limit = self.limits(name).current
            wired = self._wiring.get(name, Terminal())
            # An SMU that shares its terminal can be switched out while others stay biased.
            if wired.smu and not (name in self.profile.limits and (wired.pulser or wired.cmu)):
                worst = max(worst, min(together, limit))
                continue
            if name in self.profile.limits and together > limit * _SLACK:
                raise Refused(
                    f"Up to {format_quantity(together, 'A')} can flow into '{name}', and nothing "
                    f"there holds it to its limit of {format_quantity(limit, 'A')}. Use a smaller "
                    f"compliance, or change device.limits.{name} in the bench file."
                )
            worst = max(worst, together)
        return worst

    def _check_compliance(self, terminal: str, compliance: float) -> None:
        limit = self.limits(terminal).current
        if not 0 < compliance <= limit * _SLACK:
            raise Refused(
                f"A compliance of {format_quantity(compliance, 'A')} on '{terminal}' "
                f"is not within the device's limit of {format_quantity(limit, 'A')}. Use a smaller "
                f"positive one, or change device.limits.{terminal} in the bench file."
            )

    def _paths(self, terminal: str) -> list[tuple[str, float, float]]:
        """Each terminal that current from this one can reach, with the series resistance and the
        current limit on the way. A gate takes none but its own."""
        profile, paths = self.profile, []
        resistor = (self._protection and self._protection.series_resistor) or 0.0
        for other in self._connected:
            of_device = other == profile.reference or other in profile.limits
            if of_device and other not in (terminal, profile.gate):
                limit = min(self.limits(terminal).current, self.limits(other).current)
                paths.append((other, resistor * (profile.drive in (terminal, other)), limit))
        return paths

    def _worst_pulse_current(self, terminal: str, levels: TerminalLevels) -> float:
        protection = self._protection
        if protection is None:
            raise Refused(
                "Pulse generators have no compliance, so this bench refuses pulses. Add a [pulses] "
                "table with voltage_limit and one of series_resistor, series_transistor = true "
                "or unlimited_current = true."
            )
        self._check_pulse_height(terminal, levels, protection.voltage_limit)
        if protection.series_transistor:
            return self.limits(terminal).current
        worst = 0.0
        for other, resistor, limit in self._paths(terminal):
            peak = levels.peak(terminal, other)
            into_short = peak / (
                resistor + self._wiring.get(terminal, Terminal()).pulser_resistance
            )
            if into_short > limit * _SLACK and not protection.unlimited_current:
                remedy = (
                    f"Fit at least {format_quantity(math.ceil(peak / limit), 'ohm')}, or use a "
                    "smaller amplitude."
                    if resistor
                    else f"The series resistor is in the lead of '{self.profile.drive}', not in "
                    "this path. To accept that, set pulses.unlimited_current = true."
                )
                raise Refused(
                    f"A pulse of {format_quantity(peak, 'V')} can drive "
                    f"{format_quantity(into_short, 'A')} from '{terminal}' to '{other}', over the "
                    f"device's limit of {format_quantity(limit, 'A')}. {remedy}"
                )
            worst = max(worst, into_short)
        return worst

    def _check_pulse_height(self, terminal: str, levels: TerminalLevels, most: float) -> None:
        """From ground, from each other pulsed terminal, and from the drive to the reference."""
        ends = {self.profile.drive, self.profile.reference}
        others = {stress.terminal for stress in levels.stresses} | {self.profile.reference}
        others |= ends if terminal in ends else set()
        heights = (levels.peak(terminal, other) for other in others - {terminal})
        if (peak := max(*map(abs, levels.of(terminal)), *heights)) > most * _SLACK:
            raise Refused(
                f"A pulse of {format_quantity(peak, 'V')} across the device is over the bench's "
                f"limit of {format_quantity(most, 'V')}. Use a smaller amplitude, or "
                "raise pulses.voltage_limit in the bench file."
            )

    def _worst_meter_current(self, request: ImpedanceSweep, levels: TerminalLevels) -> float:
        """A capacitance unit has no compliance. A series resistor can bound its current. So can
        a trial on an SMU, at a bias that does not switch the device."""
        terminal, profile = request.terminal, self.profile
        if (tried := self.leak_limit(request)) is not None:
            self._check_compliance(terminal, tried)
        into_short = [
            (levels.peak(terminal, other) / resistor if resistor else math.inf, limit)
            for other, resistor, limit in self._paths(terminal)
        ]
        if all(current <= limit * _SLACK for current, limit in into_short):
            return max((current for current, _ in into_short), default=0.0)
        bias = max(request.biases, key=abs)
        harmless = abs(profile.read.voltage or 0.0)
        if tried and (terminal == profile.gate or abs(bias) <= harmless * _SLACK):
            return tried
        if self._unlimited_bias:
            return max(current for current, _ in into_short)
        remedy = (
            f"Stay within the read voltage of {format_quantity(harmless, 'V')}"
            if tried
            else f"Give '{terminal}' an SMU too, so that its current can be tried first"
        )
        raise Refused(
            f"A capacitance unit has no compliance, so at a bias of "
            f"{format_quantity(bias, 'V')} nothing holds the device to its current limit. "
            f"{remedy}, fit a larger pulses.series_resistor, or accept the risk with an "
            "[impedance] table that says unlimited_current = true."
        )
