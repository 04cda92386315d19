"""Reads TOML that people wrote, and says in a sentence what is wrong with it."""

import tomllib
from pathlib import Path
from typing import Any

from instruments.errors import Refused

_LARGEST_FILE = 1_000_000
_KEYWORDS = (  # names from a fixed list, which people write as on the front panel: "B1500"
    *((instrument, "model") for instrument in ("analyser", "scope", "matrix", "thermal")),
    ("simulation", "device"),
)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Refused(f"{path} is over 1 MB, which is too large for a settings file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it again with UTF-8 encoding.") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        # Text copied from a web page or a word processor has no-break spaces.
        table = tomllib.loads(text.replace("\xa0", " "))
    except tomllib.TOMLDecodeError as error:
        raise Refused(
            f"{source} is not valid TOML: {error}. Each line is a [table], a # comment or "
            'key = value, and values with units need quotes, as in "2 V".'
        ) from None
    for name, key in _KEYWORDS:
        part = table.get(name)
        word = part.get(key) if isinstance(part, dict) else None
        if isinstance(word, str) and not word.lower().endswith(".toml"):
            table[name][key] = word.lower()
    return table


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result
