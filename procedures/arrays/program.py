from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import Request
from instruments.core.roles import Floats, Indices
from instruments.core.units import format_quantity
from procedures.arrays.job import PLACE, ArrayJob
from procedures.arrays.target_files import read_targets
from procedures.arrays.write_verify import (
    AmplitudeRamp,
    Ispp,
    NominalPulses,
    WriteOutcome,
    WriteVerify,
)
from procedures.framework.parameters import (
    Choice,
    Count,
    OptionalQuantity,
    OptionalText,
    Parameter,
    Quantities,
    Quantity,
)
from procedures.framework.presentation import Presentation
from procedures.framework.streams import SIEMENS, STATUS, Column, Plot
from procedures.idle_values import RefusesIdleValues

_LISTENED_TO = 8  # cells whose read noise is measured
_MOST_ASTRAY = 4  # cells that stall far from their targets before any has landed
_FAR = 0.25  # of the range
_MOST_LISTED = 1000
_MOST_LEVELS = 256
_ROUNDING = 1e-6  # of the range, as in a file of single-precision numbers


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if values.size else None


class TargetLevels(Parameter[str | int | tuple[float, ...] | None]):
    """`profile`, a number of levels, or their conductances."""

    optional = True

    def parse(self, value: object) -> str | int | tuple[float, ...]:
        if (word := str(value).strip().lower()) == "profile":
            return word
        if not word.isdecimal():
            return Quantities("", "S", minimum=0).parse(value)
        return Count("", minimum=2, maximum=_MOST_LEVELS).parse(word)

    def text(self, value: Any) -> str:
        return str(value) if isinstance(value, str | int) else Quantities("", "S").text(value)


class Program(ArrayJob, RefusesIdleValues):
    """Write-verify: pulse and read cells until each holds its target conductance.

    Targets come from `target`, from `file`, or from `pattern`, which `levels` can cut into states.
    The outcome is 0 on target, 1 missed, 2 dead, or 3 left alone because its read was flagged.
    A cell that uses up device.pulse_budget is missed, and the job goes on.
    `final_yield` is the share of the cells that are not dead which a fresh read at the end finds
    on target. `yield` trusts the read that ended each cell's pulses, so read noise flatters it.
    """

    name: ClassVar[str] = "program"
    presentation = Presentation(
        "Program an array",
        "Arrays",
        common=("target", "file", "pattern", "levels", "tolerance"),
        captions={"ispp_start": "ISPP start", "ispp_step": "ISPP step", "ispp_stop": "ISPP stop"},
    )
    streams: ClassVar = {
        "cells": {
            **PLACE,
            "target": SIEMENS,
            "conductance": SIEMENS,
            "status": STATUS,
            "outcome": Column(dtype="u1"),
            "rounds": Column(dtype="i2"),
            "pulses": Column(dtype="i4"),
        },
        "final": {**PLACE, "conductance": SIEMENS, "status": STATUS},
    }
    plots = (
        Plot("Programmed against target", "cells", "target", ("conductance",), "points"),
        Plot("The array at the end", "final", "column", ("conductance",), "map", split="row"),
    )

    target = OptionalQuantity("Conductance for every cell", "S", positive=True, automatic="none")
    file = OptionalText("CSV, NPY or NPZ matrix of targets; a blank skips a cell", automatic="none")
    file_unit = Choice(
        "What the file holds; a share is of the nominal range", ("siemens", "share"), "siemens"
    )
    pattern = Choice(
        "How targets are laid out", ("random", "checkerboard", "stripes", "gradient"), "random"
    )
    levels = TargetLevels(
        "States for the pattern: profile, how many from low to high, or a list such as 2pS,60pS",
        automatic="any value from low to high",
    )
    low = Quantity(
        "Lowest target of a pattern, as a share of the nominal range", "", 0.1, minimum=0, maximum=1
    )
    high = Quantity("Highest target of a pattern", "", 0.7, minimum=0, maximum=1)
    tolerance = Quantity(
        "Allowed error, as a share of the nominal range", "", 0.02, positive=True, maximum=1
    )
    reads = Count(
        "Reads averaged in a verification, or 0 to suit their noise",
        0,
        minimum=0,
        maximum=10000,
    )
    method = Choice("How pulses are chosen", ("adaptive", "ispp"), "adaptive")
    max_rounds = Count(
        "Rounds after which a cell is given up", maximum=10000, automatic="30, or 200 for ispp"
    )
    ispp_start = Quantity(
        "First amplitude of ispp, as a share of the profile's",
        "",
        AmplitudeRamp().start,
        positive=True,
    )
    ispp_step = Quantity("Rise from one pulse to the next", "", AmplitudeRamp().step, minimum=0)
    ispp_stop = Quantity("Highest amplitude of ispp", "", AmplitudeRamp().stop, positive=True)

    @classmethod
    def idle(cls, values: Mapping[str, Any]) -> dict[str, str]:
        idle = {} if values["file"] else {"file_unit": "without a file"}
        if values["method"] == "adaptive":
            idle |= dict.fromkeys(("ispp_start", "ispp_step", "ispp_stop"), "without method=ispp")
        if values["target"] or values["file"] or isinstance(values["levels"], str | tuple):
            idle |= dict.fromkeys(
                ("low", "high"), "when target, file or levels gives the conductances"
            )
        return idle

    def complete(self) -> None:
        super().complete()
        self.refuse_idle_values()
        self.max_rounds = self.max_rounds or (200 if self.method == "ispp" else 30)
        if self.file:  # so that a run can be resumed from any folder
            self.file = str(Path(self.file).expanduser().resolve())

    def declare_analyses(self) -> tuple[str, ...]:
        return ("state-separation",) if self.levels else ()

    def plan(self) -> Iterable[Request]:
        reads = super().plan()
        if self.low > self.high:
            raise Refused("low is above high. Swap them.")
        if self.ispp_start > self.ispp_stop:
            raise Refused("ispp_start is above ispp_stop. Start lower.")
        patterned = self.levels is not None or self.pattern != "random"
        if (self.target is not None) + bool(self.file) + patterned > 1:
            raise Refused("Targets have one source. Give target, or file, or pattern and levels.")
        self._job(np.random.default_rng(0))
        pulses = NominalPulses.of(self.bench.profile)
        if self.method == "ispp":
            pulses = pulses._replace(amplitude=pulses.amplitude * self.ispp_stop)
        return [*reads, *pulses.requests(self.bench.profile)]

    def acquire(self) -> None:
        self._writer = writer = self.make_writer(Ispp if self.method == "ispp" else WriteVerify)
        self._astray, self._landed = 0, self.resumption is not None
        if isinstance(writer, Ispp):
            writer.ramp = AmplitudeRamp(self.ispp_start, self.ispp_step, self.ispp_stop)
        writer.reads, writer.cells_to_listen_to = (
            (self.reads, 0) if self.reads else (1, _LISTENED_TO)
        )
        table = self.work_through(self._job(self.rng), self.largest_pulsed_block(), writer)
        self.summary["reads_averaged"] = writer.reads
        is_coarse = self.bench.array.shortest_verified_width >= self.bench.profile.need("set.width")
        if is_coarse and self.method != "ispp" and (table["outcome"] == WriteOutcome.MISSED).any():
            self.summary["note"] = (
                "This instrument cannot shorten its pulses to land on a target. Try a slow ramp: "
                "method=ispp ispp_start=0.7 ispp_step=0.005."
            )
        # Pulses to later cells, and time, may have moved the earlier ones.
        final = writer.read(table["cell"])
        self.record("final", **{name: table[name] for name in PLACE}, **final._asdict())
        error = np.abs(self._share(final.conductance) - self._share(table["target"]))
        good = (error <= self.tolerance) & (final.status == 0)
        # It comes first, as `yield` counts a cell whose last read was only lucky.
        others = dict(self.summary)
        self.summary.clear()
        self.summary |= {"final_yield": _mean(good[table["outcome"] != WriteOutcome.DEAD])} | others

    def summarise(self, rows: Mapping[str, NDArray[Any]]) -> None:
        dead = rows["outcome"] == WriteOutcome.DEAD
        self.summary |= {
            "cells": len(dead),
            "yield": _mean(rows["outcome"][~dead] == WriteOutcome.ON_TARGET),
            "dead_cells": int(dead.sum()),
            "mean_verify_rounds": _mean(rows["rounds"][~dead]),
        }
        if budget := self.bench.profile.pulse_budget:
            spent = (rows["outcome"] == WriteOutcome.MISSED) & (rows["pulses"] >= budget)
            self.summary["cells_out_of_pulses"] = int(spent.sum())
        if flagged := int(np.sum(rows["outcome"] == WriteOutcome.UNREADABLE)):
            self.summary["flagged_cells"] = flagged
        if dead.any():
            self.summary["dead_cell_numbers"] = rows["cell"][dead][:_MOST_LISTED].tolist()

    def handle(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        cells, targets = rows["cell"], rows["target"]
        if self._astray >= _MOST_ASTRAY and not self._landed:
            raise InstrumentError(
                f"The first {self._astray} cells that moved all stalled far from their targets, so "
                "the rest were left alone. Check device.set, device.reset and device.conductance "
                "with `labctl run pulse`: set pulses must raise the conductance."
            )
        result = self._writer.program(cells, targets, self.tolerance, self.max_rounds)
        far = np.abs(self._share(result.conductance) - self._share(targets)) > _FAR
        could_go_on = (result.rounds < self.max_rounds) & (self.bench.array.pulses_left(cells) > 0)
        self._astray += int(np.sum((result.outcome == WriteOutcome.MISSED) & far & could_go_on))
        self._landed |= bool(np.any(result.outcome == WriteOutcome.ON_TARGET))
        return result._asdict()

    def _job(self, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
        cells = self.chosen()
        if self.target is not None:
            targets = self._in_range("target", np.full(len(cells), self.target))
        elif self.file:
            targets = self._from_file(Path(self.file))[cells]
            cells, targets = cells[~np.isnan(targets)], targets[~np.isnan(targets)]
            if cells.size == 0:
                raise Refused(f"{self.file} has no target for the chosen cells. Choose others.")
        else:
            targets = self._from_pattern(cells, rng)
        return {"cell": cells, "target": targets}

    def _from_file(self, path: Path) -> Floats:
        if self.file_unit == "siemens":
            values = read_targets(path, "S", self.bench.array.shape)
            return self._in_range(str(path), values, " For shares of that, add file_unit=share.")
        shares = read_targets(path, "", self.bench.array.shape)
        if (outside := shares[(shares < 0) | (shares > 1)]).size:
            raise Refused(f"{path} holds {outside[0]:g}, which is no share. Scale it to 0 to 1.")
        return self._siemens(shares)

    def _from_pattern(self, cells: Indices, rng: np.random.Generator) -> Floats:
        row, column = np.divmod(cells, self.bench.array.shape[1])
        if self.pattern == "random":
            height = rng.random(len(cells))
        elif self.pattern == "gradient":
            height = (column - column.min()) / max(np.ptp(column), 1)
        else:
            height = (column + row * (self.pattern == "checkerboard")) % 2.0
        if self.levels is None:
            return self._siemens(self.low + (self.high - self.low) * height)
        if isinstance(self.levels, int):
            levels = self._siemens(np.linspace(self.low, self.high, self.levels))
        else:
            given = self.bench.profile.need("levels") if self.levels == "profile" else self.levels
            levels = self._in_range("levels", np.sort(given))
        targets: Floats = levels[np.minimum(height * len(levels), len(levels) - 1).astype(int)]
        return targets

    def _siemens(self, shares: Floats) -> Floats:
        lowest, highest = map(float, self.bench.profile.need("conductance"))
        return lowest + (highest - lowest) * shares

    def _share(self, siemens: Floats) -> Floats:
        lowest, highest = map(float, self.bench.profile.need("conductance"))
        return (siemens - lowest) / (highest - lowest)

    def _in_range(self, source: str, targets: Floats, hint: str = "") -> Floats:
        if (outside := targets[np.abs(self._share(targets) - 0.5) > 0.5 + _ROUNDING]).size:
            ends = self.bench.profile.need("conductance")
            span = " to ".join(format_quantity(end, "S") for end in ends)
            raise Refused(f"{source} has {outside[0]:.4g} S, but the device covers {span}.{hint}")
        return targets
