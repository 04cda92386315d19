from .array_weights import ArrayWeights as ArrayWeights
from .matrix import WeightMatrix as WeightMatrix
