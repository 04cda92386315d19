from .rules.mixed_precision import pulse_earned as pulse_earned
from .weights.array_weights import ArrayWeights as ArrayWeights
