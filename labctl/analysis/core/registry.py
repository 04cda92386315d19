"""The analyses that can be run on a stored run by name."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from pydantic import create_model

import labctl.analysis
from instruments.errors import unknown
from instruments.settings import Settings, validate
from labctl.discovery import import_modules_of
from labctl.storage.layout import plain
from labctl.storage.reader import Run

Result = dict[str, Any]
"""Values by name. A name's last word gives the unit, as in `set_voltage_V`."""

Analysis = TypeVar("Analysis", bound=Callable[..., Result])

_ANALYSES: dict[str, Callable[..., Result]] = {}


def register_analysis(name: str) -> Callable[[Analysis], Analysis]:
    """Register a function of a run. Its other arguments are options, read by their annotations."""

    def register(function: Analysis) -> Analysis:
        _ANALYSES[name] = function
        return function

    return register


def load_analyses() -> None:
    for package in pkgutil.iter_modules(labctl.analysis.__path__, "labctl.analysis."):
        import_modules_of(importlib.import_module(package.name))


def all_analyses() -> dict[str, Callable[..., Result]]:
    load_analyses()
    return dict(sorted(_ANALYSES.items()))


def analyse(run: Run, name: str, /, **options: object) -> Result:
    """Raises Refused if the run does not hold what the analysis needs."""
    if (function := all_analyses().get(name)) is None:
        raise unknown("analysis", name, all_analyses())
    _, *declared = inspect.signature(function).parameters.values()
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in declared
    }
    for option in options.keys() - fields.keys():
        raise unknown(f"{name} option", option, fields)
    model = create_model(name, __base__=Settings, **fields)
    result: Result = plain(
        function(run, **dict(validate(model, options, f"the options of {name}")))
    )
    return result
