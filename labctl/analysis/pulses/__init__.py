"""What pulses do to a cell: its response, states, energy and short-term memory."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
