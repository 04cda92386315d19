"""The few results that a researcher looks at first, under the field's own names."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from instruments.core.units import value_text
from labctl.analysis.core.results import Method, Result, ResultEntry, Value
from labctl.analysis.wording import error_text, label_of, symbol_of

_MOST, _MOST_GUESSED = 6, 4
_CONDITIONS = ("temperature", "final_temperature", "read_voltage", "stopped_for")
_BY_KEY = {  # in the order in which they are shown
    "resistance_ohm": "Resistance",
    "switching_mode": "Switching",
    "outcome": "Outcome",
    "forming_voltage_V": "Forming voltage",
    "endurance": "Cycling",
    "endurance_cycles": "Endurance (cycles)",
    "off_resistance_ohm": "HRS",
    "on_resistance_ohm": "LRS",
    "off_conductance_S": "HRS conductance",
    "on_conductance_S": "LRS conductance",
    "on_off_ratio": "On/off ratio",
    "set_voltage_V": "Set voltage",
    "reset_peak_voltage_V": "Reset voltage",
    "hold_voltage_V": "Hold voltage",
    "read_current_A": "Read current",
    "retention": "Retention",
    "retention_time_s": "Retention time",
    "drift_per_decade_share": "Drift per decade",
    "first_conductance_S": "First read",
    "last_conductance_S": "Last read",
    "set_amplitude_V": "Set amplitude",
    "reset_amplitude_V": "Reset amplitude",
    "test_accuracy": "Test accuracy",
    "software_accuracy": "Accuracy in software",
    "no_reservoir_accuracy": "Accuracy with no reservoir",
    "conductance_ratio": "Conductance ratio",
    "potentiation_nonlinearity": "Potentiation ν",
    "depression_nonlinearity": "Depression ν",
    "potentiation_states": "States in potentiation",
    "depression_states": "States in depression",
    "remanent_polarisation_uC_per_cm2": "Remanent polarisation",
    "positive_remanent_polarisation_uC_per_cm2": "+Pr",
    "negative_remanent_polarisation_uC_per_cm2": "−Pr",
    "positive_coercive_voltage_V": "+Vc",
    "negative_coercive_voltage_V": "−Vc",
    "imprint_V": "Imprint",
    "switched_charge_C": "Switched charge",
    "peak_capacitance_F": "Peak capacitance",
    "tunability_share": "Tunability",
    "rising_threshold_V": "Threshold, rising",
    "falling_threshold_V": "Threshold, falling",
    "hysteresis_V": "Hysteresis",
    "first_peak_A": "First peak",
    "last_peak_A": "Last peak",
    "decay_time_s": "Decay time",
    "noise_type": "Noise",
    "fano": "Fano factor",
    "white_A2_per_Hz": "White noise",
    "yield": "Yield",
    "median_conductance_S": "Median conductance",
    "open_cells": "Open cells",
    "shorted_cells": "Shorted cells",
    "stuck_cells": "Stuck cells",
}


class KeyResult(NamedTuple):
    name: str
    text: str
    error: str = ""
    key: str = ""  # in the summary


def key_results_in(results: Result | Mapping[str, Any]) -> list[KeyResult]:
    """Of an analysis that is not known here, such as a user's own, they are the first numbers."""
    summary = results.summary() if isinstance(results, Result) else results
    result = Result.from_summary({key: _unwrapped(each) for key, each in summary.items()})
    shown = {each.key: each for each in result.flat() if _is_shown(each)}
    if known := [_worded(name, shown[key]) for key, name in _BY_KEY.items() if key in shown]:
        return known[:_MOST]
    entries = [each for each in shown.values() if each.name not in _CONDITIONS]
    measures = [each for each in entries if isinstance(each.stored, float)]
    words = [each for each in entries if isinstance(each.stored, str)]
    return [_worded(name_of(each), each) for each in (measures or words or entries)[:_MOST_GUESSED]]


def name_of(entry: ResultEntry) -> str:
    """The field's own name for it, if it has one."""
    words = label_of(entry)
    return _BY_KEY.get(entry.key) or words[:1].upper() + words[1:]


def _unwrapped(value: Any) -> Any:
    """A list with a value for each condition may have only one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _is_shown(entry: ResultEntry) -> bool:
    if isinstance(entry, Value):
        return entry.is_single and not math.isnan(entry.number)
    return isinstance(entry.stored, str) and not isinstance(entry, Method)


def _worded(name: str, entry: ResultEntry) -> KeyResult:
    if not isinstance(entry, Value):
        return KeyResult(name, str(entry.stored), "", entry.key)
    unit = entry.unit if entry.unit == "share" else symbol_of(entry).removeprefix("1")
    spread = entry.error if isinstance(entry.error, float) else 0.0
    error = f"± {error_text(spread, unit)}" if spread > 0 else ""
    return KeyResult(name, value_text(entry.number, unit, 3).replace("-", "−"), error, entry.key)
