from .link import Link as Link
from .scpi import ScpiInstrument as ScpiInstrument
