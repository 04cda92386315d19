"""All the weights that live in one place, as flat arrays of shares of their layer's scale."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.roles import Conductances, Floats, Indices, Singles
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.rules.base import UpdateRule, add_exact_product
from labctl.learning.rules.choosing import DEFAULT_RULE
from labctl.learning.rules.mixed_precision import pulse_finely
from procedures.arrays.pulse_calibration import (
    MeasuredResponse,
    measure_pulse_response,
    short_pulses_work,
)
from procedures.arrays.write_verify import NominalPulses, WriteVerify, growing_blocks

_CALIBRATION_CELLS = 128
_WIRED_CALIBRATION_CELLS = 3
_LARGEST_BLOCK = 2**17  # cells written together, enough to keep several cores busy
_ROUGH = 0.15, 2  # a tolerance as a share of the range, and the most verify rounds
_FINE = 0.01, 20
_STATE = 0.04, 8
_LOWEST_TARGET = 0.03  # a saturating cell takes many pulses to get any lower
_STUCK_BY = 0.05  # of the range
_RANDOM_RMS = 0.14  # of the range: the weights that a training from scratch starts with
_RANDOM_LEVELS = 0.3, 0.6  # which give about the same, in cells that hold only states
_RANDOM_ROUNDS = 20


class Bank(Protocol):
    """The weights of all the layers that are in one place: in cells, or in software."""

    read_back: Singles
    pending: Singles  # in steps
    stepped: Indices | None  # the weights that the last `apply` moved, or None for all

    @property
    def step(self) -> float:
        """What one step adds to a weight."""

    def scatter(self, rng: np.random.Generator, lowest: float, highest: float) -> None: ...

    def randomise(self, rng: np.random.Generator) -> None: ...

    def program(self, shares: Singles) -> None: ...

    def reread(self) -> None: ...

    def read_pulsed(self) -> None: ...

    def add_product(self, layer: slice, inputs: Singles, errors: Singles, steps: float) -> None: ...

    def apply(self) -> int: ...

    def refresh(self) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...


class SoftwareBank:
    """Plain numbers. A change takes effect at once, so `pending` is the weights themselves.

    `apply` cuts each change down to `largest`, if that is given.
    """

    step = 1.0
    stepped: Indices | None = None

    def __init__(self, count: int, signed: bool, largest: float | None = None) -> None:
        self.read_back = self.pending = np.zeros(count, np.float32)
        self._applied, self._largest = np.zeros(count, np.float32), largest
        self._signed = signed

    def scatter(self, rng: np.random.Generator, lowest: float, highest: float) -> None:
        plus, minus = rng.uniform(lowest, highest, (2, len(self.read_back)))
        self.program((plus - minus * self._signed).astype(np.float32))

    def randomise(self, rng: np.random.Generator) -> None:
        self.program(_random_shares(rng, len(self.read_back), self._signed))

    def program(self, shares: Singles) -> None:
        self.read_back[:] = self._applied[:] = shares

    def add_product(self, layer: slice, inputs: Singles, errors: Singles, steps: float) -> None:
        add_exact_product(self.pending[layer].reshape(inputs.shape[1], -1), inputs, errors, steps)

    def apply(self) -> int:
        if self._largest:
            self.pending -= self._applied
            np.clip(self.pending, -self._largest, self._largest, out=self.pending)
            self.pending += self._applied
        if not self._signed:
            np.maximum(self.read_back, 0, out=self.read_back)
        self._applied[:] = self.read_back
        return 0

    def reread(self) -> None:
        """Numbers do not drift."""

    refresh = read_pulsed = reread

    def state(self) -> State:
        return {"weights": self.read_back}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.program(state["weights"])


class CellBank:
    """Weights held in cells. The computer keeps each cell's last read and each weight's unapplied
    change, never an ideal copy. The update rule sees it as `WeightCells`.

    A step is one nominal pulse. With `states`, it is a write-verify to the next of them.
    `resolution` is raised to 1 if the calibration finds that shortened pulses do not work.
    """

    def __init__(
        self,
        bench: Bench,
        count: int,
        signed: bool,
        rule: type[UpdateRule],
        rng: np.random.Generator,
        response: MeasuredResponse | None = None,
        states: tuple[float, ...] | None = None,
        resolution: float = 1.0,
        settle: float | None = None,
    ) -> None:
        self._settle = settle  # the wait before each read of a write-verify
        self.bench = bench
        self.signed = signed
        self.weight_count = count
        self.levels = np.zeros((1 + signed) * count * rule.copies, np.float32)
        self.read_back = np.zeros(count * rule.copies, np.float32) if signed else self.levels
        self.stepped: Indices | None = None
        self.stale = False  # whether any cell is marked in `_unread`
        self._unread = np.zeros((1 + signed) * count, bool)  # the weights' cells, if pulsed since
        self._array = bench.array
        self._wired = bool(bench.instruments)
        self._pulses = NominalPulses.of(bench.profile)
        self._states = np.array(states) if states else None
        if states:
            response = MeasuredResponse(states[0], states[-1], 1 / (len(states) - 1))
        self.response, self.resolution = (
            (response, 1.0) if response else self._calibrate(resolution)
        )
        self._writer = self._new_writer()
        self._rule = rule(self, rng)
        self.pending = self._rule.pending

    @property
    def step(self) -> float:
        return self.response.step

    def conductances(self, weights: slice = slice(None)) -> Singles:
        """The last read of the cells of these weights."""
        levels = self.levels.reshape(len(self.read_back), -1)[weights].ravel()
        return self.response.conductance(levels.astype(float)).astype(np.float32)

    def scatter(self, rng: np.random.Generator, lowest: float, highest: float) -> None:
        self._write(rng.uniform(lowest, highest, len(self._unread)), _ROUGH)

    def randomise(self, rng: np.random.Generator) -> None:
        """Move one cell of each pair from wherever it is, which takes about two pulses."""
        if self._states is not None:
            self.scatter(rng, *_RANDOM_LEVELS)
            return
        count = self.weight_count
        targets, rested = _random_shares(rng, count, self.signed), np.zeros(count, np.uint8)
        self.reread()
        wanted = (targets - self.read_back[:count]) / np.float32(self.step)
        for _ in range(_RANDOM_ROUNDS):
            due = pulse_finely(self, wanted, rested)
            self._subtract_pairs(due)
            left = (targets[due] - self.read_back[due]) / self.step
            wanted[due] = np.where(np.abs(left) < 1, 0, left)

    def program(self, shares: Singles, first: int = 0) -> None:
        """Write-verify the weights from number `first` on."""
        weights = first + np.arange(len(shares))
        if not self.signed:
            self._write(shares.astype(float), _FINE, weights)
            return
        # The cell that should be low goes first, and its partner makes up for where it landed.
        floor = 0.0 if self._states is not None else _LOWEST_TARGET
        low = 2 * weights + (shares >= 0)
        self._write(np.full(len(shares), floor), _FINE, low)
        self._write(np.minimum(self.levels[low] + np.abs(shares), 1).astype(float), _FINE, low ^ 1)
        # Where that partner is stuck too high, the low cell is raised to make up for it in turn.
        too_high = self.levels[low ^ 1] - self.levels[low] - np.abs(shares) > _STUCK_BY
        self._write(
            (self.levels[low ^ 1] - np.abs(shares))[too_high].astype(float), _FINE, low[too_high]
        )

    def add_product(self, layer: slice, inputs: Singles, errors: Singles, steps: float) -> None:
        self._rule.add_product(layer, inputs, errors, steps)

    def apply(self) -> int:
        if (chosen := self._rule.apply()) is None:
            raise Refused(f"{type(self._rule).__name__}.apply must return the weights it pulsed.")
        pulsed = np.asarray(chosen, np.intp)
        self.stepped = due = np.sort(pulsed, kind="stable")  # quick if they are in order
        if self._rule.pending is not self.pending:
            raise Refused(
                f"The update rule '{self._rule.name}' replaced its `pending`, which the layers "
                "add to. Change it in place, as in self.pending[:] = 0."
            )
        self._subtract_pairs(due)
        return len(due)

    def step_and_read(
        self, cells: Indices, up: Indices, size: Floats | float = 1.0
    ) -> Conductances:
        if self._states is not None:
            return self._verify_state(cells, self.levels[cells].astype(float), 2 * up - 1)
        return self._array.pulse_and_read(cells, *self._sized(up, size))

    def step_unread(
        self, cells: Indices, up: Indices, count: Indices | int = 1, size: float = 1.0
    ) -> None:
        if self._states is not None:  # a state cannot be reached without reading
            levels = self.levels[cells].astype(float)
            self._note(cells, self._verify_state(cells, levels, (2 * up - 1) * count))
            return
        if (of_weights := cells[cells < len(self._unread)]).size:
            self._unread[of_weights] = self.stale = True
        amplitude, width, burst = self._sized(up, size)
        self._array.pulse(cells, amplitude, width, count * burst)

    def read(self, cells: Indices) -> Conductances:
        return self._array.read(cells)

    def refresh(self) -> None:
        self._writer = self._new_writer()  # what it has learned is in no checkpoint
        self.reread()

    def reread(self, reads: int = 1) -> None:
        self._read_again(np.arange(len(self._unread)), reads)

    def read_pulsed(self) -> None:
        """Read the cells that a rule has pulsed and not read, for a product in the computer."""
        if self.stale:
            self._read_again(np.flatnonzero(self._unread))

    def state(self) -> State:
        return {
            "response": np.array(self.response),
            "resolution": np.array(self.resolution),
            "levels": self.levels,
            "unread": self._unread if self.stale else np.array(False),
            "rule": np.array(self._rule.name),
            **as_part("rule", self._rule.state()),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if (saved_by := str(state.get("rule", DEFAULT_RULE))) != self._rule.name:
            raise Refused(f"This state is that of the update rule '{saved_by}'. Choose that rule.")
        self.levels[:], self._unread[:] = state["levels"], state.get("unread", False)
        self.stale, self.resolution = bool(self._unread.any()), float(state.get("resolution", 1))
        of_0_2 = {name: state[name] for name in ("pending", "rested") if name in state}
        self._rule.restore(of_0_2 or part_of(state, "rule"))
        self._subtract_pairs()
        if not self.bench.snapshot():  # these cells went on living after the checkpoint
            self.reread()

    def _calibrate(self, resolution: float) -> tuple[MeasuredResponse, float]:
        most = _WIRED_CALIBRATION_CELLS if self._wired else _CALIBRATION_CELLS
        on = self._array, self._pulses, np.arange(min(most, len(self.levels)))
        response = measure_pulse_response(
            *on, self.bench.profile.conductance if self._wired else None
        )
        reached = max(
            resolution, self._array.shortest_width / (self._pulses.width * self._pulses.burst).min()
        )
        return response, reached if reached < 1 and short_pulses_work(
            *on, response, reached
        ) else 1.0

    def _sized(self, up: Indices, size: Floats | float) -> tuple[Floats, Floats, Indices]:
        return self._pulses.sized(up, size, self._array.shortest_width)

    def _read_again(self, cells: Indices, reads: int = 1) -> None:
        self._note(cells, self._array.read(cells, reads))
        self._subtract_pairs()
        self._unread[:] = self.stale = False

    def _new_writer(self) -> WriteVerify:
        low, high = self.response.low, self.response.high
        if self._states is not None:
            low, high = self.bench.profile.conductance or (low, high)
        return WriteVerify(self._array, self._pulses, low, high, self._settle)

    def _verify_state(self, cells: Indices, near: Floats, beyond: Indices | int) -> Conductances:
        assert self._states is not None
        states = self._states
        nearest = np.searchsorted((states[1:] + states[:-1]) / 2, self.response.conductance(near))
        return self._verify(cells, states[np.clip(nearest + beyond, 0, len(states) - 1)], _STATE)

    def _verify(self, cells: Indices, targets: Floats, effort: tuple[float, int]) -> Conductances:
        result = self._writer.program(cells, targets, *effort)
        return Conductances(result.conductance, result.status)

    def _write(
        self, levels: Floats, effort: tuple[float, int], cells: Indices | None = None
    ) -> None:
        for block in growing_blocks(len(levels), 1 if self._wired else _LARGEST_BLOCK):
            chosen = block if cells is None else cells[block]
            if self._states is None:
                reading = self._verify(chosen, self.response.conductance(levels[block]), effort)
            else:
                reading = self._verify_state(chosen, levels[block], 0)
            self._note(chosen, reading)
        self._subtract_pairs()

    def _note(self, cells: Indices, reading: Conductances) -> None:
        good = reading.status == 0
        self.levels[cells[good]] = self.response.level(reading.conductance[good])

    def _subtract_pairs(self, weights: Indices | slice = slice(None)) -> None:
        if self.signed:
            self.read_back[weights] = self.levels[::2][weights] - self.levels[1::2][weights]


def _random_shares(rng: np.random.Generator, count: int, signed: bool) -> Singles:
    shares = rng.standard_normal(count, np.float32) * np.float32(_RANDOM_RMS)
    return shares if signed else np.abs(shares)
