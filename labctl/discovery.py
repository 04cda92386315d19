"""Procedures, analyses and device models register themselves when their module is imported."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType


@cache
def import_modules_of(package: ModuleType) -> None:
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
