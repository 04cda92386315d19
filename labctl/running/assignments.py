"""NAME=VALUE words on the command line."""

from collections.abc import Iterable

from instruments.core.errors import Refused


def parse_assignments(words: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, sign, value = word.partition("=")
        name = name.strip().replace("-", "_")
        if not (sign and name and value.strip()):
            raise Refused(
                f"'{word}' is not NAME=VALUE. Leave no space around '=', and quote a value that "
                'has one, as in stop="2 V".'
            )
        if name in values:
            raise Refused(f"{name} is given twice. Give it once.")
        values[name] = value
    return values
