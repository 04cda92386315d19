"""Finds update rules by name. A module in this folder is found with no entry here."""

import labctl.learning.rules
from instruments.core.errors import unknown
from labctl.learning.rules.base import RULES, UpdateRule
from labctl.plugins.discovery import import_built_ins_of, import_modules_of
from procedures.framework.parameters import Choice

DEFAULT_RULE = "mixed-precision"
DEFAULT_RESOLUTION = 0.5  # steps
FINEST_RESOLUTION = 0.05


def all_rules() -> dict[str, type[UpdateRule]]:
    import_modules_of(labctl.learning.rules)
    return dict(RULES)


def find_rule(name: str) -> type[UpdateRule]:
    if name not in all_rules():
        raise unknown("update rule", name, RULES)
    return RULES[name]


def rule_parameter() -> Choice:
    """A training's `rule`. It also offers the rules of plug-ins that are loaded later."""
    import_built_ins_of(labctl.learning.rules)
    return Choice("How wanted changes of weights become pulses", RULES, DEFAULT_RULE)
