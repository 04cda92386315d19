"""The area and the thickness of a sample, as the user, its file or its profile states them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from instruments.core.errors import Refused
from instruments.core.settings import measured_in
from instruments.core.units import parse_quantity
from labctl.analysis.tables.quantities import bare, split_heading
from labctl.storage.labels import amount_of
from labctl.storage.reader import Run
from labctl.storage.sources import Source

Area = Annotated[float, Field(gt=0), measured_in("m2")]
Thickness = Annotated[float, Field(gt=0), measured_in("m")]

DIMENSIONS = {"area": "m2", "thickness": "m"}
_OF_THE_SAMPLE = "(?:sample|device|electrode|pad|capacitor|film)?"


def area_of(run: Run) -> float | None:
    """In m². None if it is not known."""
    return _dimension_of(run, "area")


def thickness_of(run: Run) -> float | None:
    """In m. None if it is not known."""
    return _dimension_of(run, "thickness")


def _dimension_of(run: Run, name: str) -> float | None:
    if labelled := amount_of(name, run.fields.get(name, "")):
        return labelled.number
    sources = (each.source for each in run.streams.values() if each.source)
    return run.parameters.get(name) or dimension_in(sources, name) or run.profile.get(name)


def dimension_in(sources: Iterable[Source], name: str) -> float | None:
    """From settings such as `Area [mm2]: 0.01`, if they give a unit and all agree."""
    found, is_named = set(), re.compile(f"(?i)(?:[a-z]+[ _]?)?{name}").match
    for source in sources:
        for key in filter(is_named, source.settings):
            label, units = split_heading(key)
            value = source.settings[key].split("\n")[0].replace(",", ".")
            has_units = units or re.search(r"m\W?[2²]?$", value)
            if has_units and re.fullmatch(_OF_THE_SAMPLE + name, bare(label)):
                with suppress(Refused):
                    found.add(parse_quantity(f"{value} {units}", DIMENSIONS[name]))
    return found.pop() if len(found) == 1 and min(found) > 0 else None


def per_cm2(value: Any, area: float) -> Any:
    """A number or an array for each cm², as papers give densities. The area is in m²."""
    return value / (area * 1e4)
