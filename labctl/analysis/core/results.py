"""What an analysis returns, and how that is stored as a run's summary and read back.

A summary is flat JSON. A key ends in its unit, as in `set_voltage_V`, and the error of that value
is under `set_voltage_error_V`. Only this module knows that rule.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from numbers import Real
from typing import Any, Self, TypeVar

from instruments.core.errors import Refused
from instruments.core.units import SI_UNITS
from labctl.plotting import Figure
from labctl.storage.layout import plain

Evidence = Figure | Callable[[], Figure | None] | None

SHARE = "share"
"""The unit of a fraction of 1, which is shown as a percentage."""

COUNTED_IN = (SHARE, "cycles", "bits", "decades")
"""Units that are words, and so read as a part of the name."""

_SI = "|".join(SI_UNITS)
_UNIT_IN_KEY = re.compile(
    rf"(.+?)_((?:[num]?(?:{_SI})2?_)?per_(?:{_SI}|c?m2)|{_SI}|eV|m2|m|{'|'.join(COUNTED_IN)})"
)
# Results are pooled and plotted by unit, so each quantity has only one.
_PLAIN_UNITS = {prefix + unit: unit for prefix in "fpnuµmkMG" for unit in (*SI_UNITS, "m")}
_PLAIN_UNITS |= {"%": SHARE, "Ω": "ohm", "kΩ": "ohm", "MΩ": "ohm", "°C": "degC"}
_IS_A_SHARE = re.compile(r"(?:.*_)?(?:accuracy|yield)|share")

Kind = TypeVar("Kind", bound=Enum)


class Verdict(StrEnum):
    """The base of the answers that an analysis chooses from. `{}` stands for a detail."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        patterns = {each: ".+".join(map(re.escape, each.split("{}"))) for each in cls}
        return next((each for each in cls if re.fullmatch(patterns[each], str(value))), None)


@dataclass(frozen=True)
class ResultEntry:
    """One named part of a Result."""

    name: str

    @property
    def key(self) -> str:
        return self.name

    @property
    def stored(self) -> Any:
        """What the summary holds under `key`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Value(ResultEntry):
    """An entry of a `Result` that holds a number, or a list of them.

    NaN and None stand for one that is not known.

    `error` is a standard error, in the same unit. `count` is how many readings, cycles or cells
    the number rests on; a tally has none.
    """

    number: Any
    unit: str = ""
    error: Any = None
    count: int | Sequence[int | None] | None = None

    def __post_init__(self) -> None:
        if plain_unit := _PLAIN_UNITS.get(self.unit):
            raise Refused(f"Give {self.name} in '{plain_unit}', not in '{self.unit}'.")

    @property
    def key(self) -> str:
        return self.name + self._ending

    @property
    def error_key(self) -> str:
        return f"{self.name}_error{self._ending}"

    @property
    def stored(self) -> Any:
        return self.number

    @property
    def is_single(self) -> bool:
        return isinstance(self.number, Real)

    @property
    def _ending(self) -> str:
        if not self.unit or (self.unit == SHARE and _IS_A_SHARE.fullmatch(self.name)):
            return ""
        spelt = unicodedata.normalize("NFKC", self.unit).replace("μ", "u").replace("/", "_per_")
        return f"_{spelt.removeprefix('1_')}"


@dataclass(frozen=True)
class Conclusion(ResultEntry):
    """An entry of a `Result` that holds a `Verdict`, or a list of them.

    `words` is its text with any details filled in.
    """

    verdict: Verdict | Sequence[Verdict | None]
    words: str | Sequence[str | None] = ""

    @property
    def stored(self) -> Any:
        if self.words:
            return self.words
        is_single = isinstance(self.verdict, Verdict)
        return str(self.verdict) if is_single else [each and str(each) for each in self.verdict]


@dataclass(frozen=True)
class Remark(ResultEntry):
    """Anything that is neither a number nor a verdict: words, a list of names, true or false."""

    content: Any

    @property
    def stored(self) -> Any:
        return self.content


class Missing(Remark):
    """An entry of a `Result` that gives the reason why there is no value."""


class Method(Remark):
    """How the values were worked out. Its name ends in `method`."""


@dataclass(frozen=True)
class Part(ResultEntry):
    """A Result within a Result, such as the fit at one bias."""

    result: "Result"

    @property
    def stored(self) -> Any:
        return self.result.summary()


class Result(Mapping[str, ResultEntry]):
    """What an analysis found: its entries by their keys, and the figure that shows the evidence.

    Give `figure` as a function that makes it, and it costs nothing until somebody looks.
    """

    def __init__(self, *entries: ResultEntry, figure: Evidence = None) -> None:
        if not all(isinstance(each, ResultEntry) for each in entries):
            raise Refused("Give a Result its entries one by one, as in Result(Value(...), ...).")
        self._entries = {each.key: each for each in entries}
        self._figure = figure
        self.simulated = False

    @property
    def figure(self) -> Figure | None:
        """The findings drawn on the data, if the analysis has such a figure."""
        if callable(self._figure):
            self._figure = self._figure()
        if not isinstance(self._figure, Figure | None):
            raise Refused("The figure of a Result must be a labctl.Figure.")
        if self._figure:
            self._figure.simulated |= self.simulated
        return self._figure

    @figure.setter
    def figure(self, figure: Evidence) -> None:
        self._figure = figure

    def add(self, *entries: ResultEntry) -> Self:
        """Each takes the place of any entry that has its key."""
        self._entries |= {each.key: each for each in entries}
        return self

    def number(self, key: str) -> float:
        """A single value, or NaN if there is none."""
        entry = self.get(key)
        return float(entry.number) if isinstance(entry, Value) and entry.is_single else math.nan

    def verdict(self, key: str, kind: type[Kind]) -> Kind | None:
        """The member of `kind` that the entry names, in a fresh Result or a stored one."""
        with suppress(KeyError, ValueError):
            return kind(self[key].stored)
        return None

    def flat(self) -> Iterator[ResultEntry]:
        """The entries, with those of each part under longer names, such as `tat_slope`."""
        for entry in self.values():
            if isinstance(entry, Part):
                yield from (replace(e, name=f"{entry.name}_{e.name}") for e in entry.result.flat())
            else:
                yield entry

    def summary(self) -> dict[str, Any]:
        """As a run stores it, and as `--json` and `labctl.analyse` give it."""
        summary = {}
        for key, entry in self.items():
            summary[key] = plain(entry.stored)
            if isinstance(entry, Value) and entry.error is not None:
                summary[entry.error_key] = plain(entry.error)
        return summary

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        """Read a stored summary. It keeps no counts, and its verdicts and reasons become remarks.

        Use `verdict` to get a verdict back.
        """
        entries = {key: _entry(str(key), content) for key, content in summary.items()}
        for key in list(entries):
            if isinstance(value := entries.get(key), Value):
                error = entries.get(value.error_key)
                if isinstance(error, Value) and error.error is None:
                    del entries[value.error_key]
                    known = math.nan if error.number is None else error.number
                    entries[key] = replace(value, error=known)
        return cls(*entries.values())

    @classmethod
    def side_by_side(cls, results: Sequence["Result"]) -> Self:
        """One Result whose entries are lists, with a place for each of these."""
        keys = dict.fromkeys(key for result in results for key in result)
        return cls(*(_listed([result.get(key) for result in results]) for key in keys))

    def __getitem__(self, key: str) -> ResultEntry:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Result({', '.join(map(repr, self.values()))})"


def _entry(key: str, content: Any) -> ResultEntry:
    if isinstance(content, Mapping):
        return Part(key, Result.from_summary(content))
    if not _is_numeric(content):
        return Method(key, content) if key.endswith("method") else Remark(key, content)
    if _IS_A_SHARE.fullmatch(key):
        return Value(key, content, SHARE)
    if match := _UNIT_IN_KEY.fullmatch(key):
        unit = re.sub("^per_", "1/", match[2]).replace("_per_", "/").replace("2", "²")
        if (value := Value(match[1], content, re.sub("^u", "µ", unit))).key == key:
            return value
    return Value(key, content)


def _is_numeric(content: Any) -> bool:
    if isinstance(content, list | tuple):
        return all(map(_is_numeric, content))
    return content is None or (isinstance(content, int | float) and not isinstance(content, bool))


def _listed(entries: list[ResultEntry | None]) -> ResultEntry:
    def each(field: str) -> list[Any]:
        return [getattr(entry, field, None) for entry in entries]

    first = next(entry for entry in entries if entry is not None)
    if isinstance(first, Value):
        errors = each("error") if any(error is not None for error in each("error")) else None
        return Value(first.name, each("number"), first.unit, errors, each("count"))
    if isinstance(first, Conclusion):
        return Conclusion(first.name, each("verdict"), each("stored"))
    return (type(first) if isinstance(first, Remark) else Remark)(first.name, each("stored"))
