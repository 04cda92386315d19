from .cv import Cv as Cv
from .fatigue import Fatigue as Fatigue
from .pund import Pund as Pund
from .pv_loop import PvLoop as PvLoop
