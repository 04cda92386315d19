from .entropy import RandomBits as RandomBits
from .scope_noise import ScopeNoise as ScopeNoise
from .smu_noise import SmuNoise as SmuNoise
