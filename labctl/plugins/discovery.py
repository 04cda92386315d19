"""Procedures, analyses, models and update rules register themselves when they are imported."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from labctl.plugins.loading import load_standing_plugins


@cache
def import_modules_of(package: ModuleType) -> None:
    """Import the user's standing plug-ins, and all of a package."""
    load_standing_plugins()
    import_built_ins_of(package)


def import_built_ins_of(package: ModuleType) -> None:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
