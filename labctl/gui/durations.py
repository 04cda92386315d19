"""How durations are put on the screen."""

from instruments.core.units import format_quantity


def time_text(seconds: float) -> str:
    if seconds < 100:
        return format_quantity(seconds, "s", 3)
    for length, unit, up_to in ((60, "min", 100), (3600, "h", 72)):
        if seconds < length * up_to:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds / 86400:,.1f} days"
