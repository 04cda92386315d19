"""Figures that compare runs: overlays, trends, distributions and wafer maps.

Runs become `Member`s, one for each device. Members made under the same conditions form a `Group`,
and one result of a group is a `Series`. `compare` picks what to draw, and gives a `Figure`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
