"""A Tektronix MSO4000-series oscilloscope."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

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
    UNDEFINED,
    Answer,
    ScpiError,
    choice,
    integer,
    number,
    switch,
)

_LENGTHS = (1000, 10_000, 100_000, 1_000_000, 5_000_000, 10_000_000)
_SCALES = tuple(float(f"{first}e{n}") for n in range(-9, 4) for first in (1, 2, 4))[:-2]
_FASTEST = 2.5e9
_OVERSAMPLING = 4  # behind each point of a smoothed or peak-detected record
_MODES = {"SAM": "SAMPLE", "PEAK": "PEAK", "ENV": "PEAK", "HIR": "SMOOTH", "AVE": "AVERAGE"}
_ENCODINGS = {"RIB": ">i", "RPB": ">u", "SRI": "<i", "SRP": "<u"}
_FIELDS = ("BYT_Nr", "NR_Pt", "XINcr", "XZEro", "PT_Off", "YMUlt", "YOFf", "YZEro")
_LATE_READY = "late-ready"  # just after arming it still says SAVE, and ignores a forced trigger
_WARNS = "rounding-warnings"  # it reports an event as it takes the nearest value
_FAST_ACQ = "fastacq"  # it has that mode, which someone has left on
_ARMING_TIME = 0.5  # seconds, when it is late
_PARAMETER_ROUNDED, _EXECUTION_BIT = 527, 16
_REAL = "{:.6E}".format


def _nearest(allowed: Sequence[float], text: str) -> float:
    value = max(number()(text), allowed[0])
    return min(allowed, key=lambda each: abs(math.log(each) - math.log(value)))


def _clamped(low: float, high: float, text: str) -> float:
    return min(max(number()(text), low), high)


def _run_state(text: str) -> int:
    return switch({"RUN": "1", "STOP": "0"}.get(text.upper(), text))


def _termination(text: str) -> float:
    named = {"FIF": "50", "FIFTY": "50", "MEG": "1e6"}
    return _nearest((50.0, 1e6), named.get(text.upper(), text))


class TektronixEmulator(ScopeEmulator):
    """It takes the nearest value that it has, without complaint."""

    identity = "TEKTRONIX,MSO4104B,SIMULATED,CF:91.1CT FV:v3.20"
    error_query: ClassVar[bool] = False
    known_variants = (_LATE_READY, _WARNS, _FAST_ACQ)

    def __init__(
        self, amplifier: TransimpedanceAmplifier, clock: Clock, rng: np.random.Generator, wired: int
    ) -> None:
        super().__init__(amplifier, clock, rng, wired)
        self._readable = 0  # events that *ESR? has reported
        for n in self.numbers:
            self.setting(f"SELect:CH{n}", int(n == 1), switch)
            self.setting(f"CH{n}:SCAle", 0.1, partial(_clamped, 1e-3, 10), _REAL)
            self.setting(f"CH{n}:OFFSet", 0.0, number(), _REAL)
            self.setting(f"CH{n}:POSition", 0.0, partial(_clamped, -5, 5), _REAL)
            self.setting(f"CH{n}:TERmination", 1e6, _termination, _REAL)
            self.setting(f"CH{n}:PRObe:GAIN", 1.0, partial(_clamped, 1e-3, 1e3), _REAL)
            self.setting(f"CH{n}:INVert", 0, switch)
            self._word(f"CH{n}:COUPling", "DC", "AC")
        self.setting("HEADer", 1, switch)
        self.setting("VERBose", 1, switch)
        self.setting("HORizontal:RECOrdlength", 10_000, partial(_nearest, _LENGTHS))
        self.setting("HORizontal:SCAle", 4e-6, partial(_nearest, _SCALES), _REAL)
        self.setting("HORizontal:POSition", 50.0, partial(_clamped, 0, 100), _REAL)
        self.setting("HORizontal:DELay:MODe", 1, switch)
        self.setting("ACQuire:NUMAVg", 16, integer(2, 512))
        self.setting("TRIGger:A:LEVel", 0.0, number(), _REAL)
        self.setting("DATa:STARt", 1, integer(1, 2**31))
        self.setting("DATa:STOP", 10_000, integer(1, 2**31))
        self.setting("DATa:WIDth", 1, integer(1, 2))
        self._word("ACQuire:MODe", "SAMple", "PEAKdetect", "HIRes", "AVErage", "ENVelope")
        self._word("ACQuire:STOPAfter", "RUNSTop", "SEQuence")
        self._word("TRIGger:A:MODe", "AUTO", "NORMal")
        self._word("DATa:SOUrce", *(f"CH{n}" for n in self.numbers))
        self._word("DATa:ENCdg", "RIBinary", "RPBinary", "SRIbinary", "SRPbinary")
        self.on("ACQuire:STATE", self._set_running, _run_state)
        self.on("ACQuire:STATE?", lambda: str(int(self.free_running or self.acquiring)))
        self._fast_acq_off = False
        self.on("ACQuire:FASTAcq:STATE", self._set_fast_acq, switch)
        self.on("TRIGger", lambda _: self.force(), choice("FORCe"))
        self.on("TRIGger:STATE?", self._trigger_state)
        for name in _FIELDS:
            self.on(f"WFMOutpre:{name}?", partial(self._field, name))
        self.on("WFMOutpre:BYT_Nr", partial(self.change, "DAT:WID"), integer(1, 2))
        self.on("CURVe?", self._curve)
        self.on("*ESR?", self._report_events)
        self.on("ALLEv?", lambda: self._take_reported(self._readable))
        self.on("EVMsg?", lambda: self._take_reported(1))

    def _word(self, header: str, *keywords: str) -> None:
        """A setting whose default is the first keyword."""
        parse = choice(*keywords)
        long = {parse(keyword): keyword.upper() for keyword in keywords}
        self.setting(
            header, parse(keywords[0]), parse, lambda s: long[s] if self.settings["VERB"] else s
        )

    def labelled(self, header: str, answer: Answer) -> Answer:
        if answer is None or header.startswith("*") or not self.settings["HEAD"]:
            return answer
        label = f":{header.upper().removesuffix('?')} "
        return label + answer if isinstance(answer, str) else label.encode() + answer

    def change(self, key: str, value: Any) -> None:
        settings, channel = self.settings, key.split(":")[0]
        settings[key] = value
        if channel.startswith("CH"):
            scale = settings[f"{channel}:SCA"]
            reach = 1.0 if scale <= 0.05 else 10.0 if scale < 1 else 100.0
            settings[f"{channel}:OFFS"] = min(max(settings[f"{channel}:OFFS"], -reach), reach)
        elif channel == "HOR":
            fastest = (s for s in _SCALES if 10 * s * _FASTEST >= settings["HOR:RECO"] * 0.999)
            settings["HOR:SCA"] = max(settings["HOR:SCA"], next(fastest))
        if key == "HOR:SCA" and _WARNS in self.variants:
            self.error_queue.append(_PARAMETER_ROUNDED)
            self.events |= _EXECUTION_BIT

    def _set_fast_acq(self, on: int) -> None:
        if _FAST_ACQ not in self.variants:
            raise ScpiError(UNDEFINED)
        self._fast_acq_off = not on

    def finish(self) -> None:
        self.wait_for_record()

    def plan(self) -> ScopeAcquisition:
        s, window = self.settings, 10 * self.settings["HOR:SCA"]
        channels = {}
        for n in self.numbers:
            scale = s[f"CH{n}:SCA"]
            loading = 0.5 if s[f"CH{n}:TER"] == 50 else 1.0  # of the amplifier's 50 Ω output
            factor = loading / s[f"CH{n}:PRO:GAIN"] * (-1 if s[f"CH{n}:INV"] else 1)
            middle = s[f"CH{n}:OFFS"] - scale * s[f"CH{n}:POS"]
            channels[n] = FrontEnd(scale, middle, factor, s[f"CH{n}:COUP"] == "AC", 25)
        mode = _MODES[s["ACQ:MOD"]]
        depth = s["HOR:RECO"] * _behind_each_point(mode)
        before = window * s["HOR:POS"] / 100
        armed_at = self.clock.now() + _ARMING_TIME * (_LATE_READY in self.variants)
        return ScopeAcquisition(armed_at, window, before, depth, channels, mode, s["ACQ:NUMAV"])

    def _set_running(self, on: int) -> None:
        if not on:
            self.stop()
        elif self.settings["ACQ:STOPA"] == "RUNST":
            self.run()
        else:
            self.arm(None if self.settings["TRIG:A:MOD"] == "AUTO" else self.settings["TRIG:A:LEV"])

    def _trigger_state(self) -> str:
        record = self.acquisition
        if record is None or not self.acquiring:
            return "AUTO" if self.free_running else "SAVE"
        if self.clock.now() < record.armed_at:
            return "SAVE"
        if self.clock.now() < record.ready_at:
            return "ARMED"
        return "READY" if record.start == math.inf else "TRIGGER"

    def _transfer(self) -> tuple[ScopeAcquisition, int, int, range]:
        """The record, its channel, its length, and the part between DATa:STARt and DATa:STOP."""
        s, record = self.settings, self.finished()
        if not s[f"SEL:{s['DAT:SOU']}"] or (_FAST_ACQ in self.variants and not self._fast_acq_off):
            raise ScpiError(CONFLICT)
        length = record.depth // _behind_each_point(record.mode)
        first, last = sorted(min(s[key], length) for key in ("DAT:STAR", "DAT:STOP"))
        return record, int(s["DAT:SOU"].removeprefix("CH")), length, range(first - 1, last)

    def _field(self, name: str) -> str:
        record, channel, length, part = self._transfer()
        front, interval = record.channels[channel], record.window / length
        fine = 256 ** (self.settings["DAT:WID"] - 1)
        fields = {
            "BYT_Nr": self.settings["DAT:WID"],
            "NR_Pt": len(part),
            "XINcr": _REAL(interval),
            "XZEro": _REAL(part.start * interval - record.before_trigger),
            "PT_Off": 0,
            "YMUlt": _REAL(front.step / fine),
            "YOFf": _REAL(self._zero_level() * fine),
            "YZEro": _REAL(front.middle),
        }
        return str(fields[name])

    def _zero_level(self) -> int:
        return 128 * _ENCODINGS[self.settings["DAT:ENC"]].endswith("u")

    def _curve(self) -> bytes:
        _, channel, length, part = self._transfer()
        width = self.settings["DAT:WID"]
        levels = np.clip(self.levels(channel, length)[part.start : part.stop], -128, 127)
        codes = np.rint((levels + self._zero_level()) * 256 ** (width - 1))
        return block(codes.astype(f"{_ENCODINGS[self.settings['DAT:ENC']]}{width}").tobytes())

    def _report_events(self) -> str:
        del self.error_queue[: self._readable]  # those reported before and never read are lost
        self._readable = len(self.error_queue)
        return self.take_events()

    def clear_status(self) -> None:
        super().clear_status()
        self._readable = 0

    def _take_reported(self, most: int) -> str:
        count = min(most, self._readable)
        self._readable -= count
        events = [self.next_error() for _ in range(count)]
        if not events:
            pending = "new events pending *ESR?" if self.error_queue else "queue empty"
            events = [(int(bool(self.error_queue)), f"No events to report - {pending}")]
        return ",".join(f'{abs(code)},"{text}"' for code, text in events)


def _behind_each_point(mode: str) -> int:
    return _OVERSAMPLING if mode in ("SMOOTH", "PEAK") else 1
