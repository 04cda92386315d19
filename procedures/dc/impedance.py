import math
from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.requests import ImpedanceSweep, Request
from instruments.core.roles import Floats, Impedances
from instruments.core.units import format_quantity
from procedures.dc.stepped_sine import HIGHEST_FREQUENCY, SteppedSine
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Count, OptionalQuantity, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import (
    AMPERES,
    SIEMENS,
    STATUS,
    TIME,
    VOLTS,
    Column,
    Plot,
    Streams,
)

_HERTZ, _OHMS, _FARADS = Column("Hz"), Column("ohm"), Column("F")
_METER_FROM = 1e3


class ProbedCapacitance(Measurement):
    """What measurements with a capacitance unit share."""

    open_capacitance = OptionalQuantity(
        "Capacitance with the probes lifted", "F", automatic="0 in simulation, else required"
    )

    def complete(self) -> None:
        if self.open_capacitance is None and not self.bench.simulated:
            raise Refused(
                "Probes and cables add their capacitance to the device's. Lift the probes, run "
                "with open_capacitance=0, and give what that reads as open_capacitance."
            )

    @property
    def high_terminal(self) -> str:
        """The one on the capacitance unit's high side, else the gate, else the driven one."""
        high = (name for name, each in self.bench.layout.terminals.items() if each.cmu == "high")
        return next(high, self.bench.profile.gate or self.bench.profile.drive)

    def own_admittance(self, block: Impedances) -> NDArray[np.complex128]:
        """The probes' capacitance lies beside the device, so its admittance is taken off."""
        return _admittance(block) - 2j * np.pi * block.frequency * (self.open_capacitance or 0.0)


class Impedance(ProbedCapacitance):
    """Impedance and capacitance against frequency and bias; for a transistor, of its gate stack.

    The capacitance unit measures from 1 kHz. Below that the SMUs step through a sine, up to the
    few hertz at which they still give 8 steps a period. Frequencies that neither covers are left
    out and listed in the summary. The charge that follows a step at once has flowed before an SMU
    reads, so the capacitance at 1 kHz is added to what the sine finds.

    Probes and cables have a capacitance of their own, which is taken off every result. To find it,
    lift the probes and run with open_capacitance=0.
    """

    name: ClassVar[str] = "impedance"
    presentation = Presentation(
        "Impedance spectrum",
        "Transistors and impedance",
        common=("frequencies", "voltages", "rms"),
        captions={"rms": "Signal, RMS"},
    )
    default_bench = "sim:b1500:transistor"
    analyses = ("equivalent-circuit",)
    plots = tuple(
        Plot(title, "impedance", "frequency", (y,), "points", log_x=True, log_y=True, split="bias")
        for title, y in (("Capacitance", "capacitance"), ("Impedance", "magnitude"))
    )

    frequencies = Quantities("Frequencies", "Hz", "0.1:1e6:22:log", positive=True)
    voltages = Quantities("The bias of each spectrum", "V", 0)
    rms = Quantity("Size of the signal", "V", "30 mV", positive=True)
    hold = Quantity("Wait at each bias before measuring", "s", "5 s", minimum=0)
    periods = Count("Periods of the stepped sine to fit", 2, maximum=1000)
    compliance = Quantity(
        "Most direct current that may flow",
        "A",
        positive=True,
        profile="read.compliance",
    )
    fast_capacitance = OptionalQuantity(
        "Capacitance to add to the stepped sine's", "F", minimum=0, automatic="measured at 1 kHz"
    )

    def declare_streams(self) -> Streams:
        spectrum = {
            "time": TIME,
            "bias": VOLTS,
            "frequency": _HERTZ,
            "resistance": _OHMS,
            "reactance": _OHMS,
            "magnitude": _OHMS,
            "capacitance": _FARADS,
            "capacitance_error": _FARADS,  # NaN from the capacitance unit, which gives none
            "parallel_conductance": SIEMENS,
            "added_capacitance": _FARADS,
            "status": STATUS,
        }
        sine = {
            "time": TIME,
            "sine_frequency": _HERTZ,
            "level": VOLTS,
            "response": AMPERES,
            "status": STATUS,
        }
        return {"impedance": spectrum, "sine": sine | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        if not (self._low or self._high):
            raise Refused(
                "No instrument covers these frequencies. Capacitance units start at 1 kHz, and "
                "the SMUs' stepped sine ends at a few hertz."
            )
        if self._measures_fast_capacitance and not self.bench.has("impedance"):
            raise Refused(
                "A stepped sine misses the capacitance that charges at once, and this bench has "
                "no capacitance unit to measure it. Give fast_capacitance, or 0 to do without."
            )
        for voltage in self.voltages:
            if self._high:
                yield self._sweep(voltage, self._high)
            if self._measures_fast_capacitance:
                yield self._sweep(voltage, (_METER_FROM,))
            if self._low:
                yield from self._sine(voltage).requests()

    def measure_device(self) -> None:
        left_out = set(self.frequencies) - {*self._low, *self._high}
        for done, voltage in enumerate(self.voltages):
            self.progress(done / len(self.voltages), f"at {voltage:g} V")
            began = self.elapsed()
            if self._high:
                for block in self.bench.impedance.measure(self._sweep(voltage, self._high)):
                    self._record(voltage, self._corrected(block))
            if self._low:
                left_out |= self._measure_by_sine(voltage, began)
        self.summary["frequencies_not_covered_Hz"] = sorted(left_out)
        if left_out:
            listed = ", ".join(format_quantity(each, "Hz", 3) for each in sorted(left_out))
            self.log(f"Neither the SMUs nor the capacitance unit can measure at {listed}.")

    @cached_property
    def _low(self) -> list[float]:
        return sorted(
            {each for each in self.frequencies if each <= HIGHEST_FREQUENCY}, reverse=True
        )

    @cached_property
    def _high(self) -> list[float]:
        return sorted({each for each in self.frequencies if each >= _METER_FROM}, reverse=True)

    @property
    def _measures_fast_capacitance(self) -> bool:
        return bool(self._low) and self.fast_capacitance is None

    def _sweep(self, voltage: float, frequencies: Iterable[float]) -> ImpedanceSweep:
        settings = voltage, self.rms, self.hold, self.compliance
        return ImpedanceSweep(self.high_terminal, tuple(frequencies), *settings)

    def _corrected(self, block: Impedances) -> Impedances:
        if not self.open_capacitance:
            return block
        with np.errstate(invalid="ignore"):
            return block._replace(impedance=1 / self.own_admittance(block))

    def _sine(self, voltage: float) -> SteppedSine:
        peak = self.rms * math.sqrt(2)
        return SteppedSine(
            self.bench, self.high_terminal, voltage, peak, self.compliance, self.biased
        )

    def _measure_by_sine(self, voltage: float, began: float) -> set[float]:
        """Gives the frequencies that were too high for it. Work at this bias `began` earlier."""
        fast, flags = self.fast_capacitance or 0.0, 0
        if self._measures_fast_capacitance:
            (block,) = self.bench.impedance.measure(self._sweep(voltage, (_METER_FROM,)))
            fast, flags = _capacitance(self._corrected(block)).item(), block.status.item()
        sine = self._sine(voltage)
        with sine.biased(self.hold):
            covered = [each for each in self._low if each <= sine.highest_frequency]
            ends = self.elapsed() + sum(sine.duration(each, self.periods) for each in covered)
            shares = self.fraction_done, min(self.fraction_done + 1 / len(self.voltages), 1.0)
            for frequency in covered:
                steps = []
                for step in sine.steps(frequency, self.periods):
                    steps.append(step)
                    share = np.interp(self.elapsed(), (began, ends), shares)
                    self.progress(float(share), self.activity)
                    self.record(
                        "sine",
                        time=step.reading.time - self.start_time,
                        sine_frequency=frequency,
                        level=step.level,
                        response=step.reading.current[sine.terminal],
                        status=step.reading.status,
                        **self.bias_currents(step.reading),
                    )
                siemens, error, status = sine.admittance(frequency, steps)
                omega = 2 * math.pi * frequency
                ohms = 1 / (siemens + 1j * omega * fast)
                row = (self.bench.clock.now(), frequency, ohms, status | flags)
                point = Impedances(*(np.array([each]) for each in row))
                self._record(voltage, point, fast, error / omega)
        return set(self._low) - set(covered)

    def _record(
        self, voltage: float, block: Impedances, added: float = 0.0, error: float = math.nan
    ) -> None:
        self.record(
            "impedance",
            time=block.time - self.start_time,
            bias=voltage,
            frequency=block.frequency,
            resistance=block.impedance.real,
            reactance=block.impedance.imag,
            magnitude=np.abs(block.impedance),
            capacitance=_capacitance(block),
            capacitance_error=error,
            parallel_conductance=_admittance(block).real,
            added_capacitance=added,
            status=block.status,
        )


def _admittance(block: Impedances) -> NDArray[np.complex128]:
    with np.errstate(invalid="ignore", divide="ignore"):  # an overflow is NaN, and flagged
        return np.reciprocal(block.impedance)


def _capacitance(block: Impedances) -> Floats:
    return _admittance(block).imag / (2 * np.pi * block.frequency)
