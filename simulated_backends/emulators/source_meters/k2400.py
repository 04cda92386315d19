"""A Keithley 2400. While it runs a list, other commands wait in its input queue."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import (
    CONFLICT,
    NO_DATA,
    Answer,
    ScpiError,
    choice,
    integer,
    number,
    split,
    switch,
)
from simulated_backends.emulators.source_meters.channel import Hardware, Leads, Sample, covering
from simulated_backends.emulators.source_meters.scpi_meter import (
    LONGEST_LIST,
    QUANTITIES,
    ScpiMeterEmulator,
    sensed,
)
from simulated_backends.emulators.source_meters.timeline import Work

_ELEMENTS = ("VOLTage", "CURRent", "RESistance", "TIME", "STATus")
_ORDER = ("VOLT", "CURR", "RES", "TIME", "STAT")
_OVERFLOW, _NO_VALUE = 9.9e37, 9.91e37
_STORAGE_ACTIVE, _OUTPUT_OFF, _BEYOND_COMPLIANCE = 800, 803, 824
_BUFFER_FULL = 512
_TICK = 1 / 1024
_AUTO_DELAY = 1e-3
_HEARD_AT_ONCE = re.compile(r":?(ABORT?|\*RST|\*TRG)", re.IGNORECASE)
_MUST_WAIT = re.compile(r"\?|INIT|\*WAI|\*RST|ABOR", re.IGNORECASE)

Row = dict[str, float]


class Keithley2400Emulator(ScpiMeterEmulator):
    identity = "KEITHLEY INSTRUMENTS INC.,MODEL 2400,SIMULATED,C30   Mar 17 2006 09:29:29/A02  /K/J"
    hardware = Hardware((0.2, 2, 20, 200), [10.0**n for n in range(-6, 1)], 0.8e-3, True)
    port = "k2400.smu1"
    show = "{:+.6E}".format

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        leads: Leads,
        after_list: str = "hold",
    ) -> None:
        super().__init__(circuit, clock, rng, leads, after_list)
        self._latest: list[Row] = []
        self._stored: list[Row] = []
        self._waiting: list[str] = []
        self._masks = {"service": 0, "measurement": 0}
        self.defaults |= {"functions": ("CURR",), "elements": _ORDER}
        count, delay = integer(1, LONGEST_LIST), number(0, 999.9999)
        for key, header, default, parse in (
            ("CURR limit", "[SENSe]:CURRent:[DC]:PROTection:[LEVel]", 105e-6, number(1e-9, 1.05)),
            ("VOLT limit", "[SENSe]:VOLTage:[DC]:PROTection:[LEVel]", 21.0, number(2e-4, 210)),
            ("concurrent", "[SENSe]:FUNCtion:CONCurrent", 1, switch),
            ("ohms", "[SENSe]:RESistance:MODE", "MAN", choice("MANual")),
            ("four-wire", "SYSTem:RSENse", 0, switch),
            ("zero", "SYSTem:AZERo:[STATe]", 1, lambda text: text != "ONCE" and switch(text)),
            ("off mode", "OUTPut:SMODe", "NORM", self.off_mode),
            ("display", "DISPlay:ENABle", 1, switch),
            ("delay", "SOURce:DELay", 0.0, delay),
            ("auto delay", "SOURce:DELay:AUTO", 1, switch),
            ("trigger delay", "TRIGger:DELay", 0.0, delay),
            ("count", "TRIGger:COUNt", 1, count),
            ("arm count", "ARM:COUNt", 1, count),
            ("trigger", "TRIGger:SOURce", "IMM", choice("IMMediate")),
            ("arm", "ARM:SOURce", "IMM", choice("IMMediate")),
            ("points", "SOURce:SWEep:POINts", 2500, integer(2, LONGEST_LIST)),
            ("spacing", "SOURce:SWEep:SPACing", "LIN", choice("LINear")),
            ("ranging", "SOURce:SWEep:RANGing", "BEST", choice("BEST", "AUTO", "FIXed")),
            ("abort", "SOURce:SWEep:CABort", "NEV", choice("NEVer", "EARLy", "LATE")),
            ("format", "FORMat:[DATA]", "ASC", choice("ASCii")),
            ("size", "TRACe:POINts", 100, count),
            ("feed", "TRACe:FEED", "SENS", choice("SENSe")),
            ("storing", "TRACe:FEED:CONTrol", "NEV", choice("NEXT", "NEVer")),
        ):
            self.option(key, header, default, parse)
        for key, word in QUANTITIES.items():
            self.option(
                f"{key} mode", f"SOURce:{word}:MODE", "FIX", choice("FIXed", "LIST", "SWEep")
            )
            self.option(f"{key} start", f"SOURce:{word}:STARt", 0.0, number(-210, 210))
            self.option(f"{key} stop", f"SOURce:{word}:STOP", 0.0, number(-210, 210))
        for key, word in (*QUANTITIES.items(), ("RES", "RESistance")):
            self.on(f"MEASure:{word}:[DC]?", partial(self._measure, key))
        self.on("[SENSe]:FUNCtion:[ON]", self._sense, *[sensed] * 3, optional=2)
        self.on("[SENSe]:FUNCtion:[ON]:ALL", lambda: self._sense(*_ORDER[:3]))
        self.on("[SENSe]:FUNCtion:[ON]?", self._functions)
        self.on("FORMat:ELEMents", self._choose, *[choice(*_ELEMENTS)] * 5, optional=4)
        self.on("FORMat:ELEMents?", lambda: ",".join(self.settings["elements"]))
        self.on("INITiate:[IMMediate]", self._initiate)
        self.on("MEASure?", self._measure)
        self.on("READ?", self._read)
        self.on("FETCh?", lambda: self._rows(self._latest))
        self.on("TRACe:DATA?", lambda: self._rows(self._stored, from_first=True))
        self.on("TRACe:CLEar", self._stored.clear)
        self.on("TRACe:POINts:ACTual?", lambda: str(len(self._stored)))
        self.on("*SRE", partial(self._masks.__setitem__, "service"), integer(0, 255))
        mask = partial(self._masks.__setitem__, "measurement")
        self.on("STATus:MEASurement:ENABle", mask, integer(0, 65535))
        self.reset()

    def execute(self, line: str) -> Iterator[Answer]:
        if self.timeline.busy and not _HEARD_AT_ONCE.fullmatch(line):
            if not _MUST_WAIT.search(line):
                self._waiting.append(line)
                return
            self.finish()
        units = list(filter(None, split(line, ";")))
        for done, answer in enumerate(super().execute(line), 1):
            yield answer
            if done < len(units):
                self.finish()

    def change(self, key: str, value: Any) -> None:
        settings, ranges = self.settings, self.hardware.current_ranges
        if key == "size" and settings["storing"] == "NEXT":
            raise ScpiError(_STORAGE_ACTIVE)
        if key == "CURR range" and value > covering(ranges, settings["CURR limit"]):
            raise ScpiError(_BEYOND_COMPLIANCE)
        if key == "CURR limit":
            settings["CURR range"] = min(settings["CURR range"], covering(ranges, value))
        if key == "delay":
            settings["auto delay"] = 0
        super().change(key, int(value) if key == "zero" else value)

    def clear(self) -> None:
        self.timeline.catch_up()
        self._waiting.clear()
        self.timeline.abort()
        super().clear()

    def status_byte(self) -> int:
        self.timeline.catch_up()
        is_full = len(self._stored) >= self.settings["size"]
        byte = super().status_byte() | bool(is_full and self._masks["measurement"] & _BUFFER_FULL)
        return byte | 64 * bool(byte & self._masks["service"])

    def modes(self) -> tuple[bool, bool, str]:
        return self.settings["four-wire"], self.settings["zero"], self.settings["off mode"]

    def measured(self) -> str:
        return str(self.settings["functions"][-1])

    def error_reply(self) -> str:
        return '{},"{}"'.format(*self.next_error())

    def _sense(self, *functions: str) -> None:
        kept = self.settings["functions"] if self.settings["concurrent"] else ()
        self.settings["functions"] = (*(each for each in kept if each not in functions), *functions)

    def _functions(self) -> str:
        on = (each for each in _ORDER if each in self.settings["functions"])
        return ",".join('"RES"' if each == "RES" else f'"{each}:DC"' for each in on)

    def _choose(self, *elements: str) -> None:
        self.settings["elements"] = tuple(each for each in _ORDER if each in elements)

    def _measure(self, function: str | None = None) -> str:
        if function:
            self._sense(function)
        self.change("output", 1)
        return self._read()

    def _read(self) -> str:
        self._initiate()
        self.finish()
        return self._rows(self._latest)

    def _initiate(self) -> None:
        settings, source = self.settings, self.settings["source"]
        count = settings["count"] * settings["arm count"]
        swept = np.linspace(
            *(settings[key] for key in (f"{source} start", f"{source} stop", "points"))
        )
        listed = {"SWE": swept.tolist(), "LIST": self.lists.get(source, [])}
        levels = listed.get(settings[f"{source} mode"], [settings[f"{source} level"]])
        if not settings["output"]:
            raise ScpiError(_OUTPUT_OFF)
        if count > LONGEST_LIST or not levels:
            raise ScpiError(CONFLICT)
        self.check_interlock(levels)
        self._latest = []
        self.timeline.start(self._run(levels, count))

    def _run(self, levels: list[float], count: int) -> Work[None]:
        settings = self.settings
        delay = settings["trigger delay"] + settings["delay"] + _AUTO_DELAY * settings["auto delay"]
        stop = settings["abort"] != "NEV" and settings[f"{settings['source']} mode"] != "FIX"
        yield from self.stepping(levels, count, delay, stop, self._keep)
        self.timeline.then(self._take_up_waiting)

    def _take_up_waiting(self) -> None:
        while self._waiting:
            try:
                list(self.execute(self._waiting.pop(0)))
            except ScpiError as rejected:
                self.queue_error(rejected.code)

    def _keep(self, sample: Sample) -> None:
        settings, source = self.settings, self.settings["source"]
        functions = settings["functions"]
        values = {"VOLT": sample.voltage, "CURR": sample.current}
        row = {
            key: value if key in functions or "RES" in functions else _NO_VALUE
            for key, value in values.items()
        }
        if source not in functions:
            row[source] = self.channel.level
        row["RES"] = sample.voltage / sample.current if "RES" in functions else _NO_VALUE
        bits = {
            0: math.isinf(sample.current),
            2: settings["terminals"] == "FRON",
            3: sample.limited,
            **{11 + place: each in functions for place, each in enumerate(_ORDER[:3])},
            14 if source == "VOLT" else 15: True,
            16: sample.clamped,
            22: settings["four-wire"],
        }
        row["STAT"] = sum(1 << bit for bit, is_set in bits.items() if is_set)
        row["TIME"] = sample.time // _TICK * _TICK
        self._latest.append(row)
        if settings["storing"] == "NEXT" and len(self._stored) < settings["size"]:
            self._stored.append(row)
        if len(self._stored) >= settings["size"]:
            settings["storing"] = "NEV"

    def _rows(self, rows: list[Row], from_first: bool = False) -> str:
        if not rows:
            raise ScpiError(NO_DATA)
        origin = {"TIME": rows[0]["TIME"] * from_first}
        values = (
            row[key] - origin.get(key, 0) for row in rows for key in self.settings["elements"]
        )
        return ",".join(f"{_OVERFLOW if math.isinf(each) else each:+.6E}" for each in values)
