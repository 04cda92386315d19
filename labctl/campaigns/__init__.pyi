from .resuming import resume as resume
from .running import run_plan as run_plan
