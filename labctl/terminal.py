"""Keeps escape codes in users' text from acting on the terminal, and units from being lost."""

import codecs
import io
import re
import sys
import traceback
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# All control characters but tab and line feed, and those that reverse the order of the text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NAMES = {"\u03a9": "ohm", "\u2126": "ohm", "µ": "u", "μ": "u", "°": "deg", "√": "rt", "±": "+/-"}
_NAMES |= {"×": "x", "−": "-", "·": "*", "≥": ">=", "≤": "<=", "′": "'", "…": "..."}
_POWER = re.compile("([⁻⁰¹²³⁴-⁹]+)")
# These may fit a code page. But a Windows pipe is written in one page and shown in another.
_UNIT_SYMBOLS = re.compile(r"[Ω√]|(?<=[ (\[])[µ°±×]|(?<=[mAVs0])[⁻⁰¹²³⁴-⁹]+")


def printable(text: str) -> str:
    r"""Control characters spelt out as in JSON, such as `\u001b`."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def spelt_out(symbols: str) -> str:
    """In ASCII, as units are typed: `kohm`, `uA`, `cm^2`. What has no such name is escaped."""
    text = _POWER.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), symbols)
    return "".join(map(_name, text)).encode("ascii", "backslashreplace").decode()


def _name(symbol: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(symbol, ""))
    if symbol in _NAMES or not greek:
        return _NAMES.get(symbol, symbol)
    return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()


def _spell_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return spelt_out(error.object[error.start : error.end]), error.end


codecs.register_error("labctl.spell", _spell_unencodable)


class _PrintableStream:
    def __init__(self, stream: TextIO) -> None:
        self._has_code_page = False  # as a pipe or a file has on Windows
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="labctl.spell")
            self._has_code_page = not codecs.lookup(stream.encoding).name.startswith("utf")
        self._stream = stream
        # rich draws with escape codes of its own on this stream. Give it only `printable` text.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        shown = printable(text)
        if self._has_code_page:
            shown = _UNIT_SYMBOLS.sub(lambda found: spelt_out(found[0]), shown)
        self._stream.write(shown)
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
