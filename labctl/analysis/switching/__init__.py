"""Cells that set and reset: I-V loops, conduction and array yield."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
