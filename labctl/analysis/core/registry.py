"""Finds analyses by name, and runs them with their options."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_type_hints

from pydantic import create_model

import labctl.analysis
from instruments.core.catalogue import Catalogue
from instruments.core.errors import Refused, unknown
from instruments.core.settings import Settings, validate
from labctl.analysis.core.record_groups import separately
from labctl.analysis.core.results import Result
from labctl.analysis.tables.choosing import CHOICES, choose
from labctl.analysis.tables.spans import SPANS
from labctl.plugins.discovery import import_modules_of
from labctl.plugins.registering import Function, registering
from labctl.storage.layout import plain
from labctl.storage.reader import Run

Analysis = Callable[..., Result | Mapping[str, Any]]

_ANALYSES = Catalogue[Analysis]()


def register_analysis(name: str) -> Callable[[Function], Function]:
    """Make a function of a run an analysis. Its other arguments are its options.

    It returns a Result, or a dict whose keys end in their units, as in `set_voltage_V`. Options
    are read by their annotations.
    """
    return registering(_ANALYSES, name)


def all_analyses() -> dict[str, Analysis]:
    import_modules_of(labctl.analysis)
    return dict(_ANALYSES)


def analyse(run: Run, name: str, /, **options: object) -> dict[str, Any]:
    """Run an analysis by name, and give its values by keys such as `set_voltage_V`.

    Beside its own options, each analysis takes those of `choose`, such as `time_span="1s..5s"`.
    Raises Refused if the run does not hold what the analysis needs.
    """
    found = _call(run, name, options)
    summary: dict[str, Any] = found.summary() if isinstance(found, Result) else plain(found)
    return summary


def result_of(run: Run, name: str, /, **options: object) -> Result:
    """Run an analysis by name, as `analyse` does, and give its Result."""
    found = _call(run, name, options)
    result = found if isinstance(found, Result) else Result.from_summary(plain(found))
    result.simulated = run.simulated
    return result


def _call(run: Run, name: str, options: dict[str, object]) -> Result | Mapping[str, Any]:
    if (function := all_analyses().get(name)) is None:
        raise unknown("analysis", name, all_analyses())
    _, *declared = inspect.signature(function).parameters.values()
    hints = get_type_hints(function, include_extras=True)
    common = (options.keys() & CHOICES) - {each.name for each in declared}
    if common:
        run = choose(run, **{key: options.pop(key) for key in list(options) if key in common})
    fields: dict[str, Any] = {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in declared
    }
    for option in options.keys() - fields.keys():
        raise unknown(f"{name} option", option, [*fields, "record", *SPANS, "series_resistor"])
    model = create_model(name, __base__=Settings, **fields)
    analysis = partial(function, **dict(validate(model, options, f"the options of {name}")))
    if function.__module__.startswith(labctl.analysis.__name__):  # a user's own gets the whole run
        return separately(run, analysis, by_temperature=name != "arrhenius")
    if not isinstance(found := analysis(run), Mapping):
        raise Refused(f"The analysis {name} must return a Result or a dict, not {found!r:.60}.")
    return found
