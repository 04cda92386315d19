"""The lines of a text file, searched and split in bulk."""

import csv
import io
import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from instruments.core.errors import Refused

NUMBER = r"[-+−]?(?:[0-9]+(?:[.,][0-9]+|\.)?|[.,][0-9]+)(?:[eE][-+−]?[0-9]+)?"
MISSING = (
    r"(?i:[-+]?(?:nan|inf|infinity)|n/?a|null|none|-+|#[a-z/0]+[!?]?|-?1\.#[a-z]+0*(?:e\+0+)?)"
)
GROUPED = r"^[-+−]?[1-9][0-9]{0,2},[0-9]{3}$"  # its comma may mark decimals or thousands

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = ("\t", ";", " ", ",", "|")  # a tie goes to the earlier
_FAVOUR = {"\t": 1.2, ";": 1.2}  # these are seldom in a file for any other reason
_SAMPLED_LINES = 60
_SAMPLED_LENGTH = 2000
_MOST_TEXT = 10_000  # lines in one stretch
_ALIKE = 10  # rows in one format, after which a shorter last number is suspect
_LONGEST_CELL = 100  # in lines
_LAST_NUMBER = re.compile(r"(?<![\d.])(\d+\.?\d*)(?:[eE][-+]?(\d+))?$")

is_number = re.compile(NUMBER).fullmatch


@dataclass(frozen=True)
class TextLines:
    text: pa.Array
    numbers: NDArray[Any]  # as an editor counts them
    delimiter: str

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: slice | NDArray[Any]) -> "TextLines":
        text = self.text[which] if isinstance(which, slice) else self.text.take(which)
        return replace(self, text=text, numbers=self.numbers[which])

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        return matches(self.text, pattern)

    def rows(self) -> list[list[str]]:
        """Each line's cells, less the empty ones at its end."""
        if len(self) > _MOST_TEXT:
            raise Refused(
                f"line {self.numbers[0]} starts over {_MOST_TEXT:,} lines that are not rows of "
                "plain numbers. Check the delimiter, and that no cell has units in it."
            )
        return [_row(line, self.delimiter).copy() for line in self.text.to_pylist()]

    def cells(self) -> pa.Array:
        """A list of cells for each line."""
        text, delimiter = self.text, self.delimiter
        if pc.any(pc.match_substring_regex(text, '"')).as_py():
            between = re.escape(delimiter)
            plain = f' *(?:"[^"{between}]*" *|[^"{between}]*)'
            if not self.matching(f"^{plain}(?:{between}{plain})*$").all():
                return pa.array([split(line, delimiter) for line in text.to_pylist()])
            text = pc.replace_substring(text, '"', "")
        if delimiter == " ":
            return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
        return pc.split_pattern(text, delimiter)


@lru_cache(maxsize=2000)  # a file's records repeat most of their settings
def _row(line: str, delimiter: str) -> list[str]:
    return trimmed(split(line, delimiter))


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False))


def split(line: str, delimiter: str) -> list[str]:
    if '"' in line and len(line) < csv.field_size_limit():
        line = line.strip() if delimiter == " " else line
        quoted = csv.reader(io.StringIO(line), delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for row in quoted for cell in row]
    return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]


def trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def decoded(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or cp1252, as lab software on Windows writes it."""
    from charset_normalizer import from_bytes  # not before it is needed, for a quick start

    found = from_bytes(
        data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    if not found:
        raise Refused(
            "this is not text in UTF-8, UTF-16 or cp1252. Save the file as CSV UTF-8. An import "
            "also takes another encoding, as in encoding=gbk."
        )
    # The library ranks by how much the text is like prose, which would spoil a − among numbers.
    return str(min(found, key=lambda each: _ENCODINGS.index(each.encoding)))


def read_lines(text: str, delimiter: str | None = None, *, empty_rows: bool = False) -> TextLines:
    """Without the empty lines. With `empty_rows`, a line of empty cells is kept."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    whole = pc.split_pattern(pa.array([text]), "\n").flatten()
    kept = matches(whole, r"[^ \x00\x1a]" if empty_rows else r'[^\s,;|"\x00\x1a]')
    if '"' in text:
        whole = _with_broken_cells_joined(whole, kept)
    numbers = np.flatnonzero(kept) + 1
    if not len(numbers):
        raise Refused("the file is empty. Export it again.")
    whole = whole[: len(numbers)] if numbers[-1] == len(numbers) else whole.filter(kept)
    if not text.endswith("\n"):
        _refuse_cut_number(whole[-_ALIKE - 1 :].to_pylist(), int(numbers[-1]))
    if declared := re.fullmatch(r'"?sep=([,;|\t])"?', whole[0].as_py()):
        return TextLines(whole[1:], numbers[1:], delimiter or declared[1])
    return TextLines(whole, numbers, delimiter or _delimiter(whole))


def _refuse_cut_number(lines: list[str], number: int) -> None:
    """A file that ends in the middle of 1.2e-10 would be read as 1.2, or as 0.12."""
    *earlier, last = (_LAST_NUMBER.search(line[-_SAMPLED_LENGTH:]) for line in lines)
    exponents = [len(each[2] or "") if each else 0 for each in earlier]
    is_row = last and re.match(r"\W*(\d|DataValue)", lines[-1]) and re.search("[1-9]", last[1])
    if last and is_row and len(exponents) == _ALIKE and len(last[2] or "") < min(exponents):
        raise Refused(
            f"line {number} ends in '{last[0]}', which looks cut off. Remove that line, or if the "
            "value is right, add a line break after it."
        )


def _with_broken_cells_joined(lines: pa.Array, kept: NDArray[np.bool_]) -> pa.Array:
    """A quoted cell may hold line breaks. The lines that it takes up are no longer `kept`."""
    uneven = np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2).tolist()
    joined = {}
    for first, last in pairwise(uneven):
        if kept[first] and last - first < _LONGEST_CELL:
            parts = lines[first : last + 1].to_pylist()
            opens = re.search(r'(?:^|[,;\t|]) ?"(?:[^"]|"")*$', parts[0])
            if opens and re.match(r'(?:[^"]|"")*"(?:$|[,;\t|])', parts[-1]):
                joined[first], kept[first + 1 : last + 1] = "\n".join(parts), False
    if not joined:
        return lines
    changed = np.isin(np.arange(len(lines)), list(joined))
    return pc.replace_with_mask(lines, pa.array(changed), pa.array(joined.values(), pa.string()))


def _delimiter(lines: pa.Array) -> str:
    """The one that gives the most numbers and the fewest other pieces."""
    chosen = np.unique(np.linspace(0, len(lines) - 1, _SAMPLED_LINES).astype(int))
    sample = [line[:_SAMPLED_LENGTH] for line in lines.take(chosen).to_pylist()]

    def score(delimiter: str) -> tuple[float, int]:
        rows = [trimmed(split(line, delimiter)) for line in sample]
        counts = [(sum(1 for cell in row if is_number(cell)), len(row)) for row in rows]
        if delimiter == " ":  # words in a note are not cells
            counts = [(found, cells) for found, cells in counts if 2 * found >= cells]
        numbers = sum(found - 0.1 * (cells - found) for found, cells in counts if found)
        return numbers * _FAVOUR.get(delimiter, 1), 0 if delimiter == " " else sum(
            len(row) > 1 for row in rows
        )

    return max(_DELIMITERS, key=score)
