"""Draws a Figure with matplotlib, for files and pages."""

from labctl.plotting.printing.sheets import PrintedFigure, draw, image_of, kind_of, save

__all__ = ["PrintedFigure", "draw", "image_of", "kind_of", "save"]
