"""Reads and saves TOML that people wrote, and says in a sentence what is wrong with it."""

import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

from instruments.core.errors import Refused
from labctl.storage.drafts import drafted

_LARGEST_FILE = 1_000_000
_DEEPEST = 32  # tables and lists within each other
# tomllib would take minutes and gigabytes over a key of very many parts.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_ENDLESS_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{100}}")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it again with UTF-8 encoding.") from None
    if len(text) > _LARGEST_FILE:
        raise Refused(f"{path} is over 1 MB, which is too large for a settings file.")
    return text


def save_text(path: Path, text: str, *, replace: bool = False) -> None:
    """Write it whole or not at all. A file that it replaces keeps its line ends and its rights."""
    replaces = replace and os.access(path, os.F_OK)
    if replaces and not os.access(path, os.W_OK):
        raise Refused(f"{path.name} is read-only. Save it under another name.")
    with drafted(path.resolve() if replaces else path, replace=replaces) as draft:
        ending = "\r\n" if replaces and b"\r\n" in path.read_bytes() else "\n"
        with draft.open("w", encoding="utf-8", errors="replace", newline=ending) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if replaces:
            shutil.copymode(path, draft)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    too_deep = Refused(f"{source} nests tables or lists over {_DEEPEST} deep. Flatten them.")
    # Text copied from a web page or a word processor has no-break spaces.
    text = text.replace("\xa0", " ")
    if _ENDLESS_KEY.search(text):
        raise too_deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:  # also for a number of thousands of digits
        raise Refused(
            f"{source} is not valid TOML: {error}. Each line is a [table], a # comment or "
            'key = value, and values with units need quotes, as in "2 V".'
        ) from None
    if _is_deeper(table, _DEEPEST):
        raise too_deep
    return table


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels < 0 or any(_is_deeper(item, levels - 1) for item in items)


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result
