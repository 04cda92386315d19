"""What every reader takes and gives."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from instruments.core.settings import Amperes, Ohms, Settings, measured_in
from labctl.analysis.tables.dimensions import Area, Thickness
from labctl.storage.labels import Labels
from labctl.storage.sources import Source
from procedures.framework.streams import Plot

LARGEST_INPUT = 500_000_000  # bytes, as stored or unpacked
_LONGEST_NAME = 200
_YES, _NO = {"1", "1.0", "true"}, {"0", "0.0", "false", "nan", ""}
_TIME_FORMATS = ("%m/%d/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%Y %H:%M", "%Y/%m/%d %H:%M:%S")
_SYMBOLS = {"second": "s", "volt": "V", "ampere": "A"}  # as oscilloscopes spell them


class ImportOptions(Settings):
    encoding: str | None = None
    delimiter: Literal[",", ";", "|", "tab", "space"] | None = None
    decimal: Literal[".", ","] | None = None
    each_row: Literal["device"] | None = None
    sort_by: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    compliance: Amperes | None = None
    series_resistor: Annotated[float, Field(ge=0), measured_in("ohm")] | None = None
    shunt: Ohms | None = None
    area: Area | None = None
    thickness: Thickness | None = None
    sample: str = ""
    device: str = ""
    operator: str = ""
    notes: str = ""


@dataclass(frozen=True)
class Origin:
    """What labctl's own CSV says of the run that it came from."""

    simulated: bool = False
    labels: Labels = field(default_factory=Labels)
    parameters: dict[str, Any] = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)
    plots: tuple[Plot, ...] = ()
    celsius: float | None = None
    is_intact: bool = False  # its columns are still those that were exported
    is_measured_here: bool = False  # so its columns already have the names that analyses use


@dataclass
class FileRecord:
    """One table of a file, with its settings."""

    name: str = "data"
    layout: str = "delimited text"
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    source: Source = field(default_factory=Source)
    flags: NDArray[np.uint8] | None = None
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # at negative, positive V
    driven: tuple[str, ...] = ()  # the columns of the swept terminal, where the settings say
    family: str = ""  # shared by an application test and the tests that it ran
    is_parent: bool = False
    sheet: str = ""  # of a workbook
    is_described: bool = False  # its reader knows what each column holds
    warnings: list[str] = field(default_factory=list)
    origin: Origin = field(default_factory=Origin)

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def is_simulated(self) -> bool:
        """Plain CSV, workbooks and MAT files say so by a yes or no named `simulated`."""
        said = [text for key, text in self.source.settings.items() if key.endswith(".simulated")]
        said += np.unique(self.columns.get("simulated", ())).tolist()
        answers = {str(each).lower() for each in said} - _NO
        return self.origin.simulated or bool(answers and answers <= _YES)

    def add(self, heading: str, values: NDArray[Any], units: str = "") -> str:
        """Returns the column's name, which is its heading wherever HDF5 allows that."""
        name = unique_name(heading or f"column{len(self.columns) + 1}", self.columns)
        self.columns[name], self.units[name] = values, symbol_for(units)
        return name

    def numbers(self) -> dict[str, NDArray[np.float64]]:
        return {name: a for name, a in self.columns.items() if a.dtype == float and a.ndim == 1}

    def expect_rows(self, stated: float | None, setting: str) -> None:
        if stated is not None and stated != self.rows:
            self.warnings.append(
                f"{setting} gives {stated:.0f} rows, but there are {self.rows}. "
                "The measurement was stopped, or the file is cut off or edited."
            )


def symbol_for(units: str) -> str:
    return _SYMBOLS.get(units.lower(), units.replace("\0", ""))


def unique_name(wanted: str, taken: dict[str, Any]) -> str:
    stem = wanted[:_LONGEST_NAME].replace("/", "_").replace("\0", "").encode(errors="replace")
    name = first = stem.decode() if stem.strip(b".") else "_"
    number = len(taken) + 1 if f"{first}_{len(taken)}" in taken else 2
    while name in taken:
        name, number = f"{first}_{number}", number + 1
    return name


def add_setting(settings: dict[str, str], key: str, value: str) -> None:
    """A key that comes again keeps both values."""
    settings[key] = f"{settings[key]}\n{value}" if key in settings else value


def iso_time(text: str) -> str:
    """Both EasyEXPERT and Clarius put the month first."""
    for pattern in _TIME_FORMATS:
        try:
            return datetime.strptime(text.strip(), pattern).isoformat()
        except ValueError:
            continue
    return ""


def number_in(text: str | None) -> float | None:
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return value if np.isfinite(value) else None
