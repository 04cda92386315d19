from .array_map import ArrayMap as ArrayMap
from .program import Program as Program
from .pulse_cells import PulseCells as PulseCells
from .write_verify import NominalPulses as NominalPulses
from .write_verify import WriteVerify as WriteVerify
