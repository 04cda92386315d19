from .rules.mixed_precision import pulse_earned as pulse_earned
from .weights.layers import ArrayWeights as ArrayWeights
