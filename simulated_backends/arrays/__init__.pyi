from .bulk import SimulatedArray as SimulatedArray
from .crossbar import SimulatedCrossbar as SimulatedCrossbar
from .entropy import SimulatedEntropy as SimulatedEntropy
