"""Which imperfections of a device cost a network accuracy, and how much of each it bears."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
