"""Calls the library over the B1500A's link, and turns its return codes into errors."""

import json
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any

from instruments.b1500.wgfmu.binding import PREFIX, SIGNATURES, LibraryUnavailable
from instruments.core.errors import InstrumentError, Refused
from instruments.transport.link import Link

_NO_SESSION = -3
_MOST_MESSAGES = 16
_TIMEOUT = 10.0  # seconds. Its own is 100, during which nothing could stop the program.
_REMEDIES = {"RSU is not connected": "Turn the B1500A off, and cable an RSU to that channel."}


class WgfmuLibrary:
    def __init__(self, link: Link, drain_errors: Callable[[], object]) -> None:
        self.link = link
        self._drain_errors = drain_errors

    def start_session(self) -> None:
        """Any earlier session ends first. An entry in the mainframe's error queue would fail it."""
        self.call("closeSession", tolerated=(_NO_SESSION,))
        self._drain_errors()
        self.call("openSession", self.link.address)
        self.call("setTimeout", _TIMEOUT)

    def channels(self) -> list[int]:
        (count,) = self.call("getChannelIdSize")
        return list(self.call("getChannelIds", count)[0]) if count else []

    def call(self, name: str, *inputs: object, tolerated: Container[int] = ()) -> list[Any]:
        """Gives the function's outputs."""
        code, *outputs = self._exchange(name, inputs)
        if code and code not in tolerated:
            text = self._error_text()
            remedies = [remedy for cause, remedy in _REMEDIES.items() if cause in text]
            raise InstrumentError(
                " ".join([f"The WGFMU's library gave error {code} for {name}.", text, *remedies])
            )
        return outputs

    def _exchange(self, name: str, inputs: tuple[object, ...]) -> list[Any]:
        try:
            self.link.write(f"{PREFIX}{name} {json.dumps(inputs)}")
        except InstrumentError as error:
            if isinstance(error.__cause__, LibraryUnavailable):
                raise Refused(str(error.__cause__)) from None
            raise
        reply = self.link.read()
        with suppress(ValueError):
            match json.loads(reply.removeprefix(f"{PREFIX}{name} ")):
                case [int(code), *outputs]:
                    kinds = [] if code else [k for k in SIGNATURES[name].split() if k[0] == "&"]
                    if len(outputs) == len(kinds) and all(map(_is_a, outputs, kinds)):
                        return [code, *outputs]
        raise self.link.garbled(reply)

    def _error_text(self) -> str:
        """The last of the library's messages. Those before it are of errors that were expected."""
        text = ""
        with suppress(InstrumentError, ValueError):
            for _ in range(_MOST_MESSAGES):
                if not (size := self._exchange("getErrorSize", ())[-1]) > 0:
                    break
                _, text = self._exchange("getError", (size + 1,))
        return " ".join(text.rpartition(";\n")[2].split())


def _is_a(value: object, kind: str) -> bool:
    if kind == "&char[]":
        return isinstance(value, str)
    values = value if kind.endswith("[]") else [value]
    wanted = float if "double" in kind else int
    return isinstance(values, list) and set(map(type, values)) <= {wanted}
