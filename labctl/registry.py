"""Finds procedures and networks by name."""

import importlib

import procedures
from instruments.errors import unknown
from labctl.discovery import import_modules_of
from procedures.base import PROCEDURES, Procedure

NETWORKS = ("bayesnn", "ann", "rc")


def all_procedures() -> dict[str, type[Procedure]]:
    """The built-in procedures and networks, and any that the running program has defined."""
    import_modules_of(procedures)
    for network in NETWORKS:
        importlib.import_module(f"labctl.learning.{network}")
    return dict(sorted(PROCEDURES.items()))


def find_procedure(name: str) -> type[Procedure]:
    import_modules_of(procedures)
    if name not in PROCEDURES and name not in all_procedures():
        raise unknown("procedure", name, PROCEDURES)
    return PROCEDURES[name]
