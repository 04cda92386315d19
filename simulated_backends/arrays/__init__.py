"""Arrays simulated in bulk, a million cells at once, with no instrument in between."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
