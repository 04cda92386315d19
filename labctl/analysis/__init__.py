"""Turns a run's readings into results. `core` has the parts, and the other folders the analyses."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
