"""Declarations in words, for `labctl describe` and the reference page."""

import inspect
from collections.abc import Callable

from labctl.plugins.procedures import all_procedures
from procedures.framework.procedure import Procedure

_GROUPS = (
    "DC sweeps and reads",
    "Pulses",
    "Reliability",
    "Synapses",
    "Ferroelectrics",
    "Transistors and impedance",
    "Noise",
    "Arrays",
    "Training",
)


def grouped_procedures() -> dict[str, list[type[Procedure]]]:
    """Each group's procedures in the order of their titles. Users' own groups come first."""
    groups: dict[str, list[type[Procedure]]] = {}
    for kind in sorted(all_procedures().values(), key=lambda each: each.presented().title.lower()):
        groups.setdefault(kind.presented().group, []).append(kind)
    order = [*sorted(groups.keys() - set(_GROUPS)), *_GROUPS]
    return {group: groups[group] for group in order if group in groups}


def purpose_of(kind: type[Procedure]) -> str:
    """The first paragraph of its own help."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0].split())


def parameter_rows(kind: type[Procedure]) -> list[tuple[str, str, str]]:
    """The name, default and meaning of each parameter."""
    rows = []
    for name, parameter in kind.declared().items():
        default = parameter.automatic or "none"
        if parameter.default is not None:
            default = parameter.text(parameter.default)
        limits = "; ".join(filter(None, (parameter.units, parameter.allowed())))
        rows.append((name, default, f"{parameter.description}{f' ({limits})' if limits else ''}"))
    return rows


def option_rows(analysis: Callable[..., object]) -> list[tuple[str, str]]:
    """The name and default of each option."""
    _, *options = inspect.signature(analysis).parameters.values()
    words = {inspect.Parameter.empty: "required", None: "automatic"}
    return [(each.name, words.get(each.default, str(each.default))) for each in options]


def needs_of(kind: type[Procedure]) -> str:
    """Empty where the roles depend on the parameters."""
    return f"Needs: {', '.join(kind.roles)}. " if kind.roles else ""
