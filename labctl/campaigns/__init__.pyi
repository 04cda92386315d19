from .running import run_plan as run_plan
