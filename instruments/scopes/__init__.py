"""Oscilloscopes behind a transimpedance amplifier. Not yet tried on hardware."""

from instruments.scopes.errors import Clipped, Saturated

__all__ = ["Clipped", "Saturated"]
