"""Which parameters of a model a fit frees, and how it changes them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from instruments.core.roles import Floats

Model = TypeVar("Model", bound=BaseModel)

_EXPONENTIAL = re.compile(
    "voltage|activation|barrier|scale|threshold|onset|slope|ideality|set_feedback"
)
_SHIFTED = re.compile("(threshold|onset)$")
_NEAR, _FAR = 0.3, 1.5


class Recipe(NamedTuple):
    free: Mapping[str, str] = {}  # by the kind of data; names between spaces
    spreads: Mapping[str, str] = {}  # each cycle-to-cycle spread, and the result that shows it
    takes_arrays: bool = False  # whether each cell can be given its own value of these parameters


RECIPES = {
    "rram": Recipe(
        {
            "iv": "off_conductance series_resistance tunnelling_voltage set_voltage growth_voltage "
            "set_feedback thinning_voltage thinning_feedback rupture_voltage",
            "pulses": "off_conductance series_resistance growth_rate dissolution_time",
        },
        {
            "set_deviation": "set_voltage",
            "growth_deviation": "on_resistance",
            "rupture_deviation": "off_resistance",
            "thinning_spread": "off_resistance",
        },
        takes_arrays=True,
    ),
    "fe-diode": Recipe(
        {
            "iv": "richardson tunnelling_density tunnelling_voltage rectification activation_up",
            "pulses": "richardson activation_up activation_down",
        },
        takes_arrays=True,
    ),
    "cbram": Recipe(
        {
            "iv": "conductance leakage growth.scale dissolution.scale",
            "pulses": "conductance thickening.rate dissolution.rate",
        },
        {"cycle_spread": "set_voltage"},
    ),
    "transistor": Recipe(
        {
            "transfer": "transconductance threshold film_conductance slow_gain",
            "pulses": "nominal_shift adsorption_voltage desorption_voltage",
        },
        takes_arrays=True,
    ),
    "resistor": Recipe({"iv": "resistance"}, takes_arrays=True),
}


def numbers_of(model: BaseModel, prefix: str = "") -> dict[str, Any]:
    """Each parameter that can be fitted, by a name such as `growth.rate`."""
    found: dict[str, Any] = {}
    for name, value in model:
        if isinstance(value, BaseModel):
            found |= numbers_of(value, f"{name}.")
        elif isinstance(value, float | tuple):
            found[prefix + name] = value
    return found


def moved(name: str, value: Any, distance: Floats | float) -> Any:
    """A distance of 1 is about as far as one lab's device may be from another's."""
    reach = distance * (_NEAR if _EXPONENTIAL.search(name) else _FAR)
    if isinstance(value, tuple):
        return tuple(each * np.exp(reach) for each in value)
    return value + reach if _SHIFTED.search(name) else value * np.exp(reach)


def changed(model: Model, values: Mapping[str, Any]) -> Model:
    """The values are not checked, so they may be arrays."""
    for name, value in values.items():
        outer, _, inner = name.partition(".")
        new = changed(getattr(model, outer), {inner: value}) if inner else value
        model = model.model_copy(update={outer: new})
    return model
