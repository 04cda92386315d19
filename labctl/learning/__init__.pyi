from .rules import UpdateRule as UpdateRule
from .rules import WeightCells as WeightCells
from .rules import pulse_earned as pulse_earned
from .weights import ArrayWeights as ArrayWeights
from .weights import WeightMatrix as WeightMatrix
