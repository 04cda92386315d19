"""Checks what a procedure declares, so that a slip is refused before any output turns on."""

from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel

from instruments.core.errors import Refused, unknown
from instruments.core.profile import Profile
from procedures.framework.parameters import Parameter
from procedures.framework.streams import Column, Plot

RUN_OPTIONS = (
    "procedure",
    "bench",
    "out",
    "seed",
    "sample",
    "device",
    "operator",
    "notes",
    "labels",
    "progress",
)
"""What `labctl.run` takes for itself, and so would never hand to a procedure."""

_NEAR_MISSES: dict[str, tuple[str, type]] = {
    "analysis": ("analyses", str),
    "plot": ("plots", Plot),
    "role": ("roles", str),
    "plans": ("plan", FunctionType),
}
_PLOT_KINDS = get_args(get_type_hints(Plot)["kind"])


def check_parameter(name: str, parameter: Parameter[Any], members: Iterable[str]) -> None:
    """`members` are the names that the procedure's base classes use."""
    if name in RUN_OPTIONS or name in members:
        user = "labctl.run" if name in RUN_OPTIONS else "its base class"
        raise Refused(f"A parameter cannot be named '{name}', which {user} uses. Rename it.")
    if parameter.profile and parameter.profile not in (entries := list(_entries_of(Profile))):
        raise unknown("profile entry", parameter.profile, entries)


def check_near_misses(body: Mapping[str, object]) -> None:
    """A misspelt declaration would be kept as one more attribute of the class, and never used."""
    for slip, (meant, kind) in _NEAR_MISSES.items():
        given = body.get(slip)
        items = given if isinstance(given, tuple | list) else [given]
        if meant not in body and items and all(isinstance(item, kind) for item in items):
            raise Refused(f"It sets '{slip}', which nothing uses. Did you mean '{meant}'?")


def check_list(what: str, declared: object, kind: type) -> None:
    """One item with no comma after it would be taken for a list of its letters or fields."""
    if (
        isinstance(declared, kind)
        or not isinstance(declared, Iterable)
        or not all(isinstance(item, kind) for item in declared)
    ):
        raise Refused(
            f"{what} must be a tuple of {kind.__name__}, and is {declared!r}. A tuple of one needs "
            "a comma before its closing bracket."
        )


def check_streams(streams: Mapping[str, Mapping[str, object]]) -> None:
    for stream, columns in streams.items():
        if not isinstance(columns, Mapping) or not all(
            isinstance(column, Column) for column in columns.values()
        ):
            raise Refused(
                f"The stream '{stream}' must give a Column for each name, as in "
                '{"current": labctl.Column("A")}.'
            )


def check_plots(plots: Iterable[Plot], streams: Mapping[str, Mapping[str, object]]) -> None:
    """A plot that names no stream may name a worked-out table. The runner looks those up."""
    check_list("plots", plots, Plot)
    for plot in plots:
        check_list(f"y of the plot '{plot.title}'", plot.y, str)
        if plot.kind not in _PLOT_KINDS:
            raise unknown("kind of plot", plot.kind, _PLOT_KINDS)
        for column in filter(None, (plot.x, *plot.y, plot.split)):
            if plot.stream in streams and column not in streams[plot.stream]:
                refusal = unknown("column", column, streams[plot.stream])
                raise Refused(f"The plot '{plot.title}' shows '{plot.stream}'. {refusal}")


def _entries_of(table: Any) -> Iterator[str]:
    for name, field in table.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):  # a table may be optional
            if isinstance(kind, type(BaseModel)):
                yield from (f"{name}.{entry}" for entry in _entries_of(kind))
