"""Device physics, the circuit that holds it, and instruments that behave like real ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
