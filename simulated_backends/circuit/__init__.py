"""The sample under the probes, solved node by node as instruments drive it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
