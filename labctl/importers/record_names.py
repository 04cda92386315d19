"""What the names and settings of records tell of their devices, states and temperatures."""

import re
from collections.abc import Sequence

import numpy as np

from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.curves import varies
from labctl.analysis.tables.quantities import state_named
from labctl.importers.records import FileRecord

_TEMPERATURE = re.compile(
    r"(?<![A-Za-z\d.])(?:T ?=? ?)?(-?\d+(?:\.\d+)?) ?(°? ?C|degC|K)(?![^\W_])"
)
_TEMPERATURE_SETTING = re.compile(r"(?i)(?:sample|chuck)? ?temp(?:erature)?\W*(°?C|K)?\W*")
# Such sheets are steps in the test of one device.
_STEP = re.compile(
    r"(?i)(?<![a-z])(?:(?:re)?set|form(?:ing)?|read|cycles?|sweeps?|loops?|runs?|append|sheet|data"
    r"|calc|table|test|iv|[hl]rs|on|off|ltp|ltd|pot\w*|dep\w*|up|down|pos\w*|neg\w*"
    r"|tabelle|feuil|hoja|foglio|лист|工作表)(?![a-z])|^[\d\W]+$"
)
_DEVICE = re.compile(r"(?i)dev|cell|sample|memristor|die(?![a-z])|dut")


def name_devices(records: Sequence[FileRecord]) -> None:
    """Sheets that the user named, and not after a step of a test, may each hold another device."""
    own = {
        sheet
        for sheet in (each.sheet for each in records)
        if (_DEVICE.search(sheet) or not _STEP.search(sheet)) and not _TEMPERATURE.search(sheet)
    }
    # Beside such a sheet, one with many curves of its own is another experiment.
    own |= {each.sheet for each in records if own and each.source.beside}
    for each in records if len(own) > 1 else ():
        each.source.device = each.source.device or each.sheet


def name_temperatures(records: Sequence[FileRecord]) -> None:
    """From a setting, or from names such as `S1_300K` and `S1_325K` that differ in nothing else."""
    swept = [each for each in records if each.rows and each.source.quantities]
    if any("temperature" in each.source.quantities for each in swept):
        return
    found = list(map(_stated_temperature, swept))
    for names in (
        [each.name for each in swept],
        [each.source.settings.get("SampleName", "") for each in swept],
    ):
        named = [_celsius(name) for name in names]
        is_series = len({_TEMPERATURE.sub("", name) for name in names}) == 1 < len(set(named))
        found = named if None in found and is_series else found
    if None not in found and len(set(found)) > 1:
        for record, celsius in zip(swept, found, strict=True):
            record.source.quantities["temperature"] = f"{celsius:g} degC"


def state_of(records: Sequence[FileRecord]) -> str:
    """`LRS` or `HRS`, if these are reads over time of the one state that a name gives."""
    states = set()
    for record in records:
        held = record.source.quantities.keys()
        if "time" not in held or (
            "voltage" in held
            and varies(record.numbers().get(record.source.quantities["voltage"], np.empty(0)))
        ):
            return ""
        named = {each.partition("_")[0] for each in held} & {"on", "off"}
        states |= named or {state_named(record.name) or _state_of_file(record.source.file)}
    return {"on": "LRS", "off": "HRS"}.get(states.pop(), "") if len(states) == 1 else ""


def _state_of_file(name: str) -> str:
    """In a file's name, `on` and `set` may be plain English."""
    return state_named(" ".join(re.findall(r"(?i)[hl]rs", name)))


def _stated_temperature(record: FileRecord) -> float | None:
    for key, value in record.source.settings.items():
        if match := _TEMPERATURE_SETTING.fullmatch(key):
            return _celsius(f"{value} {match[1] or ''}")
    return None


def _celsius(text: str) -> float | None:
    if not (match := _TEMPERATURE.search(text)):
        return None
    return float(match[1]) - ZERO_CELSIUS * (match[2] == "K")
