"""Procedures, analyses and device models register themselves when their module is imported."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from labctl.plugins.loading import load_standing_plugins


@cache
def import_modules_of(package: ModuleType) -> None:
    """With them come the user's standing plug-ins."""
    load_standing_plugins()
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
