from .base import UpdateRule as UpdateRule
from .base import WeightCells as WeightCells
from .choosing import all_rules as all_rules
from .choosing import find_rule as find_rule
from .mixed_precision import pulse_earned as pulse_earned
