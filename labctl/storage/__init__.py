"""One HDF5 file a run. docs/reference/file-format.md describes it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
