"""The table reader, as the importers use it. It lives in `procedures`, which needs it too."""

from labctl.importers.records import ImportOptions
from procedures.framework.table_lines import MISSING, NUMBER, TextLines, is_number, read_lines

__all__ = ["MISSING", "NUMBER", "TextLines", "is_number", "lines_of"]

_NAMED = {"tab": "\t", "space": " "}


def lines_of(text: str, options: ImportOptions) -> TextLines:
    return read_lines(text, _NAMED.get(options.delimiter or "", options.delimiter))
