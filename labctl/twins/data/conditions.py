"""The conditions that a file does not record: given by the user, or assumed and noted."""

import math

from instruments.core.profile import Profile
from instruments.core.units import typed_quantity
from labctl.analysis.tables.temperature import ROOM_CELSIUS
from labctl.twins.options import FitOptions

_USUAL = {
    "set_amplitude": (1.0, "V"),
    "reset_amplitude": (-1.0, "V"),
    "set_width": (1e-6, "s"),
    "reset_width": (1e-6, "s"),
    "read_voltage": (0.2, "V"),
    "read_time": (1e-3, "s"),
    "step_time": (10e-3, "s"),
}


class AssumedConditions:
    def __init__(self, options: FitOptions, base: Profile | None) -> None:
        self.options = options
        self.assumed: dict[str, str] = {}
        self._base = base

    def get(self, name: str) -> float:
        if given := getattr(self.options, name):
            return float(given)
        usual, unit = _USUAL[name]
        value = float((self._base and self._base.get(name.replace("_", "."))) or usual)
        if name.endswith("amplitude"):  # the one that was given says which way round they are
            other = self.options.set_amplitude or self.options.reset_amplitude or 0.0
            value = -value if value * other > 0 else value
        self.assumed[name] = typed_quantity(value, unit)
        return value

    def temperature(self, measured: float | None) -> float:
        """In °C: the file's own, or else the user's, or else a room's."""
        for celsius in (measured, self.options.temperature):
            if celsius is not None and not math.isnan(celsius):
                return celsius
        self.assumed["temperature"] = f"{ROOM_CELSIUS:g}C"
        return ROOM_CELSIUS
