"""Measure memristive devices, program arrays and train networks on them in situ."""

import lazy_loader

from labctl.shadowing import refuse_shadowed_packages

refuse_shadowed_packages()

# The public names are listed in __init__.pyi, and imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
