"""Sweeps and small signals: IV loops, forming, transistor curves and impedance."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
