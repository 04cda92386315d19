from .arrhenius import fit_arrhenius as fit_arrhenius
from .cycles import switching_cycles as switching_cycles
from .endurance import cell_is_dead as cell_is_dead
