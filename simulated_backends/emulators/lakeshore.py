"""A Lake Shore 336 on a heated stage, which sets the temperature of the circuit.

No figures were found for a stage. This one cools with a time constant of 5 min, and its loop is
taken to be well tuned, whatever the PID values.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.scpi import (
    Answer,
    Parser,
    ScpiEmulator,
    choice,
    integer,
    number,
    quoted,
)

_KELVIN = 273.15
_COOLING, _LOOP = 300.0, 20.0  # time constants in seconds
_MOST_RISE = (0.0, 5.0, 50.0, 500.0)  # in kelvin, that each heater range can hold
_TICK = 1.0
_PAUSE = 0.05
_INPUTS = "ABCD"
_OVER_RANGE = 128


class LakeShoreEmulator(ScpiEmulator):
    """Its commands are not SCPI, but are flat enough for the same parser."""

    identity = "LSCI,MODEL336,SIMULATED/#######,2.9"
    error_query = False

    def __init__(self, circuit: Circuit, clock: Clock, resting: float, heater: int = 1) -> None:
        """`resting` is the stage's temperature in °C with no heat, and `heater` its output."""
        super().__init__(clock)
        self.circuit = circuit
        self.kelvin = self._base = circuit.temperature = resting + _KELVIN
        self.hurried = 0  # messages that came too soon after the one before
        self.heater_fault = 0
        self.broken_sensors: set[str] = set()
        self._heater, self._rise = heater, 0.0
        self._time, self._last_message = clock.now(), -math.inf
        self._aims = dict.fromkeys(range(1, 5), 0.0)  # the set points in kelvin, along any ramp
        self._values: dict[tuple[str, int | str], Any] = {}  # by header, and output or input
        circuit.players.append(self)
        outputs, real, flag = integer(1, 4), number(0, 1e4), integer(0, 1)
        default: tuple[object, ...]
        parsers: Sequence[Parser]
        for header, default, parsers in (
            ("RANGE", (0,), [integer(0, 3)]),
            ("SETP", (0.0,), [number(-_KELVIN, 1500)]),
            ("RAMP", (0, 10.0), [flag, number(0, 100)]),
            ("PID", (50.0, 20.0, 0.0), [real] * 3),
            ("MOUT", (0.0,), [number(0, 100)]),
            ("OUTMODE", (1, 1, 0), [integer(0, 5), integer(0, 8), flag]),
            ("HTRSET", (1, 2, 0.0, 1), [integer(1, 2), integer(0, 4), real, integer(1, 2)]),
        ):
            self._declare(header, range(1, 5), outputs, default, parsers)
        inputs = choice(*_INPUTS)
        for header, default, parsers in (
            ("INTYPE", (2, 1, 0, 1, 1), [integer(0, 5), flag, integer(0, 8), flag, integer(1, 3)]),
            ("INCRV", (6,), [integer(0, 59)]),
            ("INNAME", ("Input",), [quoted]),
            ("TLIMIT", (0.0,), [real]),
        ):
            self._declare(header, _INPUTS, inputs, default, parsers)
        for header, convert in (
            ("KRDG?", lambda kelvin: kelvin),
            ("CRDG?", lambda kelvin: kelvin - _KELVIN),
            ("SRDG?", lambda kelvin: 100 + 0.385 * (kelvin - _KELVIN)),  # a platinum resistor
        ):
            self.on(header, partial(self._reading, convert), choice(*_INPUTS, "0"))
        self.on("SETP?", self._set_point, outputs)
        self.on("RDGST?", lambda name: f"{_OVER_RANGE * (name in self.broken_sensors):03d}", inputs)
        self.on("HTR?", self._power, integer(1, 2))
        self.on("HTRST?", self._take_fault, integer(1, 2))
        self.on("RAMPST?", lambda n: str(int(self._aims[n] != self._target(n))), outputs)
        self.on("CRVHDR?", lambda _: "PT-100,STANDARD,3,+800.000,2", integer(0, 59))

    @property
    def outputs_on(self) -> bool:
        return any(self._of("RANGE", n)[0] for n in range(1, 5))

    def queue_error(self, code: int) -> None:
        """A positive code is an open heater. Mistakes on the bus show only in `*ESR?`."""
        if code > 0:
            self.heater_fault, self._values["RANGE", self._heater] = 1, (0,)
        else:
            super().queue_error(code)

    def write(self, data: bytes) -> None:
        now = self.clock.now()
        self.hurried += now - self._last_message < _PAUSE - 1e-9
        self._last_message = now
        self._advance(now)
        if abs(self.kelvin - self.circuit.temperature) > 0.5:
            self.circuit.catch_up(now)  # so that the sample ages at the temperatures on the way
        super().write(data)
        if self._output.endswith(b"\n") and not self._output.endswith(b"\r\n"):
            self._output = self._output[:-1] + b"\r\n"

    def execute(self, line: str) -> Iterator[Answer]:
        return super().execute(line.replace(":*", "*"))

    def play_until(self, time: float) -> bool:
        self._advance(time)
        self.circuit.temperature = self.kelvin
        return False

    def _declare(
        self, header: str, channels: Any, channel: Parser, default: Any, parsers: Sequence[Parser]
    ) -> None:
        settings = self._values

        def put(which: Any, *values: Any) -> None:
            settings[header, which] = values
            for output in self._aims:
                if not settings["RAMP", output][0]:
                    self._aims[output] = self._target(output)

        def get(which: Any) -> str:
            values = settings[header, which]
            return ",".join(f"{v:+.3f}" if isinstance(v, float) else str(v) for v in values)

        settings |= {(header, each): default for each in channels}
        self.on(header, put, channel, *parsers)
        self.on(f"{header}?", get, channel)

    def _of(self, header: str, channel: int | str) -> Any:
        return self._values[header, channel]

    def _control_input(self, output: int) -> str:
        return _INPUTS[(self._of("OUTMODE", output)[1] - 1) % 4]

    def _offset(self, output: int) -> float:
        """A set point is in the units that its input is shown in."""
        return _KELVIN if self._of("INTYPE", self._control_input(output))[4] == 2 else 0.0

    def _target(self, output: int) -> float:
        return float(self._of("SETP", output)[0]) + self._offset(output)

    def _set_point(self, output: int) -> str:
        return f"{self._aims[output] - self._offset(output):+.3f}"

    def _reading(self, convert: Callable[[float], float], name: str) -> str:
        names = _INPUTS if name == "0" else name
        kelvins = (self.kelvin * (each not in self.broken_sensors) for each in names)
        return ",".join(f"{convert(kelvin):+.3f}" for kelvin in kelvins)

    def _power(self, output: int) -> str:
        most = _MOST_RISE[self._of("RANGE", output)[0]]
        return f"{100 * self._rise / most if most and output == self._heater else 0:+.1f}"

    def _take_fault(self, output: int) -> str:
        fault, self.heater_fault = self.heater_fault, 0
        return str(fault)

    def _advance(self, time: float) -> None:
        while (left := time - self._time) > 0:
            before = self.kelvin, dict(self._aims)
            self._tick(step := min(left, _TICK))
            is_steady = abs(self.kelvin - before[0]) < 1e-9 * step and self._aims == before[1]
            self._time = time if is_steady or step == left else self._time + step

    def _tick(self, step: float) -> None:
        for output, aim in self._aims.items():
            if self._of("RAMP", output)[0]:
                most = (self._of("RAMP", output)[1] or math.inf) / 60 * step
                self._aims[output] = min(max(self._target(output), aim - most), aim + most)
        if any(0 < self._of("TLIMIT", name)[0] < self.kelvin for name in _INPUTS):
            self._values.update({("RANGE", output): (0,) for output in self._aims})
        heater, above = self._heater, self.kelvin - self._base
        wanted = above + (self._aims[heater] - self.kelvin) * _COOLING / _LOOP
        most = _MOST_RISE[self._of("RANGE", heater)[0]] * (self._of("OUTMODE", heater)[0] == 1)
        self._rise = min(max(wanted, 0.0), most)
        self.kelvin += (above - self._rise) * math.expm1(-step / _COOLING)
