"""The person at the bench: how labctl asks them something, and how it waits for the answer."""

import json
import select
import sys
import threading
import time
from collections.abc import Callable
from typing import Protocol

from instruments.core.clock import Clock, never

BY_HAND = "operator"
"""The address of an instrument that is worked by hand."""

ASKING = threading.Event()
"""Set while a question is on the terminal, where nothing else may be drawn."""

Ask = Callable[[str, tuple[str, ...]], str]
"""Puts a question to the operator, and returns one of the answers."""

_POLL = 0.1
_BAR_CLEARS = 0.3  # seconds in which a progress bar makes way


class Operator(Protocol):
    def is_present(self) -> bool: ...

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool]
    ) -> str | None:
        """One of the answers, or None once `give_up` holds or nobody is there."""

    def tell(self, text: str) -> None: ...


class TerminalOperator:
    def is_present(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty()

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool] = never
    ) -> str | None:
        """Enter alone gives the first answer, and the start of an answer is enough."""
        while True:
            print(f"{question} [{' / '.join(answers)}] ", end="", file=sys.stderr, flush=True)
            while give_up is not never and not _is_typing():
                if give_up():
                    print(file=sys.stderr)
                    return None
            if not (line := sys.stdin.readline()):
                return None
            for answer in answers:
                if answer.startswith(line.strip().lower()):
                    return answer

    def tell(self, text: str) -> None:
        print(f"labctl: {text}", file=sys.stderr)


class OperatorInRun(TerminalOperator):
    """Asks while a run is under way."""

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool] = never
    ) -> str | None:
        ASKING.set()
        try:
            time.sleep(_BAR_CLEARS)
            return super().ask(question, answers, give_up)
        finally:
            ASKING.clear()


class ScriptedOperator(TerminalOperator):
    """A script's own function answers."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def is_present(self) -> bool:
        return True

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool] = never
    ) -> str | None:
        if (answer := self._ask(question, answers)) not in answers:
            raise ValueError(f"`ask` must return one of {answers}, and gave {answer!r}")
        return answer


class OperatorSession:
    """Stands where an instrument's bus would, so that transcripts and replay need no more."""

    def __init__(self, operator: Operator, clock: Clock) -> None:
        self.timeout = 0.0
        self.read_termination: str | None = None
        self._operator = operator
        self._clock = clock
        self._message = b""

    def write_raw(self, message: bytes) -> int:
        self._message = message
        return len(message)

    def read_raw(self) -> bytes:
        message, operator, clock = json.loads(self._message), self._operator, self._clock
        if "tell" in message:
            operator.tell(message["tell"])
        elif not operator.is_present():
            return b"absent\n"
        elif "ask" in message:
            end = time.monotonic() + message["patience"]
            answer = operator.ask(
                message["ask"],
                ("cancel", "ready"),
                lambda: clock.should_stop() or time.monotonic() > end,
            )
            return f"{answer or 'silent'}\n".encode()
        return b"here\n"

    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes:
        return self.read_raw()

    def read_stb(self) -> int:
        return 0

    def clear(self) -> None:
        """No answer outlasts its question."""

    def close(self) -> None:
        pass


def _is_typing() -> bool:
    """Waits a moment for a line at the terminal, or on Windows for its first key."""
    if sys.platform == "win32":
        import msvcrt

        time.sleep(_POLL)
        return msvcrt.kbhit()
    return bool(select.select([sys.stdin], [], [], _POLL)[0])
