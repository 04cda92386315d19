"""A million cells at once, on the same device equations as the circuit."""

import math
from collections.abc import Iterable

import numpy as np

from instruments.clock import Clock
from instruments.roles import Conductances, Cost, Floats, Indices, Singles, Tile
from simulated_backends.devices.base import ROOM_TEMPERATURE, Cells, DeviceModel, Stimulus
from simulated_backends.noise import gaussian

_CHUNK = 16384  # cells handled together, few enough to stay in the processor's cache
_SAMPLE = 512  # cells that stand for a tile's mean conductance and noise
_SLOWEST_NOISE = 1e-3  # hertz


def read_variance(
    model: DeviceModel, cells: Cells, at: Stimulus, time: float
) -> tuple[Floats, Floats]:
    """The white and 1/f variance of a current averaged over `time`."""
    noise, bandwidth = model.noise(cells, at), 0.5 / time
    return noise.white * bandwidth, noise.flicker * math.log(bandwidth / _SLOWEST_NOISE)


class SimulatedArray:
    """Cells are pulsed and read one after another; a product takes one read time."""

    shortest_width = 50e-9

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
        self._cells = model.populate(size, rng)
        self._aged = np.full(size, clock.now())
        self._tiles_aged: dict[Tile, float] = {}
        # What a read would see, kept in step with the state so that a product is one matmul.
        padded = size + size % 2
        self._conductance, self._white, self._flicker = np.zeros((3, padded), np.float32)
        self._weights = np.zeros(padded // 2, np.float32)
        self._refresh()

    def read(self, cells: Indices) -> Conductances:
        self._age(cells)
        mean = self._conductance[cells].astype(np.float64)
        spread = np.hypot(self._white[cells], self._flicker[cells])
        noisy = mean + spread * self._rng.standard_normal(len(cells))
        # The converter picks a binary range for each reading.
        fraction, exponent = np.frexp(noisy)
        half = self._levels / 2
        self._spend(len(cells), float(mean.sum()), len(cells))
        return Conductances(
            np.ldexp(np.rint(fraction * half) / half, exponent), np.zeros(len(cells), np.uint8)
        )

    def pulse(self, cells: Indices, amplitude: Floats, width: Floats, count: Indices) -> None:
        self._age(cells)
        for first in range(0, len(cells), _CHUNK):
            part = slice(first, first + _CHUNK)
            self._pulse_chunk(cells[part], amplitude[part], width[part], count[part])
        self._cost.pulses += int(count.sum())
        self._clock.wait(2 * float(width @ count))

    def multiply(self, tile: Tile, inputs: Singles) -> Singles:
        if self._clock.now() - self._tiles_aged.get(tile, -math.inf) >= self._model.steady_for:
            self._age(np.arange(tile.first, tile.end))
            self._tiles_aged[tile] = self._clock.now()
        # Each input is the duration of a read pulse, in whole ticks; the largest is a read time.
        ticks = self._levels - 1
        longest = np.maximum(inputs.max(axis=1, keepdims=True), np.float32(1e-30))
        durations = inputs * (ticks / longest)
        np.rint(durations, out=durations)
        weights = self._weights[tile.first // 2 : tile.end // 2].reshape(tile.rows, tile.columns)
        sums: Singles = durations @ weights

        sample = slice(tile.first, tile.end, (tile.end - tile.first) // _SAMPLE | 1)
        total = durations.sum(axis=1)
        white, flicker = _rms(self._white[sample]), _rms(self._flicker[sample])
        squares = np.einsum("ij,ij->i", durations, durations)
        spread = np.hypot(white * np.sqrt(2 * ticks * total), flicker * np.sqrt(2 * squares))
        noise = gaussian(self._rng, *sums.shape)
        noise *= spread[:, None]
        sums += noise

        # The output converter takes the binary range that holds the batch.
        step = 2.0 ** math.frexp(max(sums.max(), -sums.min()))[1] / (self._levels / 2)
        sums *= 1 / step
        np.rint(sums, out=sums)
        sums *= longest * (step / ticks)
        conducting = (
            float(self._conductance[sample].mean()) * 2 * tile.columns * total.sum() / ticks
        )
        self._spend(len(inputs) * tile.columns, float(conducting), len(inputs))
        return sums

    def sums_physically(self, tile: Tile) -> bool:
        return True

    def set_temperature(self, kelvin: float) -> None:
        self._age(np.arange(self.size))
        self.temperature = kelvin
        self._refresh()

    def snapshot(self) -> Cells:
        tiles = np.array([(*tile, time) for tile, time in self._tiles_aged.items()])
        return {**self._cells, "_aged": self._aged, "_tiles_aged": tiles}

    def restore(self, snapshot: Cells) -> None:
        self._cells = {name: snapshot[name] for name in self._cells}
        self._aged = snapshot["_aged"]
        self._tiles_aged = {Tile(*map(int, row[:3])): row[3] for row in snapshot["_tiles_aged"]}
        self._refresh()

    def _refresh(self) -> None:
        for chunk in _chunks(np.arange(self.size)):
            self._store(chunk, self._gather(chunk), ())

    def _spend(self, reads: int, conductance: float, read_times: int) -> None:
        self._cost.reads += reads
        self._cost.energy += conductance * self._read_voltage**2 * self._read_time
        self._clock.wait(read_times * self._read_time)

    def _pulse_chunk(
        self, cells: Indices, amplitude: Floats, width: Floats, count: Indices
    ) -> None:
        model, state = self._model, self._gather(cells)
        gated = len(model.terminals) > 2
        at = (
            Stimulus(0.0, amplitude, self.temperature)
            if gated
            else Stimulus(amplitude, 0.0, self.temperature)
        )
        current, charge = (
            (model.gate_current, model.gate_charge) if gated else (model.current, model.charge)
        )
        current_before, charge_before = current(state, at), charge(state, at)
        changed: set[str] = set()
        for done in range(count.max()):
            state |= model.redraw(state, self._rng)
            update = model.evolve(state, at, width * (count > done) if done else width)
            state |= update
            changed |= update.keys()
        flowed = (current_before + current(state, at)) / 2 * width * count
        self._cost.energy += float(amplitude @ (flowed + charge(state, at) - charge_before))
        self._store(cells, state, changed)

    def _age(self, cells: Indices) -> None:
        """Idle cells catch up with the clock only when something looks at them."""
        now = self._clock.now()
        at_rest = Stimulus(0.0, 0.0, self.temperature)
        for chunk in _chunks(cells[now - self._aged[cells] > self._model.steady_for]):
            state = self._gather(chunk)
            update = self._model.evolve(state, at_rest, now - self._aged[chunk])
            self._store(chunk, state | update, update)
            self._aged[chunk] = now

    def _gather(self, cells: Indices) -> Cells:
        return {name: values[cells] for name, values in self._cells.items()}

    def _store(self, cells: Indices, state: Cells, changed: Iterable[str]) -> None:
        for name in changed:
            self._cells[name][cells] = state[name]
        volts = self._read_voltage
        at = Stimulus(volts, 0.0, self.temperature)
        white, flicker = read_variance(self._model, state, at, self._read_time)
        self._conductance[cells] = self._model.current(state, at) / volts
        self._white[cells] = np.sqrt(white) / abs(volts)
        self._flicker[cells] = np.sqrt(flicker) / abs(volts)
        pairs = cells >> 1
        self._weights[pairs] = self._conductance[2 * pairs] - self._conductance[2 * pairs + 1]


def _chunks(cells: Indices) -> list[Indices]:
    return [cells[first : first + _CHUNK] for first in range(0, len(cells), _CHUNK)]


def _rms(values: Singles) -> float:
    wide = values.astype(np.float64)  # squares of picosiemens underflow in single precision
    return math.sqrt(wide @ wide / len(wide))
