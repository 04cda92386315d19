from .plan_file import make_plan as make_plan
from .plan_file import read_plan as read_plan
from .plan_file import save_plan as save_plan
from .rehearsal import rehearse_plan as rehearse_plan
from .resuming import resume as resume
from .running import run_plan as run_plan
