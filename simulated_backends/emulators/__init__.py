"""Wire protocols. An emulator never imports a driver, so the two cannot share a mistake."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
