from .endurance import Endurance as Endurance
from .retention import Retention as Retention
