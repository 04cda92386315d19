from .networks import Posterior as Posterior
from .noise_source import NoiseSource as NoiseSource
from .weight_noise import WeightNoise as WeightNoise
