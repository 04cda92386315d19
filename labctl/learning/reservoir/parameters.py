"""The choices of an `rc` run, checked against its bench before any output."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Request
from labctl.learning.reservoir.forecasting import (
    GROUPS,
    SERIES_PLOTS,
    SERIES_STREAMS,
    ParallelDrive,
    check_series,
)
from labctl.learning.reservoir.reservoirs import (
    ArrayReservoir,
    PmuReservoir,
    Reservoir,
    StreamPulses,
)
from labctl.learning.reservoir.series import (
    FEWEST_SAMPLES,
    MOST_SAMPLES,
    TASKS,
    TimeSeries,
    read_series,
    standard_series,
)
from labctl.learning.rules.choosing import rule_parameter
from labctl.learning.weights.placement import SIMULATED, SOFTWARE
from procedures.framework.parameters import (
    Choice,
    Count,
    OptionalCount,
    OptionalText,
    Quantities,
    Quantity,
    Text,
)
from procedures.framework.procedure import Procedure
from procedures.framework.streams import AMPERES, INDEX, NUMBER, STATUS, TIME, Column, Plot, Streams
from procedures.pulsed.pulse_then_read import WAVEFORM

_WATTS = Column("W")
_FOLLOWED = "train_accuracy", "validation_accuracy", "software_validation_accuracy"
_SCORED = "test_accuracy", "software_accuracy", "no_reservoir_accuracy"
_USUAL_CELLS, _MOST_CELLS = 20, 420
_OF_IMAGES = (
    "bits",
    "epochs",
    "batch",
    "learning_rate",
    "weight_scale",
    "shots",
    "rule",
    "companion",
    "train_images",
    "test_images",
)
_OF_FILES = "column", "target", "horizon"
_OF_SERIES = *_OF_FILES, "samples", "input_amplitudes", "input_width", "rest"
_LENGTHS_PLOT = Plot("Accuracy for each length", "lengths", "bits", _SCORED)
_POWER_PLOTS = (
    Plot("Power", "lengths", "bits", ("power", "reservoir_power", "readout_power")),
    Plot("Normalised trade-off", "trade-off", "bits", ("accuracy_loss", "power", "fitted_sum")),
)


class RcParameters(Procedure):
    default_bench = "sim:array-reservoir:cbram-fast"
    streams: ClassVar = {
        "epochs": {"epoch": INDEX, "bits": INDEX, **dict.fromkeys(_FOLLOWED, NUMBER)},
        "responses": {
            "bits": INDEX,
            "cell": INDEX,
            "pattern": INDEX,
            "repeat": INDEX,
            "response": AMPERES,
            "energy": Column("J"),
            "duration": TIME,
            "status": STATUS,
        },
        "levels": {"bits": INDEX, "pattern": INDEX, "current": AMPERES},
        "lengths": {
            "bits": INDEX,
            **dict.fromkeys(("validation_accuracy", *_SCORED), NUMBER),
            **dict.fromkeys(("power", "reservoir_power", "readout_power"), _WATTS),
        },
        "predictions": {"label": INDEX, "predicted": INDEX},
        "cells": {"bits": INDEX, "conductance": Column("S", "f4")},
    }
    plots = (
        Plot("Validation accuracy", "epochs", "epoch", ("validation_accuracy",), split="bits"),
        Plot("Mean responses", "levels", "pattern", ("current",), "points", split="bits"),
        Plot("Test predictions", "predictions", "label", ("predicted",), "counts"),
    )

    bits = Quantities(
        "Pixels in a stream; several, such as 1:6:6, give the trade-off",
        "",
        3,
        minimum=1,
        maximum=6,
    )
    epochs = Count("Passes over the training images", 10, maximum=10000)
    batch = Count("Images in a step", 500, maximum=10000)
    learning_rate = Quantity(
        "Highest step size; it falls along a cosine", "", 2, positive=True, maximum=100
    )
    weight_scale = Quantity(
        "The weight of two cells that are a whole range apart", "", 2, positive=True, maximum=1000
    )
    amplitude = Quantity(
        "Height of a stream's pulses, or of a series' probes", "V", profile="set.amplitude"
    )
    width = Quantity("Width of each pulse", "s", "50 ns", positive=True)
    gap = Quantity("Time between neighbouring pulses", "s", positive=True, automatic="the width")
    shots = Count(
        "Streams played into each cell, shared among the patterns; each gets at least two",
        64,
        maximum=20000,
    )
    cells = OptionalCount(
        "Reservoir cells of a simulated array; a pulse unit has one",
        maximum=_MOST_CELLS,
        automatic=f"{_USUAL_CELLS}, or up to {_MOST_CELLS} for a series",
    )
    meter_noise = Quantity(
        "RMS noise added to a simulated array's reads, in place of the pulse unit's",
        "A",
        "0.5 uA",
        minimum=0,
    )
    readout = Choice(
        "Where the readout's weights are",
        (SIMULATED, SOFTWARE),
        automatic="simulated, or software for a series",
    )
    rule = rule_parameter()
    companion = Text("Device of the simulated readout", "cbram")
    train_images = Count(
        "Training images, of which a twelfth is held back", 60000, minimum=12, maximum=60000
    )
    test_images = Count("Test images scored", 10000, maximum=10000)

    series = OptionalText(
        f"A time series in place of MNIST: {', '.join(TASKS)} or a file", automatic="none"
    )
    column = OptionalText("The file's column of inputs", automatic="its only signal")
    target = OptionalText("Column of the series to predict", automatic="the inputs")
    horizon = OptionalCount("Steps ahead to predict", minimum=0, automatic="1, or 0 with a target")
    samples = OptionalCount(
        "Steps of the series",
        minimum=FEWEST_SAMPLES,
        maximum=MOST_SAMPLES,
        automatic="3,000, or the whole file",
    )
    input_amplitudes = Quantities(
        "Heights of the pulses for the lowest and highest input", "V", "30 mV, 80 mV"
    )
    input_width = Quantity("Width of each input pulse", "s", "400 ns", positive=True)
    rest = Quantity("Time at 0 V between steps, in which the cells forget", "s", "7 us", minimum=0)

    def complete(self) -> None:
        self.readout = self.readout or (SOFTWARE if self.series else SIMULATED)
        if not (self.cells or self.bench.instruments):
            self.cells = min(self.bench.array.size, _MOST_CELLS) if self.series else _USUAL_CELLS
        if self.series:
            task = self.series.lower()
            self.series = task if task in TASKS else Path(self.series).expanduser().resolve()
        if not all(bits.is_integer() for bits in self.bits):
            raise Refused("bits takes whole numbers from 1 to 6, such as 3 or 2,3,4.")
        self.gap = self.gap or self.width

    def needs(self) -> tuple[str, ...]:
        if self.series and not (self.bench.has("array") and self.bench.array.drives_in_parallel):
            raise Refused(
                "A series needs cells that each have their own source, which only a simulated "
                "array has. Use sim:array-reservoir:DEVICE."
            )
        return ("digitiser",) if self.bench.instruments else ("array",)

    def declare_streams(self) -> Streams:
        if self.series:
            return SERIES_STREAMS
        return {**self.streams, "waveform": WAVEFORM} if self.bench.instruments else self.streams

    def declare_plots(self) -> tuple[Plot, ...]:
        if self.series:
            return SERIES_PLOTS
        if len(self.lengths) == 1:
            return self.plots
        of_power = () if self.reservoir.why_no_energy else _POWER_PLOTS
        return (*self.plots, _LENGTHS_PLOT, *of_power)

    def partly_simulated(self) -> bool:
        return self.readout == SIMULATED

    def plan(self) -> Iterable[Request]:
        return self._series_requests() if self.series else self._image_requests()

    def _series_requests(self) -> Iterable[Request]:
        self.refuse_unused("a series is given", *_OF_IMAGES)
        if self.series in TASKS:
            self.refuse_unused("the series is a standard task", *_OF_FILES)
        if self.readout != SOFTWARE or self.gap != self.width:
            raise Refused("A series has its readout in software, and no gap. Leave those out.")
        if len(self.input_amplitudes) != 2:
            raise Refused("input_amplitudes takes the lowest and the highest, as in 30mV,80mV.")
        if not GROUPS <= self.cells <= self.bench.array.size:
            raise Refused(f"A series needs from {GROUPS} cells to all that the bench has.")
        check_series(self.steps)
        return self.drive.requests(self.bench.profile.pulse_terminal, len(self.steps.inputs))

    def _image_requests(self) -> Iterable[Request]:
        self.refuse_unused("no series is given", *_OF_SERIES)
        if self.readout == SOFTWARE:
            self.refuse_unused("the readout is in software", "companion", "rule")
        if self.bench.instruments:
            self.refuse_unused(
                "the pulse unit measures the cell under the probes", "cells", "meter_noise"
            )
        for bits in self.lengths:
            yield from self.reservoir.requests(bits, self.repeats(bits))

    @cached_property
    def steps(self) -> TimeSeries:
        assert self.series
        if self.series in TASKS:
            return standard_series(self.series, self.samples, self.bench.seed)
        horizon = int(not self.target) if self.horizon is None else self.horizon
        whole = read_series(Path(self.series), self.column, self.target, horizon)
        return TimeSeries(*(each[: self.samples] for each in whole))

    @property
    def drive(self) -> ParallelDrive:
        lowest, highest = self.input_amplitudes
        probes = self.amplitude, self.width
        return ParallelDrive(
            self.cells, lowest, highest, self.input_width, *probes, self.rest, self.meter_noise
        )

    @property
    def lengths(self) -> list[int]:
        return sorted({int(bits) for bits in self.bits})

    def repeats(self, bits: int) -> int:
        return max(self.shots >> bits, 2)

    @cached_property
    def reservoir(self) -> Reservoir:
        slots = StreamPulses(self.amplitude, self.width, self.gap)
        if self.bench.instruments:
            return PmuReservoir(self, slots)
        return ArrayReservoir(self, slots, self.cells, self.meter_noise)
