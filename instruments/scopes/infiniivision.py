"""Keysight InfiniiVision X-Series. The Infiniium family speaks another dialect."""

from typing import ClassVar, NamedTuple

import numpy as np

from instruments.core.errors import InstrumentError
from instruments.scopes.base import Oscilloscope, ScopeTrace, round_lengths
from instruments.transport.scpi import finite, whole

_WORD = 1
_PROCESSED = {1: "peak-detect", 2: "averaging", 3: "high-resolution"}
_RUNNING = 8
_HOLE, _CLIPPED_LOW, _CLIPPED_HIGH = 0, 0x01FF, 0xFF00  # codes are left-aligned
_OUT_OF_RANGE = -222


class _Preamble(NamedTuple):
    format: float
    type: float
    points: float
    averages: float
    x_increment: float
    x_origin: float
    x_reference: float
    y_increment: float
    y_origin: float
    y_reference: float


def _preamble(reply: str) -> _Preamble:
    if len(fields := reply.split(",")) != len(_Preamble._fields):
        raise ValueError(reply)
    preamble = _Preamble(*map(finite, fields))
    if preamble.format != _WORD:
        raise ValueError(reply)
    return preamble


class InfiniiVision(Oscilloscope):
    """Not built on pymeasure's DSOX1102G, which has no binary transfer and rounds to 1 µs."""

    title: ClassVar[str] = "Keysight InfiniiVision oscilloscope"
    # Infiniium models have five digits after the X.
    identity_pattern: ClassVar[str] = r"(KEYSIGHT|AGILENT).*,\s*(DSO|MSO|EDU)-?X ?[1-6]\d{3}[A-Z]"

    _most_seen = 0

    def _prepare(self) -> None:
        channel = f":CHAN{self.channel}"
        self._stop()
        self.configure(
            {
                f"{channel}:DISP": 1,
                f"{channel}:PROB": 1,
                f"{channel}:COUP": "DC",
                f"{channel}:IMP": "ONEMeg",
                f"{channel}:INV": 0,
                ":TIM:MODE": "MAIN",
                ":TIM:REF": "CENTer",
                ":TIM:POS": 0,
                ":ACQ:MODE": "RTIMe",
                ":ACQ:TYPE": "NORMal",
                ":TRIG:MODE": "EDGE",
            }
        )

    def _set_screen(self, height: float, middle: float) -> tuple[float, float]:
        channel = f":CHAN{self.channel}"
        self.send(f"{channel}:RANG {height:.3g};OFFS {middle:.7g}")
        self._forgive_rounding()
        return self.query(f"{channel}:RANG?", finite), self.query(f"{channel}:OFFS?", finite)

    def _choose_length(self, points: int) -> int:
        """It thins its memory by a whole factor, so past half of that the whole is taken."""
        length = round_lengths(points)[0]
        return length if 2 * length <= self.most_points else max(self.most_points, points)

    def _set_window(self, seconds: float) -> float:
        self.send(f":TIM:RANG {seconds:.7g}")
        self._forgive_rounding()
        return self.query(":TIM:RANG?", finite)

    def _arm(self) -> None:
        self._armed()  # reading clears the last capture's event
        self.send(":SING")

    def _armed(self) -> bool:
        return bool(self.query(":AER?", whole))

    def _trigger(self) -> None:
        self.send(":TRIG:FORC")

    def _stopped(self) -> bool:
        return not self.query(":OPER:COND?", whole) & _RUNNING

    def _stop(self) -> None:
        self.query(":STOP;*OPC?", whole)

    def _fetch(self, length: int) -> ScopeTrace:
        self.configure(
            {
                ":WAV:SOUR": f"CHANnel{self.channel}",
                ":WAV:FORM": "WORD",
                ":WAV:BYT": "MSBFirst",
                ":WAV:UNS": 1,
            }
        )
        self._select_points(length)
        preamble = self.query(":WAV:PRE?", _preamble)
        if preamble.type != 0 or preamble.averages != 1:
            raise self._processed(_PROCESSED.get(int(preamble.type), "averaging"))
        codes = np.frombuffer(self._read_block(":WAV:DATA?", 2 * int(preamble.points)), ">u2")
        if len(codes) == 0 or codes.min() == _HOLE:
            raise InstrumentError(
                f"The {self.title} sent a record with holes, so it was stopped before the end. "
                "Leave its panel alone during a run."
            )
        clipped = bool(codes.min() <= _CLIPPED_LOW or codes.max() >= _CLIPPED_HIGH)
        scale = preamble.y_reference, preamble.y_increment, preamble.y_origin
        return ScopeTrace(codes, *scale, preamble.x_increment, clipped)

    def _select_points(self, length: int) -> None:
        """Its memory depends on the model and on what else is on the screen, and to ask for more
        than it holds is an error. To ask for less may give less still, and then all is taken."""
        held = self._select_all()
        # A very short record is limited by the sample rate, so the largest shows the memory.
        self.most_points = self._most_seen = max(held, self._most_seen)
        if length < held:
            offered = self.query(f":WAV:POIN {length};POIN?", whole)
            self._forgive_rounding()
            if offered < length:
                self._select_all()

    def _select_all(self) -> int:
        self.query(":WAV:POIN MAX;*OPC?", whole)
        self.configure({":WAV:POIN:MODE": "RAW"})
        return self.query(":WAV:POIN?", whole)

    def _forgive_rounding(self) -> None:
        """The scope may complain as it takes the nearest value that it has."""
        self.raise_errors("being set up", tolerated=(_OUT_OF_RANGE,))
