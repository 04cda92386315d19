"""Why a record was not kept, for procedures that can try again."""

from instruments.core.errors import InstrumentError


class Clipped(InstrumentError):
    """The oscilloscope's current left the span that was asked for."""


class Saturated(Clipped):
    """The current reached the amplifier's output limit, so a wider span will not help."""
