"""A Keithley 2636B. It runs real Lua, and knows the commands for levels, readings and buffers.

Its trigger model is left out.
"""

import re
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Reply
from simulated_backends.emulators.scpi import PROGRAM_RUNTIME, Answer, LineEmulator, ScpiError
from simulated_backends.emulators.source_meters.channel import Leads
from simulated_backends.emulators.source_meters.lua import BRANCH, FUNCTION, LuaInterpreter
from simulated_backends.emulators.source_meters.timeline import Timeline, Work
from simulated_backends.emulators.source_meters.tsp_channel import Attribute, TspChannel

_MESSAGE_TIME, _CALL_TIME = 1e-3, 20e-6
_LONGEST_LINE = 1000
_INPUT_OVERRUN = -363
_MOST_UNREAD = 200_000  # replies
_BINARY = {2: "f4", 3: "f8"}
_LOADING = re.compile(r"load(andrun)?script(?:\s+(\w+))?")


class Keithley2600Emulator(LineEmulator):
    identity = "Keithley Instruments Inc., Model 2636B, SIMULATED, 3.2.2"

    def __init__(
        self, circuit: Circuit, clock: Clock, rng: np.random.Generator, leads: Leads
    ) -> None:
        super().__init__(clock)
        self.interlock_open = False
        self.timeline = Timeline(circuit, clock)
        self._circuit = circuit
        self._replies: deque[bytes] = deque()
        self._lines: deque[str] = deque()  # that wait for a script to end
        self._loading: list[str] = []
        self._timer = 0.0
        self.channels = {
            name: TspChannel(circuit, f"k2600.smu{n}", leads, rng, lambda: self.interlock_open)
            for n, name in enumerate(("smua", "smub"), 1)
        }
        self._format = {"data": 1, "byteorder": 1, "asciiprecision": 6}
        self._names: dict[str, Any] = {
            "print": self._print,
            "printbuffer": self._print_buffer,
            "delay": self._delay,
            "reset": self._reset,
            "waitcomplete": lambda: None,
            "timer.reset": lambda: setattr(self, "_timer", circuit.time),
            "timer.measure.t": lambda: circuit.time - self._timer,
            "errorqueue.next": self._next_error,
            "errorqueue.clear": self.clear_status,
            "errorqueue.count": Attribute(lambda: len(self.error_queue)),
            "localnode.model": "2636B",
            "localnode.linefreq": leads.line_frequency,
            **{
                f"format.{name}": code for code, name in enumerate(("ASCII", "REAL32", "REAL64"), 1)
            },
            "format.BIGENDIAN": 0,
            "format.LITTLEENDIAN": 1,
            **{f"display.{name}": lambda *_: None for name in ("clear", "settext", "sendkey")},
            "display.screen": Attribute(lambda: 2, lambda _: None),
            "display.SMUA_SMUB": 2,
        }
        for key in self._format:
            change = partial(self._set_format, key)
            self._names[f"format.{key}"] = Attribute(partial(self._format.get, key), change)
        for smu, channel in self.channels.items():
            self._names |= {f"{smu}.{path}": each for path, each in channel.names().items()}
            self._names[f"status.measurement.instrument.{smu}.condition"] = channel.condition
            for measure in ("i", "v", "r", "iv"):
                self._names[f"{smu}.measure.{measure}"] = partial(self._measure, channel, measure)
        self._branches = {
            path[: dot.start()] for path in self._names for dot in re.finditer(r"\.", path)
        }
        roots = sorted({path.partition(".")[0] for path in self._names})
        self._lua = LuaInterpreter(roots, self._get, self._put, self._call)

    @property
    def outputs_on(self) -> bool:
        self.timeline.catch_up()
        return any(channel.setup().on for channel in self.channels.values())

    def write(self, data: bytes) -> None:
        self.clock.wait(_MESSAGE_TIME)
        self.timeline.catch_up()
        for line in filter(None, map(str.strip, data.decode("latin-1").split("\n"))):
            if line == "abort":
                self._stop()
            else:
                self._lines.append(line)
            if not self.timeline.busy:
                self.timeline.start(self._work_through_lines())

    def execute(self, line: str) -> Iterator[Answer]:
        raise NotImplementedError  # a line may take time, so `write` queues it

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        start = self.clock.now()
        self.timeline.finish(timeout, enough=lambda: self._output or self._replies)
        if not self._output and self._replies:
            self._output = self._replies.popleft()
        if not self._output:
            self.clock.wait(start + timeout - self.clock.now())
            raise TimeoutError("no reply came")
        return super().read(count, timeout, terminator)

    def clear(self) -> None:
        """A script goes on."""
        self.timeline.catch_up()
        self._replies.clear()
        self._lines.clear()
        super().clear()

    def status_byte(self) -> int:
        self.timeline.catch_up()
        return 16 * bool(self._output or self._replies)

    def _stop(self) -> None:
        self._lines.clear()
        self._loading.clear()
        self.timeline.abort()

    def _work_through_lines(self) -> Work[None]:
        while self._lines:
            try:
                yield from self._take(self._lines.popleft())
            except ScpiError as failure:
                self.queue_error(failure.code)

    def _take(self, line: str) -> Work[None]:
        common = {"*IDN?": self.identity, "*OPC?": "1"}
        if len(line) > _LONGEST_LINE:
            raise ScpiError(_INPUT_OVERRUN)
        if line == "endscript" and self._loading:
            (heading, *body), self._loading = self._loading, []
            runs, name = _LOADING.findall(heading)[0]
            self._lua.define(name or "anonymous", source := "\n".join(body))
            if runs:
                yield from self._lua.run(source)
        elif self._loading or _LOADING.fullmatch(line):
            self._loading.append(line)
        elif line.upper() in common:
            self._say(common[line.upper()].encode())
        else:
            plain = {"*RST": "reset()", "*CLS": "errorqueue.clear()"}
            yield from self._lua.run(plain.get(line.upper(), line))

    def _get(self, path: str) -> object:
        entry = self._names.get(path)
        if isinstance(entry, Attribute):
            return entry.get()
        return BRANCH if path in self._branches else FUNCTION if callable(entry) else entry

    def _put(self, path: str, value: object) -> None:
        """A value that is refused does not stop the script."""
        entry = self._names.get(path)
        if not (isinstance(entry, Attribute) and entry.put and isinstance(value, int | float)):
            raise ScpiError(PROGRAM_RUNTIME)
        try:
            entry.put(value)
        except ScpiError as refusal:
            self.queue_error(refusal.code)

    def _call(self, path: str, *given: object) -> Work[tuple[object, ...]]:
        try:
            result = self._names[path](*given)
            if isinstance(result, Generator):
                result = yield from result
            elif path == "print":
                yield _CALL_TIME
        except (KeyError, TypeError, ValueError):
            raise ScpiError(PROGRAM_RUNTIME) from None
        return result if isinstance(result, tuple) else () if result is None else (result,)

    def _measure(self, channel: TspChannel, what: str, *buffers: str) -> Work[tuple[float, ...]]:
        return channel.measure(what, [self._readings(name) for name in buffers])

    def _readings(self, path: str) -> list[float]:
        smu, buffer, *_ = str(path).split(".")
        return self.channels[smu].buffers[buffer]

    def _delay(self, seconds: float) -> Work[None]:
        if not 0 <= seconds <= 1e5:
            raise ValueError(seconds)
        yield seconds

    def _reset(self) -> None:
        self._format |= {"data": 1, "byteorder": 1, "asciiprecision": 6}
        for channel in self.channels.values():
            channel.reset()

    def _set_format(self, key: str, value: float) -> None:
        if value not in {"data": range(1, 4), "byteorder": range(2)}.get(key, range(1, 17)):
            raise ScpiError(PROGRAM_RUNTIME)
        self._format[key] = int(value)

    def _next_error(self) -> tuple[float, str, float, float]:
        code, text = self.next_error()
        return code, text if code else "Queue Is Empty", 20 * bool(code), 1

    def _shown(self, value: object) -> str:
        if value is None or isinstance(value, bool):
            return {None: "nil", True: "true", False: "false"}[value]
        if isinstance(value, int | float):
            return f"{value:.{self._format['asciiprecision'] - 1}e}"
        return str(value)

    def _print(self, *values: object) -> None:
        self._say("\t".join(map(self._shown, values)).encode("latin-1"))

    def _print_buffer(self, first: float, last: float, *paths: str) -> None:
        columns = [self._readings(path) for path in paths]
        if not 1 <= first <= last <= min(map(len, columns)):
            raise ValueError(last)
        values = np.array([each[int(first) - 1 : int(last)] for each in columns]).T.ravel()
        if kind := _BINARY.get(self._format["data"]):
            self._say(b"#0" + values.astype("><"[self._format["byteorder"]] + kind).tobytes())
        else:
            self._say(", ".join(map(self._shown, values.tolist())).encode())

    def _say(self, reply: bytes) -> None:
        if len(self._replies) >= _MOST_UNREAD:
            raise ValueError("the output queue is full")
        self._replies.append(reply + b"\n")
