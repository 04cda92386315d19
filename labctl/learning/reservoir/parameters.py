"""The choices of an `rc` run, checked against its bench before any output."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Request
from labctl.learning.reservoir.reservoirs import (
    ArrayReservoir,
    PmuReservoir,
    Reservoir,
    StreamPulses,
)
from labctl.learning.rules.choosing import rule_parameter
from labctl.learning.weights.placement import SIMULATED, SOFTWARE
from procedures.framework.parameters import Choice, Count, Quantities, Quantity, Text
from procedures.framework.procedure import Procedure
from procedures.framework.streams import AMPERES, INDEX, NUMBER, STATUS, TIME, Column, Plot, Streams
from procedures.pulsed.pulse_then_read import WAVEFORM

_WATTS = Column("W")
_FOLLOWED = "train_accuracy", "validation_accuracy", "software_validation_accuracy"
_SCORED = "test_accuracy", "software_accuracy"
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
    amplitude = Quantity("Height of a stream's pulses", "V", profile="set.amplitude")
    width = Quantity("Their width", "s", "50 ns", positive=True)
    gap = Quantity("Time between neighbouring pulses", "s", positive=True, automatic="the width")
    shots = Count(
        "Streams played into each cell, shared among the patterns; each gets at least two",
        64,
        maximum=20000,
    )
    cells = Count("Reservoir cells of a simulated array; a pulse unit has one", 20, maximum=420)
    meter_noise = Quantity(
        "RMS noise added to a simulated array's reads, in place of the pulse unit's",
        "A",
        "0.5 uA",
        minimum=0,
    )
    readout = Choice("Where the readout's weights are", (SIMULATED, SOFTWARE), SIMULATED)
    rule = rule_parameter()
    companion = Text("Device of the simulated readout", "cbram")
    train_images = Count(
        "Training images, of which a twelfth is held back", 60000, minimum=12, maximum=60000
    )
    test_images = Count("Test images scored", 10000, maximum=10000)

    def complete(self) -> None:
        if not all(bits.is_integer() for bits in self.bits):
            raise Refused("bits takes whole numbers from 1 to 6, such as 3 or 2,3,4.")
        self.gap = self.gap or self.width

    def needs(self) -> tuple[str, ...]:
        return ("digitiser",) if self.bench.instruments else ("array",)

    def declare_streams(self) -> Streams:
        return {**self.streams, "waveform": WAVEFORM} if self.bench.instruments else self.streams

    def declare_plots(self) -> tuple[Plot, ...]:
        if len(self.lengths) == 1:
            return self.plots
        of_power = () if self.reservoir.why_no_energy else _POWER_PLOTS
        return (*self.plots, _LENGTHS_PLOT, *of_power)

    def partly_simulated(self) -> bool:
        return self.readout == SIMULATED

    def plan(self) -> Iterable[Request]:
        if self.readout == SOFTWARE:
            self.refuse_unused("the readout is in software", "companion", "rule")
        if self.bench.instruments:
            self.refuse_unused(
                "the pulse unit measures the cell under the probes", "cells", "meter_noise"
            )
        for bits in self.lengths:
            yield from self.reservoir.requests(bits, self.repeats(bits))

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
