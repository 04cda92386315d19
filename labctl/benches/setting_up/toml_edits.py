"""Changes one value in TOML text, and leaves every comment and every other line as it was."""

import re
from collections.abc import Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

Place = tuple[str, ...]
"""The keys that lead to a value, such as ("device", "read", "voltage")."""


def value_at(tables: object, place: Place) -> Any:
    for key in place:
        tables = tables.get(key) if isinstance(tables, Mapping) else None
    return tables


def with_value(text: str, place: Place, value: object) -> str:
    """None removes the value, and then any table that this leaves empty."""
    document = tomlkit.parse(text)
    plain = document.unwrap()
    if value is None:
        while len(place) > 1 and len(value_at(plain, place[:-1])) == 1:
            place = place[:-1]
    while len(place) > 1 and not _is_section(value_at(document, place[:-1])):
        place, key = place[:-1], place[-1]  # a table on one line is written again whole
        others = old if isinstance(old := value_at(plain, place), dict) else {}
        value = {name: each for name, each in (others | {key: value}).items() if each is not None}
    table, old = value_at(document, place[:-1]), value_at(plain, place)
    if _is_section(table.get(place[-1])):
        if isinstance(value, dict):  # key by key, which keeps the comments inside it
            for key in [*value, *(old.keys() - value.keys())]:
                if value.get(key) != old.get(key):
                    text = with_value(text, (*place, key), value.get(key))
            return text
        text = _without_section(text, place)
        return text if value is None else with_value(text, place, value)
    if value is None:
        del table[place[-1]]
    else:
        table[place[-1]] = _item(place, value)
    return document.as_string() if old is not None else _above_comments(text, document.as_string())


def with_section(text: str, section: str, before: str) -> str:
    """Put it above the table `before` and that table's comments, or else at the end."""
    if found := re.search(rf"^(?:#.*\n)*\[{before}[].]", text, re.MULTILINE):
        return f"{text[: found.start()]}{section}\n\n{text[found.start() :]}"
    return f"{text.rstrip()}\n\n{section}\n"


def _is_section(value: object) -> bool:
    return isinstance(value, MutableMapping) and not isinstance(value, InlineTable)


def _item(place: Place, value: object) -> Any:
    if isinstance(value, dict) and (len(place) == 1 or place == ("device", "limits")):
        section = tomlkit.table()
        section.update({key: _item((*place, key), each) for key, each in value.items()})
        return section
    return tomlkit.value(_on_one_line(value))


def _on_one_line(value: Any) -> str:
    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    pairs = (
        f"{tomlkit.key(key).as_string()} = {_on_one_line(each)}" for key, each in value.items()
    )
    return f"{{ {', '.join(pairs)} }}"


def _above_comments(before: str, after: str) -> str:
    """tomlkit puts a new key last in its table, below the comments about the next table."""
    lines, now = before.split("\n"), [line for line in after.split("\n") if line.strip()]
    written = [number for number, line in enumerate(lines) if line.strip()]
    if len(now) != len(written) + 1:
        return after
    new = next((n for n, old in enumerate(written) if lines[old] != now[n]), len(written))
    above = [number for number in written[:new] if not lines[number].lstrip().startswith("#")]
    lines.insert(above[-1] + 1 if above else 0, now[new])
    return "\n".join(lines)


def _without_section(text: str, place: Place) -> str:
    """Keys first and then headings, as tomlkit would take the next table's comments too."""
    document = tomlkit.parse(text)
    if not _is_section(section := value_at(document, place)):
        del value_at(document, place[:-1])[place[-1]]
        return document.as_string()
    for key in section:
        text = _without_section(text, (*place, key))
    keys = r"[ \t]*\.[ \t]*".join(rf"[\"']?{re.escape(key)}[\"']?" for key in place)
    return re.sub(rf"(?m)^[ \t]*\[[ \t]*{keys}[ \t]*\].*\n?", "", text)
