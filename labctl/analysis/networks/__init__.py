"""Trained networks: how well they know their own errors, and what accuracy costs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
