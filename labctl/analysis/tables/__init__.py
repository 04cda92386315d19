"""The Table that an analysis sees: which rows of a run, and what each column means."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
