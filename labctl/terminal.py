"""Keeps escape codes in users' text from acting on the terminal."""

import io
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# All control characters but tab and line feed, and those that reverse the order of the text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Control characters spelt out as in JSON, such as `\u001b`."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


class _PrintableStream:
    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a Windows pipe may have no Ω
        self._stream = stream
        # rich draws with escape codes of its own on this stream. Give it only `printable` text.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _guarded(stream: TextIO | None) -> TextIO | None:
    return stream and cast(TextIO, _PrintableStream(stream))  # pythonw has no streams


@contextmanager
def printable_output() -> Iterator[None]:
    """All that is written to stdout and stderr goes through `printable`, a traceback too."""
    with redirect_stdout(_guarded(sys.stdout)), redirect_stderr(_guarded(sys.stderr)):
        try:
            yield
        except Exception:
            sys.excepthook = _print_traceback
            raise


def _print_traceback(kind: object, error: BaseException, frames: object) -> None:
    traceback.print_exception(error, file=_guarded(sys.stderr))
