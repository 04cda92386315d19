import re
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from instruments.core.roles import Status
from procedures.framework.parameters import Count, Parameter, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, Plot
from procedures.pulsed.pulse_then_read import WAVEFORM, Corners, PulseThenRead, Shot

_USUAL_BITS, _MOST_BITS, _MOST_BITS_IN_FULL = 3, 62, 10


class BitPatterns(Parameter[tuple[str, ...]]):
    """Text such as `001,110`, or a list of such words."""

    def parse(self, value: object) -> tuple[str, ...]:
        items = value.strip("[]() ").split(",") if isinstance(value, str) else value
        listed = list(items) if isinstance(items, Iterable) else []
        words = [item.strip("'\" ") for item in listed if isinstance(item, str)]
        if not (
            0 < len(words) == len(listed)
            and all(re.fullmatch(f"[01]{{1,{_MOST_BITS}}}", word) for word in words)
            and len(set(map(len, words))) == 1
        ):
            raise Refused(
                f"'{value}' is not a list of bit patterns of one length, up to {_MOST_BITS}. "
                "Write them as text, such as 001,110."
            )
        return tuple(dict.fromkeys(words))

    def text(self, value: Any) -> str:
        return ", ".join(value)


class PulseStream(PulseThenRead):
    """A volatile cell's response to streams of bits, as in reservoir computing.

    Each bit has a slot, with a pulse for 1 and none for 0. The first bit is played first, and is
    the highest in the column `pattern`. The read starts as the last slot's pulse ends. A response
    is the mean settled current of that read, less the meter's offset at 0 V; it is flagged if
    the read never settled. The stream `waveform` holds every sample.
    """

    name: ClassVar[str] = "pulse-stream"
    presentation = Presentation(
        "Pulse streams", "Pulses", common=("bits", "amplitude", "width", "gap", "read_voltage")
    )
    analyses = ("stream-levels",)
    streams: ClassVar = {
        "responses": {
            "time": TIME,
            "pattern": INDEX,
            "bits": INDEX,
            "repeat": INDEX,
            "response": AMPERES,
            "status": STATUS,
        },
        "waveform": WAVEFORM,
    }
    plots = (
        Plot("Response to each stream", "responses", "pattern", ("response",), "points"),
        Plot("Whole shots", "waveform", "delay", ("current",), "points", split="condition"),
    )

    bits = Count("Slots in a stream", maximum=_MOST_BITS, automatic="those of patterns, else 3")
    patterns = BitPatterns("Streams to play, such as 001,110", automatic="all of that length")
    amplitude = Quantity("Height of a pulse", "V", profile="set.amplitude")
    width = Quantity("Width of each pulse, at half height", "s", positive=True, profile="set.width")
    gap = Quantity("Time between neighbouring pulses", "s", positive=True, automatic="the width")

    def complete(self) -> None:
        super().complete()
        given = self.values()
        self.bits = given["bits"] or (len(self.patterns[0]) if self.patterns else _USUAL_BITS)
        if given["patterns"] is None:
            if self.bits > _MOST_BITS_IN_FULL:
                raise Refused(
                    f"There are too many streams of {self.bits} bits to play them all. "
                    f"Give patterns=..., or at most {_MOST_BITS_IN_FULL} bits."
                )
            self.patterns = tuple(f"{n:0{self.bits}b}" for n in range(2**self.bits))
        if len(self.patterns[0]) != self.bits:
            raise Refused(f"The patterns are not {self.bits} bits long. Leave bits out.")
        self.gap = given["gap"] or given["width"] or self.bench.profile.set.width

    def conditions(self) -> list[Corners]:
        if self.edge >= self.gap:
            raise Refused("The edge leaves no time at 0 V between pulses. Make gap longer.")
        return [self._stream(pattern) for pattern in self.patterns]

    def measure_device(self) -> None:
        for shot in self.shots():
            offset, offset_status = _settled_mean(shot, shot.before)
            current, status = _settled_mean(shot, shot.after)
            self.record(
                "responses",
                time=shot.time[0],
                pattern=int(self.patterns[shot.condition], 2),
                bits=self.bits,
                repeat=shot.repeat,
                response=current - offset,
                status=status | offset_status,
            )

    def _stream(self, pattern: str) -> Corners:
        corners: Corners = []
        for slot, bit in enumerate(pattern):
            start = slot * (self.width + self.gap)
            corners += self.pulse(start, self.amplitude * int(bit), self.width)
            corners.append((start + self.width + self.edge, 0.0))
        return corners[:-1]


def _settled_mean(shot: Shot, window: NDArray[np.bool_]) -> tuple[float, int]:
    settled = window & (shot.status & Status.UNSETTLED.value == 0)
    if not settled.any():
        return np.nan, Status.UNSETTLED.value
    return float(shot.current[settled].mean()), int(np.bitwise_or.reduce(shot.status[settled]))
