from .endurance import Endurance as Endurance
from .read_disturb import ReadDisturb as ReadDisturb
from .retention import Retention as Retention
