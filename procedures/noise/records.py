"""What the noise procedures share: lists of conditions, and the table of their records."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from numpy.typing import ArrayLike

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Acquisition, Request, Spot
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import (
    OptionalQuantities,
    Quantities,
    Quantity,
    TerminalVoltages,
)
from procedures.framework.streams import AMPERES, INDEX, SIEMENS, TIME, VOLTS, Column, Plot

_SMALL_SIGNAL = 0.01  # volts: well under kT/q
_LEVELS = ("low_level", "high_level")
_READ = Acquisition(integration=0.02)

RECORD_COLUMNS = {
    "first": INDEX,  # the row of its first sample; it ends where the next record begins
    "start": TIME,
    "interval": TIME,
    "condition": INDEX,
    "reference": Column(dtype="u1"),
    "voltage": VOLTS,
    "temperature": Column("degC"),
    "zero_bias_conductance": SIEMENS,
    "range": AMPERES,
}


class Condition(NamedTuple):
    """The columns that a record and its reference have in common."""

    condition: int
    temperature: float
    zero_bias_conductance: float


class NoiseMeasurement(Measurement):
    """Records at each temperature and voltage, each with a reference at 0 V.

    The reference holds the device's thermal noise as well as the chain's. The conductance at 0 V
    is stored with it, so that the analysis can tell the two apart.
    """

    default_bench = "sim:b1500:fe-diode-pad"
    analyses = ("noise",)

    voltages = Quantities(
        "Biases to record at",
        "V",
        automatic="two fifths of the way up device.entropy_voltage, or else device.read.voltage",
    )
    temperatures = OptionalQuantities(
        "Temperatures to repeat them at", "degC", minimum=-273.15, automatic="left as it is"
    )
    compliance = Quantity("Current limit", "A", positive=True, profile="read.compliance")
    hold = Quantity("Wait at a bias before recording", "s", "2 s", minimum=0, maximum=100)
    bias = TerminalVoltages("Other terminals to hold, such as gate=1.5V", automatic="none")

    def record_condition(self, condition: Condition, voltage: float) -> None:
        raise NotImplementedError

    def complete(self) -> None:
        profile = self.bench.profile
        window, voltage = profile.entropy_voltage, profile.read.voltage
        if window:
            voltage = round(0.6 * window[0] + 0.4 * window[1], 2)
        if self.voltages is None and voltage is not None:
            self.voltages = (voltage,)

    def needs(self) -> tuple[str, ...]:
        return super().needs() + (("thermal",) if self.temperatures else ())

    def declare_plots(self) -> tuple[Plot, ...]:
        voltages, temperatures = len(self.voltages or ()), len(self.temperatures or ())
        split = "voltage" if temperatures <= 1 else "temperature" if voltages <= 1 else "condition"

        def spectrum(title: str, table: str, *y: str) -> Plot:
            return Plot(title, table, "frequency", y, log_x=True, log_y=True, split=split)

        def dwells(title: str, *y: str) -> Plot:
            return Plot(title, "dwell_times", "dwell_time", y, log_y=True, split=split)

        # Colours tell conditions apart, so with several each figure has one quantity.
        if max(voltages, temperatures) > 1:
            densities = [
                spectrum("Noise density", "device_spectrum", "density"),
                spectrum("Floor", "spectrum", "floor"),
            ]
            levels = [dwells("Share of longer dwells", y) for y in _LEVELS]
        else:
            band = ("density", "lower_95", "upper_95", "floor")
            densities = [spectrum("Noise density", "spectrum", *band)]
            levels = [dwells("Share of longer dwells", *_LEVELS)]
        return (
            *densities,
            spectrum("Relative noise density", "relative_spectrum", "S/I²"),
            Plot("First samples", "noise_trace", "time", ("fluctuation",), split=split),
            Plot("Histogram", "noise_histogram", "fluctuation", ("share",), split=split),
            Plot("Autocorrelation", "autocorrelation", "lag", ("correlation",), split=split),
            *levels,
        )

    def requests(self) -> Iterable[Request]:
        if self.temperatures and self.temperature is not None:
            raise Refused("temperature and temperatures say the same thing. Give only one.")
        for celsius in self.temperatures or ():
            self.bench.thermal.check(celsius)
        return [self.spot(voltage) for voltage in (*self.voltages, self._small_signal())]

    def acquire(self) -> None:
        self._conditions = self._rows = 0
        for celsius in self.temperatures or (self.temperature,):
            self.temperature = celsius
            super().acquire()
        self.summary.pop("temperature_degC", None)  # the records give it for each condition
        self.progress(1)

    def measure_device(self) -> None:
        bench = self.bench
        for voltage in self.voltages:
            celsius = bench.thermal.temperature() if bench.has("thermal") else math.nan
            self.record_condition(
                Condition(self._conditions, celsius, self._zero_bias_conductance()), voltage
            )
            self._conditions += 1

    def spot(self, voltage: float) -> Spot:
        drive = self.bench.profile.drive
        return Spot(drive, voltage, self.compliance, self.hold, acquisition=_READ)

    def steady_current(self, voltage: float) -> float:
        """A source in compliance no longer holds its voltage, so there is no noise to record."""
        request = self.spot(voltage)
        reading = self.bench.smu.spot(request)
        if reading.status[0]:
            raise InstrumentError(
                f"At {voltage:g} V the current reaches the compliance. Lower the voltage, or "
                "raise the compliance if the device can take it."
            )
        return float(reading.current[request.terminal][0])

    def begin_record(self, condition: Condition, **columns: float) -> None:
        """Before its samples, so that a run which is cut off still says what they are."""
        self.record("records", first=self._rows, **condition._asdict(), **columns)

    def add_samples(self, count: int, **columns: ArrayLike) -> None:
        self.record("samples", **columns)
        self._rows += count

    def report(self, share: float, voltage: float) -> None:
        """`share` is how much of the present condition is done."""
        total = len(self.voltages) * len(self.temperatures or (None,))
        self.progress((self._conditions + share) / total, f"recording at {voltage:g} V")

    def _small_signal(self) -> float:
        low, high = self.bench.limiter.limits(self.bench.profile.drive).voltage
        return min(_SMALL_SIGNAL, high) or max(-_SMALL_SIGNAL, low)

    def _zero_bias_conductance(self) -> float:
        """From two readings, which cancels the meter's offset."""
        if not (voltage := self._small_signal()):
            return 0.0
        return max((self.steady_current(voltage) - self.steady_current(0.0)) / voltage, 0.0)
