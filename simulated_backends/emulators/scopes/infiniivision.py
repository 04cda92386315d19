"""A Keysight InfiniiVision X-Series oscilloscope with a million points of memory."""

from functools import partial
from typing import Any

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier
from simulated_backends.emulators.scopes.base import (
    FrontEnd,
    ScopeAcquisition,
    ScopeEmulator,
    block,
)
from simulated_backends.emulators.scpi import (
    CONFLICT,
    OUT_OF_RANGE,
    ScpiError,
    choice,
    integer,
    number,
    quoted,
    switch,
)

_MEMORY, _MEASUREMENT_RECORD = 1_000_000, 62_500
_ALL_POINTS = 2**31 - 1
_FASTEST = 2e9
_CODES_PER_DIVISION = 256 / 10.3  # a real preamble has 51.5 V of codes for a screen of 40 V
_SHORT_MEMORY = "short-memory"  # 62,500 points, as when other traces share it
_NO_EXCESS = "no-excess"  # to ask for more points than it holds is an error, and changes nothing
_TIGHT_CODES = "tight-codes"  # the codes end at the edges of the screen
_MODES = {"NORM": "SAMPLE", "PEAK": "PEAK", "AVER": "AVERAGE", "HRES": "SMOOTH"}  # preamble order
_FORMATS = {"BYTE": 0, "WORD": 1, "ASC": 4}
_BEFORE_TRIGGER = {"LEFT": 0.1, "CENT": 0.5, "RIGH": 0.9}
_RUNNING = 8
_REAL = "{:+.8E}".format
_WHOLE = "{:+d}".format


class InfiniiVisionEmulator(ScopeEmulator):
    identity = "KEYSIGHT TECHNOLOGIES,DSO-X 2024A,SIMULATED,02.50.2019022736"
    known_variants = (_SHORT_MEMORY, _NO_EXCESS, _TIGHT_CODES)

    def __init__(
        self, amplifier: TransimpedanceAmplifier, clock: Clock, rng: np.random.Generator, wired: int
    ) -> None:
        super().__init__(amplifier, clock, rng, wired)
        self._unreported: ScopeAcquisition | None = None  # armed, but not yet seen through :AER?
        source = choice(*(f"CHANnel{n}" for n in self.numbers))
        for n in self.numbers:
            self._declare_channel(n)
        self.setting("TIMebase:MODE", "MAIN", choice("MAIN", "WINDow", "XY", "ROLL"))
        self.setting("TIMebase:REFerence", "CENT", choice("LEFT", "CENTer", "RIGHt"))
        self.setting("TIMebase:RANGe", 1e-3, number(), _REAL)
        self.setting("TIMebase:POSition", 0.0, number(-500, 500), _REAL)
        self._per_division("TIMebase", "TIM:RANG", 10)
        self.setting("ACQuire:TYPE", "NORM", choice("NORMal", "AVERage", "HRESolution", "PEAK"))
        self.setting("ACQuire:MODE", "RTIM", choice("RTIMe", "SEGMented"))
        self.setting("ACQuire:COUNt", 8, integer(2, 65536), _WHOLE)
        self.setting("TRIGger:MODE", "EDGE", choice("EDGE", "GLITch", "PATTern", "TV"))
        self.setting("TRIGger:SWEep", "AUTO", choice("AUTO", "NORMal"))
        self.setting("TRIGger:[EDGE]:SOURce", "CHAN1", source)
        self.setting("TRIGger:[EDGE]:LEVel", 0.0, number(), _REAL)
        self.setting("TRIGger:[EDGE]:SLOPe", "POS", choice("POSitive", "NEGative", "EITHer"))
        self.setting("WAVeform:SOURce", "CHAN1", source)
        self.setting("WAVeform:FORMat", "BYTE", choice("BYTE", "WORD", "ASCii"))
        self.setting("WAVeform:BYTeorder", "MSBF", choice("MSBFirst", "LSBFirst"))
        self.setting("WAVeform:UNSigned", 1, switch)
        self.setting("WAVeform:POINts:MODE", "NORM", choice("NORMal", "MAXimum", "RAW"))
        self.setting("WAVeform:POINts", 1000, _point_count)
        self.on("WAVeform:POINts?", lambda: _WHOLE(self._points(self.acquisition or self.plan())))
        self.on("WAVeform:PREamble?", self._preamble)
        self.on("WAVeform:DATA?", self._data)
        self.on("WAVeform?", self._describe_waveform)
        self.on("TIMebase?", self._describe_timebase)
        self.on("RUN", self.run)
        self.on("STOP", self.stop)
        self.on("SINGle", self._single)
        self.on("TRIGger:FORCe", self.force)
        self.on("DIGitize", self._digitize, source, optional=1)
        self.on("AER?", self._take_arm_event)
        self.on(
            "OPERegister:CONDition?",
            lambda: _WHOLE(_RUNNING * (self.free_running or self.acquiring)),
        )
        self.on("AUToscale", self._autoscale)
        self.on("SYSTem:PRESet", self.reset)

    def _declare_channel(self, n: int) -> None:
        channel = f"CHANnel{n}"
        self.setting(f"{channel}:DISPlay", int(n == 1), switch)
        self.setting(f"{channel}:PROBe", 10.0, number(0.1, 10000), _REAL)
        self.setting(f"{channel}:RANGe", 40.0, number(), _REAL)
        self.setting(f"{channel}:OFFSet", 0.0, number(), _REAL)
        self.setting(f"{channel}:COUPling", "DC", choice("AC", "DC"))
        self.setting(f"{channel}:IMPedance", "ONEM", choice("ONEMeg"))
        self.setting(f"{channel}:BWLimit", 0, switch)
        self.setting(f"{channel}:INVert", 0, switch)
        self.setting(f"{channel}:LABel", str(n), quoted, '"{}"'.format)
        self._per_division(channel, f"CHAN{n}:RANG", 8)
        self.on(f"{channel}?", partial(self._describe_channel, n))

    def _per_division(self, subsystem: str, key: str, divisions: int) -> None:
        self.on(f"{subsystem}:SCALe", lambda scale: self.change(key, scale * divisions), number())
        self.on(f"{subsystem}:SCALe?", lambda: _REAL(self.settings[key] / divisions))

    def change(self, key: str, value: Any) -> None:
        settings, (subsystem, name) = self.settings, key.split(":", 1)
        if key == "WAV:POIN" and self.free_running and settings["WAV:POIN:MODE"] != "NORM":
            raise ScpiError(OUT_OF_RANGE)
        if key == "WAV:POIN" and value == _ALL_POINTS:
            settings["WAV:POIN:MODE"] = "MAX"
        elif key == "WAV:POIN" and _NO_EXCESS in self.variants and value > self.finished().depth:
            raise ScpiError(OUT_OF_RANGE)
        if name == "PROB":
            for scaled in (f"{subsystem}:RANG", f"{subsystem}:OFFS"):
                settings[scaled] *= value / settings[key]
        settings[key] = value
        if key == "TIM:RANG":
            self._limit(key, 2e-8, 500.0)
        elif name in ("RANG", "OFFS"):
            probe = settings[f"{subsystem}:PROB"]
            self._limit(f"{subsystem}:RANG", 8e-3 * probe, 40 * probe)
            reach = probe * (2.0 if settings[f"{subsystem}:RANG"] <= 1.6 * probe else 50.0)
            settings[f"{subsystem}:OFFS"] = min(max(settings[f"{subsystem}:OFFS"], -reach), reach)

    def _limit(self, key: str, low: float, high: float) -> None:
        if not low <= self.settings[key] <= high:
            self.settings[key] = min(max(self.settings[key], low), high)
            self.queue_error(OUT_OF_RANGE)

    def plan(self) -> ScopeAcquisition:
        s, window = self.settings, self.settings["TIM:RANG"]
        channels = {
            n: FrontEnd(
                s[f"CHAN{n}:RANG"] / 8,
                s[f"CHAN{n}:OFFS"],
                s[f"CHAN{n}:PROB"] * (-1 if s[f"CHAN{n}:INV"] else 1),
                s[f"CHAN{n}:COUP"] == "AC",
                32 if _TIGHT_CODES in self.variants else _CODES_PER_DIVISION,
            )
            for n in self.numbers
        }
        before = max(window * _BEFORE_TRIGGER[s["TIM:REF"]] - s["TIM:POS"], 0.0)
        memory = _MEASUREMENT_RECORD if _SHORT_MEMORY in self.variants else _MEMORY
        depth, mode = min(memory, round(window * _FASTEST)), _MODES[s["ACQ:TYPE"]]
        averages = s["ACQ:COUN"] if mode == "AVERAGE" else 1
        return ScopeAcquisition(self.clock.now(), window, before, depth, channels, mode, averages)

    def _single(self) -> None:
        self.arm(self.settings["TRIG:LEV"])  # a single shot never triggers by itself
        self._unreported = self.acquisition

    def _digitize(self, source: str = "") -> None:
        if self.settings["TIM:MODE"] != "MAIN":
            raise ScpiError(CONFLICT)
        if source:
            self.settings[f"{source}:DISP"] = 1
        self.arm(None if self.settings["TRIG:SWE"] == "AUTO" else self.settings["TRIG:LEV"])
        self.wait_for_record()

    def _take_arm_event(self) -> str:
        armed = self._unreported is not None and self.clock.now() >= self._unreported.ready_at
        if armed:
            self._unreported = None
        return _WHOLE(armed)

    def _autoscale(self) -> None:
        channel = f"CHAN{self.wired}"
        probe = self.settings[f"{channel}:PROB"]
        self.circuit.catch_up(self.clock.now())
        height = min(max(4 * abs(self.amplifier.level()), 0.16), 40.0)
        self.settings |= {
            f"{channel}:DISP": 1,
            f"{channel}:OFFS": 0.0,
            f"{channel}:RANG": probe * height,
        }

    def _points(self, record: ScopeAcquisition) -> int:
        """Every n-th sample of the acquisition record, or of the shorter measurement record."""
        s = self.settings
        raw = s["WAV:POIN:MODE"] != "NORM" and not self.free_running and record.mode != "AVERAGE"
        held = record.depth
        wanted = min(
            s["WAV:POIN"], held if raw and s["TIM:MODE"] == "MAIN" else _MEASUREMENT_RECORD
        )
        return next(held // n for n in range(-(-held // wanted), held + 1) if held % n == 0)

    def _source(self) -> int:
        if not self.settings[f"{self.settings['WAV:SOUR']}:DISP"]:
            raise ScpiError(CONFLICT)
        return int(self.settings["WAV:SOUR"].removeprefix("CHAN"))

    def _preamble(self) -> str:
        record, form = self.finished(), self.settings["WAV:FORM"]
        front, points = record.channels[self._source()], self._points(record)
        fine = 1 if form == "BYTE" else 256
        kind = list(_MODES.values()).index(record.mode)
        return ",".join(
            [
                *map(_WHOLE, (_FORMATS[form], kind, points, record.averages)),
                *map(_REAL, (record.window / points, -record.before_trigger)),
                _WHOLE(0),
                *map(_REAL, (front.step / fine, front.middle)),
                _WHOLE(128 * fine * self.settings["WAV:UNS"]),
            ]
        )

    def _data(self) -> bytes:
        record, channel, s = self.finished(), self._source(), self.settings
        front = record.channels[channel]
        levels = np.clip(self.levels(channel, self._points(record)), -127, 127)  # 0 marks a hole
        if s["WAV:FORM"] == "ASC":
            volts = (levels * front.step + front.middle).tolist()
            return block(",".join(map("{: .5e}".format, volts)).encode(), 8)
        size = 1 if s["WAV:FORM"] == "BYTE" else 2
        kind = f"{'>' if s['WAV:BYT'] == 'MSBF' else '<'}{'u' if s['WAV:UNS'] else 'i'}{size}"
        codes = np.rint((levels + 128 * s["WAV:UNS"]) * 256 ** (size - 1))
        return block(codes.astype(kind).tobytes(), 8)

    def _describe_channel(self, n: int) -> str:
        s = {key.removeprefix(f"CHAN{n}:"): value for key, value in self.settings.items()}
        return (
            f":CHAN{n}:RANG {_REAL(s['RANG'])};OFFS {_REAL(s['OFFS'])};COUP {s['COUP']};IMP ONEM;"
            f'DISP {s["DISP"]};BWL {s["BWL"]};INV {s["INV"]};LAB "{s["LAB"]}";UNIT VOLT;'
            f"PROB {_REAL(s['PROB'])};PROB:SKEW +0.00E+00;STYP SING"
        )

    def _describe_timebase(self) -> str:
        s = self.settings
        return (
            f":TIM:MODE {s['TIM:MODE']};REF {s['TIM:REF']};"
            f"MAIN:RANG {_REAL(s['TIM:RANG'])};POS {_REAL(s['TIM:POS'])}"
        )

    def _describe_waveform(self) -> str:
        s = self.settings
        return (
            f":WAV:UNS {s['WAV:UNS']};VIEW MAIN;BYT {s['WAV:BYT']};FORM {s['WAV:FORM']};"
            f"POIN {s['WAV:POIN']:+d};SOUR {s['WAV:SOUR']};SOUR:SUBS NONE"
        )


def _point_count(text: str) -> int:
    return _ALL_POINTS if text.upper() in ("MAX", "MAXIMUM") else integer(100, 1e9)(text)
