"""Line-based instruments: the IEEE 488.2 message exchange, and the SCPI parser on top of it."""

import itertools
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple

from instruments.core.clock import Clock
from simulated_backends.emulators.base import Emulator, Reply

Parser = Callable[[str], Any]
Answer = str | bytes | None

SYNTAX, WRONG_TYPE, SURPLUS, MISSING, UNDEFINED = -102, -104, -108, -109, -113
CONFLICT, OUT_OF_RANGE, ILLEGAL_VALUE, NO_DATA = -221, -222, -224, -230
PROGRAM_SYNTAX, PROGRAM_RUNTIME = -285, -286
OVERFLOW, INTERRUPTED, UNTERMINATED = -350, -410, -420

_TEXTS = {
    0: "No error",
    SYNTAX: "Syntax error",
    WRONG_TYPE: "Data type error",
    SURPLUS: "Parameter not allowed",
    MISSING: "Missing parameter",
    UNDEFINED: "Undefined header",
    CONFLICT: "Settings conflict",
    OUT_OF_RANGE: "Data out of range",
    ILLEGAL_VALUE: "Illegal parameter value",
    NO_DATA: "Data corrupt or stale",
    PROGRAM_SYNTAX: "Program syntax error",
    PROGRAM_RUNTIME: "Program runtime error",
    OVERFLOW: "Queue overflow",
    INTERRUPTED: "Query INTERRUPTED",
    UNTERMINATED: "Query UNTERMINATED",
}
_QUEUE_DEPTH = 30
_EVENT_BITS = {1: 32, 2: 16, 4: 4}  # by the hundreds of a negative code
_DEVICE_ERROR = 8
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|\([^()]*\)|.""", re.DOTALL)


class ScpiError(Exception):
    """Raise this in a command of a `ScpiEmulator`, to put a code in its error queue."""

    def __init__(self, code: int) -> None:
        self.code = code


@cache
def short(keyword: str) -> str:
    return re.sub("[a-z]", "", keyword)


def number(low: float = -math.inf, high: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not _NUMBER.fullmatch(text):
            raise ScpiError(WRONG_TYPE)
        if not (math.isfinite(value := float(text)) and low <= value <= high):
            raise ScpiError(OUT_OF_RANGE)
        return value

    return parse


def integer(low: float, high: float) -> Callable[[str], int]:
    return lambda text: round(number(low, high)(text))


def choice(*keywords: str) -> Callable[[str], str]:
    """Takes the short or the long form of a keyword, and gives the short one."""

    def parse(text: str) -> str:
        for keyword in keywords:
            if text.upper() in (keyword.upper(), short(keyword)):
                return short(keyword)
        raise ScpiError(ILLEGAL_VALUE)

    return parse


def switch(text: str) -> int:
    return int(choice("0", "1", "OFF", "ON")(text) in ("1", "ON"))


def quoted(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        raise ScpiError(WRONG_TYPE)
    return text[1:-1]


def split(text: str, separator: str) -> list[str]:
    """Cut at each separator that is outside quotes and brackets."""
    parts = [""]
    for token in _TOKEN.findall(text):
        if token == separator:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


class LineEmulator(Emulator):
    """Answers each line with one line, and keeps an error queue."""

    identity: str = "labctl,an emulator that has not set its identity,0,0"

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.error_queue: list[int] = []
        self.events = 0
        self._output = b""

    @abstractmethod
    def execute(self, line: str) -> Iterator[Answer]:
        """Carry out the commands of a line in turn. Rejected drops the rest of it."""

    def queue_error(self, code: int) -> None:
        self.events |= _EVENT_BITS.get(-code // 100, _DEVICE_ERROR)
        self.error_queue.append(code)
        if len(self.error_queue) > _QUEUE_DEPTH:
            self.error_queue[_QUEUE_DEPTH - 1 :] = [OVERFLOW]

    def next_error(self) -> tuple[int, str]:
        code = self.error_queue.pop(0) if self.error_queue else 0
        return code, _TEXTS.get(code, "Device error")

    def clear_status(self) -> None:
        self.error_queue.clear()
        self.events = 0

    def write(self, data: bytes) -> None:
        for line in filter(None, map(str.strip, data.decode("latin-1").split("\n"))):
            if self._output:
                self._output = b""
                self.queue_error(INTERRUPTED)
            answers = []
            try:
                for answer in self.execute(line):
                    if answer is not None:
                        answers.append(
                            answer.encode("latin-1") if isinstance(answer, str) else answer
                        )
            except ScpiError as rejected:
                self.queue_error(rejected.code)
            if answers:
                self._output = b";".join(answers) + b"\n"

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        if not self._output:
            if timeout > 0:  # with none, a server is only looking for something to pass on
                self.queue_error(UNTERMINATED)
                self.clock.wait(timeout)
            raise TimeoutError("no reply came")
        if terminator and (found := self._output.find(terminator, 0, count)) >= 0:
            count = found + 1
        data, self._output = self._output[:count], self._output[count:]
        return Reply(data, not self._output)

    def clear(self) -> None:
        self._output = b""

    def status_byte(self) -> int:
        return 16 * bool(self._output)


class _Command(NamedTuple):
    header: str
    handler: Callable[..., Answer]
    parsers: tuple[Parser, ...]
    least: int


class ScpiEmulator(LineEmulator):
    """The base class of an emulator that speaks SCPI.

    Set `identity`, and declare commands with `on` and `setting`, spelt as in the manual.
    """

    error_query: ClassVar[bool] = True

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.settings: dict[str, Any] = {}  # by the short form of their header
        self.defaults: dict[str, Any] = {}
        self._commands: dict[str, _Command] = {}
        self.on("*IDN?", lambda: self.identity)
        self.on("*RST", self.reset)
        self.on("*CLS", self.clear_status)
        self.on("*ESR?", self.take_events)
        self.on("*STB?", lambda: str(self.status_byte()))
        self.on("*WAI", self.finish)
        self.on("*OPC?", self._complete)
        if self.error_query:
            self.on("SYSTem:ERRor?", lambda: '{:+d},"{}"'.format(*self.next_error()))

    def on(
        self, header: str, handler: Callable[..., Answer], *parsers: Parser, optional: int = 0
    ) -> None:
        """A node in square brackets may be left out. So may the last `optional` parameters."""
        command = _Command(header, handler, parsers, len(parsers) - optional)
        forms = []
        for node in header.removesuffix("?").split(":"):
            keyword = node.strip("[]")
            forms.append({keyword.upper(), short(keyword)} | ({""} if keyword != node else set()))
        for nodes in itertools.product(*forms):
            self._commands[":".join(filter(None, nodes)) + "?" * header.endswith("?")] = command

    def setting(
        self, header: str, default: Any, parse: Parser, show: Callable[[Any], str] = str
    ) -> None:
        key = short(re.sub(r"\[.*?\]:", "", header))
        self.settings[key] = self.defaults[key] = default
        self.on(header, lambda value: self.change(key, value), parse)
        self.on(f"{header}?", lambda: show(self.settings[key]))

    def change(self, key: str, value: Any) -> None:
        self.settings[key] = value

    def reset(self) -> None:
        self.settings |= self.defaults

    def finish(self) -> None:
        """Wait for operations that go on after their command."""

    def labelled(self, header: str, answer: Answer) -> Answer:
        """The reply as it is sent, for instruments that repeat the header in it."""
        return answer

    def execute(self, line: str) -> Iterator[Answer]:
        path = ""
        for unit in filter(None, split(line, ";")):
            header, *rest = unit.split(maxsplit=1)
            if not header.startswith("*"):
                header = header[1:] if header.startswith(":") else path + header
                path = header[: header.rfind(":") + 1]
            if (command := self._commands.get(header.upper())) is None:
                raise ScpiError(UNDEFINED)
            texts = split(rest[0], ",") if rest else []
            if not command.least <= len(texts) <= len(command.parsers):
                raise ScpiError(MISSING if len(texts) < command.least else SURPLUS)
            values = [parse(text) for parse, text in zip(command.parsers, texts, strict=False)]
            yield self.labelled(command.header, command.handler(*values))

    def take_events(self) -> str:
        events, self.events = self.events, 0
        return str(events)

    def _complete(self) -> str:
        self.finish()
        return "1"
