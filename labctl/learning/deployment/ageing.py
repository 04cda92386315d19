"""What every deployment does: program a network, let it age, and score it at set times."""

import math
import zlib
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from instruments.core.errors import Refused
from instruments.core.requests import Request
from instruments.core.roles import Singles
from instruments.core.units import value_text
from labctl.analysis.core.results import SHARE
from labctl.learning.checkpoint_parts import as_part, part_of
from labctl.learning.deployment.deployed_weights import (
    COMPENSATIONS,
    NONE,
    DeployedMatrix,
    DeployedWeights,
    Redundancy,
)
from procedures.arrays.write_verify import NominalPulses
from procedures.framework.parameters import Choice, Count, Flag, OptionalQuantity, Quantities
from procedures.framework.procedure import Resumption
from procedures.framework.settling import AtTemperature, ReadsAfterPulses
from procedures.framework.streams import NUMBER, TIME, Column, Plot

_COLUMNS = {
    "time": TIME,
    "temperature": Column("degC"),
    **dict.fromkeys(("accuracy", "uncompensated_accuracy", "software_accuracy"), Column(SHARE)),
    "sum_error": Column(SHARE),
    "gain": NUMBER,
}
_MOST_TIMES = 1000
_PIECES = 100  # of a wait, so that progress moves


class Deployment(ReadsAfterPulses, AtTemperature):
    """A subclass gives the network: its `layers`, and its `score` in cells and in software."""

    default_bench = "sim:array:fe-diode"
    roles = ("array",)
    follows_one_state = True
    streams: ClassVar = {"ages": _COLUMNS}

    times = Quantities(
        "Times after programming at which the network is scored",
        "s",
        positive=True,
        maximum=1e11,
        automatic="1 h, 1 d, 30 d and 1 y; on instruments, 1 min and 1 h",
    )
    temperature = OptionalQuantity(
        "Temperature at which the cells are kept after programming",
        "degC",
        minimum=-273.15,
        automatic="left as it is",
    )
    bake = Flag("Let the cells come back to rest for each score", False)
    compensation = Choice(
        "Undo drift with one digital gain for each layer or column", COMPENSATIONS, NONE
    )
    cells_per_weight = Count("Cells that hold one weight, in pairs", 2, minimum=2, maximum=64)
    reads = Count("Reads that are averaged in each sum", 1, maximum=256)
    tile_rows = Count("Most rows in one sum; 0 for the array's own", 0, minimum=0)

    def layers(self) -> list[Singles]:
        """The weights, each as inputs × outputs."""
        raise NotImplementedError

    def score(self, matrices: list[DeployedMatrix] | None) -> float:
        """The accuracy with these matrices, or with the network's own numbers."""
        raise NotImplementedError

    def complete(self) -> None:
        super().complete()
        self.times = self.times or ("1 min, 1 h" if self.bench.instruments else "1h,1d,30d,1y")
        self.times = sorted(set(self.times))

    def declare_plots(self) -> tuple[Plot, ...]:
        control = ("uncompensated_accuracy",) * (self.compensation != NONE)
        scores = "accuracy", *control, "software_accuracy"
        return (
            Plot("Accuracy after programming", "ages", "time", scores, log_x=True),
            Plot("Error of the worst layer's sums", "ages", "time", ("sum_error",), log_x=True),
        )

    def plan(self) -> Iterable[Request]:
        super().plan()
        bench = self.bench
        if self.temperature is None:
            self.refuse_unused("no temperature is given", "bake")
        if self.cells_per_weight % 2:
            raise Refused("A weight is held in pairs of cells. Give an even cells_per_weight.")
        if len(self.times) > _MOST_TIMES:
            raise Refused(f"times can hold at most {_MOST_TIMES:,} values. Give fewer.")
        cells = self.cells_per_weight * sum(each.size for each in self.layers())
        if cells > bench.array.size:
            raise Refused(
                f"These weights need {cells:,} cells, and the array of '{bench.name}' has "
                f"{bench.array.size:,}. Use a smaller network or fewer cells_per_weight. The "
                "largest built-in array is sim:array-large:DEVICE."
            )
        if self.resumption:
            self._check_resumption(self.resumption)
        return NominalPulses.of(bench.profile).requests(bench.profile)

    def acquire(self) -> None:
        with threadpool_limits(1, "blas"):  # so that a seed repeats exactly
            self._software = self.score(None)  # first, so that a fault in it costs no pulse
            self._rows: list[list[float]] = []
            self._place()
            if not self._rows:
                self._score()
            for due in self.times[len(self._rows) - 1 :]:
                self._age_until(due)
                self._score()
        self.progress(1)

    def _check_resumption(self, earlier: Resumption) -> None:
        if earlier.state["checksum"] != self._checksum():
            raise Refused(f"The weights have changed since {earlier.parent}. Put them back.")
        if math.isnan(earlier.gap):
            raise Refused(
                "The computer's clock has been set back, so the time since programming is not "
                f"known. Give it, as in `labctl resume {earlier.parent} --stopped-for 2.5h`."
            )
        if self.temperature is not None and not self.bench.rewinds:
            raise Refused(
                f"The cells have left {self.temperature:g} °C since {earlier.parent} stopped, and "
                "one curve cannot hold both. Its scores so far are kept. Start a new run."
            )

    def _checksum(self) -> int:
        return zlib.crc32(b"".join(each.tobytes() for each in self.layers()))

    def _place(self) -> None:
        bench, saved = self.bench, self.resumption.state if self.resumption else {}
        if bench.has("thermal") and not saved:
            bench.thermal.wait_until_steady()
        self.progress(0, "programming the weights")
        self._weights = DeployedWeights(
            bench,
            self.layers(),
            Redundancy(self.cells_per_weight // 2, self.reads),
            self.settle,
            self.tile_rows or None,
            part_of(saved, "cells"),
        )
        self._origin = bench.clock.now()
        self.summary |= {
            "software_accuracy": self._software,
            "cells": self._weights.cells,
            "products": [each.copies[0].products for each in self._weights.matrices],
        }
        if bench.ageing_note:
            self.summary["simulated_ageing"] = bench.ageing_note
        if self.resumption:
            self._origin = self.start_time - float(saved["elapsed"]) - self.resumption.gap
            for row in saved["rows"].tolist():
                self._keep(row)

    def _age_until(self, due: float) -> None:
        clock = self.bench.clock
        if self.temperature is not None:
            self.reach_temperature()
        while (left := due - (clock.now() - self._origin)) > 1e-9 * due:
            self.progress((due - left) / self.times[-1], f"next score at {value_text(due, 's')}")
            clock.sleep(min(left, due / _PIECES))
        if self.bake:
            self.bench.thermal.come_to_rest()

    def _score(self) -> None:
        bench, weights = self.bench, self._weights
        celsius = bench.thermal.sample_temperature() if bench.has("thermal") else None
        weights.refresh()
        error = weights.compensate(NONE)
        time = bench.clock.now() - self._origin
        accuracy = plain = self.score(weights.matrices)
        if self.compensation != NONE:
            error = weights.compensate(self.compensation)
            accuracy = self.score(weights.matrices)
        gain = float(np.median(np.concatenate([each.gain for each in weights.matrices])))
        celsius = math.nan if celsius is None else celsius
        self._keep([time, celsius, accuracy, plain, self._software, error, gain])
        if len(self._rows) <= len(self.times):
            self._save()

    def _keep(self, row: list[float]) -> None:
        self._rows.append(row)
        self.record("ages", **dict(zip(_COLUMNS, row, strict=True)))
        times, _, accuracy, plain, *_ = map(list, zip(*self._rows, strict=True))
        self.summary |= {"programmed_accuracy": accuracy[0], "final_accuracy": accuracy[-1]}
        self.summary |= {"times_s": times[1:], "accuracy": accuracy[1:]}
        if self.compensation != NONE:
            self.summary["uncompensated_accuracy"] = plain[1:]

    def _save(self) -> None:
        if self.checkpoint_is_due() or not self.bench.rewinds:
            self.checkpoint(
                **as_part("cells", self._weights.state()),
                rows=self._rows,
                elapsed=self.bench.clock.now() - self._origin,
                checksum=self._checksum(),
            )
