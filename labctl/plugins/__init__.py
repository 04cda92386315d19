"""Finds procedures, analyses, models and drivers by name, the user's own among them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
