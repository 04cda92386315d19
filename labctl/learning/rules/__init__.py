"""Update rules, which turn wanted weight changes into pulses. They know no network."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
