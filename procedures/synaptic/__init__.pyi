from .epsc import Epsc as Epsc
from .ppf import Ppf as Ppf
from .stdp import Stdp as Stdp
