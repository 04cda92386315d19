"""Records the traffic on a link, and plays it back in place of the instrument.

A transcript is one JSON object a line: `time`, `instrument`, `call`, and `sent`, `received` or
`error`. Bytes stand as Latin-1 text.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from instruments.core.clock import Clock
from instruments.transport.link import BusSession


class TranscribedSession:
    def __init__(
        self, session: BusSession, instrument: str, clock: Clock, lines: deque[str]
    ) -> None:
        self._session = session
        self._instrument = instrument
        self._clock = clock
        self._lines = lines

    @property
    def timeout(self) -> float:
        return self._session.timeout

    @timeout.setter
    def timeout(self, milliseconds: float) -> None:
        self._session.timeout = milliseconds

    @property
    def read_termination(self) -> str | None:
        return self._session.read_termination

    @read_termination.setter
    def read_termination(self, terminator: str | None) -> None:
        self._session.read_termination = terminator

    def write_raw(self, message: bytes) -> int:
        self._note(
            "write", lambda: self._session.write_raw(message), sent=message.decode("latin-1")
        )
        return len(message)

    def read_raw(self) -> bytes:
        return bytes(self._note("read", self._session.read_raw))

    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes:
        read = partial(self._session.read_bytes, count, break_on_termchar=break_on_termchar)
        return bytes(self._note("read", read))

    def read_stb(self) -> int:
        return int(self._note("poll", self._session.read_stb))

    def clear(self) -> None:
        self._note("clear", self._session.clear)

    def close(self) -> None:
        self._session.close()

    def _note(self, call: str, action: Callable[[], Any], **entry: object) -> Any:
        try:
            result = action()
            if call in ("read", "poll"):
                entry["received"] = result.decode("latin-1") if call == "read" else result
            return result
        except BaseException as error:
            entry["error"] = str(error) or type(error).__name__
            raise
        finally:
            about = {"time": self._clock.now(), "instrument": self._instrument, "call": call}
            self._lines.append(json.dumps(about | entry) + "\n")


class Replay:
    """The recorded traffic of every instrument, in order."""

    def __init__(self, lines: Iterable[str], clock: Clock) -> None:
        self.entries: deque[dict[str, Any]] = deque(map(json.loads, lines))
        self.departure: str | None = None  # the first one
        self._clock = clock
        self._played = 0
        # The recorded times are kept as they are. A shift would change their rounding, and with
        # it the poll at which a driver's wait ends.
        clock.wait(self.entries[0]["time"] - clock.now() if self.entries else 0.0)

    def play(self, instrument: str, call: str, sent: str | None = None) -> Any:
        entry = self.entries[0] if self.entries else {}
        expected = [entry.get(key) for key in ("instrument", "call", "sent")]
        if self.departure is None and expected != [instrument, call, sent]:
            recorded = " ".join(map(repr, filter(None, expected))) or "nothing more"
            made = " ".join(map(repr, filter(None, (instrument, call, sent))))
            self.departure = (
                f"At message {self._played + 1} the transcript has {recorded}, "
                f"but the driver did {made}."
            )
        if self.departure:
            raise OSError(self.departure)
        self.entries.popleft()
        self._played += 1
        self._clock.wait(entry["time"] - self._clock.now())
        if "error" in entry:
            raise OSError(entry["error"])
        return entry.get("received")


class ReplaySession:
    def __init__(self, replay: Replay, instrument: str) -> None:
        self.timeout = 0.0
        self.read_termination: str | None = None
        self._play = partial(replay.play, instrument)

    def write_raw(self, message: bytes) -> int:
        self._play("write", message.decode("latin-1"))
        return len(message)

    def read_raw(self) -> bytes:
        return str(self._play("read")).encode("latin-1")

    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes:
        return self.read_raw()

    def read_stb(self) -> int:
        return int(self._play("poll"))

    def clear(self) -> None:
        self._play("clear")

    def close(self) -> None:
        pass
