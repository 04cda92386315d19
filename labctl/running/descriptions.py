"""Declarations in words, for `labctl describe` and the reference page."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from instruments.core.roles import Floats
from instruments.core.units import SYMBOLS
from labctl.plugins.procedures import all_procedures
from procedures.framework.parameters import Count, Numeric, Parameter, Quantities
from procedures.framework.procedure import Procedure

_LONGEST_LIST = 5
_FAR = 10**6  # a count beyond this is a slip
_GROUPS = (
    "DC sweeps and reads",
    "Pulses",
    "Reliability",
    "Synapses",
    "Ferroelectrics",
    "Transistors and impedance",
    "Noise",
    "Arrays",
    "Training",
)


def grouped_procedures() -> dict[str, list[type[Procedure]]]:
    """Each group's procedures in the order of their titles. Users' own groups come first."""
    groups: dict[str, list[type[Procedure]]] = {}
    for kind in sorted(all_procedures().values(), key=lambda each: each.presented().title.lower()):
        groups.setdefault(kind.presented().group, []).append(kind)
    order = [*sorted(groups.keys() - set(_GROUPS)), *_GROUPS]
    return {group: groups[group] for group in order if group in groups}


def purpose_of(kind: type[Procedure]) -> str:
    """The first paragraph of its own help."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())


def parameter_rows(kind: type[Procedure]) -> list[tuple[str, str, str]]:
    """The name, default and meaning of each parameter."""
    rows = []
    for name, parameter in kind.declared().items():
        unit = SYMBOLS.get(parameter.units, parameter.units)
        limits = "; ".join(filter(None, (unit, bounds_of(parameter) or _choices_of(parameter))))
        meaning = f"{parameter.description}{f' ({limits})' if limits else ''}"
        rows.append((name, default_of(parameter), meaning))
    return rows


def default_of(parameter: Parameter[Any]) -> str:
    """What holds if the parameter is left out. A long, evenly spaced list is summed up."""
    values = parameter.default
    if values is None:
        return parameter.automatic or ("none" if parameter.optional else "required")
    if isinstance(parameter, Quantities) and len(values) > _LONGEST_LIST:
        first, last = (parameter.text([end]) for end in (values[0], values[-1]))
        span = f"{len(values)} values from {first} to {last}"
        if _is_even(np.diff(values)):
            return f"{span}, evenly spaced"
        if all(values) and _is_even(np.divide(values[1:], values[:-1])):
            return f"{span}, log-spaced"
    return parameter.text(values)


def _is_even(steps: Floats) -> bool:
    return bool(np.allclose(steps, steps[0], rtol=1e-6, atol=0))


def bounds_of(parameter: Parameter[Any]) -> str:
    """The limits of a number, without those that only guard against nonsense."""
    if not isinstance(parameter, Numeric):
        return ""
    low, high = parameter.minimum, parameter.maximum
    has_high = high < (math.inf if parameter.units else _FAR)
    if has_high and math.isfinite(low):
        return f"{parameter.number_text(low)} to {parameter.number_text(high)}"
    is_signed = parameter.units == "V"  # here a limit at 0 tells which sign to give
    plain = 1 if isinstance(parameter, Count) else 0
    bounds = ["above 0"] * (parameter.positive and is_signed)
    if low > plain or (is_signed and math.isfinite(low)):
        bounds.append(f"at least {parameter.number_text(low)}")
    if has_high:
        bounds.append(f"at most {parameter.number_text(high)}")
    return " and ".join(bounds)


def _choices_of(parameter: Parameter[Any]) -> str:
    return "" if isinstance(parameter, Numeric) else parameter.allowed()


def option_rows(analysis: Callable[..., object]) -> list[tuple[str, str]]:
    """The name and default of each option."""
    _, *options = inspect.signature(analysis).parameters.values()
    words = {inspect.Parameter.empty: "required", None: "automatic"}
    return [(each.name, words.get(each.default, str(each.default))) for each in options]


def needs_of(kind: type[Procedure]) -> str:
    """Empty where the roles depend on the parameters."""
    return f"Needs: {', '.join(kind.roles)}. " if kind.roles else ""
