"""A million cells at once, on the same device equations as the circuit."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from instruments.core.clock import Clock
from instruments.core.roles import (
    Conductances,
    ConverterRanges,
    Cost,
    Floats,
    Indices,
    Products,
    Singles,
    Tile,
)
from simulated_backends.arrays.threads import in_blocks
from simulated_backends.devices.base import ROOM_TEMPERATURE, Cells, DeviceModel, Stimulus

_CHUNK = 16384  # cells handled together, few enough to stay in the processor's cache
_VECTORS = 128, 2048  # the fewest and most that are multiplied together
_SAMPLE = 512  # cells that stand for a tile's mean conductance and noise
_SLOWEST_NOISE = 1e-3  # hertz
_LONG_BURST = 256  # pulses; far into a longer one, each turn adds a 256th of those so far
_STEPS_IF_VOLATILE = 2
_VOLATILE_BELOW = 1.0  # seconds of steadiness, below which the time within one call matters


def read_variance(
    model: DeviceModel, cells: Cells, at: Stimulus, time: float
) -> tuple[Floats, Floats]:
    """The white and 1/f variance of a current averaged over `time`."""
    noise, bandwidth = model.noise(cells, at), 0.5 / time
    return noise.white * bandwidth, noise.flicker * math.log(bandwidth / _SLOWEST_NOISE)


class SimulatedArray:
    """Isolated cells, pulsed and read one after another. A product takes one read time."""

    shortest_width = 50e-9
    drives_in_parallel = True

    def __init__(
        self,
        model: DeviceModel,
        shape: tuple[int, int],
        read_voltage: float,
        read_time: float,
        clock: Clock,
        cost: Cost,
        rng: np.random.Generator,
        converter_bits: int = 8,
        drift: bool = True,
    ) -> None:
        self.shape = shape
        self.size = size = math.prod(shape)
        self.temperature = ROOM_TEMPERATURE
        self._model = model
        self._read_voltage = read_voltage
        self._read_time = read_time
        self._clock = clock
        self._cost = cost
        self._rng = rng
        self._levels = 2**converter_bits
        self._drift = drift
        self._steady_for = math.inf
        self._volatile = drift and model.steady_for < _VOLATILE_BELOW
        self._cells = model.populate(size, rng)
        self._aged = np.full(size, clock.now())
        self._tiles_aged: dict[Tile, float] = {}
        # What a read would see, kept in step with the state so that a product is one matmul.
        padded = size + size % 2
        self._seen = np.zeros((padded, 3), np.float32)  # conductance, white and 1/f noise
        self._conductance = self._seen[:, 0]
        self._weights = np.zeros(padded // 2, np.float32)
        self._refresh()

    def read(self, cells: Indices) -> Conductances:
        if not self._volatile:
            self._age(cells)
        elif np.unique(cells).size == cells.size:
            self._age(cells, np.cumsum(np.full(len(cells), self._read_time)))
        else:  # a cell has decayed further each time that it is named
            each = map(self.read, np.split(cells, len(cells)))
            return Conductances(*map(np.concatenate, zip(*each, strict=True)))
        return self._metered(cells, len(cells))

    def drive(self, cells: Indices, amplitude: Floats, width: float) -> Conductances:
        self._age(cells)
        self._expose(cells, amplitude, np.full(len(cells), width), np.ones_like(cells))
        self._cost.pulses += len(cells)
        self._clock.wait(2 * width)
        self._aged[cells] += 2 * width * self._volatile
        self._age(cells, np.full(len(cells), self._read_time * self._volatile))
        return self._metered(cells, 1)

    def _metered(self, cells: Indices, read_times: int) -> Conductances:
        mean = self._sensed(cells)
        _, white, flicker = self._seen.take(cells, axis=0).T
        spread = np.hypot(white, flicker)
        noisy = mean + spread * self._rng.standard_normal(len(cells))
        # One cell is read as by a meter that finds its own binary range.
        fraction, exponent = np.frexp(noisy)
        half = self._levels / 2
        self._spend(len(cells), float(mean.sum()), read_times)
        return Conductances(
            np.ldexp(np.rint(fraction * half) / half, exponent), np.zeros(len(cells), np.uint8)
        )

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        if self._volatile:
            bursts = 2 * width * count
            self._age(cells, np.cumsum(bursts) - bursts)
            self._aged[cells] += bursts
        else:
            self._age(cells)
        if self._model.adds_up_pulses:
            self._expose(cells, amplitude, width * count, np.ones_like(count))
        else:
            self._expose(cells, amplitude, width, count)
        self._cost.pulses += int(count.sum())
        self._clock.wait(2 * float(width @ count))

    def multiply(
        self, tile: Tile, inputs: Singles, ranges: ConverterRanges, backward: bool
    ) -> Products:
        from simulated_backends.arrays.converters import read_products  # numba is slow to import

        if self._clock.now() - self._tiles_aged.get(tile, -math.inf) >= self._steady_for:
            self._age(np.arange(tile.first, tile.end))
            self._tiles_aged[tile] = self._clock.now()
        weights = self._weights_of(tile).reshape(tile.rows, tile.columns)
        weights = weights.T if backward else weights
        # In double precision, as squares of picosiemens underflow in single.
        sample = self._seen[tile.first : tile.end : (tile.end - tile.first) // _SAMPLE | 1]
        conductance, white, flicker = sample.T.astype(np.float64, order="C")
        variances = (
            2 * float(white @ white) / len(sample),
            2 * float(flicker @ flicker) / len(sample),
        )
        sums = np.empty((len(inputs), weights.shape[1]), np.float32)
        clipped = np.empty(len(inputs), bool)

        def read_block(block: slice, rng: np.random.Generator) -> float:
            set_to = ranges._replace(inputs=ranges.inputs[block])
            driven, clipped[block] = read_products(
                sums[block], inputs[block], weights, variances, set_to, self._levels, rng
            )
            return driven

        read_times = sum(in_blocks(read_block, len(inputs), _VECTORS, self._rng))
        conducting = float(conductance.sum()) / len(sample) * 2 * sums.shape[1] * read_times
        self._spend(sums.size, conducting, len(inputs))
        return Products(sums, np.flatnonzero(clipped))

    def sums_physically(self, tile: Tile) -> bool:
        return True

    def set_temperature(self, kelvin: float) -> None:
        if kelvin != self.temperature:
            if self._drift:  # what is left over must not matter at the new temperature either
                self._steady_for = self._model.steady_for
            self._age(np.arange(self.size))
            self.temperature = kelvin
            self._refresh()

    def snapshot(self) -> Cells:
        tiles = np.array([(*tile, time) for tile, time in self._tiles_aged.items()])
        others = {"_aged": self._aged, "_tiles_aged": tiles, "_temperature": self.temperature}
        return {name: np.array(values) for name, values in (self._cells | others).items()}

    def restore(self, snapshot: Cells) -> None:
        self._cells = {name: snapshot[name].copy() for name in self._cells}
        self._aged = snapshot["_aged"].copy()
        self._tiles_aged = {Tile(*map(int, row[:3])): row[3] for row in snapshot["_tiles_aged"]}
        self.temperature = float(snapshot["_temperature"])
        self._refresh()

    def _sensed(self, cells: Indices) -> Floats:
        """What reading each cell gives, without noise."""
        return self._conductance[cells].astype(np.float64)

    def _weights_of(self, tile: Tile) -> Singles:
        return self._weights[tile.first // 2 : tile.end // 2]

    def _refresh(self) -> None:
        self._steady_for = self._model.steady_at(self.temperature) if self._drift else math.inf
        for chunk in _chunks(np.arange(self.size)):
            self._store(chunk, self._gather(chunk), ())
            self._changed(chunk)

    def _spend(self, reads: int, conductance: float, read_times: int) -> None:
        self._cost.reads += reads
        self._cost.energy += conductance * self._read_voltage**2 * self._read_time
        self._clock.wait(read_times * self._read_time)

    def _expose(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        def expose_block(part: slice, rng: np.random.Generator) -> float:
            return self._pulse_chunk(cells[part], amplitude[part], width[part], count[part], rng)

        sizes = _CHUNK // 2, _CHUNK
        self._cost.energy += sum(in_blocks(expose_block, len(cells), sizes, self._rng))
        self._changed(cells)

    def _turns(self, pulses: int) -> Iterator[tuple[int, int]]:
        """The pulses done, and how many are taken next as one. A volatile cell needs its gaps."""
        done = 0
        while done < pulses:
            together = 1 if self._volatile else max(1, done // _LONG_BURST)
            yield done, together
            done += together
            if done > _LONG_BURST:
                self._clock.check_stop()

    def _pulse_chunk(
        self,
        cells: Indices,
        amplitude: Floats,
        width: Floats,
        count: Indices,
        rng: np.random.Generator,
    ) -> float:
        """Returns the energy spent."""
        model, state = self._model, self._gather(cells)
        gated = len(model.terminals) > 2
        at_rest = Stimulus(0.0, 0.0, self.temperature)

        def pulsed(volts: Floats) -> Stimulus:
            return at_rest._replace(gate=volts) if gated else at_rest._replace(voltage=volts)

        at = pulsed(amplitude)
        current, charge = (
            (model.gate_current, model.gate_charge) if gated else (model.current, model.charge)
        )
        # A volatile cell's current is far from linear in time, so each pulse is taken in steps.
        steps = _STEPS_IF_VOLATILE if self._volatile else 1
        before, flowed = np.asarray(current(state, at)), np.zeros(len(cells)) - charge(state, at)
        changed: set[str] = set()

        def one_pulse(
            state: Cells, at: Stimulus, width: Floats, before: Floats
        ) -> tuple[Cells, Floats, Floats]:
            """What changed, the current after it, and the charge that flowed."""
            update, flowed = Cells(), np.zeros(len(width))
            for _ in range(steps):
                update |= model.evolve(state | update, at, width / steps)
                after = np.asarray(current(state | update, at))
                flowed += (before + after) * (width / (2 * steps))
                before = after
            if self._volatile:  # the gap after a pulse is as long as the pulse
                flowed += charge(state | update, at)
                update |= model.evolve(state | update, at_rest, width)
                before = np.asarray(current(state | update, at))
                flowed -= charge(state | update, at)
            return update, before, flowed

        for done, together in self._turns(int(count.max())):
            state |= model.redraw(state, rng)
            lasting = width if together == 1 else width * np.minimum(together, count - done)
            if done < max(count.min(), 1):
                update, before, more = one_pulse(state, at, lasting, before)
                state, flowed = state | update, flowed + more
            else:  # most bursts are far shorter than the longest
                rows = np.flatnonzero(count > done)
                part = {name: values[rows] for name, values in state.items()}
                on_part = pulsed(amplitude[rows])
                update, before[rows], more = one_pulse(part, on_part, lasting[rows], before[rows])
                flowed[rows] += more
                for name, values in update.items():
                    state[name][rows] = values
            changed |= update.keys()
        self._store(cells, state, changed)
        return float(amplitude @ (flowed + charge(state, at)))

    def _age(self, cells: Indices, delays: Floats | None = None) -> None:
        """Idle cells catch up only when something looks at them: now, or each after its delay."""
        until = self._clock.now() if delays is None else self._clock.now() + delays
        idle = until - self._aged[cells]
        for due in _chunks(np.flatnonzero(idle > self._steady_for)):
            chunk, state = cells[due], self._gather(cells[due])
            update = self._model.evolve(state, Stimulus(0.0, 0.0, self.temperature), idle[due])
            self._store(chunk, state | update, update)
            self._changed(chunk)
            self._aged[chunk] += idle[due]

    def _gather(self, cells: Indices) -> Cells:
        return {name: values[cells] for name, values in self._cells.items()}

    def _store(self, cells: Indices, state: Cells, changed: Iterable[str]) -> None:
        for name in changed:
            self._cells[name][cells] = state[name]
        volts = self._read_voltage
        at = Stimulus(volts, 0.0, self.temperature)
        white, flicker = read_variance(self._model, state, at, self._read_time)
        self._conductance[cells] = self._model.current(state, at) / volts
        self._seen[:, 1][cells] = np.sqrt(white) / abs(volts)
        self._seen[:, 2][cells] = np.sqrt(flicker) / abs(volts)

    def _changed(self, cells: Indices) -> None:
        """Apart from `_store`, because two threads may store the two cells of a pair."""
        pairs = cells >> 1
        self._weights[pairs] = self._conductance[2 * pairs] - self._conductance[2 * pairs + 1]


def _chunks(cells: Indices) -> list[Indices]:
    return [cells[first : first + _CHUNK] for first in range(0, len(cells), _CHUNK)]
