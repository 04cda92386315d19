"""A simulated array whose device can be made better or worse than its preset."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

from pydantic import create_model

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec
from labctl.benches.bulk import BulkArray
from labctl.benches.connect import open_spec
from labctl.benches.presets import Preset
from labctl.twins.parameters import changed
from simulated_backends.devices.base import Cells, DeviceModel, Noise, Stimulus


class _ReadyPreset(Preset):
    ready: DeviceModel

    def build(self) -> DeviceModel:
        return self.ready


@cache
def _with_louder_reads(kind: type[DeviceModel]) -> type[DeviceModel]:
    """Each model has its own terms of noise, so it is their sum that is scaled."""

    def noise(self: Any, cells: Cells, at: Stimulus) -> Noise:
        white, flicker, trap = kind.noise(self, cells, at)
        return Noise(white * self.loudness**2, flicker * self.loudness**2, trap)

    louder = create_model(kind.__name__, __base__=kind, loudness=(float, 1.0))
    louder.noise = noise  # type: ignore[method-assign]
    return louder


@dataclass(frozen=True)
class Variant:
    spec: BenchSpec
    model: DeviceModel
    array: BulkArray
    after: float  # seconds from the last pulse to the test
    celsius: float | None  # meanwhile
    loudness: float = 1.0  # of read noise, against the model's own
    step: float = 1.0  # against what the profile's pulse does

    @classmethod
    def of(cls, spec: BenchSpec, after: float, celsius: float | None) -> Self:
        if not (spec.preset and (array := spec.file.bulk_array)):
            raise Refused(
                f"sensitivity changes a simulated device, and {spec.layout.name} is no simulated "
                "array. Give sim:array:PRESET. `labctl fit` makes a preset of your own device."
            )
        model = spec.preset.build()
        if array.stuck_fraction is not None:
            model = changed(model, {"stuck_fraction": array.stuck_fraction})
        return cls(spec, model, changed(array, {"stuck_fraction": None}), after, celsius)

    def having(self, parameters: dict[str, Any]) -> Self:
        return replace(self, model=changed(self.model, parameters))

    def open(self, cells: int, seed: int) -> Bench:
        """With few more columns than `cells` need, which is quicker. A crossbar keeps its size."""
        spec, array = self.spec, self.array
        if not array.crossbar:
            columns = math.ceil(cells / (array.rows * array.layers))
            array = changed(array, {"columns": min(columns, array.columns)})
        profile = spec.layout.profile
        if self.step > 1:  # a finer step is the update rule's to make
            ways = ("set.width", "reset.width")
            profile = changed(profile, {way: profile.need(way) * self.step for way in ways})
        values: dict[str, Any] = dict(self.model) | {"loudness": self.loudness}
        model = _with_louder_reads(type(self.model)).model_construct(**values)
        assert spec.preset
        varied = replace(
            spec,
            file=changed(spec.file, {"bulk_array": array}),
            layout=replace(spec.layout, profile=profile),
            preset=_ReadyPreset.model_construct(**dict(spec.preset), ready=model),
        )
        return open_spec(varied, seed)
