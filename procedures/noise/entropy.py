from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Request
from instruments.core.roles import Entropy, Indices
from instruments.core.units import format_quantity
from procedures.arrays.calibration import NoiseCurve, measure_noise_curve
from procedures.entropy_sources import ProbedCell, entropy_of, entropy_requests
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, TIME, VOLTS, Column, Plot, Streams
from procedures.noise.random_bits import WINDOW, HealthTests, condition

_PACKED = Column(dtype="u1")  # eight bits, the first highest
_MOST_FLOOR = 0.5  # of the variance; beyond it the bits are more the meter's than the cell's


class RandomBits(Measurement):
    """Random bits from the noise of cells, with health tests and the NIST tests.

    It first measures σ against read voltage. A raw bit is then the sign of one noise sample, from
    each source in turn. Conditioned bits are SHA-256 digests of the sources that stay healthy.
    Simulated bits come from a seeded generator, so they test the pipeline and not a device.
    """

    name: ClassVar[str] = "entropy"
    presentation = Presentation("Random bits", "Noise", common=("bits", "voltage"))
    default_bench = "sim:array:fe-diode"
    streams: ClassVar = {
        "calibration": {"voltage": VOLTS, "noise": AMPERES},
        "sources": {"source": INDEX},
        "raw": {"raw_bits": _PACKED},
        "conditioned": {"conditioned_bits": _PACKED},
        "health": {
            "time": TIME,
            "longest_run": INDEX,
            "highest_count": INDEX,
            "failed_sources": INDEX,
        },
    }
    plots = (
        Plot("Noise against read voltage", "calibration", "voltage", ("noise",), log_y=True),
        Plot(
            "Autocorrelation and its 95 % band",
            "bit_autocorrelation",
            "lag",
            ("autocorrelation", "upper_limit", "lower_limit"),
        ),
        Plot("Bias of each source", "source_bias", "source", ("share_of_ones",), "points"),
    )
    analyses = ("entropy",)

    bits = Count("Raw bits to take, rounded up to 1,024 from each source", 1_000_000)
    voltage = OptionalQuantity(
        "Read voltage of the sources", "V", automatic="the top of the measured curve"
    )
    claimed_entropy = Quantity(
        "Min-entropy per raw bit that the health tests and the conditioning assume",
        "",
        0.8,
        minimum=0.05,
        maximum=1,
    )

    def declare_streams(self) -> Streams:
        if not isinstance(entropy_of(self.bench), ProbedCell):
            return self.streams
        parts = dict.fromkeys(("cell_noise", "floor"), AMPERES)
        return {**self.streams, "calibration": {**self.streams["calibration"], **parts}}

    def declare_plots(self) -> tuple[Plot, ...]:
        curve, *others = self.plots
        if "floor" in self.declare_streams()["calibration"]:
            curve = curve._replace(y=("cell_noise", "floor", "noise"))
        return curve, *others

    def requests(self) -> Iterable[Request]:
        entropy = self._source()
        low, high = sorted(entropy.voltage_range)
        if self.voltage is not None and not low <= self.voltage <= high:
            raise Refused(
                f"This entropy source is read from {format_quantity(low, 'V')} to "
                f"{format_quantity(high, 'V')}. Give a voltage in that range."
            )
        return entropy_requests(entropy)

    def measure_device(self) -> None:
        entropy = self._source()
        self.progress(0, "measuring the noise curve")
        curve = measure_noise_curve(entropy)
        self.record("sources", source=curve.sources)
        voltage = float(curve.voltage[-1]) if self.voltage is None else self.voltage
        if isinstance(entropy, ProbedCell):
            self._take_off_floor(entropy, curve, voltage)
        else:
            self.record("calibration", voltage=curve.voltage, noise=curve.noise)
        self.summary |= {
            "voltage_V": voltage,
            "sources_left_out": entropy.size - len(curve.sources),
        }
        self._harvest(entropy, curve.sources, voltage)

    def _take_off_floor(self, cell: ProbedCell, curve: NoiseCurve, voltage: float) -> None:
        floor = np.array([cell.floor(each) for each in curve.voltage.tolist()])
        shares = np.minimum((floor / curve.noise) ** 2, 1)
        own = curve.noise * np.sqrt(1 - shares)
        self.record(
            "calibration", voltage=curve.voltage, noise=curve.noise, cell_noise=own, floor=floor
        )
        share = float(shares[np.abs(curve.voltage - voltage).argmin()])
        self.summary["floor_share"] = share
        if share > _MOST_FLOOR:
            raise InstrumentError(
                f"At {format_quantity(voltage, 'V')}, {share:.0%} of the noise is there at 0 V "
                "too, so the bits would be the instruments' and not the cell's. Check the probes, "
                "or use a higher voltage, a larger cell or a quieter amplifier."
            )

    def _source(self) -> Entropy:
        if (entropy := entropy_of(self.bench)) is None:
            raise Refused(
                f"The bench '{self.bench.name}' has no entropy source. Give the read voltages at "
                "which the cell's noise is white as device.entropy_voltage in the bench file, or "
                "try sim:b1500:fe-diode-pad."
            )
        return entropy

    def _harvest(self, entropy: Entropy, sources: Indices, voltage: float) -> None:
        tests = HealthTests(len(sources), self.claimed_entropy)
        self.summary |= {
            "repetition_cutoff": tests.repetition_cutoff,
            "proportion_cutoff": tests.proportion_cutoff,
        }
        rounds = -(-self.bits // (WINDOW * len(sources))) * WINDOW
        block = entropy.longest_record if isinstance(entropy, ProbedCell) else WINDOW
        trusted = np.ones(len(sources), bool)
        for done in range(0, rounds, block):
            self.bench.clock.check_stop()
            self.progress(done / rounds, "taking bits")
            bits = entropy.sample(sources, voltage, min(block, rounds - done)) > 0
            self.record("raw", raw_bits=np.packbits(bits))
            health = tests.check(bits)
            if (failing := sources[trusted & ~health.healthy]).size:
                self.log(f"Sources {failing.tolist()} failed a health test, and are not trusted.")
            trusted &= health.healthy
            self.record(
                "health",
                time=self.elapsed(),
                longest_run=health.longest_run.max(),
                highest_count=health.highest_count.max(),
                failed_sources=np.count_nonzero(~trusted),
            )
            good = np.packbits(bits[:, trusted]).tobytes()
            self.record("conditioned", conditioned_bits=condition(good, self.claimed_entropy))
        self.progress(1, "testing the bits")
