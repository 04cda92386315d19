"""The commands that the 2400 and the 2450 have in common."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import (
    CONFLICT,
    SURPLUS,
    Answer,
    Parser,
    ScpiEmulator,
    ScpiError,
    choice,
    number,
    quoted,
    switch,
)
from simulated_backends.emulators.source_meters.channel import (
    INTERLOCKED_ABOVE,
    OVER_RANGE,
    Hardware,
    Leads,
    MeterChannel,
    Sample,
    Setup,
    covering,
)
from simulated_backends.emulators.source_meters.timeline import Timeline, Work

QUANTITIES = {"VOLT": "VOLTage", "CURR": "CURRent"}
MESSAGE_TIME = 1e-3
LONGEST_LIST = 2500

_VALUES_IN_A_LINE = 100
_INTERLOCK = 802
_OFF_MODES = ("NORMal", "ZERO", "HIMPedance", "GUARd")
_SENSED = choice("VOLTage", "CURRent", "RESistance")


def sensed(text: str) -> str:
    return _SENSED(quoted(text).upper().removesuffix(":DC"))


class ScpiMeterEmulator(ScpiEmulator):
    """`after_list` is what the output does when a list ends, which no source settles: it may
    `hold` the last level, go back to the `bias` that is set, or turn `off`."""

    hardware: ClassVar[Hardware]
    port: ClassVar[str]
    show: ClassVar[Callable[[float], str]]

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        leads: Leads,
        after_list: str,
    ) -> None:
        super().__init__(clock)
        self.interlock_open = False
        self.timeline = Timeline(circuit, clock)
        self.channel = MeterChannel(circuit, self.port, self.hardware, leads, rng, self.setup)
        self.lists: dict[str, list[float]] = {}
        self._after_list = after_list
        self.option("source", "SOURce:FUNCtion:[MODE]", "VOLT", choice(*QUANTITIES.values()))
        self.option("output", "OUTPut:[STATe]", 0, switch)
        self.option("terminals", "ROUTe:TERMinals", "FRON", choice("FRONt", "REAR"))
        self.off_mode = choice(*_OFF_MODES)
        for key, word in QUANTITIES.items():
            self._declare(key, word)
        self.option("RES cycles", "[SENSe]:RESistance:NPLCycles", 1.0, number(0.01, 10))
        self.option("RES auto", "[SENSe]:RESistance:RANGe:AUTO", 1, switch)
        self.on("SYSTem:LFRequency?", lambda: f"{leads.line_frequency:g}")
        self.on("SYSTem:ERRor:NEXT?", self.error_reply)
        self.on("SYSTem:ERRor?", self.error_reply)
        self.on("SYSTem:BEEPer:[IMMediate]", lambda *_: None, number(), number())
        self.on("STATus:PRESet", lambda: None)
        self.on("ABORt", self.timeline.abort)

    @property
    def outputs_on(self) -> bool:
        self.timeline.catch_up()
        return bool(self.settings["output"])

    def option(self, key: str, header: str, default: Any, parse: Parser) -> None:
        self.settings[key] = self.defaults[key] = default
        self.on(header, partial(self.change, key), parse)
        self.on(f"{header}?", lambda: self._shown(self.settings[key]))

    def write(self, data: bytes) -> None:
        self.clock.wait(MESSAGE_TIME)
        self.timeline.catch_up()
        super().write(data)

    def execute(self, line: str) -> Iterator[Answer]:
        return super().execute(line.replace(":*", "*"))  # as some clients write it

    def change(self, key: str, value: Any) -> None:
        settings = self.settings
        if self.timeline.busy:
            raise ScpiError(CONFLICT)
        if key in ("VOLT level", "output"):
            level, on = ({**settings, key: value}[name] for name in ("VOLT level", "output"))
            self.check_interlock([level] * on)
        if key.endswith(" range"):
            settings[key.replace("range", "auto")] = 0
        if key.endswith((" level", "output")):
            self.channel.listed = None
        if key.endswith(("terminals", "four-wire")) and value != settings[key]:
            settings["output"] = 0
        settings[key] = value
        self.channel.apply()

    def check_interlock(self, levels: Sequence[float]) -> None:
        if self.interlock_open and max(map(abs, levels), default=0) > INTERLOCKED_ABOVE:
            raise ScpiError(_INTERLOCK)

    def reset(self) -> None:
        self.timeline.abort()
        super().reset()
        self.lists = {}
        self.channel.step_to(None)

    def finish(self) -> None:
        self.timeline.finish()

    def setup(self) -> Setup:
        settings, source = self.settings, self.settings["source"]
        fixed = None if settings["CURR auto"] else settings["CURR range"]
        limit = settings["CURR limit" if source == "VOLT" else "VOLT limit"]
        four_wire, auto_zero, off_mode = self.modes()
        off_limit = {"NORM": 0.005 * settings["CURR source range"], "ZERO": settings["CURR limit"]}
        return Setup(
            source == "VOLT",
            settings[f"{source} level"],
            limit,
            bool(settings["output"]),
            off_limit.get(off_mode),
            four_wire,
            settings["terminals"] == "REAR",
            fixed,
            settings[f"{self.measured()} cycles"],
            auto_zero,
        )

    def stepping(
        self,
        levels: Sequence[float],
        count: int,
        delay: float,
        stop: bool,
        keep: Callable[[Sample], object],
    ) -> Work[None]:
        """`count` steps through the levels, round and round. An abort leaves the level on."""
        channel = self.channel
        if len(set(levels)) == 1 and not stop:
            channel.step_to(levels[0])
            yield from channel.read_often(count, delay, keep)
        else:
            for step in range(count):
                channel.step_to(levels[step % len(levels)])
                if delay:
                    yield delay
                keep(sample := (yield from channel.read()))
                if stop and sample.limited:
                    break
        if self._after_list == "off":
            self.settings["output"] = 0
        if self._after_list != "hold":
            channel.step_to(None)

    def _declare(self, key: str, word: str) -> None:
        hardware = self.hardware
        ranges = hardware.voltage_ranges if key == "VOLT" else hardware.current_ranges
        value = number(-ranges[-1] * OVER_RANGE, ranges[-1] * OVER_RANGE)
        usual = covering(ranges, 20 if key == "VOLT" else 1e-4)

        def full_scale(text: str) -> float:
            return covering(ranges, value(text))

        self.option(f"{key} level", f"SOURce:{word}:[LEVel]:[IMMediate]:[AMPLitude]", 0.0, value)
        self.option(f"{key} source range", f"SOURce:{word}:RANGe", usual, full_scale)
        self.option(f"{key} source auto", f"SOURce:{word}:RANGe:AUTO", 1, switch)
        self.option(f"{key} range", f"[SENSe]:{word}:[DC]:RANGe:[UPPer]", usual, full_scale)
        self.option(f"{key} auto", f"[SENSe]:{word}:[DC]:RANGe:AUTO", 1, switch)
        self.option(f"{key} cycles", f"[SENSe]:{word}:[DC]:NPLCycles", 1.0, number(0.01, 10))
        values, optional = [value] * _VALUES_IN_A_LINE, _VALUES_IN_A_LINE - 1
        for header, appends in ((word, False), (f"{word}:APPend", True)):
            load = partial(self._load, key, appends)
            self.on(f"SOURce:LIST:{header}", load, *values, optional=optional)
        self.on(f"SOURce:LIST:{word}:POINts?", lambda: str(len(self.lists.get(key, ()))))

    def _load(self, key: str, appends: bool, *values: float) -> None:
        levels = [*(self.lists.get(key, ()) if appends else ()), *values]
        if len(levels) > LONGEST_LIST:
            raise ScpiError(SURPLUS)
        self.lists[key] = levels

    def _shown(self, value: object) -> str:
        return type(self).show(value) if isinstance(value, float) else str(value)

    # What a model supplies.

    def modes(self) -> tuple[bool, bool, str]:
        """Four-wire sensing, auto zero, and the state of an output that is off."""
        raise NotImplementedError

    def measured(self) -> str:
        raise NotImplementedError

    def error_reply(self) -> str:
        raise NotImplementedError
