from .sample import Circuit as Circuit
from .sample import Drive as Drive
