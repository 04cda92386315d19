from .forming import Forming as Forming
from .impedance import Impedance as Impedance
from .iv import Iv as Iv
from .output import OutputCurves as OutputCurves
from .read import Read as Read
from .transfer import Transfer as Transfer
