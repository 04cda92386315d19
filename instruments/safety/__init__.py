"""What stands between a procedure and a driver: the device's limits, and a guard for each role."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
