"""The entropy source that a Bayesian network draws on, and its calibration."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from instruments.bench import Bench
from instruments.core.roles import Entropy, Indices, Singles
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.posterior.weight_noise import NoiseSettings, WeightNoise
from labctl.learning.weights.array_weights import ArrayWeights
from procedures.arrays.calibration import NoiseCurve, measure_noise_curve
from procedures.entropy_sources import entropy_of, reuse_of

POOL = 20000  # captured samples kept for reuse at each voltage


def own_entropy(bench: Bench, weight_cells: int, pool: int) -> Entropy | None:
    """Behind a matrix, the source is the last cell, so it must hold no weight."""
    if bench.layout.array and weight_cells >= bench.array.size:
        return None
    return entropy_of(bench, pool or None)


class SpareCell:
    """A probed source on a matrix bench: the relays are set for the array's last cell."""

    def __init__(self, bench: Bench, entropy: Entropy) -> None:
        self.size, self.voltage_range = entropy.size, entropy.voltage_range
        self.selected = partial(bench.selecting, bench.array.size - 1)
        self._entropy = entropy

    def sample(self, sources: Indices, voltage: float, rounds: int) -> Singles:
        with self.selected():
            return self._entropy.sample(sources, voltage, rounds)


class NoiseSource:
    """The bench's `own` source, or else that of the simulated bench beside it.

    Its curve is measured, unless `saved` holds what `state` gave.
    """

    def __init__(
        self, bench: Bench, own: Entropy | None, weights: ArrayWeights, saved: State
    ) -> None:
        self._origin = "the bench's own" if own else "simulated, as the bench has none"
        self._source = source = own or weights.companion_bench().entropy
        spare = SpareCell(bench, source) if own and bench.layout.array else None
        with spare.selected() if spare else nullcontext():
            self.curve = (
                NoiseCurve(**part_of(saved, "curve")) if saved else measure_noise_curve(source)
            )
        self.entropy: Entropy = spare or source

    @property
    def description(self) -> str:
        return f"{self._origin}; {reuse_of(self._source)}"

    def noises(
        self,
        weights: ArrayWeights,
        settings: Sequence[NoiseSettings],
        entropy: Entropy | None = None,
    ) -> list[WeightNoise]:
        """One for each layer, from this source or from another that follows its curve."""
        return [
            WeightNoise(entropy or self.entropy, self.curve, matrix.scale, each)
            for matrix, each in zip(weights.matrices, settings, strict=True)
        ]

    def state(self) -> State:
        return as_part("curve", self.curve._asdict())
