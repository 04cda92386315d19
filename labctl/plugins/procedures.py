"""Finds procedures and networks by name."""

import importlib
import sys

import procedures
from instruments.core.errors import unknown
from labctl.plugins.discovery import import_modules_of
from procedures.framework.procedure import PROCEDURES, Procedure

NETWORKS = {  # each one's module
    "bayesnn": "bayesnn.training",
    "ann": "ann.training",
    "rc": "reservoir.training",
    "deploy": "deployment.perceptron",
}


def all_procedures() -> dict[str, type[Procedure]]:
    """The built-in procedures and networks, and any that the running program has defined."""
    for network in NETWORKS:
        _import_built_ins(network)
    return dict(PROCEDURES)


def find_procedure(name: str) -> type[Procedure]:
    _import_built_ins(name)
    if name not in PROCEDURES:
        raise unknown("procedure", name, all_procedures())
    return PROCEDURES[name]


def replacing_plugin(kind: type[Procedure]) -> str:
    """The file that defines a procedure, if it takes the place of a built-in one. Else empty."""
    _import_built_ins(kind.name)
    if PROCEDURES.built_in.get(kind.name, kind) is kind:
        return ""
    return str(getattr(sys.modules.get(kind.__module__), "__file__", kind.__module__))


def title_of(kind: type[Procedure]) -> str:
    """The procedure's name, as it is put to someone who is about to run it."""
    plugin = replacing_plugin(kind)
    return f"{kind.name} (from the plug-in {plugin}, not the built-in one)" if plugin else kind.name


def _import_built_ins(wanted: str) -> None:
    """Networks are slow to import, so only the one that is wanted comes with the procedures."""
    import_modules_of(procedures)
    if wanted in NETWORKS:
        importlib.import_module(f"labctl.learning.{NETWORKS[wanted]}")
