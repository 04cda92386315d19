"""The settings, readings and buffers of a 2600's channel, under the names that its Lua uses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import ScpiError
from simulated_backends.emulators.source_meters.channel import (
    Hardware,
    Leads,
    MeterChannel,
    Setup,
    covering,
)
from simulated_backends.emulators.source_meters.timeline import Work

_HARDWARE = Hardware((0.2, 2, 20, 200), [*(10.0**n for n in range(-9, 1)), 1.5], 0.1e-3)
_OVERFLOW = 9.91e37
_INTERLOCK, _TOO_BIG, _TOO_SMALL, _BEYOND_RANGE = 802, 1101, 1102, 5005
_INTERLOCKED_ABOVE = 20.2
_AUTO_DELAY = 0.1e-3
_BUFFER_SIZE = 60_000

# The default, the least and the most.
_SETTINGS: dict[str, tuple[float, float, float]] = {
    "source.func": (1, 0, 1),
    "source.output": (0, 0, 1),
    "source.offmode": (0, 0, 2),
    "source.offlimiti": (1e-3, 1e-10, 1.5),
    "source.levelv": (0, -202, 202),
    "source.leveli": (0, -1.515, 1.515),
    "source.limitv": (20, 0.02, 200),
    "source.limiti": (0.1, 1e-10, 1.5),
    **{f"{side}.rangev": (0.2, -202, 202) for side in ("source", "measure")},
    **{f"{side}.rangei": (1e-9, -1.515, 1.515) for side in ("source", "measure")},
    **{f"{side}.autorange{unit}": (1, 0, 1) for side in ("source", "measure") for unit in "iv"},
    "measure.nplc": (1, 0.001, 25),
    "measure.autozero": (2, 0, 2),
    "measure.delay": (-1, -1, 1e4),
    "measure.count": (1, 1, _BUFFER_SIZE),
    "measure.interval": (0, 0, 1),
    "sense": (0, 0, 1),
    **{f"nvbuffer{n}.appendmode": (0, 0, 1) for n in (1, 2)},
}
_CONSTANTS = {
    0: "OUTPUT_DCAMPS OUTPUT_OFF OUTPUT_NORMAL AUTORANGE_OFF AUTOZERO_OFF SENSE_LOCAL DELAY_OFF",
    1: "OUTPUT_DCVOLTS OUTPUT_ON OUTPUT_ZERO AUTORANGE_ON AUTOZERO_ONCE SENSE_REMOTE",
    2: "OUTPUT_HIGH_Z AUTOZERO_AUTO",
    -1: "DELAY_AUTO",
}


class Attribute(NamedTuple):
    get: Callable[[], object]
    put: Callable[[float], None] | None = None


class TspChannel:
    def __init__(
        self,
        circuit: Circuit,
        port: str,
        leads: Leads,
        rng: np.random.Generator,
        interlock_open: Callable[[], bool],
    ) -> None:
        self.settings: dict[str, float] = {}
        self.buffers: dict[str, list[float]] = {"nvbuffer1": [], "nvbuffer2": []}
        self.condition = Attribute(self._condition)
        self._meter = MeterChannel(circuit, port, _HARDWARE, leads, rng, self.setup)
        self._interlock_open = interlock_open
        self.reset()

    def names(self) -> dict[str, Any]:
        names: dict[str, Any] = {
            key: Attribute(partial(self.settings.get, key), partial(self._change, key))
            for key in _SETTINGS
        }
        names |= {name: value for value, each in _CONSTANTS.items() for name in each.split()}
        for name, readings in self.buffers.items():
            names[f"{name}.clear"] = readings.clear
            names[f"{name}.n"] = Attribute(readings.__len__)
            names[f"{name}.readings.n"] = Attribute(readings.__len__)
        compliance = Attribute(self._meter.is_limited)
        return names | {"source.compliance": compliance, "reset": self.reset, "abort": lambda: None}

    def reset(self) -> None:
        self.settings |= {key: default for key, (default, _, _) in _SETTINGS.items()}
        self._meter.apply()

    def setup(self) -> Setup:
        settings, volts = self.settings, bool(self.settings["source.func"])
        off_limits = settings["source.offlimiti"], settings["source.limiti"], None
        return Setup(
            volts,
            settings["source.levelv" if volts else "source.leveli"],
            settings["source.limiti" if volts else "source.limitv"],
            bool(settings["source.output"]),
            off_limits[int(settings["source.offmode"])],
            bool(settings["sense"]),
            False,
            None if settings["measure.autorangei"] else settings["measure.rangei"],
            settings["measure.nplc"],
            settings["measure.autozero"] == 2,
        )

    def measure(self, what: str, buffers: list[list[float]]) -> Work[tuple[float, ...]]:
        """`what` is i, v, r or iv. Each quantity is also stored, if it has a buffer."""
        settings, samples = self.settings, []
        if delay := settings["measure.delay"]:
            yield delay if delay > 0 else _AUTO_DELAY
        samples.append((yield from self._meter.read()))
        wait = max(settings["measure.interval"] - self._meter.reading_time(), 0.0)
        yield from self._meter.read_often(int(settings["measure.count"]) - 1, wait, samples.append)
        rows = [{"i": s.current, "v": s.voltage, "r": s.voltage / s.current} for s in samples]
        columns = [[_OVERFLOW if math.isinf(row[q]) else row[q] for row in rows] for q in what]
        for buffer, column in zip(buffers, columns, strict=False):
            own = (name for name, each in self.buffers.items() if each is buffer)
            appends = any(settings[f"{name}.appendmode"] for name in own)
            buffer[len(buffer) * appends :] = column
            del buffer[_BUFFER_SIZE:]
        return tuple(column[-1] for column in columns)

    def _condition(self) -> int:
        return self._meter.is_limited() * (2 if self.settings["source.func"] else 1)

    def _change(self, key: str, value: float) -> None:
        settings, (_, least, most) = self.settings, _SETTINGS[key]
        if not least <= value <= most:
            raise ScpiError(_TOO_SMALL if value < least else _TOO_BIG)
        after = settings | {key: value}
        level = abs(after["source.levelv"])
        if self._interlock_open() and after["source.output"] and level > _INTERLOCKED_ABOVE:
            raise ScpiError(_INTERLOCK)
        is_fixed = key == "source.levelv" and not settings["source.autorangev"]
        if is_fixed and level > 1.01 * settings["source.rangev"]:
            raise ScpiError(_BEYOND_RANGE)
        if ".range" in key:
            ranges = _HARDWARE.voltage_ranges if key.endswith("v") else _HARDWARE.current_ranges
            value = covering(ranges, value * 1.04)  # its ranges reach only 1 % beyond their name
            settings[key.replace(".range", ".autorange")] = 0
        settings[key] = value
        self._meter.apply()
