from .arrhenius import fit_arrhenius as fit_arrhenius
from .cycles import switching_cycles as switching_cycles
