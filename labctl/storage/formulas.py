"""Keeps text from being run as a formula when a spreadsheet opens a CSV file."""

import re

# A spreadsheet may split cells at any of these marks, whichever one the file was written with.
_CELL_START = r"(^|[,;\t\r\n\"])"
_FORMULA = r"(?=['\s]{0,200}+[=+\-@＝＋－＠]|['\s]{201})"


def as_text(text: str) -> str:
    """With an apostrophe wherever a formula could start."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def as_written(text: str) -> str:
    return re.sub(_CELL_START + "'" + _FORMULA, r"\1", text)
