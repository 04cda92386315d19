"""The options of analyses, imports and fits as parameters, from which the window makes fields."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from procedures.framework.parameters import (
    Choice,
    Flag,
    OptionalChoice,
    OptionalQuantity,
    OptionalText,
    Parameter,
)

Parameters = dict[str, Parameter[Any]]

_NOT_GIVEN = inspect.Parameter.empty


def options_of(function: Callable[..., object]) -> Parameters:
    """All its arguments but the first, which is the run."""
    _, *declared = inspect.signature(function).parameters.values()
    hints = get_type_hints(function, include_extras=True)
    return {
        each.name: _parameter(each.name, hints.get(each.name), each.default) for each in declared
    }


def fields_of(model: type[BaseModel]) -> Parameters:
    hints = get_type_hints(model, include_extras=True)
    return {
        name: _parameter(name, hints[name], each.default)
        for name, each in model.model_fields.items()
    }


def texts(hints: Mapping[str, str], placeholder: str = "") -> Parameters:
    """A field of plain text for each name."""
    return {name: OptionalText(hint, automatic=placeholder) for name, hint in hints.items()}


def _parameter(name: str, annotation: object, default: Any) -> Parameter[Any]:
    parts = list(_parts(annotation))
    rule = "required" if default is _NOT_GIVEN else "automatic" if default in (None, "") else None
    default = None if rule else default
    if choices := next((get_args(each) for each in parts if get_origin(each) is Literal), ()):
        return (OptionalChoice if rule else Choice)("", choices, default, automatic=rule)
    if bool in parts:
        return Flag("", default, automatic=rule)
    if float in parts and not {tuple, list, str} & {get_origin(e) or type(e) for e in parts}:
        readers = (getattr(getattr(each, "func", None), "keywords", {}) for each in parts)
        unit = next((each["unit"] for each in readers if "unit" in each), "m2" * (name == "area"))
        if unit and str not in parts:
            return OptionalQuantity("", unit, default, automatic=rule)
    return OptionalText("", automatic=rule or str(default))


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for each in get_args(annotation):
        yield from _parts(each)
