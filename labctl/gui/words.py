"""How names and values are put on the screen."""

from instruments.core.units import SI_UNITS, format_quantity

PREFIXED = tuple(unit for unit in SI_UNITS if unit != "degC")


def spoken(name: str) -> str:
    return name.replace("_", " ")


def value_text(value: float, units: str) -> str:
    return format_quantity(value, units) if units in PREFIXED else f"{value:.6g} {units}".strip()


def time_text(seconds: float) -> str:
    if seconds < 100:
        return format_quantity(seconds, "s", 3)
    for length, unit, up_to in ((60, "min", 100), (3600, "h", 72)):
        if seconds < length * up_to:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds / 86400:,.1f} days"
