"""A network's weights, each layer on the bench's array, on a simulated one or in software."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.rules.choosing import (
    DEFAULT_RESOLUTION,
    DEFAULT_RULE,
    FINEST_RESOLUTION,
    find_rule,
)
from labctl.learning.weights.banks import Bank, CellBank, SoftwareBank
from labctl.learning.weights.matrix import WeightMatrix
from labctl.learning.weights.placement import (
    ARRAY,
    SIMULATED,
    SOFTWARE,
    Shapes,
    cells_per_weight,
    check_fits,
    open_companion,
    places_of,
)
from procedures.arrays.pulse_calibration import MeasuredResponse

_INSTRUMENTS = "the bench's instruments"
_IDEAL_CHIP = "an ideal chip, which sums a layer in one read and has no relays or commands"


class ArrayWeights:
    """A network's weights, held in the cells of an array. Use it in a `with` block.

    It calibrates the cells, and `matrices` has a `WeightMatrix` for each of the `shapes`. A layer's
    scale is its largest weight.

    A training step is `multiply`, `backward` and `descend` on the `matrices`, and then `apply`.

    - `placement`: `array`, `simulated` or `software`, for all layers or for each.
    - `rule`: the name of the `UpdateRule` that turns wanted changes into pulses.
    - `resolution`: the least change that earns a pulse, as a share of what the profile's pulse
      does. Pulses are shortened to match.
    - `companion`: the device of the simulated layers.
    - `signed`: a weight is a pair of cells. Otherwise it is one cell, and positive.
    - `verified`: cells hold only the profile's `levels`, each reached by write-verify.
    - `tile_rows`: the most rows in one sum. It is never more than the array has.
    - `software_step`: the most that a software weight moves at once, as a share of its scale.
    - `state`: what `state()` gave, to go on from a checkpoint. Real cells are read again.
    """

    def __init__(
        self,
        bench: Bench,
        shapes: Shapes,
        scales: Sequence[float],
        rng: np.random.Generator,
        placement: str | Sequence[str] = ARRAY,
        *,
        rule: str = DEFAULT_RULE,
        resolution: float = DEFAULT_RESOLUTION,
        companion: str = "fe-diode",
        signed: bool = True,
        verified: bool = False,
        tile_rows: int | None = None,
        software_step: float | None = None,
        state: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        if tile_rows is not None and tile_rows < 0:
            raise Refused("tile_rows cannot be negative.")
        if not FINEST_RESOLUTION <= resolution <= 1:
            raise Refused(f"resolution must be from {FINEST_RESOLUTION} to 1.")
        self.places = places = places_of(placement, len(shapes))
        cells_each = cells_per_weight(rule, signed)
        check_fits(bench, shapes, places, cells_each)
        self._is_wired = bool(bench.instruments)
        self.companion: Bench | None = None
        self._open = partial(open_companion, bench, companion, part_of(state or {}, "companion"))
        if SIMULATED in places:
            check_fits(self.companion_bench(), shapes, places, cells_each, SIMULATED)

        firsts, counts = [], dict.fromkeys(places, 0)
        for (rows, columns), place in zip(shapes, places, strict=True):
            firsts.append(counts[place])
            counts[place] += rows * columns
        self.banks: dict[str, Bank] = {}
        for place, count in counts.items():
            saved = part_of(state or {}, place)
            if place == SOFTWARE:
                self.banks[place] = SoftwareBank(count, signed, software_step)
            else:
                host = bench if place == ARRAY else self.companion_bench()
                known = MeasuredResponse(*saved["response"].tolist()) if saved else None
                states = host.profile.need("levels") if verified else None
                self.banks[place] = CellBank(
                    host, count, signed, find_rule(rule), rng, known, states, resolution
                )
            if saved:
                self.banks[place].restore(saved)
        self.matrices = [
            WeightMatrix(self.banks[place], first, shape, scale, tile_rows)
            for place, first, shape, scale in zip(places, firsts, shapes, scales, strict=True)
        ]

    @property
    def cells(self) -> int:
        return sum(len(bank.levels) for bank in self.banks.values() if isinstance(bank, CellBank))

    def companion_bench(self) -> Bench:
        """The simulated bench. It is opened when first needed, and is part of `state`."""
        self.companion = self.companion or self._open()
        return self.companion

    def randomise(self, rng: np.random.Generator, *, as_found: bool = False) -> None:
        """Give the weights small random values to start a training from, with few pulses.

        With `as_found`, the bench's own cells are only read.
        """
        for place, bank in self.banks.items():
            if as_found and place == ARRAY:
                bank.reread()
            else:
                bank.randomise(rng)

    def scatter(
        self, rng: np.random.Generator, lowest: float, highest: float, *, as_found: bool = False
    ) -> None:
        """Program every cell roughly to a random level, given as a share of the range.

        With `as_found`, the bench's own cells are only read.
        """
        for place, bank in self.banks.items():
            if as_found and place == ARRAY:
                bank.reread()
            else:
                bank.scatter(rng, lowest, highest)

    def program(self, values: Sequence[ArrayLike]) -> None:
        """Write-verify one matrix of weights into each layer. Those beyond its scale are cut."""
        shares: dict[str, list[NDArray[np.float32]]] = {place: [] for place in self.banks}
        for matrix, place, given in zip(self.matrices, self.places, values, strict=True):
            weights = np.asarray(given, np.float32)
            if weights.shape != matrix.shape or not np.isfinite(weights).all():
                raise Refused(f"A layer needs finite weights in the shape {matrix.shape}.")
            shares[place].append(weights.ravel() / np.float32(matrix.scale))
        for place, bank in self.banks.items():
            bank.program(np.concatenate(shares[place]))

    def apply(self) -> int:
        """Turn the changes asked for into pulses. Returns how many cells were pulsed."""
        return sum(bank.apply() for bank in self.banks.values())

    def refresh(self) -> None:
        """Read the cells again, for drift and disturb. Call it each epoch, before `state`."""
        for bank in self.banks.values():
            bank.refresh()

    def state(self) -> State:
        """All that a checkpoint needs of the weights and their update rule."""
        state = as_part("companion", self.companion.snapshot() if self.companion else {})
        for place, bank in self.banks.items():
            state |= as_part(place, bank.state())
        return state

    def summary(self) -> dict[str, Any]:
        """Where the layers are, and the cost of simulated ones, which a run's own leaves out."""
        summary: dict[str, Any] = {
            "placement": self.places,
            "products": [matrix.products for matrix in self.matrices],
        }
        if cells := [bank for bank in self.banks.values() if isinstance(bank, CellBank)]:
            summary["resolution_reached"] = max(bank.resolution for bank in cells)
        if ARRAY in self.places:
            summary["timed_on"] = _INSTRUMENTS if self._is_wired else _IDEAL_CHIP
        if self.companion:
            cost = self.companion.cost
            summary["companion_cost"] = {
                "bench_s": self.companion.clock.now(),
                "pulses": cost.pulses,
                "reads": cost.reads,
                "energy_J": cost.energy,
            }
        return summary

    def close(self) -> None:
        if self.companion:
            self.companion.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
