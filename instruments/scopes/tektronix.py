"""Tektronix MSO, DPO and MDO oscilloscopes of the 3000 and 4000 series, and the 3 Series MDO."""

import re
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.scopes.base import Oscilloscope, ScopeTrace, round_lengths
from instruments.transport.scpi import finite, whole

_DIVISIONS = 10  # across the screen, and across the converter's range
_END_CODE = 127 << 8
_EVENT = re.compile(r'(\d+),\s*"((?:[^"]|"")*)"')
_NO_EVENT = (0, 1)
_ROUNDED = (525, 526, 527, 528)  # warnings; each value that matters is read back
_ERROR_BITS = 0b111100


def _events(reply: str) -> list[tuple[int, str]]:
    if not (found := _EVENT.findall(reply)):
        raise ValueError(reply)
    return [(int(code), text) for code, text in found if int(code) not in _NO_EVENT + _ROUNDED]


class Tektronix(Oscilloscope):
    title: ClassVar[str] = "Tektronix 3000 or 4000 series oscilloscope"
    # The 2000 series may send filtered samples, and the others have no probe gain to set.
    identity_pattern: ClassVar[str] = r"TEKTRONIX,\s*((MSO|DPO|MDO)[34]\d{3}|MDO3[24])(?!\d)"

    def errors(self) -> list[tuple[int, str]]:
        """Events can be read only once `*ESR?` has reported them."""
        return self.query("ALLEV?", _events) if self.query("*ESR?", whole) & _ERROR_BITS else []

    def _prepare(self) -> None:
        channel = f"CH{self.channel}"
        self.configure({"HEAD": 0})
        self._stop()
        self.raise_errors("idle")
        self.send("ACQ:FASTA:STATE 0")  # FastAcq keeps no samples
        self.errors()  # of a model that has no FastAcq
        self.configure(
            {
                f"SEL:{channel}": 1,  # queries about a hidden channel get no reply
                f"{channel}:PRO:GAIN": 1,
                f"{channel}:COUP": "DC",
                f"{channel}:TER": 1_000_000,
                f"{channel}:INV": 0,
                f"{channel}:POS": 0,
                "HOR:DEL:MOD": 0,
                "HOR:POS": 50,
                "ACQ:MOD": "SAMple",
                "ACQ:STOPA": "SEQuence",
                "TRIG:A:MOD": "NORMal",  # in auto mode a slow time base rolls
                "DAT:SOU": channel,
                "DAT:ENC": "RIBinary",
                "DAT:WID": 2,
            }
        )

    def _set_screen(self, height: float, middle: float) -> tuple[float, float]:
        channel = f"CH{self.channel}"
        self.send(f"{channel}:SCA {height / _DIVISIONS:.3g};OFFS {middle:.7g}")
        scale = self.query(f"{channel}:SCA?", finite)
        return scale * _DIVISIONS, self.query(f"{channel}:OFFS?", finite)

    def _choose_length(self, points: int) -> int:
        """Each model has its own few lengths, and takes the nearest."""
        for asked in round_lengths(points):
            if (length := self.query(f"HOR:RECO {asked};RECO?", whole)) >= points:
                return length
        raise Refused(f"The {self.title} holds {length} points, not {points}. Ask for fewer.")

    def _set_window(self, seconds: float) -> float:
        return _DIVISIONS * self.query(f"HOR:SCA {seconds / _DIVISIONS:.7g};SCA?", finite)

    def _arm(self) -> None:
        self.query("ACQ:STATE 1;STATE?", whole)  # were this lost, the old record would pass as new

    def _armed(self) -> bool:
        return not self.query("TRIG:STATE?", str.upper).startswith("ARM")

    def _trigger(self) -> None:
        self.send("TRIG FORC")

    def _waits_for_trigger(self) -> bool:
        return self.query("TRIG:STATE?", str.upper).startswith("REA")

    def _stopped(self) -> bool:
        return not self.query("ACQ:STATE?", whole)

    def _stop(self) -> None:
        self.send("ACQ:STATE 0")

    def _fetch(self, length: int) -> ScopeTrace:
        if not (mode := self.query("ACQ:MOD?", str.upper)).startswith("SAM"):
            raise self._processed(mode)
        self.configure({"DAT:STAR": 1, "DAT:STOP": length})  # an old window would cut the record
        # One at a time, since models order the whole preamble differently.
        points, reference, step, origin, interval = (
            self.query(f"WFMO:{field}?", finite) for field in ("NR_P", "YOF", "YMU", "YZE", "XIN")
        )
        codes = np.frombuffer(self._read_block("CURV?", 2 * int(points)), ">i2")
        clipped = bool(np.any((codes <= -_END_CODE) | (codes >= _END_CODE)))
        return ScopeTrace(codes, reference, step, origin, interval, clipped)
