"""The analyses that can be run on a stored run by name."""

from collections.abc import Callable
from typing import Any, TypeVar

import labctl.analysis
from instruments.errors import unknown
from labctl.discovery import import_modules_of
from labctl.storage.reader import Run

Result = dict[str, Any]
Analysis = TypeVar("Analysis", bound=Callable[..., Result])

_ANALYSES: dict[str, Callable[..., Result]] = {}


def register_analysis(name: str) -> Callable[[Analysis], Analysis]:
    """Register a function of a run, with keyword options."""

    def register(function: Analysis) -> Analysis:
        _ANALYSES[name] = function
        return function

    return register


def analyse(run: Run, name: str, **options: object) -> Result:
    import_modules_of(labctl.analysis)
    if name not in _ANALYSES:
        raise unknown("analysis", name, _ANALYSES)
    return _ANALYSES[name](run, **options)
