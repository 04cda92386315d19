"""A Keithley 2450 in its own SCPI. It answers questions while a sweep runs."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import (
    CONFLICT,
    ILLEGAL_VALUE,
    NO_DATA,
    OUT_OF_RANGE,
    ScpiError,
    choice,
    integer,
    number,
    quoted,
    switch,
)
from simulated_backends.emulators.source_meters.channel import Hardware, Leads, Sample
from simulated_backends.emulators.source_meters.scpi_meter import (
    QUANTITIES,
    ScpiMeterEmulator,
    sensed,
)
from simulated_backends.emulators.source_meters.timeline import Work

_DEFAULT = "defbuffer1"
_BUFFER_SIZE = 100_000
_OVERFLOW = 9.9e37
_AUTO_DELAY = 1e-3
_ELEMENT = choice("READing", "SOURce", "RELative", "STATus", "SOURSTATus")


class _Buffer(NamedTuple):
    size: int
    rows: list[dict[str, float]]


class _Sweep(NamedTuple):
    levels: list[float]
    steps: int
    delay: float
    stop: bool
    buffer: str


def _sweep_delay(text: str) -> float:
    if (delay := number(-1, 1e4)(text)) not in (-1, 0) and delay < 50e-6:
        raise ScpiError(OUT_OF_RANGE)
    return _AUTO_DELAY if delay == -1 else delay


class Keithley2450Emulator(ScpiMeterEmulator):
    identity = "KEITHLEY INSTRUMENTS,MODEL 2450,SIMULATED,1.7.3c"
    hardware = Hardware((0.02, 0.2, 2, 20, 200), [10.0**n for n in range(-8, 1)], 0.8e-3)
    port = "k2450.smu1"
    show = "{:.6E}".format

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        leads: Leads,
        after_list: str = "off",
    ) -> None:
        super().__init__(circuit, clock, rng, leads, after_list)
        self.language = "SCPI"
        self._buffers: dict[str, _Buffer] = {}
        self._sweep: _Sweep | None = None
        self.option("CURR limit", "SOURce:VOLTage:ILIMit:[LEVel]", 105e-6, number(1e-9, 1.05))
        self.option("VOLT limit", "SOURce:CURRent:VLIMit:[LEVel]", 21.0, number(0.02, 210))
        self.option("count", "[SENSe]:COUNt", 1, integer(1, 300_000))
        self.option("function", "[SENSe]:FUNCtion:[ON]", "CURR", sensed)
        self.on("[SENSe]:FUNCtion:[ON]?", self._function)
        for key, word in (*QUANTITIES.items(), ("RES", "RESistance")):
            self.option(f"{key} four-wire", f"[SENSe]:{word}:RSENse", 0, switch)
            self.option(f"{key} zero", f"[SENSe]:{word}:AZERo:[STATe]", 1, switch)
        count, level = integer(1, 268_435_455), number(-210, 210)
        for key, word in QUANTITIES.items():
            self.option(f"{key} off mode", f"OUTPut:{word}:SMODe", "NORM", self.off_mode)
            self.option(f"{key} delay", f"SOURce:{word}:DELay", 0.0, number(0, 1e4))
            self.option(f"{key} auto delay", f"SOURce:{word}:DELay:AUTO", 1, switch)
            self.option(f"{key} read back", f"SOURce:{word}:READ:BACK", 1, switch)
            listed = integer(1, 2500), _sweep_delay, count, switch, quoted
            self.on(f"SOURce:SWEep:{word}:LIST", partial(self._list, key), *listed, optional=4)
            ranging = choice("AUTO", "BEST", "FIXed")
            linear = level, level, integer(2, 1e6), _sweep_delay, count, ranging, switch, switch
            self.on(f"SOURce:SWEep:{word}:LINear", self._linear, *linear, quoted, optional=6)
        for header in ("VOLTage:ILIMit", "CURRent:VLIMit"):
            self.on(f"SOURce:{header}:[LEVel]:TRIPped?", lambda: f"{self.channel.is_limited():d}")
        elements, place = [_ELEMENT] * 5, integer(1, 1e7)
        self.on("*LANG?", lambda: self.language)
        self.on("[SENSe]:AZERo:ONCE", lambda: None)
        self.on("INITiate:[IMMediate]", self._initiate)
        self.on("TRIGger:STATe?", self._state)
        for header in ("READ?", "MEASure?"):
            self.on(header, self._read, quoted, *elements, optional=6)
        self.on("FETCh?", self._fetch, quoted, *elements, optional=6)
        self.on("TRACe:TRIGger", self._take, quoted, optional=1)
        self.on("TRACe:DATA?", self._data, place, place, quoted, *elements, optional=6)
        self.on("TRACe:MAKE", self._make, quoted, place, str, optional=1)
        self.on("TRACe:DELete", self._delete, quoted)
        self.on("TRACe:POINts", self._resize, place, quoted, optional=1)
        self.on("TRACe:POINts?", lambda *name: str(self._buffer(*name).size), quoted, optional=1)
        self.on("TRACe:CLEar", lambda *name: self._buffer(*name).rows.clear(), quoted, optional=1)
        self.on(
            "TRACe:ACTual?", lambda *name: str(len(self._buffer(*name).rows)), quoted, optional=1
        )
        for header in ("STATus:CLEar", "SYSTem:CLEar"):
            self.on(header, self.clear_status)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._buffers = {name: _Buffer(_BUFFER_SIZE, []) for name in (_DEFAULT, "defbuffer2")}
        self._sweep = None

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        if key in ("VOLT delay", "CURR delay"):
            self.settings[key.replace("delay", "auto delay")] = 0

    def modes(self) -> tuple[bool, bool, str]:
        settings, function = self.settings, self.measured()
        off_mode = settings[f"{settings['source']} off mode"]
        return settings[f"{function} four-wire"], settings[f"{function} zero"], off_mode

    def measured(self) -> str:
        return str(self.settings["function"])

    def error_reply(self) -> str:
        code, text = self.next_error()
        return f'{code},"{text};{"1;2000/01/01 00:00:00.000" if code else "0;0 0"}"'

    def _function(self) -> str:
        return '"RES"' if self.measured() == "RES" else f'"{self.measured()}:DC"'

    def _state(self) -> str:
        state = "RUNNING" if self.timeline.busy else "IDLE" if self._sweep else "EMPTY"
        return f"{state};{state};0"

    def _list(
        self,
        key: str,
        first: int,
        delay: float = 0.0,
        count: int = 1,
        stop: int = 1,
        buffer: str = _DEFAULT,
    ) -> None:
        if not (levels := self.lists.get(key, [])[first - 1 :]):
            raise ScpiError(CONFLICT)
        self._buffer(buffer)
        self._sweep = _Sweep(levels, count * len(levels), delay, bool(stop), buffer)

    def _linear(
        self,
        start: float,
        end: float,
        points: int,
        delay: float = _AUTO_DELAY,
        count: int = 1,
        _ranging: str = "BEST",
        stop: int = 1,
        dual: int = 0,
        buffer: str = _DEFAULT,
    ) -> None:
        levels = np.linspace(start, end, points).tolist()
        levels += levels[::-1] * dual
        self._buffer(buffer)
        self._sweep = _Sweep(levels, count * len(levels), delay, bool(stop), buffer)

    def _initiate(self) -> None:
        if not (sweep := self._sweep) or self.timeline.busy:
            raise ScpiError(CONFLICT)
        self.check_interlock(sweep.levels)
        buffer = self._buffer(sweep.buffer)
        buffer.rows.clear()
        self.settings["output"] = 1
        delay, keep = sweep.delay + self._source_delay(), partial(self._keep, buffer)
        self.timeline.start(self.stepping(sweep.levels, sweep.steps, delay, sweep.stop, keep))

    def _source_delay(self) -> float:
        source = self.settings["source"]
        automatic = self.settings[f"{source} auto delay"]
        return _AUTO_DELAY if automatic else float(self.settings[f"{source} delay"])

    def _take(self, name: str = _DEFAULT) -> None:
        def readings() -> Work[None]:
            for _ in range(self.settings["count"]):
                self._keep(buffer, (yield from self.channel.read()))

        if self.timeline.busy:
            raise ScpiError(CONFLICT)
        buffer = self._buffer(name)
        self.timeline.start(readings())
        self.finish()

    def _keep(self, buffer: _Buffer, sample: Sample) -> None:
        settings, source = self.settings, self.settings["source"]
        values = {"VOLT": sample.voltage, "CURR": sample.current}
        values["RES"] = sample.voltage / sample.current
        read_back = settings[f"{source} read back"]
        bits = {8: read_back, 32: sample.limited, 64: self.modes()[0], 128: settings["output"]}
        row = {
            "READ": values[self.measured()],
            "SOUR": values[source] if read_back else self.channel.level,
            "REL": sample.time,
            "STAT": 8 * (settings["terminals"] == "FRON"),
            "SOURSTAT": sum(bit for bit, is_set in bits.items() if is_set),
        }
        buffer.rows.append(row)
        del buffer.rows[: -buffer.size]

    def _read(self, name: str = _DEFAULT, *elements: str) -> str:
        self._take(name)
        return self._fetch(name, *elements)

    def _fetch(self, name: str = _DEFAULT, *elements: str) -> str:
        if not (last := len(self._buffer(name).rows)):
            raise ScpiError(NO_DATA)
        return self._data(last, last, name, *elements)

    def _data(self, first: int, last: int, name: str = _DEFAULT, *elements: str) -> str:
        if not first <= last <= len(rows := self._buffer(name).rows):
            raise ScpiError(OUT_OF_RANGE)

        def shown(element: str, value: float) -> str:
            if element == "REL":
                return f"{value - rows[0]['REL']:.6f}"
            if element.endswith("STAT"):
                return str(value)
            return f"{_OVERFLOW if math.isinf(value) else value:.6E}"

        chosen = elements or ("READ",)
        return ",".join(shown(each, row[each]) for row in rows[first - 1 : last] for each in chosen)

    def _buffer(self, name: str = _DEFAULT) -> _Buffer:
        if name not in self._buffers:
            raise ScpiError(ILLEGAL_VALUE)
        return self._buffers[name]

    def _make(self, name: str, size: int, _style: str = "") -> None:
        if name in self._buffers:
            raise ScpiError(CONFLICT)
        self._buffers[name] = _Buffer(size, [])

    def _resize(self, size: int, name: str = _DEFAULT) -> None:
        self._buffer(name)
        self._buffers[name] = _Buffer(size, [])

    def _delete(self, name: str) -> None:
        self._buffer(name)
        del self._buffers[name]
