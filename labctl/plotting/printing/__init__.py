"""Draws a Figure with matplotlib, for files and pages."""

from labctl.plotting.printing.sheets import Sheet, draw, image_of, kind_of, save

__all__ = ["Sheet", "draw", "image_of", "kind_of", "save"]
