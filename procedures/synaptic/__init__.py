"""Spikes, and the short-term and long-term plasticity that they cause."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
