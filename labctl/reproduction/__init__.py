"""The three papers' experiments, rerun on simulated benches and set beside the papers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
