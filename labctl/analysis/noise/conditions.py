"""Finds the samples at each bias and temperature of a run, and fits them above their floor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from instruments.core.roles import Floats
from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.constants import BOLTZMANN
from labctl.analysis.core.fitting import NoFit
from labctl.analysis.core.stimulus import check_left_alone
from labctl.analysis.noise.bias_steps import bias_steps
from labctl.analysis.noise.filters import find_roll_off
from labctl.analysis.noise.histograms import Extent, Histogram, extent, histogram
from labctl.analysis.noise.samples import SampleGrid
from labctl.analysis.noise.spectra import Spectrum, Welch, segment_length, welch
from labctl.analysis.noise.spectrum_fit import Chain, NoiseFit, Terms, fit_noise
from labctl.analysis.noise.telegraph import Telegraph, telegraph, two_levels
from labctl.analysis.tables.choosing import choose
from labctl.analysis.tables.columns import as_stored, table_with
from labctl.analysis.tables.series_resistor import series_resistor_of
from labctl.analysis.tables.table import Table, groups
from labctl.analysis.tables.temperature import ROOM_CELSIUS, temperature_of
from labctl.storage.reader import Run

FLOOR_ERROR = 0.03  # relative, beyond the scatter of a record
VISIBLE = 0.5  # the least that the device must add to the floor
_FEWEST_VISIBLE = 4  # bands
_LEAST_DITHER = 0.6  # of a step: below this, rounding no longer acts as added white noise
_LEAST_SHARE = 0.1
_MOST_DOUBT = 0.35  # in the slope
_DRIVING = ("time", "amplitude", "gate_voltage")


class Hidden(NoFit):
    """The chain shows too little of the device's noise."""


class Filtered(NoFit):
    """A filter leaves too little of the spectrum."""


@dataclass(frozen=True)
class Capture:
    """Samples that were all taken in one way. Each result is worked out when first asked for."""

    samples: SampleGrid
    aperture: float | None = None
    bandwidth: float | None = None
    digitiser_variance: float = 0.0
    may_be_filtered: bool = False  # by more than is declared

    @cached_property
    def chain(self) -> Chain:
        declared = Chain(self.samples.interval, self.aperture, self.bandwidth)
        if not self.may_be_filtered:
            return declared
        return declared._replace(roll_off=find_roll_off(self.welch.bands, declared))

    @cached_property
    def bands(self) -> Spectrum:
        """Those that tell of the device: above a filter's corner, the filter's shape rules."""
        if (roll_off := self.chain.roll_off) is None:
            return self.welch.bands
        passed = self.welch.bands.frequency <= roll_off.corner
        if np.count_nonzero(passed) < _FEWEST_VISIBLE or roll_off.doubt > _MOST_DOUBT:
            raise Filtered(
                "The spectrum falls too steeply for a device, which points to a filter, or else to "
                f"a drift. Too little lies below its corner near {roll_off.corner:.2g} Hz to give "
                "a slope. Pass the filter's bandwidth, or record for longer."
            )
        return Spectrum(*(each[passed] for each in self.welch.bands))

    @cached_property
    def extent(self) -> Extent:
        return extent(self.samples.pieces())

    @cached_property
    def welch(self) -> Welch:
        length = segment_length(self.extent.longest_piece)
        return welch(self.samples.pieces(), self.samples.interval, length)

    @cached_property
    def histogram(self) -> Histogram:
        return histogram(self.samples.pieces(), self.extent)

    @cached_property
    def telegraph(self) -> Telegraph | None:
        levels = two_levels(self.histogram) if self.resolved else None
        if levels is None:
            return None
        return telegraph(self.samples.pieces(), self.samples.interval, levels)

    @property
    def resolved(self) -> bool:
        return (
            self.extent.high > self.extent.low
            and self.extent.deviation > _LEAST_DITHER * self.extent.step
        )

    @property
    def digitiser_density(self) -> float:
        """What is added to each sample on its own, after any filter."""
        return 2 * self.samples.interval * max(self.digitiser_variance, self.extent.step**2 / 12)


@dataclass(frozen=True)
class NoiseCondition:
    biased: Capture
    reference: Capture | None = None
    voltage: float = math.nan
    temperature: float = math.nan
    zero_bias_conductance: float = 0.0
    stated_floor: float = 0.0  # the amplifier's, in A²/Hz
    series_resistor: float = 0.0  # `voltage` and all the readings are of it and the device

    @property
    def conductance(self) -> float:
        """Of the device and any resistor together."""
        return abs(self.current / self.voltage) if self.voltage else self.zero_bias_conductance

    @property
    def device_share(self) -> float:
        """Of the voltage. The device's current noise reaches the meter lessened by as much."""
        share = 1 - self.series_resistor * float(np.nan_to_num(self.conductance))
        if share < _LEAST_SHARE:
            raise Hidden("The series resistor takes nearly all the voltage, and hides the device.")
        return share

    def at_device(self, terms: Terms, are_errors: bool = False) -> Terms:
        """Without the resistor's thermal noise and its damping. Exact for an ohmic device."""
        own = self.thermal_noise(self.conductance * (1 - self.device_share))
        own, gain = 0.0 if are_errors else float(np.nan_to_num(own)), self.device_share**-2
        white = max(terms.white - own, 0.0)
        return terms._replace(
            white=gain * white, flicker=gain * terms.flicker, plateau=gain * terms.plateau
        )

    @property
    def current(self) -> float:
        """The mean, less the chain's offset."""
        has_offset = self.reference is not None and self.reference.extent.good > 0
        offset = self.reference.extent.mean if self.reference and has_offset else 0.0
        return self.biased.extent.mean - offset

    @property
    def has_current(self) -> bool:
        """Whether the mean stands clear of its own scatter."""
        return self.voltage != 0 and abs(self.current) > 0.1 * self.biased.extent.deviation

    def thermal_noise(self, conductance: float) -> float:
        """At room temperature if none is known. A result that rests on that must say so."""
        celsius = ROOM_CELSIUS if math.isnan(self.temperature) else self.temperature
        return 4 * BOLTZMANN * (celsius + ZERO_CELSIUS) * conductance

    @cached_property
    def input_floor(self) -> Terms | None:
        """The reference less the device's own thermal noise. None without a usable reference.

        Where that noise explains the whole reference, the difference is only scatter, and the
        stated floor takes its place.
        """
        if (reference := self.reference) is None or reference.extent.good == 0:
            return None
        if not reference.resolved:
            return Terms(white=self.stated_floor)
        try:
            fit = fit_noise(reference.welch.bands, reference.chain, reference.digitiser_density)
        except NoFit:
            return None
        thermal = self.thermal_noise(self.zero_bias_conductance)
        excess = fit.terms.white - thermal
        clear = excess > 3 * fit.errors.white + FLOOR_ERROR * thermal
        return fit.terms._replace(white=excess if clear else self.stated_floor)

    @cached_property
    def floor(self) -> Floats:
        """What the chain alone adds to each band of the biased spectrum."""
        sampled = self.biased.chain.sampler(self.biased.bands.frequency)
        before = sampled(self.input_floor or Terms(white=self.stated_floor))
        rounding = self.reference.digitiser_density if self.reference else 0.0
        return before + (self.biased.digitiser_density or rounding)

    @cached_property
    def fit(self) -> NoiseFit:
        if not self.biased.resolved:
            raise Hidden(
                "The noise is smaller than the meter's resolution. Use a lower current range, "
                "or a longer interval."
            )
        return fit_noise(self.biased.bands, self.biased.chain, self.floor)

    @property
    def hidden(self) -> bool:
        device = self.biased.chain.sampler(self.biased.bands.frequency)(self.fit.terms)
        return bool(np.count_nonzero(device > VISIBLE * self.floor) < _FEWEST_VISIBLE)


def conditions(
    run: Run,
    aperture: float | None = None,
    bandwidth: float | None = None,
    temperature: float | None = None,
) -> Iterator[NoiseCondition]:
    """One for each bias and temperature. What is given overrides what is stored."""
    own = temperature_of(run) if temperature is None else temperature
    celsius = math.nan if own is None else own
    if ohms := series_resistor_of(run):
        run = choose(run, series_resistor=0)  # the steps of the bias are those of the source
    records = next((s for s in run.streams.values() if "first" in s and "reference" in s), None)
    if records is None:
        stream = table_with(run, "time", "current", optional=("voltage", "curve", *_DRIVING))
        some = slice(None, None, 1 + stream.rows // 100_000)
        check_left_alone(run, {k: stream.read(k, some) for k in _DRIVING if k in stream})
        for curve in _curves(stream):
            for voltage, spans in bias_steps(curve, some):
                trace = Capture(SampleGrid(curve, spans), aperture, bandwidth, may_be_filtered=True)
                yield NoiseCondition(trace, None, voltage, celsius, series_resistor=ohms)
        return
    stream = table_with(run, "current", optional=("time",))
    table = as_stored(records)
    ends = np.minimum(np.r_[table["first"][1:], stream.rows], stream.rows)
    attempt = table.get("attempt", np.zeros(records.rows))

    def mean(name: str, rows: NDArray[np.bool_], power: int = 1) -> float:
        return float(np.mean(table[name][rows] ** power)) if name in table else math.nan

    def known(name: str, rows: NDArray[np.bool_], power: int = 1) -> float:
        return float(np.nan_to_num(mean(name, rows, power)))

    def capture(rows: NDArray[np.bool_]) -> Capture:
        spans = list(map(range, table["first"][rows], ends[rows]))
        return Capture(
            SampleGrid(stream, spans, mean("interval", rows)),
            aperture or known("aperture", rows) or None,
            bandwidth or known("bandwidth", rows) or None,
            known("digitiser_noise", rows, 2),
        )

    for number in np.unique(table["condition"]):
        rows = table["condition"] == number
        rows &= (attempt == attempt[rows].max()) & (ends > table["first"])
        biased, reference = (rows & (table["reference"] == kind) for kind in (0, 1))
        if biased.any():
            measured = mean("temperature", biased)
            yield NoiseCondition(
                capture(biased),
                capture(reference) if reference.any() else None,
                mean("voltage", biased),
                celsius if temperature is not None or math.isnan(measured) else measured,
                known("zero_bias_conductance", biased),
                known("amplifier_noise", biased, 2),
                ohms,
            )


def _curves(stream: Table) -> list[Table]:
    """An import may hold several traces side by side."""
    if "curve" not in stream or not stream["curve"].any():
        return [stream]
    return [stream.where(rows) for _, rows in groups(stream["curve"])]
